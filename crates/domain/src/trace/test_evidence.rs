//! Lets a test define its own type of evidence. A trace stores that evidence as JSON, under the test's name.

use crate::experiment::Settings;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

/// A type of evidence that belongs to one test. A type that implements this is stored, exported and imported with each
/// trace.
pub trait TestEvidence: Serialize + DeserializeOwned {
    /// The name of the test, which is also the key in an exported trace.
    const TEST: &'static str;

    /// Validates imported evidence about a trace that has this many steps.
    fn check(&self, _steps: usize) -> Result<(), String> {
        Ok(())
    }

    /// The test's settings as far as the evidence reveals them. They are used for an imported trace that does not list
    /// its settings.
    fn implied_settings(&self) -> Settings {
        Settings::new()
    }
}

/// A type-erased [`TestEvidence`], for importers, which do not depend on the tests.
#[derive(Clone, Copy)]
pub struct EvidenceFormat {
    pub test: &'static str,
    /// Validates JSON as evidence about a trace with the given number of steps. Returns the evidence as an export
    /// writes it, and the settings that it implies.
    pub read: ReadEvidence,
}

type ReadEvidence = fn(&Value, usize) -> Result<(Value, Settings), String>;

impl EvidenceFormat {
    pub fn of<E: TestEvidence>() -> Self {
        let read = |json: &Value, steps| {
            let evidence = E::deserialize(json);
            let evidence =
                evidence.map_err(|error| format!("`{}` must be as `export` writes it ({error})", E::TEST))?;
            evidence.check(steps).map(|()| (serde_json::json!(evidence), evidence.implied_settings()))
        };
        Self { test: E::TEST, read }
    }
}

/// Each test's own evidence about one trace, by test name. The map is flattened into the trace's JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct EvidenceByTest(Map<String, Value>);

/// The JSON keys of [`super::scores::TraceScores`]. They are flattened into the same object as the evidence, so serde
/// also passes them to [`EvidenceByTest`], which must ignore them.
pub(crate) const SCORE_KEYS: [&str; 7] = ["scores", "excluded", "bounds", "step_scores", "groups", "maps", "void"];

impl EvidenceByTest {
    pub fn get<E: TestEvidence>(&self) -> Option<E> {
        E::deserialize(self.0.get(E::TEST)?).ok()
    }

    /// Stores a test's evidence. `null` and an empty list count as no evidence, and are not stored.
    pub fn insert(&mut self, test: &str, json: Value) {
        if !json.is_null() && json.as_array().is_none_or(|list| !list.is_empty()) {
            self.0.insert(test.into(), json);
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.iter()
    }
}

impl<'de> Deserialize<'de> for EvidenceByTest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut fields = Map::deserialize(deserializer)?;
        fields.retain(|key, _| !SCORE_KEYS.contains(&key.as_str()));
        Ok(Self(fields))
    }
}
