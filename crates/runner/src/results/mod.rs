//! The [`Results`] service, which derives scores, reports, comparisons and page data from stored measurements. It loads
//! no model.
//!
//! Start at `derived`, which scores a run and caches the scores. The other files each build one kind of view on that.

pub mod calibration;
pub mod cautions;
mod charts;
mod compare;
mod config_diff;
mod derived;
mod drafts;
mod evidence;
mod gaps;
mod grouped;
mod keeping;
mod labels;
mod measurements;
mod preparations;
mod reports;
pub mod rescoring;
mod revision_cache;
mod search;
mod series;
mod snapshot;
pub mod system_card;
mod trace_lists;
mod traces;

use crate::context::Context;
use derived::ResultsCache;
use domain::{Result, results::run::Run};
use std::sync::Arc;

/// Reads the results of runs. Clones share one cache.
#[derive(Clone)]
pub struct Results {
    context: Context,
    cache: Arc<ResultsCache>,
}

impl Results {
    pub(crate) fn new(context: Context) -> Self {
        Self { context, cache: Arc::default() }
    }

    async fn run(&self, id: &str) -> Result<Run> {
        self.context.store.run(id).await
    }
}
