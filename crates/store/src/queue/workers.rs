//! Which workers are alive, and which of a run's models each worker has skipped.

use super::leases::LEASE_MILLIS;
use crate::Store;
use domain::{Result, results::run::Run};

/// One of a run's models that a worker can do no more work for.
pub struct SkippedModel {
    pub model: usize,
    pub worker: String,
    /// `None` if the worker was told to leave this model to others.
    pub reason: Option<String>,
}

impl Store {
    /// Records a heartbeat. The worker then counts as alive for the duration of one lease.
    pub async fn heartbeat(&self, worker: &str, name: &str) -> Result<()> {
        let text = "INSERT INTO workers (id, name, lease_until) VALUES ($1, $2, $3)
            ON CONFLICT (id) DO UPDATE SET lease_until = $3";
        sql!(text, worker, name, self.now() + LEASE_MILLIS).run(&self.writer).await.map(drop)
    }

    /// Removes a worker, and also any whose heartbeat has expired.
    pub async fn remove_worker(&self, worker: &str) -> Result<()> {
        sql!("DELETE FROM workers WHERE id = $1 OR lease_until < $2", worker, self.now())
            .run(&self.writer)
            .await
            .map(drop)
    }

    /// The ids of the workers that are alive.
    pub async fn live_workers(&self) -> Result<Vec<String>> {
        sql!("SELECT id FROM workers WHERE lease_until >= $1", self.now()).values(&self.readers).await
    }

    /// Records that a worker skips a model for the rest of this run attempt. The reason is shown on the run while it
    /// waits for another worker.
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
