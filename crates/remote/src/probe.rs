//! Finds what a server really does. Status 200 proves nothing, so each ability is judged by its effect.

use crate::{
    chat::Chat,
    exact::{Exact, FEW, Raw},
    link::{Fault, Refusal},
    openai::{CONTINUING, Habits},
    server::{Call, Dialect, Input, Reply, Server},
};
use domain::{
    Error, Result,
    model::{Message, ReasoningKind, Role, Sampling},
    parse::markers,
};
use futures::future::try_join_all;
use std::collections::HashSet;
use tokenizer::Tokens;

/// No two tokenizers are likely to cut it into as many pieces.
const AWKWARD: &str =
    "Zoë's 12,345.678 naïve    widgets\n\n\tcost €90 (≈ 日本語); snake_case(x) == camelCase[0]. So the total is";

/// Where a server lists any number of the likeliest tokens, this many reach down to a probability of 0.001 or less.
const MANY: usize = 1000;

/// Any model answers it, and in few words.
pub const SIMPLE_REQUEST: &str = "Count to five in words.";

/// Room for a reasoning model to finish thinking about a simple request.
pub const ROOM_TO_THINK: usize = 2048;

/// What a chat showed.
pub struct Chatting {
    pub chat: Chat,
    pub continues: bool,
    /// `None` if it does not think before it answers.
    pub reasoning_kind: Option<ReasoningKind>,
    /// The model's name in a reply, which may be a dated one.
    pub model: String,
}

/// Why an ability cannot be used; or an error that ends the probing.
pub type Found<T> = Result<Result<T, String>>;

impl Server {
    /// With the model's name in a reply.
    pub async fn probe_exact(&mut self, tokens: &Tokens) -> Found<(Exact, String)> {
        let (plain, mut exact) = (tokens.encode(AWKWARD)?, Exact::default());
        let opening = tokens.encode(&tokens.opening()?)?;
        let (ids, as_text) = ([&opening[..], &plain].concat(), Call::greedy(Input::Text(AWKWARD, plain.len()), 1));
        let wraps = "it wraps a raw prompt in its chat template".to_string();
        if let Dialect::OpenAi(_) = self.dialect {
            self.dialect =
                Dialect::OpenAi(Habits { end_ids: tokens.end_ids().iter().copied().collect(), ..Habits::of(self) });
            match self.negotiate(Call::greedy(Input::Tokens(&ids), 1)).await?.map(|reply| reply.prompt_tokens) {
                Err(Refusal { message, .. }) => return Ok(Err(format!("it takes no raw tokens ({message})"))),
                Ok(None) => {
                    return Ok(Err("it does not count a prompt's tokens, so a raw one cannot be checked".into()));
                }
                Ok(Some(read)) if read != ids.len() => return Ok(Err(wraps)),
                Ok(Some(_)) => {}
            }
        }
        let read = self.try_call(as_text).await?.ok().and_then(|reply| reply.prompt_tokens);
        match (&self.dialect, read.map(|read| read as i64 - plain.len() as i64)) {
            (Dialect::Ollama, Some(added)) if added == 0 || added == opening.len() as i64 => {
                exact.adds = added as usize
            }
            (Dialect::Ollama, None) => return Ok(Err("it takes no raw text".into())),
            (Dialect::Ollama, Some(1)) => return Ok(Err("it adds a token that the tokenizer does not".into())),
            (Dialect::Ollama, Some(_)) => {
                // A template adds as much to any text, and another tokenizer does not.
                let twice = format!("{AWKWARD} {AWKWARD}");
                let own = tokens.encode(&twice)?.len();
                let longer = self
                    .try_call(Call::greedy(Input::Text(&twice, own), 1))
                    .await?
                    .ok()
                    .and_then(|reply| reply.prompt_tokens);
                return if longer.zip(read).is_some_and(|(a, b)| a + plain.len() == b + own) {
                    Ok(Err(wraps))
                } else {
                    Err(stranger())
                };
            }
            (Dialect::OpenAi(_), Some(0 | 1) | None) => {}
            (Dialect::OpenAi(_), Some(_)) => return Err(stranger()),
        }

        let input = if matches!(self.dialect, Dialect::Ollama) { as_text.input } else { Input::Tokens(&ids) };
        let Some((listed, reply)) = self.longest_list(Call::greedy(input, 1), &[MANY, FEW, 5]).await? else {
            return Ok(Err("it gives no log-probabilities for a raw prompt".into()));
        };
        let likeliest = &reply.positions[0].likeliest;
        (exact.listed, exact.lists_ids) = (listed, likeliest.iter().all(|own| own.id.is_some()));
        let named = likeliest.iter().take(FEW).filter(|own| !own.token.starts_with("token_id:"));
        let strangers = named.filter(|own| {
            own.id.is_some_and(|id| tokens.decode_after(&ids, &[id]).is_ok_and(|text| text != own.token))
        });
        if 2 * strangers.count() > likeliest.len().min(FEW) {
            return Err(stranger());
        }
        if !matches!(self.dialect, Dialect::Ollama) {
            exact.echoes = self.echoes(Raw { server: self, tokens, exact }, &ids).await?;
        }
        Ok(Ok((exact, reply.model)))
    }

