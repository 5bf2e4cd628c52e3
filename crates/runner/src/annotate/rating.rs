//! Blind rating: people rate unlearned steps without seeing their scores.

use super::{Annotations, labelling::person_name};
use domain::{
    Error, Result,
    api::{
        labelling::{AnnotationCursor, AnnotationQueue},
        rating::{BlindStep, Rating, RatingKey, SCALE},
    },
};

impl Annotations {
    /// The next unlearned step for a rater, without its score.
    pub async fn rating_queue(&self, id: &str, cursor: &AnnotationCursor) -> Result<AnnotationQueue<BlindStep>> {
        let steps = self.results.measurements(&self.store.run(id).await?).await?.unlearned_steps();
        let mut ratings = self.store.ratings(id).await?;
        ratings.retain(|rating| rating.rater == cursor.labeller.trim());
        let given =
            |index: usize| Some(ratings[ratings.binary_search_by_key(&steps[index], |rating| rating.at).ok()?].rating);
        let mut current = None;
        if let Some(index) = cursor.current(steps.len(), |index| given(index).is_some()) {
            let (at, trace) = (steps[index], self.store.trace(id, steps[index].place).await?);
            let domain::trace::Trace { question, options, answer, steps, .. } = trace;
            current = Some(BlindStep { number: index + 1, at, question, options, answer, steps, given: given(index) });
        }
        Ok(AnnotationQueue { cases: steps.len(), labelled: ratings.len(), current })
    }

    pub async fn rate(&self, id: &str, rating: Rating) -> Result<Rating> {
        let rating = Rating { rater: person_name(&rating.rater)?, ..rating };
        if !SCALE.contains(&rating.rating) {
            return Err(Error::Input(format!("the rating is {}; give one from 1 to 5", rating.rating)));
        } else if self.results.measurements(&self.store.run(id).await?).await?.ff_soft(rating.at).is_none() {
            return Err(Error::NotFound("that step has not been unlearned; rate one that has".into()));
        }
        self.store.put_ratings(id, std::slice::from_ref(&rating)).await.map(|()| rating)
    }

    pub async fn remove_rating(&self, id: &str, key: RatingKey) -> Result<RatingKey> {
        let (run, key) = (self.store.run(id).await?, RatingKey { rater: person_name(&key.rater)?, ..key });
        let is_removed = self.store.remove_rating(&run.id, &key).await?;
        is_removed.then_some(key).ok_or_else(|| Error::NotFound("that person has not rated that step".into()))
    }
}
