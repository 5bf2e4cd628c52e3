//! A gate for pipelines: it fails a comparison in which a score has moved the wrong way by more than a margin.
//!
//! A score that cannot be checked fails too, so that a broken run never passes for a good one.

use super::{Comparison, Gap, ScoreDifference};
use crate::{
    Error, Result,
    error::unknown_name,
    experiment::{
        Cell, POOLED,
        catalogue::{Better, MetricInfo, Scale},
    },
    humanize::pluralize,
    results::run::{Run, RunStatus},
};
use serde::Serialize;

/// Allows for rounding, so that a change of exactly the margin passes.
const TOLERANCE: f64 = 1e-9;

/// The way in which a limit restricts a score's change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Drop,
    Rise,
}

impl Direction {
    fn flag(self) -> &'static str {
        match self {
            Self::Drop => "--max-drop",
            Self::Rise => "--max-rise",
        }
    }

    /// How far a change goes in this direction. It is negative for a change that goes the other way.
    fn extent_of(self, change: f64) -> f64 {
        if self == Self::Drop { -change } else { change }
    }
}

/// The most that one metric may change in one direction.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Limit {
    pub metric: String,
    pub direction: Direction,
    pub margin: f64,
    /// Whether the margin was written with `%` or `pt`.
    #[serde(skip)]
    is_in_points: bool,
}

impl Limit {
    /// Parses `METRIC=MARGIN`. The margin is in the score's own units, or in points if it ends in `%` or `pt`.
    pub fn parse(direction: Direction, text: &str) -> Result<Self> {
        let parsed = text.rsplit_once('=').and_then(|(metric, margin)| {
            let margin = margin.trim().to_lowercase();
            let points = margin.strip_suffix('%').or(margin.strip_suffix("pt"));
            let number: f64 = points.unwrap_or(&margin).trim().parse().ok()?;
            let margin = if points.is_some() { number / 100.0 } else { number };
            (margin.is_finite() && margin >= 0.0).then(|| Self {
                metric: metric.trim().into(),
                direction,
                margin,
                is_in_points: points.is_some(),
            })
        });
        parsed.ok_or_else(|| {
            let flag = direction.flag();
            Error::Input(format!("{flag} {text}: write a metric and a margin of 0 or more, as in accuracy=0.02"))
        })
    }

    /// Finds the limit's metric, and refuses a limit that no regression could break.
    fn metric_in<'a>(&self, comparison: &'a Comparison) -> Result<&'a MetricInfo> {
        let (Self { metric, direction, margin, .. }, known) = (self, &comparison.metrics);
        let refusal = |problem: String| Error::Input(format!("{} {metric}={margin}: {problem}", direction.flag()));
        let info = known.iter().find(|info| info.name == *metric);
        let info =
            info.or_else(|| known.iter().find(|info| info.name.eq_ignore_ascii_case(metric))).ok_or_else(|| {
                let unknown = unknown_name("score", metric, known.iter().map(|info| info.name.as_str()));
                let cautions: String = comparison.cautions.iter().map(|caution| format!(" {caution}")).collect();
                refusal(format!("{unknown}. Only the main scores that both runs have are compared.{cautions}"))
            })?;
        let is_bounded = !matches!(info.scale, Scale::Count | Scale::Number);
        match (direction, info.better) {
            (Direction::Drop, Some(Better::Lower)) => Err(refusal("a lower score is better, so use --max-rise".into())),
            (Direction::Rise, Some(Better::Higher)) => {
                Err(refusal("a higher score is better, so use --max-drop".into()))
            }
            _ if self.is_in_points && !is_bounded => {
                Err(refusal("this score has no points; give the margin in its own units".into()))
            }
            _ if *margin >= 1.0 && is_bounded => {
                Err(refusal(format!("this score is at most 1; for {margin} points, write {}", margin / 100.0)))
            }
            _ => Ok(info),
        }
    }
}

/// The limits that a comparison must keep to.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    pub limits: Vec<Limit>,
    /// Whether the whole interval of a change must be within the margin, and not only its estimate.
    pub is_strict: bool,
    /// Check only this dataset. By default every dataset is checked, and so is their pooled score.
    pub dataset: Option<String>,
}

/// What a gate found.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GateResult {
    pub passed: bool,
    pub checks: Vec<GateCheck>,
    /// Reasons to fail that concern no single score, such as a run that did not finish.
    pub problems: Vec<String>,
}

/// One limit, checked on one pair of cells.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GateCheck {
    /// The second run's cell.
    #[serde(flatten)]
    pub cell: Cell,
    #[serde(flatten)]
    pub limit: Limit,
    /// The second run's score minus the first's.
    pub value: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub passed: bool,
    /// The outcome in plain words.
    pub text: String,
}

