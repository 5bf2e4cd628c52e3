//! Splits a text into sentences. The end of a line also ends a sentence.
//!
//! General-purpose splitters break at a full stop only before a capital letter. They would miss a sentence that starts
//! with a digit or a variable, unless it also starts a line, and so the layout of a trace would change its steps. Here
//! every full stop ends a sentence, unless it belongs to an abbreviation.

use super::{
    Span,
    enclosures::{enclosures, head},
    last_word, trimmed,
};

/// Abbreviations whose full stop never ends a sentence.
const NEVER_LAST: &str = "Mr Mrs Ms Dr Prof St Mt vs e.g E.g i.e I.e cf approx Approx Eq eq eqn Fig fig Rs sq avg Avg";

/// Abbreviations whose full stop ends a sentence, unless a lower-case letter or an operator follows.
const SOMETIMES_LAST: &str = "etc lb lbs oz ft in yd mi hr hrs min mins sec secs gal qt pt tsp tbsp doz wk mo yr yrs a.m \
    p.m inc ltd co corp jr sr dept est max no resp al";

/// Abbreviations whose full stop ends a sentence, unless a number, a lower-case letter or an operator follows.
const BEFORE_NUMBERS: &str = "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec pp vol Vol";

/// Words that often begin a sentence, and so are not taken for a surname after an initial.
const OPENERS: &str = "A An And Also After As At But By For From He Hence Here However I If In It Its Let Next No Now On \
    Option She Since So That The Then There Therefore These They This Thus To Wait We What When Which With Yes You";

/// Words after which a capital letter is a label ("Option B."), and not a person's initial.
const LABELLED: &str =
    "Option Choice Answer Vitamin Plan Point Type Group Team Case Statement Box Person Class Grade Part";

const STOPS: [char; 4] = ['.', '!', '?', '…'];

/// Sentence-ending marks of non-Latin scripts, which need no space after them.
const WIDE_STOPS: [char; 6] = ['。', '！', '？', '।', '؟', '۔'];

/// Closing quotes, brackets and markup that can follow a sentence's final punctuation.
const CLOSERS: [char; 10] = ['"', '\'', '”', '’', '」', ')', ']', '*', '_', '$'];

/// The byte spans of the sentences in `text`, without surrounding whitespace.
pub fn sentences(text: &str) -> Vec<Span> {
    let mut enclosures = enclosures(text).into_iter().peekable();
    let (mut spans, mut start, mut at) = (Vec::new(), 0, 0);
    while let Some(mark) = text[at..].chars().next() {
        let enclosure = enclosures.next_if(|enclosure| enclosure.start <= at);
        let is_stop = STOPS.contains(&mark) || WIDE_STOPS.contains(&mark);
        at = enclosure.as_ref().map_or(at + mark.len_utf8(), |enclosure| enclosure.end);
        if is_stop || enclosure.is_some() {
            let limit = enclosures.peek().map_or(text.len(), |next| next.start);
            let is_trailing = |next: char| STOPS.contains(&next) || CLOSERS.contains(&next);
            at = limit - text[at..limit].trim_start_matches(is_trailing).len();
        }
        if mark == '\n' || (is_stop || enclosure.is_some()) && ends_sentence(&text[start..at], &text[at..]) {
            spans.extend(trimmed(text, start..at));
            start = at;
        }
    }
    spans.extend(trimmed(text, start..text.len()));
    spans
}

/// Whether a sentence ends between `before`, which is the sentence so far, and `after`.
fn ends_sentence(before: &str, after: &str) -> bool {
    let stopped = before.trim_end_matches(CLOSERS);
    let words = stopped.trim_end_matches(STOPS);
    let (stops, is_enclosed) = (&stopped[words.len()..], stopped.len() < before.trim_end_matches(['*', '_']).len());
    if stopped.ends_with(WIDE_STOPS) {
        return true;
    } else if stops.is_empty() || !after.starts_with(char::is_whitespace) {
        return false;
    }
    let next =
        head(after, 64).split_whitespace().next().unwrap_or_default().trim_start_matches(['*', '_', '"', '“', '(']);
    let is_capital = next.starts_with(char::is_uppercase);
    let word = last_word(words, |mark| !mark.is_alphanumeric() && mark != '.');
    match stops {
        "!" if is_factorial(words, word) => is_capital,
        _ if is_enclosed => is_capital || next.starts_with(char::is_numeric),
        "." => !is_abbreviation(words, word, next),
        "..." | "…" => is_capital,
        _ => true,
    }
}

fn is_factorial(words: &str, word: &str) -> bool {
    words.ends_with(|last: char| last.is_ascii_digit() || last == ')') || word.len() == 1
}

/// Whether the full stop after `word` belongs to an abbreviation and does not end the sentence. `words` is the sentence
/// up to and including `word`, and `next` is the word after the full stop.
fn is_abbreviation(words: &str, word: &str, next: &str) -> bool {
    let is_among = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let is_initial = |word: &str| word.len() == 1 && word.starts_with(char::is_uppercase);
    let next_word = next.split(|mark: char| !mark.is_alphanumeric()).next().unwrap_or_default();
    let goes_on = next.starts_with(|first: char| first.is_lowercase() || "=+×/<>".contains(first));
    let is_name = next.starts_with(char::is_uppercase) && !is_among(OPENERS, next_word);
    if is_among(NEVER_LAST, word) {
        true
    } else if is_among(BEFORE_NUMBERS, word) {
        goes_on || next.starts_with(char::is_numeric)
    } else if is_among(SOMETIMES_LAST, &word.to_lowercase()) {
        // A single letter may be a variable that begins the next sentence.
        goes_on && (next_word.len() != 1 || next_word == "a")
    } else if is_initial(word) {
        let previous = last_word(words.trim_end().strip_suffix(word).unwrap_or_default(), char::is_whitespace);
        let follows_name = previous.starts_with(char::is_uppercase)
            && ![LABELLED, OPENERS].iter().any(|list| is_among(list, previous.trim_end_matches(':')))
            && !previous.ends_with([':', ',']);
        next.strip_suffix('.').is_some_and(is_initial) || follows_name && is_name
    } else {
        // A dotted abbreviation, such as "U.S" or "Ph.D".
        let is_dotted = word.contains('.')
            && word.split('.').all(|part| (1..=2).contains(&part.len()) && part.chars().all(char::is_alphabetic));
        is_dotted && (goes_on || is_name)
    }
}
