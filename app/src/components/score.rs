//! Renders a score with what a reader needs to judge it: its meaning, interval, sample size and exclusions.

use super::{html, table};
use crate::route::RunRoute;
use domain::{
    api::views::ScoreFilter,
    experiment::catalogue::{MetricInfo, Scale},
    humanize::as_sentence,
    results::{
        report::{Difference, Estimate, MetricRow, Verdict},
        run::Run,
    },
};
use leptos::prelude::*;

/// A metric's title, which way is good, its meaning and its formula.
pub fn meaning(info: &MetricInfo) -> AnyView {
    view! {
        <div class="meaning">
            <strong>{info.full_title()}</strong>
            {info.good_direction().map(|better| html::span("direction", better.phrase()))}
            <p>{info.meaning.clone()}</p>
            {html::details("Formula", view! { <p><code>{info.name.clone()}</code>": "{info.formula.clone()}</p> })}
        </div>
    }
    .into_any()
}

/// A score's value and interval. The value links to its traces. The interval opens to show how many traces were scored,
/// and why any were excluded.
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
        let reasons = metric.exclusions.iter().map(|(why, count)| html::span("line", format!("{count}: {why}")));
        (", ", html::link(format!("{} excluded", metric.excluded), href(ScoreFilter::Excluded)), reasons.collect_view())
    });
    let reason = estimate.reason.as_ref().map(|reason| html::span("line", as_sentence(reason)));
    let interval = estimate.interval_text(scale).unwrap_or("no interval".into());
    view! {
        <div class="figure" data-cells=csv_cells(estimate, Some(metric.excluded))>
            {html::anchor("value", estimate.value_text(scale), href(ScoreFilter::All))}
            {html::details(interval, (reason, format!("n = {}", estimate.n), excluded))}
        </div>
    }
    .into_any()
}

/// A value with its interval as one line of text, for a table's cell.
pub fn inline(estimate: &Estimate, scale: Scale) -> AnyView {
    view! { <span data-cells=csv_cells(estimate, None)>{estimate.text_with_interval(scale)}</span> }.into_any()
}

/// The numbers of a score, for a table's CSV file.
pub fn csv_cells(Estimate { value, low, high, n, .. }: &Estimate, excluded: Option<usize>) -> String {
    let [value, low, high] = [value, low, high].map(|number| number.map(|number| number.to_string()));
    let [n, excluded] = [Some(*n), excluded].map(|count| count.map(|count| count.to_string()));
    table::csv_cells(&[("value", value), ("low", low), ("high", high), ("n", n), ("excluded", excluded)])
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
        <dt title=info.meaning.clone()>{info.title.clone()}{info.term.as_ref().map(|term| format!(" ({term})"))}</dt>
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
    (!lines.is_empty()).then(|| view! { <div class="score-list">{name}<dl>{lines}</dl></div> }).into_any()
}

/// Whether a score got better or worse, with the change and its interval. It opens to show the sample size and p-value.
pub fn verdict(difference: &Difference, info: &MetricInfo) -> AnyView {
    let class = match difference.is_better(info) {
        Some(true) => "verdict better",
        Some(false) => "verdict worse",
        None if matches!(difference.verdict, Verdict::Higher | Verdict::Lower) => "verdict clear",
        None => "verdict",
    };
    let (Estimate { value, low, high, n, .. }, label) = (&difference.estimate, difference.verdict_text(info));
    let [value, low, high, p] = [value, low, high, &difference.p].map(|number| number.map(|number| number.to_string()));
    let cells = [
        ("change", value),
        ("change low", low),
        ("change high", high),
        ("p", p),
        ("pairs", Some(n.to_string())),
        ("verdict", Some(label.into())),
    ];
    view! {
        <div class=class data-cells=table::csv_cells(&cells)>
            <strong>{label}</strong>
            {html::details(difference.change_text(info.scale).unwrap_or("undefined".into()), difference.text(info.scale))}
        </div>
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
