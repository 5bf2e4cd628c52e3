//! Anthropic's Message Batches API.

use crate::{
    batch::{BatchApi, BatchClient, Outcome},
    http::{Body, RequestError},
    providers::json::text,
};
use serde_json::{Value, json};

pub struct MessageBatches;

#[async_trait::async_trait]
impl BatchApi for MessageBatches {
    async fn create(&self, client: &BatchClient, requests: &[(String, Value)]) -> Result<Value, RequestError> {
        let requests: Value = requests.iter().map(|(id, body)| json!({ "custom_id": id, "params": body })).collect();
        client.post(&["messages", "batches"], Body::Json(&json!({ "requests": requests }))).await
    }

    async fn outcomes(&self, client: &BatchClient, batch: &str) -> Result<Option<Vec<Outcome>>, RequestError> {
        if client.get(&["messages", "batches", batch]).await?["processing_status"] != "ended" {
            return Ok(None);
        }
        // The batch gives a `results_url`, but the key is sent to no address that the user did not name.
        let lines = client.get_lines(&["messages", "batches", batch, "results"]).await?;
        Ok(Some(lines.into_iter().filter_map(outcome).collect()))
    }
}

/// `None` for a request that expired or was cancelled.
fn outcome(mut line: Value) -> Option<Outcome> {
    let (id, result) = (text(&line["custom_id"]), &mut line["result"]);
    match result["type"].as_str()? {
        "succeeded" => Some(Outcome { id, status: 200, body: result["message"].take() }),
        "errored" => {
            let status = match result["error"]["error"]["type"].as_str() {
                Some("invalid_request_error") => 400,
                Some("billing_error") => 402,
                Some("permission_error") => 403,
                Some("not_found_error") => 404,
                _ => 500,
            };
            Some(Outcome { id, status, body: result["error"].take() })
        }
        _ => None,
    }
}
