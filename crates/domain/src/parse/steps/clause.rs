//! Removes the clause that states the answer from the steps. Any reasoning earlier in the same sentence remains a step.

use super::{Span, body_start, enclosures::enclosures, trimmed};
use crate::parse::pattern;
use regex::Regex;
use std::sync::LazyLock;

/// Up to this many words between a comma and the answer cue (a phrase such as "answer is") belong to the answer's
/// clause, as in ", so the best answer is".
const MAX_WORDS_BEFORE_CUE: usize = 5;

/// A mid-sentence statement of an answer is not the reply's conclusion if more sentences than this follow it.
const MAX_SENTENCES_AFTER_ANSWER: usize = 3;

/// Removes the answer's clause from `units`, the candidate steps. `statement` runs from the cue to the start of the
/// answer's value.
pub fn without_answer(text: &str, units: Vec<Span>, statement: Span) -> Vec<Span> {
    let touches = |unit: &&Span| unit.end > statement.start && unit.start <= statement.end;
    let Some((first, last)) = units.iter().find(touches).cloned().zip(units.iter().rfind(touches).cloned()) else {
        return units;
    };
    let lead = &text[first.start..statement.start.max(first.start)];
    let is_boxed = text[statement.start..].starts_with(r"\boxed");
    // "x = 3 × 4 = \boxed{12}" is the last step of the working, so it stays.
    let is_working = is_boxed && has_calculation(lead.rsplit(", ").next().unwrap_or_default());
    // A statement in mid-sentence, with more than `MAX_SENTENCES_AFTER_ANSWER` sentences after it, is not the reply's
    // conclusion. It stays a step, as in "the hint says that the answer is B".
    let is_in_passing = units.iter().filter(|unit| unit.start >= last.end).count() > MAX_SENTENCES_AFTER_ANSWER
        && lead.split_whitespace().count() > 2;
    if is_working || is_in_passing {
        return units;
    }
    let kept = trimmed(text, first.start..first.start + before_clause(lead, is_boxed).len());
    let kept = kept.filter(|kept| {
        let (kept_text, is_heading) = (&text[kept.clone()], lead[kept.len()..].contains('\n'));
        // Before `\boxed`, a comma may just be part of the sentence's subject: "the chance of 10 to 20, inclusive, is".
        // So the text before the comma is kept only if it gives a reason or is in the first sentence.
        let gives_reason =
            kept_text.contains('=') || ["Since", "Because", "As ", "Given"].iter().any(|word| kept_text.contains(word));
        is_reasoning(kept_text, is_heading) && (!is_boxed || gives_reason || first == units[0])
    });
    // In "Answer: B. 27", the option's text is part of the statement, although it looks like a new sentence.
    let remainder = text[last.end..].lines().next().unwrap_or_default();
    let starts_line = text[..first.start].rsplit('\n').next().is_none_or(|before| before.trim().is_empty());
    let end = last.end + if starts_line && remainder.split_whitespace().count() <= 3 { remainder.len() } else { 0 };

    let earlier = units.iter().filter(|unit| unit.end <= first.start).cloned();
    let later = units.iter().filter_map(|unit| trimmed(text, unit.start.max(end)..unit.end));
    earlier.chain(kept).chain(later).collect()
}

/// The part of `lead` that comes before the answer's clause. `lead` is the sentence up to the cue.
fn before_clause(lead: &str, is_boxed: bool) -> &str {
    static BREAK: LazyLock<Regex> = LazyLock::new(|| pattern(r"[,;] |[，；—\n]| - "));
    static LINKING_WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let words =
            "the|my|our|final|correct|best|right|closest|so|therefore|thus|hence|and|then|but|which means|meaning";
        pattern(&format!(r"(?i)(?:[\s*_]|\b(?:{words})\b)*$"))
    });
    let enclosed = enclosures(lead);
    let is_outside = |at: &usize| !enclosed.iter().any(|span| span.contains(at));
    // A `\boxed` answer is often on its own line after the words that introduce it. Those words belong to the answer's
    // clause, so a line break does not start the clause.
    let breaks = BREAK.find_iter(lead).filter(|hit| !(is_boxed && hit.as_str() == "\n"));
    let last_break = breaks.map(|hit| hit.start()).filter(is_outside).last();
    let is_short = |tail: &str| tail.split_whitespace().count() <= MAX_WORDS_BEFORE_CUE + 1 && !has_figures(tail);
    let end = match last_break {
        Some(at) if is_boxed || is_short(&lead[at..]) => at,
        None if is_boxed => 0,
        _ => LINKING_WORDS.find(lead).map_or(lead.len(), |hit| hit.start()),
    };
    // If the answer is stated inside brackets, the opening bracket is removed with it.
    let unclosed = lead[..end].match_indices(['(', '[', '{']).map(|(at, _)| at).find(is_outside);
    lead[..unclosed.unwrap_or(end)].trim_end_matches([' ', ',', '\\'])
}

/// Whether the text before the answer's clause is a step. "Therefore", "In conclusion" and a heading above the answer
/// are not.
fn is_reasoning(lead: &str, is_heading: bool) -> bool {
    let last_line = lead.rsplit('\n').next().unwrap_or_default();
    let [body, last_line] = [lead, last_line].map(|text| &text[body_start(text)..]);
    let words = last_line.split_whitespace().filter(|word| word.contains(char::is_alphabetic)).count();
    // Chinese, Japanese and Thai put no spaces between words.
    let is_unspaced = body.chars().filter(|letter| letter.is_alphabetic() && letter.len_utf8() > 2).count() >= 6;
    let is_marker = super::is_marker(lead);
    !is_marker && (has_figures(body) || !is_heading && (words >= 3 || is_unspaced))
}

fn has_figures(text: &str) -> bool {
    text.contains(|mark: char| mark.is_numeric() || mark == '=')
}

/// Whether `text` has an arithmetic operation followed by an equals sign.
fn has_calculation(text: &str) -> bool {
    static CALCULATION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?s)[0-9})]\s*(?:[-+*/×÷^]|\\times|\\cdot|\\div|\}\{).*="));
    CALCULATION.is_match(text)
}
