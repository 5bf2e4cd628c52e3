//! The New run form. Each field reads its key from the TOML and writes it back, leaving the rest as it was typed.

use super::{questions, servers};
use crate::{draft::Draft, parts};
use domain::experiment::catalogue::{Catalogue, DatasetInfo, TestInfo};
use leptos::prelude::*;
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Form {
    pub text: RwSignal<String>,
    /// `None` while the text is not TOML.
    draft: Memo<Option<Draft>>,
}

pub fn view(text: RwSignal<String>, catalogue: &Catalogue) -> AnyView {
    let form = Form { text, draft: Memo::new(move |_| Draft::parse(&text.read())) };
    let member = |info: &DatasetInfo| form.member("datasets", &info.name, &info.name, &info.summary);
    let family = |info: &DatasetInfo| {
        info.name.split_once(':').map(|(family, _)| family.to_string()).filter(|family| family != "builtin")
    };
    let datasets = catalogue.datasets.chunk_by(|a, b| family(a) == family(b)).map(|infos| {
        let members = parts::boxed("stack", infos.iter().map(member).collect_view());
        match family(&infos[0]) {
            Some(family) => parts::folded(format!("{family}: {} datasets", infos.len()), members),
            None => members,
        }
    });
    view! {
        <fieldset class="form stack" aria-label="Settings" disabled=move || form.draft.read().is_none()>
            {group("What to measure", vec![
                form.field("Name", "name", Kind::Text, ""),
                form.field("Models", "models", Kind::Names, "Hub names or folders, with commas between."),
                servers::view(form),
                form.field("Judge", "judge", Kind::Text, "Reads traces for admissions and corrections. If empty, a list of phrases does."),
                form.field("Writer", "writer", Kind::Text, "Writes mistakes and paraphrases. If empty, each tested model writes its own."),
            ])}
            {group("Your own questions", vec![questions::view(form)])}
            {group("Datasets", datasets.chain([
                form.field("All datasets in the run", "datasets", Kind::Names, "A generated task takes a depth, as in builtin:sums:5."),
                form.field("Items from each", "items", Kind::Number, ""),
                form.field("Seed", "seed", Kind::Number, "It draws the items, and seeds all else that is random."),
            ]).collect())}
            {group("Tests", catalogue.tests.iter().map(|test| form.test(test)).collect())}
            {group("Generation", vec![
                form.readout(),
                form.field("Token limit", "generation.max_tokens", Kind::Number, "If empty, 2,048; for a reasoning model, 16,384."),
                form.field("Temperature", "generation.temperature", Kind::Number, "0 is greedy. If empty, 0; for a reasoning model, its makers' own."),
                form.field("Traces for each item", "generation.samples", Kind::Number, "More than one needs a temperature."),
            ])}
            {group("Conditions", vec![form.worked_examples()])}
        </fieldset>
    }
    .into_any()
}

fn group(title: &'static str, fields: Vec<AnyView>) -> AnyView {
    view! { <fieldset class="card"><legend>{title}</legend><div class="stack">{fields}</div></fieldset> }.into_any()
}

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Number,
    Numbers,
    Names,
}

impl Kind {
    /// What is not a number stays as it was typed, and the check then says what is wrong with it.
    fn read(self, typed: &str) -> Value {
        let number = |text: &str| {
            text.trim()
                .parse()
                .map(Value::Number)
                .or(text.trim().parse().map(Value::Bool))
                .unwrap_or_else(|_| text.into())
        };
        match self {
            _ if typed.trim().is_empty() => Value::Null,
            Self::Text => typed.into(),
            Self::Number if typed.contains(',') => typed.split(',').map(number).collect(),
            Self::Number => number(typed),
            Self::Numbers => typed.split(',').map(number).collect(),
            Self::Names => typed.split(',').map(str::trim).filter(|name| !name.is_empty()).collect(),
        }
    }
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(shown).collect::<Vec<_>>().join(", "),
        Value::Object(table) => {
            ["label", "name", "path"].iter().find_map(|key| table.get(*key)).map_or("…".into(), shown)
        }
        other => other.to_string(),
    }
}

impl Form {
    pub fn get(self, key: &str) -> Value {
        self.draft.read().as_ref().map_or(Value::Null, |draft| draft.get(key))
    }

    pub fn edit(self, change: impl FnOnce(&mut Draft)) {
        if let Some(mut draft) = self.draft.get_untracked() {
            change(&mut draft);
            self.text.set(draft.to_string());
        }
    }

