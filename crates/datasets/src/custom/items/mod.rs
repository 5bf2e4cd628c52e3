//! The second stage of reading a custom dataset: turns a [`Grid`] into items. Start with [`dataset`].
//!
//! `columns` gives each column its role, and `row` parses each row by itself. The steps in this file then settle what
//! only the whole file can show, such as whether the gold answers are letters, indexes or texts.

mod columns;
mod free_answers;
mod gold;
mod labels;
mod options;
mod row;

use super::{
    grid::{Grid, Row, cell::Cell},
    headings::heading_key,
    limits::MAX_OPTIONS,
    messages::{abbreviate, quoted_list},
};
use crate::{
    Dataset,
    filter::{clean_options, deduplicate},
};
use columns::Columns;
use domain::{
    Answer, Item, Result,
    experiment::custom_dataset::{ColumnMapping, DroppedRow, GoldFormat, Preview},
    humanize::pluralize,
    parse::answer::last_statement,
    seed,
};
use gold::GoldColumn;
use labels::whole_number;
use row::{ParsedRow, parse_rows};
use std::mem::take;

/// The user is told that the first option is always right only if there are at least this many items. With fewer, it
/// could be chance.
const MIN_ITEMS_FOR_ORDER_NOTE: usize = 10;

pub fn dataset(mut grid: Grid, mapping: &ColumnMapping, preview: &mut Preview) -> Result<Dataset> {
    if grid.rows.is_empty() {
        grid.check()?;
        return Err(grid.error("it has no questions; check that it is the right file"));
    }
    columns::unnest(&mut grid, mapping)?;
    preview.headings.clone_from(&grid.headings);
    let mut columns = Columns::find(&grid, mapping, &mut preview.reading).map_err(|problem| grid.error(problem))?;
    drop_total_rows(&mut grid, &columns, preview);
    let has_options = |cell: &Cell| !matches!(&*cell.parse_nested(), Cell::List(cells) if cells.is_empty());
    if !columns.options.iter().any(|&column| grid.filled(column).any(has_options)) {
        columns.options.clear();
        preview.reading.options.clone_from(&mapping.options);
        let is_sure = mapping.options.as_ref().is_some_and(Vec::is_empty) || classes(&grid, &columns).is_some();
        if let Some(evidence) = (!is_sure).then(|| free_answers::evidence_of_options(&grid, &columns)).flatten() {
            return Err(grid.error(format!(
                "no options were found, but {evidence}; name their columns with `options = [\"…\", \"…\"]`, or set `options = []` if the answers are free"
            )));
        }
    }
    if !columns.unused.is_empty() {
        let unused = quoted_list(columns.unused.iter().map(|&column| &grid.headings[column]));
        preview.notes.push(format!("These columns were not used: {unused}."));
    }

    let mut rows = parse_rows(&mut grid, &columns, preview);
    let is_marked = columns.gold.is_some_and(|gold| columns.options.contains(&gold));
    if let Some(format) = mapping.gold_as.filter(|_| is_marked || columns.options.is_empty() || columns.gold.is_none())
    {
        return Err(grid.error(format!(
            "{} applies only to a gold that names one of the options; remove it",
            gold::setting(format)
        )));
    }
    if columns.options.is_empty() {
        read_free_answers(&mut rows, &mut grid, &columns, mapping, preview)?;
    } else if !is_marked {
        match_golds(&mut rows, &mut grid, &columns, mapping, preview)?;
    }
    grid.check()?;
    note_gaps(&rows, &grid, &columns, preview);
    preview.reading.gold.get_or_insert_default();

    let (items, dropped) = build_items(rows, &grid)?;
    let is_first = items.iter().all(|item| item.gold_index() == Some(0));
    let gold_is_first = is_marked && (is_first || columns.options.len() > 1);
    if gold_is_first {
        preview
            .notes
            .push("The right option always has the same place, so the options are shuffled by the seed.".into());
    } else if is_first && items.len() >= MIN_ITEMS_FOR_ORDER_NOTE {
        preview.notes.push("The first option is always right, and the options are shown in that order.".into());
    }
    Ok(Dataset { name: grid.origin, items, dropped, gold_is_first, ..Dataset::default() })
}

