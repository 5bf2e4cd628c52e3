//! Moves adapters and dataset files between machines. With a shared database, the files travel through it.

use crate::{
    blocking::run_blocking,
    environment::Environment,
    files::{file_sha256, name_of},
};
use domain::{
    Error, Result, error::Context, experiment::custom_dataset::Location, results::run::Run, seed::digest, trace::Trace,
};
use engine::ADAPTER_FILES;
use std::{
    fs,
    path::{Path, PathBuf},
};
use store::Store;

const CANNOT_SAVE: &str = "cannot keep a copy of an adapter or a dataset (is the disk full?)";

/// The path of the adapter that produced this trace, if there was one.
pub fn adapter_of(trace: &mut Trace) -> Option<&mut String> {
    trace.intervention.as_mut()?.adapter_mut()
}

pub fn adapter_files(folder: &Path) -> Vec<PathBuf> {
    ADAPTER_FILES.iter().map(|name| folder.join(name)).filter(|path| path.is_file()).collect()
}

/// Whether the folder holds a complete adapter, which means that its training has ended.
pub fn has_adapter(folder: &Path) -> bool {
    adapter_files(folder).len() == ADAPTER_FILES.len()
}

/// A hash of these files' names and contents.
pub fn content_key(paths: &[PathBuf]) -> Result<String> {
    let hash = |path: &PathBuf| {
        let contents = file_sha256(path).or_input(format!("cannot read {}", path.display()))?;
        Ok((path.file_name().map(|name| name.to_string_lossy().into_owned()), contents))
    };
    Ok(digest(&paths.iter().map(hash).collect::<Result<Vec<_>>>()?)[..32].into())
}

/// Publishes files to the store, and fetches them into the home folder.
pub struct Artifacts<'a> {
    pub store: &'a Store,
    pub environment: &'a Environment,
}

impl Artifacts<'_> {
    /// Makes the run's adapters and dataset files available to workers, as far as this machine has them.
    /// `has_allowlist` says that an allowlist has approved the run's paths.
    pub async fn publish(&self, Run { id, spec, .. }: &Run, has_allowlist: bool) -> Result<()> {
        if spec.from_bundle && !has_allowlist {
            // The paths in a run that was imported from a bundle are untrusted, so the run may use only the copies that
            // came in the bundle.
            return Ok(());
        }
        let mut given = self.store.artifact_keys(id).await?;
        if !self.store.is_shared() {
            // A bundled copy is used only if the original path does not exist on this machine.
            given.retain(|path, _| !Path::new(path).exists());
            return self.store.set_artifact_keys(id, &given).await;
        }
        let adapters = spec.experiment.adapters().filter_map(|name| spec.folders.get(name));
        let mut named: Vec<_> = adapters.map(|folder| (folder, adapter_files(folder.as_ref()))).collect();
        for source in spec.sources.values() {
            let path = match source.location() {
                Location::File(path) => Some(path.into()),
                Location::Upload(name) => self.environment.find_upload(name).ok(),
                Location::Hub(_) | Location::Run(_) => continue,
            };
            let is_sendable = |path: &PathBuf| {
                fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= datasets::custom::MAX_BYTES)
            };
            named.push((&source.path, path.into_iter().filter(is_sendable).collect()));
        }
        for (path, files) in named.into_iter().filter(|(_, files)| !files.is_empty()) {
            let (key, files) = run_blocking(move || content_key(&files).map(|key| (key, files))).await??;
            self.store.put_files(&key, &files).await?;
            given.insert(path.clone(), key);
        }
        self.store.set_artifact_keys(id, &given).await
    }

    /// Returns the run with its paths rewritten to this machine's copies of the published files. Missing copies are
    /// downloaded.
    pub async fn with_local_copies(&self, run: &Run) -> Result<Run> {
        let mut run = run.clone();
        for (path, key) in self.store.artifact_keys(&run.id).await? {
            let folder = self.environment.received().join(&key);
            if !folder.is_dir() && !self.download(&folder).await? {
                return Err(Error::Failure(format!("the database has no copy of {path}; resume the run where it is")));
            }
            run.spec
                .folders
                .values_mut()
                .filter(|recorded| **recorded == path)
                .for_each(|recorded| *recorded = folder.display().to_string());
            for source in run.spec.sources.values_mut().filter(|source| source.path == path) {
                source.path = folder.join(name_of(path.as_ref())).display().to_string();
            }
        }
        Ok(run)
    }

    /// Uploads an adapter that was trained on this machine, if the database is shared.
    pub async fn send_adapter(&self, folder: &Path) -> Result<()> {
        if self.store.is_shared() {
            self.store.put_files(&name_of(folder), &adapter_files(folder)).await
        } else {
            Ok(())
        }
    }

    /// Downloads the adapter into this folder if another machine has trained it. Returns whether the folder now holds
    /// the adapter.
    pub async fn fetch_adapter(&self, folder: &Path) -> Result<bool> {
        Ok(has_adapter(folder) || self.download(folder).await?)
    }

    /// Rewrites an adapter's recorded path to its folder on this machine. The recorded path may be a worker's, or date
    /// from before the home folder was moved.
    pub async fn relocate(&self, adapter: &mut String) -> Result<()> {
        let (there, name) = (Path::new(adapter), name_of(adapter.as_ref()));
        let is_in_place = there.starts_with(&self.environment.home) || !self.store.is_shared() && there.is_dir();
        if is_in_place || name.is_empty() {
            return Ok(());
        }
        let (trained, copy) =
            (self.environment.trained_adapters().join(&name), self.environment.received().join(&name));
        if has_adapter(&trained) {
            *adapter = trained.display().to_string();
        } else if copy.is_dir() || self.download(&copy).await? {
            *adapter = copy.display().to_string();
        }
        Ok(())
    }

    /// Atomically downloads the files whose key is this folder's name. Returns `false` if the database has none.
    async fn download(&self, folder: &Path) -> Result<bool> {
        if self.store.is_read_only() || !self.store.has_files(&name_of(folder)).await? {
            return Ok(false);
        }
        let temporary = tempfile::tempdir_in(&self.environment.home).or_failure(CANNOT_SAVE)?;
        let is_there = self.store.get_files(&name_of(folder), temporary.path()).await?;
        if is_there { move_into_place(temporary.path(), folder).map(|()| true) } else { Ok(false) }
    }
}

/// Moves a finished temporary folder to its destination. Anything already there is either identical or left by an
/// interrupted training, so it may be overwritten.
pub fn move_into_place(temporary: &Path, folder: &Path) -> Result<()> {
    folder.parent().map_or(Ok(()), fs::create_dir_all).or_failure(CANNOT_SAVE)?;
    adapter_files(temporary).iter().try_for_each(|file| fs::File::open(file)?.sync_all()).or_failure(CANNOT_SAVE)?;
    if fs::rename(temporary, folder).is_err() {
        fs::create_dir_all(folder).or_failure(CANNOT_SAVE)?;
        adapter_files(temporary)
            .iter()
            .try_for_each(|file| fs::rename(file, folder.join(name_of(file))))
            .or_failure(CANNOT_SAVE)?;
    }
    Ok(())
}
