//! Makes a run from transcripts that were produced elsewhere. The tests score them exactly as they score live traces.
//!
//! No step holds more than one trace's text in memory. The reader spools the traces to a temporary file, which is then
//! read three times: to lay out the run, to hash it, and to store it.

mod cautions;
mod layout;
mod scoring;

use super::{Transfer, bundle::is_bundle};
use crate::environment::BUILD;
use datasets::transcripts::{self, Mapping, Transcripts};
use domain::{
    Error, Result,
    error::Context,
    experiment::GenerationConfig,
    results::run::{Labels, Progress, Provenance, Run, RunStatus, Spec},
    seed::digest,
};
use fetch::ProgressCallback;
use layout::ImportLayout;
use scoring::Scorer;
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};
use store::RunData;

impl Transfer {
    /// Imports transcripts or a bundle. Returns the run, and whether it is new.
    pub async fn import(&self, path: &Path) -> Result<(Run, bool)> {
        self.import_with(&[path.into()], &[], GenerationConfig::default()).await
    }

    /// Like [`Self::import`], for several paths. `fields` maps the files' fields, each as `OURS=THEIRS`. The replies are
    /// parsed with the `markers`, `answer_pattern` and `steps` of `generation`.
    pub async fn import_with(
        &self,
        paths: &[PathBuf],
        fields: &[String],
        generation: GenerationConfig,
    ) -> Result<(Run, bool)> {
        let (run, is_new) = self.read_and_store(paths, Mapping::parse(fields)?, generation).await?;
        self.results.keep_for_pages(&run).await;
        Ok((run, is_new))
    }

    async fn read_and_store(
        &self,
        paths: &[PathBuf],
        mapping: Mapping,
        generation: GenerationConfig,
    ) -> Result<(Run, bool)> {
        let fault = |(key, problem): (&str, String)| Error::Input(format!("--{} {problem}", key.replace('_', "-")));
        let format = generation.reply_format("").map_err(fault)?;
        if let Some(path) = paths.iter().find(|path| is_bundle(path)) {
            return match generation == GenerationConfig::default() && mapping.is_empty() && paths.len() == 1 {
                true => self.import_bundle(path).await,
                false => Err(Error::Input(
                    "a bundle's replies have been read already; import it with no other option".into(),
                )),
            };
        }
        let (paths, home) = (paths.to_vec(), self.context.environment.home.clone());
        let reading = tokio::task::spawn_blocking(move || {
            build_run(
                transcripts::read_all(&paths, &mapping, &format, &methods::suite::evidence_formats(), &home)?,
                generation,
            )
        });
        let (run, data, scorer) = reading.await.or_failure("the import stopped").flatten()?;
        let (id, is_new) = self.context.store.import(&run, data, scorer.traces(), |_| true).await?;
        Ok((self.context.store.run(&id).await?, is_new))
    }

    /// Downloads a published set of transcripts, and imports it.
    pub async fn import_release(&self, release: &str, watch: ProgressCallback<'_>) -> Result<(Run, bool)> {
        self.import(&transcripts::fetch(release, &self.context.environment.sources, watch).await?).await
    }
}

/// Builds the run's record, its custom scores, and the scorer that yields its traces.
fn build_run(
    Transcripts { name, source, entries, notes }: Transcripts,
    generation: GenerationConfig,
) -> Result<(Run, RunData, Scorer)> {
    let layout = ImportLayout::of(&entries, generation)?;
    let scorer = Scorer::new(entries, &layout)?;
    let ImportLayout { mut experiment, datasets, protocols, earlier_rules, imported_cautions, .. } = layout;
    let (mut digests, mut data) = (Vec::new(), RunData::default());
    for entry in scorer.traces() {
        let (trace_id, mut trace) = entry?;
        // The row number is left out of the run's id, so the same traces make the same run whichever lines they are on.
        trace.row = None;
        digests.push(digest(&(trace_id, &trace)));
        for info in &experiment.own {
            let value = trace.scores.values.get(&info.name).copied();
            data.custom_scores.entry(info.name.clone()).or_default().insert(trace_id.id(), value);
        }
    }
    let progress = Progress {
        done: digests.len(),
        total: digests.len(),
        complete: imported_cautions.status.is_none(),
        ..Progress::default()
    };
    digests.extend(
        imported_cautions
            .casts_doubt()
            .then(|| digest(&(imported_cautions.status, &imported_cautions.messages, &imported_cautions.warnings))),
    );
    experiment.imported.iter_mut().for_each(|imported| imported.digest = digest(&digests));
    let earlier_notes = imported_cautions.notes.into_iter().filter(|note| !notes.contains(note));
    let provenance = Provenance {
        build: BUILD.into(),
        models: Vec::new(),
        datasets,
        adapters: BTreeMap::new(),
        protocols,
        source: Some(source),
        earlier_rules,
        notes: earlier_notes.chain(notes.clone()).collect(),
        warnings: imported_cautions.warnings,
    };
    let run = Run {
        id: String::new(),
        labels: Labels { name, ..Labels::default() },
        status: imported_cautions.status.unwrap_or(RunStatus::Done),
        message: (!imported_cautions.messages.is_empty()).then(|| imported_cautions.messages.join(" ")),
        created: chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true),
        spec: Spec { experiment, ..Spec::default() },
        progress,
        provenance: Some(provenance),
        revision: 0,
        round: 0,
    };
    Ok((run, data, scorer))
}
