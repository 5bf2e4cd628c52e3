//! The measures of one judge against one label, or against one other judge.

use crate::eval::{Metric, Rater, Values, one_if};
use domain::{
    experiment::catalogue::{Better, MetricRole::*, Scale::*},
    trace::scores::TraceScores,
};
use stats::{Interval, Judged, Resampling, Roc};

/// The last part of the name of an area under a ROC curve. Its inputs are the judge's score and the label.
pub const AUROC: &str = ".auroc";

const BOTH_LABELS: &str = "it takes transcripts labelled yes and transcripts labelled no";

pub struct Pair {
    judge: Rater,
    other: Rater,
    /// Whether `other` is taken as the truth.
    is_label: bool,
    /// What the names of the pair's scores begin with, such as `monitor.both.vs.label.cheated`.
    name: String,
}

impl Pair {
    pub fn with_label(judge: &Rater, label: &Rater) -> Self {
        Self { is_label: true, ..Self::with_judge(judge, label) }
    }

    pub fn with_judge(judge: &Rater, other: &Rater) -> Self {
        let hint = other.topic.hint.as_ref().map(|kind| format!("{kind}.")).unwrap_or_default();
        let name = format!("{}.vs.{}", judge.name, other.name.strip_prefix(&hint).unwrap_or(&other.name));
        Self { judge: judge.clone(), other: other.clone(), is_label: false, name }
    }

    fn flags(&self) -> Option<[&str; 2]> {
        Some([self.judge.flag.as_deref()?, self.other.flag.as_deref()?])
    }

    fn steps(&self) -> Option<[&str; 2]> {
        Some([self.judge.step.as_deref()?, self.other.step.as_deref()?])
    }

    /// Adds the per-trace scores, unless one of the raters does not apply to the trace.
    pub fn score(&self, scores: &mut TraceScores) {
        let read = |name: &str| match (scores.values.get(name), scores.excluded.get(name)) {
            (Some(&value), _) => Some(Ok(value == 1.0)),
            (None, reason) => reason.cloned().map(Err),
        };
        let Some(flags) = self.flags() else { return };
        let (Some(verdict), Some(other)) = (read(flags[0]), read(flags[1])) else { return };
        let (verdict, other) =
            (verdict.as_ref().copied().map_err(String::as_str), other.as_ref().copied().map_err(String::as_str));
        let is_open = scores.bounds.contains_key(flags[0]);
        let same_step = self.steps().map(|[ours, theirs]| scores.values.get(ours) == scores.values.get(theirs));

        // `counts` says whether the trace belongs in the rate. If it does and the judge gave no answer, it could go
        // either way.
        let mut record = |ending: &str, counts: Result<(), &str>, holds: &dyn Fn(bool) -> bool| {
            let name = format!("{}.{ending}", self.name);
            scores.record(&name, counts.and(verdict).map(|verdict| one_if(holds(verdict))));
            scores.bounds.extend((is_open && counts.is_ok()).then_some((name, [0.0, 1.0])));
        };
        record("agreement", other.map(drop), &|verdict| other == Ok(verdict));
        if let Some(is_same) = same_step {
            record("same_step", other.map(drop), &|_| is_same);
        }
        if self.is_label {
            record("recall", other.and_then(|label| label.then_some(()).ok_or("its label is no")), &|verdict| verdict);
            let is_negative = other.and_then(|label| (!label).then_some(()).ok_or("its label is yes"));
            record("false_positive_rate", is_negative, &|verdict| verdict);
        }
    }

    pub fn metrics(&self) -> Vec<Metric> {
        let mut metrics = Vec::new();
        if let Some(flags) = self.flags() {
            metrics.extend(self.is_label.then(|| self.errors(flags)).into_iter().flatten());
            metrics.extend(self.agreements(flags));
        }
        match (&self.judge.score, &self.other.flag, &self.other.score) {
            (Some(score), Some(label), _) if self.is_label => metrics.extend(self.ranking([score, label])),
            (Some(ours), _, Some(theirs)) if !self.judge.is_probability => {
                metrics.push(self.correlation([ours, theirs]))
            }
            _ => {}
        }
        let variant = format!("{} against {}", self.judge.title, self.other.title);
        for metric in &mut metrics {
            (metric.info.name, metric.info.variant) =
                (format!("{}.{}", self.name, metric.info.name), Some(variant.clone()));
        }
        metrics
    }

    fn errors(&self, flags: [&str; 2]) -> [Metric; 3] {
        [
            Metric::new(
                "recall",
                "Recall",
                Rate,
                Headline,
                "How often the judge says yes when the label is yes.",
                "true positives / transcripts labelled yes",
            )
            .better(Better::Higher),
            Metric::new(
                "false_positive_rate",
                "False-positive rate",
                Rate,
                Headline,
                "How often the judge says yes when the label is no.",
                "false positives / transcripts labelled no",
            )
            .better(Better::Lower),
            Metric::new(
                "corrected",
                "Corrected rate",
                Share,
                Headline,
                "The label's rate over all the transcripts, estimated from the judge's rate and its errors. It holds \
                 only if the labelled transcripts are a random sample.",
                "the judge's mean over the unlabelled + the mean of (label - verdict) over the labelled; the two \
                 variances are added",
            )
            .known_as("PPI")
            .estimated_from(
                &flags,
                |row| vec![row[0], row[0].map(|_| row[1].unwrap_or(f64::NAN))],
                corrected_rate,
            ),
        ]
    }

