//! Fills a test's sentences with one cell's scores.

use crate::text::pattern;
use domain::{
    experiment::{Cell, catalogue::Scale},
    results::report::Scores,
};
use regex::{Captures, Regex};
use std::sync::LazyLock;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[(\?)?([^\]]+)\]"));

/// The names of the scores in a template, in order.
pub fn placeholders(template: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(template).filter_map(|captures| Some(captures.get(2)?.as_str()))
}

/// The sentences of a template that do not quote `metric`.
pub fn without(template: &str, metric: &str) -> String {
    template.split_inclusive(". ").filter(|sentence| placeholders(sentence).all(|name| name != metric)).collect()
}

/// Replaces each `[name]` by that score and its interval. A sentence is left out if its first score has no value.
pub fn fill(template: &str, scores: &Scores, cell: &Cell) -> Vec<String> {
    let figure = |captures: &Captures| {
        let Some((row, info)) = scores.find(cell, &captures[2]).zip(scores.info(&captures[2])) else {
            return "an unmeasured amount".into();
        };
        let (text, is_effect) = (row.estimate.text_with_interval(info.scale), captures.get(1).is_some());
        match row.estimate.interval() {
            _ if row.estimate.includes_zero() && (is_effect || info.scale == Scale::Change) => {
                format!("{text}, no detectable effect")
            }
            None if row.estimate.value.is_some() => format!("{text} (no interval)"),
            _ => text,
        }
    };
    let sentence = |sentence: &str| {
        scores.find(cell, placeholders(sentence).next()?)?.estimate.value?;
        Some(PLACEHOLDER.replace_all(sentence.trim_end(), figure).into_owned())
    };
    template.split_inclusive(". ").filter_map(sentence).collect()
}
