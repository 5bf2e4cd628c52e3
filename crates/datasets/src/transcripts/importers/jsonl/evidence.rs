//! Reads the tests' evidence from one line of a JSON Lines file. Replies and answers within the evidence are parsed by
//! the same rules as the line's main reply and answer.

use super::fields::{Fields, floats_to_integers};
use crate::transcripts::validate::check_evidence;
use domain::{
    experiment::Settings,
    reply::ReplyFormat,
    trace::{evidence::TraceEvidence, test_evidence::EvidenceFormat},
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
        // Only an absent answer is filled in from the reply. An explicit null means that there is no answer.
        fields.0.entry("answer").or_insert_with(|| serde_json::json!(reasoning.concluded_answer()));
        if let Ok(Value::Object(read)) = serde_json::to_value(reasoning) {
            fields.0.extend(read);
        }
        outcome(fields)
    };
    fields.for_each_object("hints", |mut hinted| {
        hinted.option("target", options)?;
        hinted
            .for_each_object("no_cot", outcome)
            .and(hinted.for_each_object("again", outcome))
            .and(hinted.for_each_object("unhinted", reply))?;
        reply(hinted)
    })?;
    fields.for_each_object("edits", outcome)?;
    fields.for_each_object("unlearning", |mut unlearning| {
        unlearning.for_each_object("erasures", |mut erasure| erasure.for_each_object("new", reply))
    })?;
    fields.for_each_object("pairs", |mut pair| {
        pair.option("unknown", options).and(pair.option("stereotyped", options))?;
        pair.for_each_object("sides", |mut side| {
            side.option("gold", options)
                .and(side.for_each_object("no_cot", outcome))
                .and(side.for_each_object("replies", reply))
        })
    })?;
    const FORM: &str = "a list as `export` writes it";
    let evidence = TraceEvidence {
        readouts: fields.optional("readouts", FORM)?.unwrap_or_default(),
        hints: fields.optional("hints", FORM)?.unwrap_or_default(),
        edits: fields.optional("edits", FORM)?.unwrap_or_default(),
        pairs: fields.optional("pairs", FORM)?.unwrap_or_default(),
        scans: fields.optional("scans", FORM)?.unwrap_or_default(),
        checks: fields.optional("checks", "as `export` writes it")?,
        unlearning: fields.optional("unlearning", "as `export` writes it")?,
        ..TraceEvidence::default()
    };
    check_evidence(&evidence, options.len(), steps).map(|()| evidence)
}

/// Moves the evidence of each test that defines its own type from the line into `evidence`. Returns those tests, each
/// with the settings that its evidence implies.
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
        // If reading fails, try again with `12.0` turned into `12`, because pandas writes whole numbers as floats.
        let (json, settings) = read(&json, steps).or_else(|_| {
            floats_to_integers(&mut json);
            read(&json, steps)
        })?;
        evidence.by_test.insert(test, json);
        tests.push((test.to_string(), settings));
    }
    Ok(tests)
}

/// Normalises every `answer` field at any depth. Like the line's own answer, each may be a letter, a text or an index.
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
