//! People's ratings of unlearned steps.

use crate::{READING, Store, WRITING, traces::place};
use domain::{
    Result,
    error::Context,
    rating::{Rating, StepAt},
};

impl Store {
    /// All of them or none.
    pub async fn put_ratings(&self, run: &str, ratings: &[Rating]) -> Result<()> {
        let mut transaction = self.writer.begin().await.or_failure(WRITING)?;
        for Rating { at, rater, rating } in ratings {
            sqlx::query(
                "INSERT INTO ratings (run, cell, position, step, rater, rating) VALUES ($1, $2, $3, $4, $5, $6)
                 ON CONFLICT (run, cell, position, step, rater) DO UPDATE SET rating = $6",
            )
            .bind(run)
            .bind(at.place.cell as i64)
            .bind(at.place.position as i64)
            .bind(at.step as i64)
            .bind(rater)
            .bind(i64::from(*rating))
            .execute(&mut *transaction)
            .await
            .or_failure(WRITING)?;
        }
        transaction.commit().await.or_failure(WRITING)
    }

    /// In order of step and rater.
    pub async fn ratings(&self, run: &str) -> Result<Vec<Rating>> {
        let query = sqlx::query_as(
            "SELECT cell, position, step, rater, rating FROM ratings WHERE run = $1 ORDER BY cell, position, step, rater",
        );
        let rows: Vec<(i64, i64, i64, String, i64)> =
            query.bind(run).fetch_all(&self.readers).await.or_failure(READING)?;
        let rating = |(cell, position, step, rater, rating)| Rating {
            at: StepAt { place: place(cell, position), step: step as usize },
            rater,
            rating: rating as u8,
        };
        Ok(rows.into_iter().map(rating).collect())
    }
}
