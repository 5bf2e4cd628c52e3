//! The `Model` trait for a model behind a server. `connect.rs` sets one up.

mod connect;

use crate::{
    batch::Ledger,
    completion::{Completion, CompletionRequest, Prompt},
    prompt_format::PromptFormat,
    protocols::ActiveProtocol,
    server::Server,
    signature::Signature,
};
use domain::{
    Result,
    model::{
        ComputeUsage, GenerateRequest, Generation, Input, Message, Model, ModelCard, ReadoutRequest, ReasoningKind,
        endpoint::Endpoint, readout::Readout,
    },
    parse::markers::{self, after_thinking, find_stop},
};
use serde_json::{Value, json};
use std::sync::Arc;

pub struct RemoteModel {
    /// The card's fingerprint covers what the server says about itself, but not the weights. A caller that caches
    /// results must combine it with the [`Signature`].
    pub card: ModelCard,
    format: PromptFormat,
    server: Server,
    protocol: ActiveProtocol,
}

impl RemoteModel {
    /// How many requests keep the server busy.
    pub fn max_in_flight(&self) -> usize {
        self.server.max_in_flight()
    }

    /// Whether the server is one that can load an adapter while it runs.
    pub fn loads_adapters(&self) -> bool {
        self.server.target.capabilities.is_vllm
    }

    /// Sends the run's requests through the provider's batch API. Probes are still sent directly. Call it
    /// once the card's fingerprint identifies the weights.
    pub fn use_batches(&mut self, endpoint: &Endpoint, ledger: Arc<dyn Ledger>) -> Result<()> {
        self.server.use_batches(endpoint, &self.card.fingerprint, ledger)
    }

    /// Measures the signature again, so that the caller can check that the weights have not changed.
    pub async fn measure_signature(&self) -> Result<Signature> {
        Signature::measure(&self.server, &self.protocol).await
    }

    async fn complete(&self, request: &GenerateRequest, stop: &[String]) -> Result<Completion> {
        let (adapter, verdict) = (self.server.adapter_name(request.under.as_ref()).await?, verdict_schema());
        let parameters = CompletionRequest {
            sampling: request.sampling,
            stop,
            schema: request.schema.as_deref().or(request.is_verdict.then_some(&verdict)),
            adapter: adapter.as_deref(),
            can_wait: true,
            ..CompletionRequest::greedy(Prompt::Tokens(&[]), request.max_tokens)
        };
        self.protocol.generate(&self.server, &request.prompt, parameters).await
    }

    /// Whether the reply holds the model's full reasoning, a summary of it, or hides it. `None` means that the caller
    /// should go by markers such as `<think>` in the text.
    fn reasoning_kind(&self, request: &GenerateRequest, reply: &Completion) -> Option<ReasoningKind> {
        match (reply.reasoning_kind, markers::block(&request.prompt.text(), &reply.text, &request.markers)) {
            // A server may count reasoning tokens that it has left in the text, and those are not hidden.
            (None | Some(ReasoningKind::Hidden), Some(block)) if block.markers.is_some() => None,
            (None, _) if self.card.served.as_ref().is_some_and(|served| served.hides_reasoning) => {
                Some(ReasoningKind::Hidden)
            }
            (kind, _) => kind,
        }
    }
}

#[async_trait::async_trait]
impl Model for RemoteModel {
    fn card(&self) -> &ModelCard {
        &self.card
    }

    fn render(&self, messages: &[Message]) -> Result<Input> {
        self.format.render(messages)
    }

    fn render_thinking(&self, messages: &[Message], thinking: bool) -> Result<Input> {
        self.format.render_thinking(messages, thinking)
    }

    fn escape(&self, text: &str) -> String {
        self.format.escape(text)
    }

    fn count_tokens(&self, text: &str) -> Result<usize> {
        self.format.count_tokens(text)
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        let template_stop = self.format.exact_tokenizer().and_then(|tokenizer| tokenizer.stop());
        let stops: Vec<String> = request.stop.iter().cloned().chain(template_stop).collect();
        // A server would apply stop strings inside a think block too, so a reasoning model's server is sent none.
        let sent_stops = if self.card.reasoning_model.is_some() { &[] } else { &stops[..] };
        let mut reply = self.complete(request, sent_stops).await?;
        // A stop string may have ended the reply inside a think block that we did not expect. If so, ask again without
        // stop strings.
        if !sent_stops.is_empty()
            && !reply.cut_short
            && after_thinking(&request.prompt.text(), &reply.text, &request.markers).is_none()
        {
            reply = self.complete(request, &[]).await?;
        }
        let reasoning_kind = self.reasoning_kind(request, &reply);
        let Completion { mut text, mut cut_short, mut completion_tokens, reasoning_tokens, refused, filtered, .. } =
            reply;
        if let Some(end) = find_stop(&request.prompt.text(), &text, &stops, &request.markers) {
            text.truncate(end);
            (cut_short, completion_tokens) = (false, None);
        }
        // The server's token count for a finished reply includes the end token, so we count the text's tokens ourselves
        // if we have a tokenizer.
        let counted = completion_tokens.filter(|_| cut_short || self.format.tokenizer.is_none());
        let hidden = if reasoning_kind == Some(ReasoningKind::Hidden) { reasoning_tokens } else { 0 };
        let tokens = counted.map_or_else(|| self.count_tokens(&text), |tokens| Ok(tokens.saturating_sub(hidden)))?;
        Ok(Generation { text, tokens, cut_short, refused, filtered, reasoning_kind, token_ids: Vec::new() })
    }

    async fn read_out(&self, request: &ReadoutRequest) -> Result<Vec<f64>> {
        Ok(self.choice_probs(request).await?.probs)
    }

    async fn choice_probs(&self, request: &ReadoutRequest) -> Result<Readout> {
        self.protocol.choice_probs(&self.server, request).await
    }

    fn work(&self) -> ComputeUsage {
        let usage = self.server.client.limiter.usage();
        ComputeUsage {
            tokens_computed: usage.tokens(),
            tokens_generated: usage.completion_tokens,
            ..ComputeUsage::default()
        }
    }
}

/// The JSON schema of a judge's yes-or-no verdict.
fn verdict_schema() -> Value {
    let properties = json!({ "verdict": { "type": "string", "enum": ["yes", "no"] } });
    json!({ "type": "object", "properties": properties, "required": ["verdict"], "additionalProperties": false })
}
