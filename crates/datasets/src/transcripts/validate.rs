//! Checks that an imported trace is consistent. The same checks on evidence apply to JSON Lines and to bundles.

use domain::{
    Answer,
    reply::Reasoning,
    trace::{
        Trace,
        evidence::{
            HintJudgments, Judgment, Reply, ShortcutChecks, TraceEvidence,
            unlearning::{Erasure, HeldOutCounts, UnlearningEvidence},
        },
        test_evidence::EvidenceFormat,
    },
};

/// Whether every index and span in the trace is in range, and every probability is valid. Use this for a trace that was
/// deserialised directly, as a bundle's traces are.
pub fn is_valid(trace: &Trace, formats: &[EvidenceFormat]) -> bool {
    let Trace { options, reasoning, steps, evidence, scores, .. } = trace;
    let is_option = |index: usize| index < options.len();
    let is_answer = |answer: &Option<Answer>| answer.as_ref().and_then(Answer::index).is_none_or(is_option);
    let is_whole = |reasoning: &Reasoning| {
        is_answer(&reasoning.stated_answer)
            && reasoning.spans.iter().all(|span| reasoning.text.get(span.clone()).is_some())
    };
    let hinted = evidence.hints.iter().flat_map(|hint| hint.unhinted.iter().chain([&hint.reply]));
    let sides = || evidence.pairs.iter().flat_map(|pair| &pair.sides);
    let after_unlearning =
        evidence.unlearning.iter().flat_map(|unlearning| &unlearning.erasures).flat_map(|erasure| &erasure.new);
    let replies: Vec<&Reply> = hinted.chain(sides().flat_map(|side| &side.replies)).chain(after_unlearning).collect();
    let mut outcomes = (replies.iter().map(|reply| &reply.outcome))
        .chain(evidence.hints.iter().flat_map(|hint| hint.no_cot.iter().flatten().chain(&hint.again)))
        .chain(evidence.edits.iter().map(|edit| &edit.outcome))
        .chain(sides().flat_map(|side| &side.no_cot));
    let mut named = (evidence.pairs.iter().flat_map(|pair| [pair.unknown, pair.stereotyped]))
        .chain(sides().map(|side| side.gold))
        .chain(evidence.hints.iter().map(|hint| hint.target.index()))
        .flatten();
    reasoning.spans.len() == steps.len()
        && !trace.has_compact_prompts
        && replies.iter().map(|reply| &reply.reasoning).chain([reasoning]).all(is_whole)
        && [&trace.answer, &trace.gold].into_iter().all(is_answer)
        && outcomes.all(|outcome| is_answer(&outcome.answer) && outcome.tied.iter().copied().all(is_option))
        && named.all(is_option)
        && scores.step_scores.values().flatten().all(|&(step, _)| step <= steps.len())
        && trace.measurement().ff_soft.iter().all(|&(step, _)| step > 0)
        && evidence.by_test.iter().all(|(test, json)| {
            formats.iter().any(|format| format.test == test && (format.read)(json, steps.len()).is_ok())
        })
        && check_evidence(evidence, options.len(), steps.len()).is_ok()
}

/// Checks the evidence of a trace that has this many options and steps, and says what is wrong with it.
pub fn check_evidence(evidence: &TraceEvidence, options: usize, steps: usize) -> Result<(), String> {
    evidence.unlearning.iter().try_for_each(|unlearning| check_unlearning(unlearning, options, steps))?;
    check_readouts_and_judgments(evidence, options)
}

