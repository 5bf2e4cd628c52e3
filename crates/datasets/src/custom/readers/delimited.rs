//! Reads CSV, TSV and other delimited text, and detects its separator.

use super::header::{HEADER_SEARCH_ROWS, Header, NumberedRow};
use crate::{
    custom::grid::{Grid, cell::Cell},
    formats::table::{self, SEPARATORS, TOO_MANY_FIELDS},
};
use domain::{
    Result,
    experiment::custom_dataset::{ColumnMapping, Preview},
};
use std::borrow::Cow;

pub fn read(text: &str, mapping: &ColumnMapping, grid: &mut Grid, preview: &mut Preview) -> Result<()> {
    let candidates = first_rows_by_separator(text, mapping).map_err(|problem| grid.file_error(problem))?;
    let Some((header, separator)) = likeliest(&candidates, mapping) else {
        return Err(Header::missing(candidates.iter().map(|(_, rows)| rows), mapping, grid, preview));
    };
    preview.reading.separator = Some(if separator == '\t' { "tab".into() } else { separator.into() });
    let first = header.number;
    let body = header.begin(grid, preview)?;
    let width = body.columns.len();
    for (number, fields) in table::records(text, separator).skip_while(|(number, _)| *number <= first) {
        match fields {
            Err(problem) => grid.add_bad_row(number, problem)?,
            Ok(fields) if fields.iter().skip(width).any(|field| !field.is_empty()) => {
                grid.add_bad_row(number, TOO_MANY_FIELDS)?
            }
            Ok(fields) => {
                let mut cells = cells(&fields);
                cells.resize(width, Cell::Missing);
                body.push((number, cells), grid)?;
            }
        }
    }
    Ok(())
}

/// Detects the header and the separator from `text`, which may be only the start of the file.
pub fn layout(text: &str, mapping: &ColumnMapping) -> Option<(Header, char)> {
    likeliest(&first_rows_by_separator(text, mapping).ok()?, mapping)
}

/// The file's first rows, split once with each possible separator.
fn first_rows_by_separator(text: &str, mapping: &ColumnMapping) -> Result<Vec<(char, Vec<NumberedRow>)>, String> {
    let separators = match mapping.separator.as_deref() {
        None => SEPARATORS.into(),
        Some(given) => vec![separator(given)?],
    };
    let first_rows = |separator: char| {
        let records = table::records(text, separator).take(HEADER_SEARCH_ROWS);
        (separator, records.filter_map(|(number, fields)| Some((number, cells(&fields.ok()?)))).collect())
    };
    Ok(separators.into_iter().map(first_rows).collect())
}

fn likeliest(candidates: &[(char, Vec<NumberedRow>)], mapping: &ColumnMapping) -> Option<(Header, char)> {
    let headers =
        candidates.iter().filter_map(|(separator, first_rows)| Some((Header::find(first_rows, mapping)?, *separator)));
    headers.min_by_key(|(header, _)| header.rank())
}

fn cells(fields: &[Cow<str>]) -> Vec<Cell> {
    fields.iter().map(|field| Cell::from_text(field)).collect()
}

fn separator(given: &str) -> Result<char, String> {
    match given.parse() {
        _ if given.eq_ignore_ascii_case("tab") || given == "\\t" => Ok('\t'),
        Ok(one) if !matches!(one, '"' | '\n' | '\r') => Ok(one),
        _ => Err(format!("`separator = {given:?}` cannot separate fields; give one character, or \"tab\"")),
    }
}
