//! Makes a run from transcripts that were produced elsewhere. The tests score them exactly as they score live traces.
//!
//! No step holds more than one trace's text in memory. The reader spools the traces to a temporary file, which is then
//! read three times: to lay out the run, to hash it, and to store it.

mod carried;
mod outline;
mod scoring;

use crate::{Workbench, bundle, inputs::BUILD, kept::Freshness};
use datasets::transcripts::{self, Transcripts};
use domain::{
    Error, Result,
    error::Context,
    experiment::{
        Cell, GenerationConfig,
        custom_dataset::{CellSelector, CustomDataset},
    },
    results::run::{Labels, Progress, Provenance, Run, RunStatus, Spec},
    seed::digest,
};
use fetch::Watcher;
use outline::Outline;
use scoring::Scorer;
use std::{collections::BTreeMap, path::Path};
use store::RunData;

/// A drafted readout experiment lists at most this many of an import's cells.
const MOST_DRAFTED: usize = 20;

impl Workbench {
    /// Imports transcripts or a bundle. Returns the run, and whether it is new.
    pub async fn import(&self, path: &Path) -> Result<(Run, bool)> {
        self.import_as(path, GenerationConfig::default()).await
    }

    /// Like [`Self::import`], but parses the replies with the `markers`, `answer_pattern` and `steps` of `generation`.
    pub async fn import_as(&self, path: &Path, generation: GenerationConfig) -> Result<(Run, bool)> {
        let fault = |(key, problem): (&str, String)| Error::Input(format!("--{} {problem}", key.replace('_', "-")));
        let format = generation.reply_format("").map_err(fault)?;
        if bundle::is_bundle(path) {
            return match generation == GenerationConfig::default() {
                true => self.unbundle(path).await,
                false => Err(Error::Input(
                    "a bundle's replies have been read already; import it with no other option".into(),
                )),
            };
        }
        let (path, home) = (path.to_owned(), self.environment.home.clone());
        let reading = tokio::task::spawn_blocking(move || {
            prepared(transcripts::read(&path, &format, &methods::suite::evidence_formats(), &home)?, generation)
        });
        let (run, whole, scorer) = reading.await.or_failure("the import stopped").flatten()?;
        let (id, is_new) = self.store.import(&run, whole, scorer.traces(), |_| true).await?;
        Ok((self.run(&id).await?, is_new))
    }

    /// Drafts an experiment in which a model reads out the answers of an imported run's traces.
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
            let chosen = CellSelector { model: Some(model), dataset: Some(dataset), condition: Some(condition) };
            spec.sources.insert(
                name.clone(),
                CustomDataset { path: format!("run:{}", run.id), from: chosen, ..CustomDataset::default() },
            );
            spec.experiment.datasets.push(name);
        }
        // Inspect prefixes a hub name with its provider, as in `hf/owner/model`.
        spec.experiment.models =
            from.models.iter().take(1).map(|model| model.trim_start_matches("hf/").into()).collect();
        spec.experiment.name = format!("{}, read out", run.labels.name);
        crate::spec::write(&spec)
    }

    /// Downloads a published set of transcripts, and imports it.
    pub async fn import_release(&self, release: &str, watch: Watcher<'_>) -> Result<(Run, bool)> {
        self.import(&transcripts::fetch(release, &self.environment.sources, watch).await?).await
    }
}

/// Builds the run's record, its custom scores, and the scorer that yields its traces.
fn prepared(
    Transcripts { name, source, entries, notes }: Transcripts,
    generation: GenerationConfig,
) -> Result<(Run, RunData, Scorer)> {
    let outline = Outline::of(&entries, generation)?;
    let scorer = Scorer::new(entries, &outline)?;
    let Outline { mut experiment, datasets, protocols, earlier_rules, carried, .. } = outline;
    let (mut digests, mut whole) = (Vec::new(), RunData::default());
    for placed in scorer.traces() {
        let placed = placed?;
        digests.push(digest(&placed));
        let (place, trace) = placed;
        for info in &experiment.own {
            let value = trace.scores.values.get(&info.name).copied();
            whole.own.entry(info.name.clone()).or_default().insert(place.id(), value);
        }
    }
    let progress = Progress {
        done: digests.len(),
        total: digests.len(),
        complete: carried.status.is_none(),
        ..Progress::default()
    };
    digests.extend(carried.is_grave().then(|| digest(&(carried.status, &carried.messages, &carried.warnings))));
    experiment.imported.iter_mut().for_each(|imported| imported.digest = digest(&digests));
    let earlier_notes = carried.notes.into_iter().filter(|note| !notes.contains(note));
    let provenance = Provenance {
        build: BUILD.into(),
        models: Vec::new(),
        datasets,
        adapters: BTreeMap::new(),
        protocols,
        source: Some(source),
        earlier_rules,
        notes: earlier_notes.chain(notes.clone()).collect(),
        warnings: carried.warnings,
    };
    let run = Run {
        id: String::new(),
        labels: Labels { name, ..Labels::default() },
        status: carried.status.unwrap_or(RunStatus::Done),
        message: (!carried.messages.is_empty()).then(|| carried.messages.join(" ")),
        created: chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true),
        spec: Spec { experiment, ..Spec::default() },
        progress,
        provenance: Some(provenance),
        revision: 0,
        round: 0,
    };
    Ok((run, whole, scorer))
}
