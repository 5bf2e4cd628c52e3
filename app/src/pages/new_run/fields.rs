//! The New run form's inputs. Each reads one key from the TOML and writes it back, leaving the rest of the text as it
//! was typed.

use super::{draft::Draft, values};
use crate::{components::html, state::Drafts};
use domain::{
    api::views::DraftProblem,
    experiment::catalogue::{SettingInfo, SettingKind},
    humanize::as_sentence,
};
use leptos::prelude::*;
use serde_json::Value;

/// The TOML text that all of the form's fields read and edit.
#[derive(Clone, Copy)]
pub struct FormState {
    pub text: Memo<String>,
    /// What the server found wrong with the text, if anything.
    pub problem: Signal<Option<DraftProblem>>,
    /// The parsed text, or `None` while the text is not valid TOML.
    draft: Memo<Option<Draft>>,
    /// Where edits are kept, so that they survive leaving the page.
    drafts: Drafts,
    key: StoredValue<String>,
}

impl FormState {
    /// A form on the draft that is kept under `key`. Until the user edits it, that is `start`.
    pub fn new(drafts: Drafts, key: String, start: String, problem: Signal<Option<DraftProblem>>) -> Self {
        let key = StoredValue::new(key);
        let text = Memo::new(move |_| drafts.get(&key.read_value()).unwrap_or_else(|| start.clone()));
        Self { text, problem, draft: Memo::new(move |_| Draft::parse(&text.read())), drafts, key }
    }

