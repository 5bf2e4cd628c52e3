//! One run with all that its pages read, for a file that opens with no server.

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

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub overview: Overview,
    pub curves: Vec<Curves>,
    /// Every chart, by its id, with no content.
    pub charts: BTreeMap<String, ChartView>,
    /// The content of each chart for each cell that has scores.
    pub chart_contents: Vec<(String, Cell, Content)>,
    pub preparations: Vec<Preparation>,
    pub comments: Vec<Comment>,
    /// Each trace's place, with that of the baseline's on the same question. In order.
    pub baselines: Vec<(TraceId, TraceId)>,
    /// In order, each with its panels. This field must be the last, since an export streams them into its place.
    pub traces: Vec<(TraceId, Trace, BTreeMap<String, Content>)>,
}
