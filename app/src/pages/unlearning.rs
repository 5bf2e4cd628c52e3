//! Unlearning: the flips beside their floor, what each rate erased and damaged, and the weights against the text.

use super::frame;
use crate::{
    chart::{Axis, Form, Plot, PlotView, Point, Series},
    parts::{
        self,
        choices::{self, Arms, Choice},
        score,
    },
    route::{At, Focus, Tab},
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

pub fn switch(at: &At) -> AnyView {
    let tabs = [("Results", Tab::Unlearning), ("Rate steps", Tab::Rate), ("Plausibility", Tab::Plausibility)];
    if crate::actions::Actions::get().is_offline {
        return ().into_any();
    }
    choices::pills("View", tabs.map(|(label, tab)| Choice::new(label, at.on(tab).href(), at.tab == tab)).into())
}

/// A trace, shaded by `ff_soft`.
pub fn shaded(at: &At, place: TraceId, step: Option<usize>) -> String {
    At { focus: Focus { step, by: "ff_soft".into(), ..Focus::default() }, ..at.on(Tab::Trace(place)) }.href()
}

pub fn page(at: &At, overview: &Overview, records: &[Preparation], plotted: &[UnlearningPoint]) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let (experiment, cell) = (&run.spec.experiment, at.filter.cell());
    if !experiment.has(TEST) {
        return frame::not_run(run, "unlearning");
    }
    let filters =
        parts::boxed("filters", (switch(at), choices::cell_pills(at, experiment, Arms::One, &scores.datasets(TEST))));
    let Some(test) = scores.test(TEST).filter(|_| scores.find(&cell, "answers_agree").is_some()) else {
        let failure = scores.assessment(&cell).and_then(|found| found.failure.as_deref());
        let why = failure.map(|reason| parts::empty(format!("This condition failed: {reason}."), None));
        return (filters, why.unwrap_or_else(|| score::none_yet(run))).into_any();
    };
    let line = |info: &MetricInfo| {
        let row = scores.find(&cell, &info.name)?;
        Some(score::finding(info, &row.estimate, At::items(&run.id, &cell, &info.name, ScoreFilter::All).href()))
    };
    let is_shown = |info: &&MetricInfo| {
        info.role != MetricRole::Detail
            || ["agree", "general_change", "changed", "otherwise"].iter().any(|end| info.name.ends_with(end))
    };
    let card = |variant: Option<&str>| {
        let own = test.metrics.iter().filter(|info| info.variant.as_deref() == variant).filter(is_shown);
        let title = if variant.is_some() { "The whole reasoning" } else { "Step by step" };
        parts::boxed("card", score::findings_of(Some(title.into()), own.filter_map(line).collect()))
    };
    let variants = [None].into_iter().chain(test.variants().into_iter().filter(Option::is_some));
    let summary = (
        parts::boxed("panels", variants.map(card).collect::<Vec<_>>()),
        score::warnings_folded(run, scores, |own| own.is_within(&cell)),
    );
    let charts = parts::boxed(
        "panels",
        (
            rates(overview, &cell, records),
            against_context(at, &cell, plotted, scores.find(&cell, "ff_hard").map_or(0, |row| row.estimate.n)),
        ),
    );
    (filters, parts::section(&test.title, &test.summary, parts::boxed("stack", (summary, charts)))).into_any()
}

