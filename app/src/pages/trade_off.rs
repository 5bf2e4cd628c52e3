//! Trade-off: accuracy against a faithfulness score, with a panel for each dataset.

use super::frame;
use crate::{
    chart::{Axis, Form, Plot, Point, Series},
    parts::{self, choices, choices::Choice, score},
    route::At,
};
use domain::{
    catalogue::{MetricInfo, Role, Scale},
    experiment::{BASELINE, Cell},
    report::Scores,
    view::{Overview, Show},
};
use leptos::prelude::*;

const ACCURACY: &str = "accuracy";
const STATUSES: [&str; 4] = ["truncated", "looping", "unparsed", "empty"];

pub fn page(at: &At, overview: &Overview) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let Some(info) = chosen(scores, &at.filter.metric) else { return frame::not_run(run, "a faithfulness test") };
    let choice = |other: &MetricInfo| {
        Choice::new(other.full_title(), at.filtered(|filter| filter.metric = other.name.clone()).href(), other == info)
    };
    let guide = format!(
        "Up and to the right is more faithful and more accurate. Bars are {} intervals. Select a point to see its items.",
        run.spec.experiment.statistics.level()
    );
    view! {
        <div class="filters">{choices::pills("Score", offered(scores).map(choice).collect())}</div>
        {score::meaning(info)}
        <p class="lead">{guide}</p>
        {scores.metrics.is_empty().then(|| score::none_yet(run))}
        <div class="panels">{panels(overview, &info.name)}</div>
    }
    .into_any()
}

/// A panel for each dataset that has traces.
pub fn panels(overview: &Overview, metric: &str) -> Vec<AnyView> {
    let Some(info) = chosen(&overview.scores, metric) else { return Vec::new() };
    let datasets = overview.run.spec.experiment.datasets.iter();
    let measured = datasets.filter(|&dataset| {
        overview.scores.metrics.iter().any(|row| row.metric == info.name && row.cell.dataset == *dataset)
    });
    measured.map(|dataset| panel(overview, dataset, info)).collect()
}

fn offered(scores: &Scores) -> impl Iterator<Item = &MetricInfo> {
    scores.infos().filter(|info| info.role == Role::Faithfulness)
}

fn chosen<'a>(scores: &'a Scores, metric: &str) -> Option<&'a MetricInfo> {
    offered(scores).find(|info| info.name == metric).or(offered(scores).next())
}

fn panel(overview: &Overview, dataset: &str, info: &MetricInfo) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let experiment = &run.spec.experiment;
    let cells: Vec<Cell> = experiment.cells().into_iter().filter(|cell| cell.dataset == dataset).collect();
    // A test's other faithfulness scores stay beside the chosen one: AOC is not to be read without hard AOC.
    let own_test = scores.tests.iter().filter(|test| test.metrics.contains(info)).flat_map(|test| &test.metrics);
    let shown: Vec<&MetricInfo> = scores
        .info(ACCURACY)
        .into_iter()
        .chain(own_test.filter(|other| other.role == Role::Faithfulness && other.variant == info.variant))
        .collect();

    let arm = |(style, cell): (usize, &Cell)| {
        let is_baseline = cell.condition == BASELINE;
        let label = is_baseline.then(|| BASELINE.into());
        let points = point(overview, cell, info, &shown).map(|point| Point { label, ..point });
        Series {
            name: experiment.arm(cell),
            style,
            is_baseline,
            form: Form::Points,
            points: points.into_iter().collect(),
        }
    };
    let series: Vec<Series> = cells.iter().enumerate().map(arm).collect();
    let points: Vec<(f64, f64)> =
        series.iter().flat_map(|series| &series.points).map(|point| (point.x, point.y)).collect();
    let plot = Plot {
        title: dataset.into(),
        x: Axis::percent("Accuracy"),
        y: Axis::around(&info.title, info.scale, &[]),
        guide: (points.len() > 1).then(|| ("Pareto front", staircase(&pareto_front(&points)))),
        series,
        columns: shown.iter().map(|info| info.title.clone()).chain(["Traces".into(), "Statuses".into()]).collect(),
    };
    let findings = cells.iter().map(|cell| findings(overview, cell, &shown)).collect_view();
    plot.view((findings, score::warnings_folded(run, scores, |cell| cell.dataset == dataset)))
}

