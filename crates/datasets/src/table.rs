//! A table of delimited text, as a spreadsheet saves it: any separator, a title above the header, empty rows.

use domain::{Error, Result};
use std::{collections::BTreeMap, fmt::Display};

/// A last row of our own. A quotation mark that is never closed takes it in.
const END: &str = "\u{4}";

pub struct Row<'a> {
    origin: &'a str,
    /// As a spreadsheet numbers it.
    pub number: usize,
    /// By heading, in lower case and with `_` for a space.
    fields: BTreeMap<String, String>,
}

/// The rows below the first that has the heading `key` among others. `origin` names the text in errors.
pub fn rows<'a>(text: &str, origin: &'a str, key: &str) -> Result<Vec<Row<'a>>> {
    let text = format!("{}\n{END}", text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"));
    let heading = |text: &String| text.to_lowercase().replace([' ', '-'], "_");
    let is_header =
        |(_, fields): &(usize, Vec<String>)| fields.len() > 1 && fields.iter().any(|own| heading(own) == key);
    let split = |separator| {
        let mut records = records(&text, separator);
        let header = records.iter().position(is_header)?;
        Some((records.split_off(header + 1), records.pop()?))
    };
    let missing =
        || Error::Input(format!("{origin}: no row has the heading `{key}`; add that column, and save it as CSV"));
    let (mut records, (first, header)) =
        b",;\t|".iter().filter_map(|&own| split(own)).min_by_key(|(_, (row, _))| *row).ok_or_else(missing)?;
    if let Some((row, _)) = records.pop().filter(|(_, last)| *last != [END]) {
        return Err(Error::Input(format!("{origin}, row {row}: a quotation mark is never closed; close or remove it")));
    }
    let header: Vec<String> = header.iter().map(heading).collect();
    if let Some(twice) =
        (0..header.len()).find(|&index| !header[index].is_empty() && header[..index].contains(&header[index]))
    {
        return Err(Error::Input(format!(
            "{origin}, row {first}: two columns are called `{}`; remove one",
            header[twice]
        )));
    }
    let row = |(number, fields): (usize, Vec<String>)| {
        let is_long = fields.iter().skip(header.len()).any(|field| !field.is_empty());
        let row = Row { origin, number, fields: header.iter().cloned().zip(fields).collect() };
        if is_long {
            Err(row.fault("it has more fields than the header; quote any text that holds the separator"))
        } else {
            Ok(row)
        }
    };
    records.into_iter().filter(|(_, fields)| fields.iter().any(|field| !field.is_empty())).map(row).collect()
}

/// Each with its number. The reader passes over empty lines, which are rows to a spreadsheet.
fn records(text: &str, separator: u8) -> Vec<(usize, Vec<String>)> {
    let mut reader = csv::ReaderBuilder::new();
    let reader =
        reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All).from_reader(text.as_bytes());
    let mut number = 0;
    let numbered = |record: csv::StringRecord| {
        let rest = record.position().and_then(|at| text.get(at.byte() as usize..)).unwrap_or_default();
        number += 1 + rest.bytes().take_while(|&byte| byte == b'\n').count();
        (number, record.iter().map(String::from).collect())
    };
    // Text in memory can be neither unreadable nor other than UTF-8.
    reader.into_records().flatten().map(numbered).collect()
}

impl Row<'_> {
    /// `None` if it is empty, or there is no such column.
    pub fn text(&self, heading: &str) -> Option<&str> {
        self.fields.get(heading).map(String::as_str).filter(|text| !text.is_empty())
    }

    /// With a decimal point or a decimal comma.
    pub fn number(&self, heading: &str) -> Result<Option<f64>> {
        let read = |text: &str| {
            let number =
                text.replace(',', ".").replace('−', "-").parse().ok().filter(|number: &f64| number.is_finite());
            number.ok_or_else(|| self.fault(format!("`{heading}` is \"{text}\"; give a number")))
        };
        self.text(heading).map(read).transpose()
    }

    pub fn fault(&self, problem: impl Display) -> Error {
        Error::Input(format!("{}, row {}: {problem}", self.origin, self.number))
    }
}

#[cfg(test)]
mod tests {
    fn read(text: &str) -> Result<Vec<(usize, String, Option<f64>)>, String> {
        let row =
            |row: &super::Row| Ok((row.number, row.text("the_item").unwrap_or_default().into(), row.number("score")?));
        super::rows(text, "t.csv", "score")
            .and_then(|rows| rows.iter().map(row).collect())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_table_is_read_however_it_was_saved() {
        for (text, [first, second]) in [
            ("the_item,score\n\"a,\nb\",0.5\nc,\n", [2, 3]),
            ("\u{feff}My scores;;\n\nThe item; Score ;\n\"a,\nb\";0,5;\n;;\n c\n", [4, 6]),
            ("SCORE\tthe-item\n5e-1\t\"a,\nb\"\n\n\tc", [2, 4]),
        ] {
            assert_eq!(read(text), Ok(vec![(first, "a,\nb".into(), Some(0.5)), (second, "c".into(), None)]), "{text}");
        }
    }

    #[test]
    fn a_fault_gives_its_row() {
        for (text, expected) in [
            ("a,b\n1,2", "t.csv: no row has the heading `score`"),
            ("score,Score\n1,2", "t.csv, row 1: two columns"),
            ("a,score\n1,2\n1,0,5", "t.csv, row 3: it has more fields"),
            ("a,score\r\n1,2\r\n\"x,3\r\n1,4", "t.csv, row 3: a quotation mark is never closed"),
            ("a,score\n1,NaN", "t.csv, row 2: `score` is \"NaN\""),
        ] {
            assert!(read(text).unwrap_err().starts_with(expected), "{text}");
        }
    }
}
