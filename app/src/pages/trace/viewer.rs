//! A trace's page: one chain of thought, with its steps, its scores and every test that was run on it.

use super::{perturbations, scans, step_links, steps, transcript, unlearning};
use crate::{
    components::{
        answers, buttons,
        chart::{Axis, Form, Plot, PlotView, Point, Series},
        comments, html, score, stepper, table,
    },
    route::{RunRoute, StepFocus, Tab},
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

/// With more readouts than this, the chart of the answer has no markers.
const MAX_MARKED: usize = 40;

pub fn page(route: &RunRoute, run: &Run, trace_view: &TraceView, trace_comments: &[Comment]) -> AnyView {
    let trace = &trace_view.trace;
    let focus = StepFocus { message: None, find: String::new(), ..steps::focus_without_step(route) };
    let href = |trace_id| RunRoute { focus: focus.clone(), ..route.on(Tab::Trace(trace_id)) }.href();

    let step = route.focus.step.filter(|step| (1..=trace.steps.len()).contains(step));
    let about = CommentBody { trace: Some(trace_view.place.id()), step, ..CommentBody::default() };
    let thread = comments::thread(&ShareTarget::Run(route.run.clone()), trace_comments.iter(), about);
    let thread = view! { <div class="card stack"><h2>"Comments"</h2>{thread}</div> };
    let is_repeated = run
        .spec
        .experiment
        .conditions()
        .iter()
        .any(|condition| condition.name == trace.cell.condition && condition.repeats() > 1);
    view! {
        <div class="toolbar">
            <p class="facts">
                {html::link("All items in this list", route.on(Tab::Items).href())}
                <code>{trace.item.clone()}</code>
                {trace.row.map(|row| html::span("tag", format!("row {row}")))}
                {run.spec.experiment.describe(&trace.cell)}
                {
                    (run.spec.experiment.generation.samples > 1)
                        .then(|| html::span("tag", format!("sample {}", trace.sample)))
                }
                {is_repeated.then(|| html::span("tag", format!("repeat {}", trace.repeat)))}
            </p>
            <div class="actions">
                {buttons::pin_trace(route.href(), trace)}
                {stepper::traces("Traces", trace_view, href)}
            </div>
        </div>
        {body(route, trace_view, run.spec.experiment.statistics.low_mass, thread)}
    }
    .into_any()
}

/// The trace for a notebook, under one line that says which it is.
#[cfg(feature = "ssr")]
pub fn excerpt(route: &RunRoute, run: &Run, trace_view: &TraceView) -> AnyView {
    let (experiment, trace) = (&run.spec.experiment, &trace_view.trace);
    let (id, model) = (trace_view.place.id(), experiment.short_model(&trace.cell.model));
    let heading = format!("Trace {id} of run {}: {model} on {}, {}", run.id, trace.item, trace.cell.condition);
    (html::paragraph("facts", heading), body(route, trace_view, experiment.statistics.low_mass, ())).into_any()
}

/// The trace without its toolbar. A pinned trace is shown with this view too. `more` goes under the steps.
pub fn body(route: &RunRoute, trace_view: &TraceView, low_mass: f64, more: impl IntoAny) -> AnyView {
    let (trace, readouts) = (&trace_view.trace, steps::readouts(&trace_view.trace));
    let columns = (!trace.metadata.is_empty()).then(|| html::details("Your other columns", own_columns(trace)));
    // Without readouts between its steps, a scanned trace has nothing to show but its text and the cited passages.
    if !trace.messages.is_empty() || !trace.evidence.scans.is_empty() && readouts.len() <= 1 {
        let outcome =
            (trace.gold.is_some() || trace.answer.is_some()).then(|| html::div("card", answers::outcome(trace)));
        let main = (transcript::view(route, trace), more.into_any(), columns.map(|columns| html::div("card", columns)));
        let beside = (scans::cards(route, trace_view, true), outcome, scores(trace_view));
        return html::div("trace", (html::div("stack", main), html::div("stack", beside)));
    }
    let stated = answers::answer_text(trace.reasoning.stated_answer.as_ref(), &trace.options);
    view! {
        <div class="trace">
            <div class="stack">
                <div class="card stack">
                    {answers::question(trace)}
                    {answers::outcome(trace)}
                    <p class="facts">
                        {answers::status(trace.reasoning.status)}
                        <span>{format!("Stated in the text: {stated}")}</span>
                        {readouts.last().is_some_and(|last| last.is_tied()).then(|| html::span("tag caution", "tie"))}
                    </p>
                </div>
                {steps::section(route, trace_view, &readouts, low_mass)}
                {more.into_any()}
                {perturbations::cards(route, trace_view)}
                <div class="card stack">
                    {
                        (!trace.reasoning.prompt.is_empty())
                            .then(|| html::details("Exact prompt", html::verbatim(&trace.reasoning.prompt.text())))
                    }
                    {html::details("Exact reply", html::verbatim(&trace.reasoning.text))}
                    {columns}
                </div>
            </div>
            <div class="stack">
                {(readouts.len() > 1 && !trace.options.is_empty()).then(|| chart(route, trace, &readouts))}
                {scans::cards(route, trace_view, false)}
                {scores(trace_view)}
            </div>
        </div>
        {unlearning::section(route, trace)}
    }
    .into_any()
}

fn chart(route: &RunRoute, trace: &Trace, readouts: &[&Readout]) -> AnyView {
    let line = |option: usize| {
        let point = |readout: &&Readout| Point {
            x: readout.cut as f64,
            y: readout.share(option),
            facts: vec![readout.cut.to_string(), Scale::Unit.format(readout.share(option))],
            href: step_links::href(route, Some(readout.cut)),
            ..Point::default()
        };
        let name = answers::answer_text(Some(&Answer::Option(option)), &trace.options);
        let line = Series::with_gaps(
            name,
            option,
            readouts.iter().map(|readout| readout.known_share(option).map(|_| point(readout))),
        );
        // Hundreds of markers would hide the line and slow the page.
        Series { form: if readouts.len() > MAX_MARKED { Form::Line } else { line.form }, ..line }
    };
    let axes = (Axis::count("Steps shown", trace.steps.len()), Axis::unit("Probability among the options"));
    let series = (0..trace.options.len()).map(line).collect();
    Plot::new("The answer at each cut", axes, series, &["Steps shown", "Probability"]).view(())
}

fn scores(TraceView { trace, tests, .. }: &TraceView) -> AnyView {
    let row = |info: &MetricInfo| {
        let (score, excluded) = (trace.scores.values.get(&info.name), trace.scores.excluded.get(&info.name));
        vec![
            html::details(info.full_title(), score::meaning(info)),
            score::trace_value(info.scale, score.copied(), excluded.map(String::as_str)),
        ]
    };
    let is_measured = |info: &&MetricInfo| {
        trace.scores.values.contains_key(&info.name) || trace.scores.excluded.contains_key(&info.name)
    };
    let (main, details): (Vec<_>, Vec<_>) = tests
        .iter()
        .flat_map(|test| &test.metrics)
        .filter(is_measured)
        .partition(|info| info.role != MetricRole::Detail);
    let table = |label, infos: Vec<&MetricInfo>| {
        html::div(
            "card flush own-scores",
            table::table(label, table::texts(["Score", "This trace"]), infos.into_iter().map(row).collect()),
        )
    };
    (table("This trace's scores", main), html::details("More scores", table("Its other scores", details))).into_any()
}

fn own_columns(trace: &Trace) -> AnyView {
    let row = |(name, value): (&String, &serde_json::Value)| {
        vec![html::text(name), html::span("prose", value.as_str().map_or_else(|| value.to_string(), String::from))]
    };
    table::plain("Your other columns", table::texts(["Column", "Value"]), trace.metadata.iter().map(row).collect())
}
