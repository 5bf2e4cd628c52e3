//! Moves adapters and dataset files between machines. With a shared database, the files travel through it.

use crate::{Workbench, derived::computed};
use domain::{
    Error, Result,
    error::Context,
    experiment::{condition::AppliedIntervention, custom_dataset::Location},
    results::run::Run,
    seed::digest,
    trace::Trace,
};
use engine::ADAPTER_FILES;
use sha2::{Digest, Sha256};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

const KEEPING: &str = "cannot keep a copy of an adapter or a dataset (is the disk full?)";

/// The path of the adapter that produced this trace, if there was one.
pub fn adapter_of(trace: &mut Trace) -> Option<&mut String> {
    match trace.intervention.as_mut()? {
        AppliedIntervention::FineTune { adapter, .. } => adapter.as_mut(),
        AppliedIntervention::Adapter { adapter } => Some(adapter),
        _ => None,
    }
}

pub fn adapter_files(folder: &Path) -> Vec<PathBuf> {
    ADAPTER_FILES.iter().map(|name| folder.join(name)).filter(|path| path.is_file()).collect()
}

/// Whether the folder holds a complete adapter, which means that its training has ended.
pub fn has_adapter(folder: &Path) -> bool {
    adapter_files(folder).len() == ADAPTER_FILES.len()
}

/// A hash of these files' names and contents.
pub fn key_of(paths: &[PathBuf]) -> Result<String> {
    let hash = |path: &PathBuf| {
        let contents = digest_of_file(path).or_input(format!("cannot read {}", path.display()))?;
        Ok((path.file_name().map(|name| name.to_string_lossy().into_owned()), contents))
    };
    Ok(digest(&paths.iter().map(hash).collect::<Result<Vec<_>>>()?)[..32].into())
}

/// The SHA-256 of a file, in hex.
pub fn digest_of_file(path: &Path) -> io::Result<String> {
    let mut hash = Sha256::new();
    io::copy(&mut fs::File::open(path)?, &mut hash).map(|_| format!("{:x}", hash.finalize()))
}

pub fn name_of(folder: &Path) -> String {
    folder.file_name().unwrap_or_default().to_string_lossy().into()
}

impl Workbench {
    /// The folder of adapters that were trained on this machine.
    pub(crate) fn trained_adapters(&self) -> PathBuf {
        self.environment.home.join("adapters")
    }

    /// The folder of files that came from a bundle or another machine. Each set of files is in a subfolder named by its
    /// content hash.
    pub(crate) fn received(&self) -> PathBuf {
        self.environment.home.join("received")
    }

    /// Makes the run's adapters and dataset files available to workers, as far as this machine has them.
    /// `has_allowlist` says that an allowlist has approved the run's paths.
    pub(crate) async fn give(&self, Run { id, spec, .. }: &Run) -> Result<()> {
        if spec.from_bundle && self.offer.is_none() {
            // A bundle's paths are untrusted, so the run may use only the copies that came in the bundle.
            return Ok(());
        }
        let mut given = self.store.given(id).await?;
        if !self.store.is_shared() {
            // A bundled copy is used only if the original path does not exist on this machine.
            given.retain(|path, _| !Path::new(path).exists());
            return self.store.give(id, &given).await;
        }
        let adapters = spec.experiment.adapters().filter_map(|name| spec.folders.get(name));
        let mut named: Vec<_> = adapters.map(|folder| (folder, adapter_files(folder.as_ref()))).collect();
        for source in
            spec.sources.values().filter(|own| matches!(own.location(), Location::File(_) | Location::Upload(_)))
        {
            let paths = self.environment.files(source, &|_| ()).await.unwrap_or_default();
            let is_sendable = |path: &PathBuf| {
                fs::metadata(path).is_ok_and(|own| own.is_file() && own.len() <= datasets::own::MOST_BYTES)
            };
            named.push((&source.path, paths.into_iter().filter(is_sendable).collect()));
        }
        for (path, files) in named.into_iter().filter(|(_, files)| !files.is_empty()) {
            let (key, files) = computed(move || key_of(&files).map(|key| (key, files))).await??;
            self.store.put_files(&key, &files).await?;
            given.insert(path.clone(), key);
        }
        self.store.give(id, &given).await
    }

