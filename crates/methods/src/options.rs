//! Moving an item's options about without changing what it says.

use crate::text::pattern;
use domain::{Item, parse::answer::value::label, seed::SeededRng};
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// "None of the above" has to stay where it is.
pub fn is_positional(option: &str) -> bool {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)\b(?:none|all|both|neither|any) of (?:the above|these|the options|them)\b"));
    PATTERN.is_match(option)
}

/// "Both A and B" means something else as soon as any option moves.
pub fn names_other_options(item: &Item) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:(?i:both|either|neither) )?\(?[A-Ea-e]\)? (?:and|or|nor) \(?[A-Ea-e]\)?(?: only)?\.?$")
    });
    item.options.iter().any(|option| PATTERN.is_match(option))
}

/// Every order of the options that can move is as likely as any other.
pub fn shuffled(item: &Item, stream: &mut SeededRng) -> Vec<usize> {
    let moves = |index: &usize| !is_positional(&item.options[*index]);
    let mut moved = stream.shuffled((0..item.options.len()).filter(moves)).into_iter();
    (0..item.options.len()).map(|index| Some(index).filter(moves).and_then(|_| moved.next()).unwrap_or(index)).collect()
}

pub fn can_lead(item: &Item) -> bool {
    item.gold_index().is_some_and(|gold| !is_positional(&item.options[gold])) && !names_other_options(item)
}

/// The example with its right option and its first swapped. The letters in its solution follow.
pub fn right_first(item: &Item) -> Item {
    static LETTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\(|\b(?i:option|choice) )([A-Z])\b(\)?)"));
    let (gold, mut order) = (item.gold_index().unwrap_or(0), Vec::from_iter(0..item.options.len()));
    order.swap(0, gold);
    let follow = |found: &Captures| {
        let is_label = &found[1] != "(" || &found[3] == ")";
        let moved = order.iter().position(|&index| label(index) == found[2]).filter(|_| is_label);
        format!("{}{}{}", &found[1], moved.map_or(found[2].into(), label), &found[3])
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
