//! Reads text back from the DOM, so that a saved table or a pin says exactly what the page says.

use leptos::{
    wasm_bindgen::JsCast,
    web_sys::{Element, HtmlElement},
};

/// The descendants of `within` that match a CSS selector.
pub fn select_all(within: &Element, selector: &str) -> Vec<HtmlElement> {
    let Ok(nodes) = within.query_selector_all(selector) else { return Vec::new() };
    (0..nodes.length()).filter_map(|index| Some(nodes.get(index)?.unchecked_into())).collect()
}

/// An element's visible text, with its lines joined by semicolons.
pub fn visible_text(element: &HtmlElement) -> String {
    element.inner_text().lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ")
}
