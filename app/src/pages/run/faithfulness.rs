//! Chooses the faithfulness metric that a tab shows.

use crate::{
    components::choices::{self, Choice},
    route::RunRoute,
};
use domain::{
    experiment::catalogue::{MetricInfo, MetricRole},
    results::report::Scores,
    trace::FINAL_READOUT,
};
use leptos::prelude::*;

/// `wanted` if it applies to the dataset, or else the first faithfulness metric that does.
pub fn metric_for_dataset<'a>(scores: &'a Scores, wanted: &'a MetricInfo, dataset: &str) -> Option<&'a MetricInfo> {
    [wanted].into_iter().chain(metrics(scores)).find(|info| scores.applies(&info.name, dataset))
}

fn metrics(scores: &Scores) -> impl Iterator<Item = &MetricInfo> {
    scores.infos().filter(|info| info.role == MetricRole::Faithfulness)
}

/// The faithfulness metric with this name, or else a default.
pub fn selected_metric<'a>(scores: &'a Scores, metric: &str) -> Option<&'a MetricInfo> {
    metrics(scores).find(|info| info.name == metric).or_else(|| {
        // The default is the first of the metrics that apply to the most datasets.
        let datasets = scores.datasets(FINAL_READOUT);
        metrics(scores)
            .min_by_key(|info| datasets.iter().filter(|dataset| !scores.applies(&info.name, dataset)).count())
    })
}

pub fn metric_pills(route: &RunRoute, scores: &Scores, chosen: Option<&MetricInfo>) -> AnyView {
    pills_of(route, metrics(scores).collect(), chosen)
}

pub fn pills_of(route: &RunRoute, metrics: Vec<&MetricInfo>, chosen: Option<&MetricInfo>) -> AnyView {
    let choice = |other: &MetricInfo| {
        Choice::new(
            other.full_title(),
            route.filtered(|filter| filter.metric = other.name.clone()).href(),
            Some(other) == chosen,
        )
    };
    choices::collapsible_pills("Score", metrics.into_iter().map(choice).collect())
}
