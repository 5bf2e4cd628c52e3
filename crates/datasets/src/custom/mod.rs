//! A user's own questions, from files or from the hub.
//!
//! Every format is read into one [`grid::Grid`]. Its columns are then given their parts, and its rows become items.

mod file_format;
mod grid;
mod headings;
mod hub;
mod items;
mod limits;
mod messages;
mod readers;

pub use file_format::is_file_name;
pub use hub::fetch;
pub use limits::MOST_BYTES;

use crate::Dataset;
use domain::{
    Error, Result,
    experiment::custom_dataset::{ColumnMapping, Preview},
};
use std::{path::PathBuf, thread};

/// The name of the thread that reads a file. Its panics become refusals.
pub const READER: &str = "file reader";

const PREVIEW_ITEMS: usize = 5;
/// The Parquet library recurses through a schema before its depth can be checked. Only what is used is ever mapped.
const STACK_BYTES: usize = 256 << 20;

/// The dataset in `paths`, which are its shards, with notes on what was assumed. It blocks.
///
/// `origin` names it, in errors too. The settings of the hub apply only if it begins with `hf:`.
pub fn read(paths: &[PathBuf], origin: &str, mapping: &ColumnMapping) -> Result<(Dataset, Vec<String>)> {
    let (dataset, preview) = read_on_thread(paths, origin, mapping);
    Ok((dataset?, preview.notes))
}

/// What [`read`] gives, in brief; or why it refuses, with whatever was found before that.
pub fn preview(paths: &[PathBuf], origin: &str, mapping: &ColumnMapping) -> Preview {
    match read_on_thread(paths, origin, mapping) {
        (Ok(Dataset { items, dropped, .. }), preview) => Preview {
            usable: items.len(),
            items: items.iter().take(PREVIEW_ITEMS).cloned().collect(),
            dropped,
            ..preview
        },
        (Err(error), preview) => Preview { problem: Some(error.to_string()), ..preview },
    }
}

/// On a thread of its own, since the libraries for Parquet and xlsx panic at some damaged files.
fn read_on_thread(paths: &[PathBuf], origin: &str, mapping: &ColumnMapping) -> (Result<Dataset>, Preview) {
    let mut preview = Preview { reading: mapping.clone(), ..Preview::default() };
    let work = || items::dataset(readers::read_all(paths, origin, mapping, &mut preview)?, mapping, &mut preview);
    let dataset = thread::scope(|scope| {
        let reader = thread::Builder::new().name(READER.into()).stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let reader = reader.map_err(|error| Error::Failure(format!("cannot start to read {origin} ({error})")))?;
        reader.join().unwrap_or_else(|_| Err(messages::damaged(origin, "its contents make no sense")))
    });
    (dataset, preview)
}
