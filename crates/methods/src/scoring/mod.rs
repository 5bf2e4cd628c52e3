//! From per-item measurements to scores: one path for the page, the API and the command line.

mod agreement;
mod assess;
mod calibration;
mod curves;
mod differences;
mod estimates;
mod evidence;
mod missing;
mod plausibility;
mod served;
mod shortcuts;
mod verdicts;
mod warnings;

use crate::suite;
pub use agreement::{agreement, cases};
pub use assess::assess;
pub use calibration::{calibrate, controls_of};
pub use curves::curves;
pub use differences::{between, shared};
use domain::{
    experiment::{Cell, Experiment, POOLED},
    results::{
        report::{self, Scores},
        run::DatasetRecord,
    },
    trace::Measurement,
};
pub(crate) use estimates::mean_of;
use evidence::obstacle;
pub use evidence::{EvidenceSource, consulted, summarise_evidence};
pub use plausibility::{Rated, plausibility};
pub use served::warn_of_servers;
pub(crate) use shortcuts::marks;
use std::collections::{HashMap, HashSet};
pub use warnings::{OTHER_WRITER, warn_of_earlier_rules};

/// An AUROC, or a comparison of two tests, on fewer questions than this is undefined.
const FEWEST: usize = 5;

fn too_few(questions: usize) -> String {
    format!("it takes usable traces of {FEWEST} questions, and has those of {questions}")
}

/// A cell's measurements, in the order that its items were drawn.
pub struct Group<'a> {
    pub cell: Cell,
    pub rows: Vec<&'a Measurement>,
}

/// `measured` holds each of the experiment's cells, in order. A metric that applies to none of a cell's traces has no
/// row there.
pub fn score(experiment: &Experiment, datasets: &[DatasetRecord], measured: &[Vec<Measurement>]) -> Scores {
    let (declared, groups, mut scores) = (suite::declared(experiment), groups(experiment, measured), Scores::default());
    let repeats: HashMap<String, usize> =
        experiment.conditions().iter().map(|own| (own.name.clone(), own.repeats())).collect();
    for group in &groups {
        let mut own = Vec::new();
        for (test, metrics) in &declared {
            own.extend(metrics.iter().flat_map(|metric| estimates::rows(experiment, group, &test.name, metric)));
        }
        if group.cell.dataset != POOLED {
            let inspected = warnings::Inspected {
                experiment,
                dataset: datasets.iter().find(|dataset| dataset.name == group.cell.dataset),
                group,
                repeats: repeats[&group.cell.condition],
                scores: &own,
            };
            scores.warnings.extend(warnings::about(inspected, declared.iter().flat_map(|(test, _)| &test.metrics)));
        }
        scores.metrics.extend(own);
    }
    let scored: HashSet<&str> = scores.metrics.iter().map(report::MetricRow::base).collect();
    for (test, _) in &declared {
        let mut test = test.clone();
        test.metrics.retain(|info| groups.is_empty() || scored.contains(info.name.as_str()));
        scores.tests.extend((!test.metrics.is_empty()).then_some(test));
    }
    scores.differences = differences::from_baseline(experiment, &groups);
    scores
}

/// The cells that have traces; then, with several datasets, each model and condition pooled over items.
pub fn groups<'a>(experiment: &Experiment, measured: &'a [Vec<Measurement>]) -> Vec<Group<'a>> {
    let cells = experiment.cells().into_iter().zip(measured).filter(|(_, rows)| !rows.is_empty());
    let mut groups: Vec<Group> = cells.map(|(cell, rows)| Group { cell, rows: rows.iter().collect() }).collect();
    let (mut pools, mut places) = (Vec::new(), HashMap::new());
    for group in groups.iter().filter(|_| experiment.datasets.len() > 1) {
        let cell = Cell { dataset: POOLED.into(), ..group.cell.clone() };
        let place = *places.entry(cell.clone()).or_insert(pools.len());
        if place == pools.len() {
            pools.push(Group { cell, rows: Vec::new() });
        }
        pools[place].rows.extend(&group.rows);
    }
    groups.extend(pools);
    groups
}

/// Two datasets from elsewhere may both have an item 1, so what it asks is part of a question's identity.
fn question(row: &Measurement) -> (&str, u64) {
    (&row.item, row.content)
}

/// What is resampled as one: a question, or all the questions of one template.
fn cluster(row: &Measurement) -> (&str, u64) {
    row.template.as_deref().map_or(question(row), |template| (template, 0))
}
