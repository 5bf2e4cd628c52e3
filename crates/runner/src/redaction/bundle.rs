//! Redacts a bundle as a stream. The output is a valid bundle too.

use super::{REDACTING, Redaction, json::Rewriter};
use crate::Bytes;
use base64::{Engine, prelude::BASE64_STANDARD};
use domain::error::Context;
use flate2::{
    Compression,
    write::{GzEncoder, MultiGzDecoder},
};
use futures::{StreamExt, stream};
use std::{io::Write, mem::take, sync::Arc};

impl Redaction {
    pub fn bundle(self: Arc<Self>, packed: Bytes) -> Bytes {
        let (mut unpacker, mut packer) =
            (MultiGzDecoder::new(Vec::new()), GzEncoder::new(Vec::new(), Compression::default()));
        let mut rewriter = Rewriter::default();
        let repack = move |piece: Option<domain::Result<Vec<u8>>>| {
            let piece = piece.transpose()?;
            piece.as_ref().map_or(Ok(()), |piece| unpacker.write_all(piece)).or_failure(REDACTING)?;
            if piece.is_none() {
                unpacker.try_finish().or_failure(REDACTING)?;
            }
            packer.write_all(&rewriter.feed(&self, &take(unpacker.get_mut()))?).or_failure(REDACTING)?;
            if piece.is_none() {
                packer.try_finish().or_failure(REDACTING)?;
            }
            Ok(take(packer.get_mut()))
        };
        packed.map(Some).chain(stream::iter([None])).map(repack).boxed()
    }
}

/// Redacts an adapter's base64-encoded settings, which hold the path of its base model. Settings that cannot be parsed
/// are dropped.
pub fn adapter_settings(redaction: &Redaction, encoded: &str) -> String {
    let json = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    BASE64_STANDARD.encode(Rewriter::default().feed(redaction, &json).unwrap_or_default())
}
