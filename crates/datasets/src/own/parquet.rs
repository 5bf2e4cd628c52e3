//! Parquet, with the class names that Hugging Face keeps in its metadata.

use super::{
    cell::Cell,
    file::{damaged, unreadable},
    grid::Grid,
    limits::{self, MOST_CELLS, MOST_DEPTH, MOST_ROWS, MOST_UNPACKED},
};
use crate::table;
use domain::Result;
use parquet::{
    column::reader::ColumnReader,
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData},
        reader::{FileReader, SerializedFileReader},
    },
    record::Field,
};
use serde_json::Value;
use std::{fs::File, path::Path};

pub fn read(path: &Path, grid: &mut Grid) -> Result<()> {
    let name = grid.file_name().to_string();
    let file = File::open(path).map_err(|error| unreadable(&name, error))?;
    let reader = SerializedFileReader::new(file).map_err(|error| damaged(&name, error))?;
    let about = reader.metadata();
    check_size(about).map_err(|problem| grid.file_error(problem))?;
    if listed_bytes(&reader).map_err(|error| damaged(&name, error))? > MOST_UNPACKED {
        return Err(grid.file_error(limits::too_large_unpacked()));
    }
    let fields = about.file_metadata().schema().get_fields();
    let headings: Vec<String> = fields.iter().map(|field| field.name().trim().into()).collect();
    let columns = headings.iter().map(|heading| grid.column(heading)).collect::<Result<Vec<_>>>()?;
    table::distinct(&headings).map_err(|problem| grid.file_error(problem))?;
    let features = features(about).unwrap_or_default();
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
    let stated = about.file_metadata().num_rows();
    if stated == count as i64 { Ok(()) } else { Err(damaged(&name, format!("it has {count} of its {stated} rows"))) }
}

/// By what the file says of itself, before anything is unpacked.
fn check_size(about: &ParquetMetaData) -> Result<(), String> {
    let total = |size: fn(&ColumnChunkMetaData) -> i64| {
        let chunks = about.row_groups().iter().flat_map(|group| group.columns());
        chunks.fold(0u64, |total, chunk| total.saturating_add(size(chunk).unsigned_abs()))
    };
    let columns = about.file_metadata().schema_descr().columns();
    if about.file_metadata().num_rows() > MOST_ROWS as i64 {
        Err(limits::passed(MOST_ROWS, "rows"))
    } else if total(ColumnChunkMetaData::uncompressed_size) > MOST_UNPACKED {
        Err(limits::too_large_unpacked())
    } else if total(ColumnChunkMetaData::num_values) > MOST_CELLS as u64 {
        Err(limits::passed(MOST_CELLS, "values"))
    } else if columns.iter().any(|column| column.path().parts().len() > MOST_DEPTH) {
        Err(limits::too_deep())
    } else {
        Ok(())
    }
}

/// The text in its lists. The library builds a whole row at once, with a copy of a repeated text for each member.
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

fn features(about: &ParquetMetaData) -> Option<Value> {
    let entry = about.file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == "huggingface")?;
    let described: Value = serde_json::from_str(entry.value.as_ref()?).ok()?;
    Some(described["info"]["features"].clone())
}

fn cell(field: &Field) -> Cell {
    let entry = |(name, value): &(Field, Field)| (cell(name).text().unwrap_or_default().into(), cell(value));
    match field {
        Field::Null => Cell::Empty,
        Field::Str(text) => Cell::of(text),
        // pandas marks a missing number with NaN, and turns the whole numbers beside it into floats.
        Field::Float(number) if number.is_nan() => Cell::Empty,
        Field::Double(number) if number.is_nan() => Cell::Empty,
        Field::Float(number) => Cell::of(&number.to_string()),
        Field::Double(number) => Cell::of(&number.to_string()),
        Field::Bytes(bytes) => bytes.as_utf8().map_or(Cell::Bad("bytes that are not text; give text".into()), Cell::of),
        Field::Group(row) => {
            Cell::Map(row.get_column_iter().map(|(name, own)| (name.trim().into(), cell(own))).collect())
        }
        Field::ListInternal(list) => Cell::List(list.elements().iter().map(cell).collect()),
        Field::MapInternal(map) => Cell::Map(map.entries().iter().map(entry).collect()),
        other => Cell::of(&other.to_string()),
    }
}
