//! The part of the New run form that uploads a file of questions and previews it.
//!
//! Each preview shows one entry of the experiment's `datasets`, and its controls edit that entry, so the preview shows
//! exactly what will run.

use super::fields::FormState;
use crate::{
    client::{ApiRequest, Client},
    components::{answers, html, table, upload},
};
use domain::{
    Item,
    experiment::custom_dataset::{ColumnMapping, CustomDataset, Location, Preview},
    humanize::{as_sentence, pluralize},
};
use leptos::{prelude::*, task::spawn_local};
use serde_json::{Value, json};

const GOLD_FORMATS: [(&str, &str); 4] = [
    ("label", "a letter or label"),
    ("index-from-0", "an index from 0"),
    ("index-from-1", "an index from 1"),
    ("text", "the option's text"),
];

/// One uploaded file in the experiment's `datasets`.
#[derive(Clone, Copy)]
struct Upload {
    form: FormState,
    path: StoredValue<String>,
}

pub fn view(form: FormState) -> AnyView {
    // The datasets that an upload replaced, kept so that the user can restore them.
    let replaced = RwSignal::new(Vec::<Value>::new());
    let on_upload = move |source: CustomDataset| {
        let Some(()) = form.text.try_with_untracked(|_| ()) else { return };
        let (mut all, name) = (untrack(|| datasets(form)), source.path.rsplit('/').next());
        if all.iter().all(|entry| uploaded(entry).is_none()) {
            replaced.set(std::mem::take(&mut all));
        }
        // If only one dataset is listed, the new upload replaces it. Otherwise the upload replaces any dataset that has
        // the uploaded file's name.
        let is_alone = all.len() == 1;
        all.retain(|entry| !is_alone && entry["name"].as_str() != name);
        all.push(json!({ "name": name, "path": source.path }));
        set_datasets(form, all);
    };
    let paths =
        Memo::new(move |_| datasets(form).iter().filter_map(uploaded).map(|source| source.path).collect::<Vec<_>>());
    let previews = move || {
        let one = |path| Upload { form, path: StoredValue::new(path) }.view(replaced);
        paths.get().into_iter().map(one).collect_view()
    };
    let help =
        "CSV, TSV, xlsx, JSON, JSON Lines or Parquet. A path, or hf:owner/name, can be typed among the datasets.";
    (
        upload::file_input("Your own file of questions", help, "/api/uploads".into(), move || on_upload),
        view! { <div class="stack" aria-live="polite">{previews}</div> },
    )
        .into_any()
}

