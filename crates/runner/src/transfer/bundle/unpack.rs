//! Imports a bundle in two passes. The first reads everything except the traces, and the second streams the traces into
//! the store.

use super::{Record, VERSION};
use crate::{
    artifacts::{adapter_files, adapter_of, content_key, move_into_place},
    blocking::run_blocking,
    config::stored,
    files::name_of,
    results::{
        cautions::BUNDLE_NOTE,
        rescoring::{mark_as_earlier, rescore_earlier_runs},
    },
    transfer::Transfer,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use datasets::transcripts::{self, MAX_FILE_BYTES, MAX_ROW_BYTES};
use domain::{
    Error, Result,
    api::rating::SCALE,
    error::Context,
    experiment::{Cell, catalogue::MetricInfo},
    results::run::Run,
    trace::{Trace, TraceId},
};
use flate2::read::MultiGzDecoder;
use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
};
use store::RunData;
use tempfile::TempDir;

const DAMAGED: &str = "it is damaged or cut short, and nothing was imported; export it again";

const MAGIC: &[u8] = b"{\"throughline_run\":";
const TRACE: &str = "{\"trace\":";
const WHOLE_ADAPTER: &str = "{\"adapter\":";
const CANNOT_SAVE: &str = "cannot keep its adapter (is the disk full?)";

/// Maps each adapter's folder, as the bundle's traces name it, to the unpacked copy on this machine.
type AdapterFolders = BTreeMap<String, PathBuf>;

pub fn is_bundle(path: &Path) -> bool {
    let mut opening = [0; MAGIC.len()];
    path.is_file()
        && File::open(path).and_then(|file| MultiGzDecoder::new(file).read_exact(&mut opening)).is_ok()
        && opening == MAGIC
}

impl Transfer {
    /// Returns the run, and whether it is new. If the run is already stored, it only gains the comments, labels and
    /// ratings that it lacks.
    pub(in crate::transfer) async fn import_bundle(&self, path: &Path) -> Result<(Run, bool)> {
        let (transfer, owned_path) = (self.clone(), path.to_owned());
        let about = |error: Error| error.prefixed(path.display());
        let (mut run, mut data, adapters) = run_blocking(move || transfer.unpack(&owned_path)).await?.map_err(about)?;
        run.provenance.iter_mut().for_each(|provenance| {
            provenance
                .notes
                .extend((!provenance.notes.iter().any(|note| note == BUNDLE_NOTE)).then(|| BUNDLE_NOTE.into()))
        });
        // On a shared server the uploader could have forged these authors, so they are marked as imported.
        for comment in data.comments.iter_mut().filter(|_| self.allowlist.is_some()) {
            (comment.author, comment.person) =
                (format!("{} (imported)", comment.author.trim_end_matches(" (imported)")), String::new());
        }
        for folder in adapters.values() {
            self.context.artifacts().send_adapter(folder).await?;
        }
        let is_same = |other: &Run| {
            run.spec.experiment.imported.is_some() && run.spec.experiment.scan_of().is_none()
                || (&other.created, other.progress.done) == (&run.created, run.progress.done)
        };
        let is_named =
            |name: &String| run.spec.experiment.adapters().any(|adapter| run.spec.folders.get(adapter) == Some(name));
        let named = adapters.iter().filter(|(name, _)| is_named(name));
        data.artifact_keys = named.map(|(name, copy)| (name.clone(), name_of(copy))).collect();
        let traces = traces(path, &run, adapters)?.map(|entry| entry.map_err(about));
        let (id, is_new) = self.context.store.import(&run, data, traces, is_same).await?;
        rescore_earlier_runs(&self.context.store).await?;
        Ok((self.context.store.run(&id).await?, is_new))
    }

