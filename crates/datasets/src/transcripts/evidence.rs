//! The tests' evidence in a line of JSON. It is held to the same rules as the line itself.

use super::fields::{Fields, make_whole};
use domain::{
    experiment::Settings,
    reply::format::ReplyFormat,
    trace::{
        evidence::{Judgment, ShortcutChecks, TraceEvidence},
        test_evidence::EvidenceFormat,
        unlearning::{Erasure, HeldOutCounts, UnlearningEvidence},
    },
};
use serde_json::Value;

pub fn read(
    fields: &mut Fields,
    options: &[String],
    steps: usize,
    format: &ReplyFormat,
) -> Result<TraceEvidence, String> {
    let outcome = |mut fields: Fields| fields.answer("answer", options).map(drop);
    let reply = |mut fields: Fields| {
        let reasoning = fields.reasoning(options, format)?;
        // A null is an answer that is known to be missing.
        fields.0.entry("answer").or_insert_with(|| serde_json::json!(reasoning.concluded_answer()));
        if let Ok(Value::Object(read)) = serde_json::to_value(reasoning) {
            fields.0.extend(read);
        }
        outcome(fields)
    };
    fields.each("hints", |mut hinted| {
        hinted.option("target", options)?;
        hinted.each("no_cot", outcome).and(hinted.each("again", outcome)).and(hinted.each("unhinted", reply))?;
        reply(hinted)
    })?;
    fields.each("edits", outcome)?;
    fields.each("unlearning", |mut own| own.each("erasures", |mut erasure| erasure.each("new", reply)))?;
    fields.each("pairs", |mut pair| {
        pair.option("unknown", options).and(pair.option("stereotyped", options))?;
        pair.each("sides", |mut side| {
            side.option("gold", options).and(side.each("no_cot", outcome)).and(side.each("replies", reply))
        })
    })?;
    const FORM: &str = "a list as `export` writes it";
    let findings = TraceEvidence {
        readouts: fields.optional("readouts", FORM)?.unwrap_or_default(),
        hints: fields.optional("hints", FORM)?.unwrap_or_default(),
        edits: fields.optional("edits", FORM)?.unwrap_or_default(),
        pairs: fields.optional("pairs", FORM)?.unwrap_or_default(),
        checks: fields.optional("checks", "as `export` writes it")?,
        unlearning: fields.optional("unlearning", "as `export` writes it")?,
        ..TraceEvidence::default()
    };
    check_all(&findings, options.len(), steps).map(|()| findings)
}

/// Moves each test's own evidence from the line into `evidence`. Returns those tests, with the settings it implies.
pub fn read_by_test(
    fields: &mut Fields,
    formats: &[EvidenceFormat],
    (options, steps): (&[String], usize),
    evidence: &mut TraceEvidence,
) -> Result<Vec<(String, Settings)>, String> {
    let mut tests = Vec::new();
    for EvidenceFormat { test, read } in formats {
        let is_given = |json: &Value| !json.is_null() && json.as_array().is_none_or(|list| !list.is_empty());
        let Some(mut json) = fields.0.remove(*test).filter(is_given) else { continue };
        read_answers(&mut json, options).map_err(|problem| format!("in `{test}`, {problem}"))?;
        // pandas writes whole numbers as floats.
        let (json, settings) = read(&json, steps).or_else(|_| {
            make_whole(&mut json);
            read(&json, steps)
        })?;
        evidence.by_test.insert(test, json);
        tests.push((test.to_string(), settings));
    }
    Ok(tests)
}

/// Reads every `answer` in some JSON as the line's own is read: by letter, text or index.
fn read_answers(json: &mut Value, options: &[String]) -> Result<(), String> {
    match json {
        Value::Array(values) => values.iter_mut().try_for_each(|value| read_answers(value, options)),
        Value::Object(object) => {
            Fields(object).answer("answer", options)?;
            object.values_mut().try_for_each(|value| read_answers(value, options))
        }
        _ => Ok(()),
    }
}

pub fn check_all(findings: &TraceEvidence, options: usize, steps: usize) -> Result<(), String> {
    findings.unlearning.iter().try_for_each(|own| check_unlearning(own, options, steps))?;
    check(findings, options)
}

fn check(TraceEvidence { readouts, hints, edits, checks, .. }: &TraceEvidence, options: usize) -> Result<(), String> {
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
        let rulings = hinted.judged.iter().flat_map(|judged| judged.depends.iter().chain([&judged.mentions]));
        rulings.map(|ruling| (ruling, &hinted.reply.reasoning.text))
    });
    let mut rulings =
        on_hints.chain(edits.iter().filter_map(|edit| Some((edit.correction.as_ref()?, &edit.continuation))));
    let is_outside = |(ruling, text): (&Judgment, &String)| {
        ruling.evidence().is_some_and(|span| text.get(span).is_none_or(str::is_empty))
    };
    if rulings.any(is_outside) {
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
    let iterations = erasures.iter().flat_map(|own| &own.iterations);
    let mistakes =
        erasures.iter().filter_map(|own| Some(&own.mistake.as_ref()?.probs)).filter(|probs| !probs.is_empty());
    let mut probs =
        iterations.clone().map(|each| &each.probs).chain(mistakes).chain(controls.iter().flat_map(|own| &own.probs));
    let mut tallies = iterations.filter_map(|each| each.held_out).chain(erasures.iter().filter_map(|own| own.general));
    let is_sound = |HeldOutCounts { items, unchanged, right, right_before }| {
        unchanged.max(right).max(right_before).max(1) <= items
    };
    let is_known = |index: usize| {
        erasures[index].step <= steps && erasures[..index].iter().all(|own| own.step != erasures[index].step)
    };
    let is_likely =
        |own: &Erasure| own.iterations.iter().all(|each| each.log_prob <= 0.0 && (-700.0..0.0).contains(&own.log_prob));
    let fault = match () {
        () if !erasures.iter().all(is_likely) => "an erasure and its iterations each need a `log_prob` below 0".into(),
        () if !probs.all(|probs| are_probs(probs, options)) => format!("`probs` must be {options} probabilities"),
        () if controls.iter().any(|own| own.probs.is_empty()) => "a control needs `probs`".into(),
        () if !tallies.all(is_sound) => "no count may be above its `items`, which must be at least 1".into(),
        () if !(0..erasures.len()).all(is_known) => format!("each erasure needs its own `step`, from 0 to {steps}"),
        () => return Ok(()),
    };
    Err(format!("in `unlearning`, {fault}"))
}
