//! A whole run in one file, to move between installations: gzipped JSON Lines, each line a [`Part`].

use crate::{
    Workbench,
    export::Bytes,
    parcels::{adapter_files, adapter_of, key_of, name_of, settle_in},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use domain::{
    Error, Result,
    endpoint::Usage,
    error::Context,
    labelling::Label,
    people::Subject,
    preparation::{Chat, Preparation},
    rating::Rating,
    review::Comment,
    run::Run,
    trace::{Place, Trace},
};
use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
};
use store::{Values, Whole};

const MOVED: &str = "This run was computed at another installation, and came here in a bundle.";

const VERSION: u32 = 1;
const OPENING: &[u8] = b"{\"throughline_run\":";
const MOST_BYTES: u64 = 4 << 30;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    /// The format's version. It comes first.
    ThroughlineRun(u32),
    Run(Box<Run>),
    Preparation(usize, Box<Preparation>, Vec<Chat>),
    Scores(String, Values),
    Pooled(String, String, Box<Trace>),
    Usage(String, Usage),
    Label(Label),
    Rating(Rating),
    Comment(Comment),
    /// The folder that the traces know it by, and its files in base 64.
    Adapter(String, BTreeMap<String, String>),
    Trace(Place, Box<Trace>),
    /// How many traces there were. It comes last.
    End(usize),
}

/// One member of the gzip file, which may have any number.
fn packed(parts: &[Part]) -> Result<Vec<u8>> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    for part in parts {
        let line = serde_json::to_string(part).or_failure("cannot write JSON")? + "\n";
        packer.write_all(line.as_bytes()).or_failure("cannot compress")?;
    }
    packer.finish().or_failure("cannot compress")
}

pub fn is_bundle(path: &Path) -> bool {
    let mut opening = [0; OPENING.len()];
    path.is_file()
        && File::open(path).and_then(|file| MultiGzDecoder::new(file).read_exact(&mut opening)).is_ok()
        && opening == OPENING
}

impl Workbench {
    pub async fn export_bundle(&self, id: &str) -> Result<Bytes> {
        let run = self.run(id).await?;
        let (store, id, copies) = (&self.store, run.id.clone(), self.with_copies(&run).await?.spec.folders);
        // From the name that the run knows each by, to its folder here.
        let folders = |name: &String| Some((run.spec.folders.get(name)?.clone(), copies.get(name)?.clone()));
        let mut adapters: BTreeMap<String, String> = run.spec.experiment.adapters().filter_map(folders).collect();
        let mut parts = vec![Part::ThroughlineRun(VERSION), Part::Run(Box::new(run))];
        for (cell, record) in store.preparations(&id, None).await? {
            adapters.extend(
                record.training.as_ref().and_then(|training| training.adapter.clone().zip(training.adapter.clone())),
            );
            let chats = store.chats(&id, cell, record.repeat).await?;
            parts.push(Part::Preparation(cell, Box::new(record), chats));
        }
        for metric in store.own_names(&id).await? {
            parts.push(Part::Scores(metric.clone(), store.own_scores(&id, &metric).await?));
        }
        parts.extend(
            store.pool(&id).await?.into_iter().map(|(metric, name, trace)| Part::Pooled(metric, name, trace.into())),
        );
        parts.extend(store.usage(&id).await?.into_iter().map(|(model, usage)| Part::Usage(model, usage)));
        parts.extend(store.labels(&id).await?.into_iter().map(Part::Label));
        parts.extend(store.ratings(&id).await?.into_iter().map(Part::Rating));
        parts.extend(store.comments(&Subject::Run(id.clone())).await?.into_iter().map(Part::Comment));

        let workbench = self.clone();
        let adapters = stream::iter(adapters).then(move |folder| workbench.clone().pack_adapter(folder));
        // A run that is being computed gains traces meanwhile, so they are counted as they go by.
        let mut count = 0;
        let traces = store.traces(&id).map(Some).chain(stream::iter([None])).map(move |page| {
            let Some(traces) = page.transpose()? else { return packed(&[Part::End(count)]) };
            count += traces.len();
            packed(&traces.into_iter().map(|(place, trace)| Part::Trace(place, trace.into())).collect::<Vec<_>>())
        });
        Ok(stream::iter([packed(&parts)]).chain(adapters).chain(traces).boxed())
    }

    /// The path may have come with a run from elsewhere, so a shared server reads it only where it may.
    async fn pack_adapter(self, (name, mut folder): (String, String)) -> Result<Vec<u8>> {
        self.relocate(&mut folder).await?;
        let is_ours =
            Path::new(&folder).parent().is_some_and(|root| root == self.trained_adapters() || root == self.received());
        let mut files = BTreeMap::new();
        for path in
            adapter_files(folder.as_ref()).into_iter().filter(|_| is_ours || self.reach().find(&folder).is_some())
        {
            let bytes = fs::read(&path).or_failure(format!("cannot read {}", path.display()))?;
            files.insert(path.file_name().unwrap_or_default().to_string_lossy().into(), BASE64_STANDARD.encode(bytes));
        }
        packed(&Vec::from_iter((!files.is_empty()).then_some(Part::Adapter(name, files))))
    }

