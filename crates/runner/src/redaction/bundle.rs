//! Redacts a bundle (a whole run as gzipped JSON Lines) as a stream. The output is a valid bundle too.

use super::{CANNOT_REDACT, Redaction, json::Rewriter};
use crate::output::ByteStream;
use base64::{Engine, prelude::BASE64_STANDARD};
use domain::error::Context;
use flate2::{
    Compression,
    write::{GzEncoder, MultiGzDecoder},
};
use futures::{StreamExt, stream};
use std::{io::Write, mem::take, sync::Arc};

impl Redaction {
    pub fn bundle(self: Arc<Self>, packed: ByteStream) -> ByteStream {
        let (mut decoder, mut encoder) =
            (MultiGzDecoder::new(Vec::new()), GzEncoder::new(Vec::new(), Compression::default()));
        let mut rewriter = Rewriter::default();
        let repack = move |chunk: Option<domain::Result<Vec<u8>>>| {
            let chunk = chunk.transpose()?;
            chunk.as_ref().map_or(Ok(()), |chunk| decoder.write_all(chunk)).or_failure(CANNOT_REDACT)?;
            if chunk.is_none() {
                decoder.try_finish().or_failure(CANNOT_REDACT)?;
            }
            encoder.write_all(&rewriter.feed(&self, &take(decoder.get_mut()))?).or_failure(CANNOT_REDACT)?;
            if chunk.is_none() {
                encoder.try_finish().or_failure(CANNOT_REDACT)?;
            }
            Ok(take(encoder.get_mut()))
        };
        packed.map(Some).chain(stream::iter([None])).map(repack).boxed()
    }
}

/// Redacts an adapter's base64-encoded settings, which hold the path of its base model. Settings that cannot be parsed
/// are dropped.
pub fn redact_adapter_settings(redaction: &Redaction, encoded: &str) -> String {
    let json = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    BASE64_STANDARD.encode(Rewriter::default().feed(redaction, &json).unwrap_or_default())
}
