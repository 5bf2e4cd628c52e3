//! The Series page: one score across an ordered list of models, such as checkpoints, and one item's trace from each of
//! them.

use crate::{
    components::{
        answers,
        chart::{Axis, Form, Plot, PlotView, Point, Series, dodge_offset},
        choices::{self, Choice},
        html, score, sides, stepper, table,
    },
    route::{Route, RunRoute, Tab},
};
use domain::{
    api::views::ScoreFilter,
    experiment::catalogue::{MetricInfo, MetricRole},
    results::{
        comparison::{Against, SeriesPoint, SeriesQuery, SeriesView},
        warning::warning_summary,
    },
};
use leptos::prelude::*;

pub fn page(data: &SeriesView) -> AnyView {
    let SeriesView { along: query, metrics, datasets, conditions, unlike: config_diff, .. } = data;
    let Some(info) = metrics.iter().find(|info| info.name == query.metric).filter(|_| !datasets.is_empty()) else {
        return (
            view! { <h1>"Series"</h1> },
            html::empty_state("These runs have no results yet.", Some(("See all runs", "/".into()))),
        )
            .into_any();
    };
    let choice = |label: String, field: fn(&mut SeriesQuery) -> &mut String, name: &String| {
        let mut changed = query.clone();
        *field(&mut changed) = name.clone();
        Choice::new(label, Route::Series(changed.clone()).href(), changed == *query)
    };
    let scores = |is_main: bool| {
        let listed = metrics.iter().filter(|other| (other.role != MetricRole::Detail || *other == info) == is_main);
        listed.map(|other| choice(other.full_title(), |query| &mut query.metric, &other.name)).collect()
    };
    let (names, axes) = (data.point_names(), data.axes());
    let axis = |&axis: &Against| {
        let href = Route::Series(SeriesQuery { against: axis.name().into(), ..query.clone() }).href();
        Choice::new(axis_title(axis), href, axis == data.against())
    };
    let config_diff = (!config_diff.is_empty()).then(|| {
        html::div(
            "warning",
            format!(
                "These runs differ in more than their models: {}. Compare two of them to see how.",
                config_diff.join(", ")
            ),
        )
    });
    view! {
        <h1>"Series"</h1>
        <div class="filters">
            {choices::collapsible_pills(
                "Dataset",
                datasets.iter().map(|name| choice(name.clone(), |query| &mut query.dataset, name)).collect(),
            )}
            {choices::collapsible_pills(
                "Condition",
                conditions.iter().map(|name| choice(name.clone(), |query| &mut query.condition, name)).collect(),
            )}
            {choices::collapsible_pills("Score", scores(true))}
            {(axes.len() > 1).then(|| choices::pills("Against", axes.iter().map(axis).collect()))}
            {html::div("folding", html::details("Other scores", choices::pills("Other scores", scores(false))))}
        </div>
        {config_diff}
        {score::meaning(info)}
        <div class="panels">{chart(data, &names, info)}{order(data, &names, info)}</div>
        {item_across_models(data, &names, info)}
    }
    .into_any()
}

fn axis_title(axis: Against) -> &'static str {
    match axis {
        Against::Order => "Their order",
        Against::Length => "Tokens in a reply",
        Against::JudgeSize => "The judge's size",
    }
}

fn chart(data @ SeriesView { stops, views, .. }: &SeriesView, names: &[String], info: &MetricInfo) -> AnyView {
    let against = data.against();
    let place = |(index, SeriesPoint { settings, .. }): (usize, &SeriesPoint)| match against {
        Against::Order => index as f64,
        Against::Length => settings.tokens.unwrap_or_default(),
        Against::JudgeSize => settings.judge_parameters.unwrap_or(1.0).log10(),
    };
    let places = Vec::from_iter(stops.iter().enumerate().map(place));
    let (low, high) = places.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| (low.min(x), high.max(x)));
    let line = |(style, view): (usize, &MetricInfo)| {
        // On a numeric axis, a point's place is data, which the chart's CSV gives.
        let shift = if against == Against::Order { dodge_offset(style, views.len()) } else { 0.0 };
        let mut points: Vec<Point> = Vec::new();
        for ((stop, name), &x) in stops.iter().zip(names).zip(&places) {
            let Some(row) = &stop.by_view[style] else { continue };
            let href = RunRoute::items(&stop.run, &row.cell, &view.name, ScoreFilter::All).href();
            let Some(point) = Point::of(&row.estimate, view.scale, x + shift, name, href) else { continue };
            points.insert(points.partition_point(|other| other.x <= point.x), point);
        }
        let name = view.variant.clone().filter(|_| views.len() > 1).unwrap_or_else(|| view.full_title());
        Series::new(name, style, Form::JoinedPoints, points)
    };
    let series = Vec::from_iter(views.iter().enumerate().map(line));
    let x = match against {
        Against::Length => Axis::count("Mean tokens in a reply", (1.1 * high).ceil() as usize),
        Against::JudgeSize => Axis::parameters("The judge's parameters", low, high),
        // Numeric names, such as training steps, are kept even if they do not all fit, because a reader can infer the
        // ones that the axis leaves out.
        Against::Order if Axis::has_room(names) || names.iter().skip(1).all(|name| name.parse::<f64>().is_ok()) => {
            Axis::named("Model", names)
        }
        Against::Order => {
            let numbers = Vec::from_iter((1..=names.len()).map(|number| number.to_string()));
            Axis::named("Model, by its place in the order", &numbers)
        }
    };
    let title = if against == Against::Order {
        "Along the models".into()
    } else {
        format!("Against {}", axis_title(against).to_lowercase())
    };
    let axes = (x, Axis::around(&info.title, info.scale, &series));
    Plot::new(title, axes, series, &["Model", &info.title, "Traces"]).view(())
}

