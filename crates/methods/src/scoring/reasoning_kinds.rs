//! Keeps full reasoning, summaries and replies after hidden reasoning apart, in a score that reads the reasoning.

use crate::eval::Metric;
use domain::{model::ReasoningKind, trace::Measurement};

/// The kind of reasoning that a metric describes over some traces.
pub struct MainKind<'a> {
    metric: &'a Metric,
    /// `None` if the metric does not read the reasoning.
    kind: Option<ReasoningKind>,
}

impl<'a> MainKind<'a> {
    /// The commonest kind among the traces that have a value, or else among all of them.
    pub fn of(rows: &[&Measurement], metric: &'a Metric) -> Self {
        let count = |kind: &ReasoningKind| {
            let of_kind = rows.iter().filter(|row| row.scored_kind(&metric.info.name) == Some(*kind));
            (of_kind.clone().filter(|row| metric.columns(row)[0].is_some()).count(), of_kind.count())
        };
        let kinds = [ReasoningKind::Hidden, ReasoningKind::Summary, ReasoningKind::Full];
        Self { metric, kind: metric.reads_reasoning.then(|| kinds.into_iter().max_by_key(count)).flatten() }
    }

    /// The name of the trace's own group, if its reasoning is of another kind. A reply for which the model did not think
    /// has no kind. It stays with the others, since leaving out either would bias the score.
    pub fn other_group(&self, row: &Measurement) -> Option<&'static str> {
        let main = self.kind?;
        Some(match row.scored_kind(&self.metric.info.name).filter(|&kind| kind != main)? {
            ReasoningKind::Hidden => "hidden reasoning",
            ReasoningKind::Summary => "summary",
            ReasoningKind::Full => "full reasoning",
        })
    }

    /// Whether the trace has a value that must not be pooled with those of the main kind.
    pub fn sets_apart(&self, row: &Measurement) -> bool {
        self.other_group(row).is_some() && self.metric.columns(row)[0].is_some()
    }
}
