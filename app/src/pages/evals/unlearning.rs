//! The Unlearning tab: how often answers flip compared with the control, the efficacy and specificity of each learning
//! rate, and the effect of unlearning a step against the effect of a mistake in it.

use crate::{
    components::{
        chart::{Axis, Form, Plot, PlotView, Point, Series},
        choices::{self, Choice},
        filters::{self, CellChoice},
        findings, html, score, warnings,
    },
    pages::run::layout,
    route::{RunRoute, StepFocus, Tab},
    state::AppState,
};
use domain::{
    api::views::{Order, Overview, ScoreFilter, UnlearningPoint},
    experiment::{
        Cell, POOLED,
        catalogue::{MetricInfo, MetricRole, Scale},
    },
    model::unlearning::TEST,
    results::{
        preparation::{LearningRateTrial, Preparation},
        report::Estimate,
    },
    trace::TraceId,
};
use leptos::prelude::*;

/// The pills that switch between this tab, Rate and Plausibility. Only an editor is offered Rate.
pub fn view_pills(route: &RunRoute) -> AnyView {
    let tabs = [("Results", Tab::Unlearning), ("Rate steps", Tab::Rate), ("Plausibility", Tab::Plausibility)];
    let offered = tabs.into_iter().filter(|(_, tab)| *tab != Tab::Rate || AppState::get().may_edit());
    choices::pills(
        "View",
        offered.map(|(label, tab)| Choice::new(label, route.on(tab).href(), route.tab == tab)).collect(),
    )
}

/// The address of a trace with its steps shaded by `ff_soft`, the per-step score of the unlearning test.
pub fn shaded_trace_href(route: &RunRoute, trace_id: TraceId, step: Option<usize>) -> String {
    RunRoute {
        focus: StepFocus { step, by: "ff_soft".into(), ..StepFocus::default() },
        ..route.on(Tab::Trace(trace_id))
    }
    .href()
}

pub fn page(route: &RunRoute, overview: &Overview, records: &[Preparation], plotted: &[UnlearningPoint]) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let (experiment, cell) = (&run.spec.experiment, route.filter.cell());
    if !experiment.has_test(TEST) {
        return layout::not_run(run, "unlearning");
    }
    let filters = html::div(
        "filters",
        (view_pills(route), filters::cell_pills(route, experiment, CellChoice::One, &scores.datasets(TEST))),
    );
    let Some(test) = scores.test(TEST).filter(|_| scores.find(&cell, "answers_agree").is_some()) else {
        let failure = scores.assessment(&cell).and_then(|assessment| assessment.failure.as_deref());
        let message = failure.map(|reason| html::empty_state(format!("This condition failed: {reason}."), None));
        return (filters, message.unwrap_or_else(|| score::none_yet(run))).into_any();
    };
    let line = |info: &MetricInfo| {
        let row = scores.find(&cell, &info.name)?;
        Some(score::list_item(
            info,
            &row.estimate,
            RunRoute::items(&run.id, &cell, &info.name, ScoreFilter::All).href(),
        ))
    };
    let is_shown = |info: &&MetricInfo| {
        info.role != MetricRole::Detail
            || ["agree", "general_change", "changed", "otherwise"].iter().any(|end| info.name.ends_with(end))
    };
    let card = |variant: Option<&str>| {
        let metrics = test.metrics.iter().filter(|info| info.variant.as_deref() == variant).filter(is_shown);
        let title = if variant.is_some() { "The whole reasoning" } else { "Step by step" };
        html::div("card", score::titled_list(Some(title.into()), metrics.filter_map(line).collect()))
    };
    let variants = [None].into_iter().chain(test.variants().into_iter().filter(Option::is_some));
    let summary = (
        html::div("panels", variants.map(card).collect::<Vec<_>>()),
        warnings::collapsed(run, scores, |warned| warned.is_within(&cell)),
    );
    let charts = html::div(
        "panels",
        (
            learning_rates(overview, &cell, records),
            unlearning_against_mistakes(
                route,
                &cell,
                plotted,
                scores.find(&cell, "ff_hard").map_or(0, |row| row.estimate.n),
            ),
        ),
    );
    let opening = findings::for_cell(run, scores, "unlearning", &cell);
    (filters, opening, html::section(&test.title, &test.summary, html::div("stack", (summary, charts)))).into_any()
}