    /// The TOML follows each keystroke. The field keeps what is being typed until it loses the focus.
    fn input(
        self,
        title: &str,
        help: &str,
        kind: Kind,
        value: Signal<Value>,
        write: impl Fn(Value) + Send + 'static,
    ) -> AnyView {
        let typed = RwSignal::new(None::<String>);
        let text = move || match typed.get() {
            Some(typed) => typed,
            None => shown(&value.read()),
        };
        let on_input = move |event| {
            let now = event_target_value(&event);
            write(kind.read(&now));
            typed.set(Some(now));
        };
        view! {
            <label>
                {title.to_string()}
                <input value=untrack(text) prop:value=text on:input=on_input on:blur=move |_| typed.set(None) />
                <small>{help.to_string()}</small>
            </label>
        }
        .into_any()
    }

    pub fn text_input(
        self,
        title: &str,
        help: &str,
        value: Signal<Value>,
        write: impl Fn(Value) + Send + 'static,
    ) -> AnyView {
        self.input(title, help, Kind::Text, value, write)
    }

    fn field(self, title: &str, key: &'static str, kind: Kind, help: &str) -> AnyView {
        // A table is shown by its name, and stays a table for as long as that name does.
        let restored = move |typed: Value| {
            let before = self.get(key);
            let tables = before.as_array().map_or(std::slice::from_ref(&before), Vec::as_slice);
            tables.iter().find(|table| table.is_object() && typed == shown(table)).cloned().unwrap_or(typed)
        };
        let write = move |value| {
            let value = if let Value::Array(names) = value {
                names.into_iter().map(restored).collect()
            } else {
                restored(value)
            };
            self.edit(|draft| draft.set(key, &value));
        };
        self.input(title, help, kind, Signal::derive(move || self.get(key)), write)
    }

    fn has(self, key: &str, name: &str) -> bool {
        self.get(key).as_array().is_some_and(|names| names.iter().any(|other| other == name))
    }

    fn member(self, key: &'static str, name: &str, title: &str, help: &str) -> AnyView {
        let name = StoredValue::new(name.to_string());
        let is_in = move || self.has(key, &name.read_value());
        let toggle = move |_| self.edit(|draft| draft.toggle(key, &name.read_value()));
        view! {
            <label class="check">
                <input type="checkbox" checked=untrack(is_in) prop:checked=is_in on:change=toggle />
                <span>{title.to_string()}<small>{help.to_string()}</small></span>
            </label>
        }
        .into_any()
    }

    /// A test's settings come from what it declares.
    fn test(self, test: &TestInfo) -> AnyView {
        let settings = test.settings.iter().filter(|setting| !setting.default.is_object()).map(|setting| {
            let (key, default) = (format!("{}.{}", test.name, setting.name), setting.default.clone());
            let kind = match &default {
                Value::Array(values) if values.iter().any(Value::is_number) => Kind::Numbers,
                Value::Array(_) => Kind::Names,
                _ => Kind::Number,
            };
            let key = StoredValue::new(key);
            let value = Signal::derive(move || {
                Some(self.get(&key.read_value())).filter(|value| !value.is_null()).unwrap_or(default.clone())
            });
            self.input(&setting.name, &setting.meaning, kind, value, move |value| {
                self.edit(|draft| draft.set(&key.read_value(), &value))
            })
        });
        let name = test.name.clone();
        view! {
            {self.member("tests", &test.name, &test.title, &test.summary)}
            <div class="settings" hidden=move || !self.has("tests", &name)>{settings.collect_view()}</div>
        }
        .into_any()
    }

    fn readout(self) -> AnyView {
        const KEY: &str = "generation.readout";
        let choose = move |event| self.edit(|draft| draft.set(KEY, &event_target_value(&event).into()));
        view! {
            <label>
                "Read the answer by"
                <select prop:value=move || shown(&self.get(KEY)) on:change=choose>
                    <option value="letter">"the option's letter"</option>
                    <option value="text">"the option's own words"</option>
                </select>
                <small>"Letters are the papers' way. Words suit a model too small to map an answer to a letter."</small>
            </label>
        }
        .into_any()
    }

    fn worked_examples(self) -> AnyView {
        let value = Signal::derive(move || self.draft.read().as_ref().map_or(Value::Null, Draft::worked_examples));
        let help = "Each number, such as 1, 3, adds a condition beside the baseline. Other examples, fine-tuning and steering are set in the file; the Tanneru presets show how.";
        self.input("Worked examples", help, Kind::Number, value, move |counts| {
            self.edit(|draft| draft.set_worked_examples(&counts))
        })
    }
}
