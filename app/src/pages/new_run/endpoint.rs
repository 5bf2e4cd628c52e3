//! The part of the New run form that sets up a model behind an HTTP endpoint and probes what the endpoint supports.

use super::fields::FormState;
use crate::{
    client::{ApiRequest, Client},
    components::html,
};
use domain::{
    api::views::ExperimentDraft, experiment::catalogue::SettingKind, humanize::as_sentence,
    model::endpoint::ProbedModel,
};
use leptos::{prelude::*, task::spawn_local};
use serde_json::{Map, Value};

const PROBING: &str = "Asking the server…";

const FIELDS: [(&str, &str, &str); 6] = [
    (
        "provider",
        "Provider",
        "anthropic, openai-responses or gemini, which need no address. Leave it empty for any other server.",
    ),
    ("url", "Address", "Such as http://127.0.0.1:8000/v1, for OpenAI, vLLM, SGLang, llama-server or Ollama."),
    ("name", "Name on the server", ""),
    ("effort", "Reasoning effort", "With a provider: none, low, medium or high, for example."),
    ("tokenizer", "Tokenizer", "A hub name or a folder. With it, the exact protocol can be used."),
    ("api_key_env", "Variable that holds the key", "Its name, such as OPENAI_API_KEY. Never the key itself."),
];

/// The fields for a model behind an endpoint. They edit the first entry of the experiment's `models` that is a TOML
/// table and not a plain name.
pub fn view(form: FormState) -> AnyView {
    let models = move || form.get("models").as_array().cloned().unwrap_or_default();
    let field = |(key, title, help): (&'static str, &str, &str)| {
        let value = Signal::derive(move || {
            models().into_iter().find(Value::is_object).map(|table| table[key].clone()).unwrap_or_default()
        });
        let write = move |value| {
            let mut all = models();
            let index = all.iter().position(Value::is_object).unwrap_or(all.len());
            all.resize(all.len().max(index + 1), Map::new().into());
            all[index][key] = value;
            all.retain(|model| model.as_object().is_none_or(|table| table.values().any(|value| !value.is_null())));
            form.edit(|draft| draft.set("models", &all.into()));
        };
        form.input([title, &format!("models.{key}"), help], SettingKind::Text, value, Box::new(write))
    };
    let (probe_lines, client) = (RwSignal::new(Vec::<(&str, String)>::new()), expect_context::<Client>());
    // A probe's result applies only to the servers that were probed, so it is cleared when they change.
    let servers = Memo::new(move |_| ["models", "judge", "writer"].map(|key| form.get(key)));
    Effect::watch(move || servers.track(), move |_, _, _| probe_lines.set(Vec::new()), false);
    let probe = move |_| {
        let (client, draft) = (client.clone(), ExperimentDraft { toml: form.text.get_untracked() });
        let probed = servers.get_untracked();
        probe_lines.set(vec![("quiet", PROBING.into())]);
        spawn_local(async move {
            let lines = match client.call::<Vec<ProbedModel>>(ApiRequest::with("POST", "/api/probe", &draft)).await {
                Ok(servers) => servers.iter().map(|server| ("line", server.sentence())).collect(),
                Err(error) => vec![("problem", as_sentence(&error.message))],
            };
            if servers.try_get_untracked() == Some(probed) {
                probe_lines.set(lines);
            }
        });
    };
    let is_probing = move || probe_lines.read().first().is_some_and(|(_, text)| text == PROBING);
    let body = view! {
        <div class="stack">
            {FIELDS.map(field)}
            <div>
                <button type="button" disabled=move || !models().iter().any(Value::is_object) || is_probing() on:click=probe>
                    "Probe the server"
                </button>
            </div>
            <div aria-live="polite">
                {move || probe_lines.get().into_iter().map(|(class, text)| html::span(class, text)).collect_view()}
            </div>
        </div>
    };
    html::details("A model behind a server", body)
}
