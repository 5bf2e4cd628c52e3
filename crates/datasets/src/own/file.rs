//! Which format a file is in, and which settings apply to it.

use super::{
    brief, census, delimited,
    grid::Grid,
    json,
    limits::{self, MOST_BYTES},
    parquet, xlsx,
};
use crate::{lines, text};
use domain::{
    Error, Result,
    experiment::custom_dataset::{ColumnMapping, Preview},
};
use encoding_rs::Encoding;
use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Parquet,
    Json,
    Delimited,
    Workbook,
}

/// Whether a name ends as a file of questions does.
pub fn is_file_name(name: &str) -> bool {
    Format::named(name).is_some()
}

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1.to_lowercase().as_str() {
            "csv" | "tsv" | "txt" => Some(Self::Delimited),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "xlsx" | "xlsm" => Some(Self::Workbook),
            "parquet" => Some(Self::Parquet),
            _ => None,
        }
    }

    /// A file's first bytes overrule its name.
    fn of(path: &Path, grid: &Grid) -> Result<Self> {
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(4).read_to_end(&mut start));
        read.map_err(|error| unreadable(grid.file_name(), error))?;
        let named = || Self::named(&path.to_string_lossy()).or_else(|| Self::named(&grid.origin));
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

    fn check_settings(self, reading: &ColumnMapping, grid: &Grid) -> Result<()> {
        let (is_text, is_hub) = (matches!(self, Self::Delimited | Self::Json), grid.origin.starts_with("hf:"));
        for (key, value, applies, subject) in [
            ("sheet", &reading.sheet, self == Self::Workbook, "a workbook"),
            ("separator", &reading.separator, self == Self::Delimited, "delimited text"),
            ("encoding", &reading.encoding, is_text, "a text file"),
            ("config", &reading.config, is_hub, "a dataset on the hub"),
            ("split", &reading.split, is_hub, "a dataset on the hub"),
            ("revision", &reading.revision, is_hub, "a dataset on the hub"),
        ] {
            if let Some(value) = value.as_ref().filter(|_| !applies) {
                return Err(grid.file_error(format!("`{key} = {value:?}` applies only to {subject}; remove it")));
            }
        }
        Ok(())
    }
}

pub fn read_all(paths: &[PathBuf], origin: &str, reading: &ColumnMapping, found: &mut Preview) -> Result<Grid> {
    let mut grid = Grid::new(origin);
    let name = |path: &Path| match path.file_name().filter(|_| paths.len() > 1) {
        Some(shard) => format!("{origin} ({})", shard.display()),
        None => origin.into(),
    };
    let size = |path: &PathBuf| match fs::metadata(path) {
        Ok(about) if about.is_file() => Ok(about.len()),
        Ok(_) => Err(unreadable(&name(path), io::Error::other("it is not a file"))),
        Err(error) => Err(unreadable(&name(path), error)),
    };
    if paths.iter().map(size).sum::<Result<u64>>()? > MOST_BYTES {
        return Err(grid.error(limits::too_large()));
    }
    found.notes.extend(super::hub::source_note(paths).filter(|_| origin.starts_with("hf:")));
    for path in paths {
        grid.begin(name(path));
        let outcome = read(path, reading, &mut grid, found);
        if !grid.headings.is_empty() {
            found.headings.clone_from(&grid.headings);
        }
        outcome.and_then(|()| grid.check_shard())?;
    }
    if paths.len() > 1 {
        // What was detected in one shard need not hold for the others.
        found.reading = reading.clone();
    }
    Ok(grid)
}

fn read(path: &Path, reading: &ColumnMapping, grid: &mut Grid, found: &mut Preview) -> Result<()> {
    let format = Format::of(path, grid)?;
    format.check_settings(reading, grid)?;
    match format {
        Format::Parquet => parquet::read(path, grid),
        Format::Workbook => xlsx::read(path, reading, grid, found),
        Format::Json => json::read(&decoded(path, format, reading, grid, found)?, reading, grid),
        Format::Delimited => delimited::read(&decoded(path, format, reading, grid, found)?, reading, grid, found),
    }
}

fn decoded(path: &Path, format: Format, reading: &ColumnMapping, grid: &Grid, found: &mut Preview) -> Result<String> {
    let known = |label: &String| {
        // Python's spellings, such as `latin-1`, `utf_16` and `utf-8-sig`, are not all the web's.
        let plain = label.to_lowercase().replace('_', "-").replace("-sig", "");
        let spellings = [label, &plain, &plain.replace('-', "")].map(|label| label.as_bytes().to_vec());
        spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label)).ok_or_else(|| {
            grid.file_error(format!("`encoding = {label:?}` is unknown; give one such as \"windows-1252\""))
        })
    };
    let given = reading.encoding.as_ref().map(known).transpose()?;
    let rows = lines::decoded(path, given).and_then(|text| match format {
        Format::Json => census::of_json(text),
        _ => census::of_delimited(text, reading),
    });
    grid.check_room(rows.map_err(|error| unreadable(grid.file_name(), error))?)?;
    let bytes = fs::read(path).map_err(|error| unreadable(grid.file_name(), error))?;
    let text::Decoded { text, encoding, is_guessed } = text::decode(bytes, given)
        .map_err(|problem| Error::Input(format!("{}, {problem}, or set `encoding`", grid.file_name())))?;
    if is_guessed {
        let word = text.split([' ', '\n', '\t', ',', ';', '"']).find(|word| !word.is_ascii()).unwrap_or_default();
        let (name, word) = (encoding.name(), brief(word));
        found.notes.push(format!("The encoding was guessed to be {name}. If \"{word}\" is wrong, set `encoding`."));
        found.reading.encoding = Some(name.into());
    }
    Ok(text)
}

pub fn unreadable(name: &str, error: io::Error) -> Error {
    Error::Input(format!("cannot read {name} ({error}); check the path"))
}

pub fn damaged(name: &str, cause: impl Display) -> Error {
    Error::Input(format!("{name}: it is damaged, or in a form that cannot be read ({cause}); save it again"))
}
