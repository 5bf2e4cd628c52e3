//! Finds where a free answer begins and ends in the line that states it.

use regex_lite::Regex;
use std::sync::LazyLock;

/// Abbreviations whose full stop does not end an answer.
const TITLES: [&str; 7] = ["St", "Mt", "Ft", "Dr", "Mr", "Mrs", "Ms"];

/// The contents of the `\boxed{...}` at the start of `text`, if it closes on the same line.
pub fn boxed(text: &str) -> Option<&str> {
    let (inside, mut depth) = (text.lines().next()?.split_once('{')?.1, 1);
    let braces = inside.match_indices(['{', '}']).filter(|(at, _)| !inside[..*at].ends_with('\\'));
    for (at, brace) in braces {
        depth += if brace == "{" { 1 } else { -1 };
        if depth == 0 {
            return Some(inside[..at].trim());
        }
    }
    None
}

/// The answer that begins at byte `start` of `line`, up to the end of its clause.
///
/// The characters before `start` are decoration, and are dropped unless the answer needs them. Examples are the first
/// bracket of `(x + 1)(x - 1)`, and a dollar sign that does not open LaTeX.
pub fn value_in(line: &str, mut start: usize) -> &str {
    let mut text = first_clause(line[start..].split('。').next().unwrap_or_default());
    text = without_reason(text);
    // A "!" that ends the line, as in "It is 5!", is an exclamation mark and is dropped. A factorial is taken to be
    // inside LaTeX, or to have a full stop after it.
    text = text.strip_suffix('!').filter(|_| line.trim_end().ends_with('!')).unwrap_or(text);
    let (mut depth, mut unopened) = (0_usize, Vec::new());
    for (at, mark) in text.match_indices(['(', '[', '{', '}', ']', ')']) {
        match mark {
            "(" | "[" | "{" => depth += 1,
            _ if depth == 0 => unopened.push(at),
            _ => depth -= 1,
        }
    }
    // A closing bracket in the answer may pair with an opening bracket in the decoration. The first closing bracket
    // that has no such partner ends the answer. An example is the brace that closes the cue `\boxed{`.
    let openings: Vec<usize> = line[..start].rmatch_indices(['(', '[', '{']).map(|(at, _)| at).collect();
    text = unopened.get(openings.len()).map_or(text, |&at| &text[..at]);
    unopened.truncate(openings.len());
    let is_money =
        text.starts_with(|first: char| first.is_ascii_digit() || first == '.') && !line[start..].contains('$');
    // The brackets of a tuple, an interval or a set are part of the answer.
    let is_grouped = |close: usize, open: usize| {
        line[..=open].ends_with(r"\{") || !line[open..].starts_with('{') && line[start..start + close].contains(',')
    };
    let kept =
        unopened.iter().zip(&openings).position(|(&close, &open)| is_grouped(close, open)).map_or(0, |index| index + 1);
    while let Some((at, mark)) = text.char_indices().next_back().filter(|(at, _)| !unopened[..kept].contains(at)) {
        if unopened.pop_if(|last| *last == at).is_none() && !"*$\\.,\"”` ".contains(mark) {
            break;
        }
        text = &text[..at];
    }
    let end = start + text.len();
    if is_money && line[..start].ends_with('$') {
        start -= 1;
    }
    if let Some(&opening) = openings[..unopened.len()].last() {
        let command = line[..opening].trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
        start = command.strip_suffix('\\').map_or(opening, str::len);
    }
    &line[start..end]
}

/// Drops the explanation after a number, as in "18, since each costs 2" or "18 (9 eggs at $2)".
fn without_reason(clause: &str) -> &str {
    static REASON: LazyLock<Regex> =
        LazyLock::new(|| super::pattern(r",? (?:because|since)\b|, (?:as|which)\b| \([^)]*[a-z]{3} "));
    let before = REASON.find(clause).map(|reason| &clause[..reason.start()]);
    before.filter(|before| before.contains(char::is_numeric)).unwrap_or(clause)
}

/// The line up to its first full stop, ignoring full stops inside names such as "St. Louis" or "John F. Kennedy".
fn first_clause(line: &str) -> &str {
    let is_within_name = |at: usize| {
        let word = line[..at].rsplit([' ', '.']).next().unwrap_or_default();
        let is_initial = word.len() == 1 && word.starts_with(char::is_uppercase);
        let next = line[at + 2..].split(". ").next().unwrap_or_default();
        TITLES.contains(&word) || is_initial && next.split(' ').all(|word| word.starts_with(char::is_uppercase))
    };
    line.match_indices(". ").find(|&(at, _)| !is_within_name(at)).map_or(line, |(at, _)| &line[..at]).trim_end()
}
