//! Converts a run's scores into table rows, for export as CSV or LaTeX.

use super::{GroupedScores, Scores};
use crate::{
    experiment::{FORCE_ANSWER, catalogue::MetricRole},
    table::Rows,
};
use std::collections::BTreeSet;

impl Scores {
    /// A row for every score, with unrounded numbers.
    pub fn exact_rows(&self) -> Rows {
        let number = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
        let header = "model dataset condition test metric value low high n excluded reason warnings";
        let rows = self.metrics.iter().map(|row| {
            let (cell, estimate) = (row.cell.clone(), &row.estimate);
            let warnings = self.warnings.iter().filter(|warning| warning.cell.is_within(&row.cell));
            let warnings = warnings.filter(|warning| warning.test.as_ref().is_none_or(|test| *test == row.test));
            let codes: BTreeSet<&str> = warnings.map(|warning| &*warning.code).collect();
            let mut fields = vec![cell.model, cell.dataset, cell.condition, row.test.clone(), row.metric.clone()];
            fields.extend([estimate.value, estimate.low, estimate.high].map(number));
            fields.extend([estimate.n, row.excluded].map(|count| count.to_string()));
            fields.extend([estimate.reason.clone().unwrap_or_default(), Vec::from_iter(codes).join(" ")]);
            fields
        });
        [header.split(' ').map(String::from).collect()].into_iter().chain(rows).collect()
    }

    /// The rows of [`Self::exact_rows`] or [`Self::rounded_rows`] for each value of a column, with that value first.
    pub fn rows_by(&self, grouped: &GroupedScores, is_exact: bool) -> Rows {
        let (mut all, mut part) = (Rows::new(), Self { metrics: Vec::new(), ..self.clone() });
        for (value, rows) in grouped.by_value() {
            part.metrics = rows;
            let mut rows = if is_exact { part.exact_rows() } else { part.rounded_rows() };
            for (index, row) in rows.iter_mut().enumerate() {
                row.insert(0, if index == 0 { &grouped.column } else { value }.clone());
            }
            all.extend(rows.into_iter().skip(usize::from(!all.is_empty())));
        }
        all
    }

    /// A row for each of the main scores, rounded as the dashboard shows them.
    pub fn rounded_rows(&self) -> Rows {
        let rows = self.metrics.iter().filter_map(|row| {
            let info = self.info(&row.metric).filter(|info| info.role != MetricRole::Detail)?;
            let (cell, estimate) = (row.cell.clone(), &row.estimate);
            let (value, interval) = (estimate.value_text(info.scale), estimate.interval_text(info.scale));
            let figures = [info.full_title(), value, interval.unwrap_or_default(), estimate.n.to_string()];
            let is_forced =
                self.warnings.iter().any(|warning| warning.code == FORCE_ANSWER && warning.cell.is_within(&row.cell));
            let condition = if is_forced { format!("{} ({FORCE_ANSWER})", cell.condition) } else { cell.condition };
            Some([cell.model, cell.dataset, condition].into_iter().chain(figures).collect())
        });
        let header = ["Model", "Dataset", "Condition", "Score", "Value", "Interval", "n"];
        [header.map(String::from).into()].into_iter().chain(rows).collect()
    }
}
