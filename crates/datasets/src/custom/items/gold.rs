//! Which option a gold names. One way of reading must serve the whole column, and no other may give another result.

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

/// A gold column, with what its values may refer to.
pub struct GoldColumn<'a> {
    /// The names of 0, 1, 2 and so on, where the file gives them.
    pub classes: Option<Vec<String>>,
    /// The keys of the options' headings, where each has a column.
    pub headings: &'a [String],
}

/// The setting, as a user writes it.
pub fn setting(gold_format: GoldFormat) -> String {
    format!("`gold_as = {}`", serde_json::json!(gold_format))
}

impl GoldColumn<'_> {
    /// The way that the column is to be read. If none serves every row, the one that serves most.
    pub fn gold_format(&self, rows: &[ParsedRow], grid: &Grid) -> Result<GoldFormat> {
        let candidates: Vec<(&ParsedRow, [Option<usize>; 4])> = (rows.iter().filter(|parsed| !parsed.gold.is_empty()))
            .map(|parsed| (parsed, GOLD_FORMATS.map(|gold_format| self.unambiguous_index(parsed, gold_format))))
            .collect();
        let matched_rows =
            |gold_format: usize| candidates.iter().filter(|(_, read)| read[gold_format].is_some()).count();
        let fitting_formats: Vec<usize> =
            (0..GOLD_FORMATS.len()).filter(|&gold_format| matched_rows(gold_format) == candidates.len()).collect();
        if let Some(classes) = &self.classes {
            // Numbers such as 1 to 4 name the classes' places, and no more.
            let counts_from =
                |first: usize| classes.iter().zip(first..).all(|(name, index)| whole_number(name) == Some(index));
            let by_name =
                fitting_formats.first().filter(|&&gold_format| gold_format < 2 && !counts_from(0) && !counts_from(1));
            return Ok(by_name.map_or(GoldFormat::IndexFrom0, |&gold_format| GOLD_FORMATS[gold_format]));
        }
        let dispute = |one: usize, other: usize| {
            candidates.iter().find(|(_, read)| read[one].zip(read[other]).is_some_and(|(one, other)| one != other))
        };
        let refuse = |(parsed, read): &(&ParsedRow, [Option<usize>; 4]), gold_formats: &[usize]| {
            // Bad rows come first, since they may hold the evidence that is lacking.
            grid.check()?;
            let meaning = |&gold_format: &usize| {
                let text = &parsed.options.texts[read[gold_format]?];
                Some(format!("\"{}\" with {}", abbreviate(text), setting(GOLD_FORMATS[gold_format])))
            };
            let cause = match gold_formats {
                [2, 3] => "no row shows whether the answers count from 0 or from 1".into(),
                [0, 1, ..] => {
                    format!("the answer \"{}\" is both a label and another option's text", abbreviate(&parsed.gold))
                }
                _ => "each answer is both an index and an option's text".to_string(),
            };
            let meanings: Vec<String> = gold_formats.iter().filter_map(meaning).collect();
            let problem = format!("{cause}; here it means {}; set the one that is right", meanings.join(", or "));
            Err(grid.row_error(parsed.row_id, problem))
        };
        let is_both = |(parsed, read): &&(&ParsedRow, [Option<usize>; 4])| {
            read[0].zip(read[1]).is_some_and(|(label, text)| label != text) && whole_number(&parsed.gold).is_none()
        };
        if let Some(row) = candidates.iter().find(is_both) {
            return refuse(row, &[0, 1]);
        } else if let Some(row) =
            fitting_formats.iter().find_map(|&gold_format| dispute(fitting_formats[0], gold_format))
        {
            return refuse(row, &fitting_formats);
        }
        let first = |predicate: &dyn Fn(&ParsedRow) -> bool| {
            rows.iter().find(|parsed| predicate(parsed)).map(|parsed| parsed.row_id)
        };
        let zero = first(&|parsed| whole_number(&parsed.gold) == Some(0));
        let last = first(&|parsed| whole_number(&parsed.gold) == Some(parsed.options.slots()));
        let best = (0..GOLD_FORMATS.len()).min_by_key(|&gold_format| Reverse(matched_rows(gold_format))).unwrap_or(0);
        match zero.zip(last) {
            Some((zero, last)) if best >= 2 && fitting_formats.is_empty() => Err(mixed_base_error(zero, last, grid)),
            _ => Ok(GOLD_FORMATS[best]),
        }
    }

    /// A number that the row itself uses as a label is no index.
    fn unambiguous_index(&self, parsed: &ParsedRow, gold_format: GoldFormat) -> Option<usize> {
        let is_index = matches!(gold_format, GoldFormat::IndexFrom0 | GoldFormat::IndexFrom1);
        let index = self.index(parsed, gold_format)?;
        (!is_index || self.index(parsed, GoldFormat::Label).is_none()).then_some(index)
    }

    /// The place that the gold names, which may be an empty one.
    fn index(&self, ParsedRow { gold, options, .. }: &ParsedRow, gold_format: GoldFormat) -> Option<usize> {
        let name = match &self.classes {
            Some(classes) => classes.get(whole_number(gold)?)?,
            None => gold,
        };
        let index = match gold_format {
            GoldFormat::IndexFrom0 => whole_number(gold),
            GoldFormat::IndexFrom1 => whole_number(gold)?.checked_sub(1),
            GoldFormat::Label => self.by_label(name, options),
            GoldFormat::Text => by_text(name, options),
        };
        index.filter(|&index| index < options.slots())
    }

    /// `B`, `B) its text`, or the heading of its column.
    fn by_label(&self, gold: &str, options: &Options) -> Option<usize> {
        let labelled = |label: &str| {
            let is_it = |other: &str| {
                other.eq_ignore_ascii_case(label) || whole_number(label).is_some_and(|n| whole_number(other) == Some(n))
            };
            (0..options.texts.len())
                .find(|&index| is_it(bare_label(&options.label(index))))
                .filter(|_| !label.is_empty())
        };
        let with_text = || {
            let (letter, text) = lettered(gold)?;
            labelled(&domain::parse::answer::value::label(letter))
                .filter(|&index| normalised(&options.texts[index]) == normalised(text))
        };
        let heading = || {
            let key = Some(heading_key(gold))
                .filter(|key| key.len() > 2 && headings::split_suffix(key).is_some() && whole_number(key).is_none())?;
            self.headings.iter().position(|heading| *heading == key)
        };
        labelled(bare_label(gold)).or_else(with_text).or_else(heading)
    }

    /// The right option of a row that has a gold.
    pub fn read(&self, parsed: &ParsedRow, gold_format: GoldFormat) -> Result<usize, String> {
        let (gold, options) = (abbreviate(&parsed.gold), &parsed.options);
        let count = options.slots();
        let range = match (self.index(parsed, gold_format), gold_format) {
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

/// The same text; else, if only one option has it, the same in another case or the same number.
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
