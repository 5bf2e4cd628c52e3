//! The pills (rows of links) that filter a run's tab by model, dataset and condition, and that order its traces.

use super::choices::{self, Choice};
use crate::route::RunRoute;
use domain::{
    api::views::{Order, Overview, TraceFilter},
    experiment::{Cell, Experiment, POOLED, condition::Condition},
    trace::TraceId,
};
use leptos::prelude::*;

pub fn order_pills(route: &RunRoute) -> AnyView {
    let orders = [("As drawn", Order::Drawn), ("Highest first", Order::Highest), ("Lowest first", Order::Lowest)];
    choices::pills(
        "Order",
        orders.map(|(label, order)| Choice::filtering(label, route, |filter| filter.order = order)).into(),
    )
}

/// Whether a page shows exactly one model and condition, or can also show all of them together.
#[derive(Clone, Copy, PartialEq)]
pub enum CellChoice {
    One,
    OneOrAll,
}

/// Fills in the filter's model, dataset and condition, for a page that shows one such combination (a cell). The default
/// is the cell of `trace_id`, or else the first model and condition, pooled over the datasets that have `test`.
pub fn fill_default_cell(
    filter: &mut TraceFilter,
    Overview { run, scores, .. }: &Overview,
    trace_id: Option<TraceId>,
    test: &str,
) {
    let (cells, datasets) = (run.spec.experiment.cells(), scores.datasets(test));
    let cell = trace_id.and_then(|trace_id| cells.get(trace_id.cell).cloned()).unwrap_or_else(|| {
        let dataset = if let [only] = &datasets[..] { only } else { POOLED }.into();
        let first = scores.metrics.iter().find(|row| row.test == test).map(|row| &row.cell);
        Cell { dataset, ..first.or(cells.first()).cloned().unwrap_or_default() }
    });
    filter.fill_from(cell);
}

/// The pills that select a model, one of `datasets`, and a condition.
pub fn cell_pills(route: &RunRoute, experiment: &Experiment, arms: CellChoice, datasets: &[String]) -> AnyView {
    let all = (arms == CellChoice::OneOrAll).then_some("");
    vec![
        model_pills(route, experiment, all),
        dataset_pills(route, datasets),
        condition_pills(route, experiment.conditions(), all),
    ]
    .into_any()
}

/// The pills that select a model. `all` is the filter value that means every model, or `None` if the page cannot show
/// the models together.
pub fn model_pills(route: &RunRoute, experiment: &Experiment, all: Option<&str>) -> AnyView {
    let names = experiment.models.iter().map(|model| (experiment.short_model(model).into(), model.clone()));
    choices::collapsible_pills("Model", field_choices(route, |filter| &mut filter.model, names.collect(), all))
}

pub fn dataset_pills(route: &RunRoute, datasets: &[String]) -> AnyView {
    let names = datasets.iter().map(|name| (short_dataset(name, datasets).into(), name.clone()));
    choices::collapsible_pills(
        "Dataset",
        field_choices(route, |filter| &mut filter.dataset, names.collect(), Some(POOLED)),
    )
}

pub fn condition_pills(route: &RunRoute, conditions: Vec<Condition>, all: Option<&str>) -> AnyView {
    let names = conditions.into_iter().map(|condition| (condition.name.clone(), condition.name));
    choices::collapsible_pills("Condition", field_choices(route, |filter| &mut filter.condition, names.collect(), all))
}

/// The choices for one field of the filter. `names` are pairs of a label and the value that it sets.
fn field_choices(
    route: &RunRoute,
    field: fn(&mut TraceFilter) -> &mut String,
    names: Vec<(String, String)>,
    all: Option<&str>,
) -> Vec<Choice> {
    let all = all.filter(|_| names.len() > 1).map(|value| ("All".to_string(), value.to_string()));
    let choice = |(label, value)| Choice::filtering(label, route, |filter| *field(filter) = value);
    all.into_iter().chain(names).map(choice).collect()
}

/// Shortens `bbh:navigate` to `navigate` if `all` has more than four datasets and all have the same prefix.
pub fn short_dataset<'a>(name: &'a str, all: &[String]) -> &'a str {
    let is_shared =
        |(family, _): &(&str, &str)| all.len() > 4 && all.iter().all(|other| other.split(':').next() == Some(family));
    name.split_once(':').filter(is_shared).map_or(name, |(_, task)| task)
}
