//! Leases. A lease is a process's right to work on a run attempt, which lasts from a run's start or resumption until it
//! stops. The process keeps renewing its lease, and another process ends the lease if it expires. The table is
//! `shifts`.
//!
//! Each write under a lease is a single statement that takes effect only while the lease is live. So a frozen process
//! holds no lock, and whatever it writes after waking is dropped.

use crate::{Store, from_json, new_id, to_json};
use domain::{
    Result,
    results::run::{Progress, Run},
};

/// How long a lease lasts after each renewal, in milliseconds.
pub(crate) const LEASE_MILLIS: i64 = 8000;

pub struct Lease {
    pub run: String,
    pub(crate) round: i64,
    pub(crate) id: String,
}

/// A SQL condition that holds while a lease is live. `argument` is the number of the parameter that holds the lease's
/// id.
pub(crate) fn lease_is_live(argument: usize) -> String {
    format!("EXISTS (SELECT 1 FROM shifts WHERE shifts.id = ${argument} AND is_live = 1)")
}

/// A SQL condition that the run `$1` is still in the attempt `$2`, and has not stopped.
const ACTIVE: &str = "runs.id = $1 AND round = $2 AND status IN ('queued', 'running')";

impl Store {
    /// Takes a new lease on the run. Returns `None` if the attempt `run.round` is already over.
    pub async fn begin_lease(&self, run: &Run) -> Result<Option<Lease>> {
        let (lease, idle) = (Lease { run: run.id.clone(), round: run.round, id: new_id()? }, Progress::default());
        let text = format!(
            "INSERT INTO shifts (run, id, is_live, lease_until, progress) SELECT id, $3, 1, $4, $5 FROM runs WHERE {ACTIVE}"
        );
        sql!(text, run.id, run.round, lease.id, self.now() + LEASE_MILLIS, to_json(&idle)?).run(&self.writer).await?;
        Ok(self.renew_lease(&lease, &idle).await?.map(|_| lease))
    }

    /// Extends the lease and records its progress. Returns the combined progress of all leases, or `None` if this one
    /// has been ended.
    pub async fn renew_lease(&self, lease: &Lease, progress: &Progress) -> Result<Option<Progress>> {
        let (text, until) = (
            "UPDATE shifts SET lease_until = $2, progress = $3 WHERE id = $1 AND is_live = 1",
            self.now() + LEASE_MILLIS,
        );
        if sql!(text, lease.id, until, to_json(progress)?).run(&self.writer).await? == 0 {
            return Ok(None);
        }
        let (all, _) = self.combined_progress(lease).await?;
        let text = format!("UPDATE runs SET status = 'running', lease_until = $3, progress = $4 WHERE {ACTIVE}");
        let renewed = sql!(text, lease.run, lease.round, until, to_json(&all)?).run(&self.writer).await?;
        Ok((renewed == 1).then_some(all))
    }

    /// Ends the lease and frees its unfinished jobs. Returns `false` if it had already been ended, in which case the
    /// caller must ignore the outcome of its work, including any error.
    pub async fn end_lease(&self, lease: &Lease, progress: &Progress) -> Result<bool> {
        let free = format!(
            "UPDATE jobs SET shift = NULL WHERE run = $1 AND shift = $2 AND is_done = 0 AND {}",
            lease_is_live(2)
        );
        sql!(free, lease.run, lease.id).run(&self.writer).await?;
        sql!("UPDATE shifts SET progress = $2 WHERE id = $1", lease.id, to_json(progress)?).run(&self.writer).await?;
        let ended =
            sql!("UPDATE shifts SET is_live = 0 WHERE id = $1 AND is_live = 1", lease.id).run(&self.writer).await?;
        let (all, until) = self.combined_progress(lease).await?;
        let text = "UPDATE runs SET progress = $3, lease_until = CASE WHEN is_queued = 1 THEN $4 ELSE lease_until END
            WHERE id = $1 AND round = $2";
        sql!(text, lease.run, lease.round, to_json(&all)?, until).run(&self.writer).await.map(|_| ended == 1)
    }

    /// Ends the run's expired leases, except the caller's own, and frees their jobs. Returns how many leases are live.
    pub async fn expire_leases(&self, run: &str, caller: Option<&Lease>) -> Result<usize> {
        // `lease_until = 0` marks a lease that expired before it took a job.
        let expire = "UPDATE shifts SET is_live = 0,
                lease_until = CASE WHEN id IN (SELECT shift FROM jobs WHERE run = $1) THEN lease_until ELSE 0 END
            WHERE run = $1 AND is_live = 1 AND lease_until < $2 AND id != $3";
        sql!(expire, run, self.now(), caller.map_or("", |lease| &lease.id)).run(&self.writer).await?;
        let free = "UPDATE jobs SET shift = NULL, deaths = deaths + 1 WHERE run = $1 AND is_done = 0
            AND shift IN (SELECT id FROM shifts WHERE run = $1 AND is_live = 0)";
        sql!(free, run).run(&self.writer).await?;
        sql!("SELECT COUNT(*) FROM shifts WHERE run = $1 AND is_live = 1", run).count(&self.writer).await
    }

    /// How many of this attempt's leases expired before they took a job.
    pub async fn early_crashes(&self, run: &str) -> Result<usize> {
        sql!("SELECT COUNT(*) FROM shifts WHERE run = $1 AND is_live = 0 AND lease_until = 0", run)
            .count(&self.writer)
            .await
    }

    /// The combined progress of the attempt's leases, and the time at which the last live one expires.
    async fn combined_progress(&self, lease: &Lease) -> Result<(Progress, i64)> {
        let text = "SELECT progress, (SELECT COUNT(*) FROM traces WHERE run = $1) FROM runs WHERE id = $1";
        let (json, done): (String, i64) = sql!(text, lease.run).row(&self.readers).await?.unwrap_or_default();
        let (before, done): (Progress, _) = (from_json(&json)?, done as usize);
        let text = "SELECT is_live, lease_until, progress FROM shifts WHERE run = $1 ORDER BY is_live, id";
        let leases: Vec<(i64, i64, String)> = sql!(text, lease.run).rows(&self.readers).await?;
        let mut all = Progress { done, earlier_work: before.earlier_work, ..Progress::default() };
        let (mut until, mut live) = (0, 0);
        for (is_live, lease_until, json) in leases {
            let part: Progress = from_json(&json)?;
            (all.work, all.latest) = (all.work + part.work, part.latest.or(all.latest));
            all.total = if part.total > 0 { part.total } else { all.total };
            if is_live == 1 {
                (until, live) = (until.max(lease_until), live + 1);
                (all.activity, all.download, all.waiting) =
                    (part.activity, part.download, part.waiting.or(all.waiting));
                // Each worker estimates the time as if it did all the work itself.
                all.seconds_left = part.seconds_left.filter(|_| live == 1);
            }
        }
        if live > 1 {
            all.activity += &format!(", on {live} workers");
        }
        all.total = if all.total == 0 { before.total } else { all.total }.max(done);
        Ok((all, until))
    }
}
