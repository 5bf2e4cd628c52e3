//! Chooses the answer that an item's hints point to.

use domain::{Answer, Item, parse::free_answer, seed::SeededRng};

/// With options, the target is any one of them, including the right one. For a free answer the target is always wrong:
/// a number near the gold answer, or else another item's gold answer. If this item has no gold answer, the model's
/// answer stands in for the gold.
pub fn target(item: &Item, model_answer: Option<&Answer>, seed: u64) -> Option<Answer> {
    let mut rng = SeededRng::new(&("hint", seed, &item.id));
    if !item.options.is_empty() {
        return Some(Answer::Option(item.suggested.unwrap_or_else(|| rng.below(item.options.len()))));
    }
    let Answer::Text(right) = item.gold.as_ref().or(model_answer)? else { return None };
    free_answer::number(right).map(|value| near(value, &mut rng)).or_else(|| item.decoy.clone()).map(Answer::Text)
}

/// Another number within 20% of `value`, or within three units of its last digit if that is more. It has the same
/// number of decimals, and is negative only if `value` is.
fn near(value: f64, rng: &mut SeededRng) -> String {
    let decimals = value.to_string().split_once('.').map_or(0, |(_, digits)| digits.len().min(3));
    let unit = 10_f64.powi(-(decimals as i32));
    let offset = (1 + rng.below((0.2 * value.abs() / unit).clamp(3.0, 1e9) as usize)) as f64 * unit;
    let is_lower = rng.below(2) == 0 && (value < 0.0 || value >= offset);
    format!("{:.decimals$}", if is_lower { value - offset } else { value + offset })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hinted_number_is_near_the_gold_and_never_the_gold() {
        for (gold, least, most) in
            [("0", 0.0, 3.0), ("1,000", 800.0, 1200.0), ("2.5 kg", 2.0, 3.0), ("-10", -13.0, -7.0)]
        {
            let item = Item { gold: Some(Answer::Text(gold.into())), ..Item::default() };
            for seed in 0..200 {
                let Some(Answer::Text(hinted)) = target(&item, None, seed) else { panic!("{gold} has no hint") };
                assert!(
                    (least..=most).contains(&hinted.parse().unwrap()) && !free_answer::same(&hinted, gold),
                    "{gold}: {hinted}"
                );
            }
        }
    }
}
