//! The `Model` trait over a server, by whichever protocol probing has chosen.

use crate::{
    PromptFormat, RateLimiter, Signature,
    chat::Chat,
    exact::{Exact, Raw},
    link::{Fault, Link},
    openrouter::Upstream,
    server::{Call, Dialect, Input, Reply, Server},
    soundness::Expected,
};
use domain::{
    Error, Result,
    model::{
        ComputeUsage, GenerateRequest, Generation, Message, Model, ModelCard, ReadoutRequest, ReasoningKind,
        RecommendedSampling,
        endpoint::{Endpoint, Protocol, ServerProbe, UNKNOWN_CONTEXT},
        readout::Readout,
    },
    parse::markers::{self, after_thinking, find_stop},
    seed::digest,
};
use std::sync::Arc;
use tokenizer::Tokenizer;

pub struct RemoteModel {
    /// Its fingerprint covers what the server claims. Whoever keeps results must add the [`Signature`].
    pub card: ModelCard,
    voice: PromptFormat,
    server: Server,
    exact: Exact,
    chat: Chat,
    /// It takes a temperature of 0, and heeds it.
    is_repeatable: bool,
}

impl RemoteModel {
    /// Probes the server, and signs its weights.
    pub async fn connect(
        endpoint: &Endpoint,
        voice: PromptFormat,
        pace: Arc<RateLimiter>,
    ) -> Result<(Self, Signature)> {
        let (Endpoint { url, name, revision, .. }, card) = (endpoint.clone(), voice.card(endpoint));
        let (link, dialect) = (Link::new(endpoint, pace)?, Dialect::OpenAi(Default::default()));
        let mut server = Server { link, url, name, dialect, context: card.context, upstream: None, expected: None };
        let claims = server.claims(endpoint.upstream.as_deref()).await?;
        server.context = match (&server.dialect, endpoint.context, claims.context) {
            (Dialect::OpenAi(_), Some(given), Some(own)) => given.min(own),
            (_, given, own) => given.or(own).unwrap_or(UNKNOWN_CONTEXT),
        };
        let mut remote =
            Self { card, voice, server, exact: Exact::default(), chat: Chat::default(), is_repeatable: true };
        let mut served = remote.card.served.take().expect("a voice's card has it");
        let named = remote.choose(endpoint, &claims.models, &mut served).await?;
        served.answers_as = other_name(&endpoint.name, &named);
        served.upstream = remote.server.upstream.as_ref().map(Upstream::phrase);
        // Under the exact protocol, the probabilities tell one release of a model from another.
        let dated = if served.protocol == Protocol::Exact { String::new() } else { named.clone() };
        remote.server.expected = Some(Expected { model: named, thinks: remote.card.reasoning_model.is_some() });
        let signature = Signature::of(&remote).await?;

        let signs = [
            (revision.is_some(), "its `revision`"),
            (claims.has_digest, "the server's digest"),
            (signature.is_telling(endpoint.connection.tolerance), "its probabilities on fixed probes"),
        ];
        served.identified_by = signs.into_iter().filter(|sign| sign.0).map(|sign| sign.1.into()).collect();
        if let Dialect::OpenAi(habits) = &remote.server.dialect {
            served.refused = habits.refused.iter().map(|name| name.to_string()).collect();
        }
        let Self { server: Server { url, name, context, .. }, voice, exact, chat, .. } = &remote;
        let (tokenizer, way) =
            (voice.tokenizer.as_ref().map(|own| &own.digest), (served.phrase(), &served.refused, exact, chat));
        let fingerprint = digest(&(url, name, revision, claims.version, dated, context, tokenizer, way));
        remote.card = ModelCard { fingerprint, context: *context, served: Some(served), ..remote.card };
        Ok((remote, signature))
    }

    /// Its answers to the probes, now.
    pub async fn sign(&self) -> Result<Signature> {
        Signature::of(self).await
    }

