//! Sends one completion request to a server, through whichever provider recognised it.
//!
//! Each method wraps the next: [`Server::complete`], `send_until_text` in `validation.rs`, `send_within_context` in
//! `context_limit.rs`, and `send`.

mod adapters;
mod context_limit;
mod validation;

pub use validation::{Expectations, SIMPLE_REQUEST, THINKING_TOKENS, VALIDATION_VERSION};

use crate::{
    batch::{self, Batcher, Ledger},
    completion::{Completion, CompletionRequest},
    http::{Body, HttpClient, HttpRequest, RateLimiter, RequestError},
    providers::{self, Identified, Provider, ServerInfo, Target},
};
use domain::{
    Error, Result,
    model::{
        FinishReason,
        endpoint::{Endpoint, UNKNOWN_CONTEXT},
    },
};
use reqwest::header::HeaderMap;
use serde_json::Value;
use std::{collections::BTreeSet, sync::Arc};

pub struct Server {
    pub client: HttpClient,
    pub provider: Box<dyn Provider>,
    auth_headers: HeaderMap,
    pub target: Target,
    /// `None` until the server has been probed.
    pub expectations: Option<Expectations>,
    /// Set if a run's requests go through the provider's batch API.
    batcher: Option<Batcher>,
    /// The adapters that this process has had the server load.
    adapters: tokio::sync::Mutex<BTreeSet<String>>,
}

impl Server {
    /// Finds which API the server speaks, and what it says about itself.
    pub async fn identify(endpoint: &Endpoint, limiter: Arc<RateLimiter>) -> Result<(Self, ServerInfo)> {
        let client = HttpClient::new(endpoint, limiter)?;
        let Identified { provider, auth_headers, info } = providers::identify(endpoint, &client).await?;
        let target = Target {
            url: endpoint.url.clone(),
            model: endpoint.name.clone(),
            context: endpoint.context.into_iter().chain(info.context).min().unwrap_or(UNKNOWN_CONTEXT),
            capabilities: provider.capabilities(),
            end_ids: Vec::new(),
        };
        Ok((
            Self {
                client,
                provider,
                auth_headers,
                target,
                expectations: None,
                batcher: None,
                adapters: Default::default(),
            },
            info,
        ))
    }

    /// From now on, sends every request that can wait through the batch API, if the provider has one.
    pub fn use_batches(&mut self, endpoint: &Endpoint, fingerprint: &str, ledger: Arc<dyn Ledger>) -> Result<()> {
        if let Some(api) = self.provider.batch_api() {
            self.batcher = Some(Batcher::new(api, (endpoint, fingerprint), self.auth_headers.clone(), ledger)?);
            self.client.limiter.allow(10 * batch::MAX_REQUESTS);
        }
        Ok(())
    }

    /// How many requests keep the server busy.
    pub fn max_in_flight(&self) -> usize {
        if self.batcher.is_some() { batch::MAX_REQUESTS } else { self.client.limiter.max_in_flight() }
    }

    pub fn can_be_greedy(&self) -> bool {
        self.target.capabilities.accepts("temperature")
    }

    /// Completes a request of a run. A prompt that is too long gives [`Error::TooLong`], and one that is filtered gives
    /// a refused reply, so that a single item does not end the run.
    pub async fn complete(&self, request: CompletionRequest<'_>) -> Result<Completion> {
        let outcome = match self.send_until_text(request).await {
            // Not every server can constrain its output to a schema.
            Err(RequestError::Rejected(_)) if request.schema.is_some() => {
                self.send_until_text(CompletionRequest { schema: None, ..request }).await
            }
            outcome => outcome,
        };
        match outcome {
            Err(RequestError::Rejected(rejection)) if rejection.is_too_long() => {
                Err(Error::TooLong { tokens: request.max_prompt_tokens() + 1, limit: self.target.context })
            }
            Err(RequestError::Rejected(rejection)) if rejection.is_content_filter() => {
                Ok(Completion::ended(FinishReason::Filtered))
            }
            // Report a rejection as `Error::Failure`. An `Error::Input` would fail only the experiment's current
            // condition, and a rejection is not that condition's fault.
            Err(error @ RequestError::Rejected(_)) => Err(Error::Failure(Error::from(error).to_string())),
            other => Ok(other?),
        }
    }

    /// Encodes and sends the request, then decodes and validates the reply.
    async fn send(&self, request: CompletionRequest<'_>) -> Result<Completion, RequestError> {
        let capabilities = &self.target.capabilities;
        let request =
            CompletionRequest { max_tokens: request.max_tokens.max(capabilities.min_output_tokens), ..request };
        let (url, body) = self.provider.encode(&self.target, &request).map_err(RequestError::Other)?;
        let max_prompt_tokens = request.max_prompt_tokens();
        let max_tokens = (max_prompt_tokens + request.max_tokens) as u64;
        let parse = |json: Value| {
            let mut reply = self.provider.decode(&json)?;
            reply.cut_short |= capabilities.hides_truncation && reply.completion_tokens >= Some(request.max_tokens);
            self.validate(&request, &reply)?;
            // A server that gives no token count is assumed to have used all that it could.
            let used = [
                reply.prompt_tokens.unwrap_or(max_prompt_tokens),
                reply.completion_tokens.unwrap_or(request.max_tokens),
            ];
            Ok((reply, used.map(|tokens| tokens as u64)))
        };
        let sent = HttpRequest { max_tokens, ..HttpRequest::new(&url, &self.auth_headers, Some(Body::Json(&body))) };
        let outcome = match self.batcher.as_ref().filter(|_| request.can_wait) {
            Some(batcher) => {
                let seed = request.sampling.map(|sampling| sampling.seed);
                self.client.retrying(&sent, || batcher.answer(&self.client, &body, seed), parse).await
            }
            None => self.client.send(sent, parse).await,
        };
        match outcome {
            Err(RequestError::Rejected(rejection)) if rejection.is_truncated_reply() => {
                Ok(Completion { cut_short: true, completion_tokens: Some(request.max_tokens), ..Completion::default() })
            }
            outcome => outcome,
        }
    }
}
