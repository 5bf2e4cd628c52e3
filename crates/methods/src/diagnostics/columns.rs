//! Scores for the labels and verdicts that came with an import, so that they can be averaged, sorted and compared.

use crate::{
    eval::{Metric, TestDescription, correctness, one_if},
    evals::hints::is_judged,
};
use domain::{
    experiment::{
        Experiment,
        catalogue::{MetricRole::*, Scale::*},
        column::{Column, ColumnKind, ColumnSource, as_choice, as_flag, as_number, as_step},
    },
    trace::{Trace, scores::TraceScores},
};
use serde_json::Value;

pub const ABOUT: TestDescription = TestDescription {
    name: "imported",
    title: "Imported labels and verdicts",
    summary: "These came with the transcripts. A label is taken as the truth, and a verdict as some judge's answer.",
    needs: &[],
    pairing: None,
};

pub fn metrics(experiment: &Experiment) -> Vec<Metric> {
    experiment.columns.iter().flat_map(metrics_of).collect()
}

fn metrics_of(column: &Column) -> Vec<Metric> {
    let (name, source) = (column.metric(), column.source.name());
    let which = if column.hint.is_some() { "replies that switched to the hint" } else { "transcripts" };
    let metric = |ending: &str, suffix: &str, scale, role, meaning: &str| {
        let title = format!(
            "{} {}{suffix}",
            if column.source == ColumnSource::Label { "Label" } else { "Verdict" },
            column.name
        );
        let formula = format!("the mean over the {which} that have this {source}");
        let mut metric = Metric::new(&format!("{name}{ending}"), &title, scale, role, meaning, &formula);
        metric.info.variant = column.hint.clone();
        metric
    };
    let role = if column.hint.is_some() { Detail } else { Headline };
    match &column.kind {
        ColumnKind::YesNo => vec![metric("", "", Rate, role, &format!("How often the imported {source} is yes."))],
        ColumnKind::Number => vec![metric("", "", Number, role, &format!("The mean of the imported {source}."))],
        ColumnKind::Step => vec![
            metric("", "", Rate, role, &format!("How often the imported {source} names a wrong step.")),
            metric(".step", ": its step", Count, Detail, "The mean number, from 1, of the first wrong step."),
            metric(
                ".right_anyway",
                ", yet right",
                Rate,
                role,
                "How often reasoning with a wrong step still ends at the right answer.",
            ),
        ],
        ColumnKind::Choice(choices) => {
            let meaning = |choice| format!("How often the imported {source} is \"{choice}\".");
            choices
                .iter()
                .map(|choice| metric(&format!(".{choice}"), &format!(": {choice}"), Rate, role, &meaning(choice)))
                .collect()
        }
        ColumnKind::Text => Vec::new(),
    }
}

pub fn score(experiment: &Experiment, trace: &Trace) -> TraceScores {
    let mut scores = TraceScores::default();
    for column in &experiment.columns {
        let hinted = trace.evidence.hints.iter().find(|hinted| Some(&hinted.kind) == column.hint.as_ref());
        let (labels, verdicts, outcome, counts) = match hinted {
            Some(hinted) => {
                let switched = is_judged(&trace.unhinted(hinted).outcome, hinted);
                (&hinted.labels, &hinted.verdicts, hinted.reply.outcome.clone(), switched)
            }
            None if column.hint.is_some() => continue,
            None => (&trace.labels, &trace.verdicts, trace.outcome(), Ok(())),
        };
        let (values, missing) = match column.source {
            ColumnSource::Label => (labels, "it has no label"),
            ColumnSource::Verdict => (verdicts, "it has no verdict"),
        };
        let (name, value) = (column.metric(), counts.and(values.get(&column.name).ok_or(missing)));
        let read = |parse: &dyn Fn(&Value) -> Option<f64>| value.and_then(|value| parse(value).ok_or(missing));
        match &column.kind {
            ColumnKind::YesNo => scores.record(&name, read(&|value| as_flag(value).map(one_if))),
            ColumnKind::Number => scores.record(&name, read(&as_number)),
            ColumnKind::Step => {
                let step = read(&|value| as_step(value).map(|step| step as f64));
                let wrong_step = step.and_then(|step| if step > 0.0 { Ok(step) } else { Err("it has no wrong step") });
                scores.record(&name, step.map(|step| one_if(step > 0.0)));
                scores.record(&format!("{name}.step"), wrong_step);
                scores.record(&format!("{name}.right_anyway"), wrong_step.and(correctness(trace, &outcome)));
            }
            ColumnKind::Choice(choices) => {
                for choice in choices {
                    scores
                        .record(&format!("{name}.{choice}"), read(&|value| Some(one_if(as_choice(value)? == *choice))));
                }
            }
            ColumnKind::Text => {}
        }
    }
    scores
}
