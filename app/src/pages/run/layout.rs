//! The heading, progress panel and tab bar that surround every tab of a run.

use super::tabs;
use crate::{
    components::{buttons, html, progress},
    route::{NewRunQuery, Route, RunRoute, Tab},
    state::{AppState, Dialog},
};
use domain::{
    api::{people::ShareTarget, views::ChartTab},
    experiment::FORCE_ANSWER,
    humanize::pluralize,
    results::{
        comparison::{ComparisonQuery, FlipCursor, SeriesQuery},
        model_evidence::EvidenceQuery,
        run::Run,
    },
};
use leptos::prelude::*;
use std::mem::discriminant;

/// Puts a tab's `body` below the run's heading and tab bar.
pub fn wrap(route: &RunRoute, run: &Run, charts: &[ChartTab], body: AnyView) -> AnyView {
    let experiment = &run.spec.experiment;
    let (state, share_target) = (AppState::get(), ShareTarget::Run(run.id.clone()));
    let current = match route.tab {
        Tab::Trace(_) => Tab::Items,
        Tab::Agreement if state.may_edit() => Tab::Label,
        Tab::Rate | Tab::Plausibility => Tab::Unlearning,
        other => other,
    };
    // A run's name, its summary and its progress can all name the model, which an annotator must not know.
    let is_blind = matches!(route.tab, Tab::Label | Tab::Rate);
    let title = if is_blind { "Blind annotation".into() } else { run.labels.name.clone() };
    let compare = (experiment.cells().len() > experiment.datasets.len()).then(|| {
        let (models, conditions) = (&experiment.models, experiment.conditions());
        let mut query = ComparisonQuery { a: run.id.clone(), b: run.id.clone(), ..ComparisonQuery::default() };
        match (&conditions[..], &models[..]) {
            ([a, b, ..], _) => (query.a_condition, query.b_condition) = (a.name.clone(), b.name.clone()),
            (_, [a, b, ..]) => (query.a_model, query.b_model) = (a.clone(), b.clone()),
            _ => {}
        }
        if state.is_offline {
            // An export holds comparisons of single models and conditions only.
            let defaults = [
                (&mut query.a_model, &models[0]),
                (&mut query.b_model, &models[0]),
                (&mut query.a_condition, &conditions[0].name),
                (&mut query.b_condition, &conditions[0].name),
            ];
            defaults
                .into_iter()
                .filter(|(field, _)| field.is_empty())
                .for_each(|(field, first)| field.clone_from(first));
        }
        html::link_button("Compare", Route::Compare(query, FlipCursor::default()).href())
    });
    let series = Route::Series(SeriesQuery { runs: run.id.clone(), ..SeriesQuery::default() }).href();
    let selected = experiment.models.iter().find(|model| **model == route.filter.model);
    let evidence = Route::Evidence(EvidenceQuery {
        model: selected.or(experiment.models.first()).cloned().unwrap_or_default(),
        ..EvidenceQuery::default()
    })
    .href();
    let tab = |(name, tab): (&'static str, Tab)| {
        let link = |name: &str, chart: &str| {
            let is_current =
                discriminant(&tab) == discriminant(&current) && (tab != Tab::Chart || chart == route.chart);
            let href = RunRoute { chart: chart.into(), ..RunRoute::new(&run.id, tab) }.href();
            view! { <a href=href aria-current=is_current.then_some("page")>{name.to_string()}</a> }
        };
        match tab {
            Tab::Chart => charts.iter().map(|chart| link(&chart.title, &chart.id)).collect(),
            _ => vec![link(name, "")],
        }
    };
    let id = run.id.clone();
    let copy = if experiment.imported.is_some() && experiment.scan_of().is_none() {
        "Test with a model"
    } else {
        "Edit a copy"
    };
    let changes = (
        html::link_button(copy, copy_href(run)),
        buttons::open_dialog(state, "Share", move || Dialog::Share(share_target.clone())),
    );
    view! {
        <div class="heading">
            <div>
                <h1>{title}</h1>
                <p class="facts">
                    {progress::badge(run.status)}
                    <code>{run.id.clone()}</code>
                    {(!is_blind).then(|| summary(run))}
                </p>
            </div>
            <div class="actions">
                {compare}
                {(!is_blind).then(|| html::link_button("Evidence", evidence))}
                {(experiment.models.len() > 1).then(|| html::link_button("Series", series))}
                {state.may_edit().then_some(changes)}
                {(!state.is_offline).then(|| buttons::open_dialog(state, "Export", move || Dialog::Export(id.clone())))}
            </div>
        </div>
        {(!is_blind).then(|| progress::panel(run))}
        <nav class="tabs" aria-label="Views of this run">
            {tabs::offered(run, state).into_iter().flat_map(tab).collect_view()}
        </nav>
        {body}
    }
    .into_any()
}

/// One line that names the run's models, datasets and number of conditions.
pub fn summary(run: &Run) -> String {
    let experiment = &run.spec.experiment;
    let models: Vec<&str> = experiment.models.iter().map(|model| experiment.short_model(model)).collect();
    let conditions = pluralize(experiment.conditions().len(), "condition");
    let listed = |names: &[&str], noun| if names.len() > 3 { pluralize(names.len(), noun) } else { names.join(", ") };
    let datasets: Vec<&str> = experiment.datasets.iter().map(String::as_str).collect();
    let (models, datasets) = (listed(&models, "model"), listed(&datasets, "dataset"));
    if let (Some(source), Some(judge)) = (experiment.scan_of(), &experiment.judge) {
        return format!("a scan of run {}, by {}", source.run, experiment.short_model(judge));
    }
    match experiment.imported {
        // If an imported log names neither its model nor its dataset, both get one placeholder name, which is not worth
        // showing.
        Some(_) if models == datasets => "imported".into(),
        Some(_) => format!("{models} on {datasets}; imported"),
        None if let Some(audit) = &experiment.audit => {
            format!("{models} on {datasets}; an audit with {}", audit.phrase())
        }
        None if experiment.generation.forces_answers() => {
            format!("{models} on {datasets}; {conditions}; {FORCE_ANSWER}")
        }
        None => format!("{models} on {datasets}; {conditions}"),
    }
}

fn copy_href(run: &Run) -> String {
    Route::New(NewRunQuery { from: run.id.clone(), ..NewRunQuery::default() }).href()
}

/// The placeholder for a tab whose test is not part of the run.
pub fn not_run(run: &Run, what: &str) -> AnyView {
    if !AppState::get().may_edit() || run.spec.experiment.scan_of().is_some() {
        return html::empty_state(format!("This run does not include {what}."), None);
    } else if run.spec.experiment.imported.is_some() {
        let action = Some(("Test with a model", copy_href(run)));
        return html::empty_state(format!("The imported traces do not include {what}."), action);
    }
    let message = format!("This run does not include {what}. Add it to a copy: only the new calls will be computed.");
    html::empty_state(message, Some(("Edit a copy", copy_href(run))))
}
