//! Connects to a served model, and works out the fingerprint that its responses are cached under.

use super::RemoteModel;
use crate::{
    http::RateLimiter,
    probe::{self, ProbeOutcome},
    prompt_format::PromptFormat,
    protocols::{ActiveProtocol, chat::ChatSupport, exact::ExactSupport},
    providers::ServerInfo,
    server::{Expectations, Server},
    signature::Signature,
};
use domain::{
    Result,
    humanize::last_path_part,
    model::{
        ModelCard,
        endpoint::{Endpoint, ServerProbe},
    },
    seed::digest,
};
use serde::Serialize;
use std::sync::Arc;

impl RemoteModel {
    /// Identifies the server, probes it to choose a protocol, and measures the signature of its weights.
    pub async fn connect(
        endpoint: &Endpoint,
        format: PromptFormat,
        limiter: Arc<RateLimiter>,
    ) -> Result<(Self, Signature)> {
        let (mut server, info) = Server::identify(endpoint, limiter).await?;
        let mut probed = probe::choose_protocol(&mut server, endpoint, &format, &info.models).await?;
        let is_reasoning_model = probed.reasoning_model.is_some();
        server.expectations = Some(Expectations { model: probed.reply_model.clone(), is_reasoning_model });
        let signature = Signature::measure(&server, &probed.protocol).await?;

        probed.report = ServerProbe {
            upstream: info.upstream.clone(),
            answers_as: unexpected_name(&endpoint.name, &probed.reply_model),
            identified_by: identifying_evidence(endpoint, &info, &signature),
            refused: server.target.capabilities.refused_parameters.iter().map(|name| name.to_string()).collect(),
            ..probed.report
        };
        let context = server.target.context;
        let mut fingerprint = digest(&fingerprint_fields(endpoint, &format, &info, context, &probed));
        if let Some(provider) = endpoint.provider {
            fingerprint = digest(&(fingerprint, provider, &endpoint.effort, endpoint.thinking_budget));
        }
        if server.target.capabilities.is_vllm {
            server.client.limiter.start_climbing();
        }
        let ProbeOutcome { protocol, reasoning_model, report, .. } = probed;
        let format = PromptFormat { protocol: report.protocol, ..format };
        let card = ModelCard { fingerprint, context, reasoning_model, served: Some(report), ..format.card(endpoint) };
        Ok((Self { card, format, server, protocol }, signature))
    }
}

/// Everything known before a run that could change the server's replies. Users' paid responses are cached under a hash
/// of this, so any change to its contents or their order discards them.
fn fingerprint_fields(
    Endpoint { url, name, revision, .. }: &Endpoint,
    format: &PromptFormat,
    info: &ServerInfo,
    context: usize,
    ProbeOutcome { protocol, reply_model, report, .. }: &ProbeOutcome,
) -> impl Serialize {
    let (dated_name, exact, chat) = match protocol {
        // Leave out the model name that replies give. The signature's probabilities already tell one release of a model
        // from another.
        ActiveProtocol::Exact(exact) => ("", exact.support, ChatSupport::default()),
        ActiveProtocol::Chat(chat) => (reply_model.as_str(), ExactSupport::default(), chat.support),
    };
    let tokenizer = format.tokenizer.as_ref().map(|tokenizer| &tokenizer.digest);
    let protocol = (report.describe_protocol(), &report.refused, exact, chat);
    (url, name, revision, &info.version, dated_name, context, tokenizer, protocol)
}

/// Lists, for the user, what would reveal a change of weights behind the same URL and name.
fn identifying_evidence(endpoint: &Endpoint, info: &ServerInfo, signature: &Signature) -> Vec<String> {
    let evidence = [
        (endpoint.revision.is_some(), "its `revision`"),
        (info.has_digest, "the server's digest"),
        (endpoint.is_at_maker(), "the name that its maker's replies give"),
        (signature.is_discriminating(endpoint.connection.tolerance), "its probabilities on fixed probes"),
    ];
    evidence.into_iter().filter(|(is_present, _)| *is_present).map(|(_, label)| label.into()).collect()
}

/// The model's name in a reply, if that is a different model from the one requested. An owner or a folder before the
/// name makes no difference, and nor does a date or a tag such as `:latest` after it.
fn unexpected_name(requested: &str, in_reply: &str) -> Option<String> {
    const SUFFIXES: [&str; 6] = [".gguf", ":latest", "-latest", ":free", ":nitro", ":floor"];
    let normalise = |name: &str| {
        let name = last_path_part(name).to_lowercase();
        SUFFIXES.iter().fold(&*name, |name, suffix| name.trim_end_matches(suffix)).to_string()
    };
    let (ours, theirs) = (normalise(requested), normalise(in_reply));
    let is_date = |rest: &str| rest.len() > 4 && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let is_same =
        in_reply.is_empty() || theirs.strip_prefix(&ours).is_some_and(|rest| rest.is_empty() || is_date(rest));
    (!is_same).then(|| last_path_part(in_reply).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocols::chat::ChatProtocol;

    #[test]
    fn only_a_date_or_a_tag_may_be_added_to_a_models_name() {
        for (requested, in_reply, is_other) in [
            ("gpt-4o", "gpt-4o-2024-08-06", false),
            ("mistral-large-latest", "mistral-large-2411", false),
            ("qwen3", "qwen3:latest", false),
            ("SmolLM2", "/models/smollm2.gguf", false),
            ("gpt-4o", "gpt-4o-mini", true),
            ("Qwen3-8B-sft", "Qwen/Qwen3-8B", true),
            ("llama-3", "llama-3.3-70b", true),
            ("qwen3:8b", "qwen3:14b", true),
        ] {
            assert_eq!(unexpected_name(requested, in_reply).is_some(), is_other, "{requested}, {in_reply}");
        }
    }

    /// If this fails, users' cached responses would be discarded.
    #[test]
    fn the_fields_of_a_fingerprint_never_change() {
        let endpoint = Endpoint { url: "http://host/v1".into(), name: "m".into(), ..Endpoint::default() };
        let format = PromptFormat::of(&endpoint, None);
        let info = ServerInfo { version: "1.0".into(), ..ServerInfo::default() };
        let support = ChatSupport { listed: 20, ..ChatSupport::default() };
        let probed = ProbeOutcome {
            protocol: ActiveProtocol::Chat(ChatProtocol { support, is_repeatable: true }),
            reply_model: "m-2025".into(),
            reasoning_model: None,
            report: ServerProbe { refused: vec!["top_k".into()], ..format.initial_report(&endpoint) },
        };
        let expected = concat!(
            r#"["http://host/v1","m",null,"1.0","m-2025",4096,null,["chat",["top_k"],"#,
            r#"{"listed":0,"lists_ids":false,"echoes":false,"adds":0},{"listed":20,"repeats_start":false}]]"#,
        );
        let fields = fingerprint_fields(&endpoint, &format, &info, 4096, &probed);
        assert_eq!(serde_json::to_string(&fields).unwrap(), expected);
    }

    #[test]
    fn a_connection_can_be_made_on_another_thread() {
        fn assert_send(_: impl Send) {}
        let endpoint = Endpoint::default();
        let limiter = Arc::new(RateLimiter::new(endpoint.connection.clone(), Default::default()));
        assert_send(RemoteModel::connect(&endpoint, PromptFormat::of(&endpoint, None), limiter));
    }
}
