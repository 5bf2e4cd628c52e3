//! Which option a gold names. One way of reading must serve the whole column, and no other may give another result.

use super::{
    brief,
    draft::Draft,
    grid::{Grid, Place},
    names::{self, key},
    options::{Options, lettered},
};
use domain::{Result, experiment::custom_dataset::GoldFormat};
use std::cmp::Reverse;

const WAYS: [GoldFormat; 4] = [GoldFormat::Label, GoldFormat::Text, GoldFormat::IndexFrom0, GoldFormat::IndexFrom1];

/// A gold column, with what its values may refer to.
pub struct Gold<'a> {
    /// The names of 0, 1, 2 and so on, where the file gives them.
    pub classes: Option<Vec<String>>,
    /// The keys of the options' headings, where each has a column.
    pub headings: &'a [String],
}

/// The setting, as a user writes it.
pub fn setting(way: GoldFormat) -> String {
    format!("`gold_as = {}`", serde_json::json!(way))
}

/// A label without what is put around it: `(B)`, `B.` and `Option B` are `B`.
pub fn bare(label: &str) -> &str {
    let after = |word: &str| {
        let rest = label.get(word.len()..).filter(|rest| rest.starts_with([' ', '_', ':']))?;
        label[..word.len()].eq_ignore_ascii_case(word).then_some(rest)
    };
    let label = ["option", "choice", "answer"].into_iter().find_map(after).unwrap_or(label);
    label.trim_start_matches([' ', '_', ':', '(', '[']).trim_end_matches([' ', ')', ']', '.', ':'])
}

/// A whole number, which pandas writes as `2.0` in a column with a gap.
pub fn whole(text: &str) -> Option<usize> {
    let (number, fraction) = text.split_once('.').unwrap_or((text, ""));
    number.parse().ok().filter(|_| ["", "0", "00"].contains(&fraction))
}

