//! The list of runs, and what the pages of one run load.

use crate::{
    model::endpoint::Usage,
    results::{
        content::Content,
        finding::Finding,
        report::Scores,
        run::{Labels, Run},
    },
    trace::{Trace, TraceId},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The query for the list of runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RunFilter {
    /// Search words. Each must occur in the run's name, tags, models or datasets.
    pub q: String,
    /// Keeps only the runs that have exactly this tag.
    pub tag: String,
    pub archived: bool,
    pub deleted: bool,
    pub page: usize,
}

/// One row of the list of runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunRow {
    #[serde(flatten)]
    pub run: Run,
    /// The run's most important finding.
    pub finding: Option<Finding>,
}

/// Changes to a run's labels. Fields that are left out keep their values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunLabelsPatch {
    pub name: Option<String>,
    pub tags: Option<Vec<String>>,
    pub archived: Option<bool>,
    /// The labels as the caller last saw them. If the run's name or tags have changed since, nothing is changed.
    pub was: Option<Labels>,
}

/// A run, with what its pages need for their heading and tabs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunView {
    pub run: Run,
    pub charts: Vec<ChartTab>,
}

/// A run with its scores, as most of its pages load it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub run: Run,
    pub charts: Vec<ChartTab>,
    pub scores: Scores,
    /// The most recently stored trace, while the run is active.
    pub latest: Option<(TraceId, Trace)>,
    /// An experiment file that reproduces the run.
    pub toml: String,
    /// Requests and tokens used, for each remote model.
    pub usage: BTreeMap<String, Usage>,
}

/// The tab for a chart that applies to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartTab {
    pub id: String,
    pub title: String,
}

/// One chart, built for one cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartView {
    /// The sentence that introduces the chart.
    pub lead: String,
    /// What the chart requires. If it does not apply to the run, the page shows "This run does not include ..." with
    /// this text.
    pub needs: String,
    /// `None` until the cell has scores.
    pub content: Option<Content>,
}
