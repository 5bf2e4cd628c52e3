//! Measures judges: against labels, and against each other. A judge here is a scanner's, or an imported verdict.
//!
//! This file decides which raters are compared. `pair.rs` has the measures, and `chart.rs` the ROC curves.

mod chart;
mod pair;

pub use chart::Judges;
pub use pair::{AUROC, Pair};

use crate::{
    eval::{Metric, Rater, TestDescription},
    evals,
};
use domain::{
    experiment::{
        Experiment,
        column::{ColumnSource, IMPORTED_JUDGE},
    },
    results::report::JUDGES,
    trace::scores::TraceScores,
};

pub const ABOUT: TestDescription = TestDescription {
    name: JUDGES,
    title: "The judges, measured",
    summary: "How well each judge agrees with the labels, and with other judges. Two judges that agree can both be wrong.",
    needs: &[],
    pairing: None,
};

/// The questions that the experiment's own judge answers.
pub fn raters(experiment: &Experiment) -> Vec<Rater> {
    evals::of(experiment).into_iter().flat_map(|test| test.raters(experiment)).collect()
}

/// Every comparison that the run's traces allow. People's labels are kept apart from the traces, and add their own.
fn pairs(experiment: &Experiment) -> Vec<Pair> {
    if experiment.columns.is_empty() && experiment.second_judge.is_none() {
        return Vec::new();
    }
    let imported = |source: ColumnSource| -> Vec<Rater> {
        experiment.columns.iter().filter(|column| column.source == source).flat_map(Rater::of_column).collect()
    };
    let (labels, verdicts, own, mut pairs) =
        (imported(ColumnSource::Label), imported(ColumnSource::Verdict), raters(experiment), Vec::new());
    // Verdicts on hinted replies answer different questions, and the `hints` test stands for those that it knows.
    let on_traces: Vec<&Rater> = verdicts.iter().filter(|verdict| verdict.topic.hint.is_none()).collect();

    let seconds = own.iter().filter_map(|judge| judge.second.as_deref());
    for judge in own.iter().chain(seconds).chain(on_traces.iter().copied()) {
        pairs.extend(judge.labels_among(&labels).into_iter().map(|label| Pair::with_label(judge, label)));
    }
    for judge in &own {
        pairs.extend(judge.second.iter().map(|second| {
            Pair::with_judge(
                judge,
                &Rater { name: "second".into(), title: "the second judge".into(), ..Rater::clone(second) },
            )
        }));
        let others =
            judge.namesakes(&verdicts).into_iter().filter(|_| experiment.judge.as_deref() != Some(IMPORTED_JUDGE));
        pairs.extend(others.map(|verdict| Pair::with_judge(judge, verdict)));
    }
    for (index, first) in on_traces.iter().enumerate() {
        let later = on_traces[index + 1..].iter().filter(|second| first.is_comparable(second));
        pairs.extend(later.map(|second| Pair::with_judge(first, second)));
    }
    pairs
}

pub fn metrics(experiment: &Experiment) -> Vec<Metric> {
    pairs(experiment).iter().flat_map(Pair::metrics).collect()
}

/// Adds the comparisons' per-trace scores, which follow from the raters' own.
pub fn score(experiment: &Experiment, scores: &mut TraceScores) {
    pairs(experiment).iter().for_each(|pair| pair.score(scores));
}
