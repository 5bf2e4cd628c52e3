//! A user's own questions, from files or from the hub.
//!
//! Every format is read into one [`grid::Grid`]. Its columns are then given their parts, and its rows become items.

mod cell;
mod census;
mod columns;
mod delimited;
mod draft;
mod file;
mod free;
mod gold;
mod grid;
mod header;
mod hub;
mod items;
mod json;
mod limits;
mod literal;
mod names;
mod options;
mod parquet;
mod shown;
mod xlsx;

pub use file::is_file_name;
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

const PREVIEWED: usize = 5;
/// The Parquet library recurses through a schema before its depth can be checked. Only what is used is ever mapped.
const STACK_BYTES: usize = 256 << 20;

/// The dataset in `paths`, which are its shards, with notes on what was assumed. It blocks.
///
/// `origin` names it, in errors too. The settings of the hub apply only if it begins with `hf:`.
pub fn read(paths: &[PathBuf], origin: &str, reading: &ColumnMapping) -> Result<(Dataset, Vec<String>)> {
    let (dataset, found) = attempt(paths, origin, reading);
    Ok((dataset?, found.notes))
}

/// What [`read`] gives, in brief; or why it refuses, with whatever was found before that.
pub fn preview(paths: &[PathBuf], origin: &str, reading: &ColumnMapping) -> Preview {
    match attempt(paths, origin, reading) {
        (Ok(Dataset { items, dropped, .. }), found) => {
            Preview { usable: items.len(), items: items.iter().take(PREVIEWED).cloned().collect(), dropped, ..found }
        }
        (Err(error), found) => Preview { problem: Some(error.to_string()), ..found },
    }
}

/// On a thread of its own, since the libraries for Parquet and xlsx panic at some damaged files.
fn attempt(paths: &[PathBuf], origin: &str, reading: &ColumnMapping) -> (Result<Dataset>, Preview) {
    let mut found = Preview { reading: reading.clone(), ..Preview::default() };
    let work = || items::dataset(file::read_all(paths, origin, reading, &mut found)?, reading, &mut found);
    let dataset = thread::scope(|scope| {
        let reader = thread::Builder::new().name(READER.into()).stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let reader = reader.map_err(|error| Error::Failure(format!("cannot start to read {origin} ({error})")))?;
        reader.join().unwrap_or_else(|_| Err(file::damaged(origin, "its contents make no sense")))
    });
    (dataset, found)
}

/// In backticks, and only the first few.
fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 100;
    let mut names = names.into_iter();
    let first: Vec<String> = names.by_ref().take(MOST).map(|name| format!("`{}`", brief(name.as_ref()))).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// Short enough for a message of one line.
fn brief(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{}{}", start.replace('\n', " "), if start.len() < text.len() { "…" } else { "" })
}