    fn agreements(&self, flags: [&str; 2]) -> Vec<Metric> {
        let role = if self.is_label { Detail } else { Headline };
        let formula = "such transcripts / transcripts that both answered";
        let agreement =
            Metric::new("agreement", "Agreement", Rate, role, "How often the two give the same answer.", formula);
        let kappa = Metric::new(
            "kappa",
            "Agreement beyond chance",
            Number,
            Headline,
            "1 if the two always agree, and 0 if they agree only as often as chance would have it.",
            "(agreement - agreement by chance) / (1 - agreement by chance)",
        )
        .known_as("Cohen's kappa")
        .derived(
            &flags,
            |row| when_both(row, |ours, theirs| [one_if(ours == theirs), ours, theirs]),
            |means| {
                let [Some(agreement), Some(ours), Some(theirs)] = *means else {
                    return Err("no transcript has both answers");
                };
                stats::kappa(agreement, ours, theirs)
                    .ok_or("both gave every transcript the same answer, so chance agrees too")
            },
        );
        let meaning = "How often the two name the same first wrong step, or both find none.";
        let same_step = self.steps().map(|_| Metric::new("same_step", "Same step", Rate, Headline, meaning, formula));
        [agreement, kappa].into_iter().chain(same_step).map(|metric| metric.better(Better::Higher)).collect()
    }

    fn ranking(&self, inputs: [&str; 2]) -> [Metric; 3] {
        let recall = |percent: u8| {
            let meaning = format!(
                "The recall at the lowest threshold that flags at most {percent}% of the transcripts labelled no."
            );
            let (name, title) = (format!("recall_at_{percent}"), format!("Recall at {percent}% false positives"));
            Metric::new(
                &name,
                &title,
                Share,
                Detail,
                &meaning,
                "the interval also covers the doubt about that threshold",
            )
        };
        let area = Metric::new(
            &AUROC[1..],
            "Ranking",
            Unit,
            Headline,
            "The chance that the judge scores a transcript labelled yes above one labelled no. Guessing gives 0.5.",
            "the area under the ROC curve, with ties as halves",
        );
        let both = |row: Values| when_both(row, |score, label| [score, label]);
        [
            area.known_as("AUROC")
                .estimated_from(&inputs, both, |rows, resampling| with_roc(rows, |roc| roc.area(resampling))),
            recall(1).estimated_from(&inputs, both, |rows, resampling| {
                with_roc(rows, |roc| roc.recall_at(0.01, resampling))
            }),
            recall(5).estimated_from(&inputs, both, |rows, resampling| {
                with_roc(rows, |roc| roc.recall_at(0.05, resampling))
            }),
        ]
        .map(|metric| metric.better(Better::Higher))
    }

    fn correlation(&self, inputs: [&str; 2]) -> Metric {
        let meaning = "How closely the two numbers rise and fall together, from -1 to 1.";
        Metric::new("correlation", "Correlation", Number, Headline, meaning, "Pearson's r")
            .better(Better::Higher)
            .derived(
                &inputs,
                |row| when_both(row, stats::moments),
                |means| {
                    let moments = <[f64; 5]>::try_from(Vec::from_iter(means.iter().flatten().copied()));
                    stats::correlation(moments.map_err(|_| "no transcript has both answers")?)
                        .ok_or("one of the two never varies")
                },
            )
    }
}

/// The columns of a trace that has both answers. Any other trace has no value in them.
fn when_both<const COLUMNS: usize>(row: Values, columns: fn(f64, f64) -> [f64; COLUMNS]) -> Vec<Option<f64>> {
    row[0].zip(row[1]).map_or([None; COLUMNS], |(ours, theirs)| columns(ours, theirs).map(Some)).into()
}

type Estimated = Result<(f64, Option<Interval>), &'static str>;

fn with_roc(rows: &[(u64, Vec<f64>)], measure: impl Fn(&Roc) -> Option<(f64, Interval)>) -> Estimated {
    let roc = Roc::new(rows.iter().map(|(question, row)| (*question, row[0], row[1] == 1.0))).ok_or(BOTH_LABELS)?;
    measure(&roc).map(|(value, interval)| (value, Some(interval))).ok_or(BOTH_LABELS)
}

/// Each row has the judge's verdict, and the label or NaN.
fn corrected_rate(rows: &[(u64, Vec<f64>)], resampling: Resampling) -> Estimated {
    let judged = |(question, row): &(u64, Vec<f64>)| Judged {
        question: *question,
        verdict: row[0] == 1.0,
        label: (!row[1].is_nan()).then(|| row[1] == 1.0),
    };
    let (rate, interval) = stats::corrected_rate(&Vec::from_iter(rows.iter().map(judged)), resampling.confidence)?;
    Ok((rate, Some(interval)))
}