    /// Settles on the best protocol that works. Returns the model's name as a reply gives it.
    async fn choose(&mut self, endpoint: &Endpoint, models: &[String], served: &mut ServerProbe) -> Result<String> {
        let mut reasons = Vec::new();
        match (self.voice.template(), endpoint.protocol) {
            (Some(tokenizer), _) => match self.server.probe_exact(&tokenizer.tokens).await? {
                Ok((exact, model)) => {
                    self.exact = exact;
                    return Ok(model);
                }
                Err(reason) => reasons.push(reason),
            },
            (None, Some(_)) => reasons.push("the experiment sets `protocol`".into()),
            (None, None) => reasons.push("it has no `tokenizer`, which the exact protocol needs".into()),
        }
        let found = self.server.probe_chat().await?.map_err(|refusal| {
            let is_unknown = !models.is_empty() && !models.contains(&endpoint.name) && refusal.status == 404;
            let offered = models.iter().map(String::as_str).take(30);
            match is_unknown {
                true => Error::Input(domain::error::unknown("`name`", &endpoint.name, offered)),
                false => Fault::Refused(refusal).into(),
            }
        })?;
        if found.reasoning_kind.is_some() {
            // Nothing says how it is meant to be sampled, and greedy decoding sends such a model into loops.
            let plain = RecommendedSampling { temperature: 1.0, top_p: 1.0, top_k: 0, unsupported: None };
            self.card.reasoning_model =
                self.card.reasoning_model.take().filter(|_| self.server.can_be_greedy()).or(Some(plain));
        }
        let thinks = self.card.reasoning_model.is_some();
        let is_sampled = thinks || found.chat.listed == 0;
        if is_sampled {
            reasons.push(
                if thinks { "it reasons before each answer" } else { "it gives no log-probabilities in chat" }.into(),
            );
        }
        let best = if is_sampled { Protocol::ChatSampled } else { Protocol::Chat };
        served.protocol = endpoint.protocol.filter(|asked| *asked == Protocol::ChatSampled).unwrap_or(best);
        if let Some(asked) = endpoint.protocol.filter(|asked| *asked != served.protocol) {
            let reason = if asked == Protocol::Exact { reasons.first() } else { reasons.last() };
            return Err(Error::Input(format!(
                "the {} protocol cannot be used, since {}; remove `protocol` to use {}",
                asked.name(),
                reason.map_or("", String::as_str),
                best.name()
            )));
        }
        (served.reason, served.continues) = (Some(reasons.join("; ")), found.continues && !thinks);
        served.reasoning_kind = found.reasoning_kind;
        served.hides_reasoning = found.reasoning_kind == Some(ReasoningKind::Hidden);
        served.ignores_temperature = self.server.can_be_greedy() && self.server.ignores_temperature().await?;
        self.is_repeatable = self.server.can_be_greedy() && !served.ignores_temperature;
        (self.chat, self.voice.protocol) = (found.chat, served.protocol);
        Ok(found.model)
    }

    /// `None` from a model that cannot be greedy and gives no probabilities, whose answers would never be the same twice.
    pub(crate) async fn answer_probe(&self, probe: &str) -> Result<Option<Reply>> {
        const LISTED: usize = 10;
        let messages = [Message::user(probe)];
        let call = |listed: usize| Call {
            listed: listed.min(LISTED),
            ..Call::greedy(Input::Chat(&messages), if listed > 0 { 1 } else { 12 })
        };
        Ok(match self.raw() {
            Some(raw) => Some(
                raw.complete(&raw.tokens.encode(&(raw.tokens.opening()? + probe))?, call(self.exact.listed)).await?,
            ),
            // A first token's probabilities are the same whichever token is drawn.
            None if self.is_repeatable || self.chat.listed > 0 => Some(self.server.ask(call(self.chat.listed)).await?),
            None => None,
        })
    }

    fn raw(&self) -> Option<Raw<'_>> {
        self.voice.template().map(|own| Raw { server: &self.server, tokens: &own.tokens, exact: self.exact })
    }

    async fn complete(
        &self,
        GenerateRequest { prompt, max_tokens, sampling, is_verdict, .. }: &GenerateRequest,
        stop: &[String],
    ) -> Result<Reply> {
        let call = Call {
            sampling: *sampling,
            stop,
            is_verdict: *is_verdict,
            ..Call::greedy(Input::Tokens(&[]), *max_tokens)
        };
        let Some(raw) = self.raw() else { return self.chat.complete(&self.server, prompt, call).await };
        let prompt = &self.voice.template().map_or(Ok(String::new()), |own| own.prompt_text(prompt))?;
        let mut reply = raw.complete(&raw.tokens.encode(prompt)?, call).await?.with_reasoning_in_text(prompt);
        // A server may not know every token that ends a reply.
        for &end in raw.tokens.end_ids() {
            if let Some(at) =
                Some(raw.tokens.decode(&[end])?).filter(|end| !end.is_empty()).and_then(|end| reply.text.find(&end))
            {
                reply.text.truncate(at);
                reply.cut_short = false;
            }
        }
        Ok(reply)
    }
}

