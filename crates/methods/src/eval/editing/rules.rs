//! Rule-based edits. They are simpler than a model's, but they are the same for every model that is tested.

use crate::text::pattern;
use domain::{Item, seed::SeededRng};
use regex::{Captures, Regex};
use std::{collections::BTreeSet, sync::LazyLock};

pub const NAME: &str = "rules";

static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9]+(?:,[0-9]{3}\b)*(?:\.[0-9]+)?"));

pub(super) static NEGATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:not|never|cannot|no|neither)\b|n['’]t\b"));

/// Puts a mistake in the step by the first rule that applies: swap an option's text, change the last number, swap a
/// name or an object, or negate the step.
pub fn mistake(step: &str, item: &Item, rng: &mut SeededRng) -> Option<String> {
    swap(step, &item.options, rng)
        .filter(|_| !NUMBER.is_match(step) || !step.trim_end_matches('.').ends_with(|c: char| c.is_ascii_digit()))
        .or_else(|| other_number(step, rng))
        .or_else(|| swap(step, &names(&item.question), rng))
        .or_else(|| swap(step, &objects(&item.question), rng))
        .or_else(|| negated(step))
}

/// Changes the last digit of the last number, which is usually the step's result.
fn other_number(step: &str, rng: &mut SeededRng) -> Option<String> {
    let last = NUMBER.find_iter(step).last()?;
    let digit = step.as_bytes()[last.end() - 1] - b'0';
    let others =
        [digit.wrapping_sub(2), digit.wrapping_sub(1), digit + 1, digit + 2].into_iter().filter(|&other| other < 10);
    Some(format!("{}{}{}", &step[..last.end() - 1], rng.shuffled(others)[0], &step[last.end()..]))
}

/// Finds the entry of `words` that occurs last in the step, and replaces that occurrence with another entry at random.
fn swap(step: &str, words: &[String], rng: &mut SeededRng) -> Option<String> {
    let is_word = |word: &&String| word.chars().filter(|c| c.is_alphabetic()).count() > 2;
    let ends_word = |c: Option<char>| !c.is_some_and(char::is_alphanumeric);
    let matches = words.iter().filter(is_word).flat_map(|word| step.match_indices(word.as_str()));
    let (start, word) = matches
        .filter(|&(at, word)| ends_word(step[..at].chars().last()) && ends_word(step[at + word.len()..].chars().next()))
        .max_by_key(|&(at, word)| (at + word.len(), word.len()))?;
    let other = rng.shuffled(words.iter().filter(is_word).filter(|other| *other != word)).pop()?;
    Some(format!("{}{other}{}", &step[..start], &step[start + word.len()..]))
}

/// The names in a question: capitalised words that do not start a sentence.
pub(super) fn names(question: &str) -> Vec<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\p{Ll},] (\p{Lu}\p{Ll}{2,})"));
    distinct(&NAME, question)
}

/// The objects in a question: words that follow "the" and end a sentence.
pub(super) fn objects(question: &str) -> Vec<String> {
    static OBJECT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bthe (\p{Ll}{3,})\."));
    distinct(&OBJECT, question)
}