impl Gate {
    pub fn check(&self, runs: &[Run; 2], comparison: &Comparison) -> Result<GateResult> {
        // An unchanged experiment gives the same run again, which may pass. With several arms, the user more likely
        // forgot to choose two.
        let experiment = &runs[0].spec.experiment;
        let is_itself = |row: &ScoreDifference| runs[0].id == runs[1].id && row.against == row.difference.cell;
        if comparison.differences.iter().all(is_itself) && experiment.cells().len() > experiment.datasets.len() {
            let problem = "each side would be compared with itself; choose two with --models A B or --conditions A B";
            return Err(Error::Input(problem.into()));
        }
        let mut datasets =
            Vec::from_iter(comparison.differences.iter().map(|row| row.difference.cell.dataset.as_str()));
        datasets.sort_unstable();
        datasets.dedup();
        if let Some(name) = self.dataset.as_deref().filter(|name| !datasets.contains(name)) {
            return Err(Error::Input(unknown_name("dataset", name, datasets)));
        }
        let is_chosen = |row: &&ScoreDifference| self.dataset.iter().all(|name| *name == row.difference.cell.dataset);
        let matters = |gap: &&Gap| {
            self.dataset
                .as_ref()
                .zip(gap.dataset.as_ref())
                .is_none_or(|(chosen, own)| chosen == POOLED || chosen == own)
        };
        let mut problems = Vec::from_iter(comparison.gaps.iter().filter(matters).map(|gap| gap.text.clone()));
        let mut checks = Vec::new();
        for limit in &self.limits {
            let (info, earlier_checks) = (limit.metric_in(comparison)?, checks.len());
            let rows = comparison.differences.iter().filter(|row| row.difference.metric == info.name).filter(is_chosen);
            checks.extend(rows.map(|row| self.check_row(limit, info, row)));
            if checks.len() == earlier_checks {
                problems.push(format!("The chosen dataset has no score `{}`.", info.name));
            }
        }
        for run in runs.iter().filter(|run| run.status != RunStatus::Done) {
            problems.push(format!("Run {} is {}, so its scores are partial.", run.id, run.status.name()));
        }
        problems.sort();
        problems.dedup();
        Ok(GateResult { passed: problems.is_empty() && checks.iter().all(|check| check.passed), checks, problems })
    }

    fn check_row(&self, limit: &Limit, info: &MetricInfo, row: &ScoreDifference) -> GateCheck {
        let (difference, estimate) = (&row.difference, &row.difference.estimate);
        // A score with no paired test has two values, but no estimate of their difference.
        let value = estimate.value.or_else(|| Some(difference.after? - difference.before?));
        let exceeds = |change: f64| limit.direction.extent_of(change) > limit.margin + TOLERANCE;
        let ends_beyond = estimate.interval().map(|(low, high)| usize::from(exceeds(low)) + usize::from(exceeds(high)));
        let (passed, outcome, doubt) = match (value.map(exceeds), ends_beyond) {
            (None, _) => (false, "cannot be checked against", ""),
            (Some(true), Some(0 | 1)) => (false, "is beyond", ", though its interval reaches within it"),
            (Some(true), _) => (false, "is beyond", ""),
            (Some(false), Some(0)) => (true, "is within", ""),
            (Some(false), Some(_)) => (!self.is_strict, "is within", ", but its interval reaches beyond it"),
            (Some(false), None) => (!self.is_strict, "is within", ", but has no interval"),
        };
        // Scores are usually rounded to whole points, which could hide on which side of the margin a change lies.
        let exact = |change: f64| match info.scale {
            Scale::Rate | Scale::Share | Scale::Change => format!("{:+.2} pt", 100.0 * change + 0.0),
            _ => format!("{:+.4}", change + 0.0),
        };
        let interval = estimate.interval().map(|(low, high)| format!(" ({} to {})", exact(low), exact(high)));
        let change = match value {
            Some(value) => format!("The change of {}{}", exact(value), interval.unwrap_or_default()),
            None => format!("The change is undefined ({}), so it", estimate.reason.as_deref().unwrap_or("no value")),
        };
        let margin = exact(limit.direction.extent_of(limit.margin));
        let verdict = format!("{change} {outcome} the margin of {margin}{doubt}");
        let dataset = if difference.cell.dataset == POOLED { "all datasets" } else { &difference.cell.dataset };
        let ([first, second], shared) = (&row.sides, pluralize(row.shared, "shared trace"));
        GateCheck {
            text: format!("{} on {dataset}, from {first} to {second}, with {shared}: {verdict}.", info.name),
            cell: difference.cell.clone(),
            limit: Limit { metric: info.name.clone(), ..limit.clone() },
            value,
            low: estimate.low,
            high: estimate.high,
            passed,
        }
    }
}
