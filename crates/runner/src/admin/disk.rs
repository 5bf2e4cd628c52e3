//! Measures an installation's disk usage, and prunes what is no longer needed.

use super::Admin;
use crate::{
    artifacts::has_adapter,
    environment::SERVER_SETTINGS,
    files::{list_folder, name_of},
};
use domain::{
    Error, Result,
    error::Context,
    results::run::{Run, RunStatus},
};
use serde::Serialize;
use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};
use walkdir::WalkDir;

/// Unused files younger than this are not pruned. An upload may belong to an experiment that has not started yet, and a
/// copy or a temporary file may belong to an import that is still running.
const GRACE_PERIOD: Duration = Duration::from_secs(24 * 3600);

/// Throughline names its folders by hashes of at least this many hex digits.
const MIN_HASH_DIGITS: usize = 16;

/// A kind of data that `disk --prune` can remove.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Prunable {
    Deleted,
    Unused,
    Memo,
    Downloads,
}

impl Prunable {
    pub const ALL: [Self; 4] = [Self::Deleted, Self::Unused, Self::Memo, Self::Downloads];

    pub fn name(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Unused => "unused",
            Self::Memo => "memo",
            Self::Downloads => "downloads",
        }
    }

    /// Tells the user what this kind of data is, and what removing it costs.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Deleted => "Deleted runs and reviews, which can then no longer be restored",
            Self::Unused => "Adapters, uploads and drafts that no run names",
            Self::Memo => "Results of model calls, which new and unfinished runs would compute again",
            Self::Downloads => "Public datasets, which would be downloaded again",
        }
    }
}

/// An installation's disk usage. All sizes are in bytes.
#[derive(Serialize)]
pub struct DiskUsage {
    pub home: PathBuf,
    /// The total size of `home`.
    pub used: u64,
    pub free: Option<u64>,
    /// The size of the database, whether it is SQLite or PostgreSQL.
    pub store: u64,
    /// The size of trained adapters, uploads, and files received from other machines.
    pub adapters: u64,
    /// The size of Hugging Face's cache, which other programs share.
    pub models: u64,
    /// The size of each run, largest first.
    pub runs: Vec<RunSize>,
    pub prunable: Vec<PrunableSize>,
}

