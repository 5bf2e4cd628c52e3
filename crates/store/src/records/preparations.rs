//! How each condition was prepared, which training examples it chose, and which conditions have failed.

use super::traces::bump_revision;
use crate::{Lease, Store, db::sql::Statement, from_json, queue::leases::lease_is_live, to_json};
use domain::{
    Result,
    results::preparation::{Preparation, TrainingExample},
};

impl Store {
    /// Stores how a cell (one model, dataset and condition) was prepared. If the record is of a failure, the cell's
    /// traces are removed too, because scores over only some of its items or repeats would be mistaken for complete
    /// ones. With no `examples`, those that are already stored are kept.
    pub async fn put_preparation(
        &self,
        lease: &Lease,
        cell: usize,
        record: &Preparation,
        examples: &[TrainingExample],
    ) -> Result<()> {
        if record.failure.is_some() {
            let remove = format!("DELETE FROM traces WHERE run = $1 AND cell = $2 AND {}", lease_is_live(3));
            sql!(remove, lease.run, cell, lease.id).run(&self.writer).await?;
        }
        insert(&lease.run, cell, record, examples, Some(lease))?.run(&self.writer).await?;
        // Raising the revision invalidates the run's cached scores. Skip that while training is under way, because the
        // record then only gains a loss value, which changes no score.
        if record.training.as_ref().is_none_or(|training| training.adapter.is_some()) {
            bump_revision(&lease.run).run(&self.writer).await?;
        }
        Ok(())
    }

    /// The preparations of one cell, or of all cells, each with its cell's index. They are ordered by cell and then by
    /// repeat.
    pub async fn preparations(&self, run: &str, cell: Option<usize>) -> Result<Vec<(usize, Preparation)>> {
        let text = "SELECT cell, preparation FROM preparations WHERE run = $1 AND cell BETWEEN $2 AND $3 ORDER BY cell, repeat";
        let (first, last) = cell.map_or((0, i64::MAX), |cell| (cell as i64, cell as i64));
        let rows: Vec<(i64, String)> = sql!(text, run, first, last).rows(&self.readers).await?;
        rows.into_iter().map(|(cell, json)| Ok((cell as usize, from_json(&json)?))).collect()
    }

    pub async fn training_examples(&self, run: &str, cell: usize, repeat: usize) -> Result<Vec<TrainingExample>> {
        let query =
            sql!("SELECT chats FROM preparations WHERE run = $1 AND cell = $2 AND repeat = $3", run, cell, repeat);
        from_json(query.value::<String>(&self.readers).await?.as_deref().unwrap_or("[]"))
    }

    /// Records that a cell has failed, so that other workers know. The next run attempt tries the cell again.
    pub async fn fail_cell(&self, lease: &Lease, cell: usize, repeat: usize, reason: &str) -> Result<()> {
        let text = format!(
            "INSERT INTO failures (run, cell, repeat, reason) SELECT $1, $2, $3, $4 WHERE {} ON CONFLICT DO NOTHING",
            lease_is_live(5)
        );
        sql!(text, lease.run, cell, repeat, reason, lease.id).run(&self.writer).await.map(drop)
    }

    /// The cells that have failed in this run attempt, as (cell, repeat, reason).
    pub async fn failures(&self, run: &str) -> Result<Vec<(usize, usize, String)>> {
        let query = sql!("SELECT cell, repeat, reason FROM failures WHERE run = $1 ORDER BY cell", run);
        let rows: Vec<(i64, i64, String)> = query.rows(&self.readers).await?;
        Ok(rows.into_iter().map(|(cell, repeat, reason)| (cell as usize, repeat as usize, reason)).collect())
    }
}

/// With a `lease`, the statement has no effect once that lease has ended.
pub(crate) fn insert(
    run: &str,
    cell: usize,
    record: &Preparation,
    examples: &[TrainingExample],
    lease: Option<&Lease>,
) -> Result<Statement> {
    let text = format!(
        "INSERT INTO preparations (run, cell, repeat, preparation, chats) SELECT $1, $2, $3, $4, $5
         WHERE $6 IS NULL OR {} ON CONFLICT (run, cell, repeat) DO UPDATE
         SET preparation = $4, chats = CASE WHEN $5 = '[]' THEN preparations.chats ELSE $5 END",
        lease_is_live(6)
    );
    Ok(sql!(text, run, cell, record.repeat, to_json(record)?, to_json(&examples)?, lease.map(|lease| &lease.id)))
}
