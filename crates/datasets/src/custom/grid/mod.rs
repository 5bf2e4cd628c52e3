//! [`Grid`], the table that every file format is read into. It tracks where each row came from for error messages, and
//! enforces the size limits. `cell` has its values, and `literal` parses lists and objects that are written as text.

pub mod cell;
pub mod literal;

use super::{
    limits::{self, MAX_CELLS, MAX_COLUMNS, MAX_ROWS, MAX_UNPACKED_BYTES},
    messages::quoted_list,
};
use cell::Cell;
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
    /// For each column of Hugging Face's `ClassLabel` type, the class names that 0, 1, 2 and so on stand for.
    pub classes: BTreeMap<usize, Vec<String>>,
    pub row_errors: RowErrors,
    files: Vec<File>,
    /// Each column's index, by its heading in lower case.
    columns: HashMap<String, usize>,
    cells: usize,
    bytes: usize,
}

/// One of the files that the dataset is read from.
struct File {
    name: String,
    /// The word for a position in this file, in messages: "row" or "line".
    unit: &'static str,
    /// For each of the grid's columns, whether this file has it.
    has_column: Vec<bool>,
}

/// Where a row came from: the index of its file, and its row or line number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowId {
    pub file: usize,
    pub number: usize,
}

pub struct Row {
    pub row_id: RowId,
    pub cells: Vec<Cell>,
}

/// The first bad row with its problem, and the number of bad rows.
#[derive(Default)]
pub struct RowErrors {
    first: Option<(RowId, String)>,
    count: usize,
}

