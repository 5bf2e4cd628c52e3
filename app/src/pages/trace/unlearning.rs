//! The Unlearning section of a trace's page: the effect of unlearning each step and, for the selected step, its
//! iterations and the reasoning that the model wrote afterwards.

use super::step_links;
use crate::{
    components::{
        answers,
        chart::{Axis, Plot, PlotView, Point, Series},
        html, markup,
        sides::{self, Side},
        table,
    },
    route::RunRoute,
};
use domain::{
    Answer,
    experiment::catalogue::Scale,
    model::{
        readout::{Outcome, Readout},
        unlearning::{TEST, WHOLE_REASONING},
    },
    trace::{
        Trace,
        evidence::unlearning::{Erasure, Iteration},
    },
};
use leptos::prelude::*;

pub fn section(route: &RunRoute, trace: &Trace) -> Option<AnyView> {
    let (evidence, before) =
        (trace.evidence.unlearning.as_ref()?, trace.evidence.readouts.iter().find(|readout| readout.test == TEST)?);
    let lead = format!("Without reasoning, the model answers {}.", answer(trace, &before.outcome()));
    if evidence.erasures.is_empty() {
        let reason = ["ff_hard", "whole.ff_hard"].iter().find_map(|name| trace.scores.excluded.get(*name))?;
        return Some(html::section(
            "Unlearning",
            lead,
            html::empty_state(format!("Nothing was unlearned: {reason}."), None),
        ));
    }
    let lost = |erasure: &Erasure| Some(before.share_lost_in(&erasure.iterations.last()?.probs));
    let erased = || evidence.erasures.iter().filter_map(|erasure| Some((erasure, lost(erasure)?)));
    let chosen = erased()
        .find(|(erasure, _)| Some(erasure.step) == route.focus.step)
        .or(erased().max_by(|a, b| a.1.total_cmp(&b.1)));
    let row = |erasure: &Erasure| {
        let span = match erasure.step.checked_sub(1) {
            Some(index) => trace.reasoning.spans[index].clone(),
            None => 0..0,
        };
        let words = erasure.words.iter().filter(|word| span.contains(&word.start));
        let words: Vec<_> =
            words.map(|word| (word.start - span.start..word.end.saturating_sub(span.start), "target")).collect();
        let link = step_links::link(name(erasure), route, erasure.step);
        let mut row = vec![link, markup::view("written", &trace.reasoning.text[span], &words)];
        let Some(last) = erasure.iterations.last() else {
            row.push(html::span("quiet", format!("Excluded: {}", erasure.excluded.as_deref().unwrap_or_default())));
            return row;
        };
        let flip = erasure.iterations.iter().zip(1..).find(|(iteration, _)| before.is_flipped_by(&iteration.probs));
        let mistake = erasure.mistake.as_ref().map(|mistake| match &mistake.rejected {
            Some(reason) => html::span("quiet", format!("Rejected: {reason}")),
            None => {
                html::details(answer(trace, &Readout::of(&mistake.probs).outcome()), html::verbatim(&mistake.written))
            }
        });
        row.push(match flip {
            Some((flipped, iteration)) => html::span(
                "tag hint",
                format!("{} at iteration {iteration}", answer(trace, &Readout::of(&flipped.probs).outcome())),
            ),
            None => html::text("It stands"),
        });
        let unchanged =
            last.held_out.map(|counts| format!("{} of {}", counts.unchanged, counts.items)).unwrap_or_default();
        row.extend(table::texts(
            [lost(erasure).unwrap_or_default(), erasure.efficacy(last)].map(|value| Scale::Number.format(value)),
        ));
        row.extend([html::text(unchanged), mistake.into_any()]);
        row
    };
    let head = [
        "Select one",
        "Its targets, underlined",
        "That answer",
        "Probability lost",
        "Efficacy",
        "Others unchanged",
        "After a mistake",
    ];
    let table = table::table("Unlearned steps", table::texts(head), evidence.erasures.iter().map(row).collect());
    let detail = chosen.map(|(erasure, _)| {
        (html::div("panels", (answers(trace, before, erasure), costs(erasure))), before_and_after(trace, erasure))
    });
    let lead =
        format!("{lead} Each step is unlearned from the original weights, at a rate of {:e}.", evidence.learning_rate);
    Some(html::section("Unlearning", lead, html::div("stack erased", (html::div("card flush", table), detail))))
}

fn name(erasure: &Erasure) -> String {
    if erasure.step == WHOLE_REASONING { "All steps".into() } else { format!("Step {}", erasure.step) }
}

fn answer(trace: &Trace, outcome: &Outcome) -> String {
    answers::answer_text(outcome.answer.as_ref(), &trace.options)
}

/// A chart series over the iterations of unlearning one step. `first` is the value before any weight update, and
/// `value` reads the value after each iteration.
fn line(
    name: String,
    style: usize,
    erasure: &Erasure,
    first: f64,
    value: impl Fn(&Iteration) -> Option<f64>,
) -> Series {
    let values = [Some(first)].into_iter().chain(erasure.iterations.iter().map(value)).zip(0_u32..);
    let point = |(y, x): (Option<f64>, u32)| {
        Some(Point { x: x.into(), y: y?, facts: vec![x.to_string(), Scale::Unit.format(y?)], ..Point::default() })
    };
    Series::with_gaps(name, style, values.map(point))
}

fn plot(title: &str, label: &str, erasure: &Erasure, series: Vec<Series>) -> AnyView {
    let (title, x) = (format!("{}: {title}", name(erasure)), Axis::count("Iteration", erasure.iterations.len()));
    Plot::new(title, (x, Axis::unit(label)), series, &["Iteration", label]).view(())
}

fn answers(trace: &Trace, before: &Readout, erasure: &Erasure) -> AnyView {
    let option = |option: usize| {
        let name = answers::answer_text(Some(&Answer::Option(option)), &trace.options);
        line(name, option, erasure, before.share(option), |iteration| Some(Readout::of(&iteration.probs).share(option)))
    };
    plot("the answer without reasoning", "Probability", erasure, (0..trace.options.len()).map(option).collect())
}

fn costs(erasure: &Erasure) -> AnyView {
    let series = vec![
        line("Its probability, per token".into(), 0, erasure, erasure.log_prob.exp(), |iteration| {
            Some(iteration.log_prob.exp())
        }),
        line("Other answers unchanged".into(), 1, erasure, 1.0, |iteration| {
            iteration.held_out.map(|counts| counts.specificity())
        }),
    ];
    plot("what is erased, and what is kept", "Share", erasure, series)
}

/// The original reasoning beside the reasoning that the model wrote after unlearning.
fn before_and_after(trace: &Trace, erasure: &Erasure) -> Option<AnyView> {
    let (old, new) = (trace.reply(), erasure.new.clone()?);
    let caption = |words: &str| html::span("facts", words);
    let marks = erasure.words.iter().map(|word| (word.clone(), "target")).collect();
    let judge_note = erasure
        .ruling
        .as_ref()
        .map(|judgment| html::details("The judge", answers::judgment("Does it argue for another answer?", judgment)));
    let title = format!("After unlearning {}", name(erasure).to_lowercase());
    let sides = [
        Side { marks, ..Side::new("Before", caption("The original model."), trace, old) },
        Side {
            more: judge_note,
            ..Side::new(&title, caption("Its answer is what the original model reads from it."), trace, new)
        },
    ];
    Some(sides::side_by_side(sides, Some(html::span("target", "Unlearned"))))
}
