//! The workers that are alive, and the models that each can do no more for.

use crate::{Store, shifts::TERM};
use domain::{Result, results::run::Run};

pub struct SkippedModel {
    pub model: usize,
    pub worker: String,
    pub reason: Option<String>,
}

impl Store {
    /// A worker counts as alive for a lease's term after this.
    pub async fn announce(&self, worker: &str, name: &str) -> Result<()> {
        let text = "INSERT INTO workers (id, name, lease_until) VALUES ($1, $2, $3)
            ON CONFLICT (id) DO UPDATE SET lease_until = $3";
        sql!(text, worker, name, self.now() + TERM).run(&self.writer).await.map(drop)
    }

    /// It also forgets those that have died.
    pub async fn retire(&self, worker: &str) -> Result<()> {
        sql!("DELETE FROM workers WHERE id = $1 OR lease_until < $2", worker, self.now())
            .run(&self.writer)
            .await
            .map(drop)
    }

    /// The ids of those that are alive.
    pub async fn workers(&self) -> Result<Vec<String>> {
        sql!("SELECT id FROM workers WHERE lease_until >= $1", self.now()).values(&self.readers).await
    }

    /// For this round. The reason is shown on the run while it waits for another worker.
    pub async fn skip_model(&self, run: &Run, model: usize, worker: &str, reason: Option<&str>) -> Result<()> {
        let text = "INSERT INTO passes (run, worker, reason, model) SELECT id, $3, $4, $5 FROM runs WHERE id = $1 AND round = $2
            ON CONFLICT DO NOTHING";
        sql!(text, run.id, run.round, worker, reason, model).run(&self.writer).await?;
        let text = "UPDATE runs SET message = COALESCE($3, message)
            WHERE id = $1 AND round = $2 AND status IN ('queued', 'running')";
        sql!(text, run.id, run.round, reason).run(&self.writer).await.map(drop)
    }

    pub async fn skipped_models(&self, run: &str) -> Result<Vec<SkippedModel>> {
        let query = sql!("SELECT model, worker, reason FROM passes WHERE run = $1 ORDER BY reason", run);
        let rows = query.rows::<(i64, _, _)>(&self.writer).await?;
        Ok(rows
            .into_iter()
            .map(|(model, worker, reason)| SkippedModel { model: model as usize, worker, reason })
            .collect())
    }
}
