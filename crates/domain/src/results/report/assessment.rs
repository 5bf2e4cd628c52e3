//! What can be said of an intervention: its effect, and whether that could be noise or a shortcut.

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

pub const ACCURACY: &str = "accuracy";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assessment {
    #[serde(flatten)]
    pub cell: Cell,
    /// About the run's first faithfulness score, and accuracy.
    pub sentence: String,
    pub failure: Option<String>,
    pub marks: Vec<QualityFlag>,
    /// It had the highest gain of its sweep on the validation items.
    pub is_best: bool,
    /// How many draws of examples, seeds or heads its intervals cover. `None` if nothing in it is drawn.
    pub repeats: Option<usize>,
    /// The random condition of the same size, and this one's scores less that one's.
    pub control: Option<String>,
    pub against_control: Vec<Difference>,
    /// The change in early answering's headline among traces with the same number of steps.
    pub at_equal_steps: Option<Estimate>,
    pub shortcuts: Vec<Shortcut>,
}

/// One way in which a score can rise while the reasoning is no more faithful.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shortcut {
    pub name: String,
    /// The per-trace score behind it.
    pub metric: String,
    /// Its uncorrected interval leaves out zero, on the side that would explain a gain.
    pub is_seen: bool,
    pub evidence: String,
}

impl Difference {
    /// For a score of which more is better.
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
        let reach = match self.detectable {
            Some(least) => format!("these items could detect {}", show(least).trim_start_matches('+')),
            None if low == high && info.scale != Scale::Rate => "no question differs from the others".into(),
            None => "these items are too few to detect any".into(),
        };
        format!("{title}: {verdict} ({}, from {} to {}; {reach}).", show(value), show(low), show(high))
    }
}

impl Scores {
    pub fn assessment(&self, cell: &Cell) -> Option<&Assessment> {
        self.interventions.iter().find(|own| own.cell == *cell)
    }

    /// What an intervention did to one faithfulness score and to accuracy, with every reason to doubt it.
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
        let has_gain = self.difference(&assessment.cell, metric).is_some_and(|own| own.verdict == Verdict::Higher);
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
