//! The folder of uploaded questions, and how much it may hold.

use crate::disk::entries;
use domain::{Error, Result, error::Context, words::grouped};
use std::{fs::File, path::Path};
use store::home::create_folder;
use tempfile::NamedTempFile;

const MOST_FILES: usize = 1_000;
const MOST_BYTES: u64 = 10 << 30;

const KEEPING: &str = "cannot keep the upload (is the disk full?)";

/// Moves a whole draft to `root/id/name`, if there is room. A file that is there already needs none.
pub fn keep(draft: NamedTempFile, root: &Path, id: &str, name: &str) -> Result<()> {
    // Uploads that arrive together are counted one after another.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let (_turn, path) = (TURN.lock(), root.join(id).join(name));
    if !path.is_file() {
        let kept = entries(root).flat_map(|folder| entries(&folder)).filter_map(|file| file.metadata().ok());
        let sizes: Vec<u64> =
            kept.chain([draft.as_file().metadata().or_failure(KEEPING)?]).map(|own| own.len()).collect();
        if sizes.len() > MOST_FILES || sizes.iter().sum::<u64>() > MOST_BYTES {
            return Err(Error::Input(format!(
                "this server keeps at most {} uploads and {} GiB of them, so this one was not kept; `throughline disk \
                 --prune unused` removes those that no run names, once they are a day old",
                grouped(MOST_FILES as u64),
                MOST_BYTES >> 30
            )));
        }
    }
    create_folder(&root.join(id)).and_then(|()| File::sync_all(draft.as_file())).or_failure(KEEPING)?;
    draft.persist(path).map(drop).or_failure(KEEPING)
}