fn order(
    SeriesView { along: query, stops: checkpoints, .. }: &SeriesView,
    names: &[String],
    info: &MetricInfo,
) -> AnyView {
    let row = |(position, (checkpoint, name)): (usize, (&SeriesPoint, &String))| {
        let earlier = position.checked_sub(1).map(|before| {
            let mut order: Vec<String> = checkpoints.iter().map(|checkpoint| checkpoint.index.to_string()).collect();
            order.swap(before, position);
            Choice::new(
                "Move earlier",
                Route::Series(SeriesQuery { order: order.join(","), ..query.clone() }).href(),
                false,
            )
            .view()
        });
        let model = (
            format!("{}. ", position + 1),
            html::link(name, RunRoute::new(&checkpoint.run, Tab::Scores).href()),
            html::span("line facts", checkpoint.adapter.as_ref().unwrap_or(&checkpoint.model)),
        );
        let figure = checkpoint.score.as_ref().map_or_else(
            || html::span("quiet", "Not measured"),
            |metric| score::figure(&checkpoint.run, metric, info.scale),
        );
        vec![
            model.into_any(),
            (figure, warning_summary(checkpoint.warnings.iter()).map(|text| html::span("care", text))).into_any(),
            earlier.into_any(),
        ]
    };
    let rows = checkpoints.iter().zip(names).enumerate().map(row).collect();
    html::div("card flush", table::table("The models", table::texts(["Model", &info.title, "Order"]), rows))
}

fn item_across_models(
    SeriesView { along: query, stops: checkpoints, items, .. }: &SeriesView,
    names: &[String],
    info: &MetricInfo,
) -> AnyView {
    let Some((_, first)) = checkpoints.iter().find_map(|checkpoint| checkpoint.trace.as_ref()) else {
        return html::empty_state(
            "These models have no item in common. Run them on the same dataset, with the same seed.",
            None,
        );
    };
    let card = |(checkpoint, name): (&SeriesPoint, &String)| {
        let (trace_id, trace) = checkpoint.trace.as_ref()?;
        let (score, excluded) = (trace.scores.values.get(&info.name).copied(), trace.scores.excluded.get(&info.name));
        let score_line = info.inputs.is_empty().then(|| {
            view! {
                <p class="facts">
                    {info.title.clone()}
                    ": "
                    {score::trace_value(info.scale, score, excluded.map(String::as_str))}
                </p>
            }
        });
        let replies = trace.scored_replies(info.per_trace());
        let status = replies.first().map(|scored| answers::status(scored.reply.reasoning.status));
        Some(view! {
            <div class="card side">
                <h3>{html::link(name, RunRoute::new(&checkpoint.run, Tab::Trace(*trace_id)).href())}" "{status}</h3>
                {score_line}
                {replies.iter().map(|scored| sides::scored_reply(scored, &trace.options)).collect_view()}
            </div>
        })
    };
    let href = |number: usize| Route::Series(SeriesQuery { item: number - 1, ..query.clone() }).href();
    view! {
        <section class="stage">
            <div class="toolbar">
                <h2>"One item across all"</h2>
                {stepper::numbered("Items", query.item + 1, *items, href)}
            </div>
            {html::div("card stack", answers::question(first))}
            <div class="panels">{checkpoints.iter().zip(names).filter_map(card).collect_view()}</div>
        </section>
    }
    .into_any()
}