/// Drops rows of totals. A spreadsheet often ends in one, which would be mistaken for a question with a numeric answer.
fn drop_total_rows(grid: &mut Grid, columns: &Columns, preview: &mut Preview) {
    const WORDS: [&str; 7] = ["total", "totals", "subtotal", "grandtotal", "sum", "average", "mean"];
    let is_total = |row: &Row| {
        let is_figure = |gold: &str| gold.is_empty() || domain::parse::free_answer::number(gold).is_some();
        row.cell(columns.question).text().is_ok_and(|text| text.len() < 20 && WORDS.contains(&&*heading_key(text)))
            && columns.options.iter().chain(&columns.context).all(|&column| row.cell(column).is_empty())
            && columns.gold.is_none_or(|gold| row.cell(gold).text().is_ok_and(is_figure))
    };
    let totals: Vec<_> = grid.rows.iter().filter(|row| is_total(row)).map(|row| row.row_id).collect();
    if let Some(&first) = totals.first().filter(|_| totals.len() < grid.rows.len()) {
        let (count, first) = (pluralize(totals.len(), "row"), grid.describe_row(first));
        preview.notes.push(format!("A total is no question: {count} passed over, of which the first is {first}."));
        grid.rows.retain(|row| !is_total(row));
    }
}

/// The class names of the gold column, if it is a Hugging Face `ClassLabel`.
fn classes(grid: &Grid, columns: &Columns) -> Option<Vec<String>> {
    grid.classes.get(&columns.gold?).cloned()
}

/// Sets each row's answer to the option that its gold value names.
fn match_golds(
    rows: &mut [ParsedRow],
    grid: &mut Grid,
    columns: &Columns,
    mapping: &ColumnMapping,
    preview: &mut Preview,
) -> Result<()> {
    let headings = columns.options.iter().filter(|_| columns.options.len() > 1);
    let headings: Vec<String> = headings.map(|&column| heading_key(&grid.headings[column])).collect();
    let gold = GoldColumn { classes: classes(grid, columns), headings: &headings };
    // Hugging Face writes -1 for a gold answer that is withheld.
    let is_withheld = |row: &ParsedRow| row.gold == "-1" && !row.options.texts.contains(&row.gold);
    if gold.classes.is_some() || rows.iter().all(is_withheld) {
        rows.iter_mut().filter(|row| row.gold == "-1").for_each(|row| row.gold.clear());
    }
    if rows.iter().all(|row| row.gold.is_empty()) {
        return Ok(());
    }
    let format = mapping.gold_as.map_or_else(|| gold.detect_format(rows, grid), Ok)?;
    for row in rows.iter_mut().filter(|row| !row.gold.is_empty()) {
        match gold.right_option(row, format) {
            Ok(right) => row.answer = Some(Answer::Option(right)),
            Err(problem) => grid.row_errors.add(row.row_id, problem),
        }
    }
    // Fail on bad rows before the format is saved in the preview. The preview's settings are later sent back as the
    // user's own choice, so they must not include a guessed format that does not fit every row.
    grid.check()?;
    preview.reading.gold_as = Some(format);
    if mapping.gold_as.is_none() && matches!(format, GoldFormat::IndexFrom0 | GoldFormat::IndexFrom1) {
        preview.notes.push(format!("The answers were read as with {}.", gold::setting(format)));
    }
    Ok(())
}

