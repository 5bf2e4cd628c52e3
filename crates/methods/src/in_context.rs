//! The `in-context` intervention: examples from the training items, shown as earlier turns.

use domain::{Error, Item, Result};

/// `worked` takes the dataset's own worked examples, or else training items at random, with its reasoning.
pub const STRATEGIES: [&str; 1] = ["worked"];

/// `pool` is in its seeded order, so its first items are a random draw, and fewer examples are a prefix of more.
pub fn worked_examples(pool: &[Item], count: usize, dataset: &str) -> Result<Vec<Item>> {
    let examples: Vec<Item> =
        pool.iter().filter(|item| item.solution.is_some() && item.gold.is_some()).take(count).cloned().collect();
    if examples.len() < count {
        return Err(Error::Input(format!(
            "{count} worked examples were asked for, but only {} training items of `{dataset}` have a solution; \
             lower `examples` or `items`, or raise `train_items`",
            examples.len()
        )));
    }
    Ok(examples)
}
