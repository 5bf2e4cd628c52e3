//! Streams the rows of a file of JSON, JSON Lines, delimited text or Parquet, each as a JSON value.

use super::{mapping::Mapping, path};
use crate::transcripts::error::import_error;
use crate::{
    formats::{
        lines::{Lines, open_decoded},
        table::{self, SEPARATORS, TOO_MANY_FIELDS},
    },
    transcripts::{
        helpers::{files::open, json, json_members},
        importers::jsonl::text_of,
        limits,
        spool::WRITING,
    },
};
use domain::{Result, error::Context};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::{
    io::{self, Read},
    ops::ControlFlow,
    path::Path,
};

/// The extensions of the files that are read from a folder.
pub const EXTENSIONS: [&str; 6] = ["json", "jsonl", "ndjson", "csv", "tsv", "parquet"];

/// A table's header is looked for in this many rows, since a title may stand above it.
const HEADER_ROWS: usize = 20;

pub struct Row {
    /// The line or the row, counting from 1 as an editor or a spreadsheet does.
    pub number: usize,
    /// Such as "line 3".
    pub place: String,
    pub value: Value,
}

/// Takes each row, and says whether it wants the next.
pub type Visitor<'a> = &'a mut (dyn FnMut(Row) -> Result<ControlFlow<()>> + Send);

/// `mapping` helps to tell a table's header from a title, and a row from an object that only wraps the rows.
pub fn for_each_row(file: &Path, mapping: &Mapping, scratch: &Path, visit: Visitor) -> Result<()> {
    let at_file = |problem: String| import_error(file.display(), problem);
    let (unreadable, size) =
        (format!("cannot read {}", file.display()), open(file)?.metadata().map_or(0, |metadata| metadata.len()));
    limits::check_size("the file", size, limits::MAX_FILE_BYTES).map_err(at_file)?;
    let mut start = Vec::new();
    open_decoded(file, None).and_then(|text| text.take(4096).read_to_end(&mut start)).or_input(&unreadable)?;
    let is_named =
        |known: &[&str]| file.extension().is_some_and(|given| known.iter().any(|one| given.eq_ignore_ascii_case(one)));
    let is_table = is_named(&["csv", "tsv"]);
    match start.trim_ascii_start() {
        [] => Err(at_file("it is empty; check that it was saved".into())),
        [b'P', b'A', b'R', b'1', ..] => {
            let mut number = 0;
            crate::custom::for_each_parquet_row(file, &mut |value| {
                number += 1;
                visit(Row { number, place: format!("row {number}"), value })
            })
        }
        [b'P', b'K', 3, 4, ..] | [0x1f, 0x8b, ..] => {
            Err(at_file("it is a workbook or an archive; save it as CSV, or unpack it".into()))
        }
        [b'[', ..] if !is_table => json_list(file, scratch, visit),
        [b'{', ..] if !is_table => json_objects(file, mapping, visit),
        _ if is_named(&["json", "jsonl", "ndjson"]) => {
            Err(at_file("it does not begin with `{` or `[`; remove any comment or code fence before the JSON".into()))
        }
        _ => {
            limits::check_size("a table", size, limits::MAX_ROW_BYTES).map_err(at_file)?;
            delimited(&crate::read_text(file)?, file, mapping, visit)
        }
    }
}

fn visit_all(rows: impl Iterator<Item = Result<(usize, Value)>>, visit: Visitor) -> Result<()> {
    for row in rows {
        let (number, value) = row?;
        if visit(Row { number, place: format!("row {number}"), value })?.is_break() {
            break;
        }
    }
    Ok(())
}

/// A list of rows or, if its members are messages, one conversation.
fn json_list(file: &Path, scratch: &Path, visit: Visitor) -> Result<()> {
    // The members are found by their bytes, so the text is first decoded into a file of its own.
    let mut decoded = tempfile::tempfile_in(scratch).or_failure(WRITING)?;
    let size = open_decoded(file, None).and_then(|mut text| io::copy(&mut text, &mut decoded)).or_failure(WRITING)?;
    let members = json_members::find(&decoded, 0..size).map_err(|problem| import_error(file.display(), problem))?;
    let row = |(number, member): (usize, &json_members::Member)| {
        let value = json::parse_span(&decoded, &member.value);
        value
            .map(|value: Value| (number, value))
            .map_err(|problem| import_error(format_args!("{}, row {number}", file.display()), problem))
    };
    let first = (1..).zip(&members).next().map(row).transpose()?;
    if first.is_some_and(|(_, first)| first["role"].is_string() && first.get("content").is_some()) {
        let messages: Value =
            json::parse_span(&decoded, &(0..size)).map_err(|problem| import_error(file.display(), problem))?;
        return visit_all([Ok((1, json!({ "messages": messages })))].into_iter(), visit);
    }
    visit_all((1..).zip(&members).map(row), visit)
}

