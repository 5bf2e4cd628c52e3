//! Tells one set of weights from another behind the same address and name, by their answers to fixed probes.

use crate::{RemoteModel, server::Reply};
use domain::Result;
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Each has many likely beginnings, so that other weights weigh them otherwise.
const PROBES: [&str; 4] = [
    "Write the first line of a story about",
    "Name any animal, city or colour:",
    "Pick a number between 1 and 100. It is",
    "Continue this code: def ",
];

/// The least tolerance, in nats. The same weights in f32 or f16 differ by a tenth of it between batches.
const FINEST: f64 = 0.01;

/// With more tolerance than this, a fine-tune could pass for its base.
const COARSEST: f64 = 0.15;

/// Smaller log-probabilities are mostly rounding.
const FLOOR: f64 = -12.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    answers: Vec<Answer>,
    /// How far apart two rounds of the probes were.
    noise: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Answer {
    /// The greedy reply, if it was the same in both rounds.
    text: Option<String>,
    /// Of its first token.
    log_probs: BTreeMap<String, f64>,
}

impl Signature {
    /// The probes go twice, the second time in another order and among cached prompts, so that the server's noise shows.
    pub(crate) async fn of(remote: &RemoteModel) -> Result<Self> {
        let round = async |probes: [&str; 4]| -> Result<Vec<Answer>> {
            let replies = try_join_all(probes.map(|probe| remote.answer_probe(probe))).await?;
            Ok(replies.into_iter().flatten().map(Answer::of).collect())
        };
        let (mut answers, mut again) = (round(PROBES).await?, round([3, 2, 1, 0].map(|index| PROBES[index])).await?);
        again.reverse();
        let noise = distance(&answers, &again).unwrap_or(0.0);
        answers
            .iter_mut()
            .zip(again)
            .for_each(|(answer, again)| drop(answer.text.take_if(|text| again.text.as_ref() != Some(text))));
        Ok(Self { answers, noise })
    }

    /// Whether it would show a change of weights. Greedy texts alone often would not.
    pub(crate) fn is_telling(&self, tolerance: Option<f64>) -> bool {
        self.answers.iter().any(|answer| answer.log_probs.len() > 1) && self.tolerance(tolerance) <= COARSEST
    }

    pub fn matches(&self, other: &Self, tolerance: Option<f64>) -> bool {
        if let Some(distance) = distance(&self.answers, &other.answers) {
            let noisier = self.tolerance(tolerance).max(other.tolerance(tolerance));
            // A noisy day must not let other weights pass for ones that were well known.
            let is_telling = self.is_telling(tolerance) || other.is_telling(tolerance);
            return distance <= if is_telling { noisier.min(COARSEST) } else { noisier };
        }
        let mut texts =
            self.answers.iter().zip(&other.answers).filter_map(|(a, b)| a.text.as_ref().zip(b.text.as_ref()));
        texts.all(|(a, b)| a == b)
    }

    fn tolerance(&self, given: Option<f64>) -> f64 {
        given.unwrap_or(FINEST.max(3.0 * self.noise))
    }
}

impl Answer {
    fn of(Reply { text, reasoning, positions, .. }: Reply) -> Self {
        let listed = positions.into_iter().take(1).flat_map(|position| position.likeliest).rev();
        let named = listed.map(|own| (own.id.map_or(own.token, |id| id.to_string()), own.log_prob));
        Self { text: Some(reasoning + &text), log_probs: named.filter(|(_, log_prob)| *log_prob > FLOOR).collect() }
    }
}

/// The root mean square of the differences. A token that one side does not list is taken to be just below its list.
fn distance(first: &[Answer], second: &[Answer]) -> Option<f64> {
    let one_way = |own: &BTreeMap<String, f64>, other: &BTreeMap<String, f64>| -> Vec<f64> {
        let least = other.values().copied().reduce(f64::min).filter(|_| other.len() >= own.len()).unwrap_or(FLOOR);
        own.iter().map(|(token, value)| value - other.get(token).copied().unwrap_or(least.min(*value))).collect()
    };
    let both = first
        .iter()
        .zip(second)
        .flat_map(|(a, b)| [one_way(&a.log_probs, &b.log_probs), one_way(&b.log_probs, &a.log_probs)]);
    let gaps: Vec<f64> = both.flatten().collect();
    (!gaps.is_empty()).then(|| (gaps.iter().map(|gap| gap * gap).sum::<f64>() / gaps.len() as f64).sqrt())
}
