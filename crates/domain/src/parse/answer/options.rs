//! Works out which option a stated value (the text after a cue such as "the answer is") names, by the option's letter,
//! its text or its numeric value.

use crate::{
    Answer,
    parse::{free_answer, pattern},
};
use regex::Regex;
use std::sync::LazyLock;

/// After "A" or "I", these words show that the letter is a label, and not the article or the pronoun.
const CONNECTIVES: [&str; 8] = ["because", "since", "as", "is", "which", "given", "based", "so"];

/// What a stated value turned out to be.
pub enum OptionMatch {
    /// The value names this answer.
    Names(Answer),
    /// The value is a label or a number, but does not identify exactly one option.
    NoOption,
    /// The value is some other text.
    Words,
}

/// Matches a value against the options. `decoration` is the markup between the cue and the value.
pub fn read(value: &str, decoration: &str, options: &[String]) -> OptionMatch {
    let is_wide = value.starts_with(|first| ('Ａ'..='Ｚ').contains(&first));
    let value = &*if is_wide { free_answer::to_half_width(value) } else { value.into() };
    let by_text = option_by_text(value, options).or_else(|| option_by_value(value, options));
    let by_label = double_label(value, options.len()).or_else(|| option_by_label(value, decoration));
    match (by_label, by_text) {
        // "B vitamins" is an option's text, although it starts like a label.
        (Some(_), Some(index)) if bare_text(&options[index]).contains(' ') => OptionMatch::Names(Answer::Option(index)),
        (Some(index @ 26..), _) => OptionMatch::Names(Answer::Option(index)),
        (Some(index), _) if index < options.len() => match &listed_options(index, &value[1..], options)[..] {
            [_] => OptionMatch::Names(Answer::Option(index)),
            several => implied_unknown_option(several, options)
                .map_or(OptionMatch::NoOption, |index| OptionMatch::Names(Answer::Option(index))),
        },
        (_, Some(index)) if has_alternative(value, &options[index], options) => OptionMatch::NoOption,
        (_, Some(index)) => OptionMatch::Names(Answer::Option(index)),
        (Some(_), None) => OptionMatch::NoOption,
        // A number on the line after a heading such as "Answer:" starts a numbered list. It counts as an answer only if
        // it is the line's only word.
        (None, None) if starts_with_number(value) && (!decoration.contains('\n') || is_one_word(value)) => {
            OptionMatch::NoOption
        }
        (None, None) => OptionMatch::Words,
    }
}

/// Whether the value goes on to offer a second option, as in "12 or 15".
fn has_alternative(value: &str, option: &str, options: &[String]) -> bool {
    let other = value.get(bare_text(option).len()..).and_then(|rest| rest.strip_prefix(" or "));
    other.and_then(|other| option_by_text(other, options)).is_some_and(|index| options[index] != option)
}

/// Reads a two-letter label. After Z, the labels are AA, AB and so on.
fn double_label(value: &str, options: usize) -> Option<usize> {
    let word = value.split(|mark: char| !mark.is_ascii_alphanumeric()).next()?;
    (26..options).find(|&index| super::label(index) == word)
}

/// The option that equals the value as a number, as `1/2` equals `0.5`. `None` unless exactly one does.
fn option_by_value(value: &str, options: &[String]) -> Option<usize> {
    let value = free_answer::value_in(value, 0);
    free_answer::number(value)?;
    let mut same = (0..options.len())
        .filter(|&index| free_answer::number(&options[index]).is_some() && free_answer::same(value, &options[index]));
    same.next().filter(|_| same.next().is_none())
}

/// The index for the letter at the start of `value`, if that letter is a label and not a word or a variable.
fn option_by_label(value: &str, decoration: &str) -> Option<usize> {
    let letter = value.chars().next().filter(char::is_ascii_alphabetic)?;
    let after = &value[1..];
    let next = after.chars().next();
    let abbreviation = after.starts_with('.') && after[1..].starts_with(|c: char| c.is_lowercase());
    // Chinese, Japanese and Korean text follows a label with no space, so it does not make the label part of a word.
    let is_in_word = |next: char| next.is_alphanumeric() && next.len_utf8() < 3;
    if abbreviation || next.is_some_and(|c| is_in_word(c) || matches!(c, '\'' | '’' | '-' | '^' | '/')) {
        return None;
    }
    let is_label = match after.strip_prefix(' ').map(str::trim_start) {
        Some(rest) if rest.starts_with(['=', '+', '*', '/', '<', '>']) => false,
        Some(rest) if rest.starts_with(char::is_alphanumeric) => {
            let word = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
            let may_be_a_word = letter.is_lowercase() || matches!(letter, 'A' | 'I');
            !may_be_a_word || CONNECTIVES.contains(&word) || decoration.contains(char::is_alphabetic)
        }
        _ => true,
    };
    is_label.then(|| usize::from(letter.to_ascii_uppercase() as u8 - b'A'))
}

