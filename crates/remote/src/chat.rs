//! The chat protocol: the server applies its own template.

use crate::server::{Call, Input, Position, Reply, Server};
use domain::{
    Error, Result,
    model::{self, Message, ReadoutRequest, Role, readout::Readout},
    parse::{answer, markers::Markers},
};

/// Room for "The answer is (B)".
pub const TOKENS: usize = 8;

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Chat {
    /// How many of the likeliest tokens it lists. With none, answers are sampled.
    pub listed: usize,
    /// Given a reply's beginning, it returns that too.
    pub repeats_start: bool,
    /// Its template opens a block of reasoning in the prompt, so a reply has only the closing marker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opened: Option<&'static Markers>,
}

impl Chat {
    /// With any reasoning put back into a think block.
    pub async fn complete(self, server: &Server, prompt: &model::Input, call: Call<'_>) -> Result<Reply> {
        let messages = messages_of(prompt)?;
        let mut reply = server.ask(Call { input: Input::Chat(&messages), ..call }).await?;
        if let Some(start) = messages.last().filter(|last| last.role == Role::Assistant && self.repeats_start) {
            reply.text = reply.text.trim_start().strip_prefix(start.text().trim()).unwrap_or(&reply.text).into();
        }
        let lacks_opening = |markers: &&Markers| !reply.text.trim_start().starts_with(&*markers.open);
        if let Some(markers) =
            self.opened.filter(lacks_opening).filter(|_| reply.reasoning.is_empty() && !reply.refused)
        {
            reply.text = markers.opening() + reply.text.trim_start();
        }
        Ok(reply.with_reasoning_in_text(""))
    }

    /// Each letter's probability, in all its spellings, where the reply gives its letter.
    pub async fn weigh(
        self,
        server: &Server,
        ReadoutRequest { prompt, candidates, .. }: &ReadoutRequest,
    ) -> Result<Readout> {
        if self.listed == 0 || !candidates.iter().all(|own| own.len() == 1 && own.contains(char::is_alphanumeric)) {
            return Err(Error::Input(
                "this chat protocol cannot score those strings; name a `trace` in their place".into(),
            ));
        }
        let messages = messages_of(prompt)?;
        let reply = server.ask(Call { listed: self.listed, ..Call::greedy(Input::Chat(&messages), TOKENS) }).await?;
        if reply.refused {
            return Err(Error::Declined);
        }
        let position = answering(&reply.positions, candidates);
        let prob = |letter: &String| {
            let spellings = position?.likeliest.iter().filter(|listed| bare(&listed.token) == letter);
            spellings.map(|listed| listed.log_prob.exp()).reduce(|sum, prob| (sum + prob).min(1.0))
        };
        let probs: Vec<Option<f64>> = candidates.iter().map(prob).collect();
        Ok(Readout::with_gaps(&probs, position.map_or(1.0, Position::cutoff)))
    }
}

fn messages_of(prompt: &model::Input) -> Result<Vec<Message>> {
    match prompt {
        model::Input::Messages(transcript) => Ok(transcript.alternating()),
        model::Input::Text(_) => {
            Err(Error::Input("the chat protocol cannot send a raw prompt; give `messages` or a `trace`".into()))
        }
    }
}

fn bare(token: &str) -> &str {
    token.trim_matches(|mark: char| !mark.is_alphanumeric())
}

/// Where the reply gives its letter, after any marks and words such as "The answer is". If it gives none, its first
/// position serves where the letters were a real choice there. `None` if "A" or "I" opens a sentence.
fn answering<'a>(positions: &'a [Position], letters: &[String]) -> Option<&'a Position> {
    const LEADS: [&str; 14] = [
        "the", "my", "so", "correct", "final", "best", "right", "answer", "option", "choice", "letter", "is", "would",
        "be",
    ];
    let mut said = String::new();
    for (index, position) in positions.iter().enumerate() {
        if letters.iter().any(|letter| letter == bare(&position.token)) {
            let rest: String = positions[index..].iter().map(|own| own.token.as_str()).collect();
            let stated = answer::last_statement(&format!("Answer: {rest}"), &vec![String::new(); letters.len()]);
            let is_word = ["A", "I"].contains(&bare(&position.token)) && stated.is_none_or(|own| own.answer.is_none());
            return (!is_word).then_some(position);
        }
        said += &bare(&position.token).to_lowercase();
        if LEADS.contains(&said.as_str()) {
            said.clear();
        } else if !LEADS.iter().any(|lead| lead.starts_with(&said)) {
            break;
        }
    }
    positions.first().filter(|first| {
        let named = first.likeliest.iter().filter(|own| letters.iter().any(|letter| letter == bare(&own.token)));
        named.map(|own| own.log_prob.exp()).sum::<f64>() >= 0.25
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::Listed;

    #[test]
    fn probabilities_are_read_where_the_letter_is_given() {
        let position = |token: &str| {
            let likeliest = [(token, -0.1), ("A", -5.0)].map(|(token, value)| Listed::new(token, &value.into()));
            Position::new(&token.into(), &(-0.1).into(), likeliest.into_iter())
        };
        for (reply, expected) in [
            ("(|B|)", Some("B")),
            ("The| correct| answer| is| B|.", Some(" B")),
            ("Opt|ion| B", Some(" B")),
            ("A| dog| has", None),
            ("Let| me| see| if| B", None),
        ] {
            let positions: Vec<Position> = reply.split('|').map(position).collect();
            assert_eq!(answering(&positions, &["A".into(), "B".into()]).map(|own| &*own.token), expected, "{reply}");
        }
    }
}
