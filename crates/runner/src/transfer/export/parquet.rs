//! Writes traces as Parquet, one row group at a time.

use super::line::LAST_COLUMNS;
use domain::{Answer, Result, error::Context, trace::Trace};
use parquet::{
    basic::Compression,
    data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type},
    errors::ParquetError,
    file::{
        properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder},
        writer::SerializedFileWriter,
    },
    schema::{parser::parse_message_type, types::Type},
};
use std::sync::Arc;

/// A row group is written once it has this many rows, or this many bytes of JSON. Writing it takes several times that
/// much memory.
const ROWS_IN_GROUP: usize = 512;
const BYTES_IN_GROUP: usize = 8 << 20;

/// These columns hold long, unique texts. Dictionaries and min/max statistics would only duplicate them.
const LONG: [&str; 3] = ["prompt", "text", "json"];

const CANNOT_WRITE: &str = "cannot write Parquet";

pub struct Row {
    pub id: String,
    pub trace: Trace,
    /// The trace's prompt, as text.
    pub prompt: String,
    /// The values of [`LAST_COLUMNS`].
    pub last: [Option<String>; LAST_COLUMNS.len()],
    /// The trace's whole line in the JSON Lines export.
    pub json: String,
}

enum Column {
    Text(fn(&Row) -> Option<&str>),
    Integer(fn(&Trace) -> Option<usize>),
    Texts(fn(&Trace) -> &[String]),
    Score(String),
    /// An index into [`LAST_COLUMNS`].
    Last(usize),
}

fn columns(metrics: &[String]) -> Vec<(String, Column)> {
    use Column::*;
    fn words<'a>(trace: &'a Trace, answer: &'a Option<Answer>) -> Option<&'a str> {
        match answer.as_ref()? {
            Answer::Option(index) => trace.options.get(*index).map(String::as_str),
            Answer::Text(text) => Some(text),
        }
    }
    let fixed = [
        ("id", Text(|row| Some(&row.id))),
        ("format_version", Integer(|_| Some(datasets::transcripts::FORMAT_VERSION as usize))),
        ("model", Text(|row| Some(&row.trace.cell.model))),
        ("dataset", Text(|row| Some(&row.trace.cell.dataset))),
        ("condition", Text(|row| Some(&row.trace.cell.condition))),
        ("item", Text(|row| Some(&row.trace.item))),
        ("sample", Integer(|trace| Some(trace.sample))),
        ("repeat", Integer(|trace| Some(trace.repeat))),
        ("question", Text(|row| Some(&row.trace.question))),
        ("options", Texts(|trace| &trace.options)),
        ("gold", Integer(Trace::gold_index)),
        ("answer", Integer(|trace| trace.answer.as_ref()?.index())),
        ("stated_answer", Integer(|trace| trace.reasoning.stated_answer.as_ref()?.index())),
        ("gold_text", Text(|row| words(&row.trace, &row.trace.gold))),
        ("answer_text", Text(|row| words(&row.trace, &row.trace.answer))),
        ("status", Text(|row| Some(row.trace.reasoning.status?.name()))),
        ("prompt", Text(|row| Some(&row.prompt))),
        ("text", Text(|row| Some(&row.trace.reasoning.text))),
        // This column cannot be named `steps`, because the metric that counts a trace's steps has that name.
        ("step_texts", Texts(|trace| &trace.steps)),
    ];
    let scores = metrics.iter().map(|metric| (metric.clone(), Score(metric.clone())));
    let fixed = fixed.into_iter().map(|(name, column)| (name.into(), column));
    let last = LAST_COLUMNS.into_iter().enumerate().map(|(index, name)| (name.into(), Last(index)));
    fixed.chain(scores).chain([("json".into(), Text(|row| Some(&row.json)))]).chain(last).collect()
}

pub struct Writer {
    file: SerializedFileWriter<Vec<u8>>,
    columns: Vec<(String, Column)>,
    /// The rows of the current row group, and the total size of their JSON.
    rows: Vec<Row>,
    bytes: usize,
}

impl Writer {
    pub fn new(metrics: &[String]) -> Result<Self> {
        let columns = columns(metrics);
        let field = |(name, column): &(String, Column)| {
            let declared = match column {
                Column::Text(_) | Column::Last(_) => format!("optional binary {name} (STRING);"),
                Column::Integer(_) => format!("optional int64 {name};"),
                Column::Texts(_) => format!(
                    "required group {name} (LIST) {{ repeated group list {{ required binary element (STRING); }} }}"
                ),
                // A custom score's name may contain anything, so it must not go through the schema parser.
                Column::Score(_) => {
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

    pub fn add(&mut self, row: Row) -> Result<()> {
        self.bytes += row.json.len();
        self.rows.push(row);
        if self.rows.len() == ROWS_IN_GROUP || self.bytes >= BYTES_IN_GROUP {
            self.write_group().or_failure(CANNOT_WRITE)?;
        }
        Ok(())
    }

    /// Takes the bytes that have been written so far. There are none until a row group is full.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(self.file.inner_mut())
    }

    /// Writes the last row group and the footer, and returns the remaining bytes.
    pub fn finish(mut self) -> Result<Vec<u8>> {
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
                Column::Last(index) => {
                    let (values, levels) =
                        present(rows.iter().map(|row| row.last[*index].as_deref().map(ByteArray::from)));
                    writer.typed::<ByteArrayType>().write_batch(&values, Some(&levels), None)
                }
                Column::Integer(get) => {
                    let (values, levels) = present(rows.iter().map(|row| get(&row.trace).map(|value| value as i64)));
                    writer.typed::<Int64Type>().write_batch(&values, Some(&levels), None)
                }
                Column::Score(metric) => {
                    let (values, levels) = present(rows.iter().map(|row| row.trace.scores.values.get(metric).copied()));
                    writer.typed::<DoubleType>().write_batch(&values, Some(&levels), None)
                }
                Column::Texts(get) => {
                    // In Parquet, an empty list takes one entry that has no value.
                    let trace_ids = rows
                        .iter()
                        .map(|row| get(&row.trace))
                        .flat_map(|list| (0..list.len().max(1)).map(move |index| (index, list.get(index))));
                    let (values, levels) =
                        present(trace_ids.clone().map(|(_, text)| text.map(|text| ByteArray::from(text.as_str()))));
                    let repetition_levels: Vec<i16> = trace_ids.map(|(index, _)| (index > 0).into()).collect();
                    writer.typed::<ByteArrayType>().write_batch(&values, Some(&levels), Some(&repetition_levels))
                }
            }?;
            writer.close()?;
        }
        group.close().map(drop)
    }
}
