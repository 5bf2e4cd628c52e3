//! The [`Transfer`] service, which moves data into and out of an installation.
//!
//! `export` writes traces as JSON Lines, CSV or Parquet, and `import` makes a run from transcripts. `bundle` does both
//! for a whole run. `uploads` receives the files that are sent to a server.

mod bundle;
pub mod export;
mod import;
pub mod uploads;

use crate::{config::Allowlist, context::Context, results::Results};
use std::sync::Arc;

/// Imports and exports runs.
#[derive(Clone)]
pub struct Transfer {
    context: Context,
    results: Results,
    /// A shared server's allowlist. It limits which adapter folders a bundle may be packed from.
    allowlist: Option<Arc<Allowlist>>,
}

impl Transfer {
    pub(crate) fn new(context: Context, results: Results, allowlist: Option<Arc<Allowlist>>) -> Self {
        Self { context, results, allowlist }
    }
}
