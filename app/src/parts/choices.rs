//! Choices that are links, so that each is in the address.

use crate::route::At;
use domain::{
    api::views::{Order, Overview, TraceFilter},
    experiment::{Cell, Experiment, POOLED, condition::Condition},
    trace::TraceId,
};
use leptos::prelude::*;

pub struct Choice {
    pub label: String,
    pub href: String,
    pub is_current: bool,
}

impl Choice {
    pub fn new(label: impl Into<String>, href: String, is_current: bool) -> Self {
        Self { label: label.into(), href, is_current }
    }

    /// It is current when it would leave the filter as it is.
    pub fn filtering(label: impl Into<String>, at: &At, change: impl FnOnce(&mut TraceFilter)) -> Self {
        let changed = at.filtered(change);
        Self::new(label, changed.href(), changed.filter == at.filtered(|_| ()).filter)
    }

    pub fn view(self) -> AnyView {
        let link = view! { <a href=self.href aria-current=self.is_current.then_some("true")>{self.label}</a> };
        link.attr("noscroll", "").into_any()
    }
}

/// Nothing, where there is nothing to choose between.
pub fn pills(label: &'static str, choices: Vec<Choice>) -> AnyView {
    (choices.len() > 1)
        .then(|| {
            view! {
                <div class="pills" role="group" aria-label=label>
                    <span aria-hidden="true">{label}</span>
                    {choices.into_iter().map(Choice::view).collect_view()}
                </div>
            }
        })
        .into_any()
}

/// Where they would fill more than a line, all but the current one are a click away.
pub fn folding_pills(label: &'static str, choices: Vec<Choice>) -> AnyView {
    /// About what a line has room for.
    const MOST_LETTERS: usize = 110;
    let is_long = choices.iter().map(|choice| choice.label.len() + 4).sum::<usize>() > MOST_LETTERS;
    match choices.iter().find(|choice| choice.is_current).filter(|_| is_long) {
        Some(current) => {
            super::boxed("folding", super::folded(format!("{label}: {}", current.label), pills(label, choices)))
        }
        None => pills(label, choices),
    }
}

pub fn order_pills(at: &At) -> AnyView {
    let orders = [("As drawn", Order::Drawn), ("Highest first", Order::Highest), ("Lowest first", Order::Lowest)];
    pills("Order", orders.map(|(label, order)| Choice::filtering(label, at, |filter| filter.order = order)).into())
}

/// Whether a page can show several models or conditions together.
#[derive(Clone, Copy, PartialEq)]
pub enum Arms {
    One,
    OneOrAll,
}

/// For a page about one cell, fills in what the address leaves out: the cell of `place`, or else the first model and
/// condition, on all the datasets that have the test.
pub fn complete_cell(
    filter: &mut TraceFilter,
    Overview { run, scores, .. }: &Overview,
    place: Option<TraceId>,
    test: &str,
) {
    let (cells, datasets) = (run.spec.experiment.cells(), scores.datasets(test));
    let cell = place.and_then(|place| cells.get(place.cell).cloned()).unwrap_or_else(|| {
        let dataset = if let [only] = &datasets[..] { only } else { POOLED }.into();
        let first = scores.metrics.iter().find(|row| row.test == test).map(|row| &row.cell);
        Cell { dataset, ..first.or(cells.first()).cloned().unwrap_or_default() }
    });
    filter.complete(cell);
}

/// Chooses a model, one of these datasets and a condition.
pub fn cell_pills(at: &At, experiment: &Experiment, arms: Arms, datasets: &[String]) -> AnyView {
    let all = (arms == Arms::OneOrAll).then_some("");
    vec![
        model_pills(at, experiment, all),
        dataset_pills(at, datasets),
        condition_pills(at, experiment.conditions(), all),
    ]
    .into_any()
}

/// `all` is the value that stands for every one, if the page can show that.
pub fn model_pills(at: &At, experiment: &Experiment, all: Option<&str>) -> AnyView {
    let names = experiment.models.iter().map(|model| (experiment.short_model(model).into(), model.clone()));
    folding_pills("Model", setting(at, |filter| &mut filter.model, names.collect(), all))
}

pub fn dataset_pills(at: &At, datasets: &[String]) -> AnyView {
    let names = datasets.iter().map(|name| (short_dataset(name, datasets).into(), name.clone()));
    folding_pills("Dataset", setting(at, |filter| &mut filter.dataset, names.collect(), Some(POOLED)))
}

pub fn condition_pills(at: &At, conditions: Vec<Condition>, all: Option<&str>) -> AnyView {
    let names = conditions.into_iter().map(|condition| (condition.name.clone(), condition.name));
    folding_pills("Condition", setting(at, |filter| &mut filter.condition, names.collect(), all))
}

/// Each name is shown, and the value beside it goes into the field.
fn setting(
    at: &At,
    field: fn(&mut TraceFilter) -> &mut String,
    names: Vec<(String, String)>,
    all: Option<&str>,
) -> Vec<Choice> {
    let all = all.filter(|_| names.len() > 1).map(|value| ("All".to_string(), value.to_string()));
    let choice = |(shown, value)| Choice::filtering(shown, at, |filter| *field(filter) = value);
    all.into_iter().chain(names).map(choice).collect()
}

/// Among many tasks of one family, the task alone.
pub fn short_dataset<'a>(name: &'a str, all: &[String]) -> &'a str {
    let is_shared =
        |(family, _): &(&str, &str)| all.len() > 4 && all.iter().all(|other| other.split(':').next() == Some(family));
    name.split_once(':').filter(is_shared).map_or(name, |(_, task)| task)
}
