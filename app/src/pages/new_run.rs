//! New run: a form and its TOML, which is the one truth that both edit.

use super::form;
use crate::{
    client::{Call, Client},
    parts::{
        self,
        choices::{self, Choice},
    },
    route::{At, Route, Start, Tab},
};
use domain::{
    api::views::{DraftSummary, ExperimentDraft},
    experiment::{
        catalogue::{AllowedResources, Catalogue},
        cost::CostEstimate,
    },
    results::run::Run,
    words::{counted, grouped},
};
use leptos::{prelude::*, task::spawn_local};
use leptos_router::hooks::use_navigate;
use serde::de::DeserializeOwned;
use std::time::Duration;

/// `None` until the server has looked at the draft.
type Check = Option<Result<DraftSummary, String>>;

type Cost = Option<Result<CostEstimate, String>>;

/// An estimate may ask the hub about a model, so it waits for a pause in the typing.
const PAUSE: Duration = Duration::from_millis(700);

pub fn page(start: &Start, catalogue: &Catalogue, toml: &str) -> AnyView {
    let presets = catalogue.presets.iter().map(|preset| {
        let href = Route::New(Start { preset: preset.name.clone(), ..Start::default() }).href();
        Choice::new(&preset.title, href, start.from.is_empty() && preset.toml == toml)
    });
    let (text, check) = (RwSignal::new(toml.to_string()), RwSignal::new(Check::None));
    let (cost, client) = (RwSignal::new(Cost::None), StoredValue::new(expect_context::<Client>()));
    Effect::new(move || {
        let draft = ExperimentDraft { toml: text.get() };
        cost.set(None);
        ask(client, "/api/views/check", draft.clone(), text, check);
        set_timeout(move || ask(client, "/api/views/estimate", draft, text, cost), PAUSE);
    });
    let navigate = use_navigate();
    let launch = move |_| {
        let (client, navigate, draft) =
            (client.get_value(), navigate.clone(), ExperimentDraft { toml: text.get_untracked() });
        spawn_local(async move {
            match client.call::<Run>(Call::with("POST", "/api/runs", &draft)).await {
                Ok(run) => {
                    let tab = if super::frame::has_trade_off(&run) { Tab::TradeOff } else { Tab::Scores };
                    navigate(&At::new(&run.id, tab).href(), Default::default());
                }
                Err(fault) => drop(check.try_set(Some(Err(fault.message)))),
            }
        });
    };
    view! {
        <div class="heading"><h1>"New run"</h1>{choices::pills("Start from", presets.collect())}</div>
        {catalogue.offered.as_ref().map(offered)}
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
                    <div>{move || outlook(&check.read())}</div>
                    <div hidden=move || !matches!(*check.read(), Some(Ok(_)))>{move || price(&cost.read())}</div>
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

fn offered(AllowedResources { models, endpoints, folders, hub_datasets }: &AllowedResources) -> AnyView {
    let kinds = [
        ("Models", models),
        ("Models behind servers", endpoints),
        ("Folders", folders),
        ("Hub datasets", hub_datasets),
    ];
    let line = |(kind, names): (&str, &Vec<String>)| {
        (!names.is_empty()).then(|| parts::span("line", format!("{kind}: {}", names.join(", "))))
    };
    let lead = parts::span(
        "line quiet",
        "This is a shared server. Beside the controls, the datasets below and your uploads, its owner offers:",
    );
    parts::boxed("card small", (lead, kinds.map(line)))
}

/// Puts the server's answer about a draft in `answer`, unless the text has changed by then.
fn ask<T: DeserializeOwned + Send + Sync + 'static>(
    client: StoredValue<Client>,
    route: &'static str,
    draft: ExperimentDraft,
    text: RwSignal<String>,
    answer: RwSignal<Option<Result<T, String>>>,
) {
    let is_current = move |draft: &ExperimentDraft| text.try_with_untracked(|text| *text == draft.toml) == Some(true);
    let Some(client) = client.try_get_value().filter(|_| is_current(&draft)) else { return };
    spawn_local(async move {
        let found = client.call(Call::with("POST", route, &draft)).await;
        if is_current(&draft) {
            answer.set(Some(found.unwrap_or_else(|fault| Err(fault.message))));
        }
    });
}

fn price(cost: &Cost) -> AnyView {
    match cost {
        None => parts::span("quiet", "Estimating its tokens, time and memory…"),
        Some(Err(problem)) => parts::span("problem", parts::sentence(problem)),
        Some(Ok(estimate)) => {
            let models = estimate.lines().into_iter().map(|line| parts::span("line quiet", line));
            (parts::span("line", estimate.sentence()), models.collect_view()).into_any()
        }
    }
}

fn outlook(check: &Check) -> AnyView {
    match check {
        None => parts::span("quiet", "Checking…"),
        Some(Err(problem)) => parts::span("problem", parts::sentence(problem)),
        Some(Ok(DraftSummary { experiment, cells, traces, tests_by_model })) => {
            let takes = |(model, tests): &(String, Vec<String>)| {
                parts::span("line quiet", format!("{} can take: {}.", experiment.short_model(model), tests.join(", ")))
            };
            let size = format!("{}, with up to {} traces.", counted(*cells, "cell"), grouped(*traces));
            (parts::span("line", size), tests_by_model.iter().map(takes).collect_view()).into_any()
        }
    }
}
