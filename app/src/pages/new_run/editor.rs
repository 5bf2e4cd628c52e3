//! The New run page: a form beside the experiment's TOML text. That text is the only state: the form and the text
//! editor both change it.

use super::{fields::FormState, form};
use crate::{
    client::ApiRequest,
    components::{
        choices::{self, Choice},
        html,
    },
    dom::timer,
    route::{NewRunQuery, Route, RunRoute, Tab},
    state::AppState,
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
use serde::de::DeserializeOwned;
use std::time::Duration;

/// The server's answer about the text as it is now, or `None` until it arrives.
type Answer<T> = Option<Result<T, DraftProblem>>;

/// A cost estimate may query the model hub, so it is requested only after typing has paused for this long.
const DEBOUNCE: Duration = Duration::from_millis(700);

/// How long to wait before asking again, if the server did not answer.
const RETRY: Duration = Duration::from_secs(1);

/// An edited experiment is kept under this prefix and the address of the page that it was edited on.
const DRAFTS: &str = "experiment ";

pub fn page(query: &NewRunQuery, catalogue: &Catalogue, toml: &str) -> AnyView {
    let presets = catalogue.presets.iter().map(|preset| {
        let href = Route::New(NewRunQuery { preset: preset.name.clone(), ..NewRunQuery::default() }).href();
        Choice::new(&preset.title, href, query.preset == preset.name)
    });
    let presets =
        [Choice::new("Your own question", "/new".into(), *query == NewRunQuery::default())].into_iter().chain(presets);
    let (state, key) = (AppState::get(), format!("{DRAFTS}{}", Route::New(query.clone()).href()));
    let (check, cost) = (RwSignal::new(Answer::<DraftSummary>::None), RwSignal::new(Answer::<CostEstimate>::None));
    let problem = Signal::derive(move || problem_in(&check.read()).or_else(|| problem_in(&cost.read())));
    let form = FormState::new(state.drafts, key.clone(), toml.into(), problem);
    Effect::new(move || {
        let draft = ExperimentDraft { toml: form.text.get() };
        check.set(None);
        cost.set(None);
        ask(state, form, "/api/views/check", draft.clone(), check);
        set_timeout(move || ask(state, form, "/api/views/estimate", draft, cost), DEBOUNCE);
    });
    let drafts = unsent_drafts(state, key.clone());
    let launch = move |_| {
        let (arrive, key, draft) = (state.arrival(), key.clone(), ExperimentDraft { toml: form.text.get_untracked() });
        state.send_then(ApiRequest::with("POST", "/api/runs", &draft), move |run: Run| {
            arrive(format!("Started \"{}\".", run.labels.name), RunRoute::new(&run.id, Tab::Scores).href());
            if untrack(|| state.drafts.get(&key)) == Some(draft.toml) {
                state.drafts.remove(&key);
            }
        });
    };
    // An estimate that fails for no setting's sake, as when the hub cannot be reached, does not hold the run back.
    let is_valid = move || matches!(*check.read(), Some(Ok(_)));
    let can_start = move || is_valid() && problem.read().as_ref().is_none_or(|problem| problem.key.is_none());
    view! {
        <div class="heading"><h1>"New run"</h1>{choices::collapsible_pills("Start from", presets.collect())}</div>
        {catalogue.offered.as_ref().map(allowed_resources)}
        {drafts}
        <div class="editor">
            {form::view(form, catalogue)}
            <div class="card stack sticky">
                <label>
                    "Experiment file"
                    <textarea
                        rows="20"
                        spellcheck="false"
                        prop:value=form.text
                        on:input=move |event| form.set_text(event_target_value(&event))
                    ></textarea>
                </label>
                <div role="status" class="stack">
                    <div>{move || check_summary(&check.read())}</div>
                    <div hidden=move || !is_valid()>{move || cost_summary(&cost.read())}</div>
                </div>
                <button class="primary" disabled=move || !can_start() on:click=launch>"Start run"</button>
                <p class="quiet small">"Saved to a file, the same text runs with "<code>"throughline run FILE"</code>"."</p>
            </div>
        </div>
    }
    .into_any()
}

fn problem_in<T>(answer: &Answer<T>) -> Option<DraftProblem> {
    answer.as_ref()?.as_ref().err().cloned()
}

/// Offers to discard this page's edits, and links to the experiments that were edited on other pages and not started.
fn unsent_drafts(state: AppState, own: String) -> AnyView {
    let keys = Memo::new(move |_| Vec::from_iter(state.drafts.under(DRAFTS).into_iter().map(|(key, _)| key)));
    let entry = move |key: String| match key == own {
        true => html::button("Discard my edits", move || state.drafts.remove(&key)),
        false => {
            let href = &key[DRAFTS.len()..];
            let start =
                href.split_once('=').map_or("your own question", |(_, start)| start.split('&').next().unwrap_or(start));
            html::link(format!("Back to your unsent draft, from {start}"), href.into())
        }
    };
    view! { <div class="actions tools unsent small">{move || keys.get().into_iter().map(&entry).collect_view()}</div> }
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

/// Posts a draft to `path` and stores the response in `answer`, unless the text has changed in the meantime. While the
/// server does not answer, it says so and asks again.
fn ask<T: DeserializeOwned + Send + Sync + 'static>(
    state: AppState,
    form: FormState,
    path: &'static str,
    draft: ExperimentDraft,
    answer: RwSignal<Answer<T>>,
) {
    spawn_local(async move {
        let is_current = || form.text.try_with_untracked(|text| *text == draft.toml) == Some(true);
        while is_current() {
            let response = state.client.get_value().call(ApiRequest::with("POST", path, &draft)).await;
            let may_pass = response.as_ref().is_err_and(|error| error.is_transient() || error.status == 401);
            if is_current() {
                answer.set(Some(
                    response.unwrap_or_else(|error| Err(DraftProblem { message: error.message, key: None })),
                ));
            }
            if !may_pass {
                break;
            }
            timer::sleep(RETRY).await;
        }
    });
}

fn cost_summary(cost: &Answer<CostEstimate>) -> AnyView {
    match cost {
        None => html::span("quiet", "Estimating its tokens, time and memory…"),
        Some(Err(problem)) => html::span("problem", as_sentence(&problem.message)),
        Some(Ok(estimate)) => {
            let models = estimate.lines().into_iter().map(|line| html::span("line quiet", line));
            let datasets = estimate.datasets.iter().map(|dataset| html::span("line", dataset.sentence()));
            (datasets.collect_view(), html::span("line", estimate.sentence()), models.collect_view()).into_any()
        }
    }
}

fn check_summary(check: &Answer<DraftSummary>) -> AnyView {
    match check {
        None => html::span("quiet", "Checking…"),
        Some(Err(problem)) => html::span("problem", as_sentence(&problem.message)),
        Some(Ok(DraftSummary { experiment, cells, traces, tests_by_model })) => {
            let supported_tests = |(model, tests): &(String, Vec<String>)| {
                html::span("line quiet", format!("{} can take: {}.", experiment.short_model(model), tests.join(", ")))
            };
            let size = format!(
                "Up to {} traces, over {} of model, dataset and condition.",
                format_count(*traces),
                pluralize(*cells, "combination")
            );
            (html::span("line", size), tests_by_model.iter().map(supported_tests).collect_view()).into_any()
        }
    }
}
