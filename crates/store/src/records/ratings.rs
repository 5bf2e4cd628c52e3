//! People's ratings of unlearned steps.

use super::traces::to_trace_id;
use crate::{
    Store,
    db::sql::{Statement, commit},
};
use domain::{
    Result,
    api::rating::{Rating, RatingKey, StepAt},
};

impl Store {
    /// Stores the ratings in one transaction, replacing a rater's earlier rating of the same step.
    pub async fn put_ratings(&self, run: &str, ratings: &[Rating]) -> Result<()> {
        let mut transaction = self.begin().await?;
        for rating in ratings {
            insert(run, rating, "UPDATE SET rating = $6").run(&mut transaction).await?;
        }
        commit(transaction).await
    }

    /// Returns whether there was such a rating.
    pub async fn remove_rating(&self, run: &str, RatingKey { at, rater }: &RatingKey) -> Result<bool> {
        let text = "DELETE FROM ratings WHERE run = $1 AND cell = $2 AND position = $3 AND step = $4 AND rater = $5";
        Ok(sql!(text, run, at.place.cell, at.place.position, at.step, rater).run(&self.writer).await? == 1)
    }

    /// The run's ratings, ordered by trace, step and rater.
    pub async fn ratings(&self, run: &str) -> Result<Vec<Rating>> {
        let query = sql!("SELECT cell, position, step, rater, rating FROM ratings WHERE run = $1", run);
        let mut rows: Vec<(i64, i64, i64, String, i64)> = query.rows(&self.readers).await?;
        rows.sort();
        let rating = |(cell, position, step, rater, rating)| Rating {
            at: StepAt { place: to_trace_id(cell, position), step: step as usize },
            rater,
            rating: rating as u8,
        };
        Ok(rows.into_iter().map(rating).collect())
    }
}

pub(crate) fn insert(run: &str, Rating { at, rater, rating }: &Rating, on_conflict: &str) -> Statement {
    let text = format!(
        "INSERT INTO ratings (run, cell, position, step, rater, rating) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (run, cell, position, step, rater) DO {on_conflict}"
    );
    sql!(text, run, at.place.cell, at.place.position, at.step, rater, i64::from(*rating))
}
