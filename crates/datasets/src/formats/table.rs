//! Parses delimited text as spreadsheets save it, with any common separator, a title above the header, or empty rows.

use domain::{Error, Result};
use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    fmt::Display,
    sync::Arc,
};

pub(crate) const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
pub(crate) const TOO_MANY_FIELDS: &str = "it has more fields than the header; quote any text that holds the separator";
/// The most fields that a row may have. It is the number of columns in an Excel sheet.
const MAX_FIELDS: usize = 16_384;

/// A row below the header, whose fields are looked up by heading.
pub struct Row<'a> {
    origin: &'a str,
    /// The row's number as a spreadsheet shows it, from 1.
    pub number: usize,
    /// Each column's index, by its heading in lower case and with `_` for a space or a hyphen.
    columns: Arc<HashMap<String, usize>>,
    fields: Vec<String>,
}

/// Returns the rows below the header. The header is the first row that has several fields, one of which is `key`.
/// `origin` names the file in errors.
pub fn rows<'a>(text: &str, origin: &'a str, key: &str) -> Result<Vec<Row<'a>>> {
    let text = super::text::normalise_newlines(text.trim_start_matches('\u{feff}'));
    let heading = |text: &Cow<str>| text.to_lowercase().replace([' ', '-'], "_");
    let row_error = |row: usize, problem: &str| Error::Input(format!("{origin}, row {row}: {problem}"));
    let split = |separator| {
        let mut records = records(&text, separator);
        let (first, header) = records.find_map(|(number, fields)| {
            let header: Vec<String> = fields.ok()?.iter().map(heading).collect();
            (header.len() > 1 && header.iter().any(|heading| heading == key)).then_some((number, header))
        })?;
        Some((first, header, records))
    };
    let missing =
        || Error::Input(format!("{origin}: no row has the heading `{key}`; add that column, and save it as CSV"));
    let (first, header, records) =
        SEPARATORS.into_iter().filter_map(split).min_by_key(|(first, ..)| *first).ok_or_else(missing)?;
    check_distinct(&header).map_err(|problem| row_error(first, &problem))?;
    let (width, columns) = (header.len(), Arc::new(header.into_iter().zip(0..).collect()));
    let row = |(number, fields): Record| {
        let fields = fields.map_err(|problem| row_error(number, problem))?;
        if fields.iter().skip(width).any(|field| !field.is_empty()) {
            return Err(row_error(number, TOO_MANY_FIELDS));
        }
        Ok(Row {
            origin,
            number,
            columns: Arc::clone(&columns),
            fields: fields.into_iter().map(String::from).collect(),
        })
    };
    records.map(row).collect()
}

/// Fails if a heading appears twice, ignoring case.
pub(crate) fn check_distinct(headings: &[String]) -> Result<(), String> {
    let mut seen = HashSet::new();
    let twice = headings.iter().find(|heading| !heading.is_empty() && !seen.insert(heading.to_lowercase()));
    twice.map_or(Ok(()), |twice| Err(format!("two columns are called `{twice}`; remove or rename one")))
}

/// A row's number, as a spreadsheet gives it, and its trimmed fields.
pub(crate) type Record<'a> = (usize, Result<Vec<Cow<'a, str>>, &'static str>);

/// Splits text into its non-empty rows, and stops after the first row that cannot be parsed. Lines must end in `\n`.
///
/// We do not use the `csv` crate, because it silently misreads three cases. It keeps the quotation marks of a quoted
/// field that follows a space, drops those in `"Yes" or no`, and joins all the rows between two stray marks.
pub(crate) fn records(mut rest: &str, separator: char) -> impl Iterator<Item = Record<'_>> {
    let next = move || (!rest.is_empty()).then(|| record(&mut rest, separator).inspect_err(|_| rest = ""));
    let is_empty = |fields: &Vec<Cow<str>>| fields.iter().all(|field| field.is_empty());
    (1..).zip(std::iter::from_fn(next)).filter(move |(_, fields)| !fields.as_ref().is_ok_and(is_empty))
}

/// Counts the rows that are neither empty nor a copy of `header`. Also returns the remaining text, from the first row
/// that is incomplete or cannot be parsed.
pub(crate) fn count_records<'a>(mut rest: &'a str, separator: char, header: &[String]) -> (usize, &'a str) {
    let (mut count, mut after) = (0, rest);
    while let Some(Ok(fields)) = (!rest.is_empty()).then(|| record(&mut after, separator)) {
        let is_header =
            fields.len() >= header.len() && header.iter().zip(&fields).all(|(heading, field)| heading == field);
        count += usize::from(!is_header && fields.iter().any(|field| !field.is_empty()));
        rest = after;
    }
    (count, rest)
}