impl Gold<'_> {
    /// The way that the column is to be read. If none serves every row, the one that serves most.
    pub fn way(&self, drafts: &[Draft], grid: &Grid) -> Result<GoldFormat> {
        let readings: Vec<(&Draft, [Option<usize>; 4])> = (drafts.iter().filter(|draft| !draft.gold.is_empty()))
            .map(|draft| (draft, WAYS.map(|way| self.evidence(draft, way))))
            .collect();
        let served = |way: usize| readings.iter().filter(|(_, read)| read[way].is_some()).count();
        let whole_ways: Vec<usize> = (0..WAYS.len()).filter(|&way| served(way) == readings.len()).collect();
        if let Some(classes) = &self.classes {
            // Numbers such as 1 to 4 name the classes' places, and no more.
            let counts_from =
                |first: usize| classes.iter().zip(first..).all(|(name, place)| whole(name) == Some(place));
            let by_name = whole_ways.first().filter(|&&way| way < 2 && !counts_from(0) && !counts_from(1));
            return Ok(by_name.map_or(GoldFormat::IndexFrom0, |&way| WAYS[way]));
        }
        let dispute = |one: usize, other: usize| {
            readings.iter().find(|(_, read)| read[one].zip(read[other]).is_some_and(|(one, other)| one != other))
        };
        let refuse = |(draft, read): &(&Draft, [Option<usize>; 4]), ways: &[usize]| {
            // Bad rows come first, since they may hold the evidence that is lacking.
            grid.check()?;
            let meaning = |&way: &usize| {
                let text = &draft.options.texts[read[way]?];
                Some(format!("\"{}\" with {}", brief(text), setting(WAYS[way])))
            };
            let cause = match ways {
                [2, 3] => "no row shows whether the answers count from 0 or from 1".into(),
                [0, 1, ..] => {
                    format!("the answer \"{}\" is both a label and another option's text", brief(&draft.gold))
                }
                _ => "each answer is both an index and an option's text".to_string(),
            };
            let meanings: Vec<String> = ways.iter().filter_map(meaning).collect();
            let problem = format!("{cause}; here it means {}; set the one that is right", meanings.join(", or "));
            Err(grid.row_error(draft.place, problem))
        };
        let is_both = |(draft, read): &&(&Draft, [Option<usize>; 4])| {
            read[0].zip(read[1]).is_some_and(|(label, text)| label != text) && whole(&draft.gold).is_none()
        };
        if let Some(row) = readings.iter().find(is_both) {
            return refuse(row, &[0, 1]);
        } else if let Some(row) = whole_ways.iter().find_map(|&way| dispute(whole_ways[0], way)) {
            return refuse(row, &whole_ways);
        }
        let first =
            |is_such: &dyn Fn(&Draft) -> bool| drafts.iter().find(|draft| is_such(draft)).map(|draft| draft.place);
        let zero = first(&|draft| whole(&draft.gold) == Some(0));
        let last = first(&|draft| whole(&draft.gold) == Some(draft.options.places()));
        let best = (0..WAYS.len()).min_by_key(|&way| Reverse(served(way))).unwrap_or(0);
        match zero.zip(last) {
            Some((zero, last)) if best >= 2 && whole_ways.is_empty() => Err(both_bases(zero, last, grid)),
            _ => Ok(WAYS[best]),
        }
    }

    /// A number that the row itself uses as a label is no index.
    fn evidence(&self, draft: &Draft, way: GoldFormat) -> Option<usize> {
        let is_index = matches!(way, GoldFormat::IndexFrom0 | GoldFormat::IndexFrom1);
        let found = self.index(draft, way)?;
        (!is_index || self.index(draft, GoldFormat::Label).is_none()).then_some(found)
    }

    /// The place that the gold names, which may be an empty one.
    fn index(&self, Draft { gold, options, .. }: &Draft, way: GoldFormat) -> Option<usize> {
        let name = match &self.classes {
            Some(classes) => classes.get(whole(gold)?)?,
            None => gold,
        };
        let index = match way {
            GoldFormat::IndexFrom0 => whole(gold),
            GoldFormat::IndexFrom1 => whole(gold)?.checked_sub(1),
            GoldFormat::Label => self.by_label(name, options),
            GoldFormat::Text => by_text(name, options),
        };
        index.filter(|&index| index < options.places())
    }

    /// `B`, `B) its text`, or the heading of its column.
    fn by_label(&self, gold: &str, options: &Options) -> Option<usize> {
        let labelled = |label: &str| {
            let is_it =
                |own: &str| own.eq_ignore_ascii_case(label) || whole(label).is_some_and(|n| whole(own) == Some(n));
            (0..options.texts.len()).find(|&index| is_it(bare(&options.label(index)))).filter(|_| !label.is_empty())
        };
        let with_text = || {
            let (letter, text) = lettered(gold)?;
            labelled(&domain::parse::answer::value::label(letter))
                .filter(|&index| folded(&options.texts[index]) == folded(text))
        };
        let heading = || {
            let key =
                Some(key(gold)).filter(|key| key.len() > 2 && names::marked(key).is_some() && whole(key).is_none())?;
            self.headings.iter().position(|heading| *heading == key)
        };
        labelled(bare(gold)).or_else(with_text).or_else(heading)
    }

    /// The right option of a row that has a gold.
    pub fn read(&self, draft: &Draft, way: GoldFormat) -> Result<usize, String> {
        let (gold, options) = (brief(&draft.gold), &draft.options);
        let count = options.places();
        let range = match (self.index(draft, way), way) {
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

fn both_bases(zero: Place, last: Place, grid: &Grid) -> domain::Error {
    let (from_0, from_1) = (setting(GoldFormat::IndexFrom0), setting(GoldFormat::IndexFrom1));
    let problem = format!(
        "the answers count from 0 in {}, but from 1 in {}; set {from_0} or {from_1}, and mend the rows that disagree",
        grid.at(zero),
        grid.at(last)
    );
    grid.row_error(zero.max(last), problem)
}

/// The same text; else, if only one option has it, the same in another case or the same number.
fn by_text(gold: &str, options: &Options) -> Option<usize> {
    options.texts.iter().position(|text| text == gold).or_else(|| {
        let gold = folded(gold);
        let mut alike = (0..options.texts.len()).filter(|&index| folded(&options.texts[index]) == gold);
        let first = alike.next()?;
        alike.all(|other| options.texts[other] == options.texts[first]).then_some(first)
    })
}

fn folded(text: &str) -> String {
    if text.contains('.') && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-')) {
        return text.trim_end_matches('0').trim_end_matches('.').into();
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}
