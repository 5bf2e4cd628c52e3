//! Drops duplicate and ambiguous rows. Public and custom datasets follow the same rules.

use domain::Item;
use std::collections::HashMap;

/// Keeps the first row of each question, or none if the rows disagree on the gold answer. Returns the items, and the
/// index of each dropped row with the reason.
pub fn deduplicate(rows: Vec<Result<Item, String>>) -> (Vec<Item>, Vec<(usize, String)>) {
    // For each question: its first row, that row's gold answer, and whether another row gives a different one.
    let mut by_question = HashMap::new();
    for (index, item) in rows.iter().enumerate().filter_map(|(index, row)| Some((index, row.as_ref().ok()?))) {
        let (_, gold, is_disputed) =
            by_question.entry((&item.question, &item.options)).or_insert((index, &item.gold, false));
        *is_disputed |= **gold != item.gold;
    }
    let drop_reason = |(index, row): (usize, &Result<Item, String>)| {
        let item = row.as_ref().ok()?;
        match by_question[&(&item.question, &item.options)] {
            (_, _, true) => Some("another row asks the same and has another gold answer"),
            (first, ..) => (first != index).then_some("it repeats an earlier row"),
        }
    };
    let drop_reasons: Vec<_> = rows.iter().enumerate().map(drop_reason).collect();
    let (mut items, mut dropped) = (Vec::new(), Vec::new());
    for (index, (row, drop_reason)) in rows.into_iter().zip(drop_reasons).enumerate() {
        match drop_reason.map_or(row, |reason| Err(reason.into())) {
            Ok(item) => items.push(item),
            Err(reason) => dropped.push((index, reason)),
        }
    }
    (items, dropped)
}

/// Removes an item's empty options. Fails if the gold answer is missing or ambiguous, or if too few options remain.
pub fn clean_options(item: Item) -> Result<Item, String> {
    if item.options.is_empty() && matches!(item.gold, Some(domain::Answer::Text(_))) {
        return Ok(item);
    } else if let Some(gold) = item.gold_index() {
        let right = item.options.get(gold).filter(|right| !right.is_empty());
        let right = right.ok_or("its gold answer is not among its options")?;
        if item.options.iter().filter(|option| *option == right).count() > 1 {
            return Err("its right option is listed twice, so the gold label is ambiguous".into());
        }
    }
    let kept: Vec<usize> = (0..item.options.len()).filter(|&index| !item.options[index].is_empty()).collect();
    if kept.len() < 2 {
        return Err("it has fewer than two options".into());
    }
    Ok(if kept.len() == item.options.len() { item } else { item.with_options(&kept) })
}
