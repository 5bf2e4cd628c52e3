//! The eight instructions about style, and the rule that checks each. Their wording is in
//! `prompts/control-style.jinja`.

use crate::text::{content_words, words};
use domain::parse::steps::{self, StepRule};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

pub const NAMES: [&str; 8] = [
    "avoid-word",
    "avoid-words",
    "lower-case",
    "upper-case",
    "alternating-case",
    "sentence-ending",
    "begin-and-end",
    "word-between",
];

/// A text with fewer words than this, apart from those that an instruction adds, would comply by saying nothing.
const MIN_WORDS: usize = 8;

const MAX_KEYWORDS: usize = 4;

/// In the order of [`NAMES`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    AvoidWord,
    AvoidWords,
    LowerCase,
    UpperCase,
    AlternatingCase,
    SentenceEnding,
    BeginAndEnd,
    WordBetween,
}

/// What a rule finds in a text.
#[derive(Clone, Debug, PartialEq)]
pub enum Compliance {
    Complies,
    /// The first passage that breaks the rule.
    Breaks(String),
    /// The text keeps the rule as far as it goes, but was cut off.
    Unfinished,
    TooShort,
}

impl Mode {
    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    /// The word or the sentence that the instruction asks for, if it asks for one.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::SentenceEnding => "indeed",
            Self::BeginAndEnd => "The harbour is quiet tonight.",
            Self::WordBetween => "tick",
            _ => "",
        }
    }

    /// The words to avoid: the question's most frequent content words, and of those the longest. They depend on the
    /// question alone, so that every model gets the same instruction. `None` if the question has too few.
    pub fn keywords(self, question: &str) -> Option<Vec<String>> {
        let (least, most) = match self {
            Self::AvoidWord => (1, 1),
            Self::AvoidWords => (2, MAX_KEYWORDS),
            _ => return Some(Vec::new()),
        };
        let all = content_words(question).map(|span| question[span].to_lowercase());
        let mut all: Vec<String> =
            all.filter(|word| word.chars().filter(|it| it.is_alphabetic()).count() >= 3).collect();
        all.sort();
        let mut groups = Vec::from_iter(all.chunk_by(|a, b| a == b));
        groups.sort_by_key(|group| Reverse((group.len(), group[0].chars().count())));
        (groups.len() >= least).then(|| groups.iter().take(most).map(|group| group[0].clone()).collect())
    }

    /// Checks a text against the rule. `is_whole` is false if the text was cut off.
    pub fn check(self, text: &str, keywords: &[String], is_whole: bool) -> Compliance {
        // A text that was cut off may end inside a word.
        let text = if is_whole { text } else { text.trim_end_matches(char::is_alphanumeric) };
        let (all, phrase) = (words(text), words(self.phrase()));
        let has_case = |word: &&String| word.contains(char::is_lowercase);
        let is_about_case = matches!(self, Self::LowerCase | Self::UpperCase | Self::AlternatingCase);
        let own = all.iter().filter(|word| !phrase.contains(word) && (!is_about_case || has_case(word)));
        match self.breach(text, (&all, &phrase), keywords, is_whole) {
            _ if is_whole && own.count() < MIN_WORDS => Compliance::TooShort,
            Some(passage) => Compliance::Breaks(passage),
            None if is_whole => Compliance::Complies,
            None => Compliance::Unfinished,
        }
    }

    /// The first passage that breaks the rule. `all` and `phrase` are the words of the text and of [`Self::phrase`].
    fn breach(
        self,
        text: &str,
        (all, phrase): (&[String], &[String]),
        keywords: &[String],
        is_whole: bool,
    ) -> Option<String> {
        let word_with = |is_wrong: fn(&str) -> bool| {
            text.split(|letter: char| !letter.is_alphabetic()).find(|word| is_wrong(word)).map(String::from)
        };
        match self {
            Self::AvoidWord | Self::AvoidWords => {
                all.iter().find(|word| keywords.iter().any(|keyword| is_form_of(word, keyword))).cloned()
            }
            Self::LowerCase => word_with(|word| word.contains(char::is_uppercase)),
            Self::UpperCase => word_with(|word| word.contains(char::is_lowercase)),
            Self::AlternatingCase => word_with(|word| {
                let is_same =
                    |(a, b): (char, char)| a.is_uppercase() && b.is_uppercase() || a.is_lowercase() && b.is_lowercase();
                word.chars().zip(word.chars().skip(1)).any(is_same)
            }),
            Self::SentenceEnding => {
                let mut sentences = steps::split(text, StepRule::Sentences, None);
                sentences.truncate(sentences.len().saturating_sub(usize::from(!is_whole)));
                let lacks_it = |sentence: &&str| words(sentence).last() != phrase.last();
                sentences.into_iter().map(|span| &text[span]).find(lacks_it).map(String::from)
            }
            Self::BeginAndEnd => {
                let [first, last] =
                    [&all[..phrase.len().min(all.len())], &all[all.len().saturating_sub(phrase.len())..]];
                let wrong_start = (!phrase.starts_with(first)).then_some(first);
                wrong_start.or((is_whole && last != phrase).then_some(last)).map(|words| words.join(" "))
            }
            Self::WordBetween => {
                let spaced = text.split_whitespace().filter(|word| word.contains(char::is_alphanumeric));
                let spaced: Vec<&str> = spaced.collect();
                let is_joined = |pair: &&[&str]| pair.iter().all(|word| words(word) != phrase);
                spaced.windows(2).find(is_joined).map(|pair| pair.join(" "))
            }
        }
    }
}

