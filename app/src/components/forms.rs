//! Forms. Every form keeps what was typed until it is sent, shows its own error, and marks the field at fault.

use super::html;
use crate::{
    client::{ApiError, ApiRequest},
    state::{AppState, Failure},
};
use domain::{
    api::people::{CredentialRequest, UserRole},
    humanize::as_sentence,
};
use futures::{FutureExt, future::LocalBoxFuture};
use leptos::{ev::SubmitEvent, prelude::*, tachys::view::keyed::keyed, wasm_bindgen::JsCast, web_sys::FormData};
use serde::de::DeserializeOwned;
use std::sync::Arc;

/// A form, known by a key that says what it is for. Its fields' drafts are stored under that key.
#[derive(Clone)]
pub struct Form {
    state: AppState,
    key: String,
    is_continued: bool,
    is_kept: bool,
}

/// A text field. Build one with [`Form::field`].
pub struct Field {
    state: AppState,
    key: String,
    label: String,
    name: &'static str,
    initial: String,
    help: &'static str,
    is_required: bool,
    max_length: usize,
    rows: usize,
    list: Option<&'static str>,
}

/// A form as it was when the user submitted it.
pub struct Submission {
    form: Form,
    data: Option<FormData>,
}

impl Form {
    pub fn new(state: AppState, key: &str) -> Self {
        Self { state, key: format!("{key}|"), is_continued: false, is_kept: false }
    }

    /// For a form that is used again and again. What is typed while one text is being sent becomes the next draft.
    pub fn continued(self) -> Self {
        Self { is_continued: true, ..self }
    }

    /// For a form that is sent again with small changes. What was typed stays after it is sent.
    pub fn kept(self) -> Self {
        Self { is_kept: true, ..self }
    }

    /// What has been typed or chosen in a field. It is empty until the user changes the field.
    pub fn draft(&self, name: &str) -> String {
        self.state.drafts.get(&format!("{}{name}", self.key)).unwrap_or_default()
    }

    /// A drop-down whose choice is kept as a draft. Each choice is a value and its label, and the first is the default.
    pub fn select(&self, label: &'static str, name: &'static str, choices: Vec<(String, String)>) -> AnyView {
        let (drafts, key) = (self.state.drafts, StoredValue::new(format!("{}{name}", self.key)));
        let option = |(value, text): (String, String)| {
            let own = Some(value.clone());
            view! { <option value=value prop:selected=move || drafts.get(&key.read_value()) == own>{text}</option> }
        };
        let choose = move |event| drafts.set(&key.read_value(), event_target_value(&event));
        let options = choices.into_iter().map(option).collect_view();
        view! { <label>{label}<select name=name on:change=choose>{options}</select></label> }.into_any()
    }

    /// A required field of one line, which is empty at first.
    pub fn field(&self, label: impl Into<String>, name: &'static str) -> Field {
        let (state, key, label, initial) = (self.state, format!("{}{name}", self.key), label.into(), String::new());
        Field { state, key, label, name, initial, help: "", is_required: true, max_length: 200, rows: 0, list: None }
    }

    pub fn checkbox(&self, label: &'static str, name: &'static str) -> AnyView {
        let (drafts, key) = (self.state.drafts, format!("{}{name}", self.key));
        let is_checked = {
            let key = key.clone();
            move || drafts.get(&key).is_some()
        };
        let toggle =
            move |event| if event_target_checked(&event) { drafts.set(&key, "on".into()) } else { drafts.remove(&key) };
        view! {
            <label class="check pick">
                <input type="checkbox" name=name prop:checked=is_checked on:change=toggle />
                {label}
            </label>
        }
        .into_any()
    }

    pub fn has_draft(&self) -> bool {
        !untrack(|| self.state.drafts.under(&self.key)).is_empty()
    }

