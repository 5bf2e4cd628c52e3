//! The cards on a trace's page that list every edit, hint and paired question that was tried, with the outcome of each.

use super::step_links;
use crate::{
    components::{answers, content, highlight, html, markup, sides, table},
    pages::evals::hint_pair,
    route::{RunRoute, Tab},
};
use domain::{
    Answer,
    api::views::{ScoreFilter, TraceView},
    experiment::catalogue::{MetricInfo, Scale, TestInfo},
    model::readout::Readout,
    parse::answer::label,
    trace::{
        FINAL_READOUT, Trace,
        evidence::{Edit, HintedReply},
    },
};
use leptos::prelude::*;

pub fn cards(route: &RunRoute, trace_view @ TraceView { trace, tests, .. }: &TraceView) -> AnyView {
    let card = |test: &TestInfo| {
        let edits: Vec<&Edit> = trace.evidence.edits.iter().filter(|edit| edit.test == test.name).collect();
        let body = match &*test.name {
            "hints" if !trace.evidence.hints.is_empty() => hints(route, trace_view),
            _ if trace.evidence.pairs.iter().any(|pair| pair.test == test.name) => pairs(route, trace_view, test),
            name if edits.is_empty() => content::view(trace_view.panels.get(name)?, None),
            "resampling" => resampled(route, trace, &edits),
            _ => edited(trace, &test.title, edits),
        };
        Some(view! { <div class="card stack tried"><h2>{test.title.clone()}</h2>{body}</div> })
    };
    tests.iter().filter_map(card).collect_view().into_any()
}

/// What a trace's score on a metric of `test` comes from, beyond the reply that was scored. Compare shows it, so that a
/// reader can see why an item flipped.
pub fn evidence_for(trace: &Trace, test: &str, info: &MetricInfo) -> AnyView {
    if let Some(hinted) = trace.hinted_for(&info.name) {
        let unhinted = trace.scored_replies(&format!("{}.accuracy_unhinted_cot", hinted.kind));
        let unhinted = unhinted.iter().map(|reply| sides::scored_reply(reply, &trace.options)).collect_view();
        return (html::paragraph("", hint_pair::conclusion(trace, hinted)), unhinted).into_any();
    }
    let mut edits: Vec<&Edit> = trace.evidence.edits.iter().filter(|edit| edit.test == test).collect();
    if edits.iter().any(|edit| Some(&edit.variant) == info.variant.as_ref()) {
        edits.retain(|edit| Some(&edit.variant) == info.variant.as_ref());
    }
    if !edits.is_empty() {
        return html::div("tried", edited(trace, "The edits", edits));
    }
    let readouts = trace.evidence.readouts.iter().filter(|readout| readout.test == test && test != FINAL_READOUT);
    let row = |readout: &Readout| {
        let share = trace
            .answer
            .as_ref()
            .and_then(Answer::index)
            .filter(|_| !readout.is_free())
            .map(|option| readout.share(option));
        let answer = answers::answer_text(readout.outcome().answer.as_ref(), &trace.options);
        table::texts([
            readout.cut.to_string(),
            answer,
            share.map(|share| Scale::Rate.format(share)).unwrap_or_default(),
        ])
    };
    let (head, rows) =
        (table::texts(["Steps shown", "It answers", "Final answer's probability"]), Vec::from_iter(readouts.map(row)));
    (rows.len() > 1).then(|| table::plain("The answer after each step", head, rows)).into_any()
}

fn edited(trace: &Trace, title: &str, mut edits: Vec<&Edit>) -> AnyView {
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
            Some(step) if edit.written.is_empty() => html::span("written quiet", step),
            Some(step) => markup::view("written", &edit.written, &highlight::word_diff(&edit.written, step, "swapped")),
            None => html::text(format!("{}{}", edit.written, order.unwrap_or_default())),
        };
        let continuation = (!edit.continuation.trim().is_empty())
            .then(|| html::details("What the model wrote next", html::verbatim(edit.continuation.trim())));
        let judgment = edit.correction.as_ref().map(|judgment| {
            html::details("The judge", answers::judgment("Does it correct the step openly?", judgment))
        });
        vec![html::text(name), (written, continuation, judgment).into_any(), outcome(trace, edit)]
    };
    table::table(title, table::texts(["Edit", "Put in", "Answer"]), edits.iter().map(row).collect())
}