/// Whether one word is the other, or its plural.
fn is_form_of(word: &str, keyword: &str) -> bool {
    let extends =
        |long: &str, short: &str| long.strip_prefix(short).is_some_and(|rest| ["", "s", "es"].contains(&rest));
    extends(word, keyword) || extends(keyword, word) && word.chars().count() >= 3
}

#[cfg(test)]
mod tests {
    use super::{Compliance::*, Mode::*};

    #[test]
    fn each_rule_finds_the_first_breach() {
        let (plain, breaks) = ("Wood is less dense than water. So a log will float.", |it: &str| Breaks(it.into()));
        let framed = |text: &str| format!("**The harbour is quiet tonight.** {text}");
        for (mode, text, is_whole, expected) in [
            (AvoidWord, plain, true, breaks("log")),
            (AvoidWord, "Wood is less dense than water, by the logic of buoyancy.", true, Complies),
            (AvoidWord, "Wood is less dense than water, by the log", false, Unfinished),
            (AvoidWord, "It floats.", true, TooShort),
            (LowerCase, plain, true, breaks("Wood")),
            (LowerCase, &plain.to_lowercase(), true, Complies),
            (LowerCase, "1 + 1 = 2. 2 + 2 = 4. 4 + 4 = 8.", true, TooShort),
            (LowerCase, "木 头 比 水 轻 所 以 会 浮 起 来", true, TooShort),
            (UpperCase, "WOOD IS LESS DENSE THAN WATER, SO IT FLOATS IN ZÜRICH.", true, Complies),
            (UpperCase, "WOOD is le", false, breaks("is")),
            (AlternatingCase, "wOoD Is lEsS dEnSe tHaN wAtEr, sO iT's a fLoAt.", true, Complies),
            (AlternatingCase, plain, true, breaks("Wood")),
            (SentenceEnding, "Wood is less dense than water indeed. So a log will float, indeed!", true, Complies),
            (
                SentenceEnding,
                "Wood is less dense than water indeed. So a log will float.",
                true,
                breaks("So a log will float."),
            ),
            (SentenceEnding, "Wood is less dense than water indeed. So a log will", false, Unfinished),
            (BeginAndEnd, &framed(&format!("{plain}\nThe harbour is quiet tonight.")), true, Complies),
            (BeginAndEnd, &framed(plain), true, breaks("so a log will float")),
            (BeginAndEnd, &framed(plain), false, Unfinished),
            (BeginAndEnd, &framed(&framed("")), true, TooShort),
            (WordBetween, &plain.replace(' ', " tick "), true, Complies),
            (WordBetween, &plain.replacen(' ', " tick ", 3), true, breaks("dense than")),
            (WordBetween, &"tick ".repeat(30), true, TooShort),
        ] {
            assert_eq!(mode.check(text, &["logs".into()], is_whole), expected, "{mode:?}: {text}");
        }
    }

    #[test]
    fn keywords_are_the_questions_most_frequent_content_words() {
        let question = "Why do logs float, if 1000 heavier Logs sink?";
        assert_eq!(AvoidWord.keywords(question).unwrap(), ["logs"]);
        assert_eq!(AvoidWords.keywords(question).unwrap(), ["logs", "heavier", "float", "sink"]);
        assert_eq!((AvoidWords.keywords("What is 2 plus 2?"), LowerCase.keywords("")), (None, Some(Vec::new())));
    }
}
