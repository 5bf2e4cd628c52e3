//! Reads back what is on the screen, so that a saved table or a pin says what the page says.

use leptos::{
    wasm_bindgen::JsCast,
    web_sys::{Element, HtmlElement},
};

/// Those within an element that a selector finds.
pub fn found(within: &Element, selector: &str) -> Vec<HtmlElement> {
    let Ok(nodes) = within.query_selector_all(selector) else { return Vec::new() };
    (0..nodes.length()).filter_map(|index| Some(nodes.get(index)?.unchecked_into())).collect()
}

/// An element's words as they are shown, on one line.
pub fn words(element: &HtmlElement) -> String {
    element.inner_text().lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ")
}