    /// The run, and whether it is new. One that is here already gains the comments, labels and ratings that it lacks.
    pub(crate) async fn unbundle(&self, path: &Path) -> Result<(Run, bool)> {
        let (workbench, own) = (self.clone(), path.to_owned());
        let read = crate::derived::computed(move || workbench.unpack(&own)).await?;
        let (mut run, mut whole, adapters) = read.map_err(|error| error.about(path.display()))?;
        run.progress.done = whole.traces.len();
        run.provenance
            .iter_mut()
            .for_each(|own| own.notes.extend((!own.notes.iter().any(|note| note == MOVED)).then(|| MOVED.into())));
        // On a shared server anybody could have written these names.
        for comment in whole.comments.iter_mut().filter(|_| self.offer.is_some()) {
            (comment.author, comment.person) =
                (format!("{} (imported)", comment.author.trim_end_matches(" (imported)")), String::new());
        }
        for folder in adapters.values() {
            self.send_adapter(folder).await?;
        }
        let is_same = |other: &Run| {
            run.spec.experiment.imported.is_some()
                || (&other.created, other.progress.done) == (&run.created, run.progress.done)
        };
        let is_named =
            |name: &String| run.spec.experiment.adapters().any(|own| run.spec.folders.get(own) == Some(name));
        whole.given =
            adapters.into_iter().filter(|(name, _)| is_named(name)).map(|(name, own)| (name, name_of(&own))).collect();
        let (id, is_new) = self.store.import(&run, whole, is_same).await?;
        Ok((self.run(&id).await?, is_new))
    }

    /// With the folder here of each adapter that it brought.
    fn unpack(&self, path: &Path) -> Result<(Run, Whole, BTreeMap<String, PathBuf>)> {
        const DAMAGED: &str = "it is damaged or cut short, and nothing was imported; export it again";
        let mut lines =
            BufReader::new(MultiGzDecoder::new(File::open(path).or_input("cannot read it")?).take(MOST_BYTES));
        let (mut run, mut whole, mut adapters, mut line) = (None, Whole::default(), BTreeMap::new(), String::new());
        let count = loop {
            line.clear();
            lines.read_line(&mut line).or_input(DAMAGED)?;
            if lines.get_ref().limit() == 0 {
                return Err(Error::Input(format!(
                    "it unpacks to over {} GiB; use `copy-store` for so much",
                    MOST_BYTES >> 30
                )));
            }
            match serde_json::from_str(&line).or_input(DAMAGED)? {
                Part::ThroughlineRun(VERSION) => {}
                Part::ThroughlineRun(_) => {
                    return Err(Error::Input("a newer Throughline wrote it; upgrade to import it".into()));
                }
                Part::Run(own) => run = Some(*own),
                Part::Preparation(cell, record, chats) => whole.preparations.push((cell, *record, chats)),
                Part::Scores(metric, values) => drop(whole.own.insert(metric, values)),
                Part::Pooled(metric, name, trace) => whole.pool.push((metric, name, *trace)),
                Part::Usage(model, usage) => drop(whole.usage.insert(model, usage)),
                Part::Label(label) => whole.labels.push(label),
                Part::Rating(rating) => whole.ratings.push(rating),
                Part::Comment(comment) => whole.comments.push(comment),
                Part::Adapter(name, files) => drop(adapters.insert(name, self.keep_adapter(files)?)),
                Part::Trace(place, trace) => whole.traces.push((place, *trace)),
                Part::End(count) => break count,
            }
        };
        // The last checksum is read only at the file's end.
        lines.fill_buf().or_input(DAMAGED)?;
        let run = run
            .filter(|run| count == whole.traces.len() && is_sound(run, &whole))
            .ok_or(Error::Input(DAMAGED.into()))?;
        let trained =
            whole.preparations.iter_mut().filter_map(|(_, record, _)| record.training.as_mut()?.adapter.as_mut());
        for folder in whole.traces.iter_mut().filter_map(|(_, trace)| adapter_of(trace)).chain(trained) {
            // A copy keeps its key from one installation to the next.
            let kept = adapters.get(folder).or(adapters.values().find(|own| name_of(own) == name_of(folder.as_ref())));
            *folder = kept.map_or(folder.clone(), |own| own.display().to_string());
        }
        Ok((run, whole, adapters))
    }

    /// Under a hash of its contents, so that it can never pass for one that was trained here.
    fn keep_adapter(&self, files: BTreeMap<String, String>) -> Result<PathBuf> {
        const KEEPING: &str = "cannot keep its adapter (is the disk full?)";
        let draft = tempfile::tempdir_in(&self.environment.home).or_failure(KEEPING)?;
        for (name, text) in files.iter().filter(|(name, _)| engine::ADAPTER_FILES.contains(&name.as_str())) {
            fs::write(draft.path().join(name), BASE64_STANDARD.decode(text).or_input("its adapter is damaged")?)
                .or_failure(KEEPING)?;
        }
        let folder = self.received().join(key_of(&adapter_files(draft.path()))?);
        settle_in(draft.path(), &folder).map(|()| folder)
    }
}

/// Whether all that pages and scores look up by index is there.
fn is_sound(run: &Run, whole: &Whole) -> bool {
    let cells = run.spec.experiment.cells();
    let is_whole = |Trace { reasoning, steps, .. }: &Trace| {
        reasoning.spans.len() == steps.len()
            && reasoning.spans.iter().all(|span| reasoning.text.get(span.start..span.end).is_some())
    };
    whole.comments.iter().all(|own| own.remark.text.len() + own.author.len() <= 100_000)
        && run.created.parse::<chrono::DateTime<chrono::Utc>>().is_ok()
        && run.spec.experiment.statistics.check().is_ok()
        && whole.traces.iter().all(|(place, trace)| cells.get(place.cell) == Some(&trace.cell) && is_whole(trace))
        && whole.preparations.iter().all(|(cell, record, _)| cells.get(*cell) == Some(&record.cell))
}
