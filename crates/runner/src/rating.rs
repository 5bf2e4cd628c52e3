//! Blind rating: people rate unlearned steps without seeing their scores, and we correlate the ratings with those
//! scores.

use crate::{
    Workbench,
    derived::{Measured, computed},
    labelling::person,
};
use domain::{
    Error, Result,
    api::{
        labelling::{AnnotationCursor, AnnotationQueue},
        rating::{BlindStep, Rating, RatingSummary, SCALE, ScoredRating, StepAt},
    },
    seed,
};
use methods::scoring;

impl Measured {
    /// Every unlearned step, in a fixed pseudo-random order that is unrelated to score and model.
    pub fn unlearnt_steps(&self) -> Vec<StepAt> {
        let steps =
            self.placed().flat_map(|(place, row)| row.ff_soft.iter().map(move |&(step, _)| StepAt { place, step }));
        let mut steps: Vec<StepAt> = steps.collect();
        steps.sort_by_cached_key(seed::derive);
        steps
    }

    pub fn ff_soft(&self, StepAt { place, step }: StepAt) -> Option<f64> {
        self.at(place)?.ff_soft.iter().find(|(own, _)| *own == step).map(|&(_, value)| value)
    }
}

impl Workbench {
    pub async fn rating_queue(&self, id: &str, sitting: &AnnotationCursor) -> Result<AnnotationQueue<BlindStep>> {
        let steps = self.measured(&self.run(id).await?).await?.unlearnt_steps();
        let mut own = self.store.ratings(id).await?;
        own.retain(|rating| rating.rater == sitting.labeller.trim());
        let given = |index: usize| Some(own[own.binary_search_by_key(&steps[index], |own| own.at).ok()?].rating);
        let mut current = None;
        if let Some(index) = sitting.current(steps.len(), |index| given(index).is_some()) {
            let (at, trace) = (steps[index], self.store.trace(id, steps[index].place).await?);
            let domain::trace::Trace { question, options, answer, steps, .. } = trace;
            current = Some(BlindStep { number: index + 1, at, question, options, answer, steps, given: given(index) });
        }
        Ok(AnnotationQueue { cases: steps.len(), labelled: own.len(), current })
    }

    pub async fn rate(&self, id: &str, rating: Rating) -> Result<Rating> {
        let rating = Rating { rater: person(&rating.rater)?, ..rating };
        if !SCALE.contains(&rating.rating) {
            return Err(Error::Input(format!("the rating is {}; give one from 1 to 5", rating.rating)));
        } else if self.measured(&self.run(id).await?).await?.ff_soft(rating.at).is_none() {
            return Err(Error::NotFound("that step has not been unlearned; rate one that has".into()));
        }
        self.store.put_ratings(id, std::slice::from_ref(&rating)).await.map(|()| rating)
    }

    pub async fn rated(&self, id: &str) -> Result<RatingSummary> {
        let run = self.run(id).await?;
        let (ratings, measured) = (self.store.ratings(id).await?, self.measured(&run).await?);
        computed(move || {
            let scored = |rating: Rating| Some(ScoredRating { ff_soft: measured.ff_soft(rating.at)?, rating });
            let ratings: Vec<ScoredRating> = ratings.into_iter().filter_map(scored).collect();
            let rated = ratings.iter().filter_map(|ScoredRating { rating: Rating { at, rater, rating }, ff_soft }| {
                let (question, step) = (measured.at(at.place)?.content, seed::derive(at));
                Some(scoring::Rated { question, step, rater, rating: f64::from(*rating), ff_soft: *ff_soft })
            });
            RatingSummary {
                plausibility: scoring::plausibility(&run.spec.experiment, &rated.collect::<Vec<_>>()),
                ratings,
            }
        })
        .await
    }
}
