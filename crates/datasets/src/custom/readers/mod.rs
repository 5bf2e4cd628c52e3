//! The first stage of reading a custom dataset: detects each file's format and parses it into a [`Grid`]. Start with
//! [`read_all`]. There is one reader for each format: `delimited`, `json`, `parquet` and `xlsx`.

mod delimited;
mod header;
mod json;
mod number_format;
pub(super) mod parquet;
mod row_count;
mod xlsx;

use super::{
    file_format::FileFormat,
    grid::Grid,
    hub,
    limits::{self, MAX_BYTES},
    messages::{abbreviate, unreadable},
};
use crate::formats::{lines, text};
use domain::{
    Error, Result,
    experiment::custom_dataset::{ColumnMapping, Preview},
};
use encoding_rs::Encoding;
use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

impl FileFormat {
    /// Detects a file's format from its first bytes or, if those do not tell, from its extension.
    fn detect(path: &Path, grid: &Grid) -> Result<Self> {
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(4).read_to_end(&mut start));
        read.map_err(|error| unreadable(grid.file_name(), error))?;
        let named = || Self::from_name(&path.to_string_lossy()).or_else(|| Self::from_name(&grid.origin));
        let format = match start[..] {
            [] => Err("it is empty; check that it was saved"),
            [b'P', b'K', 3, 4] => Ok(Self::Workbook),
            [b'P', b'A', b'R', b'1'] => Ok(Self::Parquet),
            [0xd0, 0xcf, 0x11, 0xe0] => Err("it is an old .xls workbook, or has a password; save it as plain .xlsx"),
            [0x1f, 0x8b, ..] => Err("it is compressed; unpack it first"),
            _ => named().ok_or("its format is unknown; give a .csv, .tsv, .txt, .xlsx, .json, .jsonl or .parquet file"),
        };
        format.map_err(|problem| grid.file_error(problem))
    }

    /// Fails if the user gave a setting that does not apply to this file, such as `sheet` for a CSV file.
    fn check_settings(self, mapping: &ColumnMapping, grid: &Grid) -> Result<()> {
        let (is_text, is_hub) = (matches!(self, Self::Delimited | Self::Json), grid.origin.starts_with("hf:"));
        for (key, value, applies, scope) in [
            ("sheet", &mapping.sheet, self == Self::Workbook, "a workbook"),
            ("separator", &mapping.separator, self == Self::Delimited, "delimited text"),
            ("encoding", &mapping.encoding, is_text, "a text file"),
            ("config", &mapping.config, is_hub, "a dataset on the hub"),
            ("split", &mapping.split, is_hub, "a dataset on the hub"),
            ("revision", &mapping.revision, is_hub, "a dataset on the hub"),
        ] {
            if let Some(value) = value.as_ref().filter(|_| !applies) {
                return Err(grid.file_error(format!("`{key} = {value:?}` applies only to {scope}; remove it")));
            }
        }
        Ok(())
    }
}

/// Reads all the shards of a dataset into one grid. What is detected or assumed is recorded in `preview`.
pub fn read_all(paths: &[PathBuf], origin: &str, mapping: &ColumnMapping, preview: &mut Preview) -> Result<Grid> {
    let mut grid = Grid::new(origin);
    let name = |path: &Path| match path.file_name().filter(|_| paths.len() > 1) {
        Some(shard) => format!("{origin} ({})", shard.display()),
        None => origin.into(),
    };
    let size = |path: &PathBuf| match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => Ok(metadata.len()),
        Ok(_) => Err(unreadable(&name(path), io::Error::other("it is not a file"))),
        Err(error) => Err(unreadable(&name(path), error)),
    };
    if paths.iter().map(size).sum::<Result<u64>>()? > MAX_BYTES {
        return Err(grid.error(limits::too_large()));
    }
    preview.notes.extend(hub::source_note(paths).filter(|_| origin.starts_with("hf:")));
    for path in paths {
        grid.begin(name(path));
        let outcome = read(path, mapping, &mut grid, preview);
        if !grid.headings.is_empty() {
            preview.headings.clone_from(&grid.headings);
        }
        outcome.and_then(|()| grid.check_shard())?;
    }
    if paths.len() > 1 {
        // A separator, sheet or encoding that was detected in one shard may be wrong for the others, so discard them.
        preview.reading = mapping.clone();
    }
    Ok(grid)
}

fn read(path: &Path, mapping: &ColumnMapping, grid: &mut Grid, preview: &mut Preview) -> Result<()> {
    let format = FileFormat::detect(path, grid)?;
    format.check_settings(mapping, grid)?;
    match format {
        FileFormat::Parquet => parquet::read(path, grid),
        FileFormat::Workbook => xlsx::read(path, mapping, grid, preview),
        FileFormat::Json => json::read(&read_decoded(path, format, mapping, grid, preview)?, mapping, grid),
        FileFormat::Delimited => {
            delimited::read(&read_decoded(path, format, mapping, grid, preview)?, mapping, grid, preview)
        }
    }
}

/// Reads a text file into memory, after checking that it does not have too many rows.
fn read_decoded(
    path: &Path,
    format: FileFormat,
    mapping: &ColumnMapping,
    grid: &Grid,
    preview: &mut Preview,
) -> Result<String> {
    let known = |label: &String| {
        // Also accept Python's names, such as `latin-1`, `utf_16` and `utf-8-sig`, which `encoding_rs` does not know.
        let plain = label.to_lowercase().replace('_', "-").replace("-sig", "");
        let spellings = [label, &plain, &plain.replace('-', "")].map(|label| label.as_bytes().to_vec());
        spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label)).ok_or_else(|| {
            grid.file_error(format!("`encoding = {label:?}` is unknown; give one such as \"windows-1252\""))
        })
    };
    let given = mapping.encoding.as_ref().map(known).transpose()?;
    let rows = lines::open_decoded(path, given).and_then(|text| match format {
        FileFormat::Json => row_count::count_json(text),
        _ => row_count::count_delimited(text, mapping),
    });
    grid.check_row_limit(rows.map_err(|error| unreadable(grid.file_name(), error))?)?;
    let bytes = fs::read(path).map_err(|error| unreadable(grid.file_name(), error))?;
    let text::Decoded { text, encoding, is_guessed } = text::decode(bytes, given)
        .map_err(|problem| Error::Input(format!("{}, {problem}, or set `encoding`", grid.file_name())))?;
    if is_guessed {
        let word = text.split([' ', '\n', '\t', ',', ';', '"']).find(|word| !word.is_ascii()).unwrap_or_default();
        let (name, word) = (encoding.name(), abbreviate(word));
        preview.notes.push(format!("The encoding was guessed to be {name}. If \"{word}\" is wrong, set `encoding`."));
        preview.reading.encoding = Some(name.into());
    }
    Ok(text)
}