/// An object on each line, or one object that spans the file.
fn json_objects(file: &Path, mapping: &Mapping, visit: Visitor) -> Result<()> {
    let unreadable = format!("cannot read {}", file.display());
    let encoding = limits::check_lines(file).map_err(|problem| import_error(file.display(), problem))?;
    let (mut lines, mut is_first) = (Lines::open(file, encoding, limits::MAX_ROW_BYTES).or_input(&unreadable)?, true);
    let is_json = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    for number in 1.. {
        let Some(bytes) = lines.next_line().or_input(&unreadable)? else { break };
        let at_line = |problem: String| import_error(format_args!("{}, line {number}", file.display()), problem);
        let Some(text) = text_of(bytes, encoding.is_some()).map_err(at_line)? else { continue };
        let spans_file =
            is_first && (is_json || text.trim() == "{") && json::parse_row::<IgnoredAny>(text.as_bytes()).is_err();
        let mut value: Value = match spans_file {
            true => whole_file(file)?,
            false => json::parse_row(text.as_bytes()).map_err(at_line)?,
        };
        if let Some(rows) = (is_first && is_json).then(|| wrapped_rows(&mut value, mapping)).flatten() {
            return visit_all((1..).zip(rows).map(Ok), visit);
        }
        if visit(Row { number, place: format!("line {number}"), value })?.is_break() || spans_file {
            break;
        }
        is_first = false;
    }
    Ok(())
}

fn whole_file(file: &Path) -> Result<Value> {
    let at_file = |problem: String| import_error(file.display(), problem);
    limits::check_size("its one object", file.metadata().map_or(0, |metadata| metadata.len()), limits::MAX_ROW_BYTES)
        .map_err(at_file)?;
    json::parse_row(crate::read_text(file)?.as_bytes()).map_err(at_file)
}

/// The rows in an object such as `{"config": …, "results": […]}`, if the mapping fits those and not the object.
fn wrapped_rows(object: &mut Value, mapping: &Mapping) -> Option<Vec<Value>> {
    let fit = |row: &Value| mapping.paths().filter(|path| path::find(row, path).is_some()).count();
    let own = fit(object);
    let lists = object.as_object_mut()?.values_mut().filter_map(Value::as_array_mut);
    let best =
        lists.filter(|list| list.first().is_some_and(|first| fit(first) > own)).max_by_key(|list| fit(&list[0]))?;
    Some(std::mem::take(best))
}

fn delimited(text: &str, file: &Path, mapping: &Mapping, visit: Visitor) -> Result<()> {
    let at_row = |number: usize, problem: &str| import_error(format_args!("{}, row {number}", file.display()), problem);
    // The header is the row that has the most of the mapping's fields, and then the most fields. Of equals, the first.
    let candidates = SEPARATORS.into_iter().flat_map(|separator| {
        let rows = table::records(text, separator).take(HEADER_ROWS);
        rows.filter_map(move |(number, fields)| {
            Some((separator, number, Vec::from_iter(fields.ok()?.into_iter().map(String::from))))
        })
    });
    let rank = |(_, number, headings): &(char, usize, Vec<String>)| {
        let row = Value::Object(headings.iter().map(|heading| (heading.clone(), Value::Null)).collect());
        let is_headed =
            |path: &&str| path::find(&row, path).or_else(|| path::find(&row, path.split('.').next()?)).is_some();
        let named = headings.iter().filter(|heading| (1..=80).contains(&heading.len())).count();
        (mapping.paths().filter(is_headed).count(), named, std::cmp::Reverse(*number))
    };
    let (separator, first, headings) =
        candidates.max_by_key(rank).ok_or_else(|| at_row(1, "it is not a table; save it as CSV"))?;
    table::check_distinct(&headings).map_err(|problem| at_row(first, &problem))?;

    let row = |(number, fields): table::Record| {
        let fields = fields.map_err(|problem| at_row(number, problem))?;
        if fields.iter().skip(headings.len()).any(|field| !field.is_empty()) {
            return Err(at_row(number, TOO_MANY_FIELDS));
        }
        let cell = |index: usize| {
            fields.get(index).filter(|field| !field.is_empty()).map_or(Value::Null, |field| json!(field))
        };
        let cells = headings.iter().enumerate().filter(|(_, heading)| !heading.is_empty());
        Ok((number, Value::Object(cells.map(|(index, heading)| (heading.clone(), cell(index))).collect())))
    };
    // A table that was copied from Markdown ends with a code fence.
    let is_below = |(number, fields): &table::Record| {
        *number > first && !fields.as_ref().is_ok_and(|fields| *fields == headings || *fields == ["```"][..])
    };
    visit_all(table::records(text, separator).filter(is_below).map(row), visit)
}
