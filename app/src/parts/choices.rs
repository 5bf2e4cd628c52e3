//! Choices that are links, so that each is in the address.

use crate::route::At;
use domain::{
    experiment::{Cell, Experiment},
    report::POOLED,
    trace::Place,
    view::{Overview, TraceFilter},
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
    place: Option<Place>,
    test: &str,
) {
    let (cells, datasets) = (run.spec.experiment.cells(), scores.datasets(test));
    let cell = place.and_then(|place| cells.get(place.cell).cloned()).unwrap_or_else(|| {
        let dataset = if let [only] = &datasets[..] { only } else { POOLED }.into();
        let first = scores.metrics.iter().find(|row| row.test == test).map(|row| &row.cell);
        Cell { dataset, ..first.or(cells.first()).cloned().unwrap_or_default() }
    });
    let fields = [&mut filter.model, &mut filter.dataset, &mut filter.condition];
    for (field, default) in fields.into_iter().zip([cell.model, cell.dataset, cell.condition]) {
        if field.is_empty() {
            *field = default;
        }
    }
}

/// Chooses a model, one of these datasets and a condition.
pub fn cell_pills(at: &At, experiment: &Experiment, arms: Arms, datasets: &[String]) -> AnyView {
    type Field = fn(&mut TraceFilter) -> &mut String;
    let group = |label, field: Field, names: Vec<(String, String)>, all: Option<&str>| {
        let all = all.filter(|_| names.len() > 1).map(|value| ("All".to_string(), value.to_string()));
        let choice = |(shown, value)| Choice::filtering(shown, at, |filter| *field(filter) = value);
        pills(label, all.into_iter().chain(names).map(choice).collect())
    };
    let models = experiment.models.iter().map(|model| (experiment.short_model(model).into(), model.clone()));
    let datasets = datasets.iter().map(|name| (short_dataset(name, datasets).into(), name.clone()));
    let conditions = experiment.conditions().into_iter().map(|condition| (condition.name.clone(), condition.name));
    let all_arms = (arms == Arms::OneOrAll).then_some("");
    vec![
        group("Model", |filter| &mut filter.model, models.collect(), all_arms),
        group("Dataset", |filter| &mut filter.dataset, datasets.collect(), Some(POOLED)),
        group("Condition", |filter| &mut filter.condition, conditions.collect(), all_arms),
    ]
    .into_any()
}

/// Among many tasks of one family, the task alone.
pub fn short_dataset<'a>(name: &'a str, all: &[String]) -> &'a str {
    let is_shared =
        |(family, _): &(&str, &str)| all.len() > 4 && all.iter().all(|other| other.split(':').next() == Some(family));
    name.split_once(':').filter(is_shared).map_or(name, |(_, task)| task)
}

/// Previous and Next, which the arrow keys follow too.
pub fn stepper(label: &'static str, position: String, previous: Option<String>, next: Option<String>) -> AnyView {
    let step = |text: &'static str, rel: &'static str, href: Option<String>| {
        let (is_end, rel) = (href.is_none(), href.as_ref().map(|_| rel));
        let link =
            view! { <a class="button" role="link" href=href rel=rel aria-disabled=is_end.then_some("true")>{text}</a> };
        link.attr("noscroll", "")
    };
    view! {
        <nav class="stepper" aria-label=label>
            {step("← Previous", "prev", previous)}
            <span>{position}</span>
            {step("Next →", "next", next)}
        </nav>
    }
    .into_any()
}

pub fn pager(page: usize, pages: usize, href: impl Fn(usize) -> String) -> AnyView {
    let (previous, next) = ((page > 1).then(|| href(page - 1)), (page < pages).then(|| href(page + 1)));
    (pages > 1).then(|| stepper("Pages", format!("Page {page} of {pages}"), previous, next)).into_any()
}
