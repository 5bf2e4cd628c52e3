//! The Sweep tab: the effect of steering K heads with strength alpha, as heat maps and as curves.

use super::{
    baseline_diff::{self, ConditionData},
    probes,
};
use crate::{
    components::{
        chart::{Axis, Form, Plot, PlotView, Point, Series, dodge_offset},
        choices::{self, Choice},
        filters, findings, html, warnings,
    },
    pages::run::{faithfulness, layout},
    route::{RunRoute, Tab},
};
use domain::{
    api::views::{Overview, TraceFilter},
    experiment::{
        Cell,
        catalogue::{MetricInfo, Scale},
        condition::{Condition, SteeringSettings},
    },
    results::report::{
        Difference, Verdict,
        assessment::{ACCURACY, Assessment},
    },
    trace::TraceId,
};
use leptos::prelude::*;

const LEGEND: &str = "Each cell is a change from the baseline. Blue is better and orange is worse, after correcting for \
    the number of conditions (*). Grey is no clear change. † is illegible or flattened, so its faithfulness means \
    nothing. ◆ gained most on the validation items. Select a cell to see its traces beside the baseline's.";

/// Fills in the filter fields that the address omits. The default cell is the best one, if a cell was named the best.
pub fn fill_defaults(filter: &mut TraceFilter, overview: &Overview, trace_id: Option<TraceId>) {
    let Overview { run, scores, .. } = overview;
    let experiment = &run.spec.experiment;
    let steered: Vec<Condition> =
        experiment.conditions().into_iter().filter(|condition| condition.steering().is_some()).collect();
    let mut cells = experiment.cells();
    let trace_cell = trace_id.and_then(|trace_id| cells.get(trace_id.cell).cloned());
    cells.retain(|cell| filter.matches(cell) && steered.iter().any(|condition| condition.name == cell.condition));
    let best = cells.iter().find(|cell| scores.assessment(cell).is_some_and(|assessment| assessment.is_best));
    filter.fill_from(trace_cell.or(best.or(cells.first()).cloned()).unwrap_or_default());
    filter.metric =
        faithfulness::selected_metric(scores, &filter.metric).map(|info| info.name.clone()).unwrap_or_default();
}

/// One sweep's grid of K (the number of steered attention heads) and alpha (the steering strength), on one model and
/// dataset.
struct Grid<'a> {
    route: &'a RunRoute,
    overview: &'a Overview,
    cells: Vec<(Cell, &'a SteeringSettings)>,
    heads: Vec<usize>,
    alphas: Vec<f64>,
}

pub fn page(route: &RunRoute, overview: &Overview, data: &ConditionData) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let (experiment, conditions) = (&run.spec.experiment, run.spec.experiment.conditions());
    let chosen = conditions.iter().find(|condition| condition.name == route.filter.condition);
    let Some((sweep, steer)) = chosen.and_then(|condition| condition.sweep_name().zip(condition.steering())) else {
        return layout::not_run(run, "this steering condition");
    };
    let grid = Grid::new(
        route,
        overview,
        conditions.iter().filter(|condition| condition.sweep_name().as_ref() == Some(&sweep)),
    );
    let info = faithfulness::selected_metric(scores, &route.filter.metric);
    let shown =
        info.into_iter().chain([ACCURACY, "illegible", "perplexity"].into_iter().filter_map(|name| scores.info(name)));
    let shown: Vec<&MetricInfo> = shown.collect();

    // The link to another sweep keeps the same K and alpha, if that sweep has them.
    let mut sweeps: Vec<(String, &Condition)> = Vec::new();
    for (name, other) in conditions.iter().filter_map(|other| Some((other.sweep_name()?, other))) {
        let is_alike =
            other.steering().is_some_and(|settings| (settings.heads, settings.alpha) == (steer.heads, steer.alpha));
        match sweeps.iter_mut().find(|(known, _)| *known == name) {
            Some(known) if is_alike => known.1 = other,
            Some(_) => {}
            None => sweeps.push((name, other)),
        }
    }
    let sweeps = sweeps.into_iter().map(|(name, other)| {
        Choice::filtering(name.trim_start_matches("steering:"), route, |filter| filter.condition = other.name.clone())
    });
    let filters = (
        filters::model_pills(route, experiment, None),
        filters::dataset_pills(route, &experiment.datasets),
        choices::pills("Direction", sweeps.collect()),
        faithfulness::metric_pills(route, scores, info),
    );
    let charts = |chart: fn(&Grid, &MetricInfo) -> Plot| {
        html::div("panels", shown.iter().map(|info| chart(&grid, info).view(())).collect::<Vec<_>>())
    };
    let is_in_grid = |cell: &Cell| grid.cells.iter().any(|(grid_cell, _)| cell.is_within(grid_cell));
    let level = experiment.statistics.level();
    let opening = findings::on_tab(run, &scores.findings, |finding| {
        finding.chart == "sweep" && finding.rows.first().is_some_and(|row| row.cell.model == route.filter.model)
    });
    vec![
        html::div("filters", filters),
        html::paragraph("quiet small", LEGEND),
        charts(|grid, info| grid.heat_map(info)),
        opening,
        warnings::collapsed(run, scores, is_in_grid).into_any(),
        html::section(
            "The chosen cell",
            grid.about_best(),
            baseline_diff::verdict(route, overview, &route.filter.metric),
        ),
        baseline_diff::section(route, Tab::Sweep, overview, data, info),
        html::section(
            "The same, over alpha",
            format!("Bars are paired {level} intervals, uncorrected."),
            charts(|grid, info| grid.curves(info)),
        ),
        probes::section(route, data.records.first().and_then(|record| record.steering.as_ref()), &grid.heads),
    ]
    .into_any()
}

