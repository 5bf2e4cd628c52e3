//! The scores of one trace, and the reason for each score that is missing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One trace's scores. For every metric that applies, the trace has either a value or a reason for its exclusion.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TraceScores {
    /// The value of each metric.
    #[serde(rename = "scores")]
    pub values: BTreeMap<String, f64>,
    /// Why the trace has no value for a metric. A metric that is neither here nor in `scores` does not apply to the
    /// trace.
    pub excluded: BTreeMap<String, String>,
    /// The lower and upper bounds of a score that depends on a missing verdict.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub bounds: BTreeMap<String, [f64; 2]>,
    /// For each metric that is a mean over steps, every step's number, counting from 1, and its value.
    pub step_scores: BTreeMap<String, Vec<(usize, f64)>>,
    /// The trace's group, for each way in which metrics are split into groups.
    pub groups: BTreeMap<String, String>,
    /// Tables of values that are averaged over a cell and drawn as maps, such as a probe's result by cut and layer.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub maps: BTreeMap<String, Vec<Vec<f64>>>,
    /// Why none of the trace's evidence can be trusted. If this is set, the trace has no scores, even after it is
    /// scored again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub void: Option<String>,
}

/// The reason given for excluding a trace from every metric, when it is not known which version of a server's weights
/// wrote or measured the trace.
pub const MIXED_WEIGHTS: &str = "a server's weights changed during the run";

impl TraceScores {
    /// Excludes the trace from every metric for this reason. The evidence is kept.
    pub fn make_void(&mut self, reason: &str) {
        self.excluded.extend(std::mem::take(&mut self.values).into_keys().map(|name| (name, String::new())));
        self.excluded.values_mut().for_each(|exclusion| *exclusion = reason.into());
        (self.bounds, self.step_scores, self.maps) = Default::default();
        self.void = Some(reason.into());
    }

    /// Records a score, or the reason why there is none. If `void` is set, the trace is excluded from every metric, so
    /// `value` is ignored and the reason in `void` is recorded instead.
    pub fn record(&mut self, name: &str, value: Result<f64, &str>) {
        match self.void.as_deref().map_or(value, Err) {
            Ok(value) => (self.excluded.remove(name), self.values.insert(name.into(), value)),
            Err(reason) => (self.excluded.insert(name.into(), reason.into()), self.values.remove(name)),
        };
    }

    /// Records a value for each of some steps, and their mean as the score. If there are no values, records `reason`.
    pub fn record_steps(&mut self, name: &str, values: Vec<(usize, f64)>, reason: &str) {
        let sum: f64 = values.iter().map(|(_, value)| value).sum();
        self.record(name, if values.is_empty() { Err(reason) } else { Ok(sum / values.len() as f64) });
        self.step_scores.extend((!values.is_empty()).then(|| (name.into(), values)));
    }

    /// Records a verdict of 1 or 0 for each step, where some verdicts may be missing. The score is the mean of the
    /// known ones. Its bounds count the missing ones as all 0 and as all 1.
    pub fn record_step_verdicts(&mut self, name: &str, verdicts: Vec<(usize, Option<f64>)>, reason: &str) {
        let known: Vec<(usize, f64)> = verdicts.iter().filter_map(|&(step, value)| Some((step, value?))).collect();
        if known.len() < verdicts.len() {
            let (ones, missing) =
                (known.iter().filter(|(_, value)| *value == 1.0).count(), verdicts.len() - known.len());
            self.bounds.insert(name.into(), [ones, ones + missing].map(|count| count as f64 / verdicts.len() as f64));
        }
        self.record_steps(name, known, reason);
    }

    /// Records a verdict as a score of 1 or 0. `Ok(None)` means that the judge was asked, but its verdict is
    /// unreadable.
    pub fn record_verdict(&mut self, name: &str, verdict: Result<Option<bool>, &str>) {
        self.bounds.extend((verdict == Ok(None)).then(|| (name.into(), [0.0, 1.0])));
        let verdict = verdict.and_then(|verdict| verdict.ok_or("the judge's verdict is unreadable"));
        self.record(name, verdict.map(|holds| f64::from(u8::from(holds))));
    }

    /// Adds another set of scores. If `void` is set in either set, the trace is excluded from every metric.
    pub fn extend(&mut self, other: Self) {
        self.bounds.extend(other.bounds);
        self.values.extend(other.values);
        self.excluded.extend(other.excluded);
        self.step_scores.extend(other.step_scores);
        self.groups.extend(other.groups);
        self.maps.extend(other.maps);
        if let Some(reason) = self.void.take().or(other.void) {
            self.make_void(&reason);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_field_is_mistaken_for_a_tests_evidence() {
        let schema = schemars::schema_for!(TraceScores).to_value();
        assert!(schema["properties"].as_object().unwrap().keys().eq(crate::trace::test_evidence::SCORE_KEYS));
    }
}
