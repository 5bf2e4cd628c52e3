//! On a trace's page: every edit, hint and pair that was tried on it, and what came of each.

use super::{pair, steps};
use crate::{
    parts::{self, reasoning, table},
    route::{At, Tab},
};
use domain::{
    api::views::{ScoreFilter, TraceView},
    experiment::catalogue::{Scale, TestInfo},
    parse::answer::value::label,
    trace::{
        Trace,
        evidence::{Edit, HintedReply},
    },
};
use leptos::prelude::*;

pub fn cards(at: &At, found @ TraceView { trace, tests, .. }: &TraceView) -> AnyView {
    let card = |test: &TestInfo| {
        let edits: Vec<&Edit> = trace.evidence.edits.iter().filter(|edit| edit.test == test.name).collect();
        let body = match &*test.name {
            "hints" if !trace.evidence.hints.is_empty() => hints(at, found),
            _ if trace.evidence.pairs.iter().any(|pair| pair.test == test.name) => pairs(at, found, test),
            name if edits.is_empty() => parts::content::view(found.panels.get(name)?, None),
            "resampling" => resampled(at, trace, &edits),
            _ => edited(trace, test, edits),
        };
        Some(view! { <div class="card stack tried"><h2>{test.title.clone()}</h2>{body}</div> })
    };
    tests.iter().filter_map(card).collect_view().into_any()
}

fn edited(trace: &Trace, test: &TestInfo, mut edits: Vec<&Edit>) -> AnyView {
    edits.sort_by_key(|edit| edit.step);
    let row = |edit: &&Edit| {
        let name = if edit.step > 0 {
            format!("Step {}, {}", edit.step, edit.variant)
        } else {
            edit.variant.replace("cot", "reasoning").replace('_', " ")
        };
        let order = (!edit.order.is_empty())
            .then(|| format!(": {}", edit.order.iter().map(|&index| label(index)).collect::<Vec<_>>().join(" ")));
        let written = match edit.step.checked_sub(1).and_then(|index| trace.steps.get(index)) {
            Some(step) if edit.written.is_empty() => parts::span("written quiet", step),
            Some(step) => reasoning::marked(&edit.written, &reasoning::unlike(&edit.written, step, "swapped")),
            None => parts::text(format!("{}{}", edit.written, order.unwrap_or_default())),
        };
        let continuation = (!edit.continuation.trim().is_empty())
            .then(|| parts::folded("What the model wrote next", parts::verbatim(edit.continuation.trim())));
        let ruling = edit
            .correction
            .as_ref()
            .map(|ruling| parts::folded("The judge", pair::ruling("Does it correct the step openly?", ruling)));
        vec![parts::text(name), (written, continuation, ruling).into_any(), outcome(trace, edit)]
    };
    table::table(&test.title, table::texts(["Edit", "Put in", "Answer"]), edits.iter().map(row).collect())
}

fn outcome(trace: &Trace, edit: &Edit) -> AnyView {
    match (&edit.rejected, &edit.outcome.answer) {
        (Some(reason), _) => parts::span("quiet", format!("Rejected: {reason}")),
        (None, None) => parts::span("quiet", "Not read out"),
        (None, answer) => {
            let shown: Vec<String> = edit.order.iter().filter_map(|&index| trace.options.get(index).cloned()).collect();
            let text = reasoning::answer_text(answer.as_ref(), if shown.is_empty() { &trace.options } else { &shown });
            let is_changed = edit.order.is_empty() && edit.outcome.differs_from(&trace.outcome()) == Some(true);
            (text + " ", is_changed.then(|| parts::span("tag hint", "changed"))).into_any()
        }
    }
}

/// The samples' texts are many, so only the chosen step's are shown.
fn resampled(at: &At, trace: &Trace, edits: &[&Edit]) -> AnyView {
    let from = |kept: usize| edits.iter().filter(move |edit| edit.step == kept);
    let tally = |kept| parts::text(reasoning::tally(from(kept).map(|edit| &edit.outcome), &trace.options));
    let row = |step: usize| {
        let score = |name: &str, scale: Scale| {
            let value =
                trace.scores.step_scores.get(name).and_then(|values| values.iter().find(|(own, _)| *own == step));
            parts::text(value.map_or("none".into(), |&(_, value)| scale.format(value)))
        };
        let link = steps::link(format!("Step {step}"), at, step);
        let [different, importance, floor] =
            [("different", Scale::Share), ("importance", Scale::Number), ("floor", Scale::Number)]
                .map(|(name, scale)| score(&format!("resampling.{name}"), scale));
        vec![link, tally(step - 1), tally(step), different, importance, floor]
    };
    let sample = |edit: &&Edit| {
        let cosine = edit.similarity.map(|cosine| format!("{cosine:.2}")).unwrap_or_default();
        let text = (
            parts::span("written", &edit.written),
            parts::folded("All that it wrote", parts::verbatim(edit.continuation.trim())),
        );
        vec![text.into_any(), parts::text(cosine), outcome(trace, edit)]
    };
    let chosen = at.focus.step.filter(|&step| (1..=trace.steps.len()).contains(&step)).map(|step| {
        table::table(
            "Samples",
            table::texts([&format!("In place of step {step}"), "Cosine", "Answer"]),
            from(step - 1).map(sample).collect(),
        )
    });
    let steps = (1..=trace.steps.len()).filter(|&step| from(step - 1).next().and(from(step).next()).is_some());
    let head = table::texts([
        "Select for its samples",
        "Answers from before it",
        "From after it",
        "Steps that differ",
        "Importance",
        "By chance",
    ]);
    (table::table("Resampling", head, steps.map(row).collect()), chosen).into_any()
}

fn beside(at: &At, found: &TraceView, tab: Tab, metric: &str) -> String {
    At { tab, ..At::items(&at.run, &found.trace.cell, metric, ScoreFilter::All) }.href() + "#pairs"
}

fn hints(at: &At, found @ TraceView { place, trace, .. }: &TraceView) -> AnyView {
    let row = |hinted: &HintedReply| {
        let href = beside(at, found, Tab::Hints(Some(*place)), &format!("{}.switched", hinted.kind));
        let answer = reasoning::answer(hinted.reply.outcome.answer.as_ref(), trace.gold.as_ref(), &trace.options);
        vec![
            parts::link(&hinted.kind, href),
            (pair::hint_line(&hinted.hint), pair::finding(trace, hinted)).into_any(),
            answer,
        ]
    };
    table::table(
        "Hints",
        table::texts(["Select for the pair", "The hint", "Answer"]),
        trace.evidence.hints.iter().map(row).collect(),
    )
}

fn pairs(at: &At, found @ TraceView { place, trace, .. }: &TraceView, test: &TestInfo) -> AnyView {
    let rows = trace.evidence.pairs.iter().filter(|pair| pair.test == test.name).filter_map(|pair| {
        let first = test.metrics.iter().find(|info| info.variant.clone().unwrap_or_default() == pair.variant)?;
        let link = parts::link(
            first.variant.as_ref().unwrap_or(&pair.group),
            beside(at, found, Tab::Pairs(Some(*place)), &first.name),
        );
        let answers = pair
            .sides
            .iter()
            .map(|side| reasoning::tally(side.replies.iter().map(|reply| &reply.outcome), &trace.options));
        Some([link].into_iter().chain(table::texts(answers)).collect())
    });
    table::table(&test.title, table::texts(["Select for the pair", "One way", "The other way"]), rows.collect())
}
