//! The Series page: one score across an ordered list of models, such as checkpoints, and one item's trace from each of
//! them.

use crate::{
    components::{
        answers,
        chart::{Axis, Form, Plot, PlotView, Point, Series},
        choices::{self, Choice},
        html, score, sides, stepper, table,
    },
    route::{Route, RunRoute, Tab},
};
use domain::{
    api::views::ScoreFilter,
    experiment::catalogue::{MetricInfo, MetricRole},
    results::{
        comparison::{SeriesPoint, SeriesQuery, SeriesView},
        warning::warning_summary,
    },
};
use leptos::prelude::*;
use std::collections::BTreeSet;

/// The name of the model itself, in a series of its adapters or checkpoints.
const BASE: &str = "base";

pub fn page(data: &SeriesView) -> AnyView {
    let SeriesView { along: query, metrics, datasets, conditions, stops: checkpoints, unlike: config_diff, .. } = data;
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
    let names = point_names(checkpoints);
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
            {html::div("folding", html::details("Other scores", choices::pills("Other scores", scores(false))))}
        </div>
        {config_diff}
        {score::meaning(info)}
        <div class="panels">{chart(checkpoints, &names, info)}{order(data, &names, info)}</div>
        {item_across_models(data, &names, info)}
    }
    .into_any()
}

/// A short name for each point: its model's, or in a series of adapters, its adapter's.
fn point_names(points: &[SeriesPoint]) -> Vec<String> {
    let is_of_adapters = points.iter().any(|point| point.adapter.is_some());
    let name = |point: &SeriesPoint| match is_of_adapters {
        true => point.adapter.clone().unwrap_or(BASE.into()),
        false => point.model.clone(),
    };
    let names = Vec::from_iter(points.iter().map(name));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    training_steps(&names).unwrap_or_else(|| short_names(&names))
}

/// If the models are one model and then checkpoints such as `out/checkpoint-100`, names the checkpoints by their steps.
fn training_steps(models: &[&str]) -> Option<Vec<String>> {
    let step = |model: &&str| Some(model.rsplit_once("checkpoint-")?.1.parse::<u64>().ok()?.to_string());
    let (first, later) = models.split_first()?;
    let steps: Vec<String> = later.iter().map(step).collect::<Option<_>>()?;
    let are_distinct = BTreeSet::from_iter(&steps).len() == steps.len();
    (step(first).is_none() && !steps.is_empty() && are_distinct).then(|| [vec![BASE.into()], steps].concat())
}

/// Shortens the models' names by removing the words that all of them begin or end with.
fn short_names(models: &[&str]) -> Vec<String> {
    let is_break = |c: char| matches!(c, '/' | '-' | '_' | ':');
    let words: Vec<Vec<&str>> = models.iter().map(|model| model.split_inclusive(is_break).collect()).collect();
    let fewest = words.iter().map(Vec::len).min().unwrap_or(0).saturating_sub(1);
    let start = (0..fewest).take_while(|&index| words.iter().all(|parts| parts[index] == words[0][index])).count();
    let is_shared =
        |&back: &usize| words.iter().all(|parts| parts[parts.len() - back] == words[0][words[0].len() - back]);
    let end = (1..=fewest - start).take_while(is_shared).count();
    let short =
        words.iter().map(|parts| parts[start..parts.len() - end].concat().trim_end_matches(is_break).to_string());
    if models.iter().all(|model| *model == models[0]) {
        (1..=models.len()).map(|number| format!("Run {number}")).collect()
    } else {
        short.collect()
    }
}

fn chart(checkpoints: &[SeriesPoint], names: &[String], info: &MetricInfo) -> AnyView {
    let point = |(x, (checkpoint, name)): (usize, (&SeriesPoint, &String))| {
        let metric = checkpoint.score.as_ref()?;
        let href = RunRoute::items(&checkpoint.run, &metric.cell, &info.name, ScoreFilter::All).href();
        Point::of(&metric.estimate, info.scale, x as f64, name, href)
    };
    let points = checkpoints.iter().zip(names).enumerate().filter_map(point).collect();
    let series = vec![Series::new(info.full_title(), 0, Form::JoinedPoints, points)];
    // If the names do not all fit on the axis, the models are numbered instead. Numeric names, such as training steps,
    // are kept, because a reader can infer the ones that the axis leaves out.
    let x = match Axis::has_room(names) || names.iter().skip(1).all(|name| name.parse::<f64>().is_ok()) {
        true => Axis::named("Model", names),
        false => Axis::named(
            "Model, by its place in the order",
            &Vec::from_iter((1..=names.len()).map(|number| number.to_string())),
        ),
    };
    let axes = (x, Axis::around(&info.title, info.scale, &series));
    Plot::new("Along the models", axes, series, &["Model", &info.title, "Traces"]).view(())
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

#[cfg(test)]
mod tests {
    #[test]
    fn models_are_named_by_what_tells_them_apart() {
        let check = |models: &[&str], expected: &[&str]| assert_eq!(super::short_names(models), expected);
        check(&["./out/checkpoint-100", "./out/checkpoint-1000"], &["100", "1000"]);
        check(&["lab/Small-135M-Instruct", "lab/Small-1.7B-Instruct"], &["135M", "1.7B"]);
        check(&["base", "base-tuned", "x/base"], &["base", "base-tuned", "x/base"]);
        check(&["control:faithful", "control:post-hoc"], &["faithful", "post-hoc"]);
        check(&["a/m", "a/m"], &["Run 1", "Run 2"]);
    }
}