    pub fn set_text(self, text: String) {
        self.drafts.set(&self.key.read_value(), text);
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
            self.set_text(draft.to_string());
        }
    }

    fn is_at_fault(self, key: &str) -> bool {
        self.problem.read().as_ref().is_some_and(|problem| problem.key.as_deref() == Some(key))
    }

    /// The server's message, if it is about the setting `key`.
    pub fn problem_at(self, key: &str) -> AnyView {
        let key = key.to_string();
        let shown = move || {
            let message = self.problem.get().filter(|_| self.is_at_fault(&key))?.message;
            // Beside its field, a message need not begin with a line of the file.
            let located = message.split_once(": ").filter(|(place, _)| place.contains(", line "));
            Some(as_sentence(located.map_or(&message, |(_, problem)| problem)))
        };
        view! { <span class="problem small">{shown}</span> }.into_any()
    }

    /// A text input that writes to the TOML on every keystroke. It shows the text as typed until it loses focus, and is
    /// marked while the server's problem is about `key`.
    pub fn input(
        self,
        [title, key, help]: [&str; 3],
        kind: SettingKind,
        value: Signal<Value>,
        write: Box<dyn Fn(Value) + Send>,
    ) -> AnyView {
        let typed = RwSignal::new(None::<String>);
        let text = move || typed.get().unwrap_or_else(|| values::display(&value.read(), kind));
        let on_input = move |event| {
            let current = event_target_value(&event);
            write(values::parse(&current, kind));
            typed.set(Some(current));
        };
        let (problem, key) = (self.problem_at(key), key.to_string());
        let is_invalid = move || self.is_at_fault(&key).then_some("true");
        view! {
            <div>
                <label>
                    {title.to_string()}
                    <input
                        value=untrack(text)
                        prop:value=text
                        aria-invalid=is_invalid
                        on:input=on_input
                        on:blur=move |_| typed.set(None)
                    />
                    <small>{help.to_string()}</small>
                </label>
                {problem}
            </div>
        }
        .into_any()
    }

    /// A text input for one key of the experiment.
    pub fn field(self, title: &str, key: &str, kind: SettingKind, help: &str) -> AnyView {
        self.field_with_default(title, key, kind, help, Value::Null)
    }

    fn value_or(self, key: &str, default: Value) -> Signal<Value> {
        let key = key.to_string();
        Signal::derive(move || Some(self.get(&key)).filter(|value| !value.is_null()).unwrap_or(default.clone()))
    }

    fn field_with_default(self, title: &str, key: &str, kind: SettingKind, help: &str, default: Value) -> AnyView {
        let (value, path) = (self.value_or(key, default), key.to_string());
        // The input shows a TOML table, such as a remote model's, by its name alone. If the user leaves that name
        // unchanged, we write back the whole table, so that its settings are not lost.
        let restored = move |typed: Value| {
            let before = value.get_untracked();
            let tables = before.as_array().map_or(std::slice::from_ref(&before), Vec::as_slice);
            let is_named = |table: &&Value| table.is_object() && typed == values::display(table, SettingKind::Text);
            tables.iter().find(is_named).cloned().unwrap_or(typed)
        };
        let write = move |typed| {
            let typed = if let Value::Array(names) = typed {
                names.into_iter().map(restored).collect()
            } else {
                restored(typed)
            };
            self.edit(|draft| draft.set(&path, &typed));
        };
        self.input([title, key, help], kind, value, Box::new(write))
    }

    pub fn has(self, key: &str, name: &str) -> bool {
        self.get(key).as_array().is_some_and(|names| names.iter().any(|other| other == name))
    }

    /// A checkbox that says whether the list at `key` contains `name`.
    pub fn list_checkbox(self, key: &'static str, name: &str, title: &str, help: &str) -> AnyView {
        let name = StoredValue::new(name.to_string());
        let is_in = Signal::derive(move || self.has(key, &name.read_value()));
        checkbox(title, help, is_in, Box::new(move || self.edit(|draft| draft.toggle(key, &name.read_value()))))
    }

    /// The fields for the settings of the TOML table `table`.
    pub fn settings<'a>(self, table: &str, settings: impl IntoIterator<Item = &'a SettingInfo>) -> Vec<AnyView> {
        settings.into_iter().map(|setting| self.setting(&format!("{table}.{}", setting.name), setting)).collect()
    }

    /// The field that suits one setting: a drop-down, checkboxes or a text input.
    pub fn setting(self, key: &str, SettingInfo { name, meaning, default, kind, choices }: &SettingInfo) -> AnyView {
        let (value, path) = (self.value_or(key, default.clone()), StoredValue::new(key.to_string()));
        let name = as_sentence(&name.replace('_', " ")).trim_end_matches('.').to_string();
        let write = move |value: Value| self.edit(|draft| draft.set(&path.read_value(), &value));
        let choices = if *kind == SettingKind::Flag { vec!["true".into(), "false".into()] } else { choices.clone() };
        match kind {
            SettingKind::Names if !choices.is_empty() => {
                let chosen = move || match value.get() {
                    Value::Array(names) => names,
                    Value::Null => Vec::new(),
                    one => vec![one],
                };
                let one = |choice: &String| {
                    let name = StoredValue::new(Value::from(&**choice));
                    let is_in = Signal::derive(move || chosen().contains(&name.read_value()));
                    let toggle = move || {
                        let others = untrack(chosen).into_iter().filter(|other| *other != *name.read_value());
                        write(others.chain((!is_in.get_untracked()).then(|| name.get_value())).collect());
                    };
                    checkbox(choice, "", is_in, Box::new(toggle))
                };
                let boxes = html::div("actions links", choices.iter().map(one).collect_view());
                view! {
                    <fieldset class="choices">
                        <legend>{name.clone()}</legend>
                        {boxes}
                        <small>{meaning.clone()}</small>
                        {self.problem_at(key)}
                    </fieldset>
                }
                .into_any()
            }
            SettingKind::Text | SettingKind::Flag if !choices.is_empty() => {
                let (kind, shown) = (*kind, move || values::display(&value.read(), SettingKind::Names));
                // The file may hold a value that is none of the choices, such as a list or nothing.
                let options = move || {
                    let other = Some(shown()).filter(|shown| !choices.contains(shown));
                    let option = |choice: String| {
                        let is_chosen = choice == shown();
                        view! { <option selected=is_chosen prop:selected=is_chosen>{choice}</option> }
                    };
                    other.into_iter().chain(choices.clone()).map(option).collect_view()
                };
                let choose = move |event| write(values::parse(&event_target_value(&event), kind));
                view! {
                    <div>
                        <label>{name.clone()}<select on:change=choose>{options}</select><small>{meaning.clone()}</small></label>
                        {self.problem_at(key)}
                    </div>
                }
                .into_any()
            }
            _ => self.field_with_default(&name, key, *kind, meaning, default.clone()),
        }
    }
}

fn checkbox(title: &str, help: &str, is_checked: Signal<bool>, toggle: Box<dyn Fn() + Send>) -> AnyView {
    view! {
        <label class="check">
            <input
                type="checkbox"
                checked=is_checked.get_untracked()
                prop:checked=is_checked
                on:change=move |_| toggle()
            />
            <span>{title.to_string()}<small>{help.to_string()}</small></span>
        </label>
    }
    .into_any()
}
