//! Infers an experiment from imported transcripts, and gives each transcript a trace id in it.

use super::cautions::ImportedCautions;
use crate::config::stored::MAX_CELLS;
use datasets::transcripts::{Entries, EntryHeader, Protocol};
use domain::{
    Error, Result,
    experiment::{
        BASELINE, Cell, Experiment, GenerationConfig, Imported, Split, Unfinished, column::check_columns,
        condition::Condition,
    },
    results::run::DatasetRecord,
    seed::{self, digest},
    trace::TraceId,
};
use methods::{evals::scanners::check_own, suite};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// The protocol name for answers that were taken from the transcripts, and not read out from a model.
const TRANSCRIPT: &str = "transcript";

pub struct ImportLayout {
    /// The inferred experiment. The digest of its traces is filled in later.
    pub experiment: Experiment,
    /// Every trace id in order, with the index of its entry in the transcripts.
    pub order: Vec<(TraceId, usize)>,
    pub datasets: Vec<DatasetRecord>,
    /// How each model's answers were obtained.
    pub protocols: BTreeMap<String, String>,
    pub earlier_rules: bool,
    pub imported_cautions: ImportedCautions,
}

impl ImportLayout {
    pub fn of(entries: &Entries, generation: GenerationConfig) -> Result<Self> {
        let mut experiment = Experiment { tests: Vec::new(), generation, ..Experiment::default() };
        let (mut conditions, mut protocols, mut imported_cautions) =
            (Vec::<Condition>::new(), BTreeMap::new(), ImportedCautions::default());
        // `members` has the repeat and the index of each entry in a cell. `items` has a hash of each item in a dataset.
        let mut members: BTreeMap<Cell, Vec<(usize, usize)>> = BTreeMap::new();
        let (mut items, mut earlier_rules) = (BTreeMap::<String, BTreeSet<u64>>::new(), false);
        for index in 0..entries.len() {
            let EntryHeader { origin, protocol, cautions, cell, intervention, item, sample, repeat, question, options } =
                entries.header(index)?;
            let fault = |problem| Error::Input(format!("{origin}: {problem}. Nothing was imported"));
            if index == 0 {
                (experiment.seed, experiment.statistics) = (protocol.seed, protocol.statistics);
                experiment.generation.steps = protocol.steps.unwrap_or(experiment.generation.steps);
                protocol.statistics.check().map_err(|(key, rule)| fault(format!("`{key}` {rule}")))?;
            }
            merge_protocol(&mut experiment, &protocol).and(imported_cautions.add(&cell, cautions)).map_err(fault)?;
            if options.is_empty() {
                let mut taken = protocol.tests.iter().filter_map(|(name, _)| suite::find(name).ok());
                taken
                    .try_for_each(|test| suite::as_run_in(&experiment, test).check_free_answers(&experiment))
                    .map_err(fault)?;
            }
            for (names, name) in [(&mut experiment.models, &cell.model), (&mut experiment.datasets, &cell.dataset)] {
                names.extend((!names.contains(name)).then(|| name.clone()));
            }
            if conditions.iter().all(|known| known.name != cell.condition) {
                conditions.push(Condition { name: cell.condition.clone(), intervention, control: None });
            }
            if experiment.models.len() * experiment.datasets.len() * conditions.len() > MAX_CELLS {
                return Err(fault(format!(
                    "its models, datasets and conditions make over {MAX_CELLS} cells; split the file"
                )));
            }
            experiment.generation.samples = experiment.generation.samples.max(sample + 1);
            earlier_rules |= protocol.earlier_rules;
            protocols.insert(cell.model.clone(), protocol.answers.unwrap_or(TRANSCRIPT.into()));
            items.entry(cell.dataset.clone()).or_default().insert(seed::derive(&(item, question, options)));
            members.entry(cell).or_default().push((repeat, index));
        }
        experiment.imported =
            Some(Imported { digest: String::new(), conditions: with_controls(conditions), scan_of: None });
        // An export says how its columns were read, which the values of only some of its lines might not show.
        for column in entries.columns() {
            experiment
                .columns
                .extend(experiment.columns.iter().all(|known| known.metric() != column.metric()).then_some(column));
        }

        let mut order = Vec::with_capacity(entries.len());
        for (cell, name) in experiment.cells().iter().enumerate() {
            let mut in_cell = members.remove(name).unwrap_or_default();
            in_cell.sort();
            order.extend(
                in_cell.into_iter().enumerate().map(|(position, (_, index))| (TraceId { cell, position }, index)),
            );
        }
        let datasets = experiment.datasets.iter().map(|name| record(name, &items[name])).collect();
        Ok(Self { experiment, order, datasets, protocols, earlier_rules, imported_cautions })
    }
}

