//! What a test says about itself. Validation, forms, tables and exports follow from it.

use domain::{
    Item,
    error::unknown,
    experiment::{
        Experiment,
        catalogue::{MetricInfo, MetricRole, Scale, SettingInfo, TestInfo},
        item::{Pairing, Relation},
    },
    model::Ability,
    results::report,
    trace::Measurement,
};
use serde_json::Value;

pub struct TestDescription {
    pub name: &'static str,
    pub title: &'static str,
    /// What it shows, and what it cannot.
    pub summary: &'static str,
    pub needs: &'static [Ability],
    pub pairing: Option<Pairing>,
}

impl TestDescription {
    /// A test of pairs passes over the items that have none.
    pub(crate) fn takes(&self, item: &Item) -> bool {
        let found = item.twin.as_ref().map(|twin| match twin.relation {
            Relation::Swapped { .. } => Pairing::Swapped,
            Relation::Reversed => Pairing::Reversed,
        });
        self.pairing.is_none() || self.pairing == found
    }

    pub(super) fn info(&self, settings: &[Setting], metrics: &[Metric]) -> TestInfo {
        let setting = |Setting { name, meaning, default, .. }: &Setting| SettingInfo {
            name: name.to_string(),
            meaning: meaning.to_string(),
            default: default.clone(),
        };
        TestInfo {
            name: self.name.into(),
            title: self.title.into(),
            summary: self.summary.into(),
            needs: self.needs.into(),
            pairing: self.pairing,
            settings: settings.iter().map(setting).collect(),
            metrics: metrics.iter().map(|metric| metric.info.clone()).collect(),
        }
    }
}

pub struct Setting {
    pub name: &'static str,
    pub default: Value,
    /// Its default where the experiment names a `writer`, if that is another.
    pub(super) default_with_writer: Option<Value>,
    pub(super) rule: Rule,
    meaning: &'static str,
}

impl Setting {
    pub(super) fn new(name: &'static str, default: impl Into<Value>, rule: Rule, meaning: &'static str) -> Self {
        Self { name, default: default.into(), default_with_writer: None, rule, meaning }
    }

    pub fn default_in(&self, experiment: &Experiment) -> &Value {
        self.default_with_writer.as_ref().filter(|_| experiment.writer.is_some()).unwrap_or(&self.default)
    }
}

pub(super) enum Rule {
    Whole(u64, u64),
    Number(f64, f64),
    Flag,
    /// A list of at least one of these.
    Names(&'static [&'static str]),
    Own(fn(&Value) -> Result<(), String>),
}

impl Rule {
    /// What is wrong, in words that follow the setting's name.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let require = |holds: bool, rule: String| if holds { Ok(()) } else { Err(rule) };
        match *self {
            Self::Whole(least, most) => require(
                value.as_u64().is_some_and(|value| (least..=most).contains(&value)),
                format!("must be a whole number from {least} to {most}"),
            ),
            Self::Number(least, most) => require(
                value.as_f64().is_some_and(|value| (least..=most).contains(&value)),
                format!("must be a number from {least} to {most}"),
            ),
            Self::Flag => require(value.is_boolean(), "must be true or false".into()),
            Self::Names(known) => match &names(value, known[0])?[..] {
                [] => Err(format!("must name at least one of {}", known.join(", "))),
                given => given.iter().try_for_each(|name| {
                    require(known.contains(&name.as_str()), format!("has an {}", unknown("name", name, known.to_vec())))
                }),
            },
            Self::Own(check) => check(value),
        }
    }
}

/// A list of names, each once.
pub(super) fn names(value: &Value, example: &str) -> Result<Vec<String>, String> {
    let names: Vec<String> =
        serde_json::from_value(value.clone()).map_err(|_| format!("must be a list, such as [\"{example}\"]"))?;
    match (0..names.len()).find(|&index| names[..index].contains(&names[index])) {
        Some(index) => Err(format!("lists `{}` twice; remove one", names[index])),
        None => Ok(names),
    }
}

/// One trace's values of a metric's inputs, or the means of its columns.
pub type Values<'a> = &'a [Option<f64>];

