//! Makes a run from transcripts. The tests score them exactly as they score their own traces.

use crate::{Workbench, bundle, inputs::BUILD, kept::Freshness};
use datasets::transcripts::{self, Entry, Protocol, Transcripts};
use domain::{
    Error, Result,
    condition::Condition,
    error::Context,
    experiment::{BASELINE, Cell, Experiment, Generation, Imported, Unfinished},
    reading::{Chosen, Source},
    run::{DatasetRecord, Labels, Progress, Provenance, Run, RunStatus, Spec},
    seed::digest,
    trace::{Place, Trace},
};
use fetch::Watcher;
use methods::suite;
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};
use store::Whole;

/// Every model is given a cell for every dataset and condition, and pages list them all.
const MOST_CELLS: usize = 100_000;

/// The protocol of answers that came with their transcripts.
const TRANSCRIPT: &str = "transcript";

/// A draft lists no more of an import's cells than this.
const MOST_DRAFTED: usize = 20;

impl Workbench {
    /// The run, and whether it is new.
    pub async fn import(&self, path: &Path) -> Result<(Run, bool)> {
        self.import_as(path, Generation::default()).await
    }

    /// The same, with the replies read by these settings' `markers`, `answer_pattern` and `steps`.
    pub async fn import_as(&self, path: &Path, generation: Generation) -> Result<(Run, bool)> {
        let fault = |(key, problem): (&str, String)| Error::Input(format!("--{} {problem}", key.replace('_', "-")));
        let format = generation.reply_format("").map_err(fault)?;
        if bundle::is_bundle(path) {
            return match generation == Generation::default() {
                true => self.unbundle(path).await,
                false => Err(Error::Input(
                    "a bundle's replies have been read already; import it with no other option".into(),
                )),
            };
        }
        let path = path.to_owned();
        let scoring = tokio::task::spawn_blocking(move || {
            let Transcripts { name, source, entries, notes } = transcripts::read(&path, &format)?;
            let earlier_rules = entries.iter().any(|entry| entry.protocol.earlier_rules);
            let protocol = |Entry { trace, protocol, .. }: &Entry| {
                (trace.cell.model.clone(), protocol.answers.clone().unwrap_or(TRANSCRIPT.into()))
            };
            Ok((
                name,
                source,
                notes,
                earlier_rules,
                entries.iter().map(protocol).collect(),
                scored(entries, generation)?,
            ))
        });
        let (name, source, notes, earlier_rules, protocols, (experiment, traces)) =
            scoring.await.or_failure("the import stopped").flatten()?;
        let datasets = experiment.datasets.iter().map(|name| record(name, &traces)).collect();
        let provenance = Provenance {
            build: BUILD.into(),
            models: Vec::new(),
            datasets,
            adapters: BTreeMap::new(),
            protocols,
            source: Some(source),
            earlier_rules,
            notes,
        };
        let values = |metric: &String| {
            let values = traces.iter().map(|(place, trace)| (place.id(), trace.findings.scores.get(metric).copied()));
            (metric.clone(), values.collect())
        };
        let own = experiment.own.iter().map(|info| values(&info.name)).collect();
        let run = Run {
            id: String::new(),
            labels: Labels { name, ..Labels::default() },
            status: RunStatus::Done,
            message: None,
            created: chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true),
            spec: Spec { experiment, ..Spec::default() },
            progress: Progress { done: traces.len(), total: traces.len(), complete: true, ..Progress::default() },
            provenance: Some(provenance),
            revision: 0,
            round: 0,
        };
        let (id, is_new) =
            self.store.import(&run, Whole { own, ..Whole::default() }, traces.into_iter().map(Ok), |_| true).await?;
        Ok((self.run(&id).await?, is_new))
    }

    /// The same for a file that was sent, which is not kept.
    pub async fn import_upload(&self, name: &str, bytes: &[u8]) -> Result<Run> {
        const KEEPING: &str = "cannot keep the upload (is the disk full?)";
        let folder = tempfile::tempdir_in(&self.environment.home).or_failure(KEEPING)?;
        let name = Some(crate::sources::plain_name(name)).filter(|name| !name.is_empty());
        let path = folder.path().join(name.ok_or_else(|| Error::Input("give the file's `name`".into()))?);
        tokio::fs::write(&path, bytes).await.or_failure(KEEPING)?;
        let hidden = format!("{}{}", folder.path().display(), std::path::MAIN_SEPARATOR);
        match self.import(&path).await {
            Err(Error::Input(problem)) => Err(Error::Input(problem.replace(&hidden, ""))),
            other => Ok(other?.0),
        }
    }

    /// An experiment that has a model read an imported run's traces out.
    pub(crate) async fn reading_of(&self, run: &Run) -> Result<String> {
        let (measured, from) = (self.measured_as(Freshness::Recent, run).await?, &run.spec.experiment);
        let mut spec = Spec::default();
        let cells =
            from.cells().into_iter().zip(&measured.cells).filter(|(_, rows)| !rows.is_empty()).take(MOST_DRAFTED);
        for (Cell { model, dataset, condition }, _) in cells {
            let name = if from.models.len() * from.conditions().len() == 1 {
                vec![&*dataset]
            } else {
                vec![&*model, &dataset, &condition]
            };
            let name = format!("traces:{}", name.join(":"));
            let chosen = Chosen { model: Some(model), dataset: Some(dataset), condition: Some(condition) };
            spec.sources
                .insert(name.clone(), Source { path: format!("run:{}", run.id), from: chosen, ..Source::default() });
            spec.experiment.datasets.push(name);
        }
        // Inspect puts its provider before a hub name.
        spec.experiment.models =
            from.models.iter().take(1).map(|model| model.trim_start_matches("hf/").into()).collect();
        spec.experiment.name = format!("{}, read out", run.labels.name);
        crate::spec::write(&spec)
    }

    /// The same for a published set, which is downloaded first.
    pub async fn import_release(&self, release: &str, watch: Watcher<'_>) -> Result<(Run, bool)> {
        self.import(&transcripts::fetch(release, &self.environment.sources, watch).await?).await
    }
}

