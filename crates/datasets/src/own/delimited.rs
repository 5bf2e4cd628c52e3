//! CSV, TSV and other delimited text.

use super::{
    cell::Cell,
    grid::Grid,
    header::{Header, Line, SEARCHED},
};
use crate::table::{self, SEPARATORS, TOO_LONG};
use domain::{
    Result,
    experiment::custom_dataset::{ColumnMapping, Preview},
};
use std::borrow::Cow;

pub fn read(text: &str, reading: &ColumnMapping, grid: &mut Grid, found: &mut Preview) -> Result<()> {
    let tops = tops(text, reading).map_err(|problem| grid.file_error(problem))?;
    let Some((header, separator)) = likeliest(&tops, reading) else {
        return Err(Header::missing(tops.iter().map(|(_, top)| top), reading, grid, found));
    };
    found.reading.separator = Some(if separator == '\t' { "tab".into() } else { separator.into() });
    let first = header.number;
    let body = header.begin(grid, found)?;
    let width = body.columns.len();
    for (number, fields) in table::records(text, separator).skip_while(|(number, _)| *number <= first) {
        match fields {
            Err(problem) => grid.refuse(number, problem)?,
            Ok(fields) if fields.iter().skip(width).any(|field| !field.is_empty()) => grid.refuse(number, TOO_LONG)?,
            Ok(fields) => {
                let mut cells = cells(&fields);
                cells.resize(width, Cell::Cut);
                body.push((number, cells), grid)?;
            }
        }
    }
    Ok(())
}

/// The header and the separator of a table that begins with `text`.
pub fn layout(text: &str, reading: &ColumnMapping) -> Option<(Header, char)> {
    likeliest(&tops(text, reading).ok()?, reading)
}

/// The first rows, as each separator that it could have would split them.
fn tops(text: &str, reading: &ColumnMapping) -> Result<Vec<(char, Vec<Line>)>, String> {
    let separators = match reading.separator.as_deref() {
        None => SEPARATORS.into(),
        Some(given) => vec![separator(given)?],
    };
    let top = |separator: char| {
        let records = table::records(text, separator).take(SEARCHED);
        (separator, records.filter_map(|(number, fields)| Some((number, cells(&fields.ok()?)))).collect())
    };
    Ok(separators.into_iter().map(top).collect())
}

fn likeliest(tops: &[(char, Vec<Line>)], reading: &ColumnMapping) -> Option<(Header, char)> {
    let headers = tops.iter().filter_map(|(separator, top)| Some((Header::find(top, reading)?, *separator)));
    headers.min_by_key(|(header, _)| header.doubt())
}

fn cells(fields: &[Cow<str>]) -> Vec<Cell> {
    fields.iter().map(|field| Cell::of(field)).collect()
}

fn separator(given: &str) -> Result<char, String> {
    match given.parse() {
        _ if given.eq_ignore_ascii_case("tab") || given == "\\t" => Ok('\t'),
        Ok(one) if !matches!(one, '"' | '\n' | '\r') => Ok(one),
        _ => Err(format!("`separator = {given:?}` cannot separate fields; give one character, or \"tab\"")),
    }
}
