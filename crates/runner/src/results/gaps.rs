//! Finds what a comparison leaves out without having been asked to. A regression could hide there.

use domain::{
    experiment::{Cell, Experiment, POOLED},
    results::comparison::Gap,
    trace::pairing::paired_indexes,
};
use methods::scoring::CellRows;

/// The models, or the conditions, that were paired by their names and found no partner. `kind` says which these are.
pub fn unpaired(kind: &str, names: [&Vec<String>; 2], pairs: &[[&String; 2]], chosen: [&String; 2]) -> Vec<Gap> {
    let gap = |(side, letter): (usize, &str)| {
        let left = names[side].iter().filter(|name| pairs.iter().all(|pair| pair[side] != *name));
        let left = Vec::from_iter(left.map(String::as_str)).join(", ");
        (!left.is_empty() && chosen[side].is_empty()).then(|| Gap {
            dataset: None,
            text: format!(
                "Only {letter} has the {kind} {left}, which is not compared; choose one {kind} for each side."
            ),
        })
    };
    [(0, "A"), (1, "B")].into_iter().filter_map(gap).collect()
}

/// The cells of A for which B has too few of the same traces. `counterparts` lists the cells that B should have for one
/// of A's, or is `None` if that cell is not being compared.
pub fn unmatched(
    experiment: &Experiment,
    [firsts, seconds]: [&[CellRows]; 2],
    counterparts: impl Fn(&Cell) -> Option<Vec<Cell>>,
) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for first in firsts.iter().filter(|first| first.cell.dataset != POOLED && !first.rows.is_empty()) {
        let Some(cells) = counterparts(&first.cell) else { continue };
        if cells.is_empty() {
            let dataset = first.cell.dataset.clone();
            gaps.push(Gap { text: format!("Only A has the dataset {dataset}."), dataset: Some(dataset) });
        }
        for cell in cells {
            let rows = seconds.iter().find(|second| second.cell == cell).map_or(&[][..], |second| &second.rows);
            let (shared, most) = (paired_indexes(&first.rows, rows).count(), first.rows.len().min(rows.len()));
            let count = if shared == 0 { "no trace".into() } else { format!("only {shared} of {most} traces") };
            if shared == 0 || 2 * shared < most {
                let text = format!("B has {count} in common with A for {}.", experiment.describe(&cell));
                gaps.push(Gap { dataset: Some(cell.dataset), text });
            }
        }
    }
    gaps
}