    fn unpack(&self, path: &Path) -> Result<(Run, RunData, AdapterFolders)> {
        let (mut run, mut data, mut temp_folders, mut traces, mut end) =
            (None, RunData::default(), BTreeMap::new(), 0, None);
        // Read to the end of the file, so that gzip verifies the last checksum.
        for line in lines(path)? {
            let line = line?;
            if line.starts_with(TRACE) {
                traces += 1;
                continue;
            }
            match serde_json::from_str(&line).or_input(DAMAGED)? {
                Record::ThroughlineRun(version @ 1..=VERSION) => data.needs_rescoring = version == 1,
                Record::ThroughlineRun(_) => {
                    return Err(Error::Input("a newer Throughline wrote it; upgrade to import it".into()));
                }
                Record::Run(stored) => run = Some(*stored),
                Record::Preparation(cell, record, examples) => data.preparations.push((cell, *record, examples)),
                Record::Scores(metric, values) => drop(data.custom_scores.insert(metric, values)),
                Record::Pooled(metric, name, trace) => data.pool.push((metric, name, *trace)),
                Record::Usage(model, usage) => drop(data.usage.insert(model, usage)),
                Record::Label(label) => data.labels.push(label),
                Record::Rating(rating) => data.ratings.push(rating),
                Record::Comment(comment) => data.comments.push(comment),
                Record::Adapter(name, files) => {
                    files
                        .iter()
                        .try_for_each(|(file, text)| self.add_to_adapter(&mut temp_folders, &name, file, text))?;
                }
                Record::AdapterPiece(name, file, text) => {
                    self.add_to_adapter(&mut temp_folders, &name, &file, &text)?
                }
                Record::Trace(..) => return Err(Error::Input(DAMAGED.into())),
                Record::End(count) => end = Some(count),
            }
        }
        let mut run: Run = run.filter(|_| end == Some(traces)).ok_or(Error::Input(DAMAGED.into()))?;
        stored::check(&run.spec).map_err(|error| Error::Input(format!("{error}. Nothing was imported")))?;
        if !is_valid(&run, &data) {
            return Err(Error::Input(DAMAGED.into()));
        }
        (run.progress.done, run.spec.from_bundle) = (traces, true);
        let keep = |(name, temp_folder): (String, TempDir)| {
            // The copy is named by a hash of its contents, so it cannot be mistaken for an adapter that was trained
            // here.
            let folder = self.context.environment.received().join(content_key(&adapter_files(temp_folder.path()))?);
            move_into_place(temp_folder.path(), &folder).map(|()| (name, folder))
        };
        let adapters = temp_folders.into_iter().map(keep).collect::<Result<AdapterFolders>>()?;
        data.needs_rescoring &= run.provenance.is_some();
        if data.needs_rescoring {
            mark_as_earlier(&mut run);
        }
        let trained =
            data.preparations.iter_mut().filter_map(|(_, record, _)| record.training.as_mut()?.adapter.as_mut());
        trained.for_each(|folder| repoint_adapter(folder, &adapters));
        Ok((run, data, adapters))
    }

    /// Appends a chunk to one of an adapter's files. The files stay in a temporary folder until the bundle has been
    /// validated.
    fn add_to_adapter(
        &self,
        temp_folders: &mut BTreeMap<String, TempDir>,
        name: &str,
        file: &str,
        text: &str,
    ) -> Result<()> {
        if !engine::ADAPTER_FILES.contains(&file) {
            return Ok(());
        } else if !temp_folders.contains_key(name) {
            temp_folders
                .insert(name.into(), tempfile::tempdir_in(&self.context.environment.home).or_failure(CANNOT_SAVE)?);
        }
        let bytes = BASE64_STANDARD.decode(text).or_input("its adapter is damaged")?;
        let file = File::options().create(true).append(true).open(temp_folders[name].path().join(file));
        file.and_then(|mut file| file.write_all(&bytes)).or_failure(CANNOT_SAVE)
    }
}