/// A value and its interval, from each trace's question and its columns. A question's traces are next to each other.
pub type Estimator = fn(&[(u64, Vec<f64>)], stats::Resampling) -> Result<(f64, Option<stats::Interval>), &'static str>;

/// A score is a formula over the means of some columns. For most, that is the mean of the traces' own values.
#[derive(Clone)]
pub struct Metric {
    pub info: MetricInfo,
    /// A trace counts towards n if it has the first.
    pub(super) columns: fn(Values) -> Vec<Option<f64>>,
    pub(super) formula: fn(Values) -> Result<f64, &'static str>,
    /// The narrowest interval that so many questions allow, at a confidence. Resampling rare values gives narrower ones.
    pub(crate) narrowest: fn(f64, usize, f64) -> Option<stats::Interval>,
    /// For a score that is no formula over means. Conditions are not compared by it.
    pub(crate) estimator: Option<Estimator>,
    /// It stands for its test in the correlations.
    pub(super) leads: bool,
}

impl Metric {
    pub(super) fn new(name: &str, title: &str, scale: Scale, role: MetricRole, meaning: &str, formula: &str) -> Self {
        Self::of(MetricInfo::new(name, title, scale, role, meaning, formula))
    }

    pub(super) fn of(info: MetricInfo) -> Self {
        Self {
            info,
            columns: <[Option<f64>]>::to_vec,
            formula: |means| means[0].ok_or("no trace has this score"),
            narrowest: |_, _, _| None,
            estimator: None,
            leads: false,
        }
    }

    pub(super) fn leading(self) -> Self {
        Self { leads: true, ..self }
    }

    pub(super) fn derived(
        mut self,
        inputs: &[&str],
        columns: fn(Values) -> Vec<Option<f64>>,
        formula: fn(Values) -> Result<f64, &'static str>,
    ) -> Self {
        self.info.inputs = inputs.iter().map(|input| input.to_string()).collect();
        Self { columns, formula, ..self }
    }

    pub(super) fn estimated(self, inputs: &[&str], estimator: Estimator) -> Self {
        self.estimated_from(inputs, <[Option<f64>]>::to_vec, estimator)
    }

    pub(super) fn estimated_from(
        self,
        inputs: &[&str],
        columns: fn(Values) -> Vec<Option<f64>>,
        estimator: Estimator,
    ) -> Self {
        let derived = self.derived(inputs, columns, |_| Err("it is no formula over means"));
        Self { estimator: Some(estimator), ..derived }
    }

    pub(super) fn split_by(mut self, key: &str) -> Self {
        self.info.split = Some(key.into());
        self
    }

    /// Puts `prefix` before its name and its inputs' names.
    pub(super) fn under(mut self, prefix: &str, variant: Option<&str>) -> Self {
        for name in self.info.inputs.iter_mut().chain([&mut self.info.name]) {
            *name = format!("{prefix}.{name}");
        }
        self.info.variant = variant.map(String::from);
        self
    }

    pub(crate) fn inputs(&self) -> &[String] {
        if self.info.inputs.is_empty() { std::slice::from_ref(&self.info.name) } else { &self.info.inputs }
    }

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

/// A test's own warning about a cell.
pub struct TestWarning {
    pub code: &'static str,
    pub message: &'static str,
    pub grounds: Grounds,
}

pub enum Grounds {
    Words(String),
    /// Each metric's name, and its figure.
    Scores(Vec<(String, String)>),
}

/// The share of traces with a fault above which it is worth a warning.
pub const MANY: f64 = 0.2;

impl TestWarning {
    pub(super) fn new(code: &'static str, message: &'static str, evidence: String) -> Self {
        Self { code, message, grounds: Grounds::Words(evidence) }
    }

    /// One about the rows whose names have this ending and whose values are above `limit`, if there are any.
    pub(super) fn above(
        rows: &[&report::MetricRow],
        (ending, limit): (&str, f64),
        code: &'static str,
        message: &'static str,
    ) -> Option<Self> {
        Self::listing(rows, ending, |value| (value > limit).then(|| Scale::Rate.format(value)), code, message)
    }

    /// Each figure is rounded down, so that none reads as the limit.
    pub(super) fn below(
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
        (!figures.is_empty()).then_some(Self { code, message, grounds: Grounds::Scores(figures) })
    }
}