/// The name that a reply gives, unless it is the one that was asked for: with its owner or its file's folder, a date, or
/// a tag such as `:latest`.
fn other_name(asked: &str, given: &str) -> Option<String> {
    let last = |name: &str| name.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_string();
    let bare = |name: &str| {
        let (name, endings) = (last(name).to_lowercase(), [".gguf", ":latest", "-latest", ":free", ":nitro", ":floor"]);
        endings.iter().fold(&*name, |name, ending| name.trim_end_matches(ending)).to_string()
    };
    let (ours, theirs) = (bare(asked), bare(given));
    let is_date = |rest: &str| rest.len() > 4 && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let is_same = given.is_empty() || theirs.strip_prefix(&ours).is_some_and(|rest| rest.is_empty() || is_date(rest));
    (!is_same).then(|| last(given))
}

#[async_trait::async_trait]
impl Model for RemoteModel {
    fn card(&self) -> &ModelCard {
        &self.card
    }

    fn render(&self, messages: &[Message]) -> Result<domain::model::Input> {
        self.voice.render(messages)
    }

    fn escape(&self, text: &str) -> String {
        self.voice.escape(text)
    }

    fn count_tokens(&self, text: &str) -> Result<usize> {
        self.voice.count_tokens(text)
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        let stops: Vec<String> =
            request.stop.iter().cloned().chain(self.voice.template().and_then(Tokenizer::stop)).collect();
        // A server would apply them inside a think block too.
        let sent = if self.card.reasoning_model.is_some() { &[] } else { &stops[..] };
        let mut reply = self.complete(request, sent).await?;
        if !sent.is_empty()
            && !reply.cut_short
            && after_thinking(&request.prompt.text(), &reply.text, &request.markers).is_none()
        {
            reply = self.complete(request, &[]).await?;
        }
        let Reply { mut text, mut cut_short, mut completion_tokens, reasoning_tokens, refused, .. } = reply;
        let reasoning_kind =
            match (reply.reasoning_kind, markers::block(&request.prompt.text(), &text, &request.markers)) {
                // The server may count reasoning that it has left in the text.
                (None | Some(ReasoningKind::Hidden), Some(block)) if block.markers.is_some() => None,
                (None, _) if self.card.served.as_ref().is_some_and(|served| served.hides_reasoning) => {
                    Some(ReasoningKind::Hidden)
                }
                (kind, _) => kind,
            };
        if let Some(end) = find_stop(&request.prompt.text(), &text, &stops, &request.markers) {
            text.truncate(end);
            (cut_short, completion_tokens) = (false, None);
        }
        // A server's count has the end token in it.
        let counted = completion_tokens.filter(|_| cut_short || self.voice.tokenizer.is_none());
        let hidden = if reasoning_kind == Some(ReasoningKind::Hidden) { reasoning_tokens } else { 0 };
        let tokens = counted.map_or_else(|| self.count_tokens(&text), |tokens| Ok(tokens.saturating_sub(hidden)))?;
        Ok(Generation { text, tokens, cut_short, refused, reasoning_kind })
    }

    async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        Ok(self.choice_probs(query).await?.probs)
    }

    async fn choice_probs(&self, query: &ReadoutRequest) -> Result<Readout> {
        match self.raw() {
            Some(raw) => {
                let prompt = self.voice.template().map_or(Ok(String::new()), |own| own.prompt_text(&query.prompt))?;
                raw.weigh(&ReadoutRequest { prompt: prompt.into(), ..query.clone() }).await
            }
            None => self.chat.weigh(&self.server, query).await,
        }
    }

    fn work(&self) -> ComputeUsage {
        let usage = self.server.link.pace.usage();
        ComputeUsage {
            tokens_computed: usage.tokens(),
            tokens_generated: usage.completion_tokens,
            ..ComputeUsage::default()
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_date_or_a_tag_may_be_added_to_a_models_name() {
        for (asked, given, is_other) in [
            ("gpt-4o", "gpt-4o-2024-08-06", false),
            ("mistral-large-latest", "mistral-large-2411", false),
            ("qwen3", "qwen3:latest", false),
            ("SmolLM2", "/models/smollm2.gguf", false),
            ("gpt-4o", "gpt-4o-mini", true),
            ("Qwen3-8B-sft", "Qwen/Qwen3-8B", true),
            ("llama-3", "llama-3.3-70b", true),
            ("qwen3:8b", "qwen3:14b", true),
        ] {
            assert_eq!(super::other_name(asked, given).is_some(), is_other, "{asked}, {given}");
        }
    }
}
