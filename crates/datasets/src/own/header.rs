//! The header of a table that may have a title above it.

use super::{
    cell::Cell,
    columns,
    grid::Grid,
    names::{self, key},
};
use crate::table;
use domain::{
    Error, Result,
    experiment::custom_dataset::{ColumnMapping, Preview},
    parse::answer::value::label,
};
use std::cmp::Reverse;

/// The header is among this many rows that are not empty.
pub const SEARCHED: usize = 50;

/// A row's number and its cells.
pub type Line = (usize, Vec<Cell>);

pub struct Header {
    pub number: usize,
    /// Up to the last that is not empty.
    pub headings: Vec<String>,
    /// How many rows that are not empty lie above it.
    pub above: usize,
    known: usize,
}

/// Where a header's columns are in the grid.
pub struct Body {
    header: Header,
    pub columns: Vec<Option<usize>>,
}

impl Header {
    /// The first row with the question's heading and another known one; else with any other; else with it alone.
    pub fn find(top: &[Line], reading: &ColumnMapping) -> Option<Self> {
        let header = |(above, (number, cells)): (usize, &Line)| {
            let headings = texts(cells);
            let known = headings.iter().filter(|heading| names::is_known(heading, reading)).count();
            let question = key(headings.iter().find(|heading| names::is_question(heading, reading))?);
            // Below a row that is as wide, it may be a question whose option is "text", under unknown headings.
            let is_widest = top[..above].iter().all(|(_, earlier)| filled(earlier) < filled(cells).max(2));
            let is_plain = reading.question.is_some() || question.contains("question") || known == filled(cells);
            (is_widest || known > 1 && is_plain).then_some(Self { number: *number, headings, above, known })
        };
        top.iter().enumerate().filter_map(header).min_by_key(Self::doubt)
    }

    pub fn is_doubtful(&self) -> bool {
        self.known < 2
    }

    /// The less, the likelier it is to be the header.
    pub fn doubt(&self) -> impl Ord + use<> {
        let filled = self.headings.iter().filter(|heading| !heading.is_empty()).count();
        (self.is_doubtful(), filled < 2, self.number, Reverse(self.known), Reverse(filled))
    }

    /// Refuses a table with no known header. The first of its widest rows is offered in its place.
    pub fn missing<'a>(
        tops: impl Iterator<Item = &'a Vec<Line>>,
        reading: &ColumnMapping,
        grid: &Grid,
        found: &mut Preview,
    ) -> Error {
        let widest = |top: &'a Vec<Line>| {
            let filled = |(_, cells): &Line| texts(cells).into_iter().filter(|text| !text.is_empty()).collect();
            let rows: Vec<Vec<String>> = top.iter().map(filled).collect();
            // Split in the right way, most rows are as wide as the header.
            let alike = |row: &Vec<String>| rows.iter().filter(|other| other.len() == row.len()).count();
            rows.iter()
                .map(|row| (alike(row) * row.len().saturating_sub(1), row.clone()))
                .min_by_key(|(fit, _)| Reverse(*fit))
        };
        found.headings = tops.filter_map(widest).min_by_key(|(fit, _)| Reverse(*fit)).unwrap_or_default().1;
        grid.file_error(columns::no_question(&found.headings, reading))
    }

    pub fn begin(self, grid: &mut Grid, found: &mut Preview) -> Result<Body> {
        let column = |heading: &String| (!heading.is_empty()).then(|| grid.column(heading)).transpose();
        let columns = self.headings.iter().map(column).collect::<Result<_>>()?;
        table::distinct(&self.headings).map_err(|problem| grid.row_error(grid.place(self.number), problem))?;
        if self.above > 0 {
            found.notes.push(format!("The header is row {}. What is above it was passed over.", self.number));
        }
        Ok(Body { header: self, columns })
    }
}

impl Body {
    /// A value with no heading may be an option, so it is refused; but not before the first, where pandas numbers rows.
    pub fn push(&self, (number, cells): Line, grid: &mut Grid) -> Result<()> {
        let first = self.columns.iter().position(Option::is_some).unwrap_or(0);
        let is_unheaded =
            |&index: &usize| !cells[index].is_empty() && self.columns.get(index).is_none_or(Option::is_none);
        let is_heading = |(heading, cell): (&String, &Cell)| cell.text().is_ok_and(|text| text == heading);
        if let Some(index) = (first..cells.len()).find(is_unheaded) {
            let column = label(index);
            return grid
                .refuse(number, format!("column {column} has a value but no heading; give it one, or clear it"));
        } else if cells.len() >= self.columns.len() && self.header.headings.iter().zip(&cells).all(is_heading) {
            // Files that were joined keep their headers.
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