impl RowErrors {
    pub fn add(&mut self, row_id: RowId, problem: impl Display) {
        self.count += 1;
        if self.first.as_ref().is_none_or(|(first, _)| row_id < *first) {
            self.first = Some((row_id, problem.to_string()));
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

    /// Starts a new file. Rows that are added afterwards belong to it.
    pub fn begin(&mut self, name: String) {
        self.files.push(File { name, unit: "row", has_column: vec![false; MAX_COLUMNS] });
    }

    /// Makes messages about the current file say "line" instead of "row".
    pub fn count_in_lines(&mut self) {
        self.files.last_mut().expect("a file was begun").unit = "line";
    }

    pub fn file_name(&self) -> &str {
        self.files.last().map_or(&self.origin, |file| &file.name)
    }

    /// The id of a row of the current file.
    pub fn row_id(&self, number: usize) -> RowId {
        RowId { file: self.files.len() - 1, number }
    }

    /// Returns the index of the column with this heading, ignoring case. Adds the column if it is new.
    pub fn column(&mut self, heading: &str) -> Result<usize> {
        let next = self.headings.len();
        let column = *self.columns.entry(heading.to_lowercase()).or_insert(next);
        if column == MAX_COLUMNS {
            return Err(self.file_error(limits::exceeded(MAX_COLUMNS, "columns")));
        } else if column == next {
            self.headings.push(heading.into());
        }
        self.files.last_mut().expect("a file was begun").has_column[column] = true;
        Ok(column)
    }

    /// Adds a row from pairs of a column index and a cell. A row whose cells are all empty is skipped.
    pub fn push(&mut self, number: usize, placed: impl IntoIterator<Item = (usize, Cell)>) -> Result<()> {
        let mut cells = vec![Cell::Empty; self.headings.len()];
        for (column, cell) in placed {
            cells[column] = cell;
        }
        if cells.iter().all(Cell::is_empty) {
            return Ok(());
        }
        cells.iter().try_for_each(|cell| self.count(cell))?;
        self.rows.push(Row { row_id: self.row_id(number), cells });
        self.check_row_limit(0)
    }

    /// Records a row that cannot be read. [`Self::check`] reports it later.
    pub fn add_bad_row(&mut self, number: usize, problem: impl Display) -> Result<()> {
        self.row_errors.add(self.row_id(number), problem);
        self.check_row_limit(0)
    }

    /// Fails if `more` further rows would exceed the limit on rows.
    pub fn check_row_limit(&self, more: usize) -> Result<()> {
        if self.rows.len() + self.row_errors.count + more > MAX_ROWS {
            return Err(self.file_error(limits::exceeded(MAX_ROWS, "rows")));
        }
        Ok(())
    }

    /// Counts a cell towards the limits on the number of values and on the bytes of text.
    pub fn count(&mut self, cell: &Cell) -> Result<()> {
        let (cells, bytes) = cell.size();
        self.count_more(cells, bytes)
    }

    pub fn count_more(&mut self, cells: usize, bytes: usize) -> Result<()> {
        (self.cells, self.bytes) = (self.cells + cells, self.bytes.saturating_add(bytes));
        if self.cells > MAX_CELLS {
            Err(self.file_error(limits::exceeded(MAX_CELLS, "values")))
        } else if self.bytes as u64 > MAX_UNPACKED_BYTES {
            Err(self.file_error(limits::too_large_unpacked()))
        } else {
            Ok(())
        }
    }

    /// Fails if the current file's columns differ from the first file's. A shard that lacks a column would silently
    /// lose an option or a gold answer.
    pub fn check_shard(&self) -> Result<()> {
        let (first, last) = (&self.files[0], &self.files[self.files.len() - 1]);
        let differing = (0..self.headings.len()).filter(|&column| first.has_column[column] != last.has_column[column]);
        match quoted_list(differing.map(|column| &self.headings[column])) {
            differing if differing.is_empty() => Ok(()),
            differing => {
                Err(self
                    .file_error(format!("it differs from {} in {differing}; give each the same columns", first.name)))
            }
        }
    }

    /// Moves the fields of a column's objects to columns of their own, such as `question.stem`.
    pub fn unnest(&mut self, column: usize) -> Result<()> {
        for row in 0..self.rows.len() {
            let Cell::Map(fields) = self.rows[row].cell(column).parse_nested().into_owned() else { continue };
            take(&mut self.rows[row].cells[column]);
            for (name, cell) in fields {
                let inner = self.column(&format!("{}.{name}", self.headings[column]))?;
                (self.rows[row].cells.len()..=inner).try_for_each(|_| self.count(&Cell::Empty))?;
                let cells = &mut self.rows[row].cells;
                cells.resize(cells.len().max(inner + 1), Cell::Empty);
                let is_free = cells[inner].is_empty();
                cells[inner] = if is_free { cell } else { Cell::Invalid("two values; remove one".into()) };
            }
        }
        Ok(())
    }

    /// The cells of a column that are not empty.
    pub fn filled(&self, column: usize) -> impl Iterator<Item = &Cell> {
        self.rows.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
    }

    /// Names a row in a message, as "row 3". The file's name is added if there are several files.
    pub fn describe_row(&self, row_id: RowId) -> String {
        let File { name, unit, .. } = &self.files[row_id.file];
        if self.files.len() > 1 {
            format!("{unit} {} of {name}", row_id.number)
        } else {
            format!("{unit} {}", row_id.number)
        }
    }

    /// An error about the whole dataset.
    pub fn error(&self, problem: impl Display) -> Error {
        Error::Input(format!("{}: {problem}", self.origin))
    }

    /// An error about the file that is being read.
    pub fn file_error(&self, problem: impl Display) -> Error {
        Error::Input(format!("{}: {problem}", self.file_name()))
    }

    pub fn row_error(&self, row_id: RowId, problem: impl Display) -> Error {
        let File { name, unit, .. } = &self.files[row_id.file];
        Error::Input(format!("{name}, {unit} {}: {problem}", row_id.number))
    }

    /// Fails if any row is bad, naming the first and counting the rest.
    pub fn check(&self) -> Result<()> {
        let Some((row_id, problem)) = &self.row_errors.first else { return Ok(()) };
        Err(match self.row_errors.count - 1 {
            0 => self.row_error(*row_id, problem),
            1 => self.row_error(*row_id, format!("{problem} (1 more row is bad)")),
            more => self.row_error(*row_id, format!("{problem} ({more} more rows are bad)")),
        })
    }
}
