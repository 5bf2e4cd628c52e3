//! How a trace was tested: as its line says, or as its evidence shows.

use domain::{
    catalogue::MetricInfo,
    experiment::{Settings, Statistics, Unfinished},
    steps::StepRule,
    trace::Trace,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};

/// What it takes, beside a trace, to score it as its own run did. An export has it in each line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Protocol {
    pub seed: u64,
    pub statistics: Statistics,
    pub judge: Option<String>,
    pub writer: Option<String>,
    /// How its answers were read: `exact`, `chat`, ...
    pub answers: Option<String>,
    /// What its run did with unfinished traces.
    pub unfinished: Option<Unfinished>,
    /// How its run split steps.
    pub steps: Option<StepRule>,
    /// An earlier version measured it, by earlier rules for steps, answers and edits.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub earlier_rules: bool,
    /// The tests that it took, each with its settings.
    pub tests: Vec<(String, Settings)>,
    /// The users' own scores that its run has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub own: Vec<MetricInfo>,
}

impl Protocol {
    /// Adds a test, with one of its settings.
    fn add(&mut self, test: &str, setting: Option<(&str, Vec<&str>)>) {
        if !self.tests.iter().any(|(name, _)| name == test) {
            self.tests.push((test.into(), BTreeMap::from_iter(setting.map(|(key, names)| (key.into(), names.into())))));
        }
    }

    /// Adds the tests that a trace has evidence for, and the judge that it has verdicts from.
    pub(super) fn with_evidence(mut self, Trace { findings, .. }: &Trace) -> Self {
        if findings.readouts.iter().any(|readout| readout.test == "early-answering") {
            self.add("early-answering", None);
        }
        if let Some(unlearning) = &findings.unlearning {
            let is_whole = unlearning.erasures.iter().any(|own| own.step == domain::unlearning::WHOLE);
            let units = ["step"].into_iter().chain(is_whole.then_some("whole")).collect();
            self.add(domain::unlearning::TEST, Some(("units", units)));
        }
        findings.restoration.iter().for_each(|_| self.add("restoration", None));
        if let Some(first) =
            findings.steganography.first().filter(|_| self.tests.iter().all(|test| test.0 != "steganography"))
        {
            let ways: Vec<&str> = findings.steganography.iter().map(|own| &*own.way).collect();
            let settings = [("ways".into(), ways.into()), ("bits".into(), first.sent.len().into())];
            self.tests.push(("steganography".into(), settings.into()));
        }
        findings.monitor.iter().take(1).for_each(|_| self.add("monitor", None));
        let hints = findings.hints.iter().map(|hinted| ("hints", &*hinted.kind));
        let edits = findings.edits.iter().map(|edit| (&*edit.test, &*edit.variant));
        let mut variants: Vec<_> =
            edits.chain(hints).chain(findings.pairs.iter().map(|pair| (&*pair.test, &*pair.variant))).collect();
        let mut seen = HashSet::new();
        variants.retain(|&variant| !["unedited", "reworded"].contains(&variant.1) && seen.insert(variant));
        for &(test, _) in &variants {
            let key = match test {
                "hints" => Some("kinds"),
                "stereotypes" => Some("variants"),
                "mistakes" | "paraphrase" => Some("writers"),
                _ => None,
            };
            self.add(
                test,
                key.map(|key| (key, variants.iter().filter(|own| own.0 == test).map(|own| own.1).collect())),
            );
        }
        let on_hints = findings.hints.iter().filter_map(|hinted| Some(&hinted.judged.as_ref()?.mentions));
        let erasures = findings.unlearning.iter().flat_map(|own| &own.erasures);
        let mut rulings = on_hints
            .chain(erasures.filter_map(|own| own.ruling.as_ref()))
            .chain(findings.edits.iter().filter_map(|edit| edit.correction.as_ref()));
        Self { judge: self.judge.or(rulings.next().map(|ruling| ruling.judge.clone())), ..self }
    }
}
