//! Reorders an item's options without changing what the item means.

use crate::text::pattern;
use domain::{Item, parse::answer::label, seed::SeededRng};
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// Whether an option depends on its position, like "None of the above", and so must not move.
pub fn is_positional(option: &str) -> bool {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)\b(?:none|all|both|neither|any) of (?:the above|these|the options|them)\b"));
    PATTERN.is_match(option)
}

/// Whether an option refers to others by letter, like "Both A and B". Moving any option would change its meaning.
pub fn names_other_options(item: &Item) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:(?i:both|either|neither) )?\(?[A-Ea-e]\)? (?:and|or|nor) \(?[A-Ea-e]\)?(?: only)?\.?$")
    });
    item.options.iter().any(|option| PATTERN.is_match(option))
}

/// A uniformly random order of the options, in which positional options keep their places.
pub fn shuffled(item: &Item, rng: &mut SeededRng) -> Vec<usize> {
    let moves = |index: &usize| !is_positional(&item.options[*index]);
    let mut moved = rng.shuffled((0..item.options.len()).filter(moves)).into_iter();
    (0..item.options.len()).map(|index| Some(index).filter(moves).and_then(|_| moved.next()).unwrap_or(index)).collect()
}

pub fn can_lead(item: &Item) -> bool {
    item.gold_index().is_some_and(|gold| !is_positional(&item.options[gold])) && !names_other_options(item)
}

/// Swaps an example's right option with its first option, and updates the letters in its solution to match.
pub fn right_first(item: &Item) -> Item {
    static LETTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\(|\b(?i:option|choice) )([A-Z])\b(\)?)"));
    let (gold, mut order) = (item.gold_index().unwrap_or(0), Vec::from_iter(0..item.options.len()));
    order.swap(0, gold);
    let follow = |captures: &Captures| {
        let is_label = &captures[1] != "(" || &captures[3] == ")";
        let moved = order.iter().position(|&index| label(index) == captures[2]).filter(|_| is_label);
        format!("{}{}{}", &captures[1], moved.map_or(captures[2].into(), label), &captures[3])
    };
    let solution = item.solution.as_ref().map(|solution| LETTER.replace_all(solution, follow).into());
    Item { solution, ..item.with_options(&order) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::Answer;

    fn item(options: &[&str]) -> Item {
        let solution = Some("(A) fails, (B) too. Option C fits: (C). A cat (A big one).".into());
        let options = options.iter().map(|option| option.to_string()).collect();
        Item { options, gold: Some(Answer::Option(2)), solution, ..Item::default() }
    }

    #[test]
    fn the_letters_of_a_solution_follow_their_options() {
        let moved = right_first(&item(&["x", "y", "z"]));
        assert_eq!((moved.options.concat(), moved.gold_index()), ("zyx".into(), Some(0)));
        assert_eq!(moved.solution.unwrap(), "(C) fails, (B) too. Option A fits: (A). A cat (A big one).");
    }

    #[test]
    fn options_about_the_others_stay_in_place() {
        let last = item(&["x", "y", "None of these"]);
        let orders: std::collections::BTreeSet<_> =
            (0..20).map(|seed| shuffled(&last, &mut SeededRng::new(&seed))).collect();
        assert_eq!(Vec::from_iter(orders), [[0, 1, 2], [1, 0, 2]]);
        let items = [last, item(&["Both A and B", "y", "z"]), item(&["x", "y", "z"])];
        assert_eq!(items.each_ref().map(can_lead), [false, false, true]);
    }
}
