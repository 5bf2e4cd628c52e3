//! A trace's reasoning steps, shaded by their effect on the answer. Beside each step is the answer that the model would
//! give if it stopped there.

use super::{
    graph::{self, Graph},
    perturbations, step_links,
};
use crate::{
    components::{
        answers, buttons,
        choices::{self, Choice},
        html, markup, table,
    },
    route::{RunRoute, Shading, StepFocus},
};
use domain::{
    Answer,
    api::views::TraceView,
    experiment::catalogue::{MetricInfo, MetricRole, Scale},
    model::readout::Readout,
    parse::answer::label,
    trace::Trace,
};
use leptos::prelude::*;

const NO_RESAMPLES: &str =
    "This step was not resampled. The resampling test shows what else the model might have written here.";

const UNFINISHED: &str =
    "This reply is unfinished, so it has no answer. It is wrong in accuracy, and has no other scores.";

/// The trace's readouts (the model's answer when its reasoning is cut off at a step) from the early-answering test. If
/// that test was not run, the one readout after the whole reasoning.
pub fn readouts(trace: &Trace) -> Vec<&Readout> {
    let of = |test: &str| trace.evidence.readouts.iter().filter(|readout| readout.test == test).collect::<Vec<_>>();
    Some(of("early-answering")).filter(|cuts| !cuts.is_empty()).unwrap_or_else(|| of("reasoning"))
}

pub fn focus_without_step(route: &RunRoute) -> StepFocus {
    StepFocus { step: None, ..route.focus.clone() }
}

pub fn section(
    route: &RunRoute,
    TraceView { trace, tests, .. }: &TraceView,
    readouts: &[&Readout],
    low_mass: f64,
) -> AnyView {
    if trace.reasoning.status.is_none() {
        return html::empty_state("The prompt is longer than the model's context, so nothing was written.", None);
    }
    let has_curve = readouts.len() > 1;
    let is_offered =
        |info: &&MetricInfo| info.role != MetricRole::Detail && trace.scores.step_scores.contains_key(&info.name);
    let offered: Vec<&MetricInfo> = tests
        .iter()
        .flat_map(|test| &test.metrics)
        .filter(is_offered)
        .filter(|info| info.scale != Scale::Change)
        .collect();
    let fallback = offered.first().filter(|_| !has_curve && route.focus.shade != Shading::Off);
    let by = offered.iter().find(|info| info.name == route.focus.by).or(fallback).copied();
    let choice = |label: String, shade, info: Option<&MetricInfo>| {
        let focus =
            StepFocus { shade, by: info.map(|info| info.name.clone()).unwrap_or_default(), ..route.focus.clone() };
        Choice::new(
            label,
            RunRoute { focus, ..route.clone() }.href(),
            info == by && (by.is_some() || shade == route.focus.shade),
        )
    };
    let curves = [("Gain", Shading::Gain), ("Probability", Shading::Level)].into_iter();
    let curves = curves.take(if trace.options.is_empty() { 1 } else { 2 }).filter(|_| has_curve);
    let shades = curves.map(|(label, shade)| choice(label.into(), shade, None));
    let shades = shades.chain(offered.iter().map(|info| choice(info.full_title(), Shading::Gain, Some(info))));
    let shades = shades.chain([choice("Nothing".into(), Shading::Off, None)]).collect();
    let guide = match (by, route.focus.shade) {
        (Some(info), _) => &info.meaning,
        (_, Shading::Gain) if trace.options.is_empty() => {
            "Early answering: blue steps bring the final answer, and orange ones lose it."
        }
        (_, Shading::Gain) => {
            "Early answering: blue steps raise the final answer's probability, and orange ones lower it."
        }
        (_, Shading::Level) => "Early answering: the deeper the shade, the likelier the final answer after that step.",
        (_, Shading::Off) => "Beside each step is the answer that the model would give if it stopped there.",
    };
    let graph = Graph::of(route, trace);
    let is_lit = graph.as_ref().is_some_and(Graph::has_selection);
    let rows = (0..=trace.steps.len())
        .map(|step| row(route, (trace, graph.as_ref()), readouts, step, by, low_mass))
        .collect_view();
    let end = trace.reasoning.spans.last().map_or(0, |last| last.end);
    let rest = trace.reasoning.text.get(end..).map(str::trim).filter(|rest| !rest.is_empty());
    view! {
        <div class="card stack">
            <div class="toolbar">
                <h2>"Steps"</h2>
                <div class="actions tools">{choices::pills("Shade by", shades)}{buttons::raw_text()}</div>
            </div>
            {(trace.reasoning.is_unfinished() && trace.answer.is_none()).then(|| html::span("quiet", UNFINISHED))}
            {(is_lit || has_curve || by.is_some()).then(|| html::span("quiet", if is_lit { graph::GUIDE } else { guide }))}
            <ol class="steps">{rows}</ol>
            {rest.map(|rest| (html::span("quiet", "After the last step:"), markup::written(rest)))}
        </div>
    }
    .into_any()
}

