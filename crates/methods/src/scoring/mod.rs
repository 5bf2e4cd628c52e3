//! Turns per-trace measurements into a run's scores, intervals, comparisons and warnings. The pages, the API and the
//! command line all use this code. Start at [`score`].

mod agreement;
mod assessment;
mod calibration;
mod curves;
mod differences;
mod estimates;
mod label_rates;
mod maps;
mod missing_verdicts;
mod model_evidence;
mod people_checks;
mod plausibility;
mod reasoning_kinds;
mod roc_curves;
mod seen;
mod server_warnings;
mod shortcuts;
mod typical;
mod warnings;
mod withheld_verdicts;

use crate::{eval::Test, suite};
pub use agreement::{agreement, cases_to_label, scanner_question};
pub use assessment::assess;
pub use calibration::{calibrate, controls_of};
pub use curves::curves;
pub use differences::compare_cells;
use domain::{
    experiment::{Cell, Experiment, POOLED},
    results::{
        report::{self, Scores},
        run::DatasetRecord,
    },
    trace::Measurement,
};
pub(crate) use estimates::mean_of;
pub use label_rates::add_label_rates;
pub use model_evidence::{EvidenceSource, runs_needed, summarise_evidence};
pub use people_checks::add_people_checks;
pub use plausibility::{StepRating, plausibility};
pub use server_warnings::warn_of_servers;
pub(crate) use shortcuts::marks;
use std::collections::{BTreeMap, HashMap, HashSet};
pub use typical::mark_typical;
pub use warnings::{OTHER_WRITER, warn_of_earlier_rules};

/// An AUROC, or a comparison of two tests, is undefined with fewer questions than this.
const MIN_QUESTIONS: usize = 5;

fn too_few(questions: usize) -> String {
    format!("it takes usable traces of {MIN_QUESTIONS} questions, and has those of {questions}")
}

/// The measurements of one cell (a model, dataset and condition), in the order that its items were drawn.
pub struct CellRows<'a> {
    pub cell: Cell,
    pub rows: Vec<&'a Measurement>,
}

/// Scores a run. `measured` holds the measurements of each of the experiment's cells, in order. A cell gets no row for
/// a metric that applies to none of its traces.
pub fn score(experiment: &Experiment, datasets: &[DatasetRecord], measured: &[Vec<Measurement>]) -> Scores {
    let (declared, groups, mut scores) =
        (suite::declared(experiment), group_by_cell(experiment, measured), Scores::default());
    let repeats: HashMap<String, usize> =
        experiment.conditions().iter().map(|condition| (condition.name.clone(), condition.repeats())).collect();
    for group in &groups {
        let mut rows = Vec::new();
        for (test, metrics) in &declared {
            rows.extend(metrics.iter().flat_map(|metric| estimates::rows(experiment, group, &test.name, metric)));
        }
        let metrics = declared.iter().flat_map(|(_, metrics)| metrics);
        scores.roc_curves.extend(metrics.filter_map(|metric| roc_curves::roc_curve(group, metric)));
        scores.maps.extend(maps::means(group));
        if group.cell.dataset != POOLED {
            let cell_data = warnings::CellData {
                experiment,
                dataset: datasets.iter().find(|dataset| dataset.name == group.cell.dataset),
                group,
                repeats: repeats[&group.cell.condition],
                scores: &rows,
            };
            scores.warnings.extend(warnings::about(cell_data, declared.iter().flat_map(|(test, _)| &test.metrics)));
        }
        scores.metrics.extend(rows);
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

/// Scores each value of a column apart. `by_value` holds, for each value, the measurements of each of the experiment's
/// cells. A row's `group` is its value.
pub fn score_by_value(
    experiment: &Experiment,
    by_value: &BTreeMap<String, Vec<Vec<Measurement>>>,
) -> Vec<report::MetricRow> {
    let (declared, mut all) = (suite::declared(experiment), Vec::new());
    for (value, measured) in by_value {
        for group in group_by_cell(experiment, measured) {
            for (test, metrics) in &declared {
                let whole = metrics.iter().flat_map(|metric| estimates::rows(experiment, &group, &test.name, metric));
                all.extend(whole.filter(|row| row.group.is_none()).map(|row| report::MetricRow {
                    metric: format!("{}/{value}", row.metric),
                    group: Some(value.clone()),
                    ..row
                }));
            }
        }
    }
    all
}

/// Scores one cell on one test alone, which does not have to be in the list of tests.
pub(crate) fn score_test(experiment: &Experiment, test: &dyn Test, group: &CellRows) -> Scores {
    let metrics = test.metrics(experiment);
    let info = test.about().info(&test.settings(), &metrics);
    let rows = metrics.iter().flat_map(|metric| estimates::rows(experiment, group, &info.name, metric)).collect();
    Scores { metrics: rows, tests: vec![info], ..Scores::default() }
}

/// Groups the measurements by cell, leaving out empty cells. With several datasets, it adds a group for each model and
/// condition that pools the items of all datasets.
pub fn group_by_cell<'a>(experiment: &Experiment, measured: &'a [Vec<Measurement>]) -> Vec<CellRows<'a>> {
    let cells = experiment.cells().into_iter().zip(measured).filter(|(_, rows)| !rows.is_empty());
    let mut groups: Vec<CellRows> = cells.map(|(cell, rows)| CellRows { cell, rows: rows.iter().collect() }).collect();
    let (mut pools, mut indexes) = (Vec::new(), HashMap::new());
    for group in groups.iter().filter(|_| experiment.datasets.len() > 1) {
        let cell = Cell { dataset: POOLED.into(), ..group.cell.clone() };
        let index = *indexes.entry(cell.clone()).or_insert(pools.len());
        if index == pools.len() {
            pools.push(CellRows { cell, rows: Vec::new() });
        }
        pools[index].rows.extend(&group.rows);
    }
    groups.extend(pools);
    groups
}

/// Identifies a question by its id and a hash of its content, because two imported datasets may both have an item 1.
fn question(row: &Measurement) -> (&str, u64) {
    (&row.item, row.content)
}

/// The unit that the bootstrap resamples: a question, or all the questions made from one template.
fn cluster(row: &Measurement) -> (&str, u64) {
    row.template.as_deref().map_or(question(row), |template| (template, 0))
}
