//! A shift is one process's time on one run. It has a lease, which another process ends if it lapses.
//!
//! Each write of a shift is one statement, which holds only while the shift is live. So a process that is frozen holds
//! no lock, and what it writes when it thaws is not stored.

use crate::{Store, from_json, new_id, to_json};
use domain::{
    Result,
    results::run::{Progress, Run},
};

/// Of a lease, in milliseconds.
pub(crate) const TERM: i64 = 8000;

pub struct Lease {
    pub run: String,
    pub(crate) round: i64,
    pub(crate) id: String,
}

/// The condition that the shift in this argument is live.
pub(crate) fn fenced(argument: usize) -> String {
    format!("EXISTS (SELECT 1 FROM shifts WHERE shifts.id = ${argument} AND is_live = 1)")
}

const ACTIVE: &str = "runs.id = $1 AND round = $2 AND status IN ('queued', 'running')";

impl Store {
    /// `None` if this round of the run is over.
    pub async fn begin_lease(&self, run: &Run) -> Result<Option<Lease>> {
        let (shift, idle) = (Lease { run: run.id.clone(), round: run.round, id: new_id()? }, Progress::default());
        let text = format!(
            "INSERT INTO shifts (run, id, is_live, lease_until, progress) SELECT id, $3, 1, $4, $5 FROM runs WHERE {ACTIVE}"
        );
        sql!(text, run.id, run.round, shift.id, self.now() + TERM, to_json(&idle)?).run(&self.writer).await?;
        Ok(self.renew(&shift, &idle).await?.map(|_| shift))
    }

    /// Gives the progress of all shifts together, or `None` if this one has been ended.
    pub async fn renew(&self, shift: &Lease, progress: &Progress) -> Result<Option<Progress>> {
        let (text, until) =
            ("UPDATE shifts SET lease_until = $2, progress = $3 WHERE id = $1 AND is_live = 1", self.now() + TERM);
        if sql!(text, shift.id, until, to_json(progress)?).run(&self.writer).await? == 0 {
            return Ok(None);
        }
        let (all, _) = self.together(shift).await?;
        let text = format!("UPDATE runs SET status = 'running', lease_until = $3, progress = $4 WHERE {ACTIVE}");
        let renewed = sql!(text, shift.run, shift.round, until, to_json(&all)?).run(&self.writer).await?;
        Ok((renewed == 1).then_some(all))
    }

    /// Frees its jobs. `false` if it had been ended already, in which case nothing that it met counts.
    pub async fn end_lease(&self, shift: &Lease, progress: &Progress) -> Result<bool> {
        let free =
            format!("UPDATE jobs SET shift = NULL WHERE run = $1 AND shift = $2 AND is_done = 0 AND {}", fenced(2));
        sql!(free, shift.run, shift.id).run(&self.writer).await?;
        sql!("UPDATE shifts SET progress = $2 WHERE id = $1", shift.id, to_json(progress)?).run(&self.writer).await?;
        let ended =
            sql!("UPDATE shifts SET is_live = 0 WHERE id = $1 AND is_live = 1", shift.id).run(&self.writer).await?;
        let (all, until) = self.together(shift).await?;
        let text = "UPDATE runs SET progress = $3, lease_until = CASE WHEN is_queued = 1 THEN $4 ELSE lease_until END
            WHERE id = $1 AND round = $2";
        sql!(text, shift.run, shift.round, to_json(&all)?, until).run(&self.writer).await.map(|_| ended == 1)
    }

    /// Ends the run's shifts whose leases have lapsed, and frees their jobs. Gives how many are live.
    pub async fn reap(&self, run: &str, own: Option<&Lease>) -> Result<usize> {
        // A lease of 0 marks one that died before it took a job.
        let lapsed = "UPDATE shifts SET is_live = 0,
                lease_until = CASE WHEN id IN (SELECT shift FROM jobs WHERE run = $1) THEN lease_until ELSE 0 END
            WHERE run = $1 AND is_live = 1 AND lease_until < $2 AND id != $3";
        sql!(lapsed, run, self.now(), own.map_or("", |own| &own.id)).run(&self.writer).await?;
        let free = "UPDATE jobs SET shift = NULL, deaths = deaths + 1 WHERE run = $1 AND is_done = 0
            AND shift IN (SELECT id FROM shifts WHERE run = $1 AND is_live = 0)";
        sql!(free, run).run(&self.writer).await?;
        sql!("SELECT COUNT(*) FROM shifts WHERE run = $1 AND is_live = 1", run).count(&self.writer).await
    }

    /// How many of this round's shifts have lapsed before they took a job.
    pub async fn early_deaths(&self, run: &str) -> Result<usize> {
        sql!("SELECT COUNT(*) FROM shifts WHERE run = $1 AND is_live = 0 AND lease_until = 0", run)
            .count(&self.writer)
            .await
    }

    /// The round's progress, and when the last live lease ends.
    async fn together(&self, shift: &Lease) -> Result<(Progress, i64)> {
        let text = "SELECT progress, (SELECT COUNT(*) FROM traces WHERE run = $1) FROM runs WHERE id = $1";
        let (json, done): (String, i64) = sql!(text, shift.run).row(&self.readers).await?.unwrap_or_default();
        let (before, done): (Progress, _) = (from_json(&json)?, done as usize);
        let text = "SELECT is_live, lease_until, progress FROM shifts WHERE run = $1 ORDER BY is_live, id";
        let shifts: Vec<(i64, i64, String)> = sql!(text, shift.run).rows(&self.readers).await?;
        let mut all = Progress { done, earlier_work: before.earlier_work, ..Progress::default() };
        let (mut until, mut live) = (0, 0);
        for (is_live, lease_until, json) in shifts {
            let own: Progress = from_json(&json)?;
            (all.work, all.latest) = (all.work + own.work, own.latest.or(all.latest));
            all.total = if own.total > 0 { own.total } else { all.total };
            if is_live == 1 {
                (until, live) = (until.max(lease_until), live + 1);
                (all.activity, all.download, all.waiting) = (own.activity, own.download, own.waiting.or(all.waiting));
            }
        }
        if live > 1 {
            all.activity += &format!(", on {live} workers");
        }
        all.total = if all.total == 0 { before.total } else { all.total }.max(done);
        Ok((all, until))
    }
}
