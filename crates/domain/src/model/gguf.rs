//! How GGUF files are named, which the downloader and the engine must agree on.

use std::path::{Path, PathBuf};

/// A GGUF file's header must end within this many bytes. Real ones, with their vocabulary, take up to about 13 MB.
pub const MAX_HEADER_BYTES: u64 = 32 << 20;

pub fn has_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"))
}

/// Where the start of the GGUF file at `path` is kept until the whole file has been downloaded.
pub fn header_path(path: &Path) -> PathBuf {
    path.with_added_extension("header")
}
