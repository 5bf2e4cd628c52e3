//! OpenAI's Batch API, which takes its requests and returns its results as files.

use crate::{
    batch::{BatchApi, BatchClient, Outcome},
    http::{Body, RequestError},
    providers::json::{members, text},
};
use domain::Error;
use serde_json::{Value, json};

const ROUTE: &str = "/v1/responses";

pub struct Batches;

#[async_trait::async_trait]
impl BatchApi for Batches {
    async fn create(&self, client: &BatchClient, requests: &[(String, Value)]) -> Result<Value, RequestError> {
        let line =
            |(id, body): &(String, Value)| json!({ "custom_id": id, "method": "POST", "url": ROUTE, "body": body });
        let lines: String = requests.iter().map(|request| line(request).to_string() + "\n").collect();
        let file =
            client.post(&["files"], Body::File { purpose: "batch", name: "requests.jsonl", text: &lines }).await?;
        let batch = json!({ "input_file_id": file["id"], "endpoint": ROUTE, "completion_window": "24h" });
        client.post(&["batches"], Body::Json(&batch)).await
    }

    async fn outcomes(&self, client: &BatchClient, id: &str) -> Result<Option<Vec<Outcome>>, RequestError> {
        let batch = client.get(&["batches", id]).await?;
        match batch["status"].as_str() {
            // A batch that expired or was cancelled still has the results that were paid for.
            Some("completed" | "expired" | "cancelled") => {}
            Some("failed") => {
                let reason = members(&batch["errors"]["data"]).first().map(|error| text(&error["message"]));
                return Err(RequestError::Other(Error::Input(format!(
                    "the provider refused a batch ({:.300}); resume the run to send it again, or remove `batch`",
                    reason.unwrap_or_default()
                ))));
            }
            _ => return Ok(None),
        }
        let mut outcomes = Vec::new();
        for file in ["output_file_id", "error_file_id"].into_iter().filter_map(|key| batch[key].as_str()) {
            outcomes.extend(client.get_lines(&["files", file, "content"]).await?.into_iter().filter_map(outcome));
        }
        Ok(Some(outcomes))
    }
}

/// `None` for a request that was never run.
fn outcome(mut line: Value) -> Option<Outcome> {
    let status = line["response"]["status_code"].as_u64()?.try_into().ok()?;
    Some(Outcome { id: text(&line["custom_id"]), status, body: line["response"]["body"].take() })
}
