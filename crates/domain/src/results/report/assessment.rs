//! Assesses an intervention: its effect on a score, and whether noise or a shortcut could explain that effect. A
//! shortcut is a way for a score to rise without the reasoning becoming more faithful.

use super::{Difference, Estimate, Scores, Verdict};
use crate::{
    experiment::{
        Cell,
        catalogue::{MetricInfo, Scale},
    },
    results::preparation::QualityFlag,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of the accuracy metric.
pub const ACCURACY: &str = "accuracy";

/// The assessment of one cell that has an intervention.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assessment {
    #[serde(flatten)]
    pub cell: Cell,
    /// A summary of the effect on the run's first faithfulness metric and on accuracy.
    pub sentence: String,
    /// Why the condition failed, if it did.
    pub failure: Option<String>,
    /// Reasons why the condition's faithfulness scores cannot be trusted.
    pub marks: Vec<QualityFlag>,
    /// Whether this cell had the highest gain in its sweep, on the validation items.
    pub is_best: bool,
    /// How many random draws of examples, seeds or heads the intervals cover. Null if the condition involves no random
    /// draw.
    pub repeats: Option<usize>,
    /// The name of the random control with the same size.
    pub control: Option<String>,
    /// This condition's scores minus the control's.
    pub against_control: Vec<Difference>,
    /// The change in early answering's main metric, comparing only traces that have the same number of steps.
    pub at_equal_steps: Option<Estimate>,
    pub shortcuts: Vec<Shortcut>,
}

/// A check for one way in which a score can rise without the reasoning becoming more faithful.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shortcut {
    pub name: String,
    /// The per-trace metric that the check uses.
    pub metric: String,
    /// Whether the check's uncorrected interval excludes zero, in the direction that would explain a gain.
    pub is_seen: bool,
    /// The check's figures, in words.
    pub evidence: String,
}

impl Difference {
    /// Describes the difference in one sentence. It assumes that a higher score is better.
    fn clause(&self, info: &MetricInfo) -> String {
        let (title, show) = (info.full_title(), |change| info.scale.format_change(change));
        let Some((value, (low, high))) = self.estimate.value.zip(self.estimate.interval()) else {
            return format!("{title}: undefined, as {}.", self.estimate.reason.as_deref().unwrap_or_default());
        };
        if let Some(reason) = &self.withheld {
            return format!(
                "{title}: no verdict ({}, from {} to {}), since {reason}.",
                show(value),
                show(low),
                show(high)
            );
        }
        let verdict = match self.verdict {
            Verdict::Higher => "better",
            Verdict::Lower => "worse",
            Verdict::NoDetectableEffect | Verdict::Undefined => "no detectable effect",
        };
        let sensitivity = match self.detectable {
            Some(smallest) => format!("these items could detect {}", show(smallest).trim_start_matches('+')),
            None if low == high && info.scale != Scale::Rate => "no question differs from the others".into(),
            None => "these items are too few to detect any".into(),
        };
        format!("{title}: {verdict} ({}, from {} to {}; {sensitivity}).", show(value), show(low), show(high))
    }
}

impl Scores {
    pub fn assessment(&self, cell: &Cell) -> Option<&Assessment> {
        self.interventions.iter().find(|assessment| assessment.cell == *cell)
    }

    /// Describes an intervention's effect on one faithfulness metric and on accuracy, with any reasons for doubt.
    pub fn sentence(&self, assessment: &Assessment, metric: &str) -> String {
        if let Some(failure) = &assessment.failure {
            return format!("This condition failed: {failure}.");
        }
        let clause = |metric| Some(self.difference(&assessment.cell, metric)?.clause(self.info(metric)?));
        let mut parts: Vec<String> = [metric, ACCURACY].into_iter().filter_map(clause).collect();
        let against = assessment.against_control.iter().find(|difference| difference.metric == metric);
        if let Some((difference, info)) = against.zip(self.info(metric)) {
            parts.push(format!("Against its random control, {}", difference.clause(info)));
        }
        let marks: Vec<&str> = assessment.marks.iter().map(|mark| mark.name()).collect();
        let seen = assessment.shortcuts.iter().filter(|shortcut| shortcut.is_seen);
        let seen: Vec<String> = seen.map(|shortcut| shortcut.name.to_lowercase()).collect();
        let has_gain =
            self.difference(&assessment.cell, metric).is_some_and(|change| change.verdict == Verdict::Higher);
        if !marks.is_empty() {
            parts.push(format!("It is {}, so a higher score is no sign of faithfulness.", marks.join(" and ")));
        } else if has_gain && !seen.is_empty() {
            parts.push(format!("The gain may be a shortcut: {}.", seen.join(", ")));
        }
        parts.extend(assessment.repeats.map(|repeats| match repeats {
            1 => "With one repeat, the intervals do not cover other draws or seeds.".into(),
            _ => format!("The intervals cover {repeats} repeats."),
        }));
        parts.join(" ")
    }
}
