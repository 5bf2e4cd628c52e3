//! A series compares many models on one metric, for example the checkpoints of a fine-tune.

use crate::{
    experiment::catalogue::MetricInfo,
    results::{report::MetricRow, warning::Warning},
    trace::{Trace, TraceId},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Selects a series: the models of several runs, compared on one metric.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SeriesQuery {
    /// Run ids, separated by commas.
    pub runs: String,
    /// The models' indexes in display order, separated by commas. If empty, the runs' own order is used.
    pub order: String,
    pub metric: String,
    pub dataset: String,
    pub condition: String,
    /// The index of the item to show, counting from 0 among the items that every model has.
    pub item: usize,
}

/// Everything that the series page shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeriesView {
    /// The query, with defaults filled in.
    pub along: SeriesQuery,
    pub metrics: Vec<MetricInfo>,
    pub datasets: Vec<String>,
    pub conditions: Vec<String>,
    /// One point for each model.
    pub stops: Vec<SeriesPoint>,
    /// The number of items that every model has.
    pub items: usize,
    /// The settings, other than the models, that differ between the runs.
    pub unlike: Vec<String>,
}

/// One model's result in a series.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SeriesPoint {
    /// The model's index in the runs' own order.
    pub index: usize,
    pub run: String,
    pub model: String,
    pub score: Option<MetricRow>,
    pub warnings: Vec<Warning>,
    /// The model's trace of the selected item.
    pub trace: Option<(TraceId, Trace)>,
}
