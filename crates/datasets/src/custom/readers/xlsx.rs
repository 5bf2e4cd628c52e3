//! Reads Excel workbooks. Cells are streamed, because calamine's own table allocates the whole rectangle around a
//! sheet's used cells, however empty it is.

use super::{
    header::{Body, HEADER_SEARCH_ROWS, Header, NumberedRow},
    number_format,
};
use crate::custom::{
    grid::{Grid, cell::Cell},
    limits::{self, MAX_COLUMNS, MAX_UNPACKED_BYTES},
    messages::{damaged, quoted_list, unreadable},
};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use domain::{
    Error, Result,
    error::unknown_name,
    experiment::custom_dataset::{ColumnMapping, Preview},
};
use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufReader, Read},
    mem::take,
    ops::ControlFlow,
    path::Path,
};

struct Workbook {
    book: Xlsx<BufReader<File>>,
    name: String,
    /// The row and column of each formula that has no value saved with it.
    uncomputed: HashSet<(u32, u32)>,
    has_dates: bool,
    has_outlying_cells: bool,
    /// The bytes of text read so far. A shared string counts once for each cell that uses it.
    visited: u64,
}

pub fn read(path: &Path, mapping: &ColumnMapping, grid: &mut Grid, preview: &mut Preview) -> Result<()> {
    let name = grid.file_name().to_string();
    let open = || File::open(path).map(BufReader::new).map_err(|error| unreadable(&name, error));
    if !is_within_unpacked_limit(open()?).map_err(|error| damaged(&name, error))? {
        return Err(grid.file_error(limits::too_large_unpacked()));
    }
    let book = Xlsx::new(open()?).map_err(|error| damaged(&name, error))?;
    let mut workbook =
        Workbook { book, name, uncomputed: HashSet::new(), has_dates: false, has_outlying_cells: false, visited: 0 };
    let (sheet, header) = workbook.choose(mapping, grid, preview)?;
    let rows = workbook.scan(&sheet, &header).map_err(|error| workbook.damaged(error))?;
    grid.check_row_limit(rows)?;
    (workbook.has_dates, workbook.has_outlying_cells, workbook.visited) = (false, false, 0);
    let (first, start, mut has_outlying_cells) = (header.number, grid.rows.len(), false);
    let body = header.begin(grid, preview)?;
    workbook.each_row(&sheet, |(number, mut cells)| {
        if number > first {
            // Cells beyond an empty column to the right of the table are not part of the table.
            let table_end = (body.columns.len() + 1).min(cells.len());
            has_outlying_cells |= cells.drain(table_end..).any(|cell| !cell.is_empty());
            body.push((number, cells), grid)?;
        }
        Ok(ControlFlow::Continue(()))
    })?;
    if has_outlying_cells || workbook.has_outlying_cells {
        preview.notes.push("Cells that stand apart, to the right of the table, were passed over.".into());
    }
    if workbook.has_dates {
        preview
            .notes
            .push("Dates are read as 2024-01-31. A spreadsheet makes a date of 1/2, unless it is text.".into());
    }
    workbook.fill_merged(&sheet, &body, start, grid)
}

/// Whether the workbook unpacks to at most `MAX_UNPACKED_BYTES`. The sizes that its ZIP archive declares are checked
/// first. They may be false, so the real sizes are then counted.
fn is_within_unpacked_limit(file: BufReader<File>) -> zip::result::ZipResult<bool> {
    let mut archive = zip::ZipArchive::new(file)?;
    let (mut stated, mut counted) = (0u64, 0);
    for index in 0..archive.len() {
        stated = stated.saturating_add(archive.by_index_raw(index)?.size());
    }
    for index in 0..archive.len() {
        if stated.max(counted) > MAX_UNPACKED_BYTES {
            break;
        }
        counted += io::copy(&mut archive.by_index(index)?.take(MAX_UNPACKED_BYTES + 1 - counted), &mut io::sink())?;
    }
    Ok(stated.max(counted) <= MAX_UNPACKED_BYTES)
}

impl Workbook {
    /// Chooses the sheet that the user named, or else the visible sheet with the most likely header.
    fn choose(&mut self, mapping: &ColumnMapping, grid: &Grid, preview: &mut Preview) -> Result<(String, Header)> {
        let sheets = self.book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        preview.sheets = sheets.clone().map(|sheet| sheet.name.clone()).collect();
        let is_wanted = |sheet: &&calamine::Sheet| match &mapping.sheet {
            Some(named) => sheet.name.trim().to_lowercase() == named.trim().to_lowercase(),
            None => sheet.visible == SheetVisible::Visible,
        };
        let wanted: Vec<String> = sheets.filter(is_wanted).map(|sheet| sheet.name.clone()).collect();
        if let Some(named) = mapping.sheet.as_ref().filter(|_| wanted.is_empty()) {
            return Err(grid.file_error(unknown_name("sheet", named, preview.sheets.iter().map(String::as_str))));
        }
        let sheet_starts = wanted.iter().map(|sheet| self.first_rows(sheet)).collect::<Result<Vec<_>>>()?;
        let headers = wanted
            .into_iter()
            .zip(&sheet_starts)
            .filter_map(|(sheet, first_rows)| Some((sheet, Header::find(first_rows, mapping)?)));
        let Some((sheet, header)) = headers.min_by_key(|(_, header)| header.is_uncertain()) else {
            return Err(Header::missing(sheet_starts.iter(), mapping, grid, preview));
        };
        if mapping.sheet.is_none() && preview.sheets.len() > 1 {
            let others = quoted_list(preview.sheets.iter().filter(|other| **other != sheet));
            preview.notes.push(format!("The sheet `{sheet}` was read, and not {others}. Set `sheet` for another."));
        }
        preview.reading.sheet = Some(sheet.clone());
        Ok((sheet, header))
    }

