//! How each condition was set up, and the examples that it chose.

use crate::{READING, Store, WRITING, from_json, to_json, traces::revise};
use domain::{
    Result,
    error::Context,
    preparation::{Chat, Preparation},
};

impl Store {
    /// A failure also removes the cell's traces: scores of a part of its items or repeats would pass for the whole.
    pub async fn put_preparation(&self, run: &str, cell: usize, record: &Preparation, chats: &[Chat]) -> Result<()> {
        let mut transaction = self.writer.begin().await.or_failure(WRITING)?;
        sqlx::query(
            "INSERT INTO preparations (run, cell, repeat, preparation, chats) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (run, cell, repeat) DO UPDATE SET preparation = $4, chats = $5",
        )
        .bind(run)
        .bind(cell as i64)
        .bind(record.repeat as i64)
        .bind(to_json(record)?)
        .bind(to_json(&chats)?)
        .execute(&mut *transaction)
        .await
        .or_failure(WRITING)?;
        if record.failure.is_some() {
            let remove = sqlx::query("DELETE FROM traces WHERE run = $1 AND cell = $2").bind(run).bind(cell as i64);
            remove.execute(&mut *transaction).await.or_failure(WRITING)?;
        }
        // One more loss changes no score.
        if record.training.as_ref().is_none_or(|training| training.adapter.is_some()) {
            revise(&mut transaction, run).await?;
        }
        transaction.commit().await.or_failure(WRITING)
    }

    /// Of one cell or of all, in order of cell and repeat, each with its cell's index.
    pub async fn preparations(&self, run: &str, cell: Option<usize>) -> Result<Vec<(usize, Preparation)>> {
        let query = sqlx::query_as(
            "SELECT cell, preparation FROM preparations WHERE run = $1 AND cell BETWEEN $2 AND $3 ORDER BY cell, repeat",
        );
        let (first, last) = cell.map_or((0, i64::MAX), |cell| (cell as i64, cell as i64));
        let rows: Vec<(i64, String)> =
            query.bind(run).bind(first).bind(last).fetch_all(&self.readers).await.or_failure(READING)?;
        rows.into_iter().map(|(cell, json)| Ok((cell as usize, from_json(&json)?))).collect()
    }

    pub async fn chats(&self, run: &str, cell: usize, repeat: usize) -> Result<Vec<Chat>> {
        let query = sqlx::query_scalar("SELECT chats FROM preparations WHERE run = $1 AND cell = $2 AND repeat = $3");
        let query = query.bind(run).bind(cell as i64).bind(repeat as i64);
        let json: String = query.fetch_one(&self.readers).await.or_failure(READING)?;
        from_json(&json)
    }
}
