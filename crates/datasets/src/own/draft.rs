//! Each row by itself: its question, options, solution and gold, as they are written.

use super::{
    brief,
    cell::Cell,
    columns::Columns,
    free,
    grid::{Grid, Place, Row},
    limits::{self, MOST_OPTIONS},
    names::{self, key},
    options::{self, Options},
};
use domain::{Answer, experiment::custom_dataset::Preview};
use std::{collections::HashMap, mem::take};

/// A row whose cells have been read, and whose gold has not been matched yet.
pub struct Draft {
    pub place: Place,
    pub id: Option<String>,
    pub question: String,
    pub options: Options,
    /// As it is written. Empty for none.
    pub gold: String,
    pub answer: Option<Answer>,
    pub solution: Option<String>,
}

/// Uses up the grid's rows. Those that are bad go to its faults.
pub fn drafts(grid: &mut Grid, columns: &Columns, found: &mut Preview) -> Vec<Draft> {
    let letters = options::letters(columns.options.iter().map(|&column| &grid.headings[column]));
    let (mut drafts, mut ids) = (Vec::new(), HashMap::new());
    for row in take(&mut grid.rows) {
        let draft = draft(&row, grid, columns, &letters).and_then(|draft| {
            match draft.id.as_ref().map(|id| (id, *ids.entry(id.clone()).or_insert(row.place))) {
                Some((id, first)) if first != row.place => Err(format!(
                    "the id \"{}\" is also that of {}; give each row its own, or set `id = \"\"`",
                    brief(id),
                    grid.at(first)
                )),
                _ => Ok(draft),
            }
        });
        match draft {
            Ok(draft) => drafts.push(draft),
            Err(problem) => grid.faults.add(row.place, problem),
        }
    }
    // In a row or two, "A. Smith" and "B. Jones" are names.
    if 2 * drafts.iter().filter(|draft| draft.options.are_lettered()).count() > drafts.len() {
        drafts.iter_mut().for_each(|draft| _ = draft.options.take_labels());
        found.notes.push("The letters at the start of the options were taken as their labels.".into());
    }
    drafts
}

fn draft(row: &Row, grid: &Grid, columns: &Columns, letters: &[String]) -> Result<Draft, String> {
    let about = |column: usize, problem: String| format!("`{}` {problem}", grid.headings[column]);
    let text = |column: usize| row.cell(column).text().map_err(|problem| about(column, problem));
    let optional = |column: Option<usize>| column.map_or(Ok(""), text);
    let required = |column: usize, remedy: &str| match text(column)? {
        "" => Err(about(column, format!("is empty; fill it in, or {remedy}"))),
        text => Ok(text.to_string()),
    };
    let question = match (optional(columns.context)?, required(columns.question, "remove the row")?) {
        ("", question) => question,
        (context, question) => format!("{context}\n\n{question}"),
    };
    let id = columns.id.map(|id| required(id, "set `id = \"\"`")).transpose()?;
    if let Some(gold) = columns.gold.filter(|&gold| *row.cell(gold) == Cell::Cut) {
        return Err(format!("it ends before `{}`; give it a field for each heading", grid.headings[gold]));
    }

    let in_cell = |column: usize| {
        options::in_cell(row.cell(column), &grid.headings[column]).map_err(|problem| about(column, problem))
    };
    let (mut options, mut right) = (Options { labels: letters.into(), ..Options::default() }, None);
    if let [list] = columns.options[..] {
        options = in_cell(list)?;
    } else {
        for &column in &columns.options {
            right = right.or((columns.gold == Some(column)).then_some(options.texts.len()));
            let key = key(&grid.headings[column]);
            if key.ends_with('s') && names::is_wrong(&key) {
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
        _ if options.texts.len() > MOST_OPTIONS => return Err(limits::passed(MOST_OPTIONS, "options")),
        _ => {}
    }

    let mut gold = "";
    match columns.gold.map(|column| (column, row.cell(column))) {
        Some((column, _)) if columns.options == [column] => {
            let marks = options.marks.iter().flatten().enumerate();
            match marks.filter(|(_, is_right)| **is_right).map(|(index, _)| index).collect::<Vec<_>>()[..] {
                [marked] => right = Some(marked),
                ref marked => return Err(about(column, format!("marks {} options as right; mark one", marked.len()))),
            }
        }
        Some((column, Cell::List(cells))) if cells.len() == 1 => {
            gold = cells[0].text().map_err(|problem| about(column, problem))?
        }
        Some((column, _)) if right.is_none() => gold = text(column)?,
        _ => {}
    }
    if right.is_some_and(|right| options.texts.get(right).is_none_or(String::is_empty)) {
        return Err("the right option is empty; fill it in".into());
    }
    let mut solution = optional(columns.solution)?.to_string();
    solution = free::worked(&solution).map(|(working, _)| working).unwrap_or(solution);
    if let Some((working, answer)) = free::worked(gold).filter(|_| columns.options.is_empty()) {
        if answer.is_empty() {
            return Err("nothing follows \"####\" in the answer; put the result there".into());
        }
        (solution, gold) = (if solution.is_empty() { working } else { solution }, answer);
    }
    let (answer, solution) = (right.map(Answer::Option), Some(solution).filter(|solution| !solution.is_empty()));
    Ok(Draft { place: row.place, id, question, options, gold: gold.into(), answer, solution })
}