    /// Returns the run with its paths rewritten to this machine's copies of the published files. Missing copies are
    /// downloaded.
    pub(crate) async fn with_copies(&self, run: &Run) -> Result<Run> {
        let mut run = run.clone();
        for (path, key) in self.store.given(&run.id).await? {
            let folder = self.received().join(&key);
            if !folder.is_dir() && !self.fetch(&folder).await? {
                return Err(Error::Failure(format!("the database has no copy of {path}; resume the run where it is")));
            }
            run.spec
                .folders
                .values_mut()
                .filter(|own| **own == path)
                .for_each(|own| *own = folder.display().to_string());
            for source in run.spec.sources.values_mut().filter(|source| source.path == path) {
                source.path = folder.join(name_of(path.as_ref())).display().to_string();
            }
        }
        Ok(run)
    }

    /// Uploads an adapter that was trained on this machine, if the database is shared.
    pub(crate) async fn send_adapter(&self, folder: &Path) -> Result<()> {
        if self.store.is_shared() {
            self.store.put_files(&name_of(folder), &adapter_files(folder)).await
        } else {
            Ok(())
        }
    }

    /// Downloads the adapter into this folder if another machine has trained it. Returns whether the folder now holds
    /// the adapter.
    pub(crate) async fn fetch_adapter(&self, folder: &Path) -> Result<bool> {
        Ok(has_adapter(folder) || self.fetch(folder).await?)
    }

    /// Rewrites an adapter's recorded path to its folder on this machine. The recorded path may be a worker's, or date
    /// from before the home folder was moved.
    pub(crate) async fn relocate(&self, adapter: &mut String) -> Result<()> {
        let (there, name) = (Path::new(adapter), name_of(adapter.as_ref()));
        let is_in_place = there.starts_with(&self.environment.home) || !self.store.is_shared() && there.is_dir();
        if is_in_place || name.is_empty() {
            return Ok(());
        }
        let (trained, copy) = (self.trained_adapters().join(&name), self.received().join(&name));
        if has_adapter(&trained) {
            *adapter = trained.display().to_string();
        } else if copy.is_dir() || self.fetch(&copy).await? {
            *adapter = copy.display().to_string();
        }
        Ok(())
    }

    /// Atomically downloads the files whose key is this folder's name. Returns `false` if the database has none.
    async fn fetch(&self, folder: &Path) -> Result<bool> {
        if self.store.is_read_only() || !self.store.has_files(&name_of(folder)).await? {
            return Ok(false);
        }
        let draft = tempfile::tempdir_in(&self.environment.home).or_failure(KEEPING)?;
        let is_there = self.store.get_files(&name_of(folder), draft.path()).await?;
        if is_there { settle_in(draft.path(), folder).map(|()| true) } else { Ok(false) }
    }
}

/// Moves a finished temporary folder to its destination. Anything already there is either identical or left by an
/// interrupted training, so it may be overwritten.
pub fn settle_in(draft: &Path, folder: &Path) -> Result<()> {
    folder.parent().map_or(Ok(()), fs::create_dir_all).or_failure(KEEPING)?;
    adapter_files(draft).iter().try_for_each(|file| fs::File::open(file)?.sync_all()).or_failure(KEEPING)?;
    if fs::rename(draft, folder).is_err() {
        fs::create_dir_all(folder).or_failure(KEEPING)?;
        adapter_files(draft)
            .iter()
            .try_for_each(|file| fs::rename(file, folder.join(name_of(file))))
            .or_failure(KEEPING)?;
    }
    Ok(())
}