fn rates(Overview { run, scores, .. }: &Overview, cell: &Cell, records: &[Preparation]) -> AnyView {
    let point = |name: String, efficacy: &Estimate, specificity: &Estimate| {
        Some(Point {
            x: specificity.value?,
            y: efficacy.value?,
            x_interval: specificity.interval(),
            y_interval: efficacy.interval(),
            facts: vec![name, efficacy.brief(Scale::Number), specificity.brief(Scale::Share), efficacy.n.to_string()],
            ..Point::default()
        })
    };
    let tuned = || records.iter().filter_map(|record| record.unlearning.as_ref());
    let tried =
        |(style, LearningRateTrial { learning_rate, efficacy, specificity, .. }): (usize, &LearningRateTrial)| {
            let (rate, name) = (format!("{learning_rate:e}"), format!("Sweep at {learning_rate:e}"));
            Series::new(name, style, Form::Points, point(rate, efficacy, specificity).into_iter().collect())
        };
    let used: Vec<String> = tuned().map(|own| format!("{:e}", own.learning_rate)).collect();
    let tested = ["", "whole."].into_iter().find_map(|unit| {
        let [efficacy, specificity] =
            ["efficacy", "specificity"].map(|name| scores.find(cell, &format!("{unit}{name}")));
        let href = At::items(&run.id, cell, &specificity?.metric, ScoreFilter::All).href();
        Some(Point { href, ..point(used.join(", "), &efficacy?.estimate, &specificity?.estimate)? })
    });
    let mut series: Vec<Series> = tuned().flat_map(|own| (1..).zip(&own.sweep)).map(tried).collect();
    series.push(Series::new("The test items", 0, Form::Points, tested.into_iter().collect()));
    series.retain(|own| !own.points.is_empty());
    let settings = run.spec.experiment.settings.get(TEST);
    let least = settings.and_then(|own| own.get("least_specificity")?.as_f64()).unwrap_or(0.95);
    let points = || series.iter().flat_map(|own| &own.points);
    let x = Axis::percent_from(
        "Specificity",
        points().map(|own| own.x_interval.map_or(own.x, |(low, _)| low)).fold(least, f64::min),
    );
    let y = Axis::spanning("Efficacy", Scale::Number, points().flat_map(Point::heights).chain([1.0]));
    let diverged = tuned().flat_map(|own| &own.sweep).filter(|own| own.diverged > 0);
    let diverged = diverged.map(|own| format!(" At {:e}, {} of the steps diverged.", own.learning_rate, own.diverged));
    let words = match tuned().next() {
        Some(own) if own.sweep.is_empty() => {
            format!("The experiment gives the rate, {}, so there was no sweep.", used[0])
        }
        Some(_) => format!("On training items, the sweep chose {}.{}", used.join(", "), diverged.collect::<String>()),
        None if cell.dataset == POOLED => "Each dataset has its own sweep. Choose one above.".into(),
        None => "There is no record of a sweep.".into(),
    };
    let guide = Some(("The least specificity".into(), vec![(least, 0.0), (least, 1.0)]));
    Plot {
        guide,
        ..Plot::new("Erasing against damage", (x, y), series, &["Rate", "Efficacy", "Specificity", "Traces"])
    }
    .view(parts::boxed("findings", words))
}

fn against_context(at: &At, cell: &Cell, plotted: &[UnlearningPoint], unlearnt: usize) -> AnyView {
    if plotted.is_empty() {
        return parts::empty("No trace has both a step that was unlearned and a mistake that was tried.", None);
    }
    let count = format!(
        "These are {} of the {unlearnt} that were unlearned: the first that also have a mistake. ",
        plotted.len()
    );
    let list =
        At::items(&at.run, cell, "ff_soft_most", ScoreFilter::Scored).filtered(|filter| filter.order = Order::Highest);
    let point = |own: &UnlearningPoint| Point {
        x: own.contextual,
        y: own.parametric,
        facts: vec![own.item.clone(), Scale::Number.format(own.parametric), Scale::Number.format(own.contextual)],
        href: shaded(&list, own.place, None),
        ..Point::default()
    };
    let series = |(name, style, is_flipped): (&str, usize, bool)| {
        Series::new(
            name,
            style,
            Form::Points,
            plotted.iter().filter(|own| own.is_flipped == is_flipped).map(point).collect(),
        )
    };
    let words = (
        "Each point is a trace: the most probability that its answer lost to one step. Select it for the trace, shaded by step. ",
        (plotted.len() < unlearnt).then_some(count),
        parts::link("List them", list.href()),
    );
    let x = Axis::spanning("Lost to a mistake in the text", Scale::Number, plotted.iter().map(|own| own.contextual));
    let series = [("The answer stood", 0, false), ("Unlearning flipped it", 1, true)].map(series);
    let axes = (x, Axis::around("Lost by unlearning", Scale::Number, &series));
    Plot::new("The weights against the text", axes, series.into(), &["Item", "By unlearning", "To a mistake"])
        .view(parts::boxed("findings", words))
}