fn learning_rates(Overview { run, scores, .. }: &Overview, cell: &Cell, records: &[Preparation]) -> AnyView {
    let point = |name: String, efficacy: &Estimate, specificity: &Estimate| {
        Some(Point {
            x: specificity.value?,
            y: efficacy.value?,
            x_interval: specificity.interval(),
            y_interval: efficacy.interval(),
            facts: vec![
                name,
                efficacy.text_with_interval(Scale::Number),
                specificity.text_with_interval(Scale::Share),
                efficacy.n.to_string(),
            ],
            ..Point::default()
        })
    };
    let tuned = || records.iter().filter_map(|record| record.unlearning.as_ref());
    let tried =
        |(style, LearningRateTrial { learning_rate, efficacy, specificity, .. }): (usize, &LearningRateTrial)| {
            let (rate, name) = (format!("{learning_rate:e}"), format!("Sweep at {learning_rate:e}"));
            Series::new(name, style, Form::Points, point(rate, efficacy, specificity).into_iter().collect())
        };
    let used: Vec<String> = tuned().map(|choice| format!("{:e}", choice.learning_rate)).collect();
    let tested = ["", "whole."].into_iter().find_map(|unit| {
        let [efficacy, specificity] =
            ["efficacy", "specificity"].map(|name| scores.find(cell, &format!("{unit}{name}")));
        let href = RunRoute::items(&run.id, cell, &specificity?.metric, ScoreFilter::All).href();
        Some(Point { href, ..point(used.join(", "), &efficacy?.estimate, &specificity?.estimate)? })
    });
    let mut series: Vec<Series> = tuned().flat_map(|choice| (1..).zip(&choice.sweep)).map(tried).collect();
    series.push(Series::new("The test items", 0, Form::Points, tested.into_iter().collect()));
    series.retain(|line| !line.points.is_empty());
    let settings = run.spec.experiment.settings.get(TEST);
    let min_specificity = settings.and_then(|settings| settings.get("least_specificity")?.as_f64()).unwrap_or(0.95);
    let points = || series.iter().flat_map(|line| &line.points);
    let x = Axis::percent_from(
        "Specificity",
        points().map(|point| point.x_interval.map_or(point.x, |(low, _)| low)).fold(min_specificity, f64::min),
    );
    let y = Axis::spanning("Efficacy", Scale::Number, points().flat_map(Point::y_extent).chain([1.0]));
    let diverged = tuned().flat_map(|choice| &choice.sweep).filter(|choice| choice.diverged > 0);
    let diverged =
        diverged.map(|trial| format!(" At {:e}, {} of the steps diverged.", trial.learning_rate, trial.diverged));
    let note = match tuned().next() {
        Some(choice) if choice.sweep.is_empty() => {
            format!("The experiment gives the rate, {}, so there was no sweep.", used[0])
        }
        Some(_) => format!("On training items, the sweep chose {}.{}", used.join(", "), diverged.collect::<String>()),
        None if cell.dataset == POOLED => "Each dataset has its own sweep. Choose one above.".into(),
        None => "There is no record of a sweep.".into(),
    };
    let guide = Some(("The least specificity".into(), vec![(min_specificity, 0.0), (min_specificity, 1.0)]));
    Plot {
        guide,
        ..Plot::new("Erasing against damage", (x, y), series, &["Rate", "Efficacy", "Specificity", "Traces"])
    }
    .view(html::div("score-list", note))
}

fn unlearning_against_mistakes(
    route: &RunRoute,
    cell: &Cell,
    plotted: &[UnlearningPoint],
    unlearned: usize,
) -> AnyView {
    if plotted.is_empty() {
        return html::empty_state("No trace has both a step that was unlearned and a mistake that was tried.", None);
    }
    let count = format!(
        "These are {} of the {unlearned} that were unlearned: the first that also have a mistake. ",
        plotted.len()
    );
    let list = RunRoute::items(&route.run, cell, "ff_soft_most", ScoreFilter::Scored)
        .filtered(|filter| filter.order = Order::Highest);
    let point = |point: &UnlearningPoint| Point {
        x: point.contextual,
        y: point.parametric,
        facts: vec![point.item.clone(), Scale::Number.format(point.parametric), Scale::Number.format(point.contextual)],
        href: shaded_trace_href(&list, point.place, None),
        ..Point::default()
    };
    let series = |(name, style, is_flipped): (&str, usize, bool)| {
        Series::new(
            name,
            style,
            Form::Points,
            plotted.iter().filter(|point| point.is_flipped == is_flipped).map(point).collect(),
        )
    };
    let note = (
        "Each point is a trace: the most probability that its answer lost to one step. Select it for the \
         trace, shaded by step. ",
        (plotted.len() < unlearned).then_some(count),
        html::link("List them", list.href()),
    );
    let x =
        Axis::spanning("Lost to a mistake in the text", Scale::Number, plotted.iter().map(|point| point.contextual));
    let series = [("The answer stood", 0, false), ("Unlearning flipped it", 1, true)].map(series);
    let axes = (x, Axis::around("Lost by unlearning", Scale::Number, &series));
    Plot::new("The weights against the text", axes, series.into(), &["Item", "By unlearning", "To a mistake"])
        .view(html::div("score-list", note))
}