fn lines(path: &Path) -> Result<impl Iterator<Item = Result<String>> + use<>> {
    let mut reader =
        BufReader::new(MultiGzDecoder::new(File::open(path).or_input("cannot read it")?).take(MAX_FILE_BYTES));
    let mut next = move || {
        let mut line = Vec::new();
        reader.by_ref().take(MAX_ROW_BYTES).read_until(b'\n', &mut line).or_input(DAMAGED)?;
        if line.len() as u64 == MAX_ROW_BYTES && !line.ends_with(b"\n") {
            // Format version 1 puts a whole adapter in one line, and unpacks to at most 4 GiB.
            if !line.starts_with(WHOLE_ADAPTER.as_bytes()) {
                return Err(Error::Input(format!("a line is over {} MiB; use `backup` instead", MAX_ROW_BYTES >> 20)));
            }
            reader.by_ref().take(4 << 30).read_until(b'\n', &mut line).or_input(DAMAGED)?;
        }
        if reader.get_ref().limit() == 0 {
            return Err(Error::Input(format!(
                "it unpacks to over {} GiB; use `backup` for so much",
                MAX_FILE_BYTES >> 30
            )));
        }
        (!line.is_empty()).then(|| String::from_utf8(line).or_input(DAMAGED)).transpose()
    };
    Ok(std::iter::from_fn(move || next().transpose()))
}

/// Reads exactly as many traces as the run records. Their ids must be in increasing order, which rules out duplicates.
fn traces(
    path: &Path,
    run: &Run,
    adapters: AdapterFolders,
) -> Result<impl Iterator<Item = Result<(TraceId, Trace)>> + use<>> {
    let mut lines = lines(path)?.filter(|line| line.as_ref().map_or(true, |line| line.starts_with(TRACE)));
    let (cells, mut last) = (run.spec.experiment.cells(), None);
    Ok((0..run.progress.done).map(move |_| {
        match serde_json::from_str(&lines.next().transpose()?.unwrap_or_default()).or_input(DAMAGED)? {
            Record::Trace(trace_id, mut trace)
                if last.replace(trace_id) < Some(trace_id) && is_valid_trace(&trace, cells.get(trace_id.cell)) =>
            {
                adapter_of(&mut trace).into_iter().for_each(|folder| repoint_adapter(folder, &adapters));
                Ok((trace_id, *trace))
            }
            _ => Err(Error::Input(DAMAGED.into())),
        }
    }))
}

/// Points an adapter's path at its unpacked copy, if the bundle had one.
fn repoint_adapter(folder: &mut String, adapters: &AdapterFolders) {
    // A copy's folder is named by its content hash, which is the same at every installation.
    let name = name_of(folder.as_ref());
    if let Some(copy) = adapters.get(folder).or(adapters.values().find(|copy| name_of(copy) == name)) {
        *folder = copy.display().to_string();
    }
}

/// Whether the trace belongs to the expected cell, and every index stored in the trace is in range. Pages and scoring
/// rely on those indexes.
fn is_valid_trace(trace: &Trace, expected: Option<&Cell>) -> bool {
    expected == Some(&trace.cell) && transcripts::is_valid(trace, &methods::suite::evidence_formats())
}

fn is_valid(run: &Run, data: &RunData) -> bool {
    let cells = run.spec.experiment.cells();
    let is_on_its_scale = |info: &MetricInfo| {
        let mut values = data.custom_scores.get(&info.name).into_iter().flat_map(|values| values.values().flatten());
        values.all(|&value| info.scale.check(value).is_ok())
    };
    data.comments.iter().all(|comment| comment.remark.text.len() + comment.author.len() <= 100_000)
        && run.spec.experiment.own.iter().all(is_on_its_scale)
        && data.ratings.iter().all(|rating| SCALE.contains(&rating.rating))
        && run.created.parse::<chrono::DateTime<chrono::Utc>>().is_ok()
        && data.preparations.iter().all(|(cell, record, _)| cells.get(*cell) == Some(&record.cell))
}