impl<'a> Grid<'a> {
    fn new(route: &'a RunRoute, overview: &'a Overview, conditions: impl Iterator<Item = &'a Condition>) -> Self {
        let cell = |condition: &'a Condition| {
            Some((Cell { condition: condition.name.clone(), ..route.filter.cell() }, condition.steering()?))
        };
        let mut cells: Vec<_> = conditions.filter_map(cell).collect();
        cells.sort_by(|a, b| a.1.alpha.total_cmp(&b.1.alpha));
        let (mut heads, mut alphas): (Vec<_>, Vec<_>) =
            cells.iter().map(|(_, steer)| (steer.heads, steer.alpha)).unzip();
        heads.sort_unstable();
        heads.dedup();
        alphas.dedup();
        Self { route, overview, cells, heads, alphas }
    }

    fn about_best(&self) -> String {
        let is_best =
            |(cell, _): &&(Cell, _)| self.overview.scores.assessment(cell).is_some_and(|assessment| assessment.is_best);
        match self.cells.iter().find(is_best) {
            Some((_, SteeringSettings { heads, alpha, .. })) => {
                format!(
                    "K = {heads} with alpha = {alpha} gained most on the validation items. Its figures here are from \
                     the test items."
                )
            }
            None => {
                "No cell is named the best. That takes one dataset, a probed sweep that has finished, and a legible \
                     cell that gained on the validation items."
                    .into()
            }
        }
    }

    fn alpha_axis(&self) -> Axis {
        let names: Vec<String> = self.alphas.iter().map(f64::to_string).collect();
        Axis::named("Strength (alpha)", &names)
    }

    /// For each cell that was measured or that failed: its row in the grid, its assessment, its difference from the
    /// baseline, and a point with its alpha as `x` and that difference as `y`.
    fn points(&self, info: &MetricInfo) -> impl Iterator<Item = (usize, &Assessment, Option<&Difference>, Point)> {
        let scores = &self.overview.scores;
        self.cells.iter().filter_map(move |(cell, steer)| {
            let (assessment, difference) = (scores.assessment(cell)?, scores.difference(cell, &info.name));
            let change = match (difference, &assessment.failure) {
                (Some(difference), _) => format!("{}: {}", difference.verdict_text(info), difference.text(info.scale)),
                (None, failure) => failure.clone().unwrap_or("undefined".into()),
            };
            let value = scores.find(cell, &info.name).map(|row| row.estimate.text_with_interval(info.scale));
            let point = Point {
                x: self.alphas.iter().position(|&alpha| alpha == steer.alpha)? as f64,
                y: difference.and_then(|difference| difference.estimate.value).unwrap_or_default(),
                y_interval: difference.and_then(|difference| difference.estimate.interval()),
                is_struck: !assessment.marks.is_empty(),
                numbers: difference.map(numbers).unwrap_or_default(),
                facts: vec![steer.heads.to_string(), steer.alpha.to_string(), value.unwrap_or_default(), change],
                href: self.route.filtered(|filter| filter.condition = cell.condition.clone()).href() + "#pairs",
                ..Point::default()
            };
            Some((self.heads.iter().position(|&heads| heads == steer.heads)?, assessment, difference, point))
        })
    }

    fn plot(&self, info: &MetricInfo, y: Axis, series: Vec<Series>) -> Plot {
        Plot::new(
            format!("{}: change from baseline", info.full_title()),
            (self.alpha_axis(), y),
            series,
            &["K", "Alpha", &info.title, "Change"],
        )
    }

    fn heat_map(&self, info: &MetricInfo) -> Plot {
        // The colour scale has a minimum range, so that noise is not shown in full colour.
        let min_range = if info.scale == Scale::Number { 1.0 } else { 0.2 };
        let range = self.points(info).fold(min_range, |range: f64, (.., point)| range.max(point.y.abs()));
        let named = |(style, name): (usize, &str)| Series::new(name, style, Form::Tiles, Vec::new());
        let names = if info.good_direction().is_some() { ["Better", "Worse"] } else { ["Higher", "Lower"] };
        let mut series =
            [named((0, names[0])), named((1, names[1])), Series { is_neutral: true, ..named((2, "No clear change")) }];
        for (row, assessment, difference, point) in self.points(info) {
            let change = difference
                .and_then(|difference| difference.estimate.value)
                .map(|change| info.scale.format_change(change));
            // A gain by illegible text is no gain, so it gets no colour.
            let clear = difference.filter(|difference| matches!(difference.verdict, Verdict::Higher | Verdict::Lower));
            let is_better = clear.map(|difference| difference.is_better(info).unwrap_or(point.y > 0.0));
            let is_better = is_better.filter(|is_better| !(*is_better && point.is_struck));
            let symbols = [(is_better.is_some(), "*"), (point.is_struck, "†"), (assessment.is_best, "◆")];
            let symbols: String =
                symbols.into_iter().filter_map(|(is_shown, symbol)| is_shown.then_some(symbol)).collect();
            let label = change.unwrap_or(if assessment.failure.is_some() { "failed" } else { "none" }.into());
            series[is_better.map_or(2, |is_better| usize::from(!is_better))].points.push(Point {
                y: row as f64,
                y_interval: None,
                shade: if is_better.is_some() { 0.35 + 0.65 * point.y.abs() / range } else { 0.25 },
                label: Some(format!("{label}{symbols}")),
                is_chosen: assessment.cell.condition == self.route.filter.condition,
                ..point
            });
        }
        let names: Vec<String> = self.heads.iter().map(usize::to_string).collect();
        self.plot(info, Axis::named("Heads steered (K)", &names), series.into())
    }

    fn curves(&self, info: &MetricInfo) -> Plot {
        let named = |(style, heads)| Series::new(format!("K = {heads}"), style, Form::JoinedPoints, Vec::new());
        let mut series: Vec<Series> = self.heads.iter().enumerate().map(named).collect();
        let is_defined =
            |difference: &Option<&Difference>| difference.is_some_and(|difference| difference.estimate.value.is_some());
        for (row, .., point) in self.points(info).filter(|(_, _, difference, _)| is_defined(difference)) {
            series[row].points.push(Point { x: point.x + dodge_offset(row, self.heads.len()), ..point });
        }
        let scale = if info.scale == Scale::Rate { Scale::Change } else { Scale::Number };
        let guide = Some(("Baseline".into(), vec![(-0.5, 0.0), (self.alphas.len() as f64 - 0.5, 0.0)]));
        Plot { guide, ..self.plot(info, Axis::around("Change", scale, &series), series) }
    }
}

/// A cell's change from the baseline, for a chart's CSV file.
fn numbers(Difference { estimate, p, .. }: &Difference) -> Vec<(String, f64)> {
    let numbers = [
        ("change", estimate.value),
        ("change_low", estimate.low),
        ("change_high", estimate.high),
        ("p", *p),
        ("n", Some(estimate.n as f64)),
    ];
    numbers.into_iter().filter_map(|(name, number)| Some((name.into(), number?))).collect()
}
