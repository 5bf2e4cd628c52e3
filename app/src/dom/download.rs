//! Downloads a file that was generated in the browser.

use super::location;
use domain::table::{self, Rows};
use leptos::{prelude::*, wasm_bindgen::JsCast, web_sys::HtmlElement};

pub fn csv(name: &str, rows: &Rows) {
    // Without the byte order mark, a spreadsheet reads the file in the system's encoding and not as UTF-8.
    text(name, "csv", "text/csv", &format!("\u{feff}{}", table::csv(rows)));
}

pub fn latex(name: &str, rows: &Rows) {
    text(name, "tex", "application/x-tex", &table::latex(rows));
}

pub fn text(name: &str, extension: &str, media_type: &str, text: &str) {
    data_url(name, extension, &format!("data:{media_type};charset=utf-8,{}", location::percent_encode(text)));
}

/// Downloads a `data:` URL, as a file whose name is made from the words of `name`.
pub fn data_url(name: &str, extension: &str, url: &str) {
    let words: Vec<&str> =
        name.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).take(24).collect();
    let Ok(link) = document().create_element("a") else { return };
    let named = link.set_attribute("download", &format!("{}.{extension}", words.join("-").to_lowercase()));
    if named.and_then(|()| link.set_attribute("href", url)).is_ok() {
        link.unchecked_into::<HtmlElement>().click();
    }
}