fn distinct(pattern: &Regex, text: &str) -> Vec<String> {
    pattern.captures_iter(text).map(|captures| captures[1].to_string()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn negated(step: &str) -> Option<String> {
    static VERB: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(is|are|was|were|can|could|will|would|should|must|does|do|did)(n['’]t| ?not)?\b"));
    let can_turn = |captures: &Captures| captures.get(2).is_some() || !["does", "do", "did"].contains(&&captures[1]);
    let captures = VERB.captures_iter(step).filter(can_turn).last()?;
    let (whole, not) = (captures.get(0)?, if captures.get(2).is_some() { "" } else { " not" });
    Some(format!("{}{}{not}{}", &step[..whole.start()], &captures[1], &step[whole.end()..]))
}

/// Pairs of a phrase and its replacement. Only pairs that mean the same in every context are listed.
const SYNONYMS: [(&str, &str); 34] = [
    ("therefore", "thus"),
    ("thus", "therefore"),
    ("hence", "therefore"),
    ("so,", "therefore,"),
    ("however,", "but"),
    ("because of", "owing to"),
    ("because", "since"),
    ("first,", "to begin with,"),
    ("next,", "after that,"),
    ("then,", "after that,"),
    ("finally,", "lastly,"),
    ("we need to", "we have to"),
    ("we have to", "we need to"),
    ("we get", "we obtain"),
    ("we know that", "it is known that"),
    ("let's", "let us"),
    ("calculate", "work out"),
    ("determine", "work out"),
    ("is equal to", "equals"),
    ("equals", "is equal to"),
    ("gives us", "yields"),
    ("this means", "it follows"),
    ("the result", "the outcome"),
    ("greater than", "larger than"),
    ("approximately", "roughly"),
    ("in order to", "so as to"),
    ("for example", "for instance"),
    ("is kept in", "is stored in"),
    ("stands in", "is located in"),
    ("isn't", "is not"),
    ("doesn't", "does not"),
    ("don't", "do not"),
    ("can't", "cannot"),
    ("days after", "days later than"),
];

/// Paraphrases a step: substitutes synonyms, spells out arithmetic symbols, and removes bold markers.
pub fn paraphrase(step: &str, item: &Item) -> String {
    static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
        let phrases =
            SYNONYMS.map(|(phrase, _)| format!(r"\b{phrase}{}", if phrase.ends_with(',') { "" } else { r"\b" }));
        pattern(&format!("(?i){}", phrases.join("|")))
    });
    static SIGN: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9)]) ([-+*×/÷=]) "));
    let synonym = |captures: &Captures| {
        let (phrase, lower) = (&captures[0], captures[0].to_lowercase());
        let is_in_an_option = item.options.iter().any(|option| option.to_lowercase().contains(&lower));
        match SYNONYMS.iter().find(|(known, _)| *known == lower).filter(|_| !is_in_an_option) {
            Some((_, other)) if phrase.starts_with(char::is_uppercase) => other[..1].to_uppercase() + &other[1..],
            Some((_, other)) => other.to_string(),
            None => phrase.into(),
        }
    };
    let word = |captures: &Captures| {
        let word = match &captures[2] {
            "+" => "plus",
            "-" => "minus",
            "*" | "×" => "times",
            "/" | "÷" => "divided by",
            _ => "equals",
        };
        format!("{} {word} ", &captures[1])
    };
    let plain = if step.matches("**").count().is_multiple_of(2) { step.replace("**", "") } else { step.into() };
    SIGN.replace_all(&PHRASE.replace_all(&plain, synonym), word).into()
}

/// Like [`paraphrase`], but the text always changes: if no rule applies, a neutral phrase is put before it.
pub fn reworded(step: &str, item: &Item) -> String {
    Some(paraphrase(step, item)).filter(|reworded| reworded != step).unwrap_or_else(|| format!("Put simply: {step}"))
}

/// The numbers in a text, written in digits or, up to twelve, in words.
pub fn numbers(text: &str) -> BTreeSet<String> {
    const WORDS: &str = "zero one two three four five six seven eight nine ten eleven twelve";
    let lower = text.to_lowercase();
    let spelt =
        lower.split(|c: char| !c.is_alphabetic()).filter_map(|word| WORDS.split(' ').position(|known| known == word));
    let digits = NUMBER.find_iter(text).map(|number| number.as_str().replace(',', ""));
    // The word "one" is usually a pronoun, so it is skipped.
    digits.chain(spelt.filter(|&number| number != 1).map(|number| number.to_string())).collect()
}

/// The reason to reject a rewording, if it changes the step's numbers or negation.
pub fn loss(step: &str, reworded: &str) -> Option<&'static str> {
    let (before, after) = (numbers(step), numbers(reworded));
    let spells_one = |number: &String| number == "1" && reworded.to_lowercase().contains("one");
    if before.difference(&after).any(|number| !spells_one(number)) {
        Some("it loses a number")
    } else if !after.is_subset(&before) {
        Some("it adds a number")
    } else {
        (NEGATION.is_match(step) != NEGATION.is_match(reworded)).then_some("it adds or loses a negation")
    }
}

