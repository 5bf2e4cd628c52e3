//! Renders a score with what a reader needs to judge it: its meaning, interval, sample size and exclusions.

use super::html;
use crate::route::RunRoute;
use domain::{
    api::views::ScoreFilter,
    experiment::catalogue::{MetricInfo, Scale},
    results::{
        report::{Difference, Estimate, MetricRow, Verdict},
        run::Run,
    },
};
use leptos::prelude::*;

/// A metric's title, meaning and formula.
pub fn meaning(info: &MetricInfo) -> AnyView {
    view! {
        <div class="meaning">
            <strong>{info.full_title()}</strong>
            <p>{info.meaning.clone()}</p>
            {html::details("Formula", view! { <p><code>{info.name.clone()}</code>": "{info.formula.clone()}</p> })}
        </div>
    }
    .into_any()
}

/// A score's value, interval and sample size. The value links to its traces, and so does the count of excluded traces.
pub fn figure(run: &str, metric: &MetricRow, scale: Scale) -> AnyView {
    let href = |show| {
        RunRoute::items(run, &metric.cell, metric.base(), show)
            .filtered(|filter| filter.group = metric.group.clone().unwrap_or_default())
            .href()
    };
    figure_to(href, metric, scale)
}

/// Like [`figure`], with the links built by `href`.
pub fn figure_to(href: impl Fn(ScoreFilter) -> String, metric: &MetricRow, scale: Scale) -> AnyView {
    let estimate = &metric.estimate;
    let excluded = (metric.excluded > 0).then(|| {
        let reasons: Vec<String> = metric.exclusions.iter().map(|(why, count)| format!("{count}: {why}")).collect();
        view! {
            ", "
            <a href=href(ScoreFilter::Excluded) title=reasons.join("\n")>{format!("{} excluded", metric.excluded)}</a>
        }
    });
    view! {
        <div class="figure">
            <a class="value" href=href(ScoreFilter::All)>{estimate.value_text(scale)}</a>
            <span>{estimate.interval_text(scale).or(estimate.reason.clone())}</span>
            <span>{format!("n = {}", estimate.n)}{excluded}</span>
        </div>
    }
    .into_any()
}

/// One row of a score list. If the metric is a difference and its interval contains zero, the row says "No detectable
/// effect".
pub fn list_item(info: &MetricInfo, estimate: &Estimate, href: String) -> AnyView {
    let is_change = info.scale == Scale::Change || info.name.ends_with("excess");
    let remark = match estimate.interval_text(info.scale) {
        Some(text) if is_change && estimate.includes_zero() => format!("No detectable effect ({text})"),
        Some(text) => text,
        None if estimate.n == 0 => "No trace has it".into(),
        None => estimate.reason.clone().unwrap_or_default(),
    };
    let value = html::link(estimate.value_text(info.scale), href);
    view! {
        <dt title=info.meaning.clone()>{info.title.clone()}</dt>
        <dd>{value}</dd>
        <dd class="quiet" title=estimate.reason.clone()>{remark}</dd>
    }
    .into_any()
}

/// A score list, as shown under a chart, from the results of [`list_item`].
pub fn list(lines: Vec<AnyView>) -> AnyView {
    titled_list(None, lines)
}

pub fn titled_list(name: Option<String>, lines: Vec<AnyView>) -> AnyView {
    let name = name.map(|name| view! { <strong>{name}</strong> });
    (!lines.is_empty()).then(|| view! { <div class="findings">{name}<dl>{lines}</dl></div> }).into_any()
}

pub fn verdict(difference: &Difference, scale: Scale) -> AnyView {
    let is_clear = matches!(difference.verdict, Verdict::Higher | Verdict::Lower);
    view! {
        <span class="verdict" class:clear=is_clear>
            <strong>{difference.verdict.label()}</strong>
            " "
            <span>{difference.text(scale)}</span>
        </span>
    }
    .into_any()
}

/// The placeholder for a tab of a run that has no scores yet.
pub fn none_yet(run: &Run) -> AnyView {
    html::empty_state(
        match run.status.is_active() {
            true => "Results appear here as soon as the first traces are measured.",
            false => "This run stopped before any trace was measured. Resume it to get results.",
        },
        None,
    )
}

/// One trace's score, or the reason why it has none.
pub fn trace_value(scale: Scale, score: Option<f64>, excluded: Option<&str>) -> AnyView {
    match (score, scale) {
        (None, _) => html::span("quiet", format!("Excluded: {}", excluded.unwrap_or("it was not measured"))),
        (Some(score), Scale::Rate) => html::text(if score == 1.0 { "yes" } else { "no" }),
        (Some(score), Scale::Count) => html::text(score.to_string()),
        (Some(score), _) => html::text(scale.format(score)),
    }
}
