//! Takes the clause that states the answer out of the steps. What its sentence says before that clause stays a step.

use super::{Span, body_start, enclosures::enclosures, trimmed};
use regex::Regex;
use std::sync::LazyLock;

/// So many words between a comma and the cue still belong to the answer's clause, as "so the best" do.
const WORDS_BEFORE_CUE: usize = 5;

/// A statement with more sentences than this after it does not conclude the reply.
const LAST_UNITS: usize = 3;

/// `statement` runs from the cue to the start of the value.
pub fn without_answer(text: &str, units: Vec<Span>, statement: Span) -> Vec<Span> {
    let touches = |unit: &&Span| unit.end > statement.start && unit.start <= statement.end;
    let Some((first, last)) = units.iter().find(touches).cloned().zip(units.iter().rfind(touches).cloned()) else {
        return units;
    };
    let lead = &text[first.start..statement.start.max(first.start)];
    let is_boxed = text[statement.start..].starts_with(r"\boxed");
    // "x = 3 × 4 = \boxed{12}" is the last of the working.
    let is_working = is_boxed && computes(lead.rsplit(", ").next().unwrap_or_default());
    // Long before the end, "the hint says that the answer is B" is a thought like any other.
    let is_in_passing =
        units.iter().filter(|unit| unit.start >= last.end).count() > LAST_UNITS && lead.split_whitespace().count() > 2;
    if is_working || is_in_passing {
        return units;
    }
    let kept = trimmed(text, first.start..first.start + before_clause(lead, is_boxed).len());
    let kept = kept.filter(|kept| {
        let (own, is_heading) = (&text[kept.clone()], lead[kept.len()..].contains('\n'));
        // Before a box, a comma may only be part of the subject: "the chance of 10 to 20, inclusive, is".
        let gives_reason =
            own.contains('=') || ["Since", "Because", "As ", "Given"].iter().any(|word| own.contains(word));
        is_reasoning(own, is_heading) && (!is_boxed || gives_reason || first == units[0])
    });
    // In "Answer: B. 27" the option's text is part of the statement, though it reads as a new sentence.
    let remainder = text[last.end..].lines().next().unwrap_or_default();
    let starts_line = text[..first.start].rsplit('\n').next().is_none_or(|before| before.trim().is_empty());
    let end = last.end + if starts_line && remainder.split_whitespace().count() <= 3 { remainder.len() } else { 0 };

    let earlier = units.iter().filter(|unit| unit.end <= first.start).cloned();
    let later = units.iter().filter_map(|unit| trimmed(text, unit.start.max(end)..unit.end));
    earlier.chain(kept).chain(later).collect()
}

/// `lead` is all of the sentence that comes before the cue.
fn before_clause(lead: &str, is_boxed: bool) -> &str {
    static BREAK: LazyLock<Regex> = LazyLock::new(|| pattern(r"[,;] |[，；—\n]| - "));
    static LINKING_WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let words =
            "the|my|our|final|correct|best|right|closest|so|therefore|thus|hence|and|then|but|which means|meaning";
        pattern(&format!(r"(?i)(?:[\s*_]|\b(?:{words})\b)*$"))
    });
    let enclosed = enclosures(lead);
    let is_outside = |at: &usize| !enclosed.iter().any(|span| span.contains(at));
    // A box often has its line to itself, after the words that introduce it.
    let breaks = BREAK.find_iter(lead).filter(|found| !(is_boxed && found.as_str() == "\n"));
    let last_break = breaks.map(|found| found.start()).filter(is_outside).last();
    let is_short = |tail: &str| tail.split_whitespace().count() <= WORDS_BEFORE_CUE + 1 && !has_figures(tail);
    let end = match last_break {
        Some(at) if is_boxed || is_short(&lead[at..]) => at,
        None if is_boxed => 0,
        _ => LINKING_WORDS.find(lead).map_or(lead.len(), |found| found.start()),
    };
    // The answer may be given inside a bracket, which then goes with it.
    let unclosed = lead[..end].match_indices(['(', '[', '{']).map(|(at, _)| at).find(is_outside);
    lead[..unclosed.unwrap_or(end)].trim_end_matches([' ', ',', '\\'])
}

/// "Therefore" and "In conclusion" are not reasoning, and neither is a heading above the answer.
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

fn computes(text: &str) -> bool {
    static CALCULATION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?s)[0-9})]\s*(?:[-+*/×÷^]|\\times|\\cdot|\\div|\}\{).*="));
    CALCULATION.is_match(text)
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("valid pattern")
}
