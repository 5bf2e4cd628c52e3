//! Searches the text of a run's traces, and lists the values in the user's own columns.
//!
//! Both read every trace, a page of rows at a time, and cache the result. The matching is done here and not in SQL, so
//! that SQLite, PostgreSQL and an HTML export agree. For the holder of a share link, each trace is redacted first.
//! Otherwise a search would reveal hidden text, letter by letter.

use super::{Results, keeping::COLUMNS, revision_cache::Freshness::Recent};
use crate::redaction::Redactor;
use domain::{
    Result,
    api::views::{ColumnCounter, ColumnValues, OwnColumns, SearchedFields, TraceSearch},
    results::run::Run,
    seed::digest,
    trace::TraceId,
};
use futures::TryStreamExt;
use std::sync::Arc;

impl Results {
    /// The ids of the traces that match the search, in order.
    pub(super) async fn search(
        &self,
        run: &Run,
        search: &TraceSearch,
        redactor: &Redactor,
    ) -> Result<Arc<Vec<TraceId>>> {
        let scan = async {
            let (mut pages, mut found) = (self.context.store.trace_fields::<SearchedFields>(&run.id), Vec::new());
            while let Some(page) = pages.try_next().await? {
                for (trace_id, fields) in page {
                    found.extend(search.matches(&redactor.apply(fields)?.into()).then_some(trace_id));
                }
            }
            Ok(found)
        };
        self.cache.searches.get(Recent.of(&digest(&(&run.id, search, redactor.fingerprint())), [run]), scan).await
    }

    /// The columns that the run's traces can be filtered by, with their commonest values.
    pub async fn columns(&self, id: &str, redactor: &Redactor) -> Result<Arc<Vec<ColumnValues>>> {
        let run = self.run(id).await?;
        let columns = self.unredacted_columns(&run).await?;
        // Most runs have no columns, and then there is nothing to redact.
        let Some(fingerprint) = redactor.fingerprint().filter(|_| !columns.is_empty()) else { return Ok(columns) };
        let query = Recent.of(&format!("{id} {fingerprint}"), [&run]);
        self.cache.columns.get(query, self.count_columns(&run, redactor)).await
    }

    async fn unredacted_columns(&self, run: &Run) -> Result<Arc<Vec<ColumnValues>>> {
        let redactor = Redactor::default();
        let count = self.kept_or_derived(run, COLUMNS, self.count_columns(run, &redactor));
        self.cache.columns.get(Recent.of(&run.id, [run]), count).await
    }

    pub(super) async fn count_columns(&self, run: &Run, redactor: &Redactor) -> Result<Vec<ColumnValues>> {
        let (mut pages, mut counter) =
            (self.context.store.trace_fields::<OwnColumns>(&run.id), ColumnCounter::default());
        while let Some(page) = pages.try_next().await? {
            for (_, columns) in page {
                counter.add(&redactor.apply(columns)?.into());
            }
        }
        Ok(counter.finish())
    }
}
