//! Reads the browser's address, and builds URLs.

use leptos::prelude::*;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// The current path, query and fragment.
pub fn current_href() -> String {
    let location = window().location();
    [location.pathname(), location.search(), location.hash()].into_iter().flatten().collect()
}

/// Adds this server's origin to a path.
pub fn absolute(href: &str) -> String {
    window().location().origin().unwrap_or_default() + href
}

/// Percent-encodes text, so that it can be one segment of a path.
pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
