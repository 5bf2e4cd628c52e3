//! In the New run form: a file of the user's own questions, shown as it was read before it is used.

use super::form::Form;
use crate::{
    client::{Call, Client},
    parts::{self, reasoning, table},
};
use domain::{
    Item,
    reading::{Preview, Reading, Source},
    words::counted,
};
use leptos::{prelude::*, task::spawn_local};
use serde_json::Value;

const GOLD_FORMS: [(&str, &str); 4] = [
    ("label", "a letter or label"),
    ("index-from-0", "an index from 0"),
    ("index-from-1", "an index from 1"),
    ("text", "the option's text"),
];

#[derive(Clone, Copy)]
struct Upload {
    /// With what the user has chosen. The rest is detected.
    source: RwSignal<Option<Source>>,
    preview: RwSignal<Option<Result<Preview, String>>>,
}

pub fn view(form: Form) -> AnyView {
    let (own, client) = (
        Upload { source: RwSignal::new(None), preview: RwSignal::new(None) },
        StoredValue::new(expect_context::<Client>()),
    );
    Effect::new(move || {
        let Some(source) = own.source.get() else { return };
        let client = client.get_value();
        spawn_local(async move {
            let found = client.call(Call::with("POST", "/api/datasets/preview", &source)).await;
            if own.source.try_get_untracked() == Some(Some(source)) {
                own.preview.set(Some(found.map_err(|fault| fault.message)));
            }
        });
    });

    let help =
        "CSV, TSV, xlsx, JSON, JSON Lines or Parquet. A path, or hf:owner/name, can be typed among the datasets.";
    let shown = move || match (own.source.get(), own.preview.get()) {
        (_, Some(Err(problem))) => parts::span("problem", parts::sentence(&problem)),
        (Some(source), Some(Ok(preview))) => own.read(form, &source, &preview),
        (Some(_), None) => parts::span("quiet", "Reading…"),
        (None, _) => ().into_any(),
    };
    (
        parts::file_input("A file of questions", help, "/api/uploads".into(), move |source| {
            drop(own.source.try_set(Some(source)))
        }),
        view! { <div class="stack" aria-live="polite">{shown}</div> },
    )
        .into_any()
}

impl Upload {
    fn read(self, form: Form, source: &Source, preview: &Preview) -> AnyView {
        let Preview { headings, sheets, reading, problem, usable, items, dropped, notes } = preview;
        let named = |names: &[String]| names.iter().map(|name| (name.clone(), name.clone())).collect::<Vec<_>>();
        let or_none = || [vec![(String::new(), "none".into())], named(headings)].concat();
        let gold_as = serde_json::to_value(reading.gold_as).ok().and_then(|name| name.as_str().map(String::from));
        let choices = (
            (sheets.len() > 1).then(|| {
                self.select("Sheet", named(sheets), &reading.sheet, |own, name| {
                    *own = Reading { sheet: Some(name), ..Reading::default() }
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
        let mut entry = serde_json::to_value(source).unwrap_or_default();
        entry["name"] = source.path.rsplit('/').next().into();
        let entry = StoredValue::new(entry);
        let take = move |keeps_others: bool| {
            let mut all = form.get("datasets").as_array().cloned().filter(|_| keeps_others).unwrap_or_default();
            all.retain(|other| other.get("name") != entry.read_value().get("name"));
            form.edit(|draft| draft.set("datasets", &Value::from([all, vec![entry.get_value()]].concat())));
        };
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
                    <div class="actions">
                        <button type="button" on:click=move |_| take(false)>"Use only these"</button>
                        <button type="button" on:click=move |_| take(true)>"Add to the datasets"</button>
                    </div>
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

    fn change(self, change: impl FnOnce(&mut Reading)) {
        self.source
            .update(|source| source.iter_mut().next().map(|source| change(&mut source.reading)).unwrap_or_default());
    }

    /// Each choice is a value and its words.
    fn select(
        self,
        title: &'static str,
        choices: Vec<(String, String)>,
        chosen: &Option<String>,
        set: fn(&mut Reading, String),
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
