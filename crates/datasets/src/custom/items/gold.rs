//! Works out which option a gold value names: by label, by text, or by index from 0 or 1.
//!
//! One format must fit the whole column. If another format also fits but gives different answers, the user must choose.

use super::{
    labels::{bare_label, whole_number},
    options::{Options, lettered},
    row::ParsedRow,
};
use crate::custom::{
    grid::{Grid, RowId},
    headings::{self, heading_key},
    messages::abbreviate,
};
use domain::{Result, experiment::custom_dataset::GoldFormat};
use std::cmp::Reverse;

const GOLD_FORMATS: [GoldFormat; 4] =
    [GoldFormat::Label, GoldFormat::Text, GoldFormat::IndexFrom0, GoldFormat::IndexFrom1];

/// What is needed, beyond a row itself, to interpret the values of the gold column.
pub struct GoldColumn<'a> {
    /// The class names that 0, 1, 2 and so on stand for, if the file has them.
    pub classes: Option<Vec<String>>,
    /// The normalised headings of the options, if each option has its own column.
    pub headings: &'a [String],
}

/// The `gold_as` setting for this format, as a user would write it.
pub fn setting(format: GoldFormat) -> String {
    format!("`gold_as = {}`", serde_json::json!(format))
}

impl GoldColumn<'_> {
    /// Detects how the gold column names options: by label, text or index. If no format fits every row, returns the one
    /// that fits the most rows.
    pub fn detect_format(&self, rows: &[ParsedRow], grid: &Grid) -> Result<GoldFormat> {
        // For each row, the option that its gold names in each format. Below, a format is an index into `GOLD_FORMATS`.
        let candidates: Vec<(&ParsedRow, [Option<usize>; 4])> = (rows.iter().filter(|row| !row.gold.is_empty()))
            .map(|row| (row, GOLD_FORMATS.map(|format| self.unambiguous_index(row, format))))
            .collect();
        let matched_rows = |format: usize| candidates.iter().filter(|(_, indexes)| indexes[format].is_some()).count();
        let fitting_formats: Vec<usize> =
            (0..GOLD_FORMATS.len()).filter(|&format| matched_rows(format) == candidates.len()).collect();
        if let Some(classes) = &self.classes {
            // Class names that count up from 0 or 1 only number the classes, so they are not labels or option texts.
            let counts_from =
                |first: usize| classes.iter().zip(first..).all(|(name, index)| whole_number(name) == Some(index));
            let by_name = fitting_formats.first().filter(|&&format| format < 2 && !counts_from(0) && !counts_from(1));
            return Ok(by_name.map_or(GoldFormat::IndexFrom0, |&format| GOLD_FORMATS[format]));
        }
        let dispute = |one: usize, other: usize| {
            candidates
                .iter()
                .find(|(_, indexes)| indexes[one].zip(indexes[other]).is_some_and(|(one, other)| one != other))
        };
        let refuse = |(row, indexes): &(&ParsedRow, [Option<usize>; 4]), formats: &[usize]| {
            // Report bad rows first, because fixing them may resolve the ambiguity.
            grid.check()?;
            let meaning = |&format: &usize| {
                let text = &row.options.texts[indexes[format]?];
                Some(format!("\"{}\" with {}", abbreviate(text), setting(GOLD_FORMATS[format])))
            };
            let cause = match formats {
                [2, 3] => "no row shows whether the answers count from 0 or from 1".into(),
                [0, 1, ..] => {
                    format!("the answer \"{}\" is both a label and another option's text", abbreviate(&row.gold))
                }
                _ => "each answer is both an index and an option's text".to_string(),
            };
            let meanings: Vec<String> = formats.iter().filter_map(meaning).collect();
            let problem = format!("{cause}; here it means {}; set the one that is right", meanings.join(", or "));
            Err(grid.row_error(row.row_id, problem))
        };
        let is_both = |(row, indexes): &&(&ParsedRow, [Option<usize>; 4])| {
            indexes[0].zip(indexes[1]).is_some_and(|(label, text)| label != text) && whole_number(&row.gold).is_none()
        };
        if let Some(candidate) = candidates.iter().find(is_both) {
            return refuse(candidate, &[0, 1]);
        } else if let Some(candidate) = fitting_formats.iter().find_map(|&format| dispute(fitting_formats[0], format)) {
            return refuse(candidate, &fitting_formats);
        }
        let first =
            |predicate: &dyn Fn(&ParsedRow) -> bool| rows.iter().find(|row| predicate(row)).map(|row| row.row_id);
        let zero = first(&|row| whole_number(&row.gold) == Some(0));
        let last = first(&|row| whole_number(&row.gold) == Some(row.options.slots()));
        let best = (0..GOLD_FORMATS.len()).min_by_key(|&format| Reverse(matched_rows(format))).unwrap_or(0);
        match zero.zip(last) {
            Some((zero, last)) if best >= 2 && fitting_formats.is_empty() => Err(mixed_base_error(zero, last, grid)),
            _ => Ok(GOLD_FORMATS[best]),
        }
    }

    /// Like [`Self::index`], but a number that the row uses as an option's label does not count as an index.
    fn unambiguous_index(&self, row: &ParsedRow, format: GoldFormat) -> Option<usize> {
        let is_index = matches!(format, GoldFormat::IndexFrom0 | GoldFormat::IndexFrom1);
        let index = self.index(row, format)?;
        (!is_index || self.index(row, GoldFormat::Label).is_none()).then_some(index)
    }

    /// The position that the gold value names in this format. The option there may be empty.
    fn index(&self, ParsedRow { gold, options, .. }: &ParsedRow, format: GoldFormat) -> Option<usize> {
        let name = match &self.classes {
            Some(classes) => classes.get(whole_number(gold)?)?,
            None => gold,
        };
        let index = match format {
            GoldFormat::IndexFrom0 => whole_number(gold),
            GoldFormat::IndexFrom1 => whole_number(gold)?.checked_sub(1),
            GoldFormat::Label => self.by_label(name, options),
            GoldFormat::Text => by_text(name, options),
        };
        index.filter(|&index| index < options.slots())
    }

    /// Matches a gold value such as `B`, `B) its text`, or the heading of the option's column.
    fn by_label(&self, gold: &str, options: &Options) -> Option<usize> {
        let labelled = |label: &str| {
            let is_match = |other: &str| {
                other.eq_ignore_ascii_case(label) || whole_number(label).is_some_and(|n| whole_number(other) == Some(n))
            };
            (0..options.texts.len())
                .find(|&index| is_match(bare_label(&options.label(index))))
                .filter(|_| !label.is_empty())
        };
        let with_text = || {
            let (letter, text) = lettered(gold)?;
            labelled(&domain::parse::answer::label(letter))
                .filter(|&index| normalised(&options.texts[index]) == normalised(text))
        };
        let heading = || {
            let key = Some(heading_key(gold))
                .filter(|key| key.len() > 2 && headings::split_suffix(key).is_some() && whole_number(key).is_none())?;
            self.headings.iter().position(|heading| *heading == key)
        };
        labelled(bare_label(gold)).or_else(with_text).or_else(heading)
    }

    /// The index of the right option in a row that has a gold value, or an error that says why it names none.
    pub fn right_option(&self, row: &ParsedRow, format: GoldFormat) -> Result<usize, String> {
        let (gold, options) = (abbreviate(&row.gold), &row.options);
        let count = options.slots();
        let range = match (self.index(row, format), format) {
            (Some(index), _) if !options.texts[index].is_empty() => return Ok(index),
            (Some(_), _) => return Err(format!("the answer is \"{gold}\", but that option is empty; fill it in")),
            (None, GoldFormat::Text) => {
                return Err(format!("the answer is \"{gold}\", which is not the text of one of this row's options"));
            }
            (None, GoldFormat::Label) => format!("{} to {}", options.label(0), options.label(count - 1)),
            (None, GoldFormat::IndexFrom0) => format!("0 to {}", count - 1),
            (None, GoldFormat::IndexFrom1) => format!("1 to {count}"),
        };
        Err(format!("the answer is \"{gold}\", but this row has {count} options ({range})"))
    }
}

fn mixed_base_error(zero: RowId, last: RowId, grid: &Grid) -> domain::Error {
    let (from_0, from_1) = (setting(GoldFormat::IndexFrom0), setting(GoldFormat::IndexFrom1));
    let problem = format!(
        "the answers count from 0 in {}, but from 1 in {}; set {from_0} or {from_1}, and mend the rows that disagree",
        grid.describe_row(zero),
        grid.describe_row(last)
    );
    grid.row_error(zero.max(last), problem)
}

/// Finds the option with exactly this text. Failing that, it ignores case, spacing and trailing decimal zeros, provided
/// that only one option then matches.
fn by_text(gold: &str, options: &Options) -> Option<usize> {
    options.texts.iter().position(|text| text == gold).or_else(|| {
        let gold = normalised(gold);
        let mut alike = (0..options.texts.len()).filter(|&index| normalised(&options.texts[index]) == gold);
        let first = alike.next()?;
        alike.all(|other| options.texts[other] == options.texts[first]).then_some(first)
    })
}

fn normalised(text: &str) -> String {
    if text.contains('.') && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-')) {
        return text.trim_end_matches('0').trim_end_matches('.').into();
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}