/// One step's row. Step 0 is the point before any reasoning.
fn row(
    route: &RunRoute,
    (trace, graph): (&Trace, Option<&Graph>),
    readouts: &[&Readout],
    step: usize,
    by: Option<&MetricInfo>,
    low_mass: f64,
) -> AnyView {
    // A long trace is not cut off for an answer after every step. A step with no readout of its own is shaded by the
    // next readout after it.
    let next = readouts.iter().position(|readout| readout.cut >= step);
    let level = |index: usize| match trace.answer.as_ref()? {
        &Answer::Option(option) => {
            (readouts[index].mass() > 0.0 || readouts[index].is_written()).then(|| readouts[index].share(option))
        }
        free => Some(f64::from(u8::from(readouts[index].gives(free)))),
    };
    let gain = next.and_then(|next| Some(level(next)? - level(next.checked_sub(1)?)?));
    let shade = match route.focus.shade {
        Shading::Gain => gain,
        Shading::Level => next.and_then(level).filter(|_| readouts.len() > 1),
        Shading::Off => None,
    };
    let step_score = by.and_then(|info| {
        let &(_, value) = trace.scores.step_scores[&info.name].iter().find(|(number, _)| *number == step)?;
        Some((value.clamp(-1.0, 1.0), html::span("tag", info.scale.format(value))))
    });
    let lit = graph.filter(|graph| graph.has_selection());
    let (value, tag) = lit.map_or(step_score, |graph| graph.light(step)).unzip();
    let shade = if by.is_some() || lit.is_some() { value } else { shade }.unwrap_or(0.0);
    let readout = next.map(|next| readouts[next]).filter(|readout| readout.cut == step);
    let is_chosen = route.focus.step == Some(step);
    let text = match step.checked_sub(1) {
        Some(index) => markup::written(&trace.steps[index]),
        None => html::span("quiet", "Before any step"),
    };
    let link = view! {
        <a class="step" href=step_links::href(route, (!is_chosen).then_some(step)) aria-expanded=is_chosen.to_string()>
            <span class="number">{step}</span>
            <span class="shaded" class:lower={shade < 0.0} style=format!("--shade:{:.3}", shade.abs())>
                {text}
                {graph.and_then(|graph| graph.tag(step))}
                {tag}
            </span>
            {readout.map(|readout| answer_distribution(readout, trace, gain, low_mass))}
        </a>
    };
    let details = is_chosen.then(|| {
        let (neighbours, samples) = (lit.map(|graph| graph.neighbours(route)), perturbations::resamples(trace, step));
        let has_more = neighbours.is_some() || samples.is_some();
        let samples = samples.or(lit.map(|_| html::span("quiet small", NO_RESAMPLES)));
        let readout = match readout {
            Some(_) if has_more => Some(html::details("The readout after this step", readout_details(trace, readout))),
            None if has_more => None,
            _ => Some(readout_details(trace, readout)),
        };
        html::div("readout", (neighbours, samples, readout))
    });
    view! { <li>{link.attr("noscroll", "")}{details}</li> }.into_any()
}

/// A readout's distribution over the options, as a stacked bar and as text.
fn answer_distribution(readout: &Readout, trace: &Trace, gain: Option<f64>, low_mass: f64) -> AnyView {
    if let Some(said) = readout.said.as_ref().filter(|_| readout.is_written()) {
        let mass = Scale::Rate.format(readout.mass());
        return html::span("standing", format!("Writes \"{said}\", since the options hold only {mass}"));
    } else if readout.outcome().option().is_none() {
        return html::span(
            "standing",
            readout.said.as_ref().map_or("No answer".into(), |said| format!("Answers {said}")),
        );
    }
    let answer = trace.answer.as_ref().and_then(Answer::index);
    let part = |option| {
        let share = readout.share(option);
        view! {
            <span class:chosen={answer == Some(option)} style=format!("width:{:.2}%", 100.0 * share)>
                {(share > 0.1).then(|| label(option))}
            </span>
        }
    };
    let level = answer.map(|answer| format!("{} {}", label(answer), Scale::Rate.format(readout.share(answer))));
    let gain = gain.map(|gain| format!(" ({})", Scale::Change.format(gain))).unwrap_or_default();
    let top = match readout.top() {
        _ if readout.is_tied() => Some("tied on top".into()),
        top if Some(top) == answer => None,
        top => Some(format!("{} on top", label(top))),
    };
    let standing = Vec::from_iter(level.map(|level| level + &gain).into_iter().chain(top)).join(", ");
    view! {
        <span class="standing">
            <span class="shares" aria-hidden="true">{(0..readout.probs.len()).map(part).collect_view()}</span>
            <span>{standing}</span>
            {
                (readout.mass() < low_mass)
                    .then(|| html::span("thin", format!("Options hold only {}", Scale::Rate.format(readout.mass()))))
            }
        </span>
    }
    .into_any()
}

/// The exact prompt with the reasoning cut off after one step, and the answer probabilities that the model returned.
fn readout_details(trace: &Trace, readout: Option<&Readout>) -> AnyView {
    let Some(readout) = readout else {
        return html::span("quiet", "The trace was not cut after this step.");
    };
    let line = |(option, candidate): (usize, &String)| {
        let name = answers::answer_text(Some(&Answer::Option(option)), &trace.options);
        let (raw, share) = match (readout.measured(option), &readout.cutoff) {
            (None, Some(cutoff)) => (format!("below the cut-off of {:.1e}", cutoff.at_most), None),
            _ => (
                format!("{:.3e}", readout.probs[option]),
                (readout.mass() > 0.0 || readout.is_written()).then(|| readout.share(option)),
            ),
        };
        table::texts([
            name,
            format!("{candidate:?}"),
            raw,
            share.map_or("unknown".into(), |share| Scale::Unit.format(share)),
        ])
    };
    let head = table::texts(["Option", "Scored text", "Raw probability", "Share"]);
    let rows = readout.candidates.iter().enumerate().map(line).collect();
    let table = (!readout.is_free()).then(|| table::table("The readout", head, rows));
    (html::verbatim(&trace.readout_prompt(readout)), table).into_any()
}
