//! Error messages that several stages share, and helpers that quote a user's text in a message.

use super::headings;
use domain::{Error, error::closest_name, experiment::custom_dataset::ColumnMapping};
use std::{fmt::Display, io};

/// Explains why no column of questions was found, and what to do.
pub fn no_question(headings: &[String], mapping: &ColumnMapping) -> String {
    match &mapping.question {
        _ if headings.is_empty() => "it has no questions; check that it is the right file".into(),
        Some(name) => no_column("question", name, headings),
        None if headings.iter().any(|heading| headings::is_question(heading, mapping)) => {
            "its column of questions is empty; fill it in, or name another with `question = \"…\"`".into()
        }
        None => format!(
            "no column is known to hold the question (it has {}); name one with `question = \"…\"`, or add a header row",
            quoted_list(headings)
        ),
    }
}

/// Says that a setting names a column that does not exist, and suggests the nearest.
pub fn no_column(setting: &str, name: &str, headings: &[String]) -> String {
    let short: Vec<String> = headings.iter().map(|heading| abbreviate(heading)).collect();
    let nearest = closest_name(&abbreviate(name), short.iter().map(String::as_str)).unwrap_or_default();
    format!(
        "`{setting}` names `{name}`, but there is no such column; the nearest is `{nearest}` (it has {})",
        quoted_list(headings)
    )
}

pub fn unreadable(name: &str, error: io::Error) -> Error {
    Error::Input(format!("cannot read {name} ({error}); check the path"))
}

pub fn damaged(name: &str, cause: impl Display) -> Error {
    Error::Input(format!("{name}: it is damaged, or in a form that cannot be read ({cause}); save it again"))
}

/// Lists names in backticks, and shortens a long list with "and N more".
pub fn quoted_list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const MAX_LISTED: usize = 100;
    let mut names = names.into_iter();
    let first: Vec<String> =
        names.by_ref().take(MAX_LISTED).map(|name| format!("`{}`", abbreviate(name.as_ref()))).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// Shortens text to fit in a one-line message.
pub fn abbreviate(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{}{}", start.replace('\n', " "), if start.len() < text.len() { "…" } else { "" })
}
