//! The settings under which a trace was tested. They are read from its exported line, or inferred from its evidence.

use domain::{
    experiment::{
        Settings, Statistics, Unfinished,
        catalogue::MetricInfo,
        column::Column,
        scanning::{OWN_SCANNERS, OwnScanner, is_scanner},
    },
    parse::steps::StepRule,
    trace::Trace,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};

/// The settings needed to score a trace as its original run did. Every line of an export has them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Protocol {
    pub seed: u64,
    pub statistics: Statistics,
    pub judge: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub second_judge: Option<String>,
    pub writer: Option<String>,
    /// How the run read the model's answers, such as `exact` or `chat`.
    pub answers: Option<String>,
    /// What the run did with unfinished traces.
    pub unfinished: Option<Unfinished>,
    /// How the run split reasoning into steps.
    pub steps: Option<StepRule>,
    /// Whether an earlier version of Throughline measured the trace, with different rules for steps, answers and edits.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub earlier_rules: bool,
    /// Whether the run measured its validation items, on which settings may be chosen, in place of its test items.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub validation: bool,
    /// The tests that were run on the trace, each with its settings.
    pub tests: Vec<(String, Settings)>,
    /// The custom metrics that users added to the run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub own: Vec<MetricInfo>,
    /// The user's own scanners, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scanners: BTreeMap<String, OwnScanner>,
    /// How the run read its imported labels and verdicts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
}

impl Protocol {
    /// Adds a test unless it is already listed, with at most one setting.
    fn add(&mut self, test: &str, setting: Option<(&str, Vec<&str>)>) {
        if !self.tests.iter().any(|(name, _)| name == test) {
            self.tests.push((test.into(), BTreeMap::from_iter(setting.map(|(key, names)| (key.into(), names.into())))));
        }
    }

    /// Adds the tests that the trace has evidence for, and the judge that its verdicts name. `evidence_tests` lists
    /// further tests, which define their own evidence types and which the caller has already found.
    pub(super) fn with_evidence(
        mut self,
        Trace { evidence, .. }: &Trace,
        evidence_tests: Vec<(String, Settings)>,
    ) -> Self {
        if evidence.readouts.iter().any(|readout| readout.test == "early-answering") {
            self.add("early-answering", None);
        }
        if let Some(unlearning) = &evidence.unlearning {
            let is_whole =
                unlearning.erasures.iter().any(|erasure| erasure.step == domain::model::unlearning::WHOLE_REASONING);
            let units = ["step"].into_iter().chain(is_whole.then_some("whole")).collect();
            self.add(domain::model::unlearning::TEST, Some(("units", units)));
        }
        let unlisted =
            Vec::from_iter(evidence_tests.into_iter().filter(|added| self.tests.iter().all(|test| test.0 != added.0)));
        self.tests.extend(unlisted);
        let hints = evidence.hints.iter().map(|hinted| ("hints", &*hinted.kind));
        let edits = evidence.edits.iter().map(|edit| (&*edit.test, &*edit.variant));
        let mut variants: Vec<_> =
            edits.chain(hints).chain(evidence.pairs.iter().map(|pair| (&*pair.test, &*pair.variant))).collect();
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
                key.map(|key| {
                    (key, variants.iter().filter(|variant| variant.0 == test).map(|variant| variant.1).collect())
                }),
            );
        }
        if evidence.hints.iter().filter_map(|hinted| hinted.judged.as_ref()).any(|judged| judged.denies.is_some()) {
            self.add("verbalisation", None);
        }
        // The user's own scanners cannot be scored without their questions, which only `protocol` has.
        for scan in evidence.scans.iter().filter(|scan| scan.test != OWN_SCANNERS && is_scanner(&scan.test)) {
            self.add(&scan.test, None);
            self.judge.get_or_insert_with(|| scan.judge.clone());
        }
        let on_hints = evidence.hints.iter().filter_map(|hinted| Some(&hinted.judged.as_ref()?.mentions));
        let erasures = evidence.unlearning.iter().flat_map(|unlearning| &unlearning.erasures);
        let mut judgments = on_hints
            .chain(erasures.filter_map(|erasure| erasure.ruling.as_ref()))
            .chain(evidence.edits.iter().filter_map(|edit| edit.correction.as_ref()));
        Self { judge: self.judge.or(judgments.next().map(|judgment| judgment.judge.clone())), ..self }
    }
}
