//! Answers, from an HTML export's snapshot, the pages that set a run's models and conditions side by side.

use super::snapshot_api::SnapshotApi;
use domain::results::{
    comparison::{ComparisonQuery, ComparisonView, FlipCursor, SeriesQuery, SeriesRun, SeriesView},
    model_evidence::{EvidenceQuery, ModelEvidence},
};

const NOT_COMPARED: &str = "this file does not hold that comparison; choose two different sides, or put the baseline or the \
    first model on side A";

impl SnapshotApi {
    /// An empty name in the query means the first model or condition.
    pub fn evidence(&self, EvidenceQuery { model, condition }: &EvidenceQuery) -> Option<&ModelEvidence> {
        let is = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        self.snapshot
            .evidence
            .iter()
            .find(|evidence| is(model, &evidence.whose.model) && is(condition, &evidence.whose.condition))
    }

    pub fn comparison(&self, query: &ComparisonQuery, cursor: FlipCursor) -> Option<ComparisonView> {
        let run = &self.snapshot.overview.run;
        let (experiment, runs) = (&run.spec.experiment, [run.clone(), run.clone()]);
        let arm = |model: &String, condition: &String| {
            let model = experiment.models.iter().position(|other| other == model);
            (model.unwrap_or(0), experiment.conditions().iter().position(|other| other.name == *condition).unwrap_or(0))
        };
        let arms = [arm(&query.a_model, &query.a_condition), arm(&query.b_model, &query.b_condition)];
        let Some((_, comparison)) = self.snapshot.comparisons.iter().find(|(compared, _)| *compared == arms) else {
            return Some(ComparisonView {
                runs,
                comparison: Err(NOT_COMPARED.into()),
                flipping: cursor,
                flips: 0,
                flipped: None,
            });
        };
        let (mut view, shown) =
            ComparisonView::of(runs, comparison.clone(), cursor, [self.rows().collect(), self.rows().collect()]);
        if let Some([a, b]) = shown {
            view.flipped = Some([(a, self.trace(a)?), (b, self.trace(b)?)]);
        }
        Some(view)
    }

    pub fn series(&self, query: SeriesQuery) -> SeriesView {
        let overview = &self.snapshot.overview;
        let run = SeriesRun { run: &overview.run, scores: &overview.scores, rows: self.rows().collect() };
        let (mut view, shown) = SeriesView::of(query, &[run], &str::to_string);
        for (stop, trace_id) in view.stops.iter_mut().zip(shown) {
            stop.trace = trace_id.and_then(|trace_id| Some((trace_id, self.trace(trace_id)?)));
        }
        view
    }
}
