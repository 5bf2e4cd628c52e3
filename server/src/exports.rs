//! The export formats. The runner writes all of them except HTML, which embeds the dashboard and is built here.

use crate::http::assets::{ICON, SCRIPT, STYLE, WASM};
use base64::{Engine, prelude::BASE64_STANDARD};
use domain::{Result, error::Context};
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, stream};
use runner::{Bytes, Workbench};
use std::io::Write;
use tokio::{runtime::Handle, sync::mpsc};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Every trace, with all its evidence
    Jsonl,
    /// A row for each trace, and a column for each score
    Csv,
    /// The columns of the CSV export, with types
    Parquet,
    /// The run's pages in one file, which opens offline
    Html,
    /// The whole run, for `import` at another installation
    Bundle,
}

impl Format {
    /// The format's file extension and media type.
    pub fn file(self) -> (&'static str, &'static str) {
        match self {
            Self::Jsonl => ("jsonl", "application/x-ndjson"),
            Self::Csv => ("csv", "text/csv; charset=utf-8"),
            Self::Parquet => ("parquet", "application/vnd.apache.parquet"),
            Self::Html => ("html", "text/html; charset=utf-8"),
            Self::Bundle => ("throughline", "application/gzip"),
        }
    }

    pub async fn export(self, workbench: &Workbench, id: &str) -> Result<Bytes> {
        match self {
            Self::Jsonl => workbench.export_jsonl(id).await,
            Self::Csv => workbench.export_csv(id).await,
            Self::Parquet => workbench.export_parquet(id).await.map(on_one_thread),
            Self::Bundle => workbench.export_bundle(id).await,
            Self::Html => workbench.redacted_snapshot(id).await.map(page),
        }
    }
}

/// Drives a stream on one thread. The allocator keeps freed memory for each thread, and an async task moves between
/// threads. With large buffers, peak memory would otherwise grow with the number of cores.
fn on_one_thread(mut pieces: Bytes) -> Bytes {
    let ((sender, mut receiver), runtime) = (mpsc::channel(1), Handle::current());
    let writing = tokio::task::spawn_blocking(move || {
        while let Some(piece) = runtime.block_on(pieces.next()) {
            let is_failure = piece.is_err();
            if sender.blocking_send(piece).is_err() || is_failure {
                break;
            }
        }
    });
    let ending = stream::once(async { writing.await.map(|()| Vec::new()).or_failure("the export stopped") });
    stream::poll_fn(move |context| receiver.poll_recv(context)).chain(ending).boxed()
}

/// Builds the offline HTML page. The run is embedded only as base64, so none of its text can be interpreted as markup.
fn page(snapshot: Bytes) -> Bytes {
    const PLACE: &str = "\0";
    let [icon, wasm] = [ICON, WASM].map(|bytes| BASE64_STANDARD.encode(bytes));
    let page = format!(
        include_str!("../../public/offline.html"),
        icon = icon,
        style = STYLE,
        script = SCRIPT,
        wasm = wasm,
        run = PLACE
    );
    let (before, after) = page.split_once(PLACE).unwrap_or_default();
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    let run = snapshot.map(Some).chain(stream::iter([None])).map(move |json| {
        let json = json.transpose()?;
        match &json {
            Some(json) => packer.write_all(json),
            None => packer.try_finish(),
        }
        .or_failure("cannot compress")?;
        // Base64 encodes three bytes at a time and pads only at the end, so leftover bytes wait for the next chunk.
        let packed = packer.get_mut();
        let ready = packed.len() - json.map_or(0, |_| packed.len() % 3);
        Ok(BASE64_STANDARD.encode(packed.drain(..ready)).into_bytes())
    });
    stream::iter([Ok(before.into())]).chain(run).chain(stream::iter([Ok(after.into())])).boxed()
}
