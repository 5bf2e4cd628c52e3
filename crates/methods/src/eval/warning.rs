//! The warnings that a test can raise about a cell: the results for one model, dataset and condition.

use domain::{experiment::catalogue::Scale, results::report};

/// A warning that a test raises about one cell's scores.
pub struct TestWarning {
    pub code: &'static str,
    pub message: &'static str,
    pub evidence: WarningEvidence,
}

impl TestWarning {
    pub fn new(code: &'static str, message: &'static str, evidence: String) -> Self {
        Self { code, message, evidence: WarningEvidence::Words(evidence) }
    }

    /// A warning that lists the rows whose names end in `ending` and whose values are above `limit`. `None` if there
    /// are none.
    pub fn above(
        rows: &[&report::MetricRow],
        (ending, limit): (&str, f64),
        code: &'static str,
        message: &'static str,
    ) -> Option<Self> {
        Self::listing(rows, ending, |value| (value > limit).then(|| Scale::Rate.format(value)), code, message)
    }

    /// Like [`Self::above`], for values below `limit`. They are rounded down, so that none appears to equal the limit.
    pub fn below(
        rows: &[&report::MetricRow],
        (ending, limit): (&str, f64),
        code: &'static str,
        message: &'static str,
    ) -> Option<Self> {
        let figure =
            |value| (value < limit - 1e-9).then(|| format!("{:.1}%", f64::floor(1000.0 * value + 1e-6) / 10.0));
        Self::listing(rows, ending, figure, code, message)
    }

    fn listing(
        rows: &[&report::MetricRow],
        ending: &str,
        figure: impl Fn(f64) -> Option<String>,
        code: &'static str,
        message: &'static str,
    ) -> Option<Self> {
        let named = rows.iter().filter(|row| row.metric.ends_with(ending));
        let figures: Vec<_> =
            named.filter_map(|row| Some((row.metric.clone(), figure(row.estimate.value?)?))).collect();
        (!figures.is_empty()).then_some(Self { code, message, evidence: WarningEvidence::Scores(figures) })
    }
}

/// The figures that are shown with a warning.
pub enum WarningEvidence {
    Words(String),
    /// Pairs of a metric's name and its formatted value.
    Scores(Vec<(String, String)>),
}

/// A problem gets a warning if it affects more than this share of traces.
pub const WARNING_RATE: f64 = 0.2;
