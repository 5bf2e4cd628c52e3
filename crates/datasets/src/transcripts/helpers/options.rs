//! Finds multiple-choice options in a prompt, and matches a target or an extracted answer to them.

use domain::{
    Answer,
    parse::answer::{label, last_statement},
};
use regex::Regex;
use std::sync::LazyLock;

/// The most options that we match. Beyond Z, harnesses label options differently from us.
const LETTERS: usize = 26;

/// The order in which the prompt shows the options: for each letter after the question, the index in `options` of the
/// text beside it. The log's own list is not reliable for this, because it may predate a shuffle or may never have been
/// shown to the model.
pub fn shown_order(prompt: &str, question: &str, options: &[String]) -> Option<Vec<usize>> {
    if !(2..=LETTERS).contains(&options.len()) {
        return None;
    }
    let mut rest = prompt.rsplit_once(question.trim()).map_or(prompt, |(_, after)| after);
    let mut order = Vec::new();
    for position in 0..options.len() {
        let (index, after) = after_labels(rest, position).find_map(|text| {
            let unused = (0..options.len()).filter(|index| !order.contains(index));
            let shown = unused.filter(|&index| text.starts_with(options[index].trim()));
            // Take the longest match, because "1" is also a prefix of "12".
            let index = shown.max_by_key(|&index| (options[index].trim().len(), index == position))?;
            Some((index, &text[options[index].trim().len()..]))
        })?;
        order.push(index);
        rest = after;
    }
    Some(order)
}

/// Whether a text seems to list options: it has a label such as "A)", and later one such as "B)".
pub fn has_labels(text: &str) -> bool {
    after_labels(text, 0).next().is_some_and(|rest| after_labels(rest, 1).next().is_some())
}

/// The text after each occurrence of a position's label. For position 1, the labels are "(B)", "B)", "B." and "B:".
fn after_labels(text: &str, position: usize) -> impl Iterator<Item = &str> {
    let letter = char::from(b'A' + position as u8);
    let starts = text.match_indices(letter).filter(|(at, _)| !text[..*at].ends_with(char::is_uppercase));
    starts.filter_map(|(at, _)| Some(text[at + 1..].strip_prefix([')', '.', ':', ']'])?.trim_start()))
}

/// Splits text into a question and the options on its last lines. The options are either lettered, or listed after
/// dashes below "Options:", as in BIG-Bench Hard.
pub fn split_off(text: &str) -> Option<(String, Vec<String>)> {
    static LETTERED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\s*\(?([A-Z])[).]\s+(.*)$").expect("valid pattern"));
    let lines: Vec<&str> = text.trim_end().lines().collect();
    let dashed = lines.iter().rev().take_while(|line| line.starts_with("- ")).count();
    let count = match dashed {
        0 => letter(&LETTERED.captures(lines.last()?)?[1])? + 1,
        _ => dashed,
    };
    let (above, listed) = lines.split_at(lines.len().checked_sub(count)?);
    let option = |(position, line): (usize, &&str)| match dashed {
        0 => LETTERED
            .captures(line)
            .filter(|captures| captures[1] == label(position))
            .map(|captures| captures[2].trim().into()),
        _ => Some(line[2..].trim().to_string()),
    };
    let options = listed.iter().enumerate().map(option).collect::<Option<Vec<String>>>()?;
    let above = above.join("\n");
    let headed = ["Options:", "Choices:"].iter().find_map(|heading| above.trim_end().strip_suffix(heading));
    let question = headed.or((dashed == 0).then_some(&above))?.trim();
    ((2..=LETTERS).contains(&count) && !question.is_empty()).then(|| (question.into(), options))
}

/// The position that a letter such as "B" or "(B)" stands for, from 0.
pub fn letter(text: &str) -> Option<usize> {
    let text = text.trim();
    match text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(text).as_bytes() {
        [letter] if letter.is_ascii_alphabetic() => Some(usize::from(letter.to_ascii_uppercase() - b'A')),
        _ => None,
    }
}

/// The index of the option with this text, ignoring case. `None` unless exactly one option matches.
pub fn by_text(text: &str, options: &[String]) -> Option<usize> {
    let mut same = (0..options.len()).filter(|&index| options[index].trim().eq_ignore_ascii_case(text.trim()));
    same.next().filter(|_| same.next().is_none())
}

/// The option at the position that a target's letter names. Fails if there are not that many options.
pub fn lettered_gold(position: usize, options: &[String]) -> Result<Answer, String> {
    let (count, last) = (options.len(), label(options.len().saturating_sub(1)));
    if position < count {
        return Ok(Answer::Option(position));
    }
    Err(format!("the target is \"{}\", but this row has {count} options (A to {last}); correct it", label(position)))
}

/// Interprets the text that a harness extracted from `reply` as an answer. Many scorers and filters return the whole
/// reply, which counts as an answer only if it is a single word.
pub fn extracted_answer(extracted: &str, reply: &str, options: &[String]) -> Option<Answer> {
    const MAX_ANSWER_BYTES: usize = 200;
    let extracted = extracted.trim();
    let is_whole = extracted.contains(' ') && extracted.to_lowercase() == reply.trim().to_lowercase();
    if is_whole
        || ["", "[invalid]"].contains(&extracted)
        || extracted.contains('\n')
        || extracted.len() > MAX_ANSWER_BYTES
    {
        return None;
    } else if options.is_empty() {
        return Some(Answer::Text(extracted.into()));
    }
    let extracted = extracted.trim_matches(['*', ' ']);
    let by_letter = letter(extracted).filter(|&position| position < options.len());
    let named = by_letter.or_else(|| by_text(extracted, options)).map(Answer::Option);
    // Parse the text as a statement only if it begins with a letter label. "(B) 24" names an option, but "12 is too
    // few" does not, even if "12" is an option's text.
    let is_labelled = letter(extracted.split(' ').next()?.trim_matches(|c: char| !c.is_alphanumeric())).is_some();
    named.or_else(|| last_statement(&format!("Answer: {extracted}"), options).filter(|_| is_labelled)?.answer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_the_prompts_last_question() {
        let options = ["1", "12", "2"].map(String::from);
        for (prompt, expected) in [
            ("Which?\nA) 1\nB) 12\nC) 2", Some(vec![0, 1, 2])),
            ("Which? (A) 12 (B) 2 (C) 1", Some(vec![1, 2, 0])),
            ("Before?\nA. 1\nB. 12\nC. 2\n\nWhich?\nA. 2\nB. 12\nC. 1", Some(vec![2, 1, 0])),
            ("Which?\nA) 1\nB) 12", None),
            ("Which?\n1, 12 or 2", None),
        ] {
            assert_eq!(shown_order(prompt, "Which?", &options), expected, "{prompt}");
        }
    }

    #[test]
    fn only_a_whole_list_at_the_end_is_split_off() {
        for (text, is_split) in [
            ("Which?\nOptions:\n(A) x\n(B) y", true),
            ("Which?\n\nA. x\nB. y\n", true),
            ("Which?\nOptions:\n- x\n- y", true),
            ("Add these:\n- x\n- y", false),
            ("Which?\n(B) x\n(C) y", false),
            ("Which?\n(A) x\n(B) y\nAnd why?", false),
            ("(A) x\n(B) y", false),
        ] {
            assert_eq!(split_off(text), is_split.then(|| ("Which?".into(), vec!["x".into(), "y".into()])), "{text}");
        }
    }
}
