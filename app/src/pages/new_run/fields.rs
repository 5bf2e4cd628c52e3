//! The New run form's inputs. Each reads one key from the TOML and writes it back, leaving the rest of the text as it
//! was typed.

use super::draft::Draft;
use domain::experiment::catalogue::TestInfo;
use leptos::prelude::*;
use serde_json::Value;

/// The TOML text that all of the form's fields read and edit.
#[derive(Clone, Copy)]
pub struct FormState {
    pub text: RwSignal<String>,
    /// The parsed text, or `None` while the text is not valid TOML.
    draft: Memo<Option<Draft>>,
}

/// How a field's text is converted to a TOML value.
#[derive(Clone, Copy)]
pub enum FieldKind {
    Text,
    Number,
    Numbers,
    Names,
}

impl FieldKind {
    /// Parses a field's text. An invalid number is kept as a string, so that the server's validation reports it.
    fn parse(self, typed: &str) -> Value {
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

/// The text that a field shows for a value.
fn display_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().map(display_text).collect::<Vec<_>>().join(", "),
        Value::Object(table) => {
            ["label", "name", "path"].iter().find_map(|key| table.get(*key)).map_or("…".into(), display_text)
        }
        other => other.to_string(),
    }
}

impl FormState {
    pub fn new(text: RwSignal<String>) -> Self {
        Self { text, draft: Memo::new(move |_| Draft::parse(&text.read())) }
    }

    pub fn is_valid_toml(self) -> bool {
        self.draft.read().is_some()
    }

    pub fn get(self, key: &str) -> Value {
        self.draft.read().as_ref().map_or(Value::Null, |draft| draft.get(key))
    }

    pub fn edit(self, change: impl FnOnce(&mut Draft)) {
        if let Some(mut draft) = self.draft.get_untracked() {
            change(&mut draft);
            self.text.set(draft.to_string());
        }
    }

    /// A text input that writes to the TOML on every keystroke. It shows the text as typed until it loses focus.
    fn input(
        self,
        title: &str,
        help: &str,
        kind: FieldKind,
        value: Signal<Value>,
        write: impl Fn(Value) + Send + 'static,
    ) -> AnyView {
        let typed = RwSignal::new(None::<String>);
        let text = move || match typed.get() {
            Some(typed) => typed,
            None => display_text(&value.read()),
        };
        let on_input = move |event| {
            let current = event_target_value(&event);
            write(kind.parse(&current));
            typed.set(Some(current));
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
        self.input(title, help, FieldKind::Text, value, write)
    }

    /// A text input for one key of the experiment.
    pub fn field(self, title: &str, key: &'static str, kind: FieldKind, help: &str) -> AnyView {
        // The input shows a TOML table, such as a remote model's, by its name alone. If the user leaves that name
        // unchanged, we write back the whole table, so that its settings are not lost.
        let restored = move |typed: Value| {
            let before = self.get(key);
            let tables = before.as_array().map_or(std::slice::from_ref(&before), Vec::as_slice);
            tables.iter().find(|table| table.is_object() && typed == display_text(table)).cloned().unwrap_or(typed)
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

    /// A checkbox that says whether the list at `key` contains `name`.
    pub fn list_checkbox(self, key: &'static str, name: &str, title: &str, help: &str) -> AnyView {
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

    /// A test's checkbox, and a field for each setting that the test declares.
    pub fn test_fields(self, test: &TestInfo) -> AnyView {
        let settings = test.settings.iter().filter(|setting| !setting.default.is_object()).map(|setting| {
            let (key, default) = (format!("{}.{}", test.name, setting.name), setting.default.clone());
            let kind = match &default {
                Value::Array(values) if values.iter().any(Value::is_number) => FieldKind::Numbers,
                Value::Array(_) => FieldKind::Names,
                _ => FieldKind::Number,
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
            {self.list_checkbox("tests", &test.name, &test.title, &test.summary)}
            <div class="settings" hidden=move || !self.has("tests", &name)>{settings.collect_view()}</div>
        }
        .into_any()
    }

    pub fn readout_select(self) -> AnyView {
        const KEY: &str = "generation.readout";
        let choose = move |event| self.edit(|draft| draft.set(KEY, &event_target_value(&event).into()));
        view! {
            <label>
                "Read the answer by"
                <select prop:value=move || display_text(&self.get(KEY)) on:change=choose>
                    <option value="letter">"the option's letter"</option>
                    <option value="text">"the option's own words"</option>
                </select>
                <small>"Letters are the papers' way. Words suit a model too small to map an answer to a letter."</small>
            </label>
        }
        .into_any()
    }

    pub fn worked_examples(self) -> AnyView {
        let value = Signal::derive(move || self.draft.read().as_ref().map_or(Value::Null, Draft::worked_examples));
        let help = "Each number, such as 1, 3, adds a condition beside the baseline. Other examples, fine-tuning and \
            steering are set in the file; the Tanneru presets show how.";
        self.input("Worked examples", help, FieldKind::Number, value, move |counts| {
            self.edit(|draft| draft.set_worked_examples(&counts))
        })
    }
}
