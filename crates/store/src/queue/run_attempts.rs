//! Starts and ends run attempts. An attempt lasts from a start or a resumption of a run until the run next stops.
//!
//! The `round` column of `runs` counts the attempts.

use super::leases::LEASE_MILLIS;
use crate::{Lease, Store, db::sql::commit, from_json, to_json};
use domain::{
    Result,
    results::run::{Progress, Provenance, Run, RunStatus},
};

/// The stored record of the models, datasets and build that a run's traces come from.
pub struct StoredProvenance {
    pub provenance: Option<Provenance>,
    /// In this attempt, a worker has checked that its own inputs match the provenance.
    pub is_confirmed: bool,
    /// The provenance as stored, so that a later update can tell whether it has changed since.
    json: Option<String>,
}

impl Store {
    /// Puts a run in the queue for any worker to join, unless it is already being computed.
    pub async fn enqueue(&self, id: &str) -> Result<()> {
        self.begin_attempt(id, "status = 'queued', is_queued = 1, archived = 0").await.map(drop)
    }

    /// Starts an attempt that only this process works on. Returns `false` if the run is already being computed.
    pub async fn begin_exclusive_attempt(&self, id: &str) -> Result<bool> {
        self.begin_attempt(id, &format!("status = 'running', is_queued = 0, lease_until = $2 + {LEASE_MILLIS}")).await
    }

    async fn begin_attempt(&self, id: &str, settings: &str) -> Result<bool> {
        let Run { progress, round, .. } = self.run(id).await?;
        let progress = Progress { earlier_work: progress.total_work(), work: Default::default(), ..progress };
        let text = format!(
            "UPDATE runs SET {settings}, message = NULL, is_confirmed = 0, round = round + 1, progress = $3
             WHERE id = $1 AND round = $4 AND (status != 'running' OR lease_until < $2)"
        );
        let mut transaction = self.begin().await?;
        if sql!(text, id, self.now(), to_json(&progress)?, round).run(&mut transaction).await? == 0 {
            return Ok(false);
        }
        for table in ["shifts", "jobs", "passes", "failures"] {
            sql!(format!("DELETE FROM {table} WHERE run = $1"), id).run(&mut transaction).await?;
        }
        commit(transaction).await.map(|()| true)
    }

    /// Ends this attempt and all of its leases. Returns `false` if the attempt was already over.
    ///
    /// A run that is complete keeps the status `done`, however a later attempt ends.
    pub async fn end_attempt(&self, run: &Run, status: RunStatus, message: Option<&str>) -> Result<bool> {
        let text = "UPDATE runs SET status = CASE WHEN is_complete = 1 THEN 'done' ELSE $3 END, message = $4,
                is_complete = CASE WHEN $3 = 'done' THEN 1 ELSE is_complete END, revision = revision + 1
            WHERE id = $1 AND round = $2 AND status IN ('queued', 'running')";
        let ended = sql!(text, run.id, run.round, status.name(), message).run(&self.writer).await?;
        let end_leases = "UPDATE shifts SET is_live = 0 WHERE run = $1
            AND EXISTS (SELECT 1 FROM runs WHERE runs.id = $1 AND status NOT IN ('queued', 'running'))";
        sql!(end_leases, run.id).run(&self.writer).await.map(|_| ended == 1)
    }

    /// Raises the revision of a run whose traces have been rewritten, which invalidates its cached scores. If the run
    /// has stopped, `message` is shown on it.
    pub async fn mark_rewritten(&self, id: &str, message: &str) -> Result<()> {
        let text = "UPDATE runs SET revision = revision + 1,
            message = CASE WHEN status IN ('queued', 'running') THEN message ELSE $2 END WHERE id = $1";
        sql!(text, id, message).run(&self.writer).await.map(drop)
    }

    pub async fn cancel(&self, id: &str) -> Result<()> {
        self.end_attempt(&self.run(id).await?, RunStatus::Cancelled, None).await.map(drop)
    }

    pub async fn provenance(&self, id: &str) -> Result<StoredProvenance> {
        let query = sql!("SELECT provenance, is_confirmed FROM runs WHERE id = $1", id);
        let (json, is_confirmed): (Option<String>, i64) = query.row(&self.writer).await?.unwrap_or_default();
        Ok(StoredProvenance {
            provenance: json.as_deref().map(from_json).transpose()?,
            is_confirmed: is_confirmed == 1,
            json,
        })
    }

    /// Stores the provenance and marks it as confirmed. Returns `false` if the stored provenance has changed since the
    /// caller read it as `seen`, or if a new attempt has begun.
    pub async fn confirm_provenance(
        &self,
        lease: &Lease,
        seen: StoredProvenance,
        provenance: &Provenance,
    ) -> Result<bool> {
        let text = "UPDATE runs SET provenance = $3, is_confirmed = 1, revision = revision + 1
            WHERE id = $1 AND round = $2 AND COALESCE(provenance, '') = $4";
        let update = sql!(text, lease.run, lease.round, to_json(provenance)?, seen.json.unwrap_or_default());
        Ok(update.run(&self.writer).await? == 1)
    }
}
