//! The New run page: a form beside the experiment's TOML text. That text is the only state: the form and the text
//! editor both change it.

use super::form;
use crate::{
    client::{ApiRequest, Client},
    components::{
        choices::{self, Choice},
        html,
    },
    pages::run::tabs,
    route::{NewRunQuery, Route, RunRoute, Tab},
};
use domain::{
    api::views::{DraftProblem, DraftSummary, ExperimentDraft},
    experiment::{
        catalogue::{AllowedResources, Catalogue},
        cost::CostEstimate,
    },
    humanize::{as_sentence, format_count, pluralize},
    results::run::Run,
};
use leptos::{prelude::*, task::spawn_local};
use leptos_router::hooks::use_navigate;
use serde::de::DeserializeOwned;
use std::time::Duration;

/// The server's validation of the draft, or `None` until it arrives.
type Check = Option<Result<DraftSummary, String>>;

type Cost = Option<Result<CostEstimate, String>>;

/// A cost estimate may query the model hub, so it is requested only after typing has paused for this long.
const DEBOUNCE: Duration = Duration::from_millis(700);

pub fn page(query: &NewRunQuery, catalogue: &Catalogue, toml: &str) -> AnyView {
    let presets = catalogue.presets.iter().map(|preset| {
        let href = Route::New(NewRunQuery { preset: preset.name.clone(), ..NewRunQuery::default() }).href();
        Choice::new(&preset.title, href, query.from.is_empty() && preset.toml == toml)
    });
    let (text, check) = (RwSignal::new(toml.to_string()), RwSignal::new(Check::None));
    let (cost, client) = (RwSignal::new(Cost::None), StoredValue::new(expect_context::<Client>()));
    Effect::new(move || {
        let draft = ExperimentDraft { toml: text.get() };
        cost.set(None);
        post_draft(client, "/api/views/check", draft.clone(), text, check);
        set_timeout(move || post_draft(client, "/api/views/estimate", draft, text, cost), DEBOUNCE);
    });
    let navigate = use_navigate();
    let launch = move |_| {
        let (client, navigate, draft) =
            (client.get_value(), navigate.clone(), ExperimentDraft { toml: text.get_untracked() });
        spawn_local(async move {
            match client.call::<Run>(ApiRequest::with("POST", "/api/runs", &draft)).await {
                Ok(run) => {
                    let tab = if tabs::has_trade_off(&run) { Tab::TradeOff } else { Tab::Scores };
                    navigate(&RunRoute::new(&run.id, tab).href(), Default::default());
                }
                Err(error) => drop(check.try_set(Some(Err(error.message)))),
            }
        });
    };
    view! {
        <div class="heading"><h1>"New run"</h1>{choices::pills("Start from", presets.collect())}</div>
        {catalogue.offered.as_ref().map(allowed_resources)}
        <div class="editor">
            {form::view(text, catalogue)}
            <div class="card stack sticky">
                <label>
                    "Experiment file"
                    <textarea
                        rows="20"
                        spellcheck="false"
                        prop:value=text
                        on:input=move |event| text.set(event_target_value(&event))
                    ></textarea>
                </label>
                <div role="status" class="stack">
                    <div>{move || check_summary(&check.read())}</div>
                    <div hidden=move || !matches!(*check.read(), Some(Ok(_)))>{move || cost_summary(&cost.read())}</div>
                </div>
                <button class="primary" disabled=move || !matches!(*check.read(), Some(Ok(_))) on:click=launch>
                    "Start run"
                </button>
                <p class="quiet">"Saved to a file, the same text runs with "<code>"throughline run FILE"</code>"."</p>
            </div>
        </div>
    }
    .into_any()
}

fn allowed_resources(AllowedResources { models, endpoints, folders, hub_datasets }: &AllowedResources) -> AnyView {
    let kinds = [
        ("Models", models),
        ("Models behind servers", endpoints),
        ("Folders", folders),
        ("Hub datasets", hub_datasets),
    ];
    let line = |(kind, names): (&str, &Vec<String>)| {
        (!names.is_empty()).then(|| html::span("line", format!("{kind}: {}", names.join(", "))))
    };
    let lead = html::span(
        "line quiet",
        "This is a shared server. Beside the controls, the datasets below and your uploads, its owner offers:",
    );
    html::div("card small", (lead, kinds.map(line)))
}

/// Posts a draft to `path` and stores the response in `answer`, unless the text has changed in the meantime.
fn post_draft<T: DeserializeOwned + Send + Sync + 'static>(
    client: StoredValue<Client>,
    path: &'static str,
    draft: ExperimentDraft,
    text: RwSignal<String>,
    answer: RwSignal<Option<Result<T, String>>>,
) {
    let is_current = move |draft: &ExperimentDraft| text.try_with_untracked(|text| *text == draft.toml) == Some(true);
    let Some(client) = client.try_get_value().filter(|_| is_current(&draft)) else { return };
    spawn_local(async move {
        let response = client.call::<Result<T, DraftProblem>>(ApiRequest::with("POST", path, &draft)).await;
        if is_current(&draft) {
            let checked = response.map_err(|error| error.message);
            answer.set(Some(checked.and_then(|checked| checked.map_err(|problem| problem.message))));
        }
    });
}

fn cost_summary(cost: &Cost) -> AnyView {
    match cost {
        None => html::span("quiet", "Estimating its tokens, time and memory…"),
        Some(Err(problem)) => html::span("problem", as_sentence(problem)),
        Some(Ok(estimate)) => {
            let models = estimate.lines().into_iter().map(|line| html::span("line quiet", line));
            (html::span("line", estimate.sentence()), models.collect_view()).into_any()
        }
    }
}

fn check_summary(check: &Check) -> AnyView {
    match check {
        None => html::span("quiet", "Checking…"),
        Some(Err(problem)) => html::span("problem", as_sentence(problem)),
        Some(Ok(DraftSummary { experiment, cells, traces, tests_by_model })) => {
            let supported_tests = |(model, tests): &(String, Vec<String>)| {
                html::span("line quiet", format!("{} can take: {}.", experiment.short_model(model), tests.join(", ")))
            };
            let size = format!("{}, with up to {} traces.", pluralize(*cells, "cell"), format_count(*traces));
            (html::span("line", size), tests_by_model.iter().map(supported_tests).collect_view()).into_any()
        }
    }
}
