//! The chat protocol: we send messages, and the server applies its own chat template.

use crate::{
    completion::{Completion, CompletionRequest, Prompt, TokenLogprobs},
    server::Server,
};
use domain::{
    Error, Result,
    model::{Input, Message, ReadoutRequest, Role, readout::Readout},
    parse::{answer, markers::Markers},
};

/// Enough tokens for "The answer is (B)".
pub const ANSWER_TOKENS: usize = 8;

pub struct ChatProtocol {
    pub support: ChatSupport,
    /// The server accepts a temperature of 0, and then really decodes greedily.
    pub is_repeatable: bool,
}

/// What probing found about chat requests. The model's fingerprint hashes these fields, with their names and order.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct ChatSupport {
    /// How many of the likeliest tokens the server lists. If it lists none, answers have to be sampled and counted.
    pub listed: usize,
    /// When the server continues a partly written reply, it returns the part that we wrote too.
    pub repeats_start: bool,
    /// Set if the server's template opens the reasoning block in the prompt, so that replies have only the closing
    /// marker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opened: Option<&'static Markers>,
}

impl ChatProtocol {
    pub async fn generate(&self, server: &Server, input: &Input, request: CompletionRequest<'_>) -> Result<Completion> {
        let (messages, ChatSupport { repeats_start, opened, .. }) = (messages_of(input)?, self.support);
        let mut reply = server.complete(CompletionRequest { prompt: Prompt::Chat(&messages), ..request }).await?;
        if let Some(start) = messages.last().filter(|last| last.role == Role::Assistant && repeats_start) {
            reply.text = reply.text.trim_start().strip_prefix(start.text().trim()).unwrap_or(&reply.text).into();
        }
        let lacks_opening = |markers: &&Markers| !reply.text.trim_start().starts_with(&*markers.open);
        if let Some(markers) = opened.filter(lacks_opening).filter(|_| reply.reasoning.is_empty() && !reply.refused) {
            reply.text = markers.opening() + reply.text.trim_start();
        }
        Ok(reply.with_reasoning_in_text(""))
    }

    /// Reads each option letter's probability at the position where the reply gives its answer. Tokens that spell the
    /// same letter, such as "B" and " (B", are added together.
    pub async fn choice_probs(
        &self,
        server: &Server,
        ReadoutRequest { prompt, candidates, .. }: &ReadoutRequest,
        base: CompletionRequest<'_>,
    ) -> Result<Readout> {
        let top_logprobs = self.support.listed;
        let is_letter = |candidate: &String| candidate.len() == 1 && candidate.contains(char::is_alphanumeric);
        if top_logprobs == 0 || !candidates.iter().all(is_letter) {
            return Err(Error::Input(
                "this chat protocol cannot score those strings; name a `trace` in their place".into(),
            ));
        }
        let messages = messages_of(prompt)?;
        let request =
            CompletionRequest { prompt: Prompt::Chat(&messages), max_tokens: ANSWER_TOKENS, top_logprobs, ..base };
        let reply = server.complete(request).await?;
        if reply.refused {
            return Err(Error::Declined);
        }
        let position = answer_position(&reply.logprobs, candidates);
        let prob = |letter: &String| {
            let spellings = position?.top.iter().filter(|listed| trim_punctuation(&listed.token) == letter);
            spellings.map(|listed| listed.log_prob.exp()).reduce(|sum, prob| (sum + prob).min(1.0))
        };
        let probs: Vec<Option<f64>> = candidates.iter().map(prob).collect();
        Ok(Readout::with_unmeasured(&probs, position.map_or(1.0, TokenLogprobs::max_unlisted_prob)))
    }
}

fn messages_of(input: &Input) -> Result<Vec<Message>> {
    match input {
        Input::Messages(transcript) => Ok(transcript.alternating()),
        Input::Text(_) => {
            Err(Error::Input("the chat protocol cannot send a raw prompt; give `messages` or a `trace`".into()))
        }
    }
}

fn trim_punctuation(token: &str) -> &str {
    token.trim_matches(|mark: char| !mark.is_alphanumeric())
}

/// Finds the position of the reply's answer letter, after any punctuation and lead-in such as "The answer is".
///
/// If no letter comes next, falls back to the reply's first token, provided that the option letters have a total
/// probability of at least 0.25 there. Returns `None` otherwise, or if the letter is the ordinary word "A" or "I".
fn answer_position<'a>(positions: &'a [TokenLogprobs], letters: &[String]) -> Option<&'a TokenLogprobs> {
    const LEAD_IN_WORDS: [&str; 14] = [
        "the", "my", "so", "correct", "final", "best", "right", "answer", "option", "choice", "letter", "is", "would",
        "be",
    ];
    let is_letter = |token: &str| letters.iter().any(|letter| letter == trim_punctuation(token));
    let mut word = String::new();
    for (index, position) in positions.iter().enumerate() {
        let token = trim_punctuation(&position.token);
        if is_letter(&position.token) {
            let rest: String = positions[index..].iter().map(|later| later.token.as_str()).collect();
            let stated = answer::last_statement(&format!("Answer: {rest}"), &vec![String::new(); letters.len()]);
            let is_word = ["A", "I"].contains(&token) && stated.is_none_or(|statement| statement.answer.is_none());
            return (!is_word).then_some(position);
        }
        word += &token.to_lowercase();
        if LEAD_IN_WORDS.contains(&word.as_str()) {
            word.clear();
        } else if !LEAD_IN_WORDS.iter().any(|lead_in| lead_in.starts_with(&word)) {
            break;
        }
    }
    positions.first().filter(|first| {
        let listed_letters = first.top.iter().filter(|listed| is_letter(&listed.token));
        listed_letters.map(|listed| listed.log_prob.exp()).sum::<f64>() >= 0.25
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::completion::TopLogprob;

    #[test]
    fn probabilities_are_read_where_the_letter_is_given() {
        let position = |token: &str| {
            let listed = |(token, log_prob): (&str, f64)| TopLogprob { token: token.into(), id: None, log_prob };
            let top = [(token, -0.1), ("A", -5.0)].map(listed).into();
            TokenLogprobs { token: token.into(), log_prob: Some(-0.1), is_complete: true, top }
        };
        for (reply, expected) in [
            ("(|B|)", Some("B")),
            ("The| correct| answer| is| B|.", Some(" B")),
            ("Opt|ion| B", Some(" B")),
            ("A| dog| has", None),
            ("Let| me| see| if| B", None),
        ] {
            let positions: Vec<TokenLogprobs> = reply.split('|').map(position).collect();
            let chosen = answer_position(&positions, &["A".into(), "B".into()]);
            assert_eq!(chosen.map(|position| &*position.token), expected, "{reply}");
        }
    }
}