/// Sets the answers of a file that lists no options. Class names, or yes and no, become the options, unless the user
/// has set `options = []`.
fn read_free_answers(
    rows: &mut [ParsedRow],
    grid: &mut Grid,
    columns: &Columns,
    mapping: &ColumnMapping,
    preview: &mut Preview,
) -> Result<()> {
    let (classes, is_free) = (classes(grid, columns), mapping.options.as_ref().is_some_and(Vec::is_empty));
    let mut golds = rows.iter().map(|row| &row.gold).filter(|gold| !gold.is_empty()).peekable();
    let is_yes_or_no = golds.peek().is_some() && golds.all(|gold| free_answers::yes_or_no(gold).is_some());
    let implied = classes.clone().or_else(|| is_yes_or_no.then(|| vec!["Yes".into(), "No".into()]));
    let implied = implied.filter(|options| !is_free && (2..=MAX_OPTIONS).contains(&options.len()));
    match &implied {
        Some(options) => preview.notes.push(format!("The answers imply the options {}.", quoted_list(options))),
        None => preview.reading.options = Some(Vec::new()),
    }
    // Each row gets its own copy of the implied options, so count the copies towards the dataset's size limits.
    let bytes: usize = implied.iter().flatten().map(String::len).sum();
    grid.count_more(rows.len() * implied.as_ref().map_or(0, Vec::len), rows.len().saturating_mul(bytes))?;
    for row in rows {
        row.options.texts = implied.clone().unwrap_or_default();
        let answer = match &classes {
            _ if row.gold.is_empty() => continue,
            Some(_) if row.gold == "-1" => continue,
            Some(classes) => match whole_number(&row.gold).filter(|&class| class < classes.len()) {
                Some(class) if implied.is_some() => Ok(Answer::Option(class)),
                Some(class) => Ok(Answer::Text(classes[class].clone())),
                None => {
                    Err(format!("the answer is \"{}\", but there are {} classes", abbreviate(&row.gold), classes.len()))
                }
            },
            None if implied.is_some() => {
                Ok(Answer::Option(usize::from(free_answers::yes_or_no(&row.gold) == Some(false))))
            }
            None => free_answers::check_answer(&row.gold).map(|()| Answer::Text(take(&mut row.gold))),
        };
        match answer {
            Ok(answer) => row.answer = Some(answer),
            Err(problem) => grid.row_errors.add(row.row_id, problem),
        }
    }
    Ok(())
}

/// Adds notes about rows that have an empty option or no gold answer.
fn note_gaps(rows: &[ParsedRow], grid: &Grid, columns: &Columns, preview: &mut Preview) {
    let mut note = |what: &str, predicate: fn(&&ParsedRow) -> bool| {
        if let Some(first) = rows.iter().find(predicate) {
            let (count, first) = (rows.iter().filter(predicate).count(), grid.describe_row(first.row_id));
            preview.notes.push(format!("{what} in {count} of {} rows; the first is {first}.", rows.len()));
        }
    };
    note("An empty option was removed from between others", |row| row.options.filled() < row.options.slots());
    if columns.gold.is_some() {
        note("There is no gold answer", |row| row.answer.is_none());
    } else {
        preview.notes.push("No column holds a gold answer. If one does, name it with `gold`.".into());
    }
}

/// Returns the items without duplicates, and the rows that were dropped.
fn build_items(rows: Vec<ParsedRow>, grid: &Grid) -> Result<(Vec<Item>, Vec<DroppedRow>)> {
    let item = |ParsedRow { row_id, id, question, options, answer, solution, source, .. }| {
        let options = options.texts;
        let filled = || options.iter().filter(|option| !option.is_empty()).collect::<Vec<_>>();
        let id = id.unwrap_or_else(|| seed::digest(&(&question, filled()))[..12].into());
        let solution = solution.and_then(|solution| without_answer_sentence(solution, &options));
        let item = Item { id: id.clone(), question, options, gold: answer, solution, source, ..Item::default() };
        ((id, row_id), if item.options.is_empty() { Ok(item) } else { clean_options(item) })
    };
    let (sources, rows): (Vec<_>, Vec<_>) = rows.into_iter().map(item).unzip();
    let (items, dropped) = deduplicate(rows);
    let dropped = dropped.into_iter().map(|(index, reason)| {
        let (id, row_id) = &sources[index];
        DroppedRow { id: id.clone(), reason: format!("{reason} ({})", grid.describe_row(*row_id)) }
    });
    let dropped: Vec<DroppedRow> = dropped.collect();
    let mut ids = std::collections::HashSet::new();
    if let Some(twice) = items.iter().find(|item| !ids.insert(&item.id)) {
        return Err(grid.error(format!("by chance, two questions would have the id {}; add an `id` column", twice.id)));
    } else if let (true, Some(first)) = (items.is_empty(), dropped.first()) {
        return Err(grid.error(format!("every row was dropped, the first because {}; mend them", first.reason)));
    }
    Ok((items, dropped))
}

/// Removes the sentence that states the answer from a solution's last line. `None` if nothing is left.
fn without_answer_sentence(solution: String, options: &[String]) -> Option<String> {
    let line = solution.rfind('\n').unwrap_or(0);
    let statement = (!options.is_empty()).then(|| last_statement(&solution[line..], options)).flatten();
    let Some(statement) = statement else { return Some(solution) };
    let end = line + solution[line..][..statement.span.start].rfind(". ").map_or(0, |stop| stop + 1);
    Some(solution[..end].trim_end().to_string()).filter(|working| !working.is_empty())
}
