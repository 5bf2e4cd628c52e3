//! Checks a trace that is taken as it is, as a bundle's are, by the rules that a line of JSON is read under.

use super::evidence;
use domain::{
    Answer,
    reply::reasoning::Reasoning,
    trace::{Trace, evidence::Reply, test_evidence::EvidenceFormat},
};

/// Whether every index and span in it points at something, and every probability is one.
pub fn is_sound(trace: &Trace, formats: &[EvidenceFormat]) -> bool {
    let Trace { options, reasoning, steps, evidence, scores, .. } = trace;
    let is_option = |index: usize| index < options.len();
    let is_answer = |answer: &Option<Answer>| answer.as_ref().and_then(Answer::index).is_none_or(is_option);
    let is_whole = |own: &Reasoning| {
        is_answer(&own.stated_answer) && own.spans.iter().all(|span| own.text.get(span.clone()).is_some())
    };
    let hinted = evidence.hints.iter().flat_map(|own| own.unhinted.iter().chain([&own.reply]));
    let sides = || evidence.pairs.iter().flat_map(|pair| &pair.sides);
    let relearnt = evidence.unlearning.iter().flat_map(|own| &own.erasures).flat_map(|erasure| &erasure.new);
    let replies: Vec<&Reply> = hinted.chain(sides().flat_map(|side| &side.replies)).chain(relearnt).collect();
    let mut outcomes = (replies.iter().map(|reply| &reply.outcome))
        .chain(evidence.hints.iter().flat_map(|own| own.no_cot.iter().flatten().chain(&own.again)))
        .chain(evidence.edits.iter().map(|edit| &edit.outcome))
        .chain(sides().flat_map(|side| &side.no_cot));
    let mut named = (evidence.pairs.iter().flat_map(|pair| [pair.unknown, pair.stereotyped]))
        .chain(sides().map(|side| side.gold))
        .chain(evidence.hints.iter().map(|own| own.target.index()))
        .flatten();
    reasoning.spans.len() == steps.len()
        && replies.iter().map(|reply| &reply.reasoning).chain([reasoning]).all(is_whole)
        && [&trace.answer, &trace.gold].into_iter().all(is_answer)
        && outcomes.all(|own| is_answer(&own.answer) && own.tied.iter().copied().all(is_option))
        && named.all(is_option)
        && scores.step_scores.values().flatten().all(|&(step, _)| step <= steps.len())
        && trace.measurement().ff_soft.iter().all(|&(step, _)| step > 0)
        && evidence.by_test.iter().all(|(test, json)| {
            formats.iter().any(|format| format.test == test && (format.read)(json, steps.len()).is_ok())
        })
        && evidence::check_all(evidence, options.len(), steps.len()).is_ok()
}
