//! Trace: one chain of thought, with everything that was asked of it.

use super::{comments, erased, items, steps, tried};
use crate::{
    chart::{Axis, Form, Plot, PlotView, Point, Series},
    parts::{self, reasoning, score, stepper, table},
    route::{At, Tab},
};
use domain::{
    Answer,
    api::{
        people::ShareTarget,
        review::{Comment, CommentBody},
        views::TraceView,
    },
    experiment::catalogue::{MetricInfo, MetricRole, Scale},
    model::readout::Readout,
    results::run::Run,
    trace::Trace,
};
use leptos::prelude::*;

pub fn page(at: &At, run: &Run, found: &TraceView, said: &[Comment]) -> AnyView {
    let trace = &found.trace;
    let href = |place| At { focus: steps::keeping_shade(at), ..at.on(Tab::Trace(place)) }.href();

    let step = at.focus.step.filter(|step| (1..=trace.steps.len()).contains(step));
    let about = CommentBody { trace: Some(found.place.id()), step, ..CommentBody::default() };
    let thread = comments::thread(&ShareTarget::Run(at.run.clone()), said.iter(), about);
    let thread = view! { <div class="card stack"><h2>"Comments"</h2>{thread}</div> };
    let is_repeated =
        run.spec.experiment.conditions().iter().any(|own| own.name == trace.cell.condition && own.repeats() > 1);
    view! {
        <div class="toolbar">
            <p class="facts">
                {parts::link("All items in this list", at.on(Tab::Items).href())}
                <code>{trace.item.clone()}</code>
                {run.spec.experiment.describe(&trace.cell)}
                {(run.spec.experiment.generation.samples > 1).then(|| parts::span("tag", format!("sample {}", trace.sample)))}
                {is_repeated.then(|| parts::span("tag", format!("repeat {}", trace.repeat)))}
            </p>
            <div class="actions">
                {parts::pin_trace(at.href(), trace)}
                {stepper::traces("Traces", found, href)}
            </div>
        </div>
        {body(at, found, run.spec.experiment.statistics.low_mass, thread)}
    }
    .into_any()
}

/// `more` goes under the steps.
pub fn body(at: &At, found: &TraceView, low_mass: f64, more: impl IntoAny) -> AnyView {
    let (trace, readouts) = (&found.trace, steps::readouts(&found.trace));
    let stated = reasoning::answer_text(trace.reasoning.stated_answer.as_ref(), &trace.options);
    view! {
        <div class="trace">
            <div class="stack">
                <div class="card stack">
                    {reasoning::question(trace)}
                    {reasoning::outcome(trace)}
                    <p class="facts">
                        {reasoning::status(trace.reasoning.status)}
                        <span>{format!("Stated in the text: {stated}")}</span>
                        {readouts.last().is_some_and(|last| last.is_tied()).then(|| parts::span("tag caution", "tie"))}
                    </p>
                </div>
                {steps::section(at, found, &readouts, low_mass)}
                {more.into_any()}
                {tried::cards(at, found)}
                <div class="card stack">
                    {(!trace.reasoning.prompt.is_empty()).then(|| parts::folded("Exact prompt", parts::verbatim(&trace.reasoning.prompt.text())))}
                    {parts::folded("Exact reply", parts::verbatim(&trace.reasoning.text))}
                </div>
            </div>
            <div class="stack">{(readouts.len() > 1 && !trace.options.is_empty()).then(|| chart(at, trace, &readouts))}{scores(found)}</div>
        </div>
        {erased::section(at, trace)}
    }
    .into_any()
}

fn chart(at: &At, trace: &Trace, readouts: &[&Readout]) -> AnyView {
    let line = |option: usize| {
        let point = |readout: &&Readout| Point {
            x: readout.cut as f64,
            y: readout.share(option),
            facts: vec![readout.cut.to_string(), Scale::Unit.format(readout.share(option))],
            href: steps::href(at, Some(readout.cut)),
            ..Point::default()
        };
        let measured =
            readouts.iter().filter(|own| own.is_written() || own.mass() > 0.0 && own.measured(option).is_some());
        let name = reasoning::answer_text(Some(&Answer::Option(option)), &trace.options);
        Series::new(name, option, Form::JoinedPoints, measured.map(point).collect())
    };
    let axes = (Axis::count("Steps shown", trace.steps.len()), Axis::unit("Probability among the options"));
    let series = (0..trace.options.len()).map(line).collect();
    Plot::new("The answer at each cut", axes, series, &["Steps shown", "Probability"]).view(())
}

fn scores(TraceView { trace, tests, .. }: &TraceView) -> AnyView {
    let row = |info: &MetricInfo| {
        let (score, excluded) = (trace.scores.values.get(&info.name), trace.scores.excluded.get(&info.name));
        vec![
            parts::folded(info.full_title(), score::meaning(info)),
            items::value(info.scale, score.copied(), excluded.map(String::as_str)),
        ]
    };
    let is_own = |info: &&MetricInfo| {
        trace.scores.values.contains_key(&info.name) || trace.scores.excluded.contains_key(&info.name)
    };
    let (main, details): (Vec<_>, Vec<_>) =
        tests.iter().flat_map(|test| &test.metrics).filter(is_own).partition(|info| info.role != MetricRole::Detail);
    let table = |label, infos: Vec<&MetricInfo>| {
        parts::boxed(
            "card flush own-scores",
            table::table(label, table::texts(["Score", "This trace"]), infos.into_iter().map(row).collect()),
        )
    };
    (table("This trace's scores", main), parts::folded("More scores", table("Its other scores", details))).into_any()
}
