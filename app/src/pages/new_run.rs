//! New run: a form and its TOML, which is the one truth that both edit.

use super::form;
use crate::{
    client::{Call, Client},
    parts::{self, choices, choices::Choice},
    route::{At, Route, Start, Tab},
};
use domain::{
    catalogue::Catalogue,
    run::Run,
    view::{Checked, Draft},
    words::{counted, grouped},
};
use leptos::{prelude::*, task::spawn_local};
use leptos_router::hooks::use_navigate;

/// `None` until the server has looked at the draft.
type Check = Option<Result<Checked, String>>;

pub fn page(start: &Start, catalogue: &Catalogue, toml: &str) -> AnyView {
    let presets = catalogue.presets.iter().map(|preset| {
        let href = Route::New(Start { preset: preset.name.clone(), ..Start::default() }).href();
        Choice::new(&preset.title, href, start.from.is_empty() && preset.toml == toml)
    });
    let (text, check) = (RwSignal::new(toml.to_string()), RwSignal::new(Check::None));
    let client = StoredValue::new(expect_context::<Client>());
    Effect::new(move || {
        let draft = Draft { toml: text.get() };
        let checking = client.get_value();
        spawn_local(async move {
            let found = checking.call(Call::with("POST", "/api/views/check", &draft)).await;
            // An answer about an earlier draft may come late.
            if text.try_get_untracked() == Some(draft.toml) {
                check.set(Some(found.unwrap_or_else(|fault| Err(fault.message))));
            }
        });
    });
    let navigate = use_navigate();
    let launch = move |_| {
        let (client, navigate, draft) = (client.get_value(), navigate.clone(), Draft { toml: text.get_untracked() });
        spawn_local(async move {
            match client.call::<Run>(Call::with("POST", "/api/runs", &draft)).await {
                Ok(run) => navigate(&At::new(&run.id, Tab::TradeOff).href(), Default::default()),
                Err(fault) => drop(check.try_set(Some(Err(fault.message)))),
            }
        });
    };
    view! {
        <div class="heading"><h1>"New run"</h1>{choices::pills("Start from", presets.collect())}</div>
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
                <div role="status">{move || outlook(&check.read())}</div>
                <button class="primary" disabled=move || !matches!(*check.read(), Some(Ok(_))) on:click=launch>
                    "Start run"
                </button>
                <p class="quiet">"Saved to a file, the same text runs with "<code>"throughline run FILE"</code>"."</p>
            </div>
        </div>
    }
    .into_any()
}

fn outlook(check: &Check) -> AnyView {
    match check {
        None => parts::span("quiet", "Checking…"),
        Some(Err(problem)) => parts::span("problem", parts::sentence(problem)),
        Some(Ok(Checked { experiment, cells, traces, tests_by_model })) => {
            let takes = |(model, tests): &(String, Vec<String>)| {
                parts::span("line quiet", format!("{} can take: {}.", experiment.short_model(model), tests.join(", ")))
            };
            let size = format!(
                "{}, with up to {} traces of at most {} tokens each.",
                counted(*cells, "cell"),
                grouped(*traces),
                experiment.generation.max_tokens
            );
            (parts::span("line", size), tests_by_model.iter().map(takes).collect_view()).into_any()
        }
    }
}
