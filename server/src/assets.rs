//! The static files that are embedded in the binary, and the handler that serves them.

use crate::fonts::{FONTS, Font};
use axum::{
    extract::Path,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

struct Asset {
    name: &'static str,
    media_type: &'static str,
    content: Content,
}

#[derive(Hash)]
enum Content {
    Plain(&'static [u8]),
    /// A file that is stored only compressed. Every browser that runs WebAssembly accepts gzip, but browsers accept
    /// Brotli only over HTTPS or from localhost, so both forms are kept.
    Packed {
        gzip: &'static [u8],
        brotli: &'static [u8],
    },
}

pub const STYLE: &str = concat!(
    include_str!("../../style/tokens.css"),
    include_str!("../../style/layout.css"),
    include_str!("../../style/controls.css"),
    include_str!("../../style/tables.css"),
    include_str!("../../style/charts.css"),
    include_str!("../../style/findings.css"),
    include_str!("../../style/traces.css"),
    include_str!("../../style/transcripts.css"),
    include_str!("../../style/reviews.css"),
);

pub const ICON: &[u8] = include_bytes!("../../public/icon.svg");
pub const SCRIPT: &str = include_str!(concat!(env!("OUT_DIR"), "/app.js"));
/// The dashboard's WebAssembly, gzipped.
pub static WASM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/app_bg.wasm.gz"));

const START: &[u8] = b"import start, { hydrate } from './app.js'; await start(); hydrate();";

static LINKED_STYLE: LazyLock<String> = LazyLock::new(|| FONTS.iter().map(Font::linked).collect::<String>() + STYLE);

static ASSETS: LazyLock<Vec<Asset>> = LazyLock::new(|| {
    let files = [
        Asset { name: "start.js", media_type: "text/javascript", content: Content::Plain(START) },
        Asset { name: "style.css", media_type: "text/css", content: Content::Plain(LINKED_STYLE.as_bytes()) },
        Asset { name: "icon.svg", media_type: "image/svg+xml", content: Content::Plain(ICON) },
        Asset {
            name: "app.js",
            media_type: "text/javascript",
            content: Content::Packed {
                gzip: include_bytes!(concat!(env!("OUT_DIR"), "/app.js.gz")),
                brotli: include_bytes!(concat!(env!("OUT_DIR"), "/app.js.br")),
            },
        },
        Asset {
            name: "app_bg.wasm",
            media_type: "application/wasm",
            content: Content::Packed {
                gzip: WASM,
                brotli: include_bytes!(concat!(env!("OUT_DIR"), "/app_bg.wasm.br")),
            },
        },
    ];
    let font = |font: &Font| Asset { name: font.file, media_type: "font/woff2", content: Content::Plain(font.woff2) };
    files.into_iter().chain(FONTS.iter().map(font)).collect()
});

/// One ETag for all the files. Browsers check it on every load, so a page never runs with files from another build.
static TAG: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    ASSETS.iter().for_each(|asset| asset.content.hash(&mut hasher));
    format!("\"{:x}\"", hasher.finish())
});

pub async fn serve(Path(name): Path<String>, request: HeaderMap) -> Response {
    let Some(asset) = ASSETS.iter().find(|asset| asset.name == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let caching =
        [(header::ETAG, TAG.as_str()), (header::CACHE_CONTROL, "no-cache"), (header::VARY, "accept-encoding")];
    if request.get(header::IF_NONE_MATCH).is_some_and(|held| *held == *TAG) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    let (encoding, bytes) = match asset.content {
        Content::Plain(bytes) => (None, bytes),
        Content::Packed { brotli, .. } if takes_brotli(&request) => (Some("br"), brotli),
        Content::Packed { gzip, .. } => (Some("gzip"), gzip),
    };
    let encoding = encoding.map(|encoding| [(header::CONTENT_ENCODING, encoding)]);
    (caching, [(header::CONTENT_TYPE, asset.media_type)], encoding, bytes).into_response()
}

/// Whether the client accepts Brotli. Browsers list `br` with no q-value, and a client that adds one gets gzip.
fn takes_brotli(request: &HeaderMap) -> bool {
    let accepted = request.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
    accepted.split(',').any(|encoding| encoding.trim() == "br")
}
