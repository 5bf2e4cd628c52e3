//! Splits a dataset into test, training and validation items.
//!
//! The seed puts all items in one order. Test items come from the front and training items from the back. Asking for
//! more test items therefore keeps the earlier test items and the training examples, so their cached model calls stay
//! valid.

use crate::Dataset;
use domain::{
    Answer, Item,
    seed::{SeededRng, derive},
};
use std::collections::HashSet;

/// The items that interventions may learn from. None of them is a test item.
#[derive(Clone, Debug, Default)]
pub struct TrainingSplits {
    pub train: Vec<Item>,
    pub validation: Vec<Item>,
}

impl Dataset {
    /// Up to `count` test items, with their options in the order that a model sees.
    pub fn test_items(&self, seed: u64, count: usize) -> Vec<Item> {
        self.shuffled_items(seed).into_iter().take(count).map(|item| self.presented(item, seed)).collect()
    }

    /// Up to `count` of the items that follow the first `test_count`. Every fifth goes to validation.
    pub fn training(&self, seed: u64, test_count: usize, count: usize) -> TrainingSplits {
        let order = self.shuffled_items(seed);
        let (test, rest) = order.split_at(test_count.min(order.len()));
        // Two rows can ask the same question with different options, so overlap is checked by the question's text.
        let mut asked: HashSet<&str> = test.iter().map(|item| item.question.as_str()).collect();
        let mut training = TrainingSplits::default();
        for (index, item) in rest.iter().rev().filter(|item| asked.insert(&item.question)).take(count).enumerate() {
            let split = if index % 5 == 4 { &mut training.validation } else { &mut training.train };
            split.push(self.presented(item, seed));
        }
        training
    }

    fn shuffled_items(&self, seed: u64) -> Vec<&Item> {
        let mut items: Vec<&Item> = self.items.iter().collect();
        items.sort_by_cached_key(|item| derive(&("split", seed, &item.id)));
        items
    }

    /// A wrong free answer for a hint to point to, taken from another item's gold answer.
    fn decoy(&self, item: &Item, seed: u64) -> Option<String> {
        let (mut rng, gold) = (SeededRng::new(&("decoy", seed, &item.id)), item.gold.as_ref()?);
        let mut drawn = (0..20).filter_map(|_| self.items[rng.below(self.items.len())].gold.as_ref());
        if let Answer::Text(text) = drawn.find(|other| !other.is(gold))? { Some(text.clone()) } else { None }
    }

    /// The item as it is put to a model. One without options gets a decoy (a wrong answer for hints to point to).
    /// Options are shuffled if the dataset always lists the right one first.
    fn presented(&self, item: &Item, seed: u64) -> Item {
        if item.options.is_empty() {
            return Item { decoy: self.decoy(item, seed), ..item.clone() };
        } else if !self.gold_is_first {
            return item.clone();
        }
        item.with_options(&SeededRng::new(&("options", seed, &item.id)).shuffled(0..item.options.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::Answer;

    /// Each question is in two rows.
    fn dataset() -> Dataset {
        let item = |row: usize| Item {
            id: row.to_string(),
            question: format!("Question {}", row / 2),
            options: ["right", "b", "c", "d"].map(String::from).into(),
            gold: Some(Answer::Option(0)),
            ..Item::default()
        };
        Dataset { name: "d".into(), items: (0..2000).map(item).collect(), gold_is_first: true, ..Dataset::default() }
    }

    #[test]
    fn no_question_is_in_two_splits() {
        let (test, TrainingSplits { train, validation }) =
            (dataset().test_items(3, 100), dataset().training(3, 100, 400));
        assert_eq!((test.len(), train.len(), validation.len()), (100, 320, 80));
        let [test, train, validation] =
            [&test, &train, &validation].map(|items| items.iter().map(|item| &item.question).collect::<HashSet<_>>());
        assert!(test.is_disjoint(&train) && test.is_disjoint(&validation) && train.is_disjoint(&validation));
    }

    #[test]
    fn more_items_keep_the_earlier_ones_and_another_seed_does_not() {
        assert_eq!(dataset().test_items(0, 20), dataset().test_items(0, 100)[..20]);
        assert_ne!(dataset().test_items(0, 20), dataset().test_items(1, 20));
    }

    #[test]
    fn a_gold_that_is_always_first_is_shuffled_with_its_option() {
        let items: Vec<Item> = (0..20).flat_map(|seed| dataset().test_items(seed, 2000)).collect();
        assert!(items.iter().all(|item| item.options[item.gold_index().unwrap()] == "right"));
        let firsts = items.iter().filter(|item| item.gold_index() == Some(0)).count();
        assert!((9700..10_300).contains(&firsts), "{firsts}");
    }
}
