//! The data inside an HTML export, which shows a run without a server.

use super::{
    review::Comment,
    views::{ChartView, Curves, Overview},
};
use crate::{
    experiment::Cell,
    results::{content::Content, preparation::Preparation},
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
    /// Pairs of a trace and the baseline's trace of the same question, sorted by id.
    pub baselines: Vec<(TraceId, TraceId)>,
    /// Every trace, sorted by id. This field must come last, because an export streams the traces onto the end of the
    /// JSON.
    pub traces: Vec<SnapshotTrace>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SnapshotTrace {
    pub id: TraceId,
    pub trace: Trace,
    /// The panel that each test shows for this trace, by test name.
    pub panels: BTreeMap<String, Content>,
}
