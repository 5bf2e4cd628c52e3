//! Buttons that copy text, open a dialog, pin a trace, or switch how text and charts are shown.

use super::{forms, html};
use crate::{
    dom::location,
    state::{AppState, Dialog},
};
use domain::{api::review::PinRequest, trace::Trace};
use leptos::prelude::*;

/// A button that copies text to the clipboard, and then changes its label to `done`.
pub fn copy(label: &'static str, done: &'static str, text: impl Fn() -> String + Send + 'static) -> AnyView {
    let is_copied = RwSignal::new(false);
    let copy = move |_| {
        // Browsers do not allow clipboard access over plain HTTP, so the text is shown in a prompt.
        if !window().is_secure_context() {
            return drop(window().prompt_with_message_and_default("Copy this:", &text()));
        }
        // The returned promise only reports completion, so it can be dropped.
        drop(window().navigator().clipboard().write_text(&text()));
        is_copied.set(true);
    };
    view! { <button type="button" on:click=copy>{move || if is_copied.get() { done } else { label }}</button> }
        .into_any()
}

/// A button that copies a view's full URL. Unlike a share link, the URL works only for somebody who already has access.
pub fn copy_link(href: String) -> AnyView {
    let is_offline = AppState::get().is_offline;
    forms::keyed_view(href, move |href| {
        copy("Copy link", "Link copied", move || {
            match window().location().href().unwrap_or_default().split('#').next() {
                // In an HTML export, the view's address is the fragment of the file's URL.
                Some(file) if is_offline => format!("{file}#{href}"),
                _ => location::absolute(&href),
            }
        })
    })
}

/// A button that opens a dialog.
pub fn open_dialog(state: AppState, label: &'static str, dialog: impl Fn() -> Dialog + Send + 'static) -> AnyView {
    html::button(label, move || state.open(dialog()))
}

/// A button that pins the trace, or the pair of replies, shown at `address` to a review. Only people who may edit see
/// the button.
pub fn pin_trace(address: String, trace: &Trace) -> AnyView {
    let (state, title) = (AppState::get(), format!("{}, {}", trace.item, trace.cell.condition));
    let request = PinRequest { title, address, ..PinRequest::default() };
    state.may_edit().then(|| open_dialog(state, "Pin", move || Dialog::Pin(request.clone()))).into_any()
}

/// A button that turns a setting on and off.
pub fn toggle(label: &'static str, setting: RwSignal<bool>) -> AnyView {
    let (is_on, flip) = (move || setting.get().to_string(), move |_| setting.update(|is_on| *is_on = !*is_on));
    view! { <button type="button" aria-pressed=is_on on:click=flip>{label}</button> }.into_any()
}

/// The button that shows models' text as it was written, without rendering its mathematics and Markdown.
pub fn raw_text() -> AnyView {
    toggle("Raw text", AppState::get().shows_raw_text)
}
