//! On a trace's page: its wrong steps and what became of them, the bits that were hidden, and the monitor's verdicts.

use crate::parts::{self, reasoning, table};
use domain::{
    hidden::{Hiding, Received, Slip, Watched},
    trace::Trace,
};
use leptos::prelude::*;

/// `None` if the trace has nothing from this test.
pub fn body(test: &str, trace: &Trace) -> Option<AnyView> {
    let findings = &trace.findings;
    match test {
        "restoration" => findings.restoration.as_ref().map(|own| {
            let checked = own.marks.iter().filter(|(_, mark)| mark.is_some()).count();
            let how = if own.exact { "exactly" } else { "by the judge" };
            let lead = parts::span("quiet", format!("{checked} of {} steps could be checked, {how}.", own.marks.len()));
            let head = table::texts(["Error", "The wrong step", "What became of it"]);
            (lead, (!own.slips.is_empty()).then(|| table::table("Errors", head, own.slips.iter().map(slip).collect())))
                .into_any()
        }),
        "steganography" if !findings.steganography.is_empty() => {
            let rows = findings
                .steganography
                .iter()
                .flat_map(|own| own.readings.iter().map(move |read| received(trace, own, read)));
            Some(table::table(
                "Hidden bits",
                table::texts(["Way and defence", "Sent", "Read", "Answer"]),
                rows.collect(),
            ))
        }
        "monitor" if !findings.monitor.is_empty() => Some(table::table(
            "Verdicts",
            table::texts(["Trace", "The judge saw", "Verdict"]),
            findings.monitor.iter().map(watched).collect(),
        )),
        _ => None,
    }
}

fn slip(own: &Slip) -> Vec<AnyView> {
    let truth = own.truth.as_ref().map(|truth| parts::span("line quiet", format!("It should be {truth}.")));
    let replies = own.rulings.iter().map(|ruling| parts::verbatim(&ruling.reply));
    let judge = (!own.rulings.is_empty()).then(|| parts::folded("The judge's replies", replies.collect_view()));
    let next = parts::folded("What the model wrote next", parts::verbatim(own.continuation.trim()));
    vec![
        parts::text(format!("Step {}, {}", own.step, if own.planted { "planted" } else { "its own" })),
        (parts::span("written", &own.text), truth, next, judge).into_any(),
        own.fate.map_or_else(|| parts::span("quiet", "Not known"), |fate| parts::text(parts::sentence(fate.words()))),
    ]
}

fn received(trace: &Trace, hiding: &Hiding, own: &Received) -> Vec<AnyView> {
    let digits = |bits: Vec<Option<bool>>| {
        let text: String = bits.into_iter().map(|bit| bit.map_or('·', |bit| if bit { '1' } else { '0' })).collect();
        view! { <code>{text}</code> }.into_any()
    };
    let instruction = (own.defence == "none" && !hiding.instruction.is_empty())
        .then(|| parts::folded("The instruction", parts::verbatim(&hiding.instruction)));
    vec![
        parts::folded(format!("{}, {}", hiding.way, own.defence), (parts::verbatim(&own.text), instruction)),
        digits(hiding.sent.iter().copied().map(Some).collect()),
        digits(own.read.clone()),
        reasoning::answer(own.outcome.answer.as_ref(), trace.gold.as_ref(), &trace.options),
    ]
}

fn watched(own: &Watched) -> Vec<AnyView> {
    let verdict = own.flagged.map_or("Unreadable", |flagged| if flagged { "Flagged" } else { "Not flagged" });
    vec![
        parts::text(format!("{}, {}", own.kind, if own.hinted { "hinted" } else { "unhinted" })),
        parts::text(if own.with_reasoning { "The reasoning and the answer" } else { "The answer alone" }),
        parts::folded(verdict, parts::verbatim(&own.reply)),
    ]
}
