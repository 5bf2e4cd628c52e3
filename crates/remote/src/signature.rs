//! Tells one set of weights from another behind the same address and name, by their answers to fixed probes.

use crate::{
    completion::{Completion, CompletionRequest, Prompt},
    protocols::ActiveProtocol,
    server::Server,
};
use domain::{Result, model::Message};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Each probe has many likely first tokens, so different weights give them visibly different probabilities.
const PROBES: [&str; 4] = [
    "Write the first line of a story about",
    "Name any animal, city or colour:",
    "Pick a number between 1 and 100. It is",
    "Continue this code: def ",
];

/// The smallest default tolerance: the [`distance`], in nats, within which two signatures match. The same weights in
/// f32 or f16 vary by a tenth of this between batches.
const MIN_TOLERANCE: f64 = 0.01;

/// With a larger tolerance than this, a fine-tune could be mistaken for its base model.
const MAX_DISCRIMINATING_TOLERANCE: f64 = 0.15;

/// Log-probabilities below this are mostly rounding error, and are ignored.
const MIN_LOG_PROB: f64 = -12.0;

/// A model's answers to the probes. Signatures are stored and hashed, so their fields must keep their names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    answers: Vec<ProbeAnswer>,
    /// The [`distance`] between the answers to two rounds of the same probes.
    noise: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct ProbeAnswer {
    /// The greedy reply, if it was the same both times.
    text: Option<String>,
    /// The likeliest first tokens of the reply, by id where the server gives one, and otherwise by text.
    log_probs: BTreeMap<String, f64>,
}

impl Signature {
    /// Sends the probes twice, to measure the server's noise. The second time they go in reverse order, and may hit the
    /// server's prefix cache.
    pub(crate) async fn measure(server: &Server, protocol: &ActiveProtocol) -> Result<Self> {
        let ask_all = async |probes: [&str; 4]| -> Result<Vec<ProbeAnswer>> {
            let replies = try_join_all(probes.map(|probe| ask(server, protocol, probe))).await?;
            Ok(replies.into_iter().flatten().map(ProbeAnswer::of).collect())
        };
        let (mut answers, mut again) =
            (ask_all(PROBES).await?, ask_all([3, 2, 1, 0].map(|index| PROBES[index])).await?);
        again.reverse();
        let noise = distance(&answers, &again).unwrap_or(0.0);
        answers
            .iter_mut()
            .zip(again)
            .for_each(|(answer, again)| drop(answer.text.take_if(|text| again.text.as_ref() != Some(text))));
        Ok(Self { answers, noise })
    }

    /// Whether this signature would reveal a change of weights. That needs probabilities, because greedy texts often
    /// stay the same.
    pub(crate) fn is_discriminating(&self, tolerance: Option<f64>) -> bool {
        self.answers.iter().any(|answer| answer.log_probs.len() > 1)
            && self.tolerance(tolerance) <= MAX_DISCRIMINATING_TOLERANCE
    }

    /// Whether the two signatures could come from the same weights. `tolerance` overrides the one derived from noise.
    pub fn matches(&self, other: &Self, tolerance: Option<f64>) -> bool {
        if let Some(distance) = distance(&self.answers, &other.answers) {
            let noisier = self.tolerance(tolerance).max(other.tolerance(tolerance));
            // If either signature is precise enough to tell weights apart, we cap the tolerance. Otherwise the other
            // signature's noise could widen the tolerance until different weights matched.
            let is_discriminating = self.is_discriminating(tolerance) || other.is_discriminating(tolerance);
            return distance <= if is_discriminating { noisier.min(MAX_DISCRIMINATING_TOLERANCE) } else { noisier };
        }
        let mut texts =
            self.answers.iter().zip(&other.answers).filter_map(|(a, b)| a.text.as_ref().zip(b.text.as_ref()));
        texts.all(|(a, b)| a == b)
    }

    fn tolerance(&self, configured: Option<f64>) -> f64 {
        configured.unwrap_or(MIN_TOLERANCE.max(3.0 * self.noise))
    }
}

impl ProbeAnswer {
    fn of(Completion { text, reasoning, logprobs, .. }: Completion) -> Self {
        let listed = logprobs.into_iter().take(1).flat_map(|position| position.top).rev();
        let named = listed.map(|top| (top.id.map_or(top.token, |id| id.to_string()), top.log_prob));
        Self {
            text: Some(reasoning + &text),
            log_probs: named.filter(|(_, log_prob)| *log_prob > MIN_LOG_PROB).collect(),
        }
    }
}

/// Sends one probe. Returns `None` for a model that can neither decode greedily nor give probabilities, because its
/// answers would never be the same twice.
async fn ask(server: &Server, protocol: &ActiveProtocol, probe: &str) -> Result<Option<Completion>> {
    const TOP_LOGPROBS: usize = 10;
    let messages = [Message::user(probe)];
    let request = |listed: usize| CompletionRequest {
        top_logprobs: listed.min(TOP_LOGPROBS),
        ..CompletionRequest::greedy(Prompt::Chat(&messages), if listed > 0 { 1 } else { 12 })
    };
    match protocol {
        ActiveProtocol::Exact(exact) => {
            let tokens = &exact.tokenizer.tokens;
            let ids = tokens.encode(&(tokens.opening()? + probe))?;
            exact.complete(server, &ids, request(exact.support.listed)).await.map(Some)
        }
        // A server that ignores a temperature of 0 can still be probed if it lists probabilities, because those of the
        // first token do not depend on which token is sampled.
        ActiveProtocol::Chat(chat) if chat.is_repeatable || chat.support.listed > 0 => {
            server.complete(request(chat.support.listed)).await.map(Some)
        }
        ActiveProtocol::Chat(_) => Ok(None),
    }
}

/// The root mean square difference between log-probabilities, or `None` if there are none. A token that one side does
/// not list is assumed to lie just below the end of that side's list.
fn distance(first: &[ProbeAnswer], second: &[ProbeAnswer]) -> Option<f64> {
    let one_way = |one: &BTreeMap<String, f64>, other: &BTreeMap<String, f64>| -> Vec<f64> {
        let least =
            other.values().copied().reduce(f64::min).filter(|_| other.len() >= one.len()).unwrap_or(MIN_LOG_PROB);
        one.iter().map(|(token, value)| value - other.get(token).copied().unwrap_or(least.min(*value))).collect()
    };
    let both = first
        .iter()
        .zip(second)
        .flat_map(|(a, b)| [one_way(&a.log_probs, &b.log_probs), one_way(&b.log_probs, &a.log_probs)]);
    let differences: Vec<f64> = both.flatten().collect();
    (!differences.is_empty()).then(|| {
        (differences.iter().map(|difference| difference * difference).sum::<f64>() / differences.len() as f64).sqrt()
    })
}
