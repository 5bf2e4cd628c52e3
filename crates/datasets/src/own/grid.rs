//! Rows under headings, each with the place that it came from.

use super::{
    cell::Cell,
    limits::{self, MOST_CELLS, MOST_COLUMNS, MOST_ROWS, MOST_UNPACKED},
    listed,
};
use domain::{Error, Result};
use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    mem::take,
};

#[derive(Default)]
pub struct Grid {
    pub origin: String,
    pub headings: Vec<String>,
    pub rows: Vec<Row>,
    /// By column, the names that Hugging Face's `ClassLabel` gives to 0, 1, 2 and so on.
    pub classes: BTreeMap<usize, Vec<String>>,
    pub faults: Faults,
    files: Vec<File>,
    /// By heading, in lower case.
    columns: HashMap<String, usize>,
    cells: usize,
    bytes: usize,
}

struct File {
    name: String,
    /// What its rows are counted in.
    unit: &'static str,
    /// Which columns it has.
    has: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: usize,
    pub number: usize,
}

pub struct Row {
    pub place: Place,
    pub cells: Vec<Cell>,
}

/// The first bad row, and how many there are.
#[derive(Default)]
pub struct Faults {
    first: Option<(Place, String)>,
    count: usize,
}

impl Faults {
    pub fn add(&mut self, place: Place, problem: impl Display) {
        self.count += 1;
        if self.first.as_ref().is_none_or(|(first, _)| place < *first) {
            self.first = Some((place, problem.to_string()));
        }
    }
}

impl Row {
    pub fn cell(&self, column: usize) -> &Cell {
        self.cells.get(column).unwrap_or(&Cell::Empty)
    }
}

impl Grid {
    pub fn new(origin: &str) -> Self {
        Self { origin: origin.into(), ..Self::default() }
    }

    /// The rows that follow are this file's.
    pub fn begin(&mut self, name: String) {
        self.files.push(File { name, unit: "row", has: vec![false; MOST_COLUMNS] });
    }

    pub fn count_in_lines(&mut self) {
        self.files.last_mut().expect("a file was begun").unit = "line";
    }

    pub fn file_name(&self) -> &str {
        self.files.last().map_or(&self.origin, |file| &file.name)
    }

    pub fn place(&self, number: usize) -> Place {
        Place { file: self.files.len() - 1, number }
    }

    /// The column with this heading, in any case. It is added if it is new.
    pub fn column(&mut self, heading: &str) -> Result<usize> {
        let next = self.headings.len();
        let column = *self.columns.entry(heading.to_lowercase()).or_insert(next);
        if column == MOST_COLUMNS {
            return Err(self.file_error(limits::passed(MOST_COLUMNS, "columns")));
        } else if column == next {
            self.headings.push(heading.into());
        }
        self.files.last_mut().expect("a file was begun").has[column] = true;
        Ok(column)
    }

    /// Adds a row of cells, each with its column, unless all are empty.
    pub fn push(&mut self, number: usize, placed: impl IntoIterator<Item = (usize, Cell)>) -> Result<()> {
        let mut cells = vec![Cell::Empty; self.headings.len()];
        for (column, cell) in placed {
            cells[column] = cell;
        }
        if cells.iter().all(Cell::is_empty) {
            return Ok(());
        }
        cells.iter().try_for_each(|cell| self.count(cell))?;
        self.rows.push(Row { place: self.place(number), cells });
        self.check_room(0)
    }

    /// Adds a row that cannot be read.
    pub fn refuse(&mut self, number: usize, problem: impl Display) -> Result<()> {
        self.faults.add(self.place(number), problem);
        self.check_room(0)
    }

    /// Refuses the file if there is no room for so many more rows.
    pub fn check_room(&self, more: usize) -> Result<()> {
        if self.rows.len() + self.faults.count + more > MOST_ROWS {
            return Err(self.file_error(limits::passed(MOST_ROWS, "rows")));
        }
        Ok(())
    }

    /// Counts a cell towards the limits.
    pub fn count(&mut self, cell: &Cell) -> Result<()> {
        let (cells, bytes) = cell.size();
        self.count_more(cells, bytes)
    }

    pub fn count_more(&mut self, cells: usize, bytes: usize) -> Result<()> {
        (self.cells, self.bytes) = (self.cells + cells, self.bytes.saturating_add(bytes));
        if self.cells > MOST_CELLS {
            Err(self.file_error(limits::passed(MOST_CELLS, "values")))
        } else if self.bytes as u64 > MOST_UNPACKED {
            Err(self.file_error(limits::too_large_unpacked()))
        } else {
            Ok(())
        }
    }

    /// A shard that lacks a column would lose an option or a gold without a sign.
    pub fn check_shard(&self) -> Result<()> {
        let (first, last) = (&self.files[0], &self.files[self.files.len() - 1]);
        let odd = (0..self.headings.len()).filter(|&column| first.has[column] != last.has[column]);
        match listed(odd.map(|column| &self.headings[column])) {
            odd if odd.is_empty() => Ok(()),
            odd => Err(self.file_error(format!("it differs from {} in {odd}; give each the same columns", first.name))),
        }
    }

    /// Moves the fields of a column's objects to columns of their own, such as `question.stem`.
    pub fn unnest(&mut self, column: usize) -> Result<()> {
        for row in 0..self.rows.len() {
            let Cell::Map(fields) = self.rows[row].cell(column).unfolded().into_owned() else { continue };
            take(&mut self.rows[row].cells[column]);
            for (name, cell) in fields {
                let inner = self.column(&format!("{}.{name}", self.headings[column]))?;
                (self.rows[row].cells.len()..=inner).try_for_each(|_| self.count(&Cell::Empty))?;
                let cells = &mut self.rows[row].cells;
                cells.resize(cells.len().max(inner + 1), Cell::Empty);
                let is_free = cells[inner].is_empty();
                cells[inner] = if is_free { cell } else { Cell::Bad("two values; remove one".into()) };
            }
        }
        Ok(())
    }

    /// The cells of a column that are not empty.
    pub fn filled(&self, column: usize) -> impl Iterator<Item = &Cell> {
        self.rows.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
    }

    /// "row 3", with its file if there are several.
    pub fn at(&self, place: Place) -> String {
        let File { name, unit, .. } = &self.files[place.file];
        if self.files.len() > 1 {
            format!("{unit} {} of {name}", place.number)
        } else {
            format!("{unit} {}", place.number)
        }
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::Input(format!("{}: {problem}", self.origin))
    }

    /// Of the file that is being read.
    pub fn file_error(&self, problem: impl Display) -> Error {
        Error::Input(format!("{}: {problem}", self.file_name()))
    }

    pub fn row_error(&self, place: Place, problem: impl Display) -> Error {
        let File { name, unit, .. } = &self.files[place.file];
        Error::Input(format!("{name}, {unit} {}: {problem}", place.number))
    }

    /// Refuses the file if any row is bad.
    pub fn check(&self) -> Result<()> {
        let Some((place, problem)) = &self.faults.first else { return Ok(()) };
        Err(match self.faults.count - 1 {
            0 => self.row_error(*place, problem),
            1 => self.row_error(*place, format!("{problem} (1 more row is bad)")),
            more => self.row_error(*place, format!("{problem} ({more} more rows are bad)")),
        })
    }
}
