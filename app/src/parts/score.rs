//! A score with all that is needed to judge it: its meaning, interval, n, exclusions and warnings.

use super::{folded, link};
use crate::route::At;
use domain::{
    api::views::ScoreFilter,
    experiment::{
        Cell,
        catalogue::{MetricInfo, Scale},
    },
    results::{
        report::{Difference, Estimate, MetricRow, Scores, Verdict},
        run::Run,
        warning::warning_summary,
    },
};
use leptos::prelude::*;

pub fn meaning(info: &MetricInfo) -> AnyView {
    view! {
        <div class="meaning">
            <strong>{info.full_title()}</strong>
            <p>{info.meaning.clone()}</p>
            {folded("Formula", view! { <p><code>{info.name.clone()}</code>": "{info.formula.clone()}</p> })}
        </div>
    }
    .into_any()
}

/// The value leads to its items, and so does the count of those left out.
pub fn figure(run: &str, metric: &MetricRow, scale: Scale) -> AnyView {
    let href = |show| {
        At::items(run, &metric.cell, metric.base(), show)
            .filtered(|filter| filter.group = metric.group.clone().unwrap_or_default())
            .href()
    };
    figure_to(href, metric, scale)
}

pub fn figure_to(href: impl Fn(ScoreFilter) -> String, metric: &MetricRow, scale: Scale) -> AnyView {
    let estimate = &metric.estimate;
    let excluded = (metric.excluded > 0).then(|| {
        let reasons: Vec<String> = metric.exclusions.iter().map(|(why, count)| format!("{count}: {why}")).collect();
        view! { ", "<a href=href(ScoreFilter::Excluded) title=reasons.join("\n")>{format!("{} excluded", metric.excluded)}</a> }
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

/// A line under a chart. A change whose interval holds zero is said to be none.
pub fn finding(info: &MetricInfo, estimate: &Estimate, href: String) -> AnyView {
    let is_change = info.scale == Scale::Change || info.name.ends_with("excess");
    let remark = match estimate.interval_text(info.scale) {
        Some(text) if is_change && estimate.holds_zero() => format!("No detectable effect ({text})"),
        Some(text) => text,
        None if estimate.n == 0 => "No trace has it".into(),
        None => estimate.reason.clone().unwrap_or_default(),
    };
    let value = link(estimate.value_text(info.scale), href);
    view! { <dt title=info.meaning.clone()>{info.title.clone()}</dt><dd>{value}</dd><dd class="quiet" title=estimate.reason.clone()>{remark}</dd> }.into_any()
}

pub fn findings(lines: Vec<AnyView>) -> AnyView {
    findings_of(None, lines)
}

pub fn findings_of(name: Option<String>, lines: Vec<AnyView>) -> AnyView {
    let name = name.map(|name| view! { <strong>{name}</strong> });
    (!lines.is_empty()).then(|| view! { <div class="findings">{name}<dl>{lines}</dl></div> }).into_any()
}

pub fn verdict(difference: &Difference, scale: Scale) -> AnyView {
    let is_clear = matches!(difference.verdict, Verdict::Higher | Verdict::Lower);
    view! {
        <span class="verdict" class:clear=is_clear>
            <strong>{difference.verdict.words()}</strong>
            " "
            <span>{difference.text(scale)}</span>
        </span>
    }
    .into_any()
}

/// The warnings about the chosen cells.
pub fn warnings(run: &Run, scores: &Scores, chosen: impl Fn(&Cell) -> bool) -> Vec<AnyView> {
    let groups = scores.warnings_by_message().into_iter().filter_map(|(message, warnings)| {
        let cases = warnings.into_iter().filter(|warning| chosen(&warning.cell)).map(|warning| {
            let items = At::items(&run.id, &warning.cell, "", ScoreFilter::All).href();
            let name = link(run.spec.experiment.describe(&warning.cell), items);
            view! { <li>{name}{format!(": {}", warning.evidence)}</li> }
        });
        let cases: Vec<_> = cases.collect();
        (!cases.is_empty())
            .then(|| view! { <div class="warning"><p>{message.to_string()}</p><ul>{cases}</ul></div> }.into_any())
    });
    groups.collect()
}

/// The same in little room: their names are always in sight, and the rest is a click away.
pub fn warnings_folded(run: &Run, scores: &Scores, chosen: impl Fn(&Cell) -> bool) -> AnyView {
    let summary = warning_summary(scores.warnings.iter().filter(|warning| chosen(&warning.cell)));
    summary.map(|summary| super::boxed("cautions", folded(summary, warnings(run, scores, chosen)))).into_any()
}

/// Those about one cell. A pooled cell has none from a dataset that `test` was not run on.
pub fn warnings_of_test(run: &Run, scores: &Scores, shown: &Cell, test: &str) -> AnyView {
    let datasets = scores.datasets(test);
    warnings_folded(run, scores, |cell| cell.is_within(shown) && (cell == shown || datasets.contains(&cell.dataset)))
}

/// What stands in for a tab's content before there are scores.
pub fn none_yet(run: &Run) -> AnyView {
    super::empty(
        match run.status.is_active() {
            true => "Results appear here as soon as the first traces are measured.",
            false => "This run stopped before any trace was measured. Resume it to get results.",
        },
        None,
    )
}
