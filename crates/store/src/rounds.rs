//! A round is a run's life from a start or a resumption to its next stop.

use crate::{Lease, Store, from_json, shifts::TERM, sql::commit, to_json};
use domain::{
    Result,
    results::run::{Progress, Provenance, Run, RunStatus},
};

/// What a run's traces come from.
pub struct Recorded {
    pub provenance: Option<Provenance>,
    /// Some worker has found it to hold in this round.
    pub is_confirmed: bool,
    json: Option<String>,
}

impl Store {
    /// Offers a run to every worker, unless it is being computed.
    pub async fn enqueue(&self, id: &str) -> Result<()> {
        self.begin_round(id, "status = 'queued', is_queued = 1, archived = 0").await.map(drop)
    }

    /// Takes a run for this process alone. `false` while it is being computed.
    pub async fn reserve(&self, id: &str) -> Result<bool> {
        self.begin_round(id, &format!("status = 'running', is_queued = 0, lease_until = $2 + {TERM}")).await
    }

    async fn begin_round(&self, id: &str, settings: &str) -> Result<bool> {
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

    /// Ends this round of the run, and with it every shift. A run that has ended once is done, however a later round
    /// went. `false` if the round was over already.
    pub async fn conclude(&self, run: &Run, status: RunStatus, message: Option<&str>) -> Result<bool> {
        let text = "UPDATE runs SET status = CASE WHEN is_complete = 1 THEN 'done' ELSE $3 END, message = $4,
                is_complete = CASE WHEN $3 = 'done' THEN 1 ELSE is_complete END, revision = revision + 1
            WHERE id = $1 AND round = $2 AND status IN ('queued', 'running')";
        let ended = sql!(text, run.id, run.round, status.name(), message).run(&self.writer).await?;
        let dismiss = "UPDATE shifts SET is_live = 0 WHERE run = $1
            AND EXISTS (SELECT 1 FROM runs WHERE runs.id = $1 AND status NOT IN ('queued', 'running'))";
        sql!(dismiss, run.id).run(&self.writer).await.map(|_| ended == 1)
    }

    /// Makes a new revision of a run whose traces have been rewritten. If the run has stopped, `message` says why.
    pub async fn mark_rewritten(&self, id: &str, message: &str) -> Result<()> {
        let text = "UPDATE runs SET revision = revision + 1,
            message = CASE WHEN status IN ('queued', 'running') THEN message ELSE $2 END WHERE id = $1";
        sql!(text, id, message).run(&self.writer).await.map(drop)
    }

    pub async fn cancel(&self, id: &str) -> Result<()> {
        self.conclude(&self.run(id).await?, RunStatus::Cancelled, None).await.map(drop)
    }

    pub async fn provenance(&self, id: &str) -> Result<Recorded> {
        let query = sql!("SELECT provenance, is_confirmed FROM runs WHERE id = $1", id);
        let (json, is_confirmed): (Option<String>, i64) = query.row(&self.writer).await?.unwrap_or_default();
        Ok(Recorded { provenance: json.as_deref().map(from_json).transpose()?, is_confirmed: is_confirmed == 1, json })
    }

    /// `false` if it has changed since it was `seen`.
    pub async fn confirm(&self, shift: &Lease, seen: Recorded, provenance: &Provenance) -> Result<bool> {
        let text = "UPDATE runs SET provenance = $3, is_confirmed = 1, revision = revision + 1
            WHERE id = $1 AND round = $2 AND COALESCE(provenance, '') = $4";
        let update = sql!(text, shift.run, shift.round, to_json(provenance)?, seen.json.unwrap_or_default());
        Ok(update.run(&self.writer).await? == 1)
    }
}
