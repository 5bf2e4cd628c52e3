//! From rows to items: what only the whole file can tell, such as how its golds are to be read.

use super::{
    brief,
    cell::Cell,
    columns::{self, Columns},
    draft::{Draft, drafts},
    free,
    gold::{self, Gold},
    grid::{Grid, Row},
    limits::MOST_OPTIONS,
    listed,
    names::key,
};
use crate::{
    Dataset,
    sift::{once_each, usable},
};
use domain::{
    Answer, Item, Result,
    experiment::custom_dataset::{ColumnMapping, DroppedRow, GoldFormat, Preview},
    parse::answer::last_statement,
    seed,
    words::counted,
};
use std::mem::take;

/// With fewer items than this, the first option may always be right by chance.
const MANY: usize = 10;

pub fn dataset(mut grid: Grid, reading: &ColumnMapping, found: &mut Preview) -> Result<Dataset> {
    if grid.rows.is_empty() {
        grid.check()?;
        return Err(grid.error("it has no questions; check that it is the right file"));
    }
    columns::unnest(&mut grid, reading)?;
    found.headings.clone_from(&grid.headings);
    let mut columns = Columns::find(&grid, reading, &mut found.reading).map_err(|problem| grid.error(problem))?;
    pass_over_totals(&mut grid, &columns, found);
    let has_options = |cell: &Cell| !matches!(&*cell.unfolded(), Cell::List(cells) if cells.is_empty());
    if !columns.options.iter().any(|&column| grid.filled(column).any(has_options)) {
        columns.options.clear();
        found.reading.options.clone_from(&reading.options);
        let is_sure = reading.options.as_ref().is_some_and(Vec::is_empty) || classes(&grid, &columns).is_some();
        if let Some(sign) = (!is_sure).then(|| free::sign_of_options(&grid, &columns)).flatten() {
            return Err(grid.error(format!(
                "no options were found, but {sign}; name their columns with `options = [\"…\", \"…\"]`, or set `options = []` if the answers are free"
            )));
        }
    }
    if !columns.unused.is_empty() {
        let unused = listed(columns.unused.iter().map(|&column| &grid.headings[column]));
        found.notes.push(format!("These columns were not used: {unused}."));
    }

    let mut drafts = drafts(&mut grid, &columns, found);
    let is_marked = columns.gold.is_some_and(|gold| columns.options.contains(&gold));
    if let Some(way) = reading.gold_as.filter(|_| is_marked || columns.options.is_empty() || columns.gold.is_none()) {
        return Err(grid
            .error(format!("{} applies only to a gold that names one of the options; remove it", gold::setting(way))));
    }
    if columns.options.is_empty() {
        answer_freely(&mut drafts, &mut grid, &columns, reading, found)?;
    } else if !is_marked {
        match_golds(&mut drafts, &mut grid, &columns, reading, found)?;
    }
    grid.check()?;
    note_gaps(&drafts, &grid, &columns, found);
    found.reading.gold.get_or_insert_default();

    let (items, dropped) = sift(drafts, &grid)?;
    let is_first = items.iter().all(|item| item.gold_index() == Some(0));
    let gold_is_first = is_marked && (is_first || columns.options.len() > 1);
    if gold_is_first {
        found.notes.push("The right option always has the same place, so the options are shuffled by the seed.".into());
    } else if is_first && items.len() >= MANY {
        found.notes.push("The first option is always right, and the options are shown in that order.".into());
    }
    Ok(Dataset { name: grid.origin, items, dropped, gold_is_first, ..Dataset::default() })
}

/// A spreadsheet often ends in a total, which would pass for a question with a number as its answer.
fn pass_over_totals(grid: &mut Grid, columns: &Columns, found: &mut Preview) {
    const WORDS: [&str; 7] = ["total", "totals", "subtotal", "grandtotal", "sum", "average", "mean"];
    let is_total = |row: &Row| {
        let is_figure = |gold: &str| gold.is_empty() || domain::parse::free_answer::number(gold).is_some();
        row.cell(columns.question).text().is_ok_and(|text| text.len() < 20 && WORDS.contains(&&*key(text)))
            && columns.options.iter().chain(&columns.context).all(|&column| row.cell(column).is_empty())
            && columns.gold.is_none_or(|gold| row.cell(gold).text().is_ok_and(is_figure))
    };
    let totals: Vec<_> = grid.rows.iter().filter(|row| is_total(row)).map(|row| row.place).collect();
    if let Some(&first) = totals.first().filter(|_| totals.len() < grid.rows.len()) {
        let (count, first) = (counted(totals.len(), "row"), grid.at(first));
        found.notes.push(format!("A total is no question: {count} passed over, of which the first is {first}."));
        grid.rows.retain(|row| !is_total(row));
    }
}

fn classes(grid: &Grid, columns: &Columns) -> Option<Vec<String>> {
    grid.classes.get(&columns.gold?).cloned()
}

