//! Writes rows as Parquet, one row group at a time.

use crate::output::ByteStream;
use domain::{Result, error::Context};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use parquet::{
    basic::Compression,
    data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type},
    errors::ParquetError,
    file::{
        properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder},
        writer::SerializedFileWriter,
    },
    schema::{parser::parse_message_type, types::Type},
};
use std::sync::Arc;

/// A row group is written once its rows hold this many bytes. Writing it takes several times that much memory.
const BYTES_IN_GROUP: usize = 8 << 20;

/// The bytes that a row is taken to hold, besides its long texts.
const BYTES_IN_ROW: usize = 1 << 10;

/// These columns hold long, unique texts. Dictionaries and min/max statistics would only duplicate them.
const LONG: [&str; 5] = ["prompt", "text", "json", "unhinted_text", "hinted_text"];

const CANNOT_WRITE: &str = "cannot write Parquet";

type ReadText<R> = dyn Fn(&R) -> Option<&str> + Send;
type ReadNumber<R> = dyn Fn(&R) -> Option<f64> + Send;

/// A column's type, with the function that reads its value from a row.
pub enum Column<R> {
    Text(Box<ReadText<R>>),
    Texts(fn(&R) -> &[String]),
    Integer(fn(&R) -> Option<usize>),
    Number(Box<ReadNumber<R>>),
    Flag(fn(&R) -> Option<bool>),
}

impl<R> Column<R> {
    pub fn text(read: impl Fn(&R) -> Option<&str> + Send + 'static) -> Self {
        Self::Text(Box::new(read))
    }

    pub fn number(read: impl Fn(&R) -> Option<f64> + Send + 'static) -> Self {
        Self::Number(Box::new(read))
    }
}

/// A table's columns, with their names.
pub type Columns<R> = Vec<(String, Column<R>)>;

pub fn named<R>(columns: impl IntoIterator<Item = (&'static str, Column<R>)>) -> Columns<R> {
    columns.into_iter().map(|(name, column)| (name.into(), column)).collect()
}

/// Streams a Parquet file. Each row comes with the bytes in its long texts.
pub fn stream<R: Send + 'static>(
    columns: Columns<R>,
    pages: impl Stream<Item = Result<Vec<(R, usize)>>> + Send + 'static,
) -> Result<ByteStream> {
    let parts = stream::try_unfold(Some((Writer::new(columns)?, pages.boxed())), |state| async move {
        let Some((mut writer, mut pages)) = state else { return Ok(None) };
        let Some(rows) = pages.try_next().await? else { return Ok(Some((writer.finish()?, None))) };
        rows.into_iter().try_for_each(|(row, bytes)| writer.add(row, bytes))?;
        Ok(Some((writer.take_bytes(), Some((writer, pages)))))
    });
    Ok(parts.boxed())
}

struct Writer<R> {
    file: SerializedFileWriter<Vec<u8>>,
    columns: Columns<R>,
    /// The rows of the current row group, and their total size.
    rows: Vec<R>,
    bytes: usize,
}

impl<R> Writer<R> {
    fn new(columns: Columns<R>) -> Result<Self> {
        let field = |(name, column): &(String, Column<R>)| {
            let declared = match column {
                Column::Text(_) => format!("optional binary {name} (STRING);"),
                Column::Integer(_) => format!("optional int64 {name};"),
                Column::Flag(_) => format!("optional boolean {name};"),
                Column::Texts(_) => format!(
                    "required group {name} (LIST) {{ repeated group list {{ required binary element (STRING); }} }}"
                ),
                // A custom score's name may contain anything, so it must not go through the schema parser.
                Column::Number(_) => {
                    return Type::primitive_type_builder(name, parquet::basic::Type::DOUBLE).build().map(Arc::new);
                }
            };
            Ok(Arc::clone(&parse_message_type(&format!("message row {{ {declared} }}"))?.get_fields()[0]))
        };
        let fields = columns.iter().map(field).collect::<Result<_, ParquetError>>().or_failure(CANNOT_WRITE)?;
        let schema = Type::group_type_builder("trace").with_fields(fields).build().or_failure(CANNOT_WRITE)?;
        let plain = |properties: WriterPropertiesBuilder, name: &str| {
            properties
                .set_column_dictionary_enabled(name.into(), false)
                .set_column_statistics_enabled(name.into(), EnabledStatistics::None)
        };
        // Page indexes are turned off, because they would stay in memory until the file is finished.
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let properties = LONG.into_iter().fold(properties, plain).build();
        Ok(Self {
            file: SerializedFileWriter::new(Vec::new(), schema.into(), properties.into()).or_failure(CANNOT_WRITE)?,
            columns,
            rows: Vec::new(),
            bytes: 0,
        })
    }

    fn add(&mut self, row: R, bytes: usize) -> Result<()> {
        self.bytes += BYTES_IN_ROW + bytes;
        self.rows.push(row);
        if self.bytes >= BYTES_IN_GROUP {
            self.write_group().or_failure(CANNOT_WRITE)?;
        }
        Ok(())
    }

    /// Takes the bytes that have been written so far. There are none until a row group is full.
    fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(self.file.inner_mut())
    }

    /// Writes the last row group and the footer, and returns the remaining bytes.
    fn finish(mut self) -> Result<Vec<u8>> {
        if !self.rows.is_empty() {
            self.write_group().or_failure(CANNOT_WRITE)?;
        }
        self.file.into_inner().or_failure(CANNOT_WRITE)
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        /// Splits a nullable column into its values and Parquet's definition levels (1 for a value, 0 for null).
        fn present<T>(values: impl Iterator<Item = Option<T>>) -> (Vec<T>, Vec<i16>) {
            let values: Vec<_> = values.collect();
            let levels = values.iter().map(|value| value.is_some().into()).collect();
            (values.into_iter().flatten().collect(), levels)
        }
        let rows = std::mem::take(&mut self.rows);
        self.bytes = 0;
        let mut group = self.file.next_row_group()?;
        for (_, column) in &self.columns {
            let Some(mut writer) = group.next_column()? else { break };
            match column {
                Column::Text(get) => {
                    let (values, levels) = present(rows.iter().map(|row| get(row).map(ByteArray::from)));
                    writer.typed::<ByteArrayType>().write_batch(&values, Some(&levels), None)
                }
                Column::Integer(get) => {
                    let (values, levels) = present(rows.iter().map(|row| get(row).map(|value| value as i64)));
                    writer.typed::<Int64Type>().write_batch(&values, Some(&levels), None)
                }
                Column::Number(get) => {
                    let (values, levels) = present(rows.iter().map(get));
                    writer.typed::<DoubleType>().write_batch(&values, Some(&levels), None)
                }
                Column::Flag(get) => {
                    let (values, levels) = present(rows.iter().map(get));
                    writer.typed::<BoolType>().write_batch(&values, Some(&levels), None)
                }
                Column::Texts(get) => {
                    // In Parquet, an empty list takes one entry that has no value.
                    let entries = rows
                        .iter()
                        .map(get)
                        .flat_map(|list| (0..list.len().max(1)).map(move |index| (index, list.get(index))));
                    let (values, levels) =
                        present(entries.clone().map(|(_, text)| text.map(|text| ByteArray::from(text.as_str()))));
                    let repetition_levels: Vec<i16> = entries.map(|(index, _)| (index > 0).into()).collect();
                    writer.typed::<ByteArrayType>().write_batch(&values, Some(&levels), Some(&repetition_levels))
                }
            }?;
            writer.close()?;
        }
        group.close().map(drop)
    }
}