fn record<'a>(rest: &mut &'a str, separator: char) -> Result<Vec<Cow<'a, str>>, &'static str> {
    let mut fields = Vec::new();
    while fields.len() < MAX_FIELDS {
        let (field, after) = field(rest, separator)?;
        fields.push(field);
        let mut after = after.chars();
        let is_last = after.next() != Some(separator);
        *rest = after.as_str();
        if is_last {
            return Ok(fields);
        }
    }
    Err("it has more fields than a spreadsheet can hold; check the separator and the line endings")
}

/// Returns the first field, and the rest of the text from the separator or line ending that follows it.
fn field(text: &str, separator: char) -> Result<(Cow<'_, str>, &str), &'static str> {
    const UNCLOSED: &str = "a quotation mark is never closed; close or remove it";
    let is_end = |c: char| c == separator || c == '\n';
    let is_padding = |c: char| !is_end(c) && (c.is_whitespace() || c == '\u{feff}');
    let text = text.trim_start_matches(is_padding);
    if let Some(inside) = text.strip_prefix('"') {
        let mut close = inside.find('"').ok_or(UNCLOSED)?;
        while inside[close + 1..].starts_with('"') {
            close += 2 + inside[close + 2..].find('"').ok_or(UNCLOSED)?;
        }
        let (quoted, after) = (&inside[..close], inside[close + 1..].trim_start_matches(is_padding));
        if after.is_empty() || after.starts_with(is_end) {
            let quoted = quoted.trim();
            return Ok((if quoted.contains('"') { quoted.replace("\"\"", "\"").into() } else { quoted.into() }, after));
        } else if quoted.contains('\n') {
            return Err(UNCLOSED);
        } else if quoted.ends_with('\\') || quoted.contains(separator) {
            return Err("a quoted field has a quotation mark inside it; write that mark twice, as \"\"");
        }
    }
    let (field, after) = text.split_at(text.find(is_end).unwrap_or(text.len()));
    Ok((field.trim_end().into(), after))
}

impl Row<'_> {
    /// The field under this heading. `None` if the field is empty or the column does not exist.
    pub fn text(&self, heading: &str) -> Option<&str> {
        self.fields.get(*self.columns.get(heading)?).map(String::as_str).filter(|text| !text.is_empty())
    }

    /// The field as a number, written with a decimal point or a decimal comma.
    pub fn number(&self, heading: &str) -> Result<Option<f64>> {
        let read = |text: &str| {
            let number =
                text.replace(',', ".").replace('−', "-").parse().ok().filter(|number: &f64| number.is_finite());
            number.ok_or_else(|| self.error(format!("`{heading}` is \"{text}\"; give a number")))
        };
        self.text(heading).map(read).transpose()
    }

    /// An error that names this row and its file.
    pub fn error(&self, problem: impl Display) -> Error {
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
    fn quotation_marks_are_kept_unless_they_enclose_the_field() {
        for (field, expected) in
            [(r#" "a, ""b""" "#, r#"a, "b""#), (r#""Yes" or no"#, r#""Yes" or no"#), (r#"5" nail"#, r#"5" nail"#)]
        {
            assert_eq!(read(&format!("score,the_item\n,{field}")), Ok(vec![(2, expected.into(), None)]));
        }
    }

    #[test]
    fn an_error_names_its_row() {
        for (text, expected) in [
            ("a,b\n1,2", "t.csv: no row has the heading `score`"),
            ("score,Score\n1,2", "t.csv, row 1: two columns"),
            ("a,score\n1,2\n1,0,5", "t.csv, row 3: it has more fields"),
            ("a,score\r\n1,2\r\n\"x,3\r\n1,4", "t.csv, row 3: a quotation mark is never closed"),
            ("a,score\n\"x,3\n\"y\",4", "t.csv, row 2: a quotation mark is never closed"),
            ("a,score\n\"x \\\"y\\\"\",4", "t.csv, row 2: a quoted field has a quotation mark inside"),
            ("a,score\n1,NaN", "t.csv, row 2: `score` is \"NaN\""),
        ] {
            assert!(read(text).unwrap_err().starts_with(expected), "{text}");
        }
    }
}
