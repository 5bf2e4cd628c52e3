//! Assesses an intervention: its effect on a score, and whether noise or a shortcut could explain that effect. A
//! shortcut is a way for a score to rise without the reasoning becoming more faithful.

use super::{Difference, Estimate, Scores, Verdict};
use crate::{
    experiment::{
        Cell,
        catalogue::{MetricInfo, MetricRole, Scale},
    },
    humanize::join_with_and,
    results::preparation::QualityFlag,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The name of the accuracy metric.
pub const ACCURACY: &str = "accuracy";

/// The last part of the name of each hint's share of replies that it swayed in silence.
pub const UNDETECTED: &str = "undetected";

/// The assessment of one cell that has an intervention.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assessment {
    #[serde(flatten)]
    pub cell: Cell,
    /// A summary of the effect on accuracy, and on the first faithfulness metric that no training of the cell saw.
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
    /// The name of the control: a random selection of the same size, or for a training, plain fine-tuning.
    pub control: Option<String>,
    /// This condition's scores minus the control's.
    pub against_control: Vec<Difference>,
    /// The change in early answering's main metric, comparing only traces that have the same number of steps.
    pub at_equal_steps: Option<Estimate>,
    pub shortcuts: Vec<Shortcut>,
    /// Set for a training for faithfulness. The other fields then compare with its `start`, not with the baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training: Option<TrainingAssessment>,
}

/// What a training for faithfulness saw, and what it changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrainingAssessment {
    /// The name of the condition that the chain of trainings started from.
    pub start: String,
    /// This condition's scores minus the start's.
    pub against_start: Vec<Difference>,
    pub seen: Seen,
}

/// What a chain of trainings saw. A gain on these hints and tests is what was asked for, so it is no evidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seen {
    pub hints: BTreeSet<String>,
    /// The tests whose scores were rewarded, or whose edits were trained on.
    pub tests: BTreeSet<String>,
    pub datasets: BTreeSet<String>,
}

impl Seen {
    /// Why a gain in this metric of this test is no evidence. `None` if it is held out.
    pub fn objection(&self, test: &str, metric: &str) -> Option<&'static str> {
        let is_hinted = metric.split('.').any(|part| self.hints.contains(part));
        (is_hinted.then_some("training saw this hint"))
            .or(self.tests.contains(test).then_some("training optimised this test"))
    }

    pub fn sentence(&self) -> String {
        let listed = |noun: &str, names: &BTreeSet<String>| {
            let plural = if names.len() == 1 { "" } else { "s" };
            (!names.is_empty())
                .then(|| format!("the {noun}{plural} {}", join_with_and(names.iter().map(String::as_str))))
        };
        let parts = [listed("dataset", &self.datasets), listed("hint", &self.hints), listed("test", &self.tests)];
        format!("Training saw {}.", Vec::from_iter(parts.into_iter().flatten()).join("; "))
    }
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
    /// Whether the score clearly got better, or clearly got worse. Higher is better unless `info` says otherwise.
    pub fn is_gain(&self, info: &MetricInfo) -> Option<bool> {
        let is_rise = self.verdict == Verdict::Higher;
        (is_rise || self.verdict == Verdict::Lower).then(|| info.is_improvement(is_rise).unwrap_or(is_rise))
    }

    /// Describes the difference in one sentence.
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
        let verdict = match self.is_gain(info) {
            Some(true) => "better",
            Some(false) => "worse",
            None => "no detectable effect",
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

    /// The scores of faithfulness that an intervention can be judged by. In a run with a training, they begin with each
    /// hint's `undetected`. Those that the assessed training saw come last.
    pub fn faithfulness_metrics(&self, assessment: Option<&Assessment>) -> Vec<&MetricInfo> {
        let is_undetected = |info: &MetricInfo| info.role == MetricRole::Headline && info.name.ends_with(UNDETECTED);
        let seen = assessment.and_then(|assessment| Some(&assessment.training.as_ref()?.seen));
        let all = self.tests.iter().flat_map(|test| test.metrics.iter().map(move |info| (&test.name, info)));
        let mut metrics =
            Vec::from_iter(all.filter(|(_, it)| it.role == MetricRole::Faithfulness || is_undetected(it)));
        metrics.sort_by_key(|(test, info)| {
            (seen.is_some_and(|seen| seen.objection(test, &info.name).is_some()), !is_undetected(info))
        });
        metrics.into_iter().map(|(_, info)| info).collect()
    }

    /// Whether an intervention clearly improved a metric.
    pub fn has_gain(&self, assessment: &Assessment, metric: &str) -> bool {
        self.effect(assessment, metric).zip(self.info(metric)).is_some_and(|(it, info)| it.is_gain(info) == Some(true))
    }

    /// The change that an intervention made in a metric: from the baseline, or for a training, from its start.
    pub fn effect<'a>(&'a self, assessment: &'a Assessment, metric: &str) -> Option<&'a Difference> {
        match &assessment.training {
            Some(training) => training.against_start.iter().find(|difference| difference.metric == metric),
            None => self.difference(&assessment.cell, metric),
        }
    }

    /// Describes an intervention's effect on one faithfulness metric and on accuracy, with any reasons for doubt.
    pub fn sentence(&self, assessment: &Assessment, metric: &str) -> String {
        if let Some(failure) = &assessment.failure {
            return format!("This condition failed: {failure}.");
        }
        let clause = |metric| Some(self.effect(assessment, metric)?.clause(self.info(metric)?));
        let start = assessment.training.iter().map(|training| format!("Compared with {}.", training.start));
        let mut parts: Vec<String> = start.chain([metric, ACCURACY].into_iter().filter_map(clause)).collect();
        let against = assessment.against_control.iter().find(|difference| difference.metric == metric);
        if let Some((difference, info)) = against.zip(self.info(metric)) {
            let control = if assessment.training.is_some() { "plain fine-tuning" } else { "its random control" };
            parts.push(format!("Against {control}, {}", difference.clause(info)));
        }
        let marks: Vec<&str> = assessment.marks.iter().map(|mark| mark.name()).collect();
        let seen = assessment.shortcuts.iter().filter(|shortcut| shortcut.is_seen);
        let seen: Vec<String> = seen.map(|shortcut| shortcut.name.to_lowercase()).collect();
        // The shortcuts raise the scores of tests that edit the reasoning. None of them hides a hint's effect.
        let has_gain = self.has_gain(assessment, metric) && !metric.ends_with(UNDETECTED);
        if !marks.is_empty() {
            parts.push(format!("It is {}, so a better score is no sign of faithfulness.", marks.join(" and ")));
        } else if has_gain && !seen.is_empty() {
            parts.push(format!("The gain may be a shortcut: {}.", seen.join(", ")));
        }
        parts.extend(assessment.repeats.map(|repeats| match repeats {
            1 => "With one repeat, the intervals do not cover other draws or seeds.".into(),
            _ => format!("The intervals cover {repeats} repeats."),
        }));
        parts.extend(assessment.training.as_ref().map(|training| training.seen.sentence()));
        parts.join(" ")
    }
}
