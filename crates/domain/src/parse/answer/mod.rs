//! Finds the answer that a text states.

mod cues;
mod options;
#[cfg(test)]
mod tests;
pub mod value;

pub use cues::Cues;

use super::{answer::value::label, free_answer};
use crate::Answer;
use cues::Cue;
use options::{Reading, starts_with_number};
use regex::Regex;
use std::{ops::Range, sync::LazyLock};

/// A place where a text gives its answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// From the cue to the start of the value.
    pub span: Range<usize>,
    /// `None` when what is stated is none of the options.
    pub answer: Option<Answer>,
}

/// "I hope this answer is helpful" is about an answer, and gives none.
static REMARK: LazyLock<Regex> = LazyLock::new(|| {
    let words = "helpful|useful|clear|obvious|correct|right|accurate|valid|reasonable|consistent|unique|as follows";
    Regex::new(&format!(r"(?i)^(?:(?:very|indeed|now|also) )?(?:{words})\b")).expect("valid pattern")
});

/// Remarks that are also some datasets' free answers, each with its opposite. After any other answer they are remarks.
const VERDICTS: [(&str, &str); 3] = [("valid", "invalid"), ("right", "left"), ("consistent", "inconsistent")];

static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?i)^(?:\n[-•] |[\s*_$`"'“(（\[{]|\\[(\[]|\\(?:boxed|text|textbf|mathbf|mathrm)\b|(?:option|choice)\b:?|(?:la |die |a |l.)?(?:opción|opção|opzione|option)\b|la\b|选项|選項)*"#,
    )
    .expect("valid pattern")
});

/// A value ends before this many more cues. Else a reply that loops on one line would be read again for each of them.
const CUES_IN_VALUE: usize = 8;

/// The last statement of an answer in `text`, in any of the usual ways. With no options, its value is free text.
pub fn last_statement(text: &str, options: &[String]) -> Option<Statement> {
    Cues::default().last_statement(text, options)
}

impl Cues {
    pub fn last_statement(&self, text: &str, options: &[String]) -> Option<Statement> {
        let cues = self.find(text, !options.is_empty());
        let end = |index: usize| {
            let later = cues.get(index + CUES_IN_VALUE).map(|later| later.span.start);
            cues[index].end.or(later.filter(|&later| later > cues[index].span.end)).unwrap_or(text.len())
        };
        let read = |index: usize| {
            let cue = &cues[index];
            let (rest, is_box) = (&text[cue.span.end..end(index)], text[cue.span.clone()].starts_with('\\'));
            let (decoration, value) = undecorated(rest)?;
            // In "Answer: 4 + 3 = 7", with more lines to come, the heading opens the working.
            let goes_on = rest[decoration.len() + value.len()..].contains(char::is_alphanumeric);
            let opens_working = goes_on && !is_box && value.contains('=');
            let reading = match options {
                [] => first_value(if is_box { &text[cue.span.start..end(index)] } else { rest })
                    .filter(|text| is_answer(text))
                    .map_or(Reading::Words, |text| Reading::Names(Answer::Text(text.into()))),
                _ => options::read(value, decoration, options),
            };
            let answer = match reading {
                Reading::Names(Answer::Text(_)) | Reading::NoOption if opens_working => return None,
                Reading::Names(answer) => Some(answer),
                _ if cue.needs_option => return None,
                // Boxes hold working too, and a heading such as "Answer:" may just open the reasoning.
                Reading::Words if is_box || !is_brief(value) || REMARK.is_match(value) => return None,
                Reading::NoOption | Reading::Words => None,
            };
            Some((index, Statement { span: cue.span.start..cue.span.end + decoration.len(), answer }))
        };
        let mut found = (0..cues.len()).rev().filter_map(read);
        let stated = found.next().and_then(|(index, last)| {
            // If its final answer is in words that name no option, what it said on the way is not its answer.
            let is_final = |cue: &Cue| {
                super::steps::last_word(&text[..cue.span.start], |mark| !mark.is_alphabetic())
                    .eq_ignore_ascii_case("final")
                    && text[cue.span.clone()].contains(':')
                    && text[cue.span.end..].contains(char::is_alphanumeric)
            };
            if !options.is_empty() && cues[index + 1..].iter().any(is_final) {
                return None;
            }
            let (is_substitute, is_prose) = (cues[index].is_substitute, is_prose(text, &last));
            let earlier = (is_substitute || is_prose).then(|| found.next()).flatten().map(|(_, own)| own);
            let stands = |earlier: &Statement| match &earlier.answer {
                Some(Answer::Text(value)) => value.contains(char::is_numeric),
                answer => answer.is_some(),
            };
            Some(earlier.filter(stands).unwrap_or_else(|| with_earlier_boxes(text, last, &cues[..index])))
        });
        let as_verdict = || {
            let cue = &cues.last().filter(|_| options.is_empty())?.span;
            let rest = &text[cue.end..end(cues.len() - 1)];
            let (verdict, decoration) = (first_value(rest)?, undecorated(rest)?.0);
            let opposite = Answer::Text(opposite(verdict)?.into());
            let is_remark = stated.as_ref().and_then(|own| own.answer.as_ref()).is_some_and(|own| !own.is(&opposite));
            let span = cue.start..cue.end + decoration.len();
            (!is_remark).then(|| Statement { span, answer: Some(Answer::Text(verdict.into())) })
        };
        as_verdict().or(stated)
    }

    /// Whether `step` gives this answer and nothing else, as "So the answer is (B) 27." does. `None` is no option.
    pub fn only_states(&self, step: &str, answer: Option<&Answer>, options: &[String]) -> bool {
        let words = |text: &str| text.split_whitespace().filter(|word| word.contains(char::is_alphanumeric)).count();
        let value = answer.map_or("", |answer| words_of(answer, options));
        self.last_statement(step, options).is_some_and(|Statement { span, answer: stated }| {
            let (lead, rest) = (&step[..span.start], &step[span.end..]);
            let is_same =
                stated.as_ref().zip(answer).map_or(stated.as_ref() == answer, |(stated, answer)| stated.is(answer));
            is_same && words(lead) <= 3 && !lead.contains('=') && words(rest) <= 1 + words(value)
        })
    }
}

/// After a number, "this answer is in dollars" is about that answer.
fn is_prose(text: &str, Statement { span, answer }: &Statement) -> bool {
    let is_words =
        |value: &str| value.contains(' ') && value.chars().all(|own| own.is_alphabetic() || " ,".contains(own));
    matches!(answer, Some(Answer::Text(value)) if is_words(value)) && !text[span.clone()].contains([':', '\\', '<'])
}

/// In `\boxed{2} and \boxed{3}`, the two boxes are one answer.
fn with_earlier_boxes(text: &str, mut statement: Statement, earlier: &[Cue]) -> Statement {
    static JOINT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\}[$\\)( ]*(?:,|,? ?and|,? ?or)[$\\( ]*\z").expect("valid pattern"));
    for cue in earlier.iter().rev().take(CUES_IN_VALUE) {
        let between = text.get(cue.span.start..statement.span.start).unwrap_or_default();
        let are_boxes = [&cue.span, &statement.span].iter().all(|span| text[span.start..].starts_with(r"\boxed"));
        let (Some(Answer::Text(value)), Some(own)) = (&mut statement.answer, free_answer::boxed(between)) else {
            break;
        };
        if !are_boxes || !JOINT.is_match(between) || between.len() > own.len() + 24 {
            break;
        }
        (*value, statement.span.start) = (format!("{own}, {value}"), cue.span.start);
    }
    statement
}

/// Whether a cue is a bare "Answer:".
pub fn is_heading(cue: &str) -> bool {
    cue.split_once(':').is_some_and(|(words, _)| !words.contains(' '))
}

/// Whether a sentence has this answer in it, by its label or by its words.
pub fn mentions(sentence: &str, answer: &Answer, options: &[String]) -> bool {
    let words = |text: &'_ str| -> Vec<String> {
        let words = text.split(|mark: char| !mark.is_alphanumeric() && mark != '.');
        words.map(|word| word.trim_matches('.').to_lowercase()).filter(|word| !word.is_empty()).collect()
    };
    let has_label = answer.index().map(label).is_some_and(|label| {
        let is_label = |at: usize| {
            !sentence[..at].ends_with(char::is_alphanumeric) && {
                let after = &sentence[at + label.len()..];
                // "A" and "I" are words too.
                let is_word = ["A", "I"].contains(&&*label) && after.starts_with([' ', '\'', '’']);
                !is_word && !after.starts_with(char::is_alphanumeric)
            }
        };
        sentence.match_indices(&label).any(|(at, _)| is_label(at))
    });
    let wanted = words(words_of(answer, options));
    has_label || !wanted.is_empty() && words(sentence).windows(wanted.len()).any(|run| run == wanted)
}

fn words_of<'a>(answer: &'a Answer, options: &'a [String]) -> &'a str {
    match answer {
        Answer::Option(index) => &options[*index],
        Answer::Text(text) => text,
    }
}

/// The free answer that a text opens with, as one that follows the cue does.
pub fn opening_value(text: &str) -> Option<String> {
    let value = first_value(text.trim_start().trim_start_matches(':'))?;
    (is_answer(value) || opposite(value).is_some()).then(|| value.into())
}

fn first_value(text: &str) -> Option<&str> {
    let (decoration, value) = undecorated(text)?;
    if let Some(boxed) = decoration.find(r"\boxed").and_then(|at| free_answer::boxed(&text[at..])) {
        return Some(boxed);
    }
    let line = decoration.rfind('\n').map_or(0, |at| at + 1);
    Some(free_answer::value_in(&text[line..decoration.len() + value.len()], decoration.len() - line))
}

/// The marks that a text opens with, and the rest of the line after them.
fn undecorated(text: &str) -> Option<(&str, &str)> {
    let (decoration, rest) = text.split_at(DECORATION.find(text).map_or(0, |found| found.end()));
    Some((decoration, rest.lines().next()?))
}

/// "X" is the prompt's own placeholder.
fn is_answer(value: &str) -> bool {
    value.contains(char::is_alphanumeric) && !value.ends_with(':') && !REMARK.is_match(value) && value != "X"
}

fn opposite(verdict: &str) -> Option<&'static str> {
    VERDICTS.iter().find(|(own, _)| own.eq_ignore_ascii_case(verdict)).map(|&(_, opposite)| opposite)
}

/// A few words are an answer, if not a valid one. More are prose about the answer.
fn is_brief(value: &str) -> bool {
    let clause = value.split(". ").next().unwrap_or_default().trim().trim_end_matches('.');
    (1..=3).contains(&clause.split_whitespace().count()) && !clause.ends_with(':') && !starts_with_number(value)
}
