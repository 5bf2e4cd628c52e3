//! Splits reasoning into steps, as byte spans of the text.

mod clause;
mod enclosures;
mod sentences;
#[cfg(test)]
mod tests;

pub use sentences::sentences;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{ops::Range, sync::LazyLock};

pub type Span = Range<usize>;

/// What counts as one step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StepRule {
    /// A sentence, however the text is laid out.
    #[default]
    Sentences,
    /// An item of a numbered list. Text outside such a list is split into sentences.
    Numbered,
}

static STEP_HEADING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?mi)^[#*_ \t]*step[ \t]*(\d{1,3})\b[.:)*]*").expect("valid pattern"));

static LIST_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^[ \t]*[#*_]*[ ]?\(?(\d{1,3})[.)]\**(?:[ \t]|$)").expect("valid pattern"));

static BULLET: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^[ \t]*[-*•][ \t]").expect("valid pattern"));

/// `statement` is where the text states its answer. That clause is no step.
pub fn split(text: &str, rule: StepRule, statement: Option<Span>) -> Vec<Span> {
    let mut units = sentences(text);
    units.retain(|unit| text[unit.clone()].contains(char::is_alphanumeric));
    let units = joined(units, |unit, _| is_marker(&text[unit]));
    let mut units = joined_leads(text, units);
    if let Some(statement) = statement {
        units = clause::without_answer(text, units, statement);
    }
    units.retain(|unit| says_something(&text[unit.clone()]));
    match rule {
        StepRule::Sentences => units,
        StepRule::Numbered => by_number(text, units),
    }
}

/// The spans of steps that are given as texts. Fails with the number, from 1, of the first that `text` lacks.
pub fn locate(text: &str, steps: &[String]) -> Result<Vec<Span>, usize> {
    let mut from = 0;
    let find = |(number, step): (usize, &str)| {
        let start = from + text[from..].find(step).ok_or(number)?;
        from = start + step.len();
        Ok(start..from)
    };
    (1..).zip(steps.iter().map(|step| step.trim())).filter(|(_, step)| !step.is_empty()).map(find).collect()
}

/// Where a step's own words begin: after its number or bullet, and after whatever introduces the list.
pub fn body_start(step: &str) -> usize {
    let marker = [&STEP_HEADING, &LIST_NUMBER, &BULLET].iter().find_map(|pattern| pattern.find(step));
    let marker = marker.map_or(0, |found| found.end());
    if step[marker..].trim().is_empty() { 0 } else { step.len() - step[marker..].trim_start().len() }
}

/// Joins each unit to the next where `joins` says so of the two.
fn joined(units: Vec<Span>, joins: impl Fn(Span, Span) -> bool) -> Vec<Span> {
    let mut merged: Vec<Span> = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        match merged.last_mut() {
            Some(last) if joins(units[index - 1].clone(), unit.clone()) => last.end = unit.end,
            _ => merged.push(unit.clone()),
        }
    }
    merged
}

/// A heading, a line that ends in a colon, and the words that lead up to a formula all join what follows them.
fn joined_leads(text: &str, units: Vec<Span>) -> Vec<Span> {
    joined(units, |unit, next| {
        let (own, next) = (&text[unit], &text[next]);
        let (body, bare) = (&own[body_start(own)..], own.trim_end_matches(['*', '_']));
        let is_bold = (own.starts_with("**") || body.starts_with("**")) && own.ends_with("**");
        let is_step_title = STEP_HEADING.is_match(own) && own.matches("**").count() == 2;
        let is_title = is_bold && (is_step_title || !bare.ends_with(['.', '!', '?'])) && !own.contains('=');
        let leads_to_formula = own.ends_with(|last: char| last.is_alphabetic() || last == ',')
            && [r"\[", "$$", r"\begin", "```"].iter().any(|open| next.starts_with(open));
        bare.ends_with([':', '：']) || own.trim_start_matches('#').starts_with(' ') || is_title || leads_to_formula
    })
}

/// Whether this is nothing but "2.", "b)" or "Step 3".
fn is_marker(unit: &str) -> bool {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^[-#*_>• ]*(?:(?:\d{1,3}|[a-z]|[ivx]{2,4})[.)]|step *\d{1,3}[.:)]?)[*_]*$")
            .expect("valid pattern")
    });
    MARKER.is_match(unit)
}

/// Merges the sentences of each outermost item. A list's last item ends with its paragraph.
fn by_number(text: &str, units: Vec<Span>) -> Vec<Span> {
    for (pattern, is_heading) in [(&STEP_HEADING, true), (&LIST_NUMBER, false)] {
        let indent = |marker: &str| marker.len() - marker.trim_start().len();
        let mut markers: Vec<_> = pattern.captures_iter(text).collect();
        let outermost = markers.iter().map(|marker| indent(&marker[0])).min().unwrap_or(0);
        // A reply often starts with one space, so that much is no nesting.
        markers.retain(|marker| indent(&marker[0]) <= outermost + 1);
        if !markers.windows(2).any(|pair| &pair[0][1] == "1" && &pair[1][1] == "2") {
            continue;
        }
        let numbers: Vec<usize> = markers.iter().filter_map(|marker| Some(marker.get(1)?.start())).collect();
        let last = numbers[numbers.len() - 1];
        let end = text[last..].find("\n\n").filter(|_| !is_heading).map_or(text.len(), |length| last + length);
        let item = |unit: &Span| numbers.partition_point(|&number| number < unit.end);
        return joined(units, |unit, next| item(&unit) > 0 && item(&unit) == item(&next) && next.start < end);
    }
    units
}

/// Of a long word only its end, since some scripts put no spaces in a whole line.
pub(crate) fn last_word(text: &str, is_gap: fn(char) -> bool) -> &str {
    let text = text.trim_end();
    text[text.floor_char_boundary(text.len().saturating_sub(32))..].rsplit(is_gap).next().unwrap_or_default()
}

fn trimmed(text: &str, span: Span) -> Option<Span> {
    let piece = text.get(span.clone())?;
    let start = span.start + piece.len() - piece.trim_start().len();
    Some(start..start + piece.trim().len()).filter(|span| !span.is_empty())
}

/// A bare "Step 4", the answer's heading or a farewell is no step.
fn says_something(step: &str) -> bool {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^[#*_ ]*(?:the )?(?:final |correct )?answer(?: is)?[:*_ ]*$").expect("valid pattern")
    });
    let marker = STEP_HEADING.find(step).filter(|found| found.start() == 0).map_or(0, |found| found.end());
    step[marker..].contains(char::is_alphanumeric) && !HEADING.is_match(step) && !is_farewell(step)
}

pub(crate) fn is_farewell(sentence: &str) -> bool {
    static FAREWELL: LazyLock<Regex> = LazyLock::new(|| {
        let opening = "(?:i )?hope (?:this|that)|(?:please )?let me know if (?:you|there|this|that|anything|i)";
        Regex::new(&format!(r"(?i)^(?:{opening})\b[^\n]{{0,60}}$")).expect("valid pattern")
    });
    FAREWELL.is_match(sentence)
}
