//! Hands the browser a file that was made in it.

use domain::table::{self, Rows};
use leptos::{prelude::*, wasm_bindgen::JsCast, web_sys::HtmlElement};

pub fn csv(name: &str, rows: &Rows) {
    // Without the mark, a spreadsheet takes the file for its own encoding.
    text(name, "csv", "text/csv", &format!("\u{feff}{}", table::csv(rows)));
}

pub fn latex(name: &str, rows: &Rows) {
    text(name, "tex", "application/x-tex", &table::latex(rows));
}

pub fn text(name: &str, extension: &str, media_type: &str, text: &str) {
    data(name, extension, &format!("data:{media_type};charset=utf-8,{}", super::encoded(text)));
}

/// `address` begins with `data:`.
pub fn data(name: &str, extension: &str, address: &str) {
    let words: Vec<&str> =
        name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).take(20).collect();
    let Ok(link) = document().create_element("a") else { return };
    let named = link.set_attribute("download", &format!("{}.{extension}", words.join("-").to_lowercase()));
    if named.and_then(|()| link.set_attribute("href", address)).is_ok() {
        link.unchecked_into::<HtmlElement>().click();
    }
}