    fn first_rows(&mut self, sheet: &str) -> Result<Vec<NumberedRow>> {
        let mut first_rows = Vec::new();
        self.each_row(sheet, |line| {
            first_rows.push(line);
            Ok(if first_rows.len() < HEADER_SEARCH_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(first_rows)
    }

    /// Counts the rows below the header. Also records the formulas that were saved without their values, which would
    /// otherwise be mistaken for empty cells.
    fn scan(&mut self, sheet: &str, header: &Header) -> Result<usize, XlsxError> {
        let (mut reader, mut rows, mut last) = (self.book.worksheet_cells_reader(sheet)?, 0, header.number);
        while let Some(cell) = reader.next_cell_with_formula_metadata()? {
            if cell.formula.is_some() && cell.value == DataRef::Empty {
                self.uncomputed.insert(cell.pos);
            }
            let (number, column) = (cell.pos.0 as usize + 1, cell.pos.1 as usize);
            if number > last && column < header.headings.len() && !self::cell(&cell.value, "General").is_empty() {
                (rows, last) = (rows + 1, number);
            }
        }
        Ok(rows)
    }

    /// Visits the rows that are not empty.
    fn each_row(&mut self, sheet: &str, mut visit: impl FnMut(NumberedRow) -> Result<ControlFlow<()>>) -> Result<()> {
        let broken = |error: XlsxError| damaged(&self.name, error);
        let mut reader = self.book.worksheet_cells_reader(sheet).map_err(broken)?;
        let (mut current, mut cells) = (0, Vec::new());
        while let Some((raw_cell, style)) = reader.next_cell_with_style_id().map_err(broken)? {
            let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
            let cell = match raw_cell.get_value() {
                DataRef::Empty if self.uncomputed.contains(&raw_cell.get_position()) => Cell::Invalid(
                    "a formula that was never computed; open the workbook in a spreadsheet, and save it".into(),
                ),
                value => cell(value, format.map_or("General", |format| &format.format_code)),
            };
            self.visited += cell.size().1 as u64;
            if self.visited > MAX_UNPACKED_BYTES {
                return Err(Error::Input(format!("{}: {}", self.name, limits::too_large_unpacked())));
            }
            self.has_dates |= matches!(raw_cell.get_value(), DataRef::DateTime(_));
            let (number, column) = (raw_cell.get_position().0 as usize + 1, raw_cell.get_position().1 as usize);
            if cell.is_empty() || column > MAX_COLUMNS {
                self.has_outlying_cells |= !cell.is_empty();
                continue;
            } else if number < current {
                return Err(damaged(&self.name, "its rows are out of order"));
            } else if number > current && !cells.is_empty() && visit((current, take(&mut cells)))?.is_break() {
                return Ok(());
            }
            current = number;
            cells.resize(cells.len().max(column + 1), Cell::Empty);
            cells[column] = cell;
        }
        if cells.is_empty() { Ok(()) } else { visit((current, cells)).map(drop) }
    }

    /// Copies a vertically merged cell, such as a shared passage, into each row that it spans. `start` is the index in
    /// the grid of the sheet's first row.
    fn fill_merged(&mut self, sheet: &str, body: &Body, start: usize, grid: &mut Grid) -> Result<()> {
        for merged in self.book.merge_cells_by_sheet_name(sheet).map_err(|error| self.damaged(error))? {
            let Some(&Some(column)) = body.columns.get(merged.start.1 as usize) else { continue };
            let index = |row: usize| start + grid.rows[start..].partition_point(|earlier| earlier.row_id.number <= row);
            let (first_rows, end) = (index(merged.start.0 as usize), index(merged.end.0 as usize + 1));
            let Some(source) = grid.rows.get(first_rows).filter(|row| row.row_id.number == merged.start.0 as usize + 1)
            else {
                continue;
            };
            let cell = source.cell(column).clone();
            for row in first_rows + 1..end {
                grid.count(&cell)?;
                grid.rows[row].cells[column] = cell.clone();
            }
        }
        Ok(())
    }

    fn damaged(&self, error: XlsxError) -> Error {
        damaged(&self.name, error)
    }
}

fn cell(value: &DataRef, format: &str) -> Cell {
    match value {
        DataRef::Empty => Cell::Empty,
        DataRef::SharedString(text) => Cell::from_text(text),
        DataRef::String(text) | DataRef::DurationIso(text) => Cell::from_text(text),
        DataRef::DateTimeIso(text) => Cell::from_text(text.trim_end_matches("T00:00:00")),
        DataRef::Int(number) => Cell::from_text(&number_format::number(*number as f64, format)),
        DataRef::Float(number) => Cell::from_text(&number_format::number(*number, format)),
        DataRef::Bool(is_true) => Cell::from_text(if *is_true { "TRUE" } else { "FALSE" }),
        DataRef::DateTime(date) => Cell::from_text(&number_format::date(date)),
        DataRef::Error(error) => Cell::Invalid(format!("the error {error}; mend that cell").into()),
    }
}