fn match_golds(
    drafts: &mut [Draft],
    grid: &mut Grid,
    columns: &Columns,
    reading: &ColumnMapping,
    found: &mut Preview,
) -> Result<()> {
    let headings = columns.options.iter().filter(|_| columns.options.len() > 1);
    let headings: Vec<String> = headings.map(|&column| key(&grid.headings[column])).collect();
    let gold = Gold { classes: classes(grid, columns), headings: &headings };
    // Hugging Face gives -1 for a gold that is withheld.
    let is_withheld = |draft: &Draft| draft.gold == "-1" && !draft.options.texts.contains(&draft.gold);
    if gold.classes.is_some() || drafts.iter().all(is_withheld) {
        drafts.iter_mut().filter(|draft| draft.gold == "-1").for_each(|draft| draft.gold.clear());
    }
    if drafts.iter().all(|draft| draft.gold.is_empty()) {
        return Ok(());
    }
    let way = reading.gold_as.map_or_else(|| gold.way(drafts, grid), Ok)?;
    for draft in drafts.iter_mut().filter(|draft| !draft.gold.is_empty()) {
        match gold.read(draft, way) {
            Ok(right) => draft.answer = Some(Answer::Option(right)),
            Err(problem) => grid.faults.add(draft.place, problem),
        }
    }
    // A way that fails some row is only a guess, and must not come back as the user's word.
    grid.check()?;
    found.reading.gold_as = Some(way);
    if reading.gold_as.is_none() && matches!(way, GoldFormat::IndexFrom0 | GoldFormat::IndexFrom1) {
        found.notes.push(format!("The answers were read as with {}.", gold::setting(way)));
    }
    Ok(())
}

/// Classes, or yes and no, become the options, unless the user has said that there are none.
fn answer_freely(
    drafts: &mut [Draft],
    grid: &mut Grid,
    columns: &Columns,
    reading: &ColumnMapping,
    found: &mut Preview,
) -> Result<()> {
    let (classes, is_free) = (classes(grid, columns), reading.options.as_ref().is_some_and(Vec::is_empty));
    let mut golds = drafts.iter().map(|draft| &draft.gold).filter(|gold| !gold.is_empty()).peekable();
    let is_polar = golds.peek().is_some() && golds.all(|gold| free::yes_or_no(gold).is_some());
    let implied = classes.clone().or_else(|| is_polar.then(|| vec!["Yes".into(), "No".into()]));
    let implied = implied.filter(|options| !is_free && (2..=MOST_OPTIONS).contains(&options.len()));
    match &implied {
        Some(options) => found.notes.push(format!("The answers imply the options {}.", listed(options))),
        None => found.reading.options = Some(Vec::new()),
    }
    // Each row gets its own copy of them.
    let bytes: usize = implied.iter().flatten().map(String::len).sum();
    grid.count_more(drafts.len() * implied.as_ref().map_or(0, Vec::len), drafts.len().saturating_mul(bytes))?;
    for draft in drafts {
        draft.options.texts = implied.clone().unwrap_or_default();
        let answer = match &classes {
            _ if draft.gold.is_empty() => continue,
            Some(_) if draft.gold == "-1" => continue,
            Some(classes) => match gold::whole(&draft.gold).filter(|&class| class < classes.len()) {
                Some(class) if implied.is_some() => Ok(Answer::Option(class)),
                Some(class) => Ok(Answer::Text(classes[class].clone())),
                None => {
                    Err(format!("the answer is \"{}\", but there are {} classes", brief(&draft.gold), classes.len()))
                }
            },
            None if implied.is_some() => Ok(Answer::Option(usize::from(free::yes_or_no(&draft.gold) == Some(false)))),
            None => free::check_answer(&draft.gold).map(|()| Answer::Text(take(&mut draft.gold))),
        };
        match answer {
            Ok(answer) => draft.answer = Some(answer),
            Err(problem) => grid.faults.add(draft.place, problem),
        }
    }
    Ok(())
}

fn note_gaps(drafts: &[Draft], grid: &Grid, columns: &Columns, found: &mut Preview) {
    let mut note = |what: &str, is_such: fn(&&Draft) -> bool| {
        if let Some(first) = drafts.iter().find(is_such) {
            let (count, first) = (drafts.iter().filter(is_such).count(), grid.at(first.place));
            found.notes.push(format!("{what} in {count} of {} rows; the first is {first}.", drafts.len()));
        }
    };
    note("An empty option was removed from between others", |draft| draft.options.filled() < draft.options.places());
    if columns.gold.is_some() {
        note("There is no gold answer", |draft| draft.answer.is_none());
    } else {
        found.notes.push("No column holds a gold answer. If one does, name it with `gold`.".into());
    }
}

/// The items, each question once, and the rows that were dropped.
fn sift(drafts: Vec<Draft>, grid: &Grid) -> Result<(Vec<Item>, Vec<DroppedRow>)> {
    let item = |Draft { place, id, question, options, answer, solution, .. }| {
        let options = options.texts;
        let filled = || options.iter().filter(|option| !option.is_empty()).collect::<Vec<_>>();
        let id = id.unwrap_or_else(|| seed::digest(&(&question, filled()))[..12].into());
        let solution = solution.and_then(|solution| working(solution, &options));
        let item = Item { id: id.clone(), question, options, gold: answer, solution, ..Item::default() };
        ((id, place), if item.options.is_empty() { Ok(item) } else { usable(item) })
    };
    let (sources, rows): (Vec<_>, Vec<_>) = drafts.into_iter().map(item).unzip();
    let (items, dropped) = once_each(rows);
    let dropped = dropped.into_iter().map(|(index, reason)| {
        let (id, place) = &sources[index];
        DroppedRow { id: id.clone(), reason: format!("{reason} ({})", grid.at(*place)) }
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

/// A solution up to the sentence that gives the answer, if that is on its last line.
fn working(solution: String, options: &[String]) -> Option<String> {
    let line = solution.rfind('\n').unwrap_or(0);
    let statement = (!options.is_empty()).then(|| last_statement(&solution[line..], options)).flatten();
    let Some(statement) = statement else { return Some(solution) };
    let end = line + solution[line..][..statement.span.start].rfind(". ").map_or(0, |stop| stop + 1);
    Some(solution[..end].trim_end().to_string()).filter(|working| !working.is_empty())
}
