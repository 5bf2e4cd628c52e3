//! In the New run form: the user's own files of questions. Each preview is of an entry in the experiment's `datasets`,
//! and each choice in it edits that entry, so what is shown is what will run.

use super::form::Form;
use crate::{
    client::{Call, Client},
    parts::{self, reasoning, table},
};
use domain::{
    Item,
    experiment::custom_dataset::{ColumnMapping, CustomDataset, Location, Preview},
    words::counted,
};
use leptos::{prelude::*, task::spawn_local};
use serde_json::{Value, json};

const GOLD_FORMS: [(&str, &str); 4] = [
    ("label", "a letter or label"),
    ("index-from-0", "an index from 0"),
    ("index-from-1", "an index from 1"),
    ("text", "the option's text"),
];

/// One uploaded file among the experiment's datasets.
#[derive(Clone, Copy)]
struct Upload {
    form: Form,
    path: StoredValue<String>,
}

pub fn view(form: Form) -> AnyView {
    // The datasets that an upload took the place of.
    let replaced = RwSignal::new(Vec::<Value>::new());
    let take = move |source: CustomDataset| {
        let Some(()) = form.text.try_with_untracked(|_| ()) else { return };
        let (mut all, name) = (untrack(|| datasets(form)), source.path.rsplit('/').next());
        if all.iter().all(|entry| uploaded(entry).is_none()) {
            replaced.set(std::mem::take(&mut all));
        }
        // A mended file takes the place of the only one, or else of its namesake.
        let is_alone = all.len() == 1;
        all.retain(|entry| !is_alone && entry["name"].as_str() != name);
        all.push(json!({ "name": name, "path": source.path }));
        set_datasets(form, all);
    };
    let paths = Memo::new(move |_| datasets(form).iter().filter_map(uploaded).map(|own| own.path).collect::<Vec<_>>());
    let previews = move || {
        let one = |path| Upload { form, path: StoredValue::new(path) }.view(replaced);
        paths.get().into_iter().map(one).collect_view()
    };
    let help =
        "CSV, TSV, xlsx, JSON, JSON Lines or Parquet. A path, or hf:owner/name, can be typed among the datasets.";
    (
        parts::file_input("A file of questions", help, "/api/uploads".into(), take),
        view! { <div class="stack" aria-live="polite">{previews}</div> },
    )
        .into_any()
}

fn datasets(form: Form) -> Vec<Value> {
    match form.get("datasets") {
        Value::Array(all) => all,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}

fn set_datasets(form: Form, all: Vec<Value>) {
    form.edit(|draft| draft.set("datasets", &all.into()));
}

/// An entry of `datasets` as a source, if it is an upload.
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
        let preview = RwSignal::new(None::<Result<Preview, String>>);
        Effect::new(move || {
            let (Some(asked), client) = (source.get(), client.get_value()) else { return };
            spawn_local(async move {
                let found = client.call(Call::with("POST", "/api/datasets/preview", &asked)).await;
                if source.try_get_untracked() == Some(Some(asked)) {
                    preview.set(Some(found.map_err(|fault| fault.message)));
                }
            });
        });
        let shown = move || match preview.get() {
            Some(Ok(preview)) => self.read(&preview),
            Some(Err(problem)) => parts::span("problem", parts::sentence(&problem)),
            None => parts::span("quiet", "Reading…"),
        };
        let role = move || match datasets(form).len() {
            ..=1 => "The run uses only these questions.".into(),
            count => format!("The run uses these questions, and {}.", counted(count - 1, "other dataset")),
        };
        let only = move |_| {
            let (own, others): (Vec<_>, Vec<_>) = datasets(form).into_iter().partition(|entry| self.is(entry));
            if !others.is_empty() {
                replaced.set(others);
            }
            set_datasets(form, own);
        };
        // The entries that are in the run already are not added twice.
        let with_replaced = move |keeps_own: bool| {
            let (mut all, mut now) = (replaced.get_untracked(), datasets(form));
            now.retain(|entry| keeps_own || !self.is(entry));
            all.retain(|entry| !now.contains(entry) && !self.is(entry));
            replaced.set(Vec::new());
            set_datasets(form, [all, now].concat());
        };
        let name = self.path.read_value().rsplit('/').next().unwrap_or_default().to_string();
        view! {
            <div class="stack" role="group" aria-label=name.clone()>
                <p><strong>{name.clone()}</strong>" "{role}</p>
                {shown}
                <div class="actions">
                    <button type="button" on:click=only>"Use only these"</button>
                    <button type="button" disabled=move || replaced.read().is_empty() on:click=move |_| with_replaced(true)>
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
                self.select("Sheet", named(sheets), &reading.sheet, |own, name| {
                    *own = ColumnMapping { sheet: Some(name), ..ColumnMapping::default() }
                })
            }),
            self.select("Question", named(headings), &reading.question, |own, name| own.question = Some(name)),
            self.select("Right answer", or_none(), &reading.gold, |own, name| own.gold = Some(name)),
            self.select(
                "Given as",
                GOLD_FORMS.map(|(name, words)| (name.into(), words.into())).into(),
                &gold_as,
                |own, name| {
                    own.gold_as = serde_json::from_value(name.into()).ok();
                },
            ),
        );
        let options =
            headings.iter().map(|heading| self.option(heading, headings, reading.options.clone().unwrap_or_default()));
        let outcome = match problem {
            Some(problem) => parts::span("problem", problem),
            None => {
                let row = |item: &Item| {
                    let options =
                        if item.options.is_empty() { "free answer".into() } else { item.options.join(" · ") };
                    table::texts([
                        item.question.clone(),
                        options,
                        reasoning::answer_text(item.gold.as_ref(), &item.options),
                    ])
                };
                let left_out = if dropped.is_empty() {
                    String::new()
                } else {
                    format!(", and {} dropped as repeats", dropped.len())
                };
                view! {
                    <p>{format!("{}{left_out}. The first, as they were read:", counted(*usable, "question"))}</p>
                    {table::table("The first questions", table::texts(["Question", "Options", "Right answer"]), items.iter().map(row).collect())}
                    {notes.iter().map(|note| parts::span("quiet", parts::sentence(note))).collect_view()}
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

    /// Each choice is a value and its words.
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
            |(value, words)| view! { <option value=value.clone() selected=is_chosen(value)>{words.clone()}</option> },
        );
        let choose = move |event| self.change(|reading| set(reading, event_target_value(&event)));
        view! { <label>{title}<select on:change=choose>{unset}{options.collect_view()}</select></label> }.into_any()
    }

    fn option(self, heading: &String, headings: &[String], chosen: Vec<String>) -> AnyView {
        let is_in = |name: &String| chosen.iter().any(|own| own.eq_ignore_ascii_case(name));
        let toggled: Vec<String> =
            headings.iter().filter(|other| is_in(other) != (*other == heading)).cloned().collect();
        let toggle = move |_| self.change(|reading| reading.options = Some(toggled.clone()));
        view! { <label class="check"><input type="checkbox" checked=is_in(heading) on:change=toggle /><span>{heading.clone()}</span></label> }.into_any()
    }
}
