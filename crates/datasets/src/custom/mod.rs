//! Reads a user's own questions, from local files or from the Hugging Face hub. Start with [`read`].
//!
//! Reading has two stages. `readers` parses a file of any format into a [`grid::Grid`] of cells. `items` then works out
//! which column holds the question, the options and the gold answer, and turns each row into an item.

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
pub use limits::MAX_BYTES;

use crate::Dataset;
use domain::{
    Error, Result,
    experiment::custom_dataset::{ColumnMapping, Preview},
};
use serde_json::Value;
use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    thread,
};

/// The name of the thread that reads a file. A panic on that thread is reported as a damaged file.
pub const READER_THREAD: &str = "file reader";

const PREVIEW_ITEMS: usize = 5;
/// The reader's stack is large because the Parquet library recurses through a schema before we can check its depth.
/// Only the part of the stack that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

/// Reads one dataset from the files in `paths`, and blocks until done. Also returns notes on what was assumed.
///
/// `origin` is the dataset's name, which errors use too. The hub's settings are allowed only if it begins with `hf:`.
pub fn read(paths: &[PathBuf], origin: &str, mapping: &ColumnMapping) -> Result<(Dataset, Vec<String>)> {
    let (dataset, preview) = read_on_thread(paths, origin, mapping);
    Ok((dataset?, preview.notes))
}

/// Summarises what [`read`] would return. If the file is refused, the preview has the reason, and whatever was detected
/// up to that point.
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

fn read_on_thread(paths: &[PathBuf], origin: &str, mapping: &ColumnMapping) -> (Result<Dataset>, Preview) {
    let mut preview = Preview { reading: mapping.clone(), ..Preview::default() };
    let work = || items::dataset(readers::read_all(paths, origin, mapping, &mut preview)?, mapping, &mut preview);
    (on_reader_thread(origin, work), preview)
}

/// Calls `visit` with each row of a Parquet file as a JSON object, until it says to stop.
pub(crate) fn for_each_parquet_row(
    path: &Path,
    visit: &mut (dyn FnMut(Value) -> Result<ControlFlow<()>> + Send),
) -> Result<()> {
    on_reader_thread(&path.display().to_string(), || readers::parquet::for_each_row(path, visit))
}

/// The list or object that a text is, as Python or NumPy prints it. Its numbers become text.
pub(crate) fn printed_value(text: &str) -> Option<Value> {
    Some(grid::cell::Cell::from_text(text).parse_nested().to_json())
        .filter(|value| value.is_array() || value.is_object())
}

/// Reads on a separate thread, because the Parquet and xlsx libraries panic on some damaged files.
fn on_reader_thread<T: Send>(origin: &str, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let reader =
            thread::Builder::new().name(READER_THREAD.into()).stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let reader = reader.map_err(|error| Error::Failure(format!("cannot start to read {origin} ({error})")))?;
        reader.join().unwrap_or_else(|_| Err(messages::damaged(origin, "its contents make no sense")))
    })
}
