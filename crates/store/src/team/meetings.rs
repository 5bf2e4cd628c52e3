//! What an open review page polls for: whether the review has changed, and who is presenting it.

use crate::Store;
use domain::{
    Result,
    api::{
        people::Person,
        review::{LiveReview, Presenter, Presenting},
    },
    seed::digest,
};

/// A presenter whose browser has not reported for this long has left.
const PRESENCE_MILLISECONDS: i64 = 30_000;

impl Store {
    pub async fn live_review(&self, review: &str) -> Result<LiveReview> {
        let (heading, subject) = (self.review_summary(review).await?, format!("review:{review}"));
        let text = "SELECT id, version FROM pins WHERE review = $1 UNION ALL SELECT id, version FROM comments WHERE subject = $2";
        let mut versions: Vec<(String, i64)> = sql!(text, review, subject).rows(&self.readers).await?;
        versions.sort();
        let text = "SELECT token, name, address FROM presenters WHERE review = $1 AND seen > $2";
        let presenter = sql!(text, review, self.now() - PRESENCE_MILLISECONDS).rows(&self.readers).await?.pop();
        let presenter = presenter.map(|(token, name, address)| Presenter { token, name, address });
        Ok(LiveReview { version: digest(&(heading.version, versions)), presenter })
    }

    /// Records the page that a presenter shows. If somebody else is presenting, nothing changes unless the request
    /// takes over.
    pub async fn present(&self, review: &str, person: &Person, request: &Presenting) -> Result<()> {
        self.review_summary(review).await?;
        let Some(address) = &request.address else {
            let leave = sql!("DELETE FROM presenters WHERE review = $1 AND token = $2", review, request.token);
            return leave.run(&self.writer).await.map(drop);
        };
        let text = "INSERT INTO presenters (review, token, name, address, seen) VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (review) DO UPDATE SET token = $2, name = $3, address = $4, seen = $5
            WHERE $6 = 1 OR presenters.token = $2 OR presenters.seen <= $7";
        let (now, Presenting { token, takes_over, .. }) = (self.now(), request);
        let update = sql!(text, review, token, person.name, address, now, takes_over, now - PRESENCE_MILLISECONDS);
        update.run(&self.writer).await.map(drop)
    }
}