#[derive(Serialize)]
pub struct RunSize {
    pub run: String,
    pub name: String,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct PrunableSize {
    pub kind: Prunable,
    pub bytes: u64,
}

struct Unused {
    paths: Vec<PathBuf>,
    /// The keys of unused files that are stored in the database.
    copies: HashSet<String>,
}

impl Admin {
    pub async fn disk_usage(&self) -> Result<DiskUsage> {
        let (space, environment) = (self.context.store.disk_space().await?, &self.context.environment);
        let Unused { paths, copies } = self.unused(space.copies.keys()).await?;
        let of_run = |run: &Run| space.runs.get(&run.id).copied().unwrap_or(0);
        let sized = |run: Run| RunSize { bytes: of_run(&run), run: run.id, name: run.labels.name };
        let mut runs: Vec<RunSize> = self.context.store.runs().await?.into_iter().map(sized).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.bytes));
        let deleted = self.context.store.deleted_runs().await?.iter().map(of_run).sum();
        let bytes = |kind| match kind {
            Prunable::Deleted => deleted,
            Prunable::Unused => paths.iter().map(size).chain(copies.iter().map(|key| space.copies[key])).sum(),
            Prunable::Memo => space.response_cache,
            Prunable::Downloads => environment.sources.downloaded().iter().map(size).sum(),
        };
        Ok(DiskUsage {
            home: environment.home.clone(),
            used: size(&environment.home),
            free: fs4::available_space(&environment.home).ok(),
            store: space.total,
            adapters: [
                self.context.environment.trained_adapters(),
                self.context.environment.received(),
                environment.uploads(),
            ]
            .iter()
            .map(size)
            .sum(),
            models: size(&environment.hub.cache),
            prunable: Prunable::ALL.map(|kind| PrunableSize { kind, bytes: bytes(kind) }).into(),
            runs,
        })
    }

    /// Removes these kinds of data. The scores of the remaining runs do not change.
    pub async fn prune(&self, kinds: &[Prunable]) -> Result<()> {
        if let Some(run) = self.context.store.runs().await?.iter().find(|run| run.status == RunStatus::Running) {
            return Err(Error::Input(format!(
                "run {} is being computed; prune when it has ended, or cancel it",
                run.id
            )));
        }
        // Files are removed first, because on a full disk the store needs free space even to delete rows.
        if kinds.contains(&Prunable::Downloads) {
            self.context.environment.sources.downloaded().iter().try_for_each(|path| remove(path))?;
        }
        if kinds.contains(&Prunable::Deleted) {
            self.context.store.purge().await?;
        }
        if kinds.contains(&Prunable::Unused) {
            let Unused { paths, copies } = self.unused(self.context.store.disk_space().await?.copies.keys()).await?;
            paths.iter().try_for_each(|path| remove(path))?;
            self.context.store.remove_copies(&copies).await?;
        }
        if kinds.contains(&Prunable::Memo) {
            self.context.store.clear_response_cache().await?;
        }
        let stuck = "it is pruned, and new runs will use the room, but the store's file cannot shrink";
        self.context.store.compact().await.map_err(|error| error.prefixed(stuck))
    }

    async fn unused(&self, copies: impl Iterator<Item = &String>) -> Result<Unused> {
        let (mut referenced, home) = (HashSet::new(), &self.context.environment.home);
        let mut read = |text: &str| {
            let hashes = text.split(|letter: char| !letter.is_ascii_hexdigit());
            referenced.extend(hashes.filter(|hash| hash.len() >= MIN_HASH_DIGITS).map(String::from));
        };
        read(&fs::read_to_string(home.join(SERVER_SETTINGS)).unwrap_or_default());
        self.context.store.scan_file_references(read).await?;
        // A run records its adapter only once training ends, so an unfinished run may own an adapter that nothing
        // refers to.
        let is_unfinished = |run: &Run| run.status != RunStatus::Done && run.spec.experiment.has_interventions();
        let may_resume = [self.context.store.runs().await?, self.context.store.deleted_runs().await?]
            .concat()
            .iter()
            .any(is_unfinished);
        let is_unreferenced = |path: &PathBuf| {
            let name = name_of(path);
            name.len() >= MIN_HASH_DIGITS
                && name.chars().all(|letter| letter.is_ascii_hexdigit())
                && !referenced.contains(&name)
        };
        let (trained, uploads) = (self.context.environment.trained_adapters(), self.context.environment.uploads());
        let is_temporary = |path: &PathBuf| {
            let name = name_of(path);
            name.strip_prefix(".tmp").is_some_and(|rest| rest.len() == 6)
                || name.ends_with(".partial") && path.starts_with(&trained)
        };
        let (unreferenced, used): (Vec<_>, Vec<_>) =
            list_folder(&trained).partition(|path| is_unreferenced(path) && !may_resume);
        let finished = used.into_iter().filter(|folder| has_adapter(folder));
        let temporary =
            [home.clone(), uploads.clone()].into_iter().chain(finished).flat_map(|folder| list_folder(&folder));
        let waiting = list_folder(&uploads)
            .chain(list_folder(&self.context.environment.received()))
            .filter(is_unreferenced)
            .chain(temporary.filter(is_temporary))
            .filter(|path| is_old(path));
        Ok(Unused {
            paths: unreferenced.into_iter().chain(waiting).collect(),
            copies: copies.filter(|key| !referenced.contains(*key) && !may_resume).cloned().collect(),
        })
    }
}

fn is_old(path: &Path) -> bool {
    let changed = fs::symlink_metadata(path).and_then(|metadata| metadata.modified());
    changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > GRACE_PERIOD))
}

/// The size of a file, or of everything in a folder. Symbolic links in the folder are not followed.
fn size(path: impl AsRef<Path>) -> u64 {
    let entries = WalkDir::new(path).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    entries.filter(fs::Metadata::is_file).map(|file| file.len()).sum()
}

/// Removes a file or a folder. A symbolic link is removed without touching its target.
fn remove(path: &Path) -> Result<()> {
    let Ok(metadata) = fs::symlink_metadata(path) else { return Ok(()) };
    let removed = if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    removed.or_failure(format!("cannot remove {} (check who owns it)", path.display()))
}
