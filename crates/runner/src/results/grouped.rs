//! Scores a run apart for each value of one of the user's columns.

use super::Results;
use crate::{blocking::run_blocking, redaction::Redactor};
use domain::{
    Error, Result,
    api::views::{OwnColumns, cells_of},
    error::unknown_name,
    results::report::GroupedScores,
};
use futures::TryStreamExt;
use methods::scoring;
use std::collections::BTreeMap;

const MAX_VALUES: usize = 50;

impl Results {
    /// `column` is named as in a filter of traces. Its values are those that `redactor` leaves.
    pub async fn grouped_scores(&self, id: &str, column: &str, redactor: &Redactor) -> Result<GroupedScores> {
        let (run, columns) = (self.run(id).await?, self.columns(id, redactor).await?);
        match columns.iter().find(|known| known.name == column) {
            None if columns.is_empty() => {
                return Err(Error::Input(format!("run {id} has no columns of yours to group by")));
            }
            None => {
                return Err(Error::Input(unknown_name(
                    "column",
                    column,
                    columns.iter().map(|known| known.name.as_str()),
                )));
            }
            Some(known) if known.has_more => {
                return Err(Error::Input(format!(
                    "`{column}` has over {MAX_VALUES} values, or very long ones; group by another column"
                )));
            }
            Some(_) => {}
        }
        let (measurements, mut pages) =
            (self.measurements(&run).await?, self.context.store.trace_fields::<OwnColumns>(id));
        let mut by_value = BTreeMap::new();
        while let Some(page) = pages.try_next().await? {
            for (trace_id, own) in page {
                let value = cells_of(&redactor.apply(own)?.into()).into_iter().find(|(name, _)| name == column);
                let cells = by_value
                    .entry(value.map_or(GroupedScores::NO_VALUE.into(), |(_, value)| value))
                    .or_insert_with(|| vec![Vec::new(); measurements.cells.len()]);
                cells[trace_id.cell].extend(measurements.at(trace_id).cloned());
            }
        }
        let metrics = run_blocking(move || scoring::score_by_value(&run.spec.experiment, &by_value)).await?;
        Ok(GroupedScores { column: column.into(), metrics })
    }
}