    /// The `<form>` element around `body`, followed by the error of its last submission.
    pub fn view(
        &self,
        class: &'static str,
        body: impl IntoAny,
        submit: impl Fn(Submission) + Send + 'static,
    ) -> AnyView {
        self.boxed_view(class, body.into_any(), Box::new(submit))
    }

    fn boxed_view(&self, class: &'static str, body: AnyView, submit: Box<dyn Fn(Submission) + Send>) -> AnyView {
        let (form, state, key) = (self.clone(), self.state, self.key.clone());
        let on_submit = move |event: SubmitEvent| {
            event.prevent_default();
            let data = event.target().and_then(|target| FormData::new_with_form(target.unchecked_ref()).ok());
            submit(Submission { form: form.clone(), data });
        };
        let problem = move || {
            let failure = state.failure.get()?;
            failure.field?.starts_with(&key).then(|| html::span("problem", as_sentence(&failure.error.message)))
        };
        let problem = view! { <div class="form-error" aria-live="assertive">{problem}</div> };
        view! { <form class=class on:submit=on_submit>{body}{problem}</form> }.into_any()
    }
}

impl Field {
    pub fn initial(self, text: &str) -> Self {
        Self { initial: text.into(), ..self }
    }

    pub fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub fn optional(self) -> Self {
        Self { is_required: false, ..self }
    }

    pub fn max_length(self, max_length: usize) -> Self {
        Self { max_length, ..self }
    }

    /// Suggests the options of the `<datalist>` with this id.
    pub fn suggesting(self, list: &'static str) -> Self {
        Self { list: Some(list), ..self }
    }

    /// Makes the field a text area. The server limits its length, because a browser would silently cut pasted text.
    pub fn rows(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    pub fn view(self) -> AnyView {
        let Self { state, key, label, name, initial, help, is_required, max_length, rows, list } = self;
        let is_invalid = {
            let key = Some(key.clone());
            // A lost connection or an expired sign-in is not the field's fault.
            let is_blamed =
                move |failure: &Failure| failure.field == key && [400, 403, 409].contains(&failure.error.status);
            move || state.failure.read().as_ref().is_some_and(&is_blamed).then_some("true")
        };
        let value = {
            let (key, initial) = (key.clone(), initial.clone());
            move || state.drafts.get(&key).unwrap_or_else(|| initial.clone())
        };
        let first = initial.clone();
        let on_input = move |event| {
            let text = event_target_value(&event);
            if text == initial {
                state.drafts.remove(&key)
            } else {
                state.drafts.set(&key, text)
            }
            if state.failure.read_untracked().as_ref().is_some_and(|failure| failure.field.as_ref() == Some(&key)) {
                state.failure.set(None);
            }
        };
        let control = match rows {
            0 => view! {
                <input
                    name=name
                    required=is_required
                    maxlength=max_length.to_string()
                    list=list
                    value=first
                    prop:value=value
                    aria-invalid=is_invalid
                    on:input=on_input
                />
            }
            .into_any(),
            _ => view! {
                <textarea
                    name=name
                    required=is_required
                    rows=rows.to_string()
                    prop:value=value
                    aria-invalid=is_invalid
                    on:input=on_input
                ></textarea>
            }
            .into_any(),
        };
        view! { <label>{label}{control}{(!help.is_empty()).then(|| view! { <small>{help}</small> })}</label> }
            .into_any()
    }
}

impl Submission {
    pub fn get(&self, name: &str) -> String {
        self.data.as_ref().and_then(|data| data.get(name).as_string()).unwrap_or_default()
    }

    /// Sends one request. If it is refused, the field `at_fault` is marked.
    pub fn send<T: DeserializeOwned>(self, at_fault: &'static str, call: ApiRequest, then: impl FnOnce(T) + 'static) {
        let client = self.form.state.client.get_value();
        self.act(async move { client.call(call).await.map(then).map_err(|error| (at_fault, error)) }.boxed_local());
    }

