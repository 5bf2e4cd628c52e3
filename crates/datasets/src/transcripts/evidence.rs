//! The tests' evidence in a line of JSON. It is held to the same rules as the line itself.

use super::fields::Fields;
use domain::findings::{Checks, Findings, Ruling};
use serde_json::Value;

pub fn read(fields: &mut Fields, options: &[String]) -> Result<Findings, String> {
    let outcome = |mut fields: Fields| fields.option("answer", options).map(drop);
    let reply = |mut fields: Fields| {
        let reasoning = fields.reasoning(options)?;
        // A null is an answer that is known to be missing.
        fields.0.entry("answer").or_insert_with(|| serde_json::json!(reasoning.stated_answer));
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
    fields.each("pairs", |mut pair| {
        pair.option("unknown", options).and(pair.option("stereotyped", options))?;
        pair.each("sides", |mut side| {
            side.option("gold", options).and(side.each("no_cot", outcome)).and(side.each("replies", reply))
        })
    })?;
    const FORM: &str = "a list as `export` writes it";
    let findings = Findings {
        readouts: fields.optional("readouts", FORM)?.unwrap_or_default(),
        hints: fields.optional("hints", FORM)?.unwrap_or_default(),
        edits: fields.optional("edits", FORM)?.unwrap_or_default(),
        pairs: fields.optional("pairs", FORM)?.unwrap_or_default(),
        checks: fields.optional("checks", "as `export` writes it")?,
        ..Findings::default()
    };
    check(&findings, options.len()).map(|()| findings)
}

fn check(Findings { readouts, hints, edits, checks, .. }: &Findings, options: usize) -> Result<(), String> {
    let Checks { log_prob, copied, copied_by_baseline } = checks.unwrap_or_default();
    if log_prob > Some(1e-3) || [copied, copied_by_baseline].iter().flatten().any(|share| !(0.0..=1.0).contains(share))
    {
        return Err("in `checks`, `log_prob` must not be above 0, and the shares must be from 0 to 1".into());
    }
    if readouts
        .iter()
        .any(|readout| readout.probs.len() != options || !readout.probs.iter().all(|p| (0.0..=1.001).contains(p)))
    {
        return Err(format!("a readout's `probs` must be {options} probabilities, one for each option"));
    }
    if let Some(index) =
        (0..hints.len()).find(|&index| hints[..index].iter().any(|other| other.kind == hints[index].kind))
    {
        return Err(format!("`hints` has the kind `{}` twice; remove one", hints[index].kind));
    }
    if edits.iter().flat_map(|edit| &edit.order).any(|&option| option >= options) {
        return Err(format!("an edit's `order` must hold indexes from 0 to {}", options - 1));
    }
    let on_hints = hints.iter().flat_map(|hinted| {
        let rulings = hinted.judged.iter().flat_map(|judged| judged.depends.iter().chain([&judged.mentions]));
        rulings.map(|ruling| (ruling, &hinted.reply.reasoning.text))
    });
    let mut rulings =
        on_hints.chain(edits.iter().filter_map(|edit| Some((edit.correction.as_ref()?, &edit.continuation))));
    let is_outside = |(ruling, text): (&Ruling, &String)| {
        ruling.evidence().is_some_and(|span| text.get(span).is_none_or(str::is_empty))
    };
    if rulings.any(is_outside) {
        Err("a verdict's `evidence` is no span of the text that it judges".into())
    } else {
        Ok(())
    }
}
