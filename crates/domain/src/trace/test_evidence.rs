//! Evidence in a shape that only one test knows. A trace holds it as JSON, under the name of that test.

use crate::experiment::Settings;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

/// Implement this for a test's own evidence type, and it is stored, exported and imported with each trace.
pub trait TestEvidence: Serialize + DeserializeOwned {
    /// The name of the test, which is also the key in an exported trace.
    const TEST: &'static str;

    /// Says what is wrong with imported evidence about a trace that has this many steps.
    fn check(&self, _steps: usize) -> Result<(), String> {
        Ok(())
    }

    /// The test's settings that the evidence reveals, for an imported trace that does not list them.
    fn implied_settings(&self) -> Settings {
        Settings::new()
    }
}

/// A [`TestEvidence`] type as importers see it. They know no test.
#[derive(Clone, Copy)]
pub struct EvidenceFormat {
    pub test: &'static str,
    /// Checks JSON as evidence about a trace with this many steps. Returns it as an export writes it, and the
    /// settings that it implies.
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

/// Each test's own evidence about one trace. It is flattened into the trace's JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct EvidenceByTest(Map<String, Value>);

/// The keys of [`super::scores::TraceScores`]. They follow the evidence in a trace's JSON, so a flattened map is
/// offered them too.
pub(crate) const SCORE_KEYS: [&str; 6] = ["scores", "excluded", "bounds", "step_scores", "groups", "void"];

impl EvidenceByTest {
    pub fn get<E: TestEvidence>(&self) -> Option<E> {
        E::deserialize(self.0.get(E::TEST)?).ok()
    }

    /// `null` and an empty list are no evidence, and are not kept.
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
