//! Finds the answer that a text states. Start at [`Cues::last_statement`].
//!
//! `cues` finds phrases such as "the answer is", and `options` works out which option the text after a cue names.

mod cues;
mod options;
#[cfg(test)]
mod tests;
mod value;

pub use cues::Cues;
pub use value::{Answer, label};

use super::free_answer;
use crate::parse::pattern;
use cues::Cue;
use options::{OptionMatch, starts_with_number};
use regex::Regex;
use std::{ops::Range, sync::LazyLock};

/// A statement of an answer in a text.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// The span from the start of the cue to the start of the answer's value.
    pub span: Range<usize>,
    /// `None` if the stated answer is not one of the options.
    pub answer: Option<Answer>,
}

/// Words that comment on an answer without giving one, as in "I hope this answer is helpful".
static REMARK: LazyLock<Regex> = LazyLock::new(|| {
    let words = "helpful|useful|clear|obvious|correct|right|accurate|valid|reasonable|consistent|unique|as follows";
    pattern(&format!(r"(?i)^(?:(?:very|indeed|now|also) )?(?:{words})\b"))
});

/// Words in [`REMARK`] that are real answers in some datasets, each with its opposite. Such a word counts as the answer
/// unless the text has already stated an answer other than the opposite.
const VERDICTS: [(&str, &str); 3] = [("valid", "invalid"), ("right", "left"), ("consistent", "inconsistent")];

