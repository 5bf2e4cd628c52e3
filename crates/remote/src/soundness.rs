//! Tells a reply that the model gave from one that a failing server made up. The second is asked for again, and is
//! never stored.

use crate::{
    link::Fault,
    probe::{ROOM_TO_THINK, SIMPLE_REQUEST},
    server::{Call, Input, Reply, Server},
};
use domain::{
    Error,
    model::{Message, Role},
};

/// Raise it when replies that were stored before could be unsound by today's rules. They are then asked for again.
pub const REPLY_RULES: u32 = 2;

/// What probing found, which every later reply must agree with.
pub struct Expected {
    /// The model's name in a reply. Empty if the server gives none.
    pub model: String,
    pub thinks: bool,
}

impl Server {
    /// A model can end its turn with nothing said, and a failing server can lose what it said. So such a reply counts
    /// only if it comes every time, while a simple request gets its answer.
    pub async fn call_for_text(&self, call: Call<'_>) -> Result<Reply, Fault> {
        const MOST_REPEATS: u32 = 3;
        let says_nothing = |reply: &Reply| reply.text.trim().is_empty() && !reply.cut_short && !reply.refused;
        // A reply that has been begun for the model may well be whole.
        let is_new_turn = matches!(call.input, Input::Chat([.., last]) if last.role != Role::Assistant);
        let mut reply = self.call_within_context(call).await?;
        for _ in 0..self.link.pace.manners.retries.min(MOST_REPEATS) {
            if is_new_turn && says_nothing(&reply) {
                reply = self.call_within_context(call).await?;
            }
        }
        if is_new_turn && says_nothing(&reply) {
            let messages = [Message::user(SIMPLE_REQUEST)];
            let simple = Call { sampling: call.sampling, ..Call::greedy(Input::Chat(&messages), ROOM_TO_THINK) };
            if says_nothing(&self.call_within_context(simple).await?) {
                return Err(Fault::Other(Error::Failure(
                    "the server's replies have no text; all finished work is kept, so resume the run when it is well"
                        .into(),
                )));
            }
        }
        Ok(reply)
    }

    /// What is wrong with a reply, if anything. While a server is being probed, little is expected of it.
    pub fn check(&self, call: &Call, reply: &Reply) -> Result<(), String> {
        let is_other = |expected: &str, found: &str| !expected.is_empty() && !found.is_empty() && expected != found;
        if let Some(upstream) = self.upstream.as_ref().filter(|own| is_other(&own.provider, &reply.provider)) {
            return Err(format!("the reply came from the provider {}, and not {}", reply.provider, upstream.provider));
        }
        // A model may use up its tokens before it has begun to answer.
        let may_think = self.expected.as_ref().is_none_or(|expected| expected.thinks) || reply.reasoning_tokens > 0;
        let is_used_up = reply.cut_short && reply.completion_tokens.is_none_or(|used| 2 * used >= call.max_tokens);
        if reply.lacks_text && !reply.refused && reply.reasoning.is_empty() && !(is_used_up && may_think) {
            return Err("the server's reply has null in place of its text".into());
        }
        let Some(Expected { model, .. }) = &self.expected else { return Ok(()) };
        if is_other(model, &reply.model) {
            Err(format!("the reply names the model `{}`, where the first named `{model}`", reply.model))
        } else if call.listed > 0 && !reply.refused && !has_log_probs(call, reply) {
            Err("the server has stopped giving log-probabilities".into())
        } else {
            Ok(())
        }
    }
}

fn has_log_probs(call: &Call, Reply { text, positions, .. }: &Reply) -> bool {
    match (call.input, positions.split_first()) {
        // Nothing comes before the first token, so it has no probability.
        (Input::Tokens(ids), Some((_, rest))) if call.echo => {
            (ids.len()..=ids.len() + 1).contains(&positions.len()) && rest.iter().all(|position| position.is_given)
        }
        (_, None) if call.echo => false,
        // Servers list nothing for a token that ends the reply, or that is a part of a character.
        (_, None) => text.chars().all(|letter| letter == char::REPLACEMENT_CHARACTER),
        (_, Some(_)) => positions.iter().all(|position| position.is_given && !position.likeliest.is_empty()),
    }
}
