//! Downloads a model that is one GGUF file in a repository on the hub. It is named as `owner/repository/file.gguf`.

use crate::{
    download::ProgressCallback,
    hub::Hub,
    repository::{Repository, RepositoryKind, Snapshot, WhenBusy, write_atomically},
};
use domain::{Error, Result, error::Context, model::gguf};

impl Hub {
    /// Splits the name of a GGUF file into its repository and its path there. `None` for any other name.
    pub fn split_gguf_name(name: &str) -> Option<(&str, &str)> {
        let (slash, _) = name.match_indices('/').nth(1)?;
        let (repository, file) = (&name[..slash], &name[slash + 1..]);
        let is_valid = Self::is_name(repository) && file.split('/').all(Self::is_name);
        (is_valid && gguf::has_extension(file.as_ref())).then_some((repository, file))
    }

    /// Whether `name` has the form of a model on the hub: a repository, or a GGUF file in one.
    pub fn is_model_name(name: &str) -> bool {
        Self::is_name(name) || Self::split_gguf_name(name).is_some()
    }

    /// Downloads only the start of the file, which describes the model. If the hub cannot be reached, a cached copy is
    /// used. The snapshot's `folder` is the path of the file itself.
    pub(crate) async fn describe_gguf(
        &self,
        (name, file): (&str, &str),
        on_progress: ProgressCallback<'_>,
    ) -> Result<Snapshot> {
        let repository = Repository::new(self, RepositoryKind::Model, name, on_progress)?;
        let at_file = |Snapshot { folder, commit }| Snapshot { folder: folder.join(file), commit };
        let is_described = |model: &Snapshot| model.folder.exists() || gguf::header_path(&model.folder).exists();
        let cached = repository.read_ref("main").map(at_file).filter(is_described);
        if self.offline {
            return cached.ok_or_else(|| repository.not_cached());
        }
        let when_busy = if cached.is_some() { WhenBusy::GiveUp } else { WhenBusy::Wait };
        let model = match repository.file_metadata("main", file, when_busy).await {
            Ok(Some(metadata)) => at_file(repository.snapshot_at(metadata.commit)),
            Ok(None) => return Err(no_such_file(name, file)),
            Err(error) => return cached.ok_or(error),
        };
        if !is_described(&model) {
            let start = repository.fetch_start(&model.commit, file, gguf::MAX_HEADER_BYTES).await?;
            write_atomically(&gguf::header_path(&model.folder), start).or_failure(repository.unwritable())?;
        }
        Ok(model)
    }

    /// Downloads the whole file, unless it is already cached.
    pub(crate) async fn add_gguf(
        &self,
        (name, file): (&str, &str),
        model: &Snapshot,
        on_progress: ProgressCallback<'_>,
    ) -> Result<()> {
        let repository = Repository::new(self, RepositoryKind::Model, name, on_progress)?;
        if self.offline && !model.folder.exists() {
            return Err(repository.not_cached());
        } else if !repository.fetch(&repository.snapshot_at(model.commit.clone()), file).await? {
            return Err(no_such_file(name, file));
        }
        // The header is no longer needed, and does no harm if it cannot be removed.
        let _ = std::fs::remove_file(gguf::header_path(&model.folder));
        repository.write_ref("main", model)
    }
}

fn no_such_file(repository: &str, file: &str) -> Error {
    Error::Input(format!(
        "the hub has no {file} in `{repository}`; copy the file's name from https://huggingface.co/{repository}/tree/main"
    ))
}
