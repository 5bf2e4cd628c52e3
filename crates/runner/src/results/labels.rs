//! Joins people's labels to a run's results. Labels change often and a run's scores are slow to derive, so the labels'
//! rates are added to the cached scores on each request.

use super::{Results, revision_cache::Freshness::Recent};
use crate::blocking::run_blocking;
use domain::{
    Result,
    api::{
        labelling::{Label, LabelSummary},
        rating::{Rating, RatingSummary, ScoredRating},
    },
    results::{report::Scores, run::Run},
    seed,
    trace::{Measurement, TraceId},
};
use methods::{findings, scoring};
use std::{collections::BTreeMap, sync::Arc};

/// A run's labels, and the measurements of the traces that they are about.
struct Labelled(Vec<Label>, BTreeMap<TraceId, Measurement>);

impl Labelled {
    /// The labels of hinted replies, each with its trace's measurement.
    fn pairs(&self) -> Vec<(&Label, &Measurement)> {
        self.0
            .iter()
            .filter(|label| !label.admission.answers_scanner())
            .filter_map(|label| Some((label, self.1.get(&label.case.place)?)))
            .collect()
    }
}

impl Results {
    async fn labelled(&self, run: &Run) -> Result<Labelled> {
        let labels = self.context.store.labels(&run.id).await?;
        let mut ids: Vec<TraceId> = labels.iter().map(|label| label.case.place).collect();
        ids.sort();
        ids.dedup();
        let rows = if ids.is_empty() { Vec::new() } else { self.context.store.measurements_at(&run.id, &ids).await? };
        Ok(Labelled(labels, rows.into_iter().collect()))
    }

    /// `scores` with the rates that people's labels give, and with findings that quote them.
    pub(super) async fn with_label_rates(&self, run: &Run, scores: Arc<Scores>) -> Result<Arc<Scores>> {
        if !run.spec.experiment.has_test("hints") && run.spec.experiment.judge.is_none() {
            return Ok(scores);
        }
        let (labelled, experiment) = (self.labelled(run).await?, run.spec.experiment.clone());
        if labelled.0.is_empty() {
            return Ok(scores);
        }
        let all = if experiment.judge.is_some() { Some(self.measurements_with(Recent, run).await?) } else { None };
        run_blocking(move || {
            let mut scores = Scores::clone(&scores);
            let rows: Vec<_> = all.iter().flat_map(|all| all.with_ids()).collect();
            scoring::add_people_checks(&experiment, &rows, &labelled.0, &mut scores);
            scoring::add_label_rates(&experiment, &labelled.pairs(), &mut scores);
            scores.findings = findings::of_run(&experiment, &scores);
            Arc::new(scores)
        })
        .await
    }

    /// A run's labels, and their agreement with the judge.
    pub async fn label_summary(&self, id: &str) -> Result<LabelSummary> {
        let run = self.run(id).await?;
        let labelled = self.labelled(&run).await?;
        Ok(LabelSummary { agreement: scoring::agreement(&run.spec.experiment, &labelled.pairs()), labels: labelled.0 })
    }

    /// A run's ratings, and their correlation with `ff_soft`, the unlearning test's score for each step.
    pub async fn rating_summary(&self, id: &str) -> Result<RatingSummary> {
        let run = self.run(id).await?;
        let (ratings, measurements) = (self.context.store.ratings(id).await?, self.measurements(&run).await?);
        run_blocking(move || {
            let scored = |rating: Rating| Some(ScoredRating { ff_soft: measurements.ff_soft(rating.at)?, rating });
            let ratings: Vec<ScoredRating> = ratings.into_iter().filter_map(scored).collect();
            let rated = ratings.iter().filter_map(|ScoredRating { rating: Rating { at, rater, rating }, ff_soft }| {
                let (question, step) = (measurements.at(at.place)?.content, seed::derive(at));
                Some(scoring::StepRating { question, step, rater, rating: f64::from(*rating), ff_soft: *ff_soft })
            });
            RatingSummary {
                plausibility: scoring::plausibility(&run.spec.experiment, &rated.collect::<Vec<_>>()),
                ratings,
            }
        })
        .await
    }
}
