//! Reads Parquet, including the class names that Hugging Face stores in its metadata.

use crate::{
    custom::{
        grid::{Grid, cell::Cell},
        limits::{self, MAX_CELLS, MAX_DEPTH, MAX_ROWS, MAX_UNPACKED_BYTES},
        messages::{damaged, unreadable},
    },
    formats::table,
};
use domain::{Error, Result};
use parquet::{
    column::reader::ColumnReader,
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData},
        reader::{FileReader, SerializedFileReader},
    },
    record::Field,
};
use serde_json::Value;
use std::{fs::File, ops::ControlFlow, path::Path};

pub fn read(path: &Path, grid: &mut Grid) -> Result<()> {
    let name = grid.file_name().to_string();
    let file = File::open(path).map_err(|error| unreadable(&name, error))?;
    let reader = SerializedFileReader::new(file).map_err(|error| damaged(&name, error))?;
    let metadata = reader.metadata();
    check_size(metadata).map_err(|problem| grid.file_error(problem))?;
    if listed_bytes(&reader).map_err(|error| damaged(&name, error))? > MAX_UNPACKED_BYTES {
        return Err(grid.file_error(limits::too_large_unpacked()));
    }
    let fields = metadata.file_metadata().schema().get_fields();
    let headings: Vec<String> = fields.iter().map(|field| field.name().trim().into()).collect();
    let columns = headings.iter().map(|heading| grid.column(heading)).collect::<Result<Vec<_>>>()?;
    table::check_distinct(&headings).map_err(|problem| grid.file_error(problem))?;
    let features = features(metadata).unwrap_or_default();
    let classes = fields.iter().zip(&columns).filter_map(|(field, &column)| {
        let feature = Some(&features[field.name()]).filter(|feature| feature["_type"] == "ClassLabel")?;
        Some((column, serde_json::from_value(feature["names"].clone()).ok()?))
    });
    let classes = classes.collect();
    if !grid.rows.is_empty() && grid.classes != classes {
        return Err(grid.file_error("its class names differ from those of the first file; read each by itself"));
    }
    grid.classes = classes;
    let mut count = 0;
    for row in reader.get_row_iter(None).map_err(|error| damaged(&name, error))? {
        let row = row.map_err(|error| damaged(&name, error))?;
        count += 1;
        grid.push(count, columns.iter().copied().zip(row.get_column_iter().map(|(_, field)| cell(field))))?;
    }
    let stated = metadata.file_metadata().num_rows();
    if stated == count as i64 { Ok(()) } else { Err(damaged(&name, format!("it has {count} of its {stated} rows"))) }
}

/// Calls `visit` with each row as a JSON object, until it says to stop. The limits on the file's size apply here too.
pub fn for_each_row(path: &Path, visit: &mut dyn FnMut(Value) -> Result<ControlFlow<()>>) -> Result<()> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| unreadable(&name, error))?;
    let reader = SerializedFileReader::new(file).map_err(|error| damaged(&name, error))?;
    check_size(reader.metadata()).map_err(|problem| Error::Input(format!("{name}: {problem}")))?;
    if listed_bytes(&reader).map_err(|error| damaged(&name, error))? > MAX_UNPACKED_BYTES {
        return Err(Error::Input(format!("{name}: {}", limits::too_large_unpacked())));
    }
    for row in reader.get_row_iter(None).map_err(|error| damaged(&name, error))? {
        if visit(row_to_json(&row.map_err(|error| damaged(&name, error))?))?.is_break() {
            break;
        }
    }
    Ok(())
}

/// Checks the limits against the sizes that the file declares, before anything is unpacked.
fn check_size(metadata: &ParquetMetaData) -> Result<(), String> {
    let total = |size: fn(&ColumnChunkMetaData) -> i64| {
        let chunks = metadata.row_groups().iter().flat_map(|group| group.columns());
        chunks.fold(0u64, |total, chunk| total.saturating_add(size(chunk).unsigned_abs()))
    };
    let columns = metadata.file_metadata().schema_descr().columns();
    if metadata.file_metadata().num_rows() > MAX_ROWS as i64 {
        Err(limits::exceeded(MAX_ROWS, "rows"))
    } else if total(ColumnChunkMetaData::uncompressed_size) > MAX_UNPACKED_BYTES {
        Err(limits::too_large_unpacked())
    } else if total(ColumnChunkMetaData::num_values) > MAX_CELLS as u64 {
        Err(limits::exceeded(MAX_CELLS, "values"))
    } else if columns.iter().any(|column| column.path().parts().len() > MAX_DEPTH) {
        Err(limits::too_deep())
    } else {
        Ok(())
    }
}

/// The total bytes of text in the file's list columns. This is checked first because the library builds a whole row at
/// once, and copies a repeated string for every member of a list.
fn listed_bytes(reader: &impl FileReader) -> parquet::errors::Result<u64> {
    let mut bytes = 0;
    for group in 0..reader.num_row_groups() {
        let group = reader.get_row_group(group)?;
        let chunks = group.metadata().columns().iter().enumerate();
        for (index, _) in chunks.filter(|(_, chunk)| chunk.column_descr().max_rep_level() > 0) {
            let ColumnReader::ByteArrayColumnReader(mut column) = group.get_column_reader(index)? else { continue };
            let mut texts = Vec::new();
            while column.read_records(1024, Some(&mut Vec::new()), Some(&mut Vec::new()), &mut texts)?.2 > 0 {
                bytes += texts.drain(..).map(|text| text.len() as u64).sum::<u64>();
            }
        }
    }
    Ok(bytes)
}

/// Hugging Face's description of the columns, if the file has one.
fn features(metadata: &ParquetMetaData) -> Option<Value> {
    let entry = metadata.file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == "huggingface")?;
    let described: Value = serde_json::from_str(entry.value.as_ref()?).ok()?;
    Some(described["info"]["features"].clone())
}

fn cell(field: &Field) -> Cell {
    let entry = |(name, value): &(Field, Field)| (cell(name).text().unwrap_or_default().into(), cell(value));
    match field {
        Field::Null => Cell::Empty,
        Field::Str(text) => Cell::from_text(text),
        // pandas marks a missing number with NaN, and turns the whole numbers beside it into floats.
        Field::Float(number) if number.is_nan() => Cell::Empty,
        Field::Double(number) if number.is_nan() => Cell::Empty,
        Field::Float(number) => Cell::from_text(&number.to_string()),
        Field::Double(number) => Cell::from_text(&number.to_string()),
        Field::Bytes(bytes) => {
            bytes.as_utf8().map_or(Cell::Invalid("bytes that are not text; give text".into()), Cell::from_text)
        }
        Field::Group(row) => {
            Cell::Map(row.get_column_iter().map(|(name, field)| (name.trim().into(), cell(field))).collect())
        }
        Field::ListInternal(list) => Cell::List(list.elements().iter().map(cell).collect()),
        Field::MapInternal(map) => Cell::Map(map.entries().iter().map(entry).collect()),
        other => Cell::from_text(&other.to_string()),
    }
}

/// As the library converts a row, except that a 32-bit 0.1 stays 0.1 and does not become 0.10000000149011612.
fn row_to_json(row: &parquet::record::Row) -> serde_json::Value {
    fn convert(field: &Field) -> serde_json::Value {
        match field {
            Field::Float(number) => number.to_string().parse::<f64>().ok().into(),
            Field::Group(row) => row_to_json(row),
            Field::ListInternal(list) => list.elements().iter().map(convert).collect(),
            other => other.to_json_value(),
        }
    }
    row.get_column_iter().map(|(name, field)| (name.clone(), convert(field))).collect()
}
