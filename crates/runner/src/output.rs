//! The byte stream that every export produces, and encoders for its lines.

use domain::{Result, error::Context};
use futures::stream::BoxStream;
use serde::Serialize;

/// A file's contents, a chunk at a time.
pub type ByteStream = BoxStream<'static, Result<Vec<u8>>>;

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).or_failure("cannot write JSON")
}

pub fn csv_line(fields: impl IntoIterator<Item = String>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields).or_failure("cannot write CSV")?;
    writer.into_inner().or_failure("cannot write CSV")
}