fn scored(entries: Vec<Entry>, generation: Generation) -> Result<(Experiment, Vec<(Place, Trace)>)> {
    let mut experiment = Experiment { tests: Vec::new(), generation, ..Experiment::default() };
    let mut imported = Imported { digest: String::new(), conditions: Vec::new() };
    for (index, Entry { origin, trace, protocol }) in entries.iter().enumerate() {
        let fault = |problem| Error::Input(format!("{origin}: {problem}. Nothing was imported"));
        if index == 0 {
            (experiment.seed, experiment.statistics) = (protocol.seed, protocol.statistics);
            experiment.generation.steps = protocol.steps.unwrap_or(experiment.generation.steps);
            protocol.statistics.check().map_err(|(key, rule)| fault(format!("`{key}` {rule}")))?;
        }
        adopt(&mut experiment, protocol).map_err(fault)?;
        if trace.options.is_empty() {
            let mut taken = protocol.tests.iter().filter_map(|(name, _)| suite::find(name).ok());
            taken.try_for_each(|test| test.on_free_answers(&experiment)).map_err(fault)?;
        }
        let Cell { model, dataset, condition } = &trace.cell;
        for (names, name) in [(&mut experiment.models, model), (&mut experiment.datasets, dataset)] {
            names.extend((!names.contains(name)).then(|| name.clone()));
        }
        if imported.conditions.iter().all(|known| known.name != *condition) {
            imported.conditions.push(Condition {
                name: condition.clone(),
                intervention: trace.intervention.clone(),
                control: None,
            });
        }
        experiment.generation.samples = experiment.generation.samples.max(trace.sample + 1);
        if experiment.models.len() * experiment.datasets.len() * imported.conditions.len() > MOST_CELLS {
            return Err(fault(format!(
                "its models, datasets and conditions make over {MOST_CELLS} cells; split the file"
            )));
        }
    }
    imported.conditions.sort_by_key(|condition| condition.name != BASELINE);
    let names: BTreeSet<String> = imported.conditions.iter().map(|condition| condition.name.clone()).collect();
    for condition in &mut imported.conditions {
        condition.control = condition.random_twin().filter(|twin| names.contains(twin));
    }
    experiment.imported = Some(imported.clone());

    let indexes: BTreeMap<Cell, usize> = experiment.cells().into_iter().zip(0..).collect();
    let mut cells: BTreeMap<usize, Vec<Trace>> = BTreeMap::new();
    for Entry { mut trace, protocol, .. } in entries {
        let taken = protocol.tests.iter().map(|(name, _)| suite::find(name)).collect::<Result<Vec<_>>>()?;
        suite::score(&experiment, &taken, &mut trace);
        if protocol.earlier_rules {
            suite::rescore(&experiment, &mut trace);
        }
        cells.entry(indexes[&trace.cell]).or_default().push(trace);
    }
    let mut placed = Vec::new();
    for (cell, mut traces) in cells {
        traces.sort_by_key(|trace| trace.repeat);
        for across in suite::of(&experiment).iter().filter_map(|test| test.across()) {
            traces.chunk_by_mut(|a, b| a.repeat == b.repeat).for_each(|traces| across(&experiment, traces));
        }
        placed.extend(traces.into_iter().enumerate().map(|(position, trace)| (Place { cell, position }, trace)));
    }
    imported.digest = digest(&placed.iter().map(digest).collect::<Vec<_>>());
    Ok((Experiment { imported: Some(imported), ..experiment }, placed))
}

/// Takes in one trace's tests. Lists of names are joined; any other setting must be the same throughout.
fn adopt(experiment: &mut Experiment, protocol: &Protocol) -> Result<(), String> {
    let differs =
        |key: &str| format!("its `{key}` is not that of the lines before it; import them apart, and compare the runs");
    for (key, known, given) in
        [("judge", &mut experiment.judge, &protocol.judge), ("writer", &mut experiment.writer, &protocol.writer)]
    {
        if given.as_ref().is_some_and(|given| known.get_or_insert_with(|| given.clone()) != given) {
            return Err(differs(key));
        }
    }
    if protocol.unfinished == Some(Unfinished::ForceAnswer) {
        experiment.generation.unfinished = Unfinished::ForceAnswer;
    }
    if protocol.steps.is_some_and(|steps| steps != experiment.generation.steps) {
        return Err(differs("steps"));
    }
    for info in &protocol.own {
        match experiment.own.iter().find(|known| known.name == info.name) {
            None => experiment.own.push(info.clone()),
            Some(known) if known != info => return Err(differs(&info.name)),
            Some(_) => {}
        }
    }
    // Lines list their tests in their experiment's order, on which the names of correlations depend.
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

fn record(dataset: &str, traces: &[(Place, Trace)]) -> DatasetRecord {
    let own = traces.iter().map(|(_, trace)| trace).filter(|trace| trace.cell.dataset == dataset);
    let items: BTreeSet<_> = own.map(|trace| (&trace.item, &trace.question, &trace.options)).collect();
    let (name, checksum, count) = (dataset.into(), digest(&items), items.len());
    DatasetRecord {
        name,
        checksum,
        usable: count,
        dropped: Vec::new(),
        test_items: count,
        train_items: None,
        written_by: None,
    }
}
