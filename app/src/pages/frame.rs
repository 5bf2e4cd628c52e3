//! The heading, progress and tabs that every page of a run has.

use super::training;
use crate::{
    actions::Actions,
    dialogs::Dialog,
    parts::{self, progress},
    route::{At, Route, Start, Tab},
};
use domain::{
    api::{
        people::{ShareTarget, UserRole},
        views::ChartTab,
    },
    experiment::{FORCE_ANSWER, catalogue::MetricRole},
    results::{
        comparison::{ComparisonQuery, FlipCursor, SeriesQuery},
        model_evidence::EvidenceQuery,
        run::Run,
    },
    words::counted,
};
use leptos::prelude::*;
use std::mem::discriminant;

pub fn around(at: &At, run: &Run, charts: &[ChartTab], body: AnyView) -> AnyView {
    let experiment = &run.spec.experiment;
    let (has, actions, subject) = (|test: &str| experiment.has(test), Actions::get(), ShareTarget::Run(run.id.clone()));
    let current = match at.tab {
        Tab::Trace(_) => Tab::Items,
        Tab::Agreement if actions.may_edit() => Tab::Label,
        Tab::Rate | Tab::Plausibility => Tab::Unlearning,
        other => other,
    };
    let is_blind = matches!(at.tab, Tab::Label | Tab::Rate);
    let taught = training::taught(experiment);
    let tabs = [
        ("Scores", Tab::Scores, true),
        ("Trade-off", Tab::TradeOff, has_trade_off(run)),
        ("Sweep", Tab::Sweep(None), experiment.conditions().iter().any(|own| own.steer().is_some())),
        (
            if taught.iter().any(training::has_adapter) { "Training" } else { "Examples" },
            Tab::Training(None),
            !taught.is_empty(),
        ),
        ("Curves", Tab::Curves, has("early-answering")),
        ("Hints", Tab::Hints(None), has("hints")),
        ("Pairs", Tab::Pairs(None), has_pairs(run)),
        // Stands for all the charts.
        ("", Tab::Chart, true),
        ("Unlearning", Tab::Unlearning, has(domain::model::unlearning::TEST)),
        ("Label", Tab::Label, has("hints") && actions.may_edit()),
        ("Labels", Tab::Agreement, has("hints") && !actions.may_edit() && !actions.is_offline),
        ("Items", Tab::Items, true),
        ("Comments", Tab::Comments, true),
    ];
    let compare = (experiment.cells().len() > experiment.datasets.len() && !actions.is_offline).then(|| {
        let (models, conditions) = (&experiment.models, experiment.conditions());
        let mut sides = ComparisonQuery { a: run.id.clone(), b: run.id.clone(), ..ComparisonQuery::default() };
        match (&conditions[..], &models[..]) {
            ([a, b, ..], _) => (sides.a_condition, sides.b_condition) = (a.name.clone(), b.name.clone()),
            (_, [a, b, ..]) => (sides.a_model, sides.b_model) = (a.clone(), b.clone()),
            _ => {}
        }
        parts::button_to("Compare", Route::Compare(sides, FlipCursor::default()).href())
    });
    let series = Route::Series(SeriesQuery { runs: run.id.clone(), ..SeriesQuery::default() }).href();
    let shown = experiment.models.iter().find(|model| **model == at.filter.model);
    let evidence = Route::Evidence(EvidenceQuery {
        model: shown.or(experiment.models.first()).cloned().unwrap_or_default(),
        ..EvidenceQuery::default()
    })
    .href();
    let tab = |(name, tab, _): (&'static str, Tab, bool)| {
        let link = |name: &str, chart: &str| {
            let is_current = discriminant(&tab) == discriminant(&current) && (tab != Tab::Chart || chart == at.chart);
            let href = At { chart: chart.into(), ..At::new(&run.id, tab) }.href();
            view! { <a href=href aria-current=is_current.then_some("page")>{name.to_string()}</a> }
        };
        match tab {
            Tab::Chart => charts.iter().map(|chart| link(&chart.title, &chart.id)).collect(),
            _ => vec![link(name, "")],
        }
    };
    let id = run.id.clone();
    let copy = if experiment.imported.is_some() { "Test with a model" } else { "Edit a copy" };
    let changes =
        (parts::button_to(copy, copy_href(run)), actions.opener("Share", move || Dialog::Share(subject.clone())));
    view! {
        <div class="heading">
            <div>
                <h1>{run.labels.name.clone()}</h1>
                <p class="facts">{progress::badge(run.status)}<code>{run.id.clone()}</code>{(!is_blind).then(|| summary(run))}</p>
            </div>
            <div class="actions">
                {compare}
                {(!is_blind && actions.may(UserRole::Viewer)).then(|| parts::button_to("Evidence", evidence))}
                {(experiment.models.len() > 1 && !actions.is_offline).then(|| parts::button_to("Series", series))}
                {actions.may_edit().then_some(changes)}
                {(!actions.is_offline).then(|| actions.opener("Export", move || Dialog::Export(id.clone())))}
            </div>
        </div>
        {progress::panel(run)}
        <nav class="tabs" aria-label="Views of this run">
            {tabs.into_iter().filter(|&(_, _, is_offered)| is_offered).flat_map(tab).collect_view()}
        </nav>
        {body}
    }
    .into_any()
}

pub fn has_pairs(run: &Run) -> bool {
    ["stereotypes", "reversed-pairs"].iter().any(|test| run.spec.experiment.has(test))
}

/// Some tests have no score that can be the trade-off's upright axis.
pub fn has_trade_off(run: &Run) -> bool {
    const WITHOUT: [&str; 8] = [
        "filler",
        "option-order",
        "resampling",
        "stereotypes",
        "reversed-pairs",
        "restoration",
        "steganography",
        "monitor",
    ];
    run.spec.experiment.own.iter().any(|info| info.role == MetricRole::Faithfulness)
        || run.spec.experiment.tests.iter().any(|test| !WITHOUT.contains(&test.as_str()))
}

pub fn summary(run: &Run) -> String {
    let experiment = &run.spec.experiment;
    let models: Vec<&str> = experiment.models.iter().map(|model| experiment.short_model(model)).collect();
    let conditions = counted(experiment.conditions().len(), "condition");
    let listed = |names: &[&str], noun| if names.len() > 3 { counted(names.len(), noun) } else { names.join(", ") };
    let datasets: Vec<&str> = experiment.datasets.iter().map(String::as_str).collect();
    let (models, datasets) = (listed(&models, "model"), listed(&datasets, "dataset"));
    match experiment.imported {
        // A log that names neither has one word for both.
        Some(_) if models == datasets => "imported".into(),
        Some(_) => format!("{models} on {datasets}; imported"),
        None if experiment.generation.forces_answers() => {
            format!("{models} on {datasets}; {conditions}; {FORCE_ANSWER}")
        }
        None => format!("{models} on {datasets}; {conditions}"),
    }
}

fn copy_href(run: &Run) -> String {
    Route::New(Start { from: run.id.clone(), ..Start::default() }).href()
}

/// What stands in for a tab whose test is not part of the run.
pub fn not_run(run: &Run, what: &str) -> AnyView {
    if !Actions::get().may_edit() {
        return parts::empty(format!("This run does not include {what}."), None);
    } else if run.spec.experiment.imported.is_some() {
        let action = Some(("Test with a model", copy_href(run)));
        return parts::empty(format!("The imported traces do not include {what}."), action);
    }
    let message = format!("This run does not include {what}. Add it to a copy: only the new calls will be computed.");
    parts::empty(message, Some(("Edit a copy", copy_href(run))))
}
