//! A run's work, divided into jobs. A worker claims a job under its lease (see `leases.rs`), and only one lease at a
//! time holds a job.
//!
//! A model's jobs are grouped into stages, which the schema calls waves.

use super::leases::lease_is_live;
use crate::{Lease, Store};
use domain::Result;

/// The number of a model's final stage, whose jobs can start only when all of its other jobs are done.
pub const FINAL_STAGE: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Job {
    pub model: usize,
    pub stage: usize,
    pub part: usize,
}

/// How many of one stage's jobs are free, held by a lease, and done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stage {
    pub model: usize,
    pub number: usize,
    pub free: usize,
    pub held: usize,
    pub done: usize,
    /// The largest number of leases that expired while holding any one of the stage's unfinished jobs.
    pub crashes: usize,
}

impl Stage {
    /// Whether this is the final stage, and all of its expected `jobs` have been added.
    pub fn is_final(&self, jobs: usize) -> bool {
        self.number == FINAL_STAGE && self.free + self.held + self.done == jobs
    }
}

/// Selects the jobs of one stage.
const IN_STAGE: &str = "run = $1 AND model = $2 AND wave = $3";

impl Store {
    /// Adds jobs in the order given. A job that exists already is left as it is.
    pub async fn add_jobs(&self, lease: &Lease, jobs: &[Job]) -> Result<()> {
        let text = format!(
            "INSERT INTO jobs (run, model, wave, part) SELECT $1, $2, $3, $4 WHERE {} ON CONFLICT DO NOTHING",
            lease_is_live(5)
        );
        // Adding a job outside the final stage means that the run has traces left to compute, as when a failed
        // condition is retried. So the run is no longer complete.
        if jobs.iter().any(|job| job.stage != FINAL_STAGE) {
            let reopen = format!("UPDATE runs SET is_complete = 0 WHERE id = $1 AND {}", lease_is_live(2));
            sql!(reopen, lease.run, lease.id).run(&self.writer).await?;
        }
        for Job { model, stage, part } in jobs {
            sql!(&text, lease.run, model, stage, part, lease.id).run(&self.writer).await?;
        }
        Ok(())
    }

    /// Takes the stage's first free job. Returns `None` if there is none, or if the lease has ended.
    pub async fn claim_job(&self, lease: &Lease, model: usize, stage: usize) -> Result<Option<Job>> {
        let first = format!("SELECT MIN(part) FROM jobs WHERE {IN_STAGE} AND shift IS NULL AND {}", lease_is_live(4));
        let take = format!("UPDATE jobs SET shift = $4 WHERE {IN_STAGE} AND part = $5 AND shift IS NULL");
        while let Some(part) =
            sql!(&first, lease.run, model, stage, lease.id).value::<Option<i64>>(&self.writer).await?.flatten()
        {
            if sql!(&take, lease.run, model, stage, lease.id, part).run(&self.writer).await? == 1 {
                return Ok(Some(Job { model, stage, part: part as usize }));
            }
        }
        Ok(None)
    }

    /// Marks a job as done, but only while the lease is live. Traces written after a lease ends are discarded, so their
    /// job must not count as done.
    pub async fn finish_job(&self, lease: &Lease, Job { model, stage, part }: Job) -> Result<()> {
        let text = format!(
            "UPDATE jobs SET is_done = 1 WHERE {IN_STAGE} AND part = $4 AND shift = $5 AND {}",
            lease_is_live(5)
        );
        sql!(text, lease.run, model, stage, part, lease.id).run(&self.writer).await.map(drop)
    }

    /// The run's stages, ordered by model and then by stage.
    pub async fn stages(&self, run: &str) -> Result<Vec<Stage>> {
        let text = "SELECT model, wave, COUNT(*), COUNT(shift), COUNT(NULLIF(is_done, 0)), MAX(deaths * (1 - is_done))
            FROM jobs WHERE run = $1 GROUP BY model, wave ORDER BY model, wave";
        let stage = |row: (i64, i64, i64, i64, i64, i64)| {
            let [model, number, all, taken, done, deaths] = <[i64; 6]>::from(row).map(|count| count as usize);
            Stage { model, number, free: all - taken, held: taken - done, done, crashes: deaths }
        };
        Ok(sql!(text, run).rows(&self.writer).await?.into_iter().map(stage).collect())
    }
}
