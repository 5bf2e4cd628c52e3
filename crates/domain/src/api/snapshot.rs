//! The data inside an HTML export, which shows a run without a server.

use super::{
    labelling::LabelSummary,
    rating::RatingSummary,
    review::Comment,
    views::{ChartView, ColumnCounter, ColumnValues, Curves, Overview, TraceFilter, TraceSearch},
};
use crate::{
    experiment::Cell,
    results::{comparison::Comparison, content::Content, model_evidence::ModelEvidence, preparation::Preparation},
    trace::{Trace, TraceId},
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Everything that the pages of one run load.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub overview: Overview,
    pub curves: Vec<Curves>,
    /// Every chart, by id. The contents are left out here, and are in `chart_contents`.
    pub charts: BTreeMap<String, ChartView>,
    /// The content of each chart, for each cell that has scores.
    pub chart_contents: Vec<(String, Cell, Content)>,
    pub preparations: Vec<Preparation>,
    pub comments: Vec<Comment>,
    pub labels: LabelSummary,
    pub ratings: RatingSummary,
    /// What this run alone has found about each model under each condition.
    pub evidence: Vec<ModelEvidence>,
    /// Comparisons between the run's models and conditions. Each side is the index of a model and of a condition.
    pub comparisons: Vec<([(usize, usize); 2], Comparison)>,
    /// Pairs of a trace and the baseline's trace of the same question, sorted by id.
    pub baselines: Vec<(TraceId, TraceId)>,
    /// Every trace, sorted by id. This field must come last, because an export streams the traces onto the end of the
    /// JSON.
    pub traces: Vec<SnapshotTrace>,
}

impl Snapshot {
    /// The traces that have the filter's words and column value, in order of id. `None` if the filter asks for neither.
    pub fn search(&self, filter: &TraceFilter) -> Option<Vec<TraceId>> {
        let search = TraceSearch::of(filter)?;
        Some(self.traces.iter().filter(|entry| search.matches(&entry.trace)).map(|entry| entry.id).collect())
    }

    /// The user's own columns, with their commonest values.
    pub fn columns(&self) -> Vec<ColumnValues> {
        let mut counter = ColumnCounter::default();
        self.traces.iter().for_each(|entry| counter.add(&entry.trace));
        counter.finish()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SnapshotTrace {
    pub id: TraceId,
    pub trace: Trace,
    /// The panel that each test shows for this trace, by test name.
    pub panels: BTreeMap<String, Content>,
}
