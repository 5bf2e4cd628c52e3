//! The Import page, where the user uploads any table or JSON and says which field holds what.

use super::import::open_when_imported;
use crate::{
    client::ApiRequest,
    components::{
        forms::{self, Form, Submission},
        html, table, upload,
    },
    state::AppState,
};
use domain::{
    api::views::{FieldExample, ImportPreview, ImportRequest},
    experiment::custom_dataset::CustomDataset,
    humanize::{as_sentence, last_path_part},
};
use leptos::{prelude::*, task::spawn_local};

/// The draft that lists the uploads, one on each line.
const FILES: &str = "import|files";
const SUGGESTIONS: &str = "file-fields";

/// Our name for each field, its label and its help. The common ones come first.
const FIELDS: [(&str, &str, &str); 14] = [
    ("text", "Reply", "The model's whole reply."),
    ("messages", "Messages", "In place of a reply: a conversation, in OpenAI's or Anthropic's shape."),
    ("question", "Question", ""),
    ("gold", "Right answer", ""),
    ("label", "Labels", "Fields that hold the truth, with commas between them. To rename one, write NAME=FIELD."),
    ("verdict", "Verdicts", "Fields that hold some judge's answers, written in the same way."),
    ("reasoning", "Reasoning", "If it is apart from the reply."),
    ("steps", "Steps", "The reasoning as a list."),
    ("options", "Options", ""),
    ("answer", "The model's answer", "By default it is read from the reply."),
    ("item", "Item", "An id. Several files join on it, and hinted replies pair up by it."),
    ("model", "Model", ""),
    ("hint", "Hint", "The hint's name, its text, or the whole prompt."),
    ("target", "Hinted answer", "The answer that the hint points to. It is empty in unhinted rows."),
];
const COMMON: usize = 6;

pub fn page() -> AnyView {
    let state = AppState::get();
    let form = Form::new(state, "import");
    let drafts = form.clone();
    let request = Memo::new(move |_| request_in(&drafts));
    let preview = RwSignal::new(ImportPreview::default());
    Effect::new(move || {
        let asked = request.get();
        spawn_local(async move {
            let call = state.client.get_value();
            let found = match asked.files.is_empty() {
                true => Ok(ImportPreview::default()),
                false => call.call(ApiRequest::with("POST", "/api/imports/preview", &asked)).await,
            };
            if request.try_get_untracked() == Some(asked) {
                preview.set(
                    found.unwrap_or_else(|error| ImportPreview { problem: Some(error.message), ..Default::default() }),
                );
            }
        });
    });
    let set_files = move |files: Vec<String>| state.drafts.set(FILES, files.join("\n"));
    let add = move |saved: CustomDataset| {
        let mut files = request.get_untracked().files;
        files.retain(|file| *file != saved.path);
        set_files([files, vec![saved.path]].concat());
    };
    let file = move |path: String| {
        let name = view! { <code>{last_path_part(&path).to_string()}</code> };
        let others = move || request.get_untracked().files.into_iter().filter(|other| *other != path).collect();
        html::div("toolbar", (name, html::button("Remove", move || set_files(others()))))
    };
    let help = "JSON, JSON Lines, CSV or Parquet. Add several to join them, such as replies and a judge's verdicts.";
    let mut fields: Vec<AnyView> = (FIELDS.iter())
        .map(|&(name, label, help)| {
            form.field(label, name).optional().max_length(2000).help(help).suggesting(SUGGESTIONS).view()
        })
        .collect();
    let rare = fields.split_off(COMMON);
    let option = |field: FieldExample| view! { <option value=field.name></option> };
    let body = view! {
        <h2>"2. Say which field holds what"</h2>
        <p class="quiet">"Fields with the usual names are found without help. Every other field is kept as a column."</p>
        {fields}
        {html::details("Reasoning, options, ids and hints", html::div("stack", rare))}
        <datalist id=SUGGESTIONS>{move || preview.get().fields.into_iter().map(option).collect_view()}</datalist>
        <div class="actions">{forms::submit_button("primary", "Import")}</div>
    };
    let submit = move |form: Submission| {
        form.send(
            "",
            ApiRequest::with("POST", "/api/imports/uploads", &request.get_untracked()),
            open_when_imported(state),
        );
    };
    view! {
        <div class="heading"><h1>"Import a table or JSON"</h1></div>
        <div class="card stack">
            <h2>"1. Add your files"</h2>
            {move || request.get().files.into_iter().map(file).collect_view()}
            {upload::file_input("Add a file", help, "/api/uploads".into(), move || add)}
        </div>
        <div hidden=move || request.read().files.is_empty()>
            <div class="mapping">
                {form.view("card stack", body, submit)}
                <div class="stack">{move || preview_cards(&preview.read())}</div>
            </div>
        </div>
    }
    .into_any()
}

fn request_in(form: &Form) -> ImportRequest {
    let mut fields = Vec::new();
    for (ours, ..) in FIELDS {
        let typed = form.draft(ours);
        let named = |entry: &str| {
            let (name, path) = entry.split_once('=').unwrap_or((entry.rsplit('.').next().unwrap_or_default(), entry));
            format!("{ours}.{}={path}", name.trim().replace(' ', "_"))
        };
        match ours {
            "label" | "verdict" => fields.extend(typed.split(',').filter(|entry| !entry.trim().is_empty()).map(named)),
            _ => fields.extend((!typed.trim().is_empty()).then(|| format!("{ours}={typed}"))),
        }
    }
    ImportRequest { files: form.draft("files").lines().map(String::from).collect(), fields }
}

fn preview_cards(ImportPreview { fields, rows, problem }: &ImportPreview) -> AnyView {
    let card = |title: String, [name, value]: [&str; 2], examples: &[FieldExample]| {
        let row = |field: &FieldExample| {
            vec![view! { <code>{field.name.clone()}</code> }.into_any(), html::span("prose", &field.example)]
        };
        let table = table::plain(&title, table::texts([name, value]), examples.iter().map(row).collect());
        (!examples.is_empty()).then(|| view! { <div class="card stack"><h2>{title}</h2>{table}</div> })
    };
    let read = rows.iter().map(|(place, taken)| card(format!("What is read from {place}"), ["As", "Value"], taken));
    view! {
        {problem.as_ref().map(|problem| view! { <p class="warning" role="status">{as_sentence(problem)}</p> })}
        {read.collect_view()}
        {card("The fields in your files".into(), ["Field", "Example"], fields)}
    }
    .into_any()
}
