//! Parses each row by itself into its question, options, solution and raw gold value.

use super::{
    columns::Columns,
    free_answers,
    options::{self, Options},
};
use crate::custom::{
    grid::{Grid, Row, RowId, cell::Cell},
    headings::{self, heading_key},
    limits::{self, MAX_OPTIONS},
    messages::abbreviate,
};
use domain::{
    Answer,
    experiment::{custom_dataset::Preview, item::SourceRow},
};
use std::{collections::HashMap, mem::take, sync::Arc};

/// A row whose cells have been parsed. Its gold value may not have been matched to an option yet.
pub struct ParsedRow {
    pub row_id: RowId,
    pub id: Option<String>,
    pub question: String,
    pub options: Options,
    /// The gold value as the file has it. Empty if there is none.
    pub gold: String,
    pub answer: Option<Answer>,
    pub solution: Option<String>,
    pub source: SourceRow,
}

/// Takes the rows out of the grid and parses them. Bad rows are recorded in the grid's `row_errors`.
pub fn parse_rows(grid: &mut Grid, columns: &Columns, preview: &mut Preview) -> Vec<ParsedRow> {
    let letters = options::letters(columns.options.iter().map(|&column| &grid.headings[column]));
    let unused: Arc<[String]> = columns.unused.iter().map(|&column| grid.headings[column].clone()).collect();
    let (mut rows, mut ids) = (Vec::new(), HashMap::new());
    for row in take(&mut grid.rows) {
        let parsed = parse_row(&row, grid, columns, &letters, &unused).and_then(|parsed| {
            match parsed.id.as_ref().map(|id| (id, *ids.entry(id.clone()).or_insert(row.row_id))) {
                Some((id, first)) if first != row.row_id => Err(format!(
                    "the id \"{}\" is also that of {}; give each row its own, or set `id = \"\"`",
                    abbreviate(id),
                    grid.describe_row(first)
                )),
                _ => Ok(parsed),
            }
        });
        match parsed {
            Ok(parsed) => rows.push(parsed),
            Err(problem) => grid.row_errors.add(row.row_id, problem),
        }
    }
    // Treat leading letters as option labels only if most rows have them. If only a few rows do, the letters are more
    // likely initials, as in "A. Smith" and "B. Jones".
    if 2 * rows.iter().filter(|parsed| parsed.options.are_lettered()).count() > rows.len() {
        rows.iter_mut().for_each(|parsed| _ = parsed.options.take_labels());
        preview.notes.push("The letters at the start of the options were taken as their labels.".into());
    }
    rows
}

/// `unused` has the headings of the columns that have no role.
fn parse_row(
    row: &Row,
    grid: &Grid,
    columns: &Columns,
    letters: &[String],
    unused: &Arc<[String]>,
) -> Result<ParsedRow, String> {
    let column_problem = |column: usize, problem: String| format!("`{}` {problem}", grid.headings[column]);
    let text = |column: usize| row.cell(column).text().map_err(|problem| column_problem(column, problem));
    let optional = |column: Option<usize>| column.map_or(Ok(""), text);
    let required = |column: usize, remedy: &str| match text(column)? {
        "" => Err(column_problem(column, format!("is empty; fill it in, or {remedy}"))),
        text => Ok(text.to_string()),
    };
    let question = match (optional(columns.context)?, required(columns.question, "remove the row")?) {
        ("", question) => question,
        (context, question) => format!("{context}\n\n{question}"),
    };
    let id = columns.id.map(|id| required(id, "set `id = \"\"`")).transpose()?;
    if let Some(gold) = columns.gold.filter(|&gold| *row.cell(gold) == Cell::Missing) {
        return Err(format!("it ends before `{}`; give it a field for each heading", grid.headings[gold]));
    }

    let in_cell = |column: usize| {
        options::in_cell(row.cell(column), &grid.headings[column]).map_err(|problem| column_problem(column, problem))
    };
    let (mut options, mut right) = (Options { labels: letters.into(), ..Options::default() }, None);
    if let [list] = columns.options[..] {
        options = in_cell(list)?;
    } else {
        for &column in &columns.options {
            right = right.or((columns.gold == Some(column)).then_some(options.texts.len()));
            let key = heading_key(&grid.headings[column]);
            if key.ends_with('s') && headings::is_wrong(&key) {
                options.texts.extend(in_cell(column)?.texts);
            } else {
                options.texts.push(text(column)?.into());
            }
        }
    }
    match options.filled() {
        0 if !columns.options.is_empty() => {
            return Err("it has no options, though other rows have; keep free answers in a file of their own".into());
        }
        1 => return Err("it has only one option; give it at least two".into()),
        _ if options.texts.len() > MAX_OPTIONS => return Err(limits::exceeded(MAX_OPTIONS, "options")),
        _ => {}
    }

    let mut gold = "";
    match columns.gold.map(|column| (column, row.cell(column))) {
        Some((column, _)) if columns.options == [column] => {
            let marks = options.marks.iter().flatten().enumerate();
            match marks.filter(|(_, is_right)| **is_right).map(|(index, _)| index).collect::<Vec<_>>()[..] {
                [marked] => right = Some(marked),
                ref marked => {
                    return Err(column_problem(column, format!("marks {} options as right; mark one", marked.len())));
                }
            }
        }
        Some((column, Cell::List(cells))) if cells.len() == 1 => {
            gold = cells[0].text().map_err(|problem| column_problem(column, problem))?
        }
        Some((column, _)) if right.is_none() => gold = text(column)?,
        _ => {}
    }
    if right.is_some_and(|right| options.texts.get(right).is_none_or(String::is_empty)) {
        return Err("the right option is empty; fill it in".into());
    }
    let mut solution = optional(columns.solution)?.to_string();
    solution = free_answers::split_worked_answer(&solution).map(|(working, _)| working).unwrap_or(solution);
    if let Some((working, answer)) = free_answers::split_worked_answer(gold).filter(|_| columns.options.is_empty()) {
        if answer.is_empty() {
            return Err("nothing follows \"####\" in the answer; put the result there".into());
        }
        (solution, gold) = (if solution.is_empty() { working } else { solution }, answer);
    }
    let (answer, solution) = (right.map(Answer::Option), Some(solution).filter(|solution| !solution.is_empty()));
    let values = columns.unused.iter().map(|&column| row.cell(column).to_json()).collect();
    let source = SourceRow::new(Some(row.row_id.number), Arc::clone(unused), values);
    Ok(ParsedRow { row_id: row.row_id, id, question, options, gold: gold.into(), answer, solution, source })
}
