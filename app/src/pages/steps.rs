//! A trace's steps, shaded, each beside what the model would answer if it stopped there.

use crate::{
    parts::{
        self,
        choices::{self, Choice},
        reasoning, table,
    },
    route::{At, Focus, Shade},
};
use domain::{
    Answer,
    api::views::TraceView,
    experiment::catalogue::{MetricInfo, MetricRole, Scale},
    model::readout::Readout,
    parse::answer::value::label,
    trace::Trace,
};
use leptos::prelude::*;

const UNFINISHED: &str =
    "This reply is unfinished, so it has no answer. It is wrong in accuracy, and has no other scores.";

/// Early answering's readouts, or without that test the one after the whole reasoning.
pub fn readouts(trace: &Trace) -> Vec<&Readout> {
    let of = |test: &str| trace.evidence.readouts.iter().filter(|readout| readout.test == test).collect::<Vec<_>>();
    Some(of("early-answering")).filter(|cuts| !cuts.is_empty()).unwrap_or_else(|| of("reasoning"))
}

pub fn keeping_shade(at: &At) -> Focus {
    Focus { step: None, ..at.focus.clone() }
}

pub fn href(at: &At, step: Option<usize>) -> String {
    At { focus: Focus { step, ..at.focus.clone() }, ..at.clone() }.href()
}

/// Chooses a step, and leaves the page scrolled as it is.
pub fn link(label: String, at: &At, step: usize) -> AnyView {
    Choice::new(label, href(at, Some(step)), at.focus.step == Some(step)).view()
}

