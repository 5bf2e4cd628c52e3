//! Caches what a run's pages derive from all of its traces, such as one metric's list of traces. Each value has a name,
//! so that a page reads only the one that it needs.

use crate::{Store, from_json, to_json};
use domain::{Result, results::run::Run};
use serde::{Serialize, de::DeserializeOwned};

impl Store {
    /// Returns the value only if this build derived it from this revision of the run.
    pub async fn cached_view<T: DeserializeOwned>(&self, run: &Run, build: &str, name: &str) -> Result<Option<T>> {
        let text = "SELECT value FROM kept_views WHERE run = $1 AND name = $2 AND revision = $3 AND build = $4";
        let json: Option<String> = sql!(text, run.id, name, run.revision, build).value(&self.readers).await?;
        Ok(json.and_then(|json| from_json(&json).ok()))
    }

    /// Stores a value, and removes those that were derived from earlier revisions of the run.
    pub async fn cache_view(&self, run: &Run, build: &str, name: &str, value: &impl Serialize) -> Result<()> {
        sql!("DELETE FROM kept_views WHERE run = $1 AND revision < $2", run.id, run.revision).run(&self.writer).await?;
        let text = "INSERT INTO kept_views (run, name, revision, build, value) VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (run, name) DO UPDATE SET revision = $3, build = $4, value = $5";
        sql!(text, run.id, name, run.revision, build, to_json(value)?).run(&self.writer).await.map(drop)
    }
}
