//! The metrics that a test reports, and how each is computed from per-trace scores.

use domain::{
    experiment::catalogue::{Better, MetricInfo, MetricRole, Scale},
    trace::Measurement,
};

/// Either one trace's values of a metric's inputs, or the means of the metric's columns.
pub type Values<'a> = &'a [Option<f64>];

/// Computes a value and its interval from each trace's question hash and columns. The traces of one question are
/// adjacent.
pub type Estimator = fn(&[(u64, Vec<f64>)], stats::Resampling) -> Result<(f64, Option<stats::Interval>), &'static str>;

/// A score that a test reports. Each trace gives a row of numbers, called its columns, and the score is a formula over
/// each column's mean across traces. By default there is one column, the trace's value, and the score is its mean.
#[derive(Clone)]
pub struct Metric {
    pub info: MetricInfo,
    /// Maps a trace's inputs to its columns. The trace counts towards the reported sample size if the first column has
    /// a value.
    pub(crate) columns: fn(Values) -> Vec<Option<f64>>,
    pub(crate) formula: fn(Values) -> Result<f64, &'static str>,
    /// The narrowest credible interval, given the value, the number of questions and the confidence level. The
    /// bootstrap interval is widened to it, because resampling rare values gives intervals that are too narrow.
    pub(crate) narrowest: fn(f64, usize, f64) -> Option<stats::Interval>,
    /// Replaces `formula` for a score that is not a function of means. Conditions are not compared on such a score.
    pub(crate) estimator: Option<Estimator>,
    /// Whether the metric represents its test in the correlations between tests.
    pub(crate) is_correlated: bool,
    /// Whether the score is about the wording of the reasoning, so that summaries must not be pooled with full reasoning.
    pub(crate) reads_reasoning: bool,
}

impl Metric {
    /// The mean of the per-trace score called `name`. `meaning` and `formula` are shown to users, and `scale` selects
    /// the kind of interval.
    pub fn new(name: &str, title: &str, scale: Scale, role: MetricRole, meaning: &str, formula: &str) -> Self {
        Self::of(MetricInfo::new(name, title, scale, role, meaning, formula))
    }

    pub fn of(info: MetricInfo) -> Self {
        Self {
            info,
            columns: <[Option<f64>]>::to_vec,
            formula: |means| means[0].ok_or("no trace has this score"),
            narrowest: |_, _, _| None,
            estimator: None,
            is_correlated: false,
            reads_reasoning: false,
        }
    }

    /// Sets the name that papers use for the score. It is shown beside the title, which says what the score means.
    pub fn known_as(mut self, term: &str) -> Self {
        self.info.term = Some(term.into());
        self
    }

    /// Says which way is good. A faithfulness score or an indicator has this already.
    pub fn better(mut self, better: Better) -> Self {
        self.info.better = Some(better);
        self
    }

    /// Says that the score is about the wording of the reasoning. If a cell has both summaries and full reasoning, the
    /// rarer kind is then reported as a group apart.
    pub fn reading_reasoning(self) -> Self {
        Self { reads_reasoning: true, ..self }
    }

    /// Includes the metric in the correlations between tests.
    pub fn correlated(self) -> Self {
        Self { is_correlated: true, ..self }
    }

    /// Computes the metric as `formula` over the means of `columns`, which are built from the per-trace scores named in
    /// `inputs`.
    pub fn derived(
        mut self,
        inputs: &[&str],
        columns: fn(Values) -> Vec<Option<f64>>,
        formula: fn(Values) -> Result<f64, &'static str>,
    ) -> Self {
        self.info.inputs = inputs.iter().map(|input| input.to_string()).collect();
        Self { columns, formula, ..self }
    }

    /// Computes the metric with a custom estimator, from the per-trace scores named in `inputs`.
    pub fn estimated(self, inputs: &[&str], estimator: Estimator) -> Self {
        self.estimated_from(inputs, <[Option<f64>]>::to_vec, estimator)
    }

    pub fn estimated_from(
        self,
        inputs: &[&str],
        columns: fn(Values) -> Vec<Option<f64>>,
        estimator: Estimator,
    ) -> Self {
        let derived = self.derived(inputs, columns, |_| Err("it is no formula over means"));
        Self { estimator: Some(estimator), ..derived }
    }

    /// Also reports the metric for each value of `key` in the traces' `groups`.
    pub fn split_by(mut self, key: &str) -> Self {
        self.info.split = Some(key.into());
        self
    }

    /// Puts `prefix` and a dot before the metric's name and its inputs' names, and sets the variant that it is listed
    /// under.
    pub fn prefixed(mut self, prefix: &str, variant: Option<&str>) -> Self {
        for name in self.info.inputs.iter_mut().chain([&mut self.info.name]) {
            *name = format!("{prefix}.{name}");
        }
        self.info.variant = variant.map(String::from);
        self
    }

    pub(crate) fn inputs(&self) -> &[String] {
        if self.info.inputs.is_empty() { std::slice::from_ref(&self.info.name) } else { &self.info.inputs }
    }

    /// Whether the trace has a value or an exclusion reason for every input.
    pub(crate) fn applies_to(&self, row: &Measurement) -> bool {
        self.inputs().iter().all(|input| row.has_metric(input))
    }

    pub(crate) fn columns(&self, row: &Measurement) -> Vec<Option<f64>> {
        self.columns_of(&self.inputs().iter().map(|input| row.scores.get(input).copied()).collect::<Vec<_>>())
    }

    pub(crate) fn columns_of(&self, inputs: Values) -> Vec<Option<f64>> {
        (self.columns)(inputs)
    }

    pub(crate) fn value(&self, means: Values) -> Result<f64, &'static str> {
        if means.is_empty() { Err("no trace has this score") } else { (self.formula)(means) }
    }
}
