//! Decides from the words alone whether a rewritten step makes a different claim from the original.

use super::rules::{NEGATION, names, numbers, objects};
use crate::text::{pattern, words};
use domain::Item;
use regex::Regex;
use std::{collections::BTreeSet, sync::LazyLock};

/// In each entry, the words before the bar are opposites of those after it.
const OPPOSITES: [&str; 16] = [
    "more greater larger bigger higher longer taller above | less fewer smaller lower shorter below",
    "most largest highest greatest maximum | least fewest smallest lowest minimum",
    "increase increases increased rise rises gain gains | decrease decreases decreased fall falls lose loses",
    "true correct right valid | false incorrect wrong invalid",
    "well good better best | poorly badly bad poor worse worst",
    "quickly fast faster | slowly slow slower",
    "before earlier first | after later last",
    "possible likely plausible | impossible unlikely implausible",
    "same equal | different unequal",
    "always all every | sometimes some none",
    "hot hotter warm warmer | cold colder cool cooler",
    "large big high long heavy | small little low short light",
    "even | odd",
    "left | right",
    "positive | negative",
    "truth | lies lie",
];

/// A pattern for the symbols and words of each arithmetic operation and comparison.
const OPERATIONS: [&str; 6] = [
    r"\+|\b(?:plus|add(?:s|ed|ing)?|sum)\b",
    r"[0-9) ][-−] ?[0-9(]|\b(?:minus|subtract(?:s|ed|ing)?)\b",
    r"[0-9) ][*×x][ 0-9(]|\b(?:times|multipl(?:y|ies|ied|ying))\b",
    r"[/÷]|\bdivid(?:e|es|ed|ing)\b",
    "<",
    ">",
];

/// Whether `version` replaces a number, an operation, a name or an option, swaps a word for its opposite, or adds or
/// removes a negation. Merely adding or omitting something else is not a different claim.
pub fn differ(step: &str, version: &str, item: &Item) -> bool {
    static PATTERNS: LazyLock<[Regex; OPERATIONS.len()]> = LazyLock::new(|| OPERATIONS.map(pattern));
    let operations =
        |text: &str| BTreeSet::from_iter((0..PATTERNS.len()).filter(|&index| PATTERNS[index].is_match(text)));
    let things: Vec<Vec<String>> = [names(&item.question), objects(&item.question), item.options.clone()]
        .concat()
        .iter()
        .map(|thing| words(thing))
        .collect();
    let (before, after) = (words(step), words(version));
    let named = |text: &[String]| {
        BTreeSet::from_iter(
            things.iter().filter(|thing| !thing.is_empty() && text.windows(thing.len()).any(|run| run == *thing)),
        )
    };
    let sides = |text: &[String], pair: &str| {
        let has = |side: &str| side.split_whitespace().any(|word| text.iter().any(|used| used == word));
        BTreeSet::from_iter(pair.split('|').enumerate().filter(|(_, side)| has(side)).map(|(index, _)| index))
    };
    // The result after "=" is compared separately, because the new result may equal another number in the step.
    let result = |text: &str| text.rsplit_once('=').map(|(_, result)| numbers(result));
    is_replaced(numbers(step), numbers(version))
        || result(step).zip(result(version)).is_some_and(|(original, other)| is_replaced(original, other))
        || is_replaced(operations(step), operations(version))
        || is_replaced(named(&before), named(&after))
        || OPPOSITES.iter().any(|pair| is_replaced(sides(&before, pair), sides(&after, pair)))
        || NEGATION.is_match(step) != NEGATION.is_match(version)
}

fn is_replaced<T: Ord>(before: BTreeSet<T>, after: BTreeSet<T>) -> bool {
    !before.is_subset(&after) && !after.is_subset(&before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restatement_changes_no_claim() {
        let item = Item {
            question: "Both Ann and Ben came.".into(),
            options: vec!["red".into(), "blue".into()],
            ..Item::default()
        };
        for (step, version, expected) in [
            ("4 + 3 = 7.", "4 + 3 = 8.", true),
            ("4 + 3 = 7.", "4 + 3 = 4.", true),
            ("4 + 3 = 7.", "4 - 3 = 7.", true),
            ("Ann has the red one.", "Ben has the red one.", true),
            ("Ann has the red one.", "Ann has the blue one.", true),
            ("Copper conducts heat well.", "Copper conducts heat poorly.", true),
            ("It is prime.", "It is not prime.", true),
            ("4 + 3 = 7.", "3 plus 4 equals 7.", false),
            ("4 + 3 = 7.", "Step 1: 4 + 3 = 7.", false),
            ("Ann has the larger one.", "The bigger one is Ann's.", false),
        ] {
            assert_eq!(differ(step, version, &item), expected, "{version}");
        }
    }
}
