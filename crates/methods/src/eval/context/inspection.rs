//! Looks inside the model, for the tests that need its activations.

use super::EvalContext;
use domain::{
    Result,
    error::Context,
    model::{Input, inspection::InspectRequest, require_inspectable},
    parse::steps::Span,
    seed,
};
use serde::{Serialize, de::DeserializeOwned};

impl EvalContext<'_> {
    /// A request about some spans of `reply`, which follows `prompt`, under this condition.
    pub fn inspect_request(
        &self,
        prompt: &Input,
        reply: &str,
        spans: impl IntoIterator<Item = Span>,
    ) -> InspectRequest {
        let before = prompt.text().len();
        InspectRequest {
            text: format!("{prompt}{reply}"),
            spans: spans.into_iter().map(|span| before + span.start..before + span.end).collect(),
            under: self.overlay_request(prompt),
        }
    }

    /// Passes a result that is derived from the model's activations through the response cache. `key` must hold
    /// everything but the model that decides the result.
    pub async fn cached<T: Serialize + DeserializeOwned>(
        &self,
        key: &(impl Serialize + Sync),
        compute: impl Future<Output = Result<T>> + Send,
    ) -> Result<T> {
        let compute = Box::pin(async { Ok(serde_json::json!(compute.await?)) });
        let stored = require_inspectable(self.model)?.cached(&seed::digest(key), compute).await?;
        serde_json::from_value(stored).or_failure("cannot read a cached measurement")
    }
}
