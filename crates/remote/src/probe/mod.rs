//! Finds what a server really does, and chooses the best protocol for it. Start at [`choose_protocol`].
//!
//! Status 200 proves nothing, since servers ignore parameters that they do not know. So each ability is judged by its
//! effect on a reply.

mod chat;
mod exact;
mod requests;

use crate::{
    http::{Rejection, RequestError},
    prompt_format::{PromptFormat, UNMODIFIED},
    protocols::{ActiveProtocol, chat::ChatProtocol},
    server::Server,
};
use domain::{
    Error, Result,
    error::unknown_name,
    model::{
        ReasoningKind, RecommendedSampling,
        endpoint::{Endpoint, Protocol, ServerProbe},
    },
};

pub struct ProbeOutcome {
    pub protocol: ActiveProtocol,
    /// The model's name as replies give it, which may include a date.
    pub reply_model: String,
    /// How to sample from the model, if it is a reasoning model.
    pub reasoning_model: Option<RecommendedSampling>,
    /// What the user is told about the protocol.
    pub report: ServerProbe,
}

/// Tries the exact protocol if there is a tokenizer for it, and falls back to chat. `offered_models` are suggested if
/// the server does not know the model's name.
pub async fn choose_protocol(
    server: &mut Server,
    endpoint: &Endpoint,
    format: &PromptFormat,
    offered_models: &[String],
) -> Result<ProbeOutcome> {
    let why_not_exact = match (format.exact_tokenizer(), endpoint.protocol) {
        (Some(tokenizer), _) => match exact::probe(server, tokenizer).await? {
            Ok((exact, reply_model)) => {
                let (reasoning_model, report) = (format.reasoning_model(), format.initial_report(endpoint));
                return Ok(ProbeOutcome {
                    protocol: ActiveProtocol::Exact(exact),
                    reply_model,
                    reasoning_model,
                    report,
                });
            }
            Err(reason) => reason,
        },
        (None, Some(_)) if endpoint.tokenizer.is_some() => "the experiment sets `protocol`".into(),
        (None, _) if endpoint.provider.is_some() => "its API takes only messages".into(),
        (None, _) => "it has no `tokenizer`, which the exact protocol needs".into(),
    };
    let chat = chat::probe(server).await?.map_err(|rejection| explain(rejection, endpoint, offered_models))?;

    let mut reasoning_model = format.reasoning_model();
    if chat.reasoning_kind.is_some() || !server.can_be_greedy() {
        // Greedy decoding sends a reasoning model into loops. With no recommendation that the server can follow, we
        // sample from the unmodified distribution.

        reasoning_model = reasoning_model.filter(|_| server.can_be_greedy()).or(Some(UNMODIFIED));
    }
    let why_sampled = match (&reasoning_model, chat.support.listed) {
        (Some(_), _) if chat.reasoning_kind.is_none() && !server.can_be_greedy() => Some("it takes no temperature"),
        (Some(_), _) => Some("it reasons before each answer"),
        (None, 0) => Some("it gives no log-probabilities in chat"),
        (None, _) => None,
    };
    let is_withheld = chat.reasoning_kind.is_some_and(ReasoningKind::is_withheld);
    let protocol = chat_variant(endpoint.protocol, &why_not_exact, why_sampled, is_withheld)?;
    let reason = match (protocol, endpoint.protocol) {
        (Protocol::Stated, None) => "it withholds its reasoning".into(),
        _ => Vec::from_iter([&*why_not_exact].into_iter().chain(why_sampled)).join("; "),
    };
    let ignores_temperature = server.can_be_greedy() && chat::ignores_temperature(server).await?;
    let report = ServerProbe {
        protocol,
        reason: Some(reason),
        continues: chat.continues && reasoning_model.is_none(),
        reasoning_kind: chat.reasoning_kind,
        hides_reasoning: chat.reasoning_kind == Some(ReasoningKind::Hidden),
        ignores_temperature,
        ..format.initial_report(endpoint)
    };
    let is_repeatable = server.can_be_greedy() && !ignores_temperature;
    let protocol = ActiveProtocol::Chat(ChatProtocol { support: chat.support, is_repeatable });
    Ok(ProbeOutcome { protocol, reply_model: chat.reply_model, reasoning_model, report })
}

/// Chooses between reading probabilities and sampling answers. Fails if the experiment `requested` a protocol that the
/// server cannot support.
fn chat_variant(
    requested: Option<Protocol>,
    why_not_exact: &str,
    why_sampled: Option<&str>,
    is_withheld: bool,
) -> Result<Protocol> {
    let best = match why_sampled {
        _ if is_withheld => Protocol::Stated,
        Some(_) => Protocol::ChatSampled,
        None => Protocol::Chat,
    };
    let (requested, reason) = match (requested, why_sampled) {
        (Some(chosen @ (Protocol::ChatSampled | Protocol::Stated)), _) => return Ok(chosen),
        (None, _) | (Some(Protocol::Chat), None) => return Ok(best),
        (Some(Protocol::Chat), Some(reason)) => (Protocol::Chat, reason),
        (Some(Protocol::Exact), _) => (Protocol::Exact, why_not_exact),
    };
    Err(Error::Input(format!(
        "the {} protocol cannot be used, since {reason}; remove `protocol` to use {}",
        requested.name(),
        best.name()
    )))
}

/// The error for a server that rejects even a simple chat request.
fn explain(rejection: Rejection, endpoint: &Endpoint, offered_models: &[String]) -> Error {
    if rejection.status == 404 && !offered_models.is_empty() && !offered_models.contains(&endpoint.name) {
        Error::Input(unknown_name("`name`", &endpoint.name, offered_models.iter().map(String::as_str).take(30)))
    } else {
        RequestError::Rejected(rejection).into()
    }
}
