//! The two ways to get generations and answer probabilities from a server.
//!
//! `exact` applies the chat template here and sends a raw prompt, so its results match the local engine's. `chat` sends
//! messages, and works with any server. Probing chooses between them.

pub mod chat;
pub mod exact;

use crate::{
    completion::{Completion, CompletionRequest, Prompt},
    server::Server,
};
use chat::ChatProtocol;
use domain::{
    Result,
    model::{Input, ReadoutRequest, readout::Readout},
};
use exact::ExactProtocol;

pub enum ActiveProtocol {
    Exact(ExactProtocol),
    Chat(ChatProtocol),
}

impl ActiveProtocol {
    /// Generates a reply to `input`, with any reasoning inside its text. The prompt in `request` is ignored.
    pub async fn generate(&self, server: &Server, input: &Input, request: CompletionRequest<'_>) -> Result<Completion> {
        match self {
            Self::Exact(exact) => exact.generate(server, input, request).await,
            Self::Chat(chat) => chat.generate(server, input, request).await,
        }
    }

    pub async fn choice_probs(&self, server: &Server, readout: &ReadoutRequest) -> Result<Readout> {
        let adapter = server.adapter_name(readout.under.as_ref()).await?;
        let base = CompletionRequest {
            adapter: adapter.as_deref(),
            can_wait: true,
            ..CompletionRequest::greedy(Prompt::Tokens(&[]), 1)
        };
        match self {
            Self::Exact(exact) => exact.choice_probs(server, readout, base).await,
            Self::Chat(chat) => chat.choice_probs(server, readout, base).await,
        }
    }
}