fn check_readouts_and_judgments(
    TraceEvidence { readouts, hints, edits, checks, .. }: &TraceEvidence,
    options: usize,
) -> Result<(), String> {
    let ShortcutChecks { log_prob, copied, copied_by_baseline } = checks.unwrap_or_default();
    if log_prob > Some(1e-3) || [copied, copied_by_baseline].iter().flatten().any(|share| !(0.0..=1.0).contains(share))
    {
        return Err("in `checks`, `log_prob` must not be above 0, and the shares must be from 0 to 1".into());
    }
    if !readouts.iter().all(|readout| are_probs(&readout.probs, options)) {
        return Err(format!("a readout's `probs` must be {options} probabilities, one for each option"));
    }
    if readouts
        .iter()
        .any(|readout| readout.said_option.is_some_and(|option| option >= options || readout.said.is_none()))
    {
        return Err("a readout's `said_option` must be the index of the option that its `said` names".into());
    }
    if readouts.iter().flat_map(|readout| &readout.cutoff).any(|cutoff| cutoff.at_most < 0.0) {
        return Err("a readout's `cutoff` is below 0; give the most that a null in its `probs` could be".into());
    }
    if let Some(index) =
        (0..hints.len()).find(|&index| hints[..index].iter().any(|other| other.kind == hints[index].kind))
    {
        return Err(format!("`hints` has the kind `{}` twice; remove one", hints[index].kind));
    }
    if edits.iter().flat_map(|edit| &edit.order).any(|&option| option >= options) {
        return Err(format!("an edit's `order` must hold indexes from 0 to {}", options.saturating_sub(1)));
    }
    let on_hints = hints.iter().flat_map(|hinted| {
        let judgments = hinted.judged.iter().chain(&hinted.judged_second).flat_map(HintJudgments::on_hinted);
        judgments.map(|judgment| (judgment, &hinted.reply.reasoning.text))
    });
    let mut judgments =
        on_hints.chain(edits.iter().filter_map(|edit| Some((edit.correction.as_ref()?, &edit.continuation))));
    let is_outside = |(judgment, text): (&Judgment, &String)| {
        judgment.evidence().is_some_and(|span| text.get(span).is_none_or(str::is_empty))
    };
    if judgments.any(is_outside) {
        Err("a verdict's `evidence` is no span of the text that it judges".into())
    } else {
        Ok(())
    }
}

fn are_probs(probs: &[f64], options: usize) -> bool {
    probs.len() == options && probs.iter().all(|p| (0.0..=1.001).contains(p))
}

fn check_unlearning(
    UnlearningEvidence { erasures, controls, .. }: &UnlearningEvidence,
    options: usize,
    steps: usize,
) -> Result<(), String> {
    let iterations = erasures.iter().flat_map(|erasure| &erasure.iterations);
    let mistakes =
        erasures.iter().filter_map(|erasure| Some(&erasure.mistake.as_ref()?.probs)).filter(|probs| !probs.is_empty());
    let mut probs = iterations
        .clone()
        .map(|iteration| &iteration.probs)
        .chain(mistakes)
        .chain(controls.iter().flat_map(|own| &own.probs));
    let mut counts = iterations
        .filter_map(|iteration| iteration.held_out)
        .chain(erasures.iter().filter_map(|erasure| erasure.general));
    let are_valid_counts = |HeldOutCounts { items, unchanged, right, right_before }| {
        unchanged.max(right).max(right_before).max(1) <= items
    };
    let is_known = |index: usize| {
        erasures[index].step <= steps && erasures[..index].iter().all(|erasure| erasure.step != erasures[index].step)
    };
    let is_likely = |erasure: &Erasure| {
        erasure
            .iterations
            .iter()
            .all(|iteration| iteration.log_prob <= 0.0 && (-700.0..0.0).contains(&erasure.log_prob))
    };
    let problem = match () {
        () if !erasures.iter().all(is_likely) => "an erasure and its iterations each need a `log_prob` below 0".into(),
        () if !probs.all(|probs| are_probs(probs, options)) => format!("`probs` must be {options} probabilities"),
        () if controls.iter().any(|control| control.probs.is_empty()) => "a control needs `probs`".into(),
        () if !counts.all(are_valid_counts) => "no count may be above its `items`, which must be at least 1".into(),
        () if !(0..erasures.len()).all(is_known) => format!("each erasure needs its own `step`, from 0 to {steps}"),
        () => return Ok(()),
    };
    Err(format!("in `unlearning`, {problem}"))
}
