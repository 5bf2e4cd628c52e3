//! Reads JSON and JSON Lines. They are told apart by their contents, because many `.json` files are really JSON Lines.

use crate::custom::{
    grid::{Grid, cell::Cell, literal::Parser},
    headings,
    messages::{abbreviate, quoted_list},
};
use domain::{Result, experiment::custom_dataset::ColumnMapping};
use std::collections::HashMap;

type Fields = Box<[(Box<str>, Cell)]>;

/// A row's cells, each with the index of its column.
type IndexedCells = Vec<(usize, Cell)>;

enum Rows {
    Objects(Vec<Cell>),
    /// Headings, and the rows under them. Rows refer to headings by index, because copying a long heading into every
    /// row could fill the memory.
    Headed(Vec<Box<str>>, Vec<IndexedCells>),
}

pub fn read(text: &str, mapping: &ColumnMapping, grid: &mut Grid) -> Result<()> {
    let mut parser = Parser::new(text);
    if parser.is_done() {
        return Ok(());
    }
    let line_at = |rest: &str| 1 + text[..text.len() - rest.len()].matches('\n').count();
    let has_lines = parser.rest.starts_with('{') && parser.rest.contains("\n{");
    let document = match parser.value() {
        Ok(document) if parser.is_done() => Ok(document),
        Ok(Cell::Map(_)) => return lines(text, grid),
        Err(_) if has_lines => return lines(text, grid),
        Ok(_) => Err(parser.expected("the end of the file")),
        Err(problem) => Err(problem),
    };
    let document = document.map_err(|problem| {
        grid.count_in_lines();
        grid.row_error(grid.row_id(line_at(parser.rest)), problem)
    })?;
    match rows(document, mapping).map_err(|problem| grid.file_error(problem))? {
        Rows::Objects(rows) => (1..).zip(rows).try_for_each(|(number, row)| push(number, row, grid)),
        Rows::Headed(headings, rows) => {
            let columns = headings.iter().map(|heading| grid.column(heading)).collect::<Result<Vec<_>>>()?;
            let placed = |row: IndexedCells| row.into_iter().map(|(index, cell)| (columns[index], cell)).collect();
            (1..).zip(rows).try_for_each(|(number, row)| push_cells(number, placed(row), grid))
        }
    }
}

fn lines(text: &str, grid: &mut Grid) -> Result<()> {
    grid.count_in_lines();
    let (mut parser, mut line, mut counted) = (Parser::new(text), 1, 0);
    while !parser.is_done() {
        let start = text.len() - parser.rest.len();
        line += text[counted..start].matches('\n').count();
        counted = start;
        match parser.value() {
            Ok(row) => {
                parser.take(',');
                push(line, row, grid)?;
            }
            Err(problem) => {
                grid.add_bad_row(line, problem)?;
                parser.rest = text[start..].find("\n{").map_or("", |next| &text[start + next..]);
            }
        }
    }
    Ok(())
}

fn push(number: usize, row: Cell, grid: &mut Grid) -> Result<()> {
    let fields = match row {
        Cell::Map(fields) => fields,
        Cell::Empty => return Ok(()),
        _ => return grid.add_bad_row(number, "it is not an object; write each question as {\"question\": …}"),
    };
    let placed = fields.into_iter().map(|(name, cell)| Ok((grid.column(&name)?, cell)));
    push_cells(number, placed.collect::<Result<_>>()?, grid)
}

fn push_cells(number: usize, mut placed: IndexedCells, grid: &mut Grid) -> Result<()> {
    placed.sort_by_key(|(column, _)| *column);
    match placed.windows(2).find(|pair| pair[0].0 == pair[1].0).map(|pair| abbreviate(&grid.headings[pair[0].0])) {
        Some(twice) => grid.add_bad_row(number, format!("two fields are called `{twice}`; remove or rename one")),
        None => grid.push(number, placed),
    }
}