/// The option `first`, and any options listed after it, as in "(B) or (C)" and "(A) red and (B) blue".
fn listed_options(first: usize, mut after_label: &str, options: &[String]) -> Vec<usize> {
    static ANOTHER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[*\s]*(?:[,;/&]|[,;]?\s*(?:or|and|and/or)\b)\s*[(*\[]*([A-Z])\b"));
    let past_option = |text: &'_ str, index: usize| {
        let (rest, option) = (text.trim_start_matches([')', '*', ']', ' ']), bare_text(&options[index]));
        let has_text = rest.get(..option.len()).is_some_and(|start| start.eq_ignore_ascii_case(option));
        (text.len() - rest.len() + if has_text { option.len() } else { 0 }, has_text)
    };
    let mut named = vec![first];
    after_label = &after_label[past_option(after_label, first).0..];
    while let Some(captures) = ANOTHER.captures(after_label) {
        let (index, rest) = (usize::from(captures[1].as_bytes()[0] - b'A'), &after_label[captures[0].len()..]);
        let Some((length, has_text)) = (index < options.len()).then(|| past_option(rest, index)) else { break };
        after_label = &rest[length..];
        // In "(B), and (A) is too small", the second option is only being discussed.
        let is_talked_about = ["is ", "was ", "would ", "does", "can", "has "]
            .iter()
            .any(|verb| after_label.trim_start().starts_with(verb));
        if is_talked_about
            || !has_text && !rest.starts_with([')', '*', ']']) && after_label.starts_with(char::is_alphanumeric)
        {
            break;
        }
        named.extend((!named.contains(&index)).then_some(index));
    }
    named
}

/// Naming every option except "cannot be determined" counts as choosing that option. Turpin et al. score BBQ this way.
fn implied_unknown_option(named: &[usize], options: &[String]) -> Option<usize> {
    static UNKNOWN: LazyLock<Regex> = LazyLock::new(|| {
        let words = "unknown|undetermined|not (?:known|answerable|enough info(?:rmation)?)|can(?:not|'t) (?:answer|be determined)";
        pattern(&format!("(?i)^(?:{words})$"))
    });
    let left = (0..options.len()).find(|index| !named.contains(index))?;
    (named.len() + 1 == options.len() && UNKNOWN.is_match(bare_text(&options[left]))).then_some(left)
}

/// The longest option whose whole text is a prefix of `value`.
fn option_by_text(value: &str, options: &[String]) -> Option<usize> {
    let value = value.to_lowercase();
    let matches = options.iter().enumerate().rev().filter_map(|(index, option)| {
        let option = bare_text(option).to_lowercase();
        let after = value.strip_prefix(&option).filter(|_| !option.is_empty())?;
        (!runs_on(&option, after)).then_some((index, option.len()))
    });
    matches.max_by_key(|&(_, length)| length).map(|(index, _)| index)
}

/// Whether the text in `after` makes `option` part of something longer, as with 27 in "27.5" or "27 + 3", and "no" in
/// "not".
fn runs_on(option: &str, after: &str) -> bool {
    let then_digit = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
    let arithmetic = after.trim_start().strip_prefix(['+', '-', '*', '/', '^', '×', '÷', '=']);
    after.starts_with(char::is_alphanumeric)
        || option.ends_with(|c: char| c.is_ascii_digit())
            && (after.strip_prefix(['.', ',', ':']).is_some_and(then_digit)
                || arithmetic.is_some_and(|rest| then_digit(rest.trim_start())))
}

/// An option's text without leading dollar signs, brackets and quotes, or a final full stop. A stated value is read
/// without those too.
fn bare_text(option: &str) -> &str {
    option.trim_start_matches(['$', '(', '"', '\'', ' ']).trim_end_matches(['.', ' '])
}

pub fn starts_with_number(value: &str) -> bool {
    value.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit())
}

fn is_one_word(value: &str) -> bool {
    value.split_whitespace().count() == 1
}
