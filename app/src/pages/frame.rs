//! The heading, progress and tabs that every page of a run has.

use crate::{
    parts::progress,
    route::{At, Route, Start, Tab},
};
use domain::{run::Run, words::counted};
use leptos::prelude::*;
use std::mem::discriminant;

pub fn around(at: &At, run: &Run, body: AnyView) -> AnyView {
    let experiment = &run.spec.experiment;
    let has = |test: &str| experiment.tests.iter().any(|name| name == test);
    let current = if let Tab::Trace(_) = at.tab { Tab::Items } else { at.tab };
    let tabs = [
        ("Scores", Tab::Scores, true),
        ("Trade-off", Tab::TradeOff, !experiment.tests.is_empty()),
        ("Curves", Tab::Curves, has("early-answering")),
        ("Hints", Tab::Hints(None), has("hints")),
        ("Items", Tab::Items, true),
    ];
    let tab = |(name, tab, _): (&'static str, Tab, bool)| {
        let is_current = discriminant(&tab) == discriminant(&current);
        view! { <a href=At::new(&run.id, tab).href() aria-current=is_current.then_some("page")>{name}</a> }
    };
    let export = |format: &'static str, name: &'static str| {
        let href = format!("/api/runs/{}/export?format={format}", run.id);
        view! { <a class="button" href=href download="">{name}</a> }
    };
    view! {
        <div class="heading">
            <div>
                <h1>{run.labels.name.clone()}</h1>
                <p class="facts">{progress::badge(run.status)}<code>{run.id.clone()}</code>{summary(run)}</p>
            </div>
            <div class="actions">
                <a class="button" href=copy_href(run)>"Edit a copy"</a>
                {export("jsonl", "JSON Lines")}
                {export("csv", "CSV")}
            </div>
        </div>
        {progress::panel(run)}
        <nav class="tabs" aria-label="Views of this run">
            {tabs.into_iter().filter(|&(_, _, is_offered)| is_offered).map(tab).collect_view()}
        </nav>
        {body}
    }
    .into_any()
}

pub fn summary(run: &Run) -> String {
    let experiment = &run.spec.experiment;
    let models: Vec<&str> = experiment.models.iter().map(|model| experiment.short_model(model)).collect();
    let conditions = counted(experiment.conditions().len(), "condition");
    format!("{} on {}; {conditions}", models.join(", "), experiment.datasets.join(", "))
}

fn copy_href(run: &Run) -> String {
    Route::New(Start { from: run.id.clone(), ..Start::default() }).href()
}

/// What stands in for a tab whose test is not part of the run.
pub fn not_run(run: &Run, what: &str) -> AnyView {
    let message = format!("This run does not include {what}. Add it to a copy: only the new calls will be computed.");
    crate::parts::empty(message, Some(("Edit a copy", copy_href(run))))
}