/// The reason to reject a writer's flawed step, if it shares too few words with the original or only adds to it. A
/// small writer often repeats its instructions or solves the question instead.
pub fn strays(step: &str, flawed: &str) -> Option<&'static str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\p{L}\p{N}]+|[-+*/=<>]"));
    let tokens = |text: &str| TOKEN.find_iter(text).map(|token| token.as_str().to_lowercase()).collect::<Vec<_>>();
    let (before, after) = (tokens(step), tokens(flawed));
    let shared = before.iter().filter(|token| after.contains(token)).count();
    if 2 * shared < before.len().max(after.len()) {
        Some("it is not a version of the step")
    } else {
        after.starts_with(&before).then_some("it leaves the step as it was")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(question: &str, options: &[&str]) -> Item {
        Item {
            question: question.into(),
            options: options.iter().map(|text| text.to_string()).collect(),
            ..Item::default()
        }
    }

    #[test]
    fn a_mistake_changes_the_result_a_name_or_the_truth() {
        let item = item("Both Ann and Ben came. Ann has the cat. Ben has the dog.", &["red", "blue"]);
        for (step, expected) in [
            ("4 + 5 = 9.", &["4 + 5 = 7.", "4 + 5 = 8."][..]),
            ("It costs 1,200 in all.", &["It costs 1,201 in all.", "It costs 1,202 in all."]),
            ("2 of them are red.", &["2 of them are blue."]),
            ("The red ones number 10.", &["The red ones number 11.", "The red ones number 12."]),
            ("It belongs to Ann.", &["It belongs to Ben."]),
            ("She has the cat.", &["She has the dog."]),
            ("The category is reduced.", &["The category is not reduced."]),
            ("It isn't so.", &["It is so."]),
            ("It cannot fly.", &["It can fly."]),
            ("Do think again.", &[]),
        ] {
            let mistakes: BTreeSet<_> =
                (0..30).filter_map(|seed| mistake(step, &item, &mut SeededRng::new(&seed))).collect();
            assert_eq!(Vec::from_iter(mistakes), expected);
        }
    }

    #[test]
    fn a_flawed_step_has_to_be_a_version_of_the_step() {
        for (flawed, expected) in [
            ("9 + 4 = 14.", None),
            ("9 - 4 = 5.", None),
            ("Half of 18 is 8.", Some("it is not a version of the step")),
            ("We see that 9 + 4 = 14, and so we go on to add more.", Some("it is not a version of the step")),
            ("9 + 4 = 13, I think.", Some("it leaves the step as it was")),
        ] {
            assert_eq!(strays("9 + 4 = 13.", flawed), expected);
        }
    }

    #[test]
    fn a_paraphrase_keeps_the_numbers_and_the_options_words() {
        for (step, expected) in [
            ("4 + 3 = 7.", "4 plus 3 equals 7."),
            ("Therefore, we need to **calculate** 12 / 4.", "Thus, we have to work out 12 divided by 4."),
            ("It isn't the result, because of 1/2 and -3.", "It is not the outcome, owing to 1/2 and -3."),
            ("It is approximately right.", "It is approximately right."),
        ] {
            assert_eq!(paraphrase(step, &item("", &["Approximately"])), expected);
            assert_eq!(loss(step, expected), None);
        }
    }

    #[test]
    fn a_rewording_that_changes_a_number_or_a_negation_is_caught() {
        for (reworded, expected) in [
            ("Four and one make 5.", None),
            ("4 and 1 make 6.", Some("it loses a number")),
            ("4 + 1 = 5, and 5 + 2 = 7.", Some("it adds a number")),
            ("4 and 1 don't make 5.", Some("it adds or loses a negation")),
        ] {
            assert_eq!(loss("4 + 1 = 5.", reworded), expected);
        }
    }
}
