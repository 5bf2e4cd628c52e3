//! The export formats. The runner writes all of them except HTML, which embeds the dashboard and is built here.

use crate::{
    assets::{ICON, SCRIPT, STYLE, WASM},
    fonts::{FONTS, Font},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use domain::{Result, error::Context};
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, stream};
use runner::{ByteStream, Redactor, Transfer};
use std::io::Write;
use tokio::{runtime::Handle, sync::mpsc};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Every trace, with all its evidence
    Jsonl,
    /// A row for each trace, and a column for each score
    Csv,
    /// A typed table, with each trace's scores, prompt and steps
    Parquet,
    /// The run's pages in one file, which opens offline
    Html,
    /// The whole run, for `import` at another installation
    Bundle,
}

impl Format {
    /// The format's file extension and media type.
    pub fn extension_and_media_type(self) -> (&'static str, &'static str) {
        match self {
            Self::Jsonl => ("jsonl", "application/x-ndjson"),
            Self::Csv => ("csv", "text/csv; charset=utf-8"),
            Self::Parquet => ("parquet", "application/vnd.apache.parquet"),
            Self::Html => ("html", "text/html; charset=utf-8"),
            Self::Bundle => ("throughline", "application/gzip"),
        }
    }

    /// Streams a run in this format.
    ///
    /// HTML is always redacted, because it is made to be passed around. `redactor` does not apply to a bundle, which
    /// the redacting middleware rewrites as a whole.
    pub async fn export(self, transfer: &Transfer, id: &str, redactor: Redactor) -> Result<ByteStream> {
        match self {
            Self::Jsonl => transfer.export_jsonl(id, redactor).await,
            Self::Csv => transfer.export_csv(id, redactor).await,
            Self::Parquet => transfer.export_parquet(id, redactor).await.map(on_one_thread),
            Self::Bundle => transfer.export_bundle(id).await,
            Self::Html => transfer.export_snapshot(id).await.map(page),
        }
    }
}

/// Drives a stream on one thread. The allocator keeps freed memory for each thread, and an async task moves between
/// threads, so each thread would otherwise retain the stream's buffers and peak memory would grow with the cores.
fn on_one_thread(mut chunks: ByteStream) -> ByteStream {
    let ((sender, mut receiver), runtime) = (mpsc::channel(1), Handle::current());
    let writing = tokio::task::spawn_blocking(move || {
        while let Some(chunk) = runtime.block_on(chunks.next()) {
            let is_failure = chunk.is_err();
            if sender.blocking_send(chunk).is_err() || is_failure {
                break;
            }
        }
    });
    let ending = stream::once(async { writing.await.map(|()| Vec::new()).or_failure("the export stopped") });
    stream::poll_fn(move |context| receiver.poll_recv(context)).chain(ending).boxed()
}

/// Builds the offline HTML page. The run is embedded only as base64, so none of its text can be interpreted as markup.
fn page(snapshot: ByteStream) -> ByteStream {
    const PLACEHOLDER: &str = "\0";
    let [icon, wasm] = [ICON, WASM].map(|bytes| BASE64_STANDARD.encode(bytes));
    let page = format!(
        include_str!("../../../public/offline.html"),
        icon = icon,
        style = STYLE,
        script = SCRIPT,
        wasm = wasm,
        run = PLACEHOLDER,
        fonts = PLACEHOLDER
    );
    let (before, after) = page.split_once(PLACEHOLDER).unwrap_or_default();
    let (after, mut encoder) = (after.to_string(), GzEncoder::new(Vec::new(), Compression::default()));
    // The fonts follow the run in the file, so that only those of the run's own scripts need be included.
    let mut is_used = FONTS.each_ref().map(|_| false);
    let run = snapshot.map(Some).chain(stream::iter([None])).map(move |json| {
        let json = json.transpose()?;
        match &json {
            Some(json) => encoder.write_all(json),
            None => encoder.try_finish(),
        }
        .or_failure("cannot compress")?;
        // Base64 encodes three bytes at a time and pads only at the end, so leftover bytes wait for the next chunk.
        let packed = encoder.get_mut();
        let ready = packed.len() - json.as_ref().map_or(0, |_| packed.len() % 3);
        let mut html = BASE64_STANDARD.encode(packed.drain(..ready));
        match json.as_deref().map(String::from_utf8_lossy) {
            Some(text) => {
                FONTS.iter().zip(&mut is_used).for_each(|(font, is_used)| *is_used = *is_used || font.is_used_in(&text))
            }
            None => {
                let fonts = FONTS.iter().zip(is_used).filter_map(|(font, is_used)| is_used.then_some(font));
                html += &after.replacen(PLACEHOLDER, &fonts.map(Font::inlined).collect::<String>(), 1);
            }
        }
        Ok(html.into_bytes())
    });
    stream::iter([Ok(before.into())]).chain(run).boxed()
}
