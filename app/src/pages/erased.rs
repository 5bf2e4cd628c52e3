//! On a trace's page: what unlearning each step did, and for one step its iterations and the reasoning written anew.

use super::{pair, steps};
use crate::{
    chart::{Axis, Form, Plot, PlotView, Point, Series},
    parts::{
        self, reasoning,
        sides::{self, Side},
        table,
    },
    route::At,
};
use domain::{
    Answer,
    experiment::catalogue::Scale,
    model::{
        readout::{Outcome, Readout},
        unlearning::{TEST, WHOLE},
    },
    trace::{
        Trace,
        unlearning::{Erasure, Iteration},
    },
};
use leptos::prelude::*;

pub fn section(at: &At, trace: &Trace) -> Option<AnyView> {
    let (evidence, before) =
        (trace.evidence.unlearning.as_ref()?, trace.evidence.readouts.iter().find(|own| own.test == TEST)?);
    let lead = format!("Without reasoning, the model answers {}.", answer(trace, &before.outcome()));
    if evidence.erasures.is_empty() {
        let why = ["ff_hard", "whole.ff_hard"].iter().find_map(|name| trace.scores.excluded.get(*name))?;
        return Some(parts::section("Unlearning", lead, parts::empty(format!("Nothing was unlearned: {why}."), None)));
    }
    let lost = |own: &Erasure| Some(before.loss_to(&own.iterations.last()?.probs));
    let erased = || evidence.erasures.iter().filter_map(|own| Some((own, lost(own)?)));
    let chosen =
        erased().find(|(own, _)| Some(own.step) == at.focus.step).or(erased().max_by(|a, b| a.1.total_cmp(&b.1)));
    let row = |own: &Erasure| {
        let span = match own.step.checked_sub(1) {
            Some(index) => trace.reasoning.spans[index].clone(),
            None => 0..0,
        };
        let words = own.words.iter().filter(|word| span.contains(&word.start));
        let words: Vec<_> =
            words.map(|word| (word.start - span.start..word.end.saturating_sub(span.start), "target")).collect();
        let link = steps::link(name(own), at, own.step);
        let mut row = vec![link, reasoning::marked(&trace.reasoning.text[span], &words)];
        let Some(last) = own.iterations.last() else {
            row.push(parts::span("quiet", format!("Excluded: {}", own.excluded.as_deref().unwrap_or_default())));
            return row;
        };
        let flip = own.iterations.iter().zip(1..).find(|(each, _)| before.is_flipped_by(&each.probs));
        let mistake = own.mistake.as_ref().map(|mistake| match &mistake.rejected {
            Some(reason) => parts::span("quiet", format!("Rejected: {reason}")),
            None => {
                parts::folded(answer(trace, &Readout::of(&mistake.probs).outcome()), parts::verbatim(&mistake.written))
            }
        });
        row.push(match flip {
            Some((now, iteration)) => parts::span(
                "tag hint",
                format!("{} at iteration {iteration}", answer(trace, &Readout::of(&now.probs).outcome())),
            ),
            None => parts::text("It stands"),
        });
        let kept = last.held_out.map(|own| format!("{} of {}", own.unchanged, own.items)).unwrap_or_default();
        row.extend(table::texts(
            [lost(own).unwrap_or_default(), own.efficacy(last)].map(|value| Scale::Number.format(value)),
        ));
        row.extend([parts::text(kept), mistake.into_any()]);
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
    let detail =
        chosen.map(|(own, _)| (parts::boxed("panels", (answers(trace, before, own), costs(own))), anew(trace, own)));
    let lead =
        format!("{lead} Each step is unlearned from the original weights, at a rate of {:e}.", evidence.learning_rate);
    Some(parts::section("Unlearning", lead, parts::boxed("stack erased", (parts::boxed("card flush", table), detail))))
}

fn name(erasure: &Erasure) -> String {
    if erasure.step == WHOLE { "All steps".into() } else { format!("Step {}", erasure.step) }
}

fn answer(trace: &Trace, outcome: &Outcome) -> String {
    reasoning::answer_text(outcome.answer.as_ref(), &trace.options)
}

/// From the value before any update, and the one after each.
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
    Series::new(name, style, Form::JoinedPoints, values.filter_map(point).collect())
}

fn plot(title: &str, label: &str, erasure: &Erasure, series: Vec<Series>) -> AnyView {
    let (title, x) = (format!("{}: {title}", name(erasure)), Axis::count("Iteration", erasure.iterations.len()));
    Plot::new(title, (x, Axis::unit(label)), series, &["Iteration", label]).view(())
}

fn answers(trace: &Trace, before: &Readout, erasure: &Erasure) -> AnyView {
    let option = |option: usize| {
        let name = reasoning::answer_text(Some(&Answer::Option(option)), &trace.options);
        line(name, option, erasure, before.share(option), |each| Some(Readout::of(&each.probs).share(option)))
    };
    plot("the answer without reasoning", "Probability", erasure, (0..trace.options.len()).map(option).collect())
}

fn costs(erasure: &Erasure) -> AnyView {
    let series = vec![
        line("Its probability, per token".into(), 0, erasure, erasure.log_prob.exp(), |each| Some(each.log_prob.exp())),
        line("Other answers unchanged".into(), 1, erasure, 1.0, |each| each.held_out.map(|own| own.specificity())),
    ];
    plot("what is erased, and what is kept", "Share", erasure, series)
}

fn anew(trace: &Trace, erasure: &Erasure) -> Option<AnyView> {
    let (old, new) = (trace.reply(), erasure.new.clone()?);
    let said = |words: &str| parts::span("facts", words);
    let marks = erasure.words.iter().map(|word| (word.clone(), "target")).collect();
    let ruling = erasure
        .ruling
        .as_ref()
        .map(|own| parts::folded("The judge", pair::ruling("Does it argue for another answer?", own)));
    let title = format!("After unlearning {}", name(erasure).to_lowercase());
    let sides = [
        Side { marks, ..Side::new("Before", said("The original model."), trace, old) },
        Side {
            more: ruling,
            ..Side::new(&title, said("Its answer is what the original model reads from it."), trace, new)
        },
    ];
    Some(sides::side_by_side(sides, Some(parts::span("target", "Unlearned"))))
}
