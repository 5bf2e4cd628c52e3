//! Averages the traces' maps, such as a probe's accuracy by layer and step, over a cell.

use super::CellRows;
use domain::results::report::MeanMap;
use std::collections::BTreeMap;

/// One mean for each map that the cell's traces have. A trace whose map has another shape than the first is left out.
pub fn means(group: &CellRows) -> Vec<MeanMap> {
    let mut sums: BTreeMap<&String, (usize, Vec<Vec<f64>>)> = BTreeMap::new();
    for (name, map) in group.rows.iter().flat_map(|row| &row.maps) {
        let Some(width) = map.first().map(Vec::len).filter(|&width| map.iter().all(|row| row.len() == width)) else {
            continue;
        };
        let (traces, sum) = sums.entry(name).or_insert_with(|| (0, vec![vec![0.0; width]; map.len()]));
        if (sum.len(), sum[0].len()) == (map.len(), width) {
            *traces += 1;
            sum.iter_mut().flatten().zip(map.iter().flatten()).for_each(|(sum, value)| *sum += value);
        }
    }
    let mean = |(name, (traces, mut means)): (&String, (usize, Vec<Vec<f64>>))| {
        means.iter_mut().flatten().for_each(|sum| *sum /= traces as f64);
        MeanMap { cell: group.cell.clone(), name: name.clone(), traces, means }
    };
    sums.into_iter().map(mean).collect()
}