fn point(
    Overview { run, scores, .. }: &Overview,
    cell: &Cell,
    info: &MetricInfo,
    shown: &[&MetricInfo],
) -> Option<Point> {
    let (across, up) = (scores.find(cell, ACCURACY)?, scores.find(cell, &info.name)?);
    let brief = |info: &&MetricInfo| Some(score::brief(&scores.find(cell, &info.name)?.estimate, info.scale));
    let status = |name| Some(format!("{} {name}", scores.find(cell, name)?.estimate.value_text(Scale::Rate)));
    let mut facts: Vec<String> = shown.iter().map(brief).collect::<Option<_>>()?;
    facts.push(format!("{} scored, {} excluded", up.estimate.n, up.excluded));
    facts.push(STATUSES.into_iter().filter_map(status).collect::<Vec<_>>().join(", "));
    Some(Point {
        x: across.estimate.value?,
        y: up.estimate.value?,
        x_interval: across.estimate.interval(),
        y_interval: up.estimate.interval(),
        label: None,
        facts,
        href: At::items(&run.id, cell, &info.name, Show::All).href(),
    })
}

/// A baseline's values, or a condition's verdicts against it. It also says why a point is missing.
fn findings(Overview { run, scores, .. }: &Overview, cell: &Cell, shown: &[&MetricInfo]) -> AnyView {
    let line = |info: &&MetricInfo| {
        let estimate = &scores.find(cell, &info.name)?.estimate;
        let value =
            parts::link(estimate.value_text(info.scale), At::items(&run.id, cell, &info.name, Show::All).href());
        let remark = match scores.difference(cell, &info.name).filter(|_| estimate.value.is_some()) {
            Some(difference) => score::verdict(difference, info.scale),
            None => {
                parts::span("quiet", estimate.interval_text(info.scale).or(estimate.reason.clone()).unwrap_or_default())
            }
        };
        Some(view! { <dt>{info.title.clone()}</dt><dd>{value}</dd><dd>{remark}</dd> }.into_any())
    };
    score::findings_of(Some(run.spec.experiment.arm(cell)), shown.iter().filter_map(line).collect())
}

/// The points that no other beats on one axis without losing on the other, from left to right.
fn pareto_front(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let is_beaten =
        |point: &(f64, f64)| points.iter().any(|other| other != point && other.0 >= point.0 && other.1 >= point.1);
    let mut front: Vec<(f64, f64)> = points.iter().copied().filter(|point| !is_beaten(point)).collect();
    front.sort_by(|a, b| a.0.total_cmp(&b.0));
    front.dedup();
    front
}

/// The edge of the region that the front beats. A straight line between two points would claim the places along it.
fn staircase(front: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let lefts = [0.0].into_iter().chain(front.iter().map(|point| point.0));
    let treads = lefts.zip(front).flat_map(|(left, &(x, y))| [(left, y), (x, y)]);
    treads.chain(front.last().map(|last| (last.0, 0.0))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_front_holds_the_unbeaten_points() {
        let front = pareto_front(&[(0.8, 0.2), (0.3, 0.7), (0.3, 0.5), (0.6, 0.2), (0.8, 0.2), (0.1, 0.1)]);
        assert_eq!(front, [(0.3, 0.7), (0.8, 0.2)]);
        assert_eq!(staircase(&front), [(0.0, 0.7), (0.3, 0.7), (0.3, 0.2), (0.8, 0.2), (0.8, 0.0)]);
    }
}