    /// Carries out the form's action, whose error names the field at fault. The drafts are forgotten only on success.
    pub fn act(self, action: LocalBoxFuture<'static, Result<(), (&'static str, ApiError)>>) {
        let Form { state, key, is_continued, is_kept } = self.form;
        let sent = if is_kept { Vec::new() } else { untrack(|| state.drafts.under(&key)) };
        let acting = async move {
            action.await.map_err(|(name, error)| Failure { error, field: Some(format!("{key}{name}")) })?;
            for (key, sent) in sent {
                let typed = untrack(|| state.drafts.get(&key)).unwrap_or_default();
                match typed.strip_prefix(&sent).map_or(&*typed, str::trim_start) {
                    rest if is_continued && !rest.is_empty() => state.drafts.set(&key, rest.into()),
                    _ => state.drafts.remove(&key),
                }
            }
            Ok(())
        };
        state.act(acting.boxed_local());
    }

    /// The role that was chosen in a [`role_select`].
    pub fn role(&self) -> UserRole {
        UserRole::ALL.into_iter().find(|role| role.name() == self.get("role")).unwrap_or_default()
    }

    /// The `label` and `days` fields of a form that creates a share link or a token.
    pub fn credential_request(&self) -> CredentialRequest {
        CredentialRequest { label: self.get("label"), days: self.get("days").parse().ok(), ..Default::default() }
    }
}

pub fn submit_button(class: &'static str, label: impl Into<String>) -> AnyView {
    view! { <button class=class>{label.into()}</button> }.into_any()
}

/// A view that is rebuilt only when `key` changes, so that reloading the page's data leaves its elements as they are.
pub fn keyed_view(key: String, view: impl Fn(String) -> AnyView + Send + Sync + 'static) -> AnyView {
    boxed_keyed_view(key, Arc::new(view))
}

fn boxed_keyed_view(key: String, view: Arc<dyn Fn(String) -> AnyView + Send + Sync>) -> AnyView {
    keyed(vec![key], String::clone, move |_, key| (|_| (), view(key))).into_any()
}

/// A search box that holds `words`. Submitting it goes to the address that `href` gives for the new words.
pub fn search(
    label: &'static str,
    hint: &'static str,
    words: &str,
    href: impl Fn(String) -> String + Send + 'static,
) -> AnyView {
    let state = AppState::get();
    let field = keyed_view(words.into(), move |words| {
        view! { <input type="search" name="q" value=words aria-label=label placeholder=hint /> }.into_any()
    });
    let options = || leptos_router::NavigateOptions { scroll: false, ..Default::default() };
    let submit = move |form: Submission| state.go_with(&href(form.get("q").trim().into()), options());
    let form = Form::new(state, "search").view("search", (field, submit_button("", "Search")), submit);
    view! { <div role="search">{form}</div> }.into_any()
}

/// A drop-down. Each choice is a value and its label.
pub fn select(
    label: &'static str,
    name: &'static str,
    choices: &[(&'static str, &'static str)],
    chosen: &str,
) -> AnyView {
    let option = |&(value, text): &(&'static str, &'static str)| view! { <option value=value selected={value == chosen}>{text}</option> };
    view! { <label>{label}<select name=name>{choices.iter().map(option).collect_view()}</select></label> }.into_any()
}

/// The `days` field, which selects when a share link or a token expires.
pub fn expiry() -> AnyView {
    let choices = [("1", "After a day"), ("7", "After a week"), ("30", "After 30 days"), ("never", "Never")];
    select("Expires", "days", &choices, "30")
}

/// The `role` field, which offers the roles up to `highest`.
pub fn role_select(label: &'static str, highest: UserRole, chosen: UserRole) -> AnyView {
    let offered = UserRole::ALL.into_iter().filter(|role| *role <= highest);
    select(label, "role", &Vec::from_iter(offered.map(|role| (role.name(), role.name()))), chosen.name())
}
