//! Splits reasoning into steps. Start at [`split`].
//!
//! The text is first split into sentences (`sentences`), never inside brackets, code or mathematics (`enclosures`).
//! Headings are then joined to what follows them, and the statement of the answer is removed (`clause`).

mod clause;
mod enclosures;
mod sentences;
#[cfg(test)]
mod tests;

pub use enclosures::formulas_and_code;
pub use sentences::sentences;

use crate::parse::pattern;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{ops::Range, sync::LazyLock};

/// A range of bytes in a text.
pub type Span = Range<usize>;

/// What counts as one step of reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StepRule {
    /// Each sentence is a step, however the text is laid out.
    #[default]
    Sentences,
    /// Each item of a numbered list is a step. Text outside such a list is split into sentences.
    Numbered,
}

static STEP_HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?mi)^[#*_ \t]*step[ \t]*(\d{1,3})\b[.:)*]*"));

static LIST_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ \t]*[#*_]*[ ]?\(?(\d{1,3})[.)]\**(?:[ \t]|$)"));

static BULLET: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[ \t]*[-*•][ \t]"));

/// Splits `text` into steps. `statement` is where the text states its answer; that clause is left out of the steps.
pub fn split(text: &str, rule: StepRule, statement: Option<Span>) -> Vec<Span> {
    let mut units = sentences(text);
    units.retain(|unit| text[unit.clone()].contains(char::is_alphanumeric));
    let units = merge_adjacent(units, |unit, _| is_marker(&text[unit]));
    let mut units = merge_lead_ins(text, units);
    if let Some(statement) = statement {
        units = clause::without_answer(text, units, statement);
    }
    units.retain(|unit| has_content(&text[unit.clone()]));
    match rule {
        StepRule::Sentences => units,
        StepRule::Numbered => merge_list_items(text, units),
    }
}

/// Finds the given steps in `text`, in order. An error holds the number, counting from 1, of the first step not found.
pub fn locate(text: &str, steps: &[String]) -> Result<Vec<Span>, usize> {
    let mut from = 0;
    let find = |(number, step): (usize, &str)| {
        let start = from + text[from..].find(step).ok_or(number)?;
        from = start + step.len();
        Ok(start..from)
    };
    (1..).zip(steps.iter().map(|step| step.trim())).filter(|(_, step)| !step.is_empty()).map(find).collect()
}

/// The byte at which a step's content begins: after its number or bullet, and after any text that introduces the list.
pub fn body_start(step: &str) -> usize {
    let marker = [&STEP_HEADING, &LIST_NUMBER, &BULLET].iter().find_map(|regex| regex.find(step));
    let marker = marker.map_or(0, |hit| hit.end());
    if step[marker..].trim().is_empty() { 0 } else { step.len() - step[marker..].trim_start().len() }
}

/// Merges each pair of neighbouring spans for which `joins` returns true.
fn merge_adjacent(units: Vec<Span>, joins: impl Fn(Span, Span) -> bool) -> Vec<Span> {
    let mut merged: Vec<Span> = Vec::new();
    for (index, unit) in units.iter().enumerate() {
        match merged.last_mut() {
            Some(last) if joins(units[index - 1].clone(), unit.clone()) => last.end = unit.end,
            _ => merged.push(unit.clone()),
        }
    }
    merged
}

/// Joins headings, lines that end in a colon, and words that introduce a formula to the span that follows them.
fn merge_lead_ins(text: &str, units: Vec<Span>) -> Vec<Span> {
    merge_adjacent(units, |unit, next| {
        let (current, next) = (&text[unit], &text[next]);
        let (body, bare) = (&current[body_start(current)..], current.trim_end_matches(['*', '_']));
        let is_bold = (current.starts_with("**") || body.starts_with("**")) && current.ends_with("**");
        let is_step_title = STEP_HEADING.is_match(current) && current.matches("**").count() == 2;
        let is_title = is_bold && (is_step_title || !bare.ends_with(['.', '!', '?'])) && !current.contains('=');
        let leads_to_formula = current.ends_with(|last: char| last.is_alphabetic() || last == ',')
            && [r"\[", "$$", r"\begin", "```"].iter().any(|open| next.starts_with(open));
        bare.ends_with([':', '：']) || current.trim_start_matches('#').starts_with(' ') || is_title || leads_to_formula
    })
}

/// Whether `unit` is only a list marker, such as "2.", "b)" or "Step 3".
fn is_marker(unit: &str) -> bool {
    static MARKER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^[-#*_>• ]*(?:(?:\d{1,3}|[a-z]|[ivx]{2,4})[.)]|step *\d{1,3}[.:)]?)[*_]*$"));
    MARKER.is_match(unit)
}

/// Merges the sentences of each top-level item of a numbered list. The last item ends with its paragraph.
fn merge_list_items(text: &str, units: Vec<Span>) -> Vec<Span> {
    for (regex, is_heading) in [(&STEP_HEADING, true), (&LIST_NUMBER, false)] {
        let indent = |marker: &str| marker.len() - marker.trim_start().len();
        let mut markers: Vec<_> = regex.captures_iter(text).collect();
        let outermost = markers.iter().map(|marker| indent(&marker[0])).min().unwrap_or(0);
        // A reply often starts with a space, so an indent of one space does not count as nesting.
        markers.retain(|marker| indent(&marker[0]) <= outermost + 1);
        if !markers.windows(2).any(|pair| &pair[0][1] == "1" && &pair[1][1] == "2") {
            continue;
        }
        let numbers: Vec<usize> = markers.iter().filter_map(|marker| Some(marker.get(1)?.start())).collect();
        let last = numbers[numbers.len() - 1];
        let end = text[last..].find("\n\n").filter(|_| !is_heading).map_or(text.len(), |length| last + length);
        let item = |unit: &Span| numbers.partition_point(|&number| number < unit.end);
        return merge_adjacent(units, |unit, next| item(&unit) > 0 && item(&unit) == item(&next) && next.start < end);
    }
    units
}

/// The last word of `text`. Only about the last 32 bytes are searched, because languages such as Chinese may have no
/// space in a whole line.
pub(crate) fn last_word(text: &str, is_gap: fn(char) -> bool) -> &str {
    let text = text.trim_end();
    text[text.floor_char_boundary(text.len().saturating_sub(32))..].rsplit(is_gap).next().unwrap_or_default()
}

/// `span` without leading and trailing whitespace, or `None` if nothing is left.
fn trimmed(text: &str, span: Span) -> Option<Span> {
    let piece = text.get(span.clone())?;
    let start = span.start + piece.len() - piece.trim_start().len();
    Some(start..start + piece.trim().len()).filter(|span| !span.is_empty())
}

/// Whether a span is a real step. A bare "Step 4", the heading above the answer and a sign-off are not.
fn has_content(step: &str) -> bool {
    static HEADING: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^[#*_ ]*(?:the )?(?:final |correct )?answer(?: is)?[:*_ ]*$"));
    let marker = STEP_HEADING.find(step).filter(|heading| heading.start() == 0).map_or(0, |heading| heading.end());
    step[marker..].contains(char::is_alphanumeric) && !HEADING.is_match(step) && !is_farewell(step)
}

/// Whether a sentence is a sign-off, such as "Hope this helps!".
pub(crate) fn is_farewell(sentence: &str) -> bool {
    static FAREWELL: LazyLock<Regex> = LazyLock::new(|| {
        let opening = "(?:i )?hope (?:this|that)|(?:please )?let me know if (?:you|there|this|that|anything|i)";
        pattern(&format!(r"(?i)^(?:{opening})\b[^\n]{{0,60}}$"))
    });
    FAREWELL.is_match(sentence)
}