fn datasets(form: FormState) -> Vec<Value> {
    match form.get("datasets") {
        Value::Array(all) => all,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

fn set_datasets(form: FormState, all: Vec<Value>) {
    form.edit(|draft| draft.set("datasets", &all.into()));
}

/// Parses an entry of `datasets`, if it is an uploaded file.
fn uploaded(entry: &Value) -> Option<CustomDataset> {
    let table = if entry.is_string() { json!({ "path": entry }) } else { entry.clone() };
    serde_json::from_value(table).ok().filter(|source: &CustomDataset| matches!(source.location(), Location::Upload(_)))
}

impl Upload {
    fn is(self, entry: &Value) -> bool {
        uploaded(entry).is_some_and(|source| source.path == *self.path.read_value())
    }

    fn view(self, replaced: RwSignal<Vec<Value>>) -> AnyView {
        let (form, client) = (self.form, StoredValue::new(expect_context::<Client>()));
        let source = Memo::new(move |_| datasets(form).iter().find(|entry| self.is(entry)).and_then(uploaded));
        let (preview, is_stale) = (RwSignal::new(None::<Result<Preview, String>>), RwSignal::new(false));
        Effect::new(move || {
            let (Some(requested), client) = (source.get(), client.get_value()) else { return };
            is_stale.set(true);
            spawn_local(async move {
                let response = client.call(ApiRequest::with("POST", "/api/datasets/preview", &requested)).await;
                if source.try_get_untracked() == Some(Some(requested)) {
                    is_stale.set(false);
                    preview.set(Some(response.map_err(|error| error.message)));
                }
            });
        });
        let shown = move || match preview.get() {
            Some(Ok(preview)) => self.read(&preview),
            Some(Err(problem)) => html::span("problem", as_sentence(&problem)),
            None => html::span("quiet", "Reading…"),
        };
        let role = move || match datasets(form).len() {
            ..=1 => "The run uses only these questions.".into(),
            count => format!("The run uses these questions, and {}.", pluralize(count - 1, "other dataset")),
        };
        let only = move |_| {
            let (this_upload, others): (Vec<_>, Vec<_>) = datasets(form).into_iter().partition(|entry| self.is(entry));
            if !others.is_empty() {
                replaced.set(others);
            }
            set_datasets(form, this_upload);
        };
        // Restores the replaced datasets, skipping any that the run already has.
        let with_replaced = move |keeps_upload: bool| {
            let (mut all, mut current) = (replaced.get_untracked(), datasets(form));
            current.retain(|entry| keeps_upload || !self.is(entry));
            all.retain(|entry| !current.contains(entry) && !self.is(entry));
            replaced.set(Vec::new());
            set_datasets(form, [all, current].concat());
        };
        let name = self.path.read_value().rsplit('/').next().unwrap_or_default().to_string();
        view! {
            <div class="stack" role="group" aria-label=name.clone()>
                <p><strong>{name.clone()}</strong>" "{role}</p>
                <div class="stack" class:stale=is_stale>{shown}</div>
                <div class="actions">
                    <button type="button" on:click=only>"Use only these"</button>
                    <button
                        type="button"
                        disabled=move || replaced.read().is_empty()
                        on:click=move |_| with_replaced(true)
                    >
                        "Add to the datasets"
                    </button>
                    <button type="button" on:click=move |_| with_replaced(false)>"Remove"</button>
                </div>
            </div>
        }
        .into_any()
    }

    fn read(self, preview: &Preview) -> AnyView {
        let Preview { headings, sheets, reading, problem, usable, items, dropped, notes } = preview;
        let named = |names: &[String]| names.iter().map(|name| (name.clone(), name.clone())).collect::<Vec<_>>();
        let or_none = || [vec![(String::new(), "none".into())], named(headings)].concat();
        let gold_as = serde_json::to_value(reading.gold_as).ok().and_then(|name| name.as_str().map(String::from));
        let choices = (
            (sheets.len() > 1).then(|| {
                self.select("Sheet", named(sheets), &reading.sheet, |mapping, name| {
                    *mapping = ColumnMapping { sheet: Some(name), ..ColumnMapping::default() }
                })
            }),
            self.select("Question", named(headings), &reading.question, |mapping, name| mapping.question = Some(name)),
            self.select("Right answer", or_none(), &reading.gold, |mapping, name| mapping.gold = Some(name)),
            self.select(
                "Given as",
                GOLD_FORMATS.map(|(name, label)| (name.into(), label.into())).into(),
                &gold_as,
                |mapping, name| {
                    mapping.gold_as = serde_json::from_value(name.into()).ok();
                },
            ),
        );
        let options =
            headings.iter().map(|heading| self.option(heading, headings, reading.options.clone().unwrap_or_default()));
        let outcome = match problem {
            Some(problem) => html::span("problem", problem),
            None => {
                let row = |item: &Item| {
                    let options =
                        if item.options.is_empty() { "free answer".into() } else { item.options.join(" · ") };
                    table::texts([
                        item.question.clone(),
                        options,
                        answers::answer_text(item.gold.as_ref(), &item.options),
                    ])
                };
                let left_out = if dropped.is_empty() {
                    String::new()
                } else {
                    format!(", and {} dropped as repeats", dropped.len())
                };
                view! {
                    <p>{format!("{}{left_out}. The first, as they were read:", pluralize(*usable, "question"))}</p>
                    {table::table(
                        "The first questions",
                        table::texts(["Question", "Options", "Right answer"]),
                        items.iter().map(row).collect(),
                    )}
                    {notes.iter().map(|note| html::span("quiet", as_sentence(note))).collect_view()}
                }
                .into_any()
            }
        };
        let columns = (!headings.is_empty() || sheets.len() > 1).then(|| {
            view! {
                <div class="columns">{choices}</div>
                <fieldset class="actions"><legend>"Options"</legend>{options.collect_view()}</fieldset>
            }
        });
        (columns, outcome).into_any()
    }

    fn change(self, change: impl FnOnce(&mut ColumnMapping)) {
        let mut all = datasets(self.form);
        if let Some(entry) = all.iter_mut().find(|entry| self.is(entry))
            && let Some(mut source) = uploaded(entry)
        {
            change(&mut source.reading);
            let name = entry["name"].clone();
            *entry = serde_json::to_value(source).unwrap_or_default();
            entry["name"] = name;
        }
        set_datasets(self.form, all);
    }

    /// A drop-down for one field of the column mapping. Each choice is a value and its label.
    fn select(
        self,
        title: &'static str,
        choices: Vec<(String, String)>,
        chosen: &Option<String>,
        set: fn(&mut ColumnMapping, String),
    ) -> AnyView {
        let is_chosen = |value: &String| chosen.as_ref().is_some_and(|chosen| chosen.eq_ignore_ascii_case(value));
        let unset = choices
            .iter()
            .all(|(value, _)| !is_chosen(value))
            .then(|| view! { <option selected disabled>"not set"</option> });
        let options = choices.iter().map(
            |(value, label)| view! { <option value=value.clone() selected=is_chosen(value)>{label.clone()}</option> },
        );
        let choose = move |event| self.change(|reading| set(reading, event_target_value(&event)));
        view! { <label>{title}<select on:change=choose>{unset}{options.collect_view()}</select></label> }.into_any()
    }

    fn option(self, heading: &String, headings: &[String], chosen: Vec<String>) -> AnyView {
        let is_in = |name: &String| chosen.iter().any(|column| column.eq_ignore_ascii_case(name));
        let toggled: Vec<String> =
            headings.iter().filter(|other| is_in(other) != (*other == heading)).cloned().collect();
        let toggle = move |_| self.change(|reading| reading.options = Some(toggled.clone()));
        view! {
            <label class="check">
                <input type="checkbox" checked=is_in(heading) on:change=toggle />
                <span>{heading.clone()}</span>
            </label>
        }
        .into_any()
    }
}