    /// An echo counts only if it gives a token the probability that the list of the likeliest gives it.
    async fn echoes(&self, raw: Raw<'_>, ids: &[u32]) -> Result<bool> {
        let echoed = self.try_call(Call { listed: 1, echo: true, ..Call::greedy(Input::Tokens(ids), 1) }).await?;
        let Some(positions) = echoed.ok().map(|reply| reply.positions).filter(|own| own.len() >= ids.len()) else {
            return Ok(false);
        };
        let (stem, own) = (&ids[..ids.len() - 1], &positions[ids.len() - 1]);
        let next = raw.next(stem, 1).await?;
        let tops = own.likeliest.first().zip(next.as_ref().and_then(|next| next.likeliest.first()));
        Ok(own.log_prob.is_some() && tops.is_none_or(|(a, b)| (a.log_prob - b.log_prob).abs() < 0.5))
    }

    pub async fn probe_chat(&mut self) -> Result<Result<Chatting, Refusal>> {
        let message = |role, text: &str| Message::new(role, text);
        let messages = [message(Role::User, SIMPLE_REQUEST), message(Role::Assistant, "One")];
        if let Dialect::OpenAi(_) = self.dialect {
            self.dialect = Dialect::OpenAi(Habits::of(self));
        }
        let plain = Call::greedy(Input::Chat(&messages[..1]), 16);
        let mut reply = match self.negotiate(plain).await? {
            Ok(reply) => reply,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let ignores_limit = reply.completion_tokens.is_some_and(|written| written > plain.max_tokens + 1);
        if reply.cut_short && self.reasoning_kind(&reply).is_none() {
            // Where the template opens the block of reasoning, only its closing marker shows it.
            reply = self.try_call(Call { max_tokens: ROOM_TO_THINK, ..plain }).await?.unwrap_or(reply);
        }
        let (reasoning_kind, model) = (self.reasoning_kind(&reply), reply.model);
        let chat = Chat { opened: markers::closed_without_opening(&reply.text), ..Chat::default() };
        let mut found = Chatting { chat, continues: false, reasoning_kind, model };
        if reasoning_kind.is_some() {
            return Ok(Ok(found));
        } else if ignores_limit {
            return Err(Error::Input("the server ignores the limit on a reply's tokens; upgrade it".into()));
        }
        let lists = self.longest_list(Call { max_tokens: crate::chat::TOKENS, ..plain }, &[FEW, 5]).await?;
        found.chat.listed = lists.map_or(0, |(listed, _)| listed);

        let begun = Call::greedy(Input::Chat(&messages), 4);
        let mut continued = self.try_call(begun).await?;
        if let (Err(_), Dialect::OpenAi(habits)) = (&continued, &mut self.dialect) {
            habits.refused.push(CONTINUING);
            continued = self.try_call(begun).await?;
        }
        // A turn that is closed, with another opened after it, costs more tokens than its one word.
        if let Ok(Reply { prompt_tokens: Some(with), text, .. }) = continued {
            found.continues = reply.prompt_tokens.is_some_and(|without| (without + 1..=without + 2).contains(&with));
            found.chat.repeats_start = found.continues && text.trim_start().starts_with("One");
        }
        Ok(Ok(found))
    }

    fn reasoning_kind(&self, reply: &Reply) -> Option<ReasoningKind> {
        let has_markers = markers::closed_without_opening(&reply.text).is_some()
            || markers::block("", &reply.text, &[]).is_some_and(|block| block.markers.is_some());
        match reply.reasoning_kind {
            None | Some(ReasoningKind::Hidden) if has_markers => Some(ReasoningKind::Full),
            // A model that refuses a temperature reasons, whether it shows that or not.
            kind => kind.or((!self.can_be_greedy()).then_some(ReasoningKind::Hidden)),
        }
    }

    /// Whether it samples at a temperature of 0. Rounding can part a few greedy replies, but not nearly all of them.
    pub async fn ignores_temperature(&self) -> Result<bool> {
        const REPLIES: u64 = 6;
        let messages = [Message::user("Invent a name for a ship, and explain it.")];
        let ask = |number: u64| {
            // A seed is sent as its top 31 bits.
            let sampling = Some(Sampling { temperature: 0.0, top_p: 1.0, top_k: None, seed: number << 33 });
            self.ask(Call { sampling, ..Call::greedy(Input::Chat(&messages), 32) })
        };
        let replies = try_join_all((0..REPLIES).map(ask)).await?;
        let distinct: HashSet<_> = replies.iter().map(|reply| (&reply.reasoning, &reply.text)).collect();
        Ok(distinct.len() as u64 >= REPLIES - 1)
    }

    pub fn can_be_greedy(&self) -> bool {
        !matches!(&self.dialect, Dialect::OpenAi(habits) if !habits.takes("temperature"))
    }

    /// The first of these lengths that it lists, with that reply.
    async fn longest_list(&self, call: Call<'_>, lengths: &[usize]) -> Result<Option<(usize, Reply)>> {
        for &listed in lengths {
            let Ok(reply) = self.try_call(Call { listed, ..call }).await? else { continue };
            let length =
                reply.positions.first().filter(|first| first.is_given).map_or(0, |first| first.likeliest.len());
            if length > 1 {
                return Ok(Some((if length > FEW { listed } else { listed.min(FEW) }, reply)));
            }
        }
        Ok(None)
    }

    /// Gives up the settings that it refuses, one at a time.
    async fn negotiate(&mut self, mut call: Call<'_>) -> Result<Result<Reply, Refusal>> {
        loop {
            if !self.can_be_greedy() {
                // Such a model reasons first, and may refuse to stop before it has finished.
                call.sampling = Some(Sampling { temperature: 1.0, top_p: 1.0, top_k: None, seed: 0 });
                call.max_tokens = ROOM_TO_THINK;
            }
            match (self.try_call(call).await?, &mut self.dialect) {
                (Err(Refusal { status: 400 | 422, message }), Dialect::OpenAi(habits)) => {
                    if !habits.yield_to(&message) {
                        return Ok(Err(Refusal { status: 400, message }));
                    }
                }
                (answer, _) => return Ok(answer),
            }
        }
    }

    async fn try_call(&self, call: Call<'_>) -> Result<Result<Reply, Refusal>> {
        match self.call_within_context(call).await {
            Err(Fault::Refused(refusal)) if refusal.status >= 400 && refusal.status != 401 => Ok(Err(refusal)),
            other => Ok(Ok(other?)),
        }
    }
}

fn stranger() -> Error {
    Error::Input("the server's model does not read text as its `tokenizer` does; name the model's own".into())
}
