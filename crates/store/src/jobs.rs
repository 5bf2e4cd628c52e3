//! A run's work in parts, each of which one shift holds at a time.

use crate::{Lease, Store, shifts::fenced};
use domain::Result;

/// The wave whose jobs can start only when all of the model's others are done.
pub const CLOSING: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Job {
    pub model: usize,
    pub wave: usize,
    pub part: usize,
}

/// How the jobs of one wave stand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stage {
    pub model: usize,
    pub wave: usize,
    pub free: usize,
    pub held: usize,
    pub done: usize,
    /// The most shifts that have lapsed with one of its unfinished jobs.
    pub deaths: usize,
}

impl Stage {
    /// Whether it is the last wave, with all of its `jobs`.
    pub fn is_closing(&self, jobs: usize) -> bool {
        self.wave == CLOSING && self.free + self.held + self.done == jobs
    }
}

const IT: &str = "run = $1 AND model = $2 AND wave = $3";

impl Store {
    /// In this order. Those that are there already stay as they are.
    pub async fn add_jobs(&self, shift: &Lease, jobs: &[Job]) -> Result<()> {
        let text = format!(
            "INSERT INTO jobs (run, model, wave, part) SELECT $1, $2, $3, $4 WHERE {} ON CONFLICT DO NOTHING",
            fenced(5)
        );
        // A condition that failed is being tried again, so the run is no longer whole.
        if jobs.iter().any(|job| job.wave != CLOSING) {
            let reopen = format!("UPDATE runs SET is_complete = 0 WHERE id = $1 AND {}", fenced(2));
            sql!(reopen, shift.run, shift.id).run(&self.writer).await?;
        }
        for Job { model, wave, part } in jobs {
            sql!(&text, shift.run, model, wave, part, shift.id).run(&self.writer).await?;
        }
        Ok(())
    }

    /// The wave's first free job. `None` also if the shift has ended.
    pub async fn claim(&self, shift: &Lease, model: usize, wave: usize) -> Result<Option<Job>> {
        let first = format!("SELECT MIN(part) FROM jobs WHERE {IT} AND shift IS NULL AND {}", fenced(4));
        let take = format!("UPDATE jobs SET shift = $4 WHERE {IT} AND part = $5 AND shift IS NULL");
        while let Some(part) =
            sql!(&first, shift.run, model, wave, shift.id).value::<Option<i64>>(&self.writer).await?.flatten()
        {
            if sql!(&take, shift.run, model, wave, shift.id, part).run(&self.writer).await? == 1 {
                return Ok(Some(Job { model, wave, part: part as usize }));
            }
        }
        Ok(None)
    }

    /// It holds only while the shift is live, so a job is never done whose traces were refused.
    pub async fn finish(&self, shift: &Lease, Job { model, wave, part }: Job) -> Result<()> {
        let text = format!("UPDATE jobs SET is_done = 1 WHERE {IT} AND part = $4 AND shift = $5 AND {}", fenced(5));
        sql!(text, shift.run, model, wave, part, shift.id).run(&self.writer).await.map(drop)
    }

    /// In order of model and wave.
    pub async fn stages(&self, run: &str) -> Result<Vec<Stage>> {
        let text = "SELECT model, wave, COUNT(*), COUNT(shift), COUNT(NULLIF(is_done, 0)), MAX(deaths * (1 - is_done))
            FROM jobs WHERE run = $1 GROUP BY model, wave ORDER BY model, wave";
        let wave = |row: (i64, i64, i64, i64, i64, i64)| {
            let [model, wave, all, taken, done, deaths] = <[i64; 6]>::from(row).map(|count| count as usize);
            Stage { model, wave, free: all - taken, held: taken - done, done, deaths }
        };
        Ok(sql!(text, run).rows(&self.writer).await?.into_iter().map(wave).collect())
    }
}
