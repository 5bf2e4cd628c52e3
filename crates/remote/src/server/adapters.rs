//! Has vLLM load a LoRA adapter while it runs.

use super::Server;
use crate::http::{Body, HttpRequest, RequestError};
use domain::{Error, Result, model::overlay::OverlayRequest};
use serde_json::json;

impl Server {
    /// The name under which the server has this overlay, which is loaded when it is first needed. The server reads the
    /// adapter's folder itself, so it must have the same path there.
    pub async fn adapter_name(&self, under: Option<&OverlayRequest>) -> Result<Option<String>> {
        const NEEDS: &str = "start vLLM with --enable-lora and VLLM_ALLOW_RUNTIME_LORA_UPDATING=True, on a machine \
            that has the adapter's folder at the same path";
        let Some(OverlayRequest { overlay, .. }) = under else { return Ok(None) };
        let folder = overlay.adapter().ok_or_else(|| Error::Input("a server cannot steer attention heads".into()))?;
        // The name is a hash of the adapter's files, so one that is already loaded is the same adapter.
        let (name, mut loaded) = (format!("throughline-{:.16}", overlay.digest), self.adapters.lock().await);
        if !loaded.contains(&name) {
            let url = format!("{}/load_lora_adapter", self.target.url);
            let body = json!({ "lora_name": name, "lora_path": folder.to_string_lossy() });
            let request = HttpRequest::new(&url, &self.auth_headers, Some(Body::Json(&body)));
            match self.client.fetch(HttpRequest { returns_text: true, ..request }).await {
                Err(RequestError::Rejected(rejection)) if rejection.message.contains("already been loaded") => {}
                Err(RequestError::Rejected(rejection)) if rejection.status != 401 => {
                    let problem = format!("the server did not load the adapter ({}); {NEEDS}", rejection.message);
                    return Err(Error::Failure(problem));
                }
                outcome => drop(outcome?),
            }
            loaded.insert(name.clone());
        }
        Ok(Some(name))
    }
}
