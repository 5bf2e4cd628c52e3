//! Finds the header row of delimited text or a worksheet, which may have a title above it.

use crate::{
    custom::{
        grid::{Grid, cell::Cell},
        headings::{self, heading_key},
        messages::no_question,
    },
    formats::table,
};
use domain::{
    Error, Result,
    experiment::custom_dataset::{ColumnMapping, Preview},
    parse::answer::label,
};
use std::cmp::Reverse;

/// The header must be within this many non-empty rows of the top.
pub const HEADER_SEARCH_ROWS: usize = 50;

/// A row's number and its cells.
pub type NumberedRow = (usize, Vec<Cell>);

pub struct Header {
    pub number: usize,
    /// The row's cells, up to the last that is not empty.
    pub headings: Vec<String>,
    /// The number of non-empty rows above the header.
    pub above: usize,
    /// The number of headings that are recognised.
    known: usize,
}

/// Adds the rows below a header to the grid.
pub struct Body {
    header: Header,
    /// For each position in the header, its column in the grid. `None` where the heading is empty.
    pub columns: Vec<Option<usize>>,
}

impl Header {
    /// Finds the header among the rows that have a question heading. It prefers a row with a second recognised heading,
    /// then a row with a second heading of any kind. Among equally good rows, the first wins.
    pub fn find(first_rows: &[NumberedRow], mapping: &ColumnMapping) -> Option<Self> {
        let header = |(above, (number, cells)): (usize, &NumberedRow)| {
            let headings = texts(cells);
            let known = headings.iter().filter(|heading| headings::is_known(heading, mapping)).count();
            let question = heading_key(headings.iter().find(|heading| headings::is_question(heading, mapping))?);
            // An earlier row with at least as many filled cells as this one may be the real header, with headings that
            // we do not recognise. This row would then be data in which an option, such as "text", happens to look like
            // a heading.
            let is_widest = first_rows[..above].iter().all(|(_, earlier)| filled(earlier) < filled(cells).max(2));
            let is_plain = mapping.question.is_some() || question.contains("question") || known == filled(cells);
            (is_widest || known > 1 && is_plain).then_some(Self { number: *number, headings, above, known })
        };
        first_rows.iter().enumerate().filter_map(header).min_by_key(Self::rank)
    }

    pub fn is_uncertain(&self) -> bool {
        self.known < 2
    }

    /// A sort key for candidate headers. The lowest is the most likely.
    pub fn rank(&self) -> impl Ord + use<> {
        let filled = self.headings.iter().filter(|heading| !heading.is_empty()).count();
        (self.is_uncertain(), filled < 2, self.number, Reverse(self.known), Reverse(filled))
    }

    /// The error for a table with no recognised header. The most header-like row goes into the preview, so that the
    /// user can choose columns from it.
    pub fn missing<'a>(
        candidates: impl Iterator<Item = &'a Vec<NumberedRow>>,
        mapping: &ColumnMapping,
        grid: &Grid,
        preview: &mut Preview,
    ) -> Error {
        let widest = |first_rows: &'a Vec<NumberedRow>| {
            let filled = |(_, cells): &NumberedRow| texts(cells).into_iter().filter(|text| !text.is_empty()).collect();
            let rows: Vec<Vec<String>> = first_rows.iter().map(filled).collect();
            // With the right separator, most rows are as wide as the header.
            let alike = |row: &Vec<String>| rows.iter().filter(|other| other.len() == row.len()).count();
            rows.iter()
                .map(|row| (alike(row) * row.len().saturating_sub(1), row.clone()))
                .min_by_key(|(fit, _)| Reverse(*fit))
        };
        preview.headings = candidates.filter_map(widest).min_by_key(|(fit, _)| Reverse(*fit)).unwrap_or_default().1;
        grid.file_error(no_question(&preview.headings, mapping))
    }

    /// Adds the header's columns to the grid.
    pub fn begin(self, grid: &mut Grid, preview: &mut Preview) -> Result<Body> {
        let column = |heading: &String| (!heading.is_empty()).then(|| grid.column(heading)).transpose();
        let columns = self.headings.iter().map(column).collect::<Result<_>>()?;
        table::check_distinct(&self.headings).map_err(|problem| grid.row_error(grid.row_id(self.number), problem))?;
        if self.above > 0 {
            preview.notes.push(format!("The header is row {}. What is above it was passed over.", self.number));
        }
        Ok(Body { header: self, columns })
    }
}

impl Body {
    /// Adds a row. A value with no heading is an error, because it may be an option. Values to the left of the first
    /// heading are ignored, because pandas writes its row numbers there.
    pub fn push(&self, (number, cells): NumberedRow, grid: &mut Grid) -> Result<()> {
        let first = self.columns.iter().position(Option::is_some).unwrap_or(0);
        let is_unheaded =
            |&index: &usize| !cells[index].is_empty() && self.columns.get(index).is_none_or(Option::is_none);
        let is_heading = |(heading, cell): (&String, &Cell)| cell.text().is_ok_and(|text| text == heading);
        if let Some(index) = (first..cells.len()).find(is_unheaded) {
            let column = label(index);
            return grid
                .add_bad_row(number, format!("column {column} has a value but no heading; give it one, or clear it"));
        } else if cells.len() >= self.columns.len() && self.header.headings.iter().zip(&cells).all(is_heading) {
            // Skip a repeat of the header, as left by concatenating files.
            return Ok(());
        }
        grid.push(number, self.columns.iter().zip(cells).filter_map(|(column, cell)| Some(((*column)?, cell))))
    }
}

fn texts(cells: &[Cell]) -> Vec<String> {
    let end = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    cells[..end].iter().map(|cell| cell.text().unwrap_or_default().into()).collect()
}

fn filled(cells: &[Cell]) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}
