//! The browser's address, and copying one.

use leptos::prelude::*;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// The path, query and fragment on screen.
pub fn here() -> String {
    let location = window().location();
    [location.pathname(), location.search(), location.hash()].into_iter().flatten().collect()
}

pub fn absolute(href: &str) -> String {
    window().location().origin().unwrap_or_default() + href
}

/// As one part of a path.
pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

pub fn copier(label: &'static str, done: &'static str, text: impl Fn() -> String + Send + 'static) -> AnyView {
    let is_copied = RwSignal::new(false);
    let copy = move |_| {
        // Over plain HTTP a browser keeps its clipboard to itself.
        if !window().is_secure_context() {
            return drop(window().prompt_with_message_and_default("Copy this:", &text()));
        }
        // The promise only says when it is done.
        drop(window().navigator().clipboard().write_text(&text()));
        is_copied.set(true);
    };
    view! { <button type="button" on:click=copy>{move || if is_copied.get() { done } else { label }}</button> }
        .into_any()
}

/// Copies the whole address of a view, for somebody who can already see it.
pub fn share(href: String) -> AnyView {
    let is_offline = crate::actions::Actions::get().is_offline;
    super::renewed(href, move |href| {
        copier("Copy link", "Link copied", move || {
            match window().location().href().unwrap_or_default().split('#').next() {
                // In an exported file, a view's address follows the file's own.
                Some(file) if is_offline => format!("{file}#{href}"),
                _ => absolute(&href),
            }
        })
    })
}