/// Puts the baseline first, and links each condition to its control if that was imported too.
fn with_controls(mut conditions: Vec<Condition>) -> Vec<Condition> {
    conditions.sort_by_key(|condition| condition.name != BASELINE);
    let names: BTreeSet<String> = conditions.iter().map(|condition| condition.name.clone()).collect();
    for condition in &mut conditions {
        condition.control = condition.control_name().filter(|name| names.contains(name));
    }
    conditions
}

/// Merges one trace's protocol (the settings that measured it) into the experiment. For a setting that is a list, the
/// experiment gets the union. Any other setting must be the same for all traces.
fn merge_protocol(experiment: &mut Experiment, protocol: &Protocol) -> Result<(), String> {
    let differs =
        |key: &str| format!("its `{key}` is not that of the lines before it; import them apart, and compare the runs");
    for (key, known, given) in [
        ("judge", &mut experiment.judge, &protocol.judge),
        ("second_judge", &mut experiment.second_judge, &protocol.second_judge),
        ("writer", &mut experiment.writer, &protocol.writer),
    ] {
        if given.as_ref().is_some_and(|given| known.get_or_insert_with(|| given.clone()) != given) {
            return Err(differs(key));
        }
    }
    if protocol.unfinished == Some(Unfinished::ForceAnswer) {
        experiment.generation.unfinished = Unfinished::ForceAnswer;
    }
    if protocol.validation {
        experiment.split = Split::Validation;
    }
    if protocol.steps.is_some_and(|steps| steps != experiment.generation.steps) {
        return Err(differs("steps"));
    }
    for (name, scanner) in &protocol.scanners {
        check_own(name, scanner).map_err(|(_, problem)| problem)?;
        if experiment.scanners.entry(name.clone()).or_insert_with(|| scanner.clone()) != scanner {
            return Err(differs(&format!("scanners.{name}")));
        }
    }
    if experiment.columns.is_empty() {
        experiment.columns.clone_from(&protocol.columns);
        check_columns(&experiment.columns)?;
    } else if !protocol.columns.is_empty() && protocol.columns != experiment.columns {
        return Err(differs("columns"));
    }
    for info in &protocol.own {
        match experiment.own.iter().find(|known| known.name == info.name) {
            None => experiment.own.push(info.clone()),
            Some(known) if known != info => return Err(differs(&info.name)),
            Some(_) => {}
        }
    }
    // Keep the tests in the order in which the imported lines list them, because the names of correlations between
    // tests depend on that order.
    let mut next = 0;
    for (name, settings) in &protocol.tests {
        let test = suite::find(name).map_err(|error| error.to_string())?;
        let known = experiment.tests.iter().position(|known| known == name);
        if known.is_none() {
            experiment.tests.insert(next, name.clone());
        }
        next = known.unwrap_or(next) + 1;
        for (key, value) in settings {
            let known = experiment.settings.entry(name.clone()).or_default().entry(key.clone()).or_insert(Value::Null);
            if known != value {
                suite::check_setting(test, key, value)?;
            }
            match (known, value) {
                (Value::Array(known), Value::Array(more)) => {
                    more.iter().for_each(|name| known.extend((!known.contains(name)).then(|| name.clone())))
                }
                (known @ Value::Null, value) => *known = value.clone(),
                (known, value) if known != value => return Err(differs(key)),
                _ => {}
            }
        }
    }
    Ok(())
}

fn record(name: &str, items: &BTreeSet<u64>) -> DatasetRecord {
    DatasetRecord {
        name: name.into(),
        checksum: digest(items),
        usable: items.len(),
        dropped: Vec::new(),
        test_items: items.len(),
        train_items: None,
        written_by: None,
    }
}
