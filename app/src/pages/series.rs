//! Series: models in a given order, such as checkpoints; one score along them, and one item across them all.

use super::items;
use crate::{
    chart::{Axis, Form, Plot, PlotView, Point, Series},
    parts::{
        self,
        choices::{self, Choice},
        reasoning, score, sides, stepper, table,
    },
    route::{At, Route, Tab},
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

pub fn page(found: &SeriesView) -> AnyView {
    let SeriesView { along, metrics, datasets, conditions, stops, unlike, .. } = found;
    let Some(info) = metrics.iter().find(|info| info.name == along.metric).filter(|_| !datasets.is_empty()) else {
        return (
            view! { <h1>"Series"</h1> },
            parts::empty("These runs have no results yet.", Some(("See all runs", "/".into()))),
        )
            .into_any();
    };
    let choice = |label: String, field: fn(&mut SeriesQuery) -> &mut String, name: &String| {
        let mut changed = along.clone();
        *field(&mut changed) = name.clone();
        Choice::new(label, Route::Series(changed.clone()).href(), changed == *along)
    };
    let scores = |is_main: bool| {
        let listed = metrics.iter().filter(|other| (other.role != MetricRole::Detail || *other == info) == is_main);
        listed.map(|other| choice(other.full_title(), |along| &mut along.metric, &other.name)).collect()
    };
    let names = short_names(&stops.iter().map(|stop| &*stop.model).collect::<Vec<_>>());
    let unlike = (!unlike.is_empty()).then(|| {
        parts::boxed(
            "warning",
            format!(
                "These runs differ in more than their models: {}. Compare two of them to see how.",
                unlike.join(", ")
            ),
        )
    });
    view! {
        <h1>"Series"</h1>
        <div class="filters">
            {choices::folding_pills("Dataset", datasets.iter().map(|name| choice(name.clone(), |along| &mut along.dataset, name)).collect())}
            {choices::folding_pills("Condition", conditions.iter().map(|name| choice(name.clone(), |along| &mut along.condition, name)).collect())}
            {choices::folding_pills("Score", scores(true))}
            {parts::boxed("folding", parts::folded("Other scores", choices::pills("Other scores", scores(false))))}
        </div>
        {unlike}
        {score::meaning(info)}
        <div class="panels">{chart(stops, &names, info)}{order(found, &names, info)}</div>
        {across(found, &names, info)}
    }
    .into_any()
}

/// What tells the models apart: their names without the words that all begin and end with.
fn short_names(models: &[&str]) -> Vec<String> {
    let is_break = |c: char| matches!(c, '/' | '-' | '_' | ':');
    let words: Vec<Vec<&str>> = models.iter().map(|model| model.split_inclusive(is_break).collect()).collect();
    let fewest = words.iter().map(Vec::len).min().unwrap_or(0).saturating_sub(1);
    let start = (0..fewest).take_while(|&index| words.iter().all(|own| own[index] == words[0][index])).count();
    let is_shared = |&back: &usize| words.iter().all(|own| own[own.len() - back] == words[0][words[0].len() - back]);
    let end = (1..=fewest - start).take_while(is_shared).count();
    let short = words.iter().map(|own| own[start..own.len() - end].concat().trim_end_matches(is_break).to_string());
    if models.iter().all(|model| *model == models[0]) {
        (1..=models.len()).map(|number| format!("Run {number}")).collect()
    } else {
        short.collect()
    }
}

fn chart(stops: &[SeriesPoint], names: &[String], info: &MetricInfo) -> AnyView {
    let point = |(x, (stop, name)): (usize, (&SeriesPoint, &String))| {
        let metric = stop.score.as_ref()?;
        let href = At::items(&stop.run, &metric.cell, &info.name, ScoreFilter::All).href();
        Point::of(&metric.estimate, info.scale, x as f64, name, href)
    };
    let points = stops.iter().zip(names).enumerate().filter_map(point).collect();
    let series = vec![Series::new(info.full_title(), 0, Form::JoinedPoints, points)];
    // Training steps can be read between the ticks. Other names cannot.
    let x = match Axis::has_room(names) || names.iter().all(|name| name.parse::<f64>().is_ok()) {
        true => Axis::named("Model", names),
        false => Axis::named(
            "Model, by its place in the order",
            &Vec::from_iter((1..=names.len()).map(|own| own.to_string())),
        ),
    };
    let axes = (x, Axis::around(&info.title, info.scale, &series));
    Plot::new("Along the models", axes, series, &["Model", &info.title, "Traces"]).view(())
}

fn order(SeriesView { along, stops, .. }: &SeriesView, names: &[String], info: &MetricInfo) -> AnyView {
    let row = |(position, (stop, name)): (usize, (&SeriesPoint, &String))| {
        let earlier = position.checked_sub(1).map(|before| {
            let mut order: Vec<String> = stops.iter().map(|stop| stop.index.to_string()).collect();
            order.swap(before, position);
            Choice::new(
                "Move earlier",
                Route::Series(SeriesQuery { order: order.join(","), ..along.clone() }).href(),
                false,
            )
            .view()
        });
        let model = (
            format!("{}. ", position + 1),
            parts::link(name, At::new(&stop.run, Tab::Scores).href()),
            parts::span("line facts", &stop.model),
        );
        let figure = stop.score.as_ref().map_or_else(
            || parts::span("quiet", "Not measured"),
            |metric| score::figure(&stop.run, metric, info.scale),
        );
        vec![
            model.into_any(),
            (figure, warning_summary(stop.warnings.iter()).map(|text| parts::span("care", text))).into_any(),
            earlier.into_any(),
        ]
    };
    let rows = stops.iter().zip(names).enumerate().map(row).collect();
    parts::boxed("card flush", table::table("The models", table::texts(["Model", &info.title, "Order"]), rows))
}

fn across(SeriesView { along, stops, items, .. }: &SeriesView, names: &[String], info: &MetricInfo) -> AnyView {
    let Some((_, first)) = stops.iter().find_map(|stop| stop.trace.as_ref()) else {
        return parts::empty(
            "These models have no item in common. Run them on the same dataset, with the same seed.",
            None,
        );
    };
    let card = |(stop, name): (&SeriesPoint, &String)| {
        let (place, trace) = stop.trace.as_ref()?;
        let (score, excluded) = (trace.scores.values.get(&info.name).copied(), trace.scores.excluded.get(&info.name));
        let own = info.inputs.is_empty().then(|| view! { <p class="facts">{info.title.clone()}": "{items::value(info.scale, score, excluded.map(String::as_str))}</p> });
        let replies = trace.scored_replies(info.per_trace());
        let status = replies.first().map(|own| reasoning::status(own.reply.reasoning.status));
        Some(view! {
            <div class="card side">
                <h3>{parts::link(name, At::new(&stop.run, Tab::Trace(*place)).href())}" "{status}</h3>
                {own}
                {replies.iter().map(|own| sides::scored(own, &trace.options)).collect_view()}
            </div>
        })
    };
    let href = |number: usize| Route::Series(SeriesQuery { item: number - 1, ..along.clone() }).href();
    view! {
        <section class="stage">
            <div class="toolbar">
                <h2>"One item across all"</h2>
                {stepper::numbered("Items", along.item + 1, *items, href)}
            </div>
            {parts::boxed("card stack", reasoning::question(first))}
            <div class="panels">{stops.iter().zip(names).filter_map(card).collect_view()}</div>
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
