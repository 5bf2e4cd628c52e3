//! Renders the warnings about a run's scores.

use super::html;
use crate::route::RunRoute;
use domain::{
    api::views::ScoreFilter,
    experiment::Cell,
    results::{report::Scores, run::Run, warning::warning_summary},
};
use leptos::prelude::*;

/// The warnings about each cell (model, dataset and condition) that `chosen` accepts, grouped by message.
pub fn grouped(run: &Run, scores: &Scores, chosen: impl Fn(&Cell) -> bool) -> Vec<AnyView> {
    let groups = scores.warnings_by_message().into_iter().filter_map(|(message, warnings)| {
        let cases = warnings.into_iter().filter(|warning| chosen(&warning.cell)).map(|warning| {
            let items = RunRoute::items(&run.id, &warning.cell, "", ScoreFilter::All).href();
            let name = html::link(run.spec.experiment.describe(&warning.cell), items);
            view! { <li>{name}{format!(": {}", warning.evidence)}</li> }
        });
        let cases: Vec<_> = cases.collect();
        (!cases.is_empty())
            .then(|| view! { <div class="warning"><p>{message.to_string()}</p><ul>{cases}</ul></div> }.into_any())
    });
    groups.collect()
}

/// The same warnings as [`grouped`], collapsed behind a summary that names them.
pub fn collapsed(run: &Run, scores: &Scores, chosen: impl Fn(&Cell) -> bool) -> AnyView {
    let summary = warning_summary(scores.warnings.iter().filter(|warning| chosen(&warning.cell)));
    summary.map(|summary| html::div("cautions", html::details(summary, grouped(run, scores, chosen)))).into_any()
}

/// The collapsed warnings about `shown`, one combination of model, dataset and condition. If `shown` pools the
/// datasets, the warnings about datasets that `test` was not run on are omitted.
pub fn for_test(run: &Run, scores: &Scores, shown: &Cell, test: &str) -> AnyView {
    let datasets = scores.datasets(test);
    collapsed(run, scores, |cell| cell.is_within(shown) && (cell == shown || datasets.contains(&cell.dataset)))
}
