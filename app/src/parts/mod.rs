//! Pieces that several pages share. Each returns an erased view, which keeps builds short.

mod addresses;
pub mod assessment;
pub mod choices;
pub mod content;
mod forms;
pub mod progress;
pub mod reasoning;
pub mod save;
pub mod score;
pub mod screen;
pub mod sides;
pub mod stepper;
pub mod table;
mod upload;

pub use addresses::{absolute, copier, encoded, here, share};
pub use domain::words::sentence;
pub use forms::{expiry, field, renewed, submitted, terms};
pub use upload::file_input;

use crate::{actions::Actions, dialogs::Dialog};
use domain::{api::review::PinRequest, trace::Trace};
use leptos::prelude::*;

/// Says why there is nothing here, and offers the next step.
pub fn empty(message: impl Into<String>, action: Option<(&'static str, String)>) -> AnyView {
    view! {
        <div class="empty">
            <p>{message.into()}</p>
            {action.map(|(label, href)| button_to(label, href))}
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

pub fn boxed(class: &'static str, body: impl IntoAny) -> AnyView {
    view! { <div class=class>{body.into_any()}</div> }.into_any()
}

pub fn paragraph(class: &'static str, body: impl IntoAny) -> AnyView {
    view! { <p class=class>{body.into_any()}</p> }.into_any()
}

/// Says what a page or a section shows.
pub fn lead(words: impl Into<String>) -> AnyView {
    paragraph("lead", words.into())
}

/// Something that is a click away.
pub fn folded(summary: impl Into<String>, body: impl IntoAny) -> AnyView {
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

pub fn link(label: impl Into<String>, href: String) -> AnyView {
    view! { <a href=href>{label.into()}</a> }.into_any()
}

/// A link that looks like a button.
pub fn button_to(label: impl Into<String>, href: String) -> AnyView {
    view! { <a class="button" href=href>{label.into()}</a> }.into_any()
}

pub fn download(class: &'static str, label: &'static str, href: String) -> AnyView {
    view! { <a class=class href=href download="">{label}</a> }.into_any()
}

/// Text exactly as it is. It is no `pre`, whose first line break a browser would drop.
pub fn verbatim(text: &str) -> AnyView {
    view! { <div class="verbatim">{text.to_string()}</div> }.into_any()
}

pub fn button(label: &'static str, press: impl Fn() + Send + 'static) -> AnyView {
    // Boxed, so that every button is one type, and its code is in the download once.
    boxed_button(label, Box::new(press))
}

fn boxed_button(label: &'static str, press: Box<dyn Fn() + Send>) -> AnyView {
    view! { <button type="button" on:click=move |_| press()>{label}</button> }.into_any()
}

/// For an editor, a button that pins the trace or the pair at this address.
pub fn pin_trace(address: String, trace: &Trace) -> AnyView {
    let (actions, title) = (Actions::get(), format!("{}, {}", trace.item, trace.cell.condition));
    let pinning = PinRequest { title, address, ..PinRequest::default() };
    actions.may_edit().then(|| actions.opener("Pin", move || Dialog::Pin(pinning.clone()))).into_any()
}
