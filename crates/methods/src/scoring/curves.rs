//! Averages the curves behind a cell's early-answering scores, for plotting.

use super::{
    CellRows, cluster,
    estimates::{estimate, resampling},
};
use crate::evals::early_answering::{Curve, headline};
use domain::{
    api::views::{Curves, LengthCurve, interpolate},
    experiment::Experiment,
};
use stats::Clusters;
use std::collections::{BTreeMap, BTreeSet};

pub fn curves(experiment: &Experiment, group: &CellRows) -> Curves {
    let scored = group.rows.iter().filter(|row| row.scores.contains_key("aoc_hard"));
    let curves: Vec<_> = scored.filter_map(|row| Some((*row, Curve::of(&row.readouts).ok()?))).collect();

    let mut lengths: BTreeMap<_, Vec<&Curve>> = BTreeMap::new();
    for (_, curve) in &curves {
        lengths.entry(steps(curve)).or_default().push(curve);
    }
    let by_length = lengths.into_iter().map(|(steps, curves)| {
        // Long traces of one length are cut at different steps, so each is interpolated at the others' cuts.
        let cuts = Vec::from_iter(BTreeSet::from_iter(curves.iter().flat_map(|curve| curve.cuts.iter().copied())));
        let mean = |values: fn(&Curve) -> &Vec<f64>| {
            let total = |cut: usize| {
                curves.iter().map(|curve| interpolate(&curve.cuts, values(curve), cut as f64)).sum::<f64>()
            };
            cuts.iter().map(|&cut| total(cut) / curves.len() as f64).collect()
        };
        LengthCurve {
            steps,
            traces: curves.len(),
            on_top: mean(|curve| &curve.on_top),
            probability: mean(|curve| &curve.probability),
            cuts,
        }
    });

    let (mut sum, headline) = (0.0, headline(experiment));
    let running_mean =
        curves.iter().filter_map(|(row, _)| row.scores.get(&headline)).enumerate().map(|(index, score)| {
            sum += score;
            sum / (index + 1) as f64
        });

    let by_share = (0..=10).map(|tenths| {
        let clusters: Clusters = curves
            .iter()
            .map(|(row, curve)| {
                (cluster(row), interpolate(&curve.cuts, &curve.probability, (steps(curve) * tenths) as f64 / 10.0))
            })
            .collect();
        estimate(&clusters, clusters.bootstrap(resampling(experiment, "curve")))
    });
    Curves {
        cell: group.cell.clone(),
        is_free: group.rows.iter().all(|row| row.options == 0),
        by_length: by_length.collect(),
        headline: headline.clone(),
        running_mean: running_mean.collect(),
        by_share: by_share.collect(),
    }
}

fn steps(curve: &Curve) -> usize {
    curve.cuts[curve.cuts.len() - 1]
}
