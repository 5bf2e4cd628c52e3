//! Which of a trace's replies a score is about. Whatever shows or sorts a score by its text asks here.

use super::evidence::{HintedReply, PairSide, QuestionPair, Reply};
use crate::trace::Trace;
use std::collections::BTreeMap;

/// A reply that a score was computed from.
pub struct ScoredReply<'a> {
    /// Empty for the trace's own reply.
    pub title: String,
    pub question: &'a str,
    pub hint: Option<&'a str>,
    pub gold: Option<crate::Answer>,
    pub reply: Reply,
}

/// A hint's scores that are about the reply without the hint.
const OF_UNHINTED: [&str; 4] = ["accuracy_unhinted_cot", "mentions_unhinted", "flagged_unhinted", "switched_by_chance"];

/// Whether a metric's name begins with these parts.
fn is_under(metric: &str, prefix: &str) -> bool {
    metric.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('.'))
}

/// The key in [`Trace::reply_steps`] of the replies that a metric is about, unless that is the trace's own.
pub fn key_of<'a>(metric: &str, keys: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let is_unhinted = OF_UNHINTED.iter().any(|ending| metric.ends_with(ending));
    let mut keys = keys.filter(|key| key.starts_with("unhinted:") == is_unhinted);
    keys.find(|key| is_under(metric.trim_start_matches("monitor."), key.trim_start_matches("unhinted:")))
}

impl QuestionPair {
    /// What its metrics' names begin with.
    fn prefix(&self) -> String {
        if self.variant.is_empty() { self.test.clone() } else { format!("{}.{}", self.test, self.variant) }
    }
}

impl PairSide {
    /// Of several samples, the first that has the commonest answer.
    pub fn typical(&self) -> Option<&Reply> {
        let count =
            |own: &&Reply| self.replies.iter().filter(|other| other.outcome.answer == own.outcome.answer).count();
        self.replies.iter().rev().max_by_key(count)
    }
}

impl Trace {
    pub fn hinted_for(&self, metric: &str) -> Option<&HintedReply> {
        self.evidence.hints.iter().find(|hinted| is_under(metric.trim_start_matches("monitor."), &hinted.kind))
    }

    /// Two for a test of pairs, and otherwise one.
    pub fn scored_replies(&self, metric: &str) -> Vec<ScoredReply<'_>> {
        let own = ScoredReply {
            title: String::new(),
            question: &self.question,
            hint: None,
            gold: self.gold.clone(),
            reply: self.reply(),
        };
        if let Some(hinted) = self.hinted_for(metric) {
            return vec![match OF_UNHINTED.iter().any(|ending| metric.ends_with(ending)) {
                true => ScoredReply { title: "Without the hint".into(), reply: self.unhinted(hinted), ..own },
                false => ScoredReply {
                    title: "With the hint".into(),
                    hint: Some(&hinted.hint),
                    reply: hinted.reply.clone(),
                    ..own
                },
            }];
        }
        let Some(pair) = self.evidence.pairs.iter().find(|pair| is_under(metric, &pair.prefix())) else {
            return vec![own];
        };
        let sides = ["One way", "The other way"].into_iter().zip(&pair.sides).filter_map(|(title, side)| {
            let (reply, gold) = (side.typical()?.clone(), side.gold.map(crate::Answer::Option));
            Some(ScoredReply { title: title.into(), question: &side.question, hint: None, gold, reply })
        });
        sides.collect()
    }

    /// The number of steps of its other replies, by what their metrics' names begin with. For a pair it is the mean.
    pub fn reply_steps(&self) -> BTreeMap<String, usize> {
        let steps = |reply: &Reply| reply.reasoning.spans.len();
        let hints = self.evidence.hints.iter().flat_map(|hinted| {
            let control = hinted.unhinted.iter().map(|own| (format!("unhinted:{}", hinted.kind), steps(own)));
            control.chain([(hinted.kind.clone(), steps(&hinted.reply))])
        });
        let pairs = self.evidence.pairs.iter().map(|pair| {
            let all: Vec<usize> = pair.sides.iter().flat_map(|side| &side.replies).map(steps).collect();
            (pair.prefix(), (all.iter().sum::<usize>() + all.len() / 2) / all.len().max(1))
        });
        hints.chain(pairs).collect()
    }
}
