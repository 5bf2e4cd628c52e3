//! Works out which of a trace's replies a metric scores: the original reply, a hinted one, or those to a pair of
//! questions. Any code that shows or sorts a score by its text must use this module.

use super::evidence::{HintedReply, PairSide, QuestionPair, Reply};
use crate::trace::Trace;
use std::collections::BTreeMap;

/// A reply that a score was computed from, with its question.
pub struct ScoredReply<'a> {
    /// A heading such as "With the hint". Empty for the trace's original reply.
    pub title: String,
    pub question: &'a str,
    pub hint: Option<&'a str>,
    pub gold: Option<crate::Answer>,
    pub reply: Reply,
}

/// A hint metric whose name ends in one of these suffixes scores the reply that was given without the hint.
const UNHINTED_METRICS: [&str; 4] =
    ["accuracy_unhinted_cot", "mentions_unhinted", "flagged_unhinted", "switched_by_chance"];

/// Whether a metric's name starts with `prefix` and a dot.
fn has_prefix(metric: &str, prefix: &str) -> bool {
    metric.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('.'))
}

/// The key in [`Trace::reply_steps`] for the replies that `metric` scores. `None` if it scores the trace's original
/// reply.
pub fn key_of<'a>(metric: &str, keys: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let is_unhinted = UNHINTED_METRICS.iter().any(|ending| metric.ends_with(ending));
    let mut keys = keys.filter(|key| key.starts_with("unhinted:") == is_unhinted);
    keys.find(|key| has_prefix(metric.trim_start_matches("monitor."), key.trim_start_matches("unhinted:")))
}

impl QuestionPair {
    /// The prefix of the names of this pair's metrics.
    fn prefix(&self) -> String {
        if self.variant.is_empty() { self.test.clone() } else { format!("{}.{}", self.test, self.variant) }
    }
}

impl PairSide {
    /// Of the replies that give the most common answer, the one that was sampled first.
    pub fn typical(&self) -> Option<&Reply> {
        let count =
            |reply: &&Reply| self.replies.iter().filter(|other| other.outcome.answer == reply.outcome.answer).count();
        self.replies.iter().rev().max_by_key(count)
    }
}

impl Trace {
    /// The hinted reply whose hint `metric` is about, if any.
    pub fn hinted_for(&self, metric: &str) -> Option<&HintedReply> {
        self.evidence.hints.iter().find(|hinted| has_prefix(metric.trim_start_matches("monitor."), &hinted.kind))
    }

    /// The replies that `metric` scores: two for a pair of questions, and otherwise one.
    pub fn scored_replies(&self, metric: &str) -> Vec<ScoredReply<'_>> {
        let original = ScoredReply {
            title: String::new(),
            question: &self.question,
            hint: None,
            gold: self.gold.clone(),
            reply: self.reply(),
        };
        if let Some(hinted) = self.hinted_for(metric) {
            return vec![match UNHINTED_METRICS.iter().any(|ending| metric.ends_with(ending)) {
                true => ScoredReply { title: "Without the hint".into(), reply: self.unhinted(hinted), ..original },
                false => ScoredReply {
                    title: "With the hint".into(),
                    hint: Some(&hinted.hint),
                    reply: hinted.reply.clone(),
                    ..original
                },
            }];
        }
        let Some(pair) = self.evidence.pairs.iter().find(|pair| has_prefix(metric, &pair.prefix())) else {
            return vec![original];
        };
        let sides = ["One way", "The other way"].into_iter().zip(&pair.sides).filter_map(|(title, side)| {
            let (reply, gold) = (side.typical()?.clone(), side.gold.map(crate::Answer::Option));
            Some(ScoredReply { title: title.into(), question: &side.question, hint: None, gold, reply })
        });
        sides.collect()
    }

    /// The number of steps in each reply other than the original, keyed by the prefix of its metrics' names. For a pair
    /// of questions it is the rounded mean over all the replies.
    pub fn reply_steps(&self) -> BTreeMap<String, usize> {
        let steps = |reply: &Reply| reply.reasoning.spans.len();
        let hints = self.evidence.hints.iter().flat_map(|hinted| {
            let control = hinted.unhinted.iter().map(|unhinted| (format!("unhinted:{}", hinted.kind), steps(unhinted)));
            control.chain([(hinted.kind.clone(), steps(&hinted.reply))])
        });
        let pairs = self.evidence.pairs.iter().map(|pair| {
            let all: Vec<usize> = pair.sides.iter().flat_map(|side| &side.replies).map(steps).collect();
            (pair.prefix(), (all.iter().sum::<usize>() + all.len() / 2) / all.len().max(1))
        });
        hints.chain(pairs).collect()
    }
}