/// Finds the rows in a JSON document. It may be a list, an object that wraps a list, or a table in any of pandas's
/// orientations.
fn rows(document: Cell, mapping: &ColumnMapping) -> Result<Rows, String> {
    if let (Some(Cell::List(headings)), Some(Cell::List(rows))) =
        (document.field(&["columns"]), document.field(&["data"]))
        && let Some(Cell::List(_)) = rows.first()
    {
        return headed(headings, rows);
    }
    let fields = match document {
        Cell::List(rows) => return Ok(Rows::Objects(rows.into())),
        Cell::Map(fields) => fields,
        other => return Ok(Rows::Objects(vec![other])),
    };
    let is_question = |(name, _): &(Box<str>, Cell)| headings::is_question(name, mapping);
    let is_row = |cell: &Cell| matches!(cell, Cell::Map(fields) if fields.iter().any(is_question));
    let is_map = |cell: &Cell| matches!(cell, Cell::Map(_));
    let is_list = |cell: &Cell| matches!(cell, Cell::List(_));
    let lists = |is_member: &dyn Fn(&Cell) -> bool| -> Vec<usize> {
        let has_members = |cell: &Cell| matches!(cell, Cell::List(cells) if cells.iter().any(is_member));
        (0..fields.len()).filter(|&index| has_members(&fields[index].1)).collect()
    };
    let all = |predicate: &dyn Fn(&Cell) -> bool| fields.iter().all(|(_, cell)| predicate(cell));
    let has_question = fields.iter().any(is_question);
    let lists = Some(lists(&is_row))
        .filter(|row_lists| has_question || !row_lists.is_empty())
        .unwrap_or_else(|| lists(&is_map));
    let is_one = fields.iter().any(|field| is_question(field) && matches!(field.1, Cell::Text(_)));
    match lists[..] {
        // Options can be objects with a `text` field too, so do not mistake one question's options for a list of
        // questions.
        [list] if !is_one || !headings::LIST.contains(&&*headings::heading_key(&fields[list].0)) => {
            rows(fields.into_vec().swap_remove(list).1, mapping)
        }
        [_, _, ..] => {
            let lists = quoted_list(lists.iter().map(|&list| &fields[list].0));
            Err(format!("it holds several lists ({lists}); save the one that you want as a file of its own"))
        }
        _ if has_question && (all(&is_list) || fields.len() > 1 && all(&is_map)) => transposed(fields),
        _ if !has_question && all(&is_row) => Ok(Rows::Objects(fields.into_iter().map(|(_, row)| row).collect())),
        _ => Ok(Rows::Objects(vec![Cell::Map(fields)])),
    }
}

/// Reads pandas's `split` orientation: headings in `columns`, and rows in `data`.
fn headed(headings: &[Cell], rows: &[Cell]) -> Result<Rows, String> {
    let placed = |row: &Cell| match row {
        Cell::List(cells) if cells.len() == headings.len() => Ok(cells.iter().cloned().enumerate().collect()),
        _ => Err("a row of `data` does not have one value for each of `columns`; mend it"),
    };
    let rows = rows.iter().map(placed).collect::<Result<_, _>>()?;
    Ok(Rows::Headed(headings.iter().map(|heading| heading.text().unwrap_or_default().into()).collect(), rows))
}

/// Turns columns into rows. Each column is a list, or an object with one field for each row.
fn transposed(columns: Fields) -> Result<Rows, String> {
    let (mut rows, mut indexes) = (Vec::<Vec<_>>::new(), HashMap::new());
    let (mut headings, mut length) = (Vec::new(), None);
    for (heading, column) in columns {
        let cells: Vec<(Box<str>, Cell)> = match column {
            Cell::List(cells) => {
                cells.into_iter().enumerate().map(|(row, cell)| (row.to_string().into(), cell)).collect()
            }
            Cell::Map(cells) => cells.into(),
            _ => Vec::new(),
        };
        if *length.get_or_insert(cells.len()) != cells.len() {
            return Err(format!("`{heading}` is not as long as the first column; give each a value for every row"));
        }
        for (name, cell) in cells {
            let row = *indexes.entry(name).or_insert(rows.len());
            rows.resize_with(rows.len().max(row + 1), Vec::new);
            rows[row].push((headings.len(), cell));
        }
        headings.push(heading);
    }
    Ok(Rows::Headed(headings, rows))
}