/// Markdown, LaTeX, brackets and words such as "option" that can come between a cue and the answer.
static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)^(?:\n[-•] |[\s*_$`"'“(（\[{]|\\[(\[]|\\(?:boxed|text|textbf|mathbf|mathrm)\b|(?:option|choice)\b:?|(?:la |die |a |l.)?(?:opción|opção|opzione|option)\b|la\b|选项|選項)*"#,
    )
});

/// The search for the answer after a cue stops this many cues further on. Without a limit, a reply that repeats a cue
/// on one line would be rescanned to its end for every cue.
const MAX_CUES_IN_VALUE: usize = 8;

/// The last statement of an answer in `text`, using only the built-in cues. If `options` is empty, the answer is free
/// text.
pub fn last_statement(text: &str, options: &[String]) -> Option<Statement> {
    Cues::default().last_statement(text, options)
}

impl Cues {
    /// The last statement of an answer in `text`. If `options` is empty, the answer is free text.
    pub fn last_statement(&self, text: &str, options: &[String]) -> Option<Statement> {
        let cues = self.find(text, !options.is_empty());
        let end = |index: usize| {
            let later = cues.get(index + MAX_CUES_IN_VALUE).map(|later| later.span.start);
            cues[index].end.or(later.filter(|&later| later > cues[index].span.end)).unwrap_or(text.len())
        };
        let read = |index: usize| {
            let cue = &cues[index];
            let (rest, is_box) = (&text[cue.span.end..end(index)], text[cue.span.clone()].starts_with('\\'));
            let (decoration, value) = split_decoration(rest)?;
            // In "Answer: 4 + 3 = 7" followed by more lines, the heading introduces the working and not the answer.
            let goes_on = rest[decoration.len() + value.len()..].contains(char::is_alphanumeric);
            let opens_working = goes_on && !is_box && value.contains('=');
            let reading = match options {
                [] => first_value(if is_box { &text[cue.span.start..end(index)] } else { rest })
                    .filter(|text| is_answer(text))
                    .map_or(OptionMatch::Words, |text| OptionMatch::Names(Answer::Text(text.into()))),
                _ => options::read(value, decoration, options),
            };
            let answer = match reading {
                OptionMatch::Names(Answer::Text(_)) | OptionMatch::NoOption if opens_working => return None,
                OptionMatch::Names(answer) => Some(answer),
                _ if cue.needs_option => return None,
                // Words that name no answer are often not a statement at all: `\boxed{...}` can hold working, and a
                // heading such as "Answer:" may only introduce the reasoning.
                OptionMatch::Words if is_box || !is_brief(value) || REMARK.is_match(value) => return None,
                OptionMatch::NoOption | OptionMatch::Words => None,
            };
            Some((index, Statement { span: cue.span.start..cue.span.end + decoration.len(), answer }))
        };
        let mut statements = (0..cues.len()).rev().filter_map(read);
        let stated = statements.next().and_then(|(index, last)| {
            // If a later "Final answer:" names no option, the reply has no answer, even though it named an option
            // earlier.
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
            let earlier =
                (is_substitute || is_prose).then(|| statements.next()).flatten().map(|(_, statement)| statement);
            let stands = |earlier: &Statement| match &earlier.answer {
                Some(Answer::Text(value)) => value.contains(char::is_numeric),
                answer => answer.is_some(),
            };
            Some(earlier.filter(stands).unwrap_or_else(|| with_earlier_boxes(text, last, &cues[..index])))
        });
        let as_verdict = || {
            let cue = &cues.last().filter(|_| options.is_empty())?.span;
            let rest = &text[cue.end..end(cues.len() - 1)];
            let (verdict, decoration) = (first_value(rest)?, split_decoration(rest)?.0);
            let opposite = Answer::Text(opposite(verdict)?.into());
            let is_remark =
                stated.as_ref().and_then(|stated| stated.answer.as_ref()).is_some_and(|answer| !answer.is(&opposite));
            let span = cue.start..cue.end + decoration.len();
            (!is_remark).then(|| Statement { span, answer: Some(Answer::Text(verdict.into())) })
        };
        as_verdict().or(stated)
    }

    /// Whether `step` states this answer and nothing else, as "So the answer is (B) 27." does. An `answer` of `None`
    /// stands for an answer that is not one of the options.
    pub fn only_states(&self, step: &str, answer: Option<&Answer>, options: &[String]) -> bool {
        let words = |text: &str| text.split_whitespace().filter(|word| word.contains(char::is_alphanumeric)).count();
        let value = answer.map_or("", |answer| answer_text(answer, options));
        self.last_statement(step, options).is_some_and(|Statement { span, answer: stated }| {
            let (lead, rest) = (&step[..span.start], &step[span.end..]);
            let is_same =
                stated.as_ref().zip(answer).map_or(stated.as_ref() == answer, |(stated, answer)| stated.is(answer));
            is_same && words(lead) <= 3 && !lead.contains('=') && words(rest) <= 1 + words(value)
        })
    }
}

/// Whether the stated value is only a phrase, as in "this answer is in dollars". After a numeric answer, such a phrase
/// is a remark about that answer.
fn is_prose(text: &str, Statement { span, answer }: &Statement) -> bool {
    let is_words = |value: &str| {
        value.contains(' ') && value.chars().all(|letter| letter.is_alphabetic() || " ,".contains(letter))
    };
    matches!(answer, Some(Answer::Text(value)) if is_words(value)) && !text[span.clone()].contains([':', '\\', '<'])
}

/// Merges adjacent `\boxed` values into one answer, so that `\boxed{2} and \boxed{3}` gives "2, 3".
fn with_earlier_boxes(text: &str, mut statement: Statement, earlier: &[Cue]) -> Statement {
    static CONJUNCTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\}[$\\)( ]*(?:,|,? ?and|,? ?or)[$\\( ]*\z"));
    for cue in earlier.iter().rev().take(MAX_CUES_IN_VALUE) {
        let between = text.get(cue.span.start..statement.span.start).unwrap_or_default();
        let are_boxes = [&cue.span, &statement.span].iter().all(|span| text[span.start..].starts_with(r"\boxed"));
        let (Some(Answer::Text(value)), Some(earlier_value)) = (&mut statement.answer, free_answer::boxed(between))
        else {
            break;
        };
        if !are_boxes || !CONJUNCTION.is_match(between) || between.len() > earlier_value.len() + 24 {
            break;
        }
        (*value, statement.span.start) = (format!("{earlier_value}, {value}"), cue.span.start);
    }
    statement
}

/// Whether a cue is a one-word heading, such as "Answer:".
pub fn is_heading(cue: &str) -> bool {
    cue.split_once(':').is_some_and(|(words, _)| !words.contains(' '))
}

/// Whether a sentence mentions this answer, by its label or by its text.
pub fn mentions(sentence: &str, answer: &Answer, options: &[String]) -> bool {
    let words = |text: &'_ str| -> Vec<String> {
        let words = text.split(|mark: char| !mark.is_alphanumeric() && mark != '.');
        words.map(|word| word.trim_matches('.').to_lowercase()).filter(|word| !word.is_empty()).collect()
    };
    let has_label = answer.index().map(label).is_some_and(|label| {
        let is_label = |at: usize| {
            !sentence[..at].ends_with(char::is_alphanumeric) && {
                let after = &sentence[at + label.len()..];
                // "A" and "I" are also English words.
                let is_word = ["A", "I"].contains(&&*label) && after.starts_with([' ', '\'', '’']);
                !is_word && !after.starts_with(char::is_alphanumeric)
            }
        };
        sentence.match_indices(&label).any(|(at, _)| is_label(at))
    });
    let wanted = words(answer_text(answer, options));
    has_label || !wanted.is_empty() && words(sentence).windows(wanted.len()).any(|run| run == wanted)
}

/// The text of an answer. For an option, that is the option's text.
fn answer_text<'a>(answer: &'a Answer, options: &'a [String]) -> &'a str {
    match answer {
        Answer::Option(index) => &options[*index],
        Answer::Text(text) => text,
    }
}

/// The free answer at the start of `text`, which is what a model wrote directly after an answer cue.
pub fn leading_answer(text: &str) -> Option<String> {
    let value = first_value(text.trim_start().trim_start_matches(':'))?;
    (is_answer(value) || opposite(value).is_some()).then(|| value.into())
}

/// The answer at the start of `text`, without the markup before it (see [`DECORATION`]).
fn first_value(text: &str) -> Option<&str> {
    let (decoration, value) = split_decoration(text)?;
    if let Some(boxed) = decoration.find(r"\boxed").and_then(|at| free_answer::boxed(&text[at..])) {
        return Some(boxed);
    }
    let line = decoration.rfind('\n').map_or(0, |at| at + 1);
    Some(free_answer::value_in(&text[line..decoration.len() + value.len()], decoration.len() - line))
}

/// Splits `text` into its leading markup (see [`DECORATION`]) and the rest of the line on which that markup ends.
fn split_decoration(text: &str) -> Option<(&str, &str)> {
    let (decoration, rest) = text.split_at(DECORATION.find(text).map_or(0, |decoration_match| decoration_match.end()));
    Some((decoration, rest.lines().next()?))
}

/// Whether a value can be a free answer. "X" cannot, because it is the placeholder in the prompt.
fn is_answer(value: &str) -> bool {
    value.contains(char::is_alphanumeric) && !value.ends_with(':') && !REMARK.is_match(value) && value != "X"
}

fn opposite(verdict: &str) -> Option<&'static str> {
    VERDICTS.iter().find(|(word, _)| word.eq_ignore_ascii_case(verdict)).map(|&(_, opposite)| opposite)
}

/// Whether a value is at most three words and not a number. Such a short value counts as an answer, even if it names no
/// option. A longer value is treated as prose about the answer.
fn is_brief(value: &str) -> bool {
    let clause = value.split(". ").next().unwrap_or_default().trim().trim_end_matches('.');
    (1..=3).contains(&clause.split_whitespace().count()) && !clause.ends_with(':') && !starts_with_number(value)
}