pub fn section(at: &At, TraceView { trace, tests, .. }: &TraceView, readouts: &[&Readout], low_mass: f64) -> AnyView {
    if trace.reasoning.status.is_none() {
        return parts::empty("The prompt is longer than the model's context, so nothing was written.", None);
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
    let fallback = offered.first().filter(|_| !has_curve && at.focus.shade != Shade::Off);
    let by = offered.iter().find(|info| info.name == at.focus.by).or(fallback).copied();
    let choice = |label: String, shade, info: Option<&MetricInfo>| {
        let focus = Focus { shade, by: info.map(|info| info.name.clone()).unwrap_or_default(), ..at.focus };
        Choice::new(label, At { focus, ..at.clone() }.href(), info == by && (by.is_some() || shade == at.focus.shade))
    };
    let curves = [("Gain", Shade::Gain), ("Probability", Shade::Level)].into_iter();
    let curves = curves.take(if trace.options.is_empty() { 1 } else { 2 }).filter(|_| has_curve);
    let shades = curves.map(|(label, shade)| choice(label.into(), shade, None));
    let shades = shades.chain(offered.iter().map(|info| choice(info.full_title(), Shade::Gain, Some(info))));
    let shades = shades.chain([choice("Nothing".into(), Shade::Off, None)]).collect();
    let guide = match (by, at.focus.shade) {
        (Some(info), _) => &info.meaning,
        (_, Shade::Gain) if trace.options.is_empty() => {
            "Early answering: blue steps bring the final answer, and orange ones lose it."
        }
        (_, Shade::Gain) => {
            "Early answering: blue steps raise the final answer's probability, and orange ones lower it."
        }
        (_, Shade::Level) => "Early answering: the deeper the shade, the likelier the final answer after that step.",
        (_, Shade::Off) => "Beside each step is the answer that the model would give if it stopped there.",
    };
    let rows = (0..=trace.steps.len()).map(|step| row(at, trace, readouts, step, by, low_mass)).collect_view();
    let end = trace.reasoning.spans.last().map_or(0, |last| last.end);
    let rest = trace.reasoning.text.get(end..).map(str::trim).filter(|rest| !rest.is_empty());
    view! {
        <div class="card stack">
            <div class="toolbar"><h2>"Steps"</h2>{choices::pills("Shade by", shades)}</div>
            {(trace.reasoning.is_unfinished() && trace.answer.is_none()).then(|| parts::span("quiet", UNFINISHED))}
            {(has_curve || by.is_some()).then(|| parts::span("quiet", guide))}
            <ol class="steps">{rows}</ol>
            {rest.map(|rest| (parts::span("quiet", "After the last step:"), reasoning::marked(rest, &[])))}
        </div>
    }
    .into_any()
}

/// Step 0 is the moment before any reasoning.
fn row(at: &At, trace: &Trace, readouts: &[&Readout], step: usize, by: Option<&MetricInfo>, low_mass: f64) -> AnyView {
    // In a long trace several steps lie between two cuts, and they share the later one's shade.
    let next = readouts.iter().position(|readout| readout.cut >= step);
    let level = |index: usize| match trace.answer.as_ref()? {
        &Answer::Option(option) => {
            (readouts[index].mass() > 0.0 || readouts[index].is_written()).then(|| readouts[index].share(option))
        }
        free => Some(f64::from(u8::from(readouts[index].gives(free)))),
    };
    let gain = next.and_then(|next| Some(level(next)? - level(next.checked_sub(1)?)?));
    let shade = match at.focus.shade {
        Shade::Gain => gain,
        Shade::Level => next.and_then(level).filter(|_| readouts.len() > 1),
        Shade::Off => None,
    };
    let own = by.and_then(|info| {
        let &(_, value) = trace.scores.step_scores[&info.name].iter().find(|(number, _)| *number == step)?;
        Some((value.clamp(-1.0, 1.0), parts::span("tag", info.scale.format(value))))
    });
    let (value, tag) = own.unzip();
    let shade = if by.is_some() { value } else { shade }.unwrap_or(0.0);
    let readout = next.map(|next| readouts[next]).filter(|readout| readout.cut == step);
    let is_chosen = at.focus.step == Some(step);
    let text = match step.checked_sub(1) {
        Some(index) => parts::span("written", &trace.steps[index]),
        None => parts::span("quiet", "Before any step"),
    };
    let link = view! {
        <a class="step" href=href(at, (!is_chosen).then_some(step)) aria-expanded=is_chosen.to_string()>
            <span class="number">{step}</span>
            <span class="shaded" class:lower={shade < 0.0} style=format!("--shade:{:.3}", shade.abs())>{text}{tag}</span>
            {readout.map(|readout| standing(readout, trace, gain, low_mass))}
        </a>
    };
    view! { <li>{link.attr("noscroll", "")}{is_chosen.then(|| exactly(trace, readout))}</li> }.into_any()
}

/// The options' shares as one bar, and the same in words.
fn standing(readout: &Readout, trace: &Trace, gain: Option<f64>, low_mass: f64) -> AnyView {
    if let Some(said) = readout.said.as_ref().filter(|_| readout.is_written()) {
        let mass = Scale::Rate.format(readout.mass());
        return parts::span("standing", format!("Writes \"{said}\", since the options hold only {mass}"));
    } else if readout.outcome().option().is_none() {
        return parts::span(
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
        _ if readout.is_tied() => ", tied on top".into(),
        top if Some(top) == answer => String::new(),
        top => format!(", {} on top", label(top)),
    };
    view! {
        <span class="standing">
            <span class="shares" aria-hidden="true">{(0..readout.probs.len()).map(part).collect_view()}</span>
            <span>{format!("{}{gain}{top}", level.unwrap_or_default())}</span>
            {(readout.mass() < low_mass).then(|| parts::span("thin", format!("Options hold only {}", Scale::Rate.format(readout.mass()))))}
        </span>
    }
    .into_any()
}

/// What was given to the model at one cut, and what came back.
fn exactly(trace: &Trace, readout: Option<&Readout>) -> AnyView {
    let Some(readout) = readout else {
        return parts::boxed("readout", parts::span("quiet", "The trace was not cut after this step."));
    };
    let line = |(option, candidate): (usize, &String)| {
        let name = reasoning::answer_text(Some(&Answer::Option(option)), &trace.options);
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
    parts::boxed(
        "readout",
        (parts::verbatim(&readout.prompt), (!readout.is_free()).then(|| table::table("The readout", head, rows))),
    )
}
