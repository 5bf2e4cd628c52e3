//! Keyboard shortcuts.

use leptos::{ev, prelude::*, wasm_bindgen::JsCast, web_sys::HtmlElement};

/// Listens for shortcuts. The left and right arrows follow the page's Previous and Next links, and a digit clicks the
/// button whose `data-key` is that digit.
pub fn listen() {
    let listener = window_event_listener(ev::keydown, |event| {
        let selector = match event.key().as_str() {
            "ArrowLeft" => "a[rel=prev]".into(),
            "ArrowRight" => "a[rel=next]".into(),
            digit @ ("1" | "2" | "3" | "4" | "5") if !event.repeat() => format!("[data-key='{digit}']"),
            // A presentation remote sends PageUp and PageDown.
            "PageUp" => ".presenting a[rel=prev]".into(),
            "PageDown" => ".presenting a[rel=next]".into(),
            key @ ("Escape" | "f") => format!(".presenting [data-key='{key}']"),
            _ => return,
        };
        let document = document();
        // A remote's keys change the slide even while a comment is being typed. The comment stays with its slide.
        let owners = match event.key().starts_with("Page") {
            true => "dialog[open]",
            false => ":is(input, textarea, select, .scroll):focus, dialog[open]",
        };
        let is_taken = document.query_selector(owners).is_ok_and(|owner| owner.is_some());
        let is_modified = event.alt_key() || event.ctrl_key() || event.meta_key() || event.shift_key();
        if let Ok(Some(link)) = document.query_selector(&selector)
            && !(is_taken || is_modified)
        {
            event.prevent_default();
            link.unchecked_ref::<HtmlElement>().click();
        }
    });
    on_cleanup(move || listener.remove());
}
