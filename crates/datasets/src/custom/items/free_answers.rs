//! Handles files that have no options: checks their free answers, and looks for options that detection missed.

use super::{
    columns::{Columns, families},
    labels::{bare_label, whole_number},
};
use crate::custom::{
    grid::{Grid, Row, cell::Cell},
    headings::heading_key,
    limits::MAX_ANSWER_CHARS,
    messages::quoted_list,
};
use domain::parse::{answer::leading_answer, free_answer::same};
use regex::Regex;
use std::sync::LazyLock;

/// How many rows are searched for options that column detection missed.
const SAMPLE_ROWS: usize = 1000;

/// Matches GSM8K's calculator annotations, such as `<<48/2=24>>`.
static CALCULATION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"<<[^<>=\n]*=[^<>\n]*>>").expect("valid pattern"));
static INLINE_OPTIONS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)(^|\s)(\(?[Aa]\)|A[.:] ).+\s(\(?[Bb]\)|B[.:] )").expect("valid pattern"));

/// Splits text in GSM8K's style, `WORKING #### ANSWER`, into the working and the answer.
pub fn split_worked_answer(text: &str) -> Option<(String, &str)> {
    let (working, answer) = text.rsplit_once("####").filter(|(_, answer)| !answer.contains('\n'))?;
    Some((CALCULATION.replace_all(working.trim(), "").into(), answer.trim()))
}

/// Fails if a free gold answer is too long, is ambiguous, or could never be matched by a model's reply.
pub fn check_answer(gold: &str) -> Result<(), String> {
    if gold.chars().count() > MAX_ANSWER_CHARS {
        return Err(format!(
            "the answer is past the limit of {MAX_ANSWER_CHARS} characters; end it with \"#### \" and a short one, or set `gold = \"\"`"
        ));
    }
    match gold.trim_start_matches('-').split_once(',') {
        Some((whole, rest)) if rest.len() != 3 && [whole, rest].iter().all(|part| part.parse::<u64>().is_ok()) => {
            Err(format!(
                "the answer \"{gold}\" may have a decimal comma; write the file's numbers with a decimal point, or two numbers as \"{whole}, {rest}\""
            ))
        }
        _ if leading_answer(gold).is_some_and(|read| same(gold, &read)) => Ok(()),
        _ => Err(format!(
            "a reply of \"{gold}\" would not be read as that answer, so no model could be right; give the question options, or reword its answer"
        )),
    }
}

pub fn yes_or_no(gold: &str) -> Option<bool> {
    let is_among = |words: [&str; 2]| words.iter().any(|word| word.eq_ignore_ascii_case(gold));
    if is_among(["yes", "true"]) { Some(true) } else { is_among(["no", "false"]).then_some(false) }
}

/// For a file in which no options were detected, returns a reason to think that it has some after all.
pub fn evidence_of_options(grid: &Grid, columns: &Columns) -> Option<String> {
    let (rows, unused) = (&grid.rows[..grid.rows.len().min(SAMPLE_ROWS)], &columns.unused);
    let text = |row: &Row, column: usize| row.cell(column).text().unwrap_or_default().to_lowercase();
    let golds: Vec<(&Row, String)> = rows
        .iter()
        .filter_map(|row| Some((row, text(row, columns.gold?))))
        .filter(|(_, gold)| !gold.is_empty())
        .collect();
    let mostly = |predicate: &dyn Fn(&Row, &str) -> bool| {
        2 * golds.iter().filter(|(row, gold)| predicate(row, gold)).count() > golds.len()
    };
    let named = |columns: &[usize]| quoted_list(columns.iter().map(|&column| &grid.headings[column]));
    let keys: Vec<String> = grid.headings.iter().map(|heading| heading_key(heading)).collect();

    let lists_several = |cell: &Cell| match &*cell.parse_nested() {
        Cell::List(cells) => cells.len() > 1,
        Cell::Map(fields) => {
            let is_label = |name: &str| bare_label(name).len() == 1;
            fields.iter().any(|(name, cell)| is_label(name) || matches!(cell, Cell::List(_) | Cell::Map(_)))
        }
        _ => false,
    };
    let is_suspect = |&column: &usize| {
        ["option", "choice", "distractor", "incorrect", "wrong"].iter().any(|word| keys[column].contains(word))
            || grid.filled(column).take(SAMPLE_ROWS).any(lists_several)
    };
    let is_among_others = |row: &Row, gold: &str| {
        let others: Vec<String> = unused.iter().map(|&column| text(row, column)).collect();
        let parts: Vec<&str> =
            others.iter().flat_map(|text| text.split(['|', ';', ',', '\n'])).map(str::trim).collect();
        parts.len() > 1 && (parts.contains(&gold) || others.iter().any(|text| text == gold))
    };
    let could_be_index = |(_, gold): &(&Row, String)| whole_number(gold).is_some_and(|index| index <= unused.len());
    let has_inline = |row: &&Row| INLINE_OPTIONS.is_match(row.cell(columns.question).text().unwrap_or_default());
    let families = families(unused.iter().map(|&column| (column, &*keys[column])));

    if let Some(column) = unused.iter().copied().find(is_suspect) {
        Some(format!("{} may hold them", named(&[column])))
    } else if let Some(members) = families.values().find(|members| members.len() > 1 && members[0].0 <= 1) {
        Some(format!("{} may hold them", named(&members.iter().map(|&(_, column)| column).collect::<Vec<_>>())))
    } else if mostly(&|_, gold| matches!(bare_label(gold).as_bytes(), [b'a'..=b'j'])) {
        Some("its answers are letters".into())
    } else if mostly(&is_among_others) || unused.len() > 1 && golds.iter().all(could_be_index) {
        Some(format!("{} may hold them", named(unused)))
    } else {
        (2 * rows.iter().filter(has_inline).count() > rows.len()).then(|| "its questions seem to list them".into())
    }
}
