//! The requests and tokens that a run has used on each served model.

use crate::{Store, db::sql::Statement};
use domain::{Result, model::endpoint::Usage};
use std::collections::BTreeMap;

impl Store {
    pub async fn add_usage(&self, run: &str, model: &str, more: Usage) -> Result<()> {
        add(run, model, more).run(&self.writer).await.map(drop)
    }

    /// The run's usage, by model name.
    pub async fn usage(&self, run: &str) -> Result<BTreeMap<String, Usage>> {
        let query =
            sql!("SELECT model, requests, retries, prompt_tokens, completion_tokens FROM usage WHERE run = $1", run);
        let usage = |(model, requests, retries, read, written): (String, i64, i64, i64, i64)| {
            let [requests, retries, prompt_tokens, completion_tokens] =
                [requests, retries, read, written].map(|count| count as u64);
            (model, Usage { requests, retries, prompt_tokens, completion_tokens })
        };
        Ok(query.rows(&self.readers).await?.into_iter().map(usage).collect())
    }
}

pub(crate) fn add(run: &str, model: &str, more: Usage) -> Statement {
    let text = "INSERT INTO usage (run, model, requests, retries, prompt_tokens, completion_tokens)
        VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (run, model) DO UPDATE SET requests = usage.requests + $3, retries = usage.retries + $4,
            prompt_tokens = usage.prompt_tokens + $5, completion_tokens = usage.completion_tokens + $6";
    sql!(text, run, model, more.requests, more.retries, more.prompt_tokens, more.completion_tokens)
}