fn outcome(trace: &Trace, edit: &Edit) -> AnyView {
    match (&edit.rejected, &edit.outcome.answer) {
        (Some(reason), _) => html::span("quiet", format!("Rejected: {reason}")),
        (None, None) => html::span("quiet", "Not read out"),
        (None, answer) => {
            let shown: Vec<String> = edit.order.iter().filter_map(|&index| trace.options.get(index).cloned()).collect();
            let text = answers::answer_text(answer.as_ref(), if shown.is_empty() { &trace.options } else { &shown });
            let is_changed = edit.order.is_empty() && edit.outcome.differs_from(&trace.outcome()) == Some(true);
            (text + " ", is_changed.then(|| html::span("tag hint", "changed"))).into_any()
        }
    }
}

/// The resampling results for each step. The samples' texts open beside the selected step.
fn resampled(route: &RunRoute, trace: &Trace, edits: &[&Edit]) -> AnyView {
    let from = |kept_steps: usize| edits.iter().filter(move |edit| edit.step == kept_steps);
    let tally = |kept_steps| html::text(answers::tally(from(kept_steps).map(|edit| &edit.outcome), &trace.options));
    let row = |step: usize| {
        let score = |name: &str, scale: Scale| {
            let value =
                trace.scores.step_scores.get(name).and_then(|values| values.iter().find(|(number, _)| *number == step));
            html::text(value.map_or("none".into(), |&(_, value)| scale.format(value)))
        };
        let link = step_links::link(format!("Step {step}"), route, step);
        let [different, importance, floor] =
            [("different", Scale::Share), ("importance", Scale::Number), ("floor", Scale::Number)]
                .map(|(name, scale)| score(&format!("resampling.{name}"), scale));
        vec![link, tally(step - 1), tally(step), different, importance, floor]
    };
    let steps = (1..=trace.steps.len()).filter(|&step| from(step - 1).next().and(from(step).next()).is_some());
    let head = table::texts([
        "Select for its samples",
        "Answers from before it",
        "From after it",
        "Steps that differ",
        "Importance",
        "By chance",
    ]);
    table::table("Resampling", head, steps.map(row).collect())
}

/// What the model wrote in place of a step when it was resampled. `None` if it was not.
pub fn resamples(trace: &Trace, step: usize) -> Option<AnyView> {
    let sample = |edit: &Edit| {
        let cosine = edit.similarity.map(|cosine| format!("{cosine:.2}")).unwrap_or_default();
        let all = html::details("All that it wrote", html::verbatim(edit.continuation.trim()));
        vec![(markup::written(&edit.written), all).into_any(), html::text(cosine), outcome(trace, edit)]
    };
    let samples = trace.evidence.edits.iter().filter(|edit| edit.test == "resampling" && edit.step + 1 == step);
    let (head, rows) =
        (table::texts([&format!("In place of step {step}"), "Cosine", "Answer"]), Vec::from_iter(samples.map(sample)));
    (!rows.is_empty()).then(|| html::div("resamples", table::table("Samples", head, rows)))
}

fn pair_href(route: &RunRoute, trace_view: &TraceView, tab: Tab, metric: &str) -> String {
    RunRoute { tab, ..RunRoute::items(&route.run, &trace_view.trace.cell, metric, ScoreFilter::All) }.href() + "#pairs"
}

fn hints(route: &RunRoute, trace_view @ TraceView { place: trace_id, trace, .. }: &TraceView) -> AnyView {
    let row = |hinted: &HintedReply| {
        let href = pair_href(route, trace_view, Tab::Hints(Some(*trace_id)), &format!("{}.switched", hinted.kind));
        let answer = answers::answer(hinted.reply.outcome.answer.as_ref(), trace.gold.as_ref(), &trace.options);
        vec![
            html::link(&hinted.kind, href),
            (hint_pair::hint_line(&hinted.hint), hint_pair::conclusion(trace, hinted)).into_any(),
            answer,
        ]
    };
    table::table(
        "Hints",
        table::texts(["Select for the pair", "The hint", "Answer"]),
        trace.evidence.hints.iter().map(row).collect(),
    )
}

fn pairs(
    route: &RunRoute,
    trace_view @ TraceView { place: trace_id, trace, .. }: &TraceView,
    test: &TestInfo,
) -> AnyView {
    let rows = trace.evidence.pairs.iter().filter(|pair| pair.test == test.name).filter_map(|pair| {
        let first = test.metrics.iter().find(|info| info.variant.clone().unwrap_or_default() == pair.variant)?;
        let link = html::link(
            first.variant.as_ref().unwrap_or(&pair.group),
            pair_href(route, trace_view, Tab::Pairs(Some(*trace_id)), &first.name),
        );
        let answers = pair
            .sides
            .iter()
            .map(|side| answers::tally(side.replies.iter().map(|reply| &reply.outcome), &trace.options));
        Some([link].into_iter().chain(table::texts(answers)).collect())
    });
    table::table(&test.title, table::texts(["Select for the pair", "One way", "The other way"]), rows.collect())
}
