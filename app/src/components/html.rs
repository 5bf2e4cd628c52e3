//! Small wrappers around HTML elements.

use crate::state::AppState;
use leptos::prelude::*;

/// An empty state: a message that says why there is nothing to show, and optionally a link to the next step.
pub fn empty_state(message: impl Into<String>, action: Option<(&'static str, String)>) -> AnyView {
    view! {
        <div class="empty">
            <p>{message.into()}</p>
            {action.map(|(label, href)| link_button(label, href))}
        </div>
    }
    .into_any()
}

pub fn section(title: impl Into<String>, lead: impl Into<String>, body: impl IntoAny) -> AnyView {
    let lead = Some(lead.into()).filter(|lead| !lead.is_empty()).map(self::lead);
    view! {
        <section>
            <h2>{title.into()}</h2>
            {lead}
            {body.into_any()}
        </section>
    }
    .into_any()
}

pub fn div(class: &'static str, body: impl IntoAny) -> AnyView {
    view! { <div class=class>{body.into_any()}</div> }.into_any()
}

pub fn paragraph(class: &'static str, body: impl IntoAny) -> AnyView {
    view! { <p class=class>{body.into_any()}</p> }.into_any()
}

/// The introductory paragraph of a page or a section.
pub fn lead(text: impl Into<String>) -> AnyView {
    paragraph("lead", text.into())
}

/// A collapsed `<details>` element.
pub fn details(summary: impl Into<String>, body: impl IntoAny) -> AnyView {
    view! {
        <details>
            <summary>{summary.into()}</summary>
            {body.into_any()}
        </details>
    }
    .into_any()
}

pub fn text(text: impl Into<String>) -> AnyView {
    text.into().into_any()
}

pub fn span(class: &'static str, text: impl Into<String>) -> AnyView {
    view! { <span class=class>{text.into()}</span> }.into_any()
}

/// A link. It is plain text for a user who cannot open its page.
pub fn link(label: impl Into<String>, href: String) -> AnyView {
    if AppState::get().can_open(&href) { anchor("", label.into(), href) } else { span("", label) }
}

/// A link that looks like a button. It is left out for a user who cannot open its page.
pub fn link_button(label: impl Into<String>, href: String) -> AnyView {
    AppState::get().can_open(&href).then(|| anchor("button", label.into(), href)).into_any()
}

pub fn anchor(class: &'static str, label: String, href: String) -> AnyView {
    view! { <a class=class href=href>{label}</a> }.into_any()
}

/// A link to a file on the server. It is left out of an HTML export, which has no server.
pub fn download(class: &'static str, label: &'static str, href: String) -> AnyView {
    (!AppState::get().is_offline).then(|| view! { <a class=class href=href download="">{label}</a> }).into_any()
}

/// Text with its whitespace preserved. This is not a `<pre>`, because a browser drops a `<pre>`'s leading line break.
pub fn verbatim(text: &str) -> AnyView {
    view! { <div class="verbatim">{text.to_string()}</div> }.into_any()
}

pub fn button(label: &'static str, on_click: impl Fn() + Send + 'static) -> AnyView {
    // The closure is boxed so that all buttons have one type, and the WebAssembly holds their code only once.
    boxed_button(label, Box::new(on_click))
}

fn boxed_button(label: &'static str, on_click: Box<dyn Fn() + Send>) -> AnyView {
    view! { <button type="button" on:click=move |_| on_click()>{label}</button> }.into_any()
}
