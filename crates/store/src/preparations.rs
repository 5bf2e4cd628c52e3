//! How each condition was set up, the examples that it chose, and which have failed.

use crate::{Lease, Store, from_json, shifts::fenced, sql::Statement, to_json, traces::revise};
use domain::{
    Result,
    results::preparation::{Preparation, TrainingExample},
};

impl Store {
    /// A failure also removes the cell's traces: scores of a part of its items or repeats would pass for the whole.
    pub async fn put_preparation(
        &self,
        shift: &Lease,
        cell: usize,
        record: &Preparation,
        chats: &[TrainingExample],
    ) -> Result<()> {
        if record.failure.is_some() {
            let remove = format!("DELETE FROM traces WHERE run = $1 AND cell = $2 AND {}", fenced(3));
            sql!(remove, shift.run, cell, shift.id).run(&self.writer).await?;
        }
        insert(&shift.run, cell, record, chats, Some(shift))?.run(&self.writer).await?;
        // One more loss changes no score.
        if record.training.as_ref().is_none_or(|training| training.adapter.is_some()) {
            revise(&shift.run).run(&self.writer).await?;
        }
        Ok(())
    }

    /// Of one cell or of all, in order of cell and repeat, each with its cell's index.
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

    /// Tells the other workers. The next round tries the cell again.
    pub async fn fail_cell(&self, shift: &Lease, cell: usize, repeat: usize, reason: &str) -> Result<()> {
        let text = format!(
            "INSERT INTO failures (run, cell, repeat, reason) SELECT $1, $2, $3, $4 WHERE {} ON CONFLICT DO NOTHING",
            fenced(5)
        );
        sql!(text, shift.run, cell, repeat, reason, shift.id).run(&self.writer).await.map(drop)
    }

    /// Each cell that has failed in this round, with the repeat that it failed in and why.
    pub async fn failures(&self, run: &str) -> Result<Vec<(usize, usize, String)>> {
        let query = sql!("SELECT cell, repeat, reason FROM failures WHERE run = $1 ORDER BY cell", run);
        let rows: Vec<(i64, i64, String)> = query.rows(&self.readers).await?;
        Ok(rows.into_iter().map(|(cell, repeat, reason)| (cell as usize, repeat as usize, reason)).collect())
    }
}

pub(crate) fn insert(
    run: &str,
    cell: usize,
    record: &Preparation,
    chats: &[TrainingExample],
    by: Option<&Lease>,
) -> Result<Statement> {
    let text = format!(
        "INSERT INTO preparations (run, cell, repeat, preparation, chats) SELECT $1, $2, $3, $4, $5
         WHERE $6 IS NULL OR {} ON CONFLICT (run, cell, repeat) DO UPDATE SET preparation = $4, chats = $5",
        fenced(6)
    );
    Ok(sql!(text, run, cell, record.repeat, to_json(record)?, to_json(&chats)?, by.map(|shift| &shift.id)))
}
