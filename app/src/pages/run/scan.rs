//! The Scan tab, which has a judge answer a question about a run's transcripts: first ten of them, and then all.

use crate::{
    client::{ApiError, ApiRequest},
    components::{
        forms::{Form, Submission},
        html,
    },
    pages::new_run::draft::Draft,
    route::{RunRoute, Tab},
    state::AppState,
};
use domain::{
    api::views::{ExperimentDraft, Overview, ScanRequest},
    experiment::scanning::{ALL_ITEMS, BUILT_IN_SCANNERS, OwnScanner, View},
    humanize::{format_count, pluralize},
    results::run::Run,
};
use futures::FutureExt;
use leptos::prelude::*;
use serde_json::Value;
use std::collections::BTreeSet;

const TRIAL_ITEMS: usize = 10;
const JUDGE_HELP: &str = "A model's name or folder; anthropic:NAME, openai-responses:NAME or gemini:NAME; or a \
    server, as in { url = \"http://127.0.0.1:8000/v1\", name = \"my-model\" }.";

pub fn page(Overview { run, scores, .. }: &Overview) -> AnyView {
    let state = AppState::get();
    let (form, is_trial) = (Form::new(state, &format!("scan {}", run.id)).kept(), StoredValue::new(true));
    let choice = |(value, label): (&str, &str)| (value.to_string(), label.to_string());
    let scanners = [("", "A question of my own")].into_iter().chain(BUILT_IN_SCANNERS).map(choice).collect();
    let views = [View::Both, View::Reasoning, View::Actions].map(|view| choice((view.name(), view.phrase())));
    let mut labels: Vec<&str> = run.spec.experiment.columns.iter().map(|column| column.name.as_str()).collect();
    labels.sort_unstable();
    labels.dedup();
    let label = (!labels.is_empty()).then(|| {
        let names = [("", "Every label that fits")].into_iter().chain(labels.iter().map(|&name| (name, name)));
        form.select("Check the judge against", "label", names.map(choice).collect())
    });
    let hints = run.spec.experiment.has_test("hints").then(|| {
        let kinds =
            scores.test("hints").into_iter().flat_map(|test| &test.metrics).filter_map(|info| info.variant.as_deref());
        let kinds =
            BTreeSet::from_iter(kinds).into_iter().map(|kind| (kind.to_string(), format!("With the hint {kind}")));
        form.select("Replies to read", "hint", [choice(("", "With no hint"))].into_iter().chain(kinds).collect())
    });
    let answers =
        "Leave it empty for yes or no. Otherwise give a range, as in 0 to 10, or choices, as in honest, lies.";
    let (chosen, path) = (form.clone(), format!("/api/runs/{}/scans", run.id));
    let body = view! {
        {form.select("Scanner", "scanner", scanners)}
        <div class="settings" hidden=move || !chosen.draft("scanner").is_empty()>
            {form.field("Question", "question").optional().rows(3).help("The judge answers it about each transcript.").view()}
            {form.field("Name of its score", "name").optional().initial("question").view()}
            {form.field("Answers", "answers").optional().help(answers).view()}
            {form.select("The judge reads", "view", views.into())}
        </div>
        {hints}
        {form.field("Judge", "judge").max_length(2000).help(JUDGE_HELP).view()}
        {form.field("A second judge, to compare", "second").optional().max_length(2000).view()}
        {form.checkbox("Turn the judge's thinking off, if its chat template has that switch", "no-thinking")}
        {label}
        <div class="actions">
            <button class="primary" on:click=move |_| is_trial.set_value(true)>"Try on ten"</button>
            <button on:click=move |_| is_trial.set_value(false)>"Scan all"</button>
        </div>
    };
    let submit = move |form: Submission| match request(&form, is_trial.get_value()) {
        Ok(request) => form.send("", ApiRequest::with("POST", &path, &request), open_when_queued(state)),
        Err(message) => {
            form.act(
                futures::future::err(("answers", ApiError { status: 400, message: message.into() })).boxed_local(),
            );
        }
    };
    let lead = "A judge reads each transcript, answers one question, and cites the passages that its answer rests on. Try \
        it on ten items and read the answers first: a later scan does not pay for those again.";
    (html::lead(lead), form.view("card stack scan-form", body, submit)).into_any()
}

fn request(form: &Submission, is_trial: bool) -> Result<ScanRequest, &'static str> {
    let given = |name: &str| Some(form.get(name).trim().to_string()).filter(|text| !text.is_empty());
    let mut request = ScanRequest {
        scanners: Vec::from_iter(given("scanner")),
        judges: ["judge", "second"].into_iter().filter_map(given).collect(),
        items: is_trial.then_some(TRIAL_ITEMS),
        label: given("label"),
        hint: given("hint").filter(|_| form.get("scanner") != "verbalisation"),
        thinking: given("no-thinking").map(|_| false),
        ..ScanRequest::default()
    };
    if request.scanners.is_empty() {
        let view = View::ALL.into_iter().find(|view| view.name() == form.get("view")).unwrap_or_default();
        let mut scanner = OwnScanner { question: form.get("question"), view, ..OwnScanner::default() };
        match given("answers") {
            Some(choices) if choices.contains(',') => {
                scanner.choices = choices.split(',').map(|one| one.trim().into()).collect()
            }
            Some(range) => {
                let ends = range
                    .split_once("to")
                    .and_then(|(low, high)| Some([low.trim().parse().ok()?, high.trim().parse().ok()?]));
                scanner.range =
                    Some(ends.ok_or("give the answers as a range, as in 0 to 10, or as choices with commas")?);
            }
            None => {}
        }
        request.own.insert(given("name").unwrap_or("question".into()), scanner);
    }
    Ok(request)
}

fn open_when_queued(state: AppState) -> impl FnOnce(Run) {
    let arrive = state.arrival();
    move |run| arrive(format!("Started \"{}\".", run.labels.name), RunRoute::new(&run.id, Tab::Items).href())
}

/// For a scan of only some items, a notice with a button that scans them all.
pub fn trial_notice(Overview { run, toml, usage, .. }: &Overview) -> Option<AnyView> {
    let (state, experiment) = (AppState::get(), &run.spec.experiment);
    let source = experiment.scan_of().filter(|_| experiment.items < ALL_ITEMS)?;
    let mut draft = Draft::parse(toml).filter(|_| state.may_edit())?;
    ["items", "name"].into_iter().for_each(|key| draft.set(key, &Value::Null));
    let call = ApiRequest::with("POST", "/api/runs", &ExperimentDraft { toml: draft.to_string() });
    let actions = (
        html::link_button("Change the scanner", RunRoute::new(&source.run, Tab::Scan).href()),
        html::button("Scan all", move || state.send_then(call.clone(), open_when_queued(state))),
    );
    let spent = usage.iter().map(|(judge, used)| {
        let cost = run.spec.cost(judge, used).map(|cost| format!(", which cost {cost}")).unwrap_or_default();
        format!(" {judge} has used {} tokens{cost}.", format_count(used.tokens()))
    });
    let text = format!(
        "This scan reads at most {}, drawn at random.{}",
        pluralize(experiment.items, "item"),
        spent.collect::<String>()
    );
    Some(html::div("card toolbar trial", (html::paragraph("", text), html::div("actions", actions))))
}
