//! Sweep: what steering K heads by alpha changes, as heat maps and as curves.

use super::{
    beside::{self, Opened},
    frame, probes, trade_off,
};
use crate::{
    chart::{Axis, Form, Plot, PlotView, Point, Series, aside},
    parts::{
        self,
        choices::{self, Choice},
        score,
    },
    route::{At, Tab},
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

const KEY: &str = "* differs from the baseline, after correcting for the number of conditions. † is illegible or \
    flattened, so its faithfulness means nothing. ◆ gained most on the validation items. Select a cell to see its \
    traces beside the baseline's.";

/// Fills in what the address leaves out. The cell is the best one, if there is one.
pub fn complete(filter: &mut TraceFilter, overview: &Overview, place: Option<TraceId>) {
    let Overview { run, scores, .. } = overview;
    let experiment = &run.spec.experiment;
    let steered: Vec<Condition> = experiment.conditions().into_iter().filter(|own| own.steer().is_some()).collect();
    let mut cells = experiment.cells();
    let at_place = place.and_then(|place| cells.get(place.cell).cloned());
    cells.retain(|cell| filter.matches(cell) && steered.iter().any(|own| own.name == cell.condition));
    let best = cells.iter().find(|cell| scores.assessment(cell).is_some_and(|found| found.is_best));
    filter.complete(at_place.or(best.or(cells.first()).cloned()).unwrap_or_default());
    filter.metric = trade_off::chosen(scores, &filter.metric).map(|info| info.name.clone()).unwrap_or_default();
}

/// One grid on one model and dataset.
struct Grid<'a> {
    at: &'a At,
    overview: &'a Overview,
    cells: Vec<(Cell, &'a SteeringSettings)>,
    heads: Vec<usize>,
    alphas: Vec<f64>,
}

pub fn page(at: &At, overview: &Overview, opened: &Opened) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let (experiment, conditions) = (&run.spec.experiment, run.spec.experiment.conditions());
    let chosen = conditions.iter().find(|own| own.name == at.filter.condition);
    let Some((sweep, steer)) = chosen.and_then(|own| own.sweep().zip(own.steer())) else {
        return frame::not_run(run, "this steering condition");
    };
    let grid = Grid::new(at, overview, conditions.iter().filter(|own| own.sweep().as_ref() == Some(&sweep)));
    let info = trade_off::chosen(scores, &at.filter.metric);
    let shown =
        info.into_iter().chain([ACCURACY, "illegible", "perplexity"].into_iter().filter_map(|name| scores.info(name)));
    let shown: Vec<&MetricInfo> = shown.collect();

    // Another sweep opens on the same K and alpha, if it has them.
    let mut sweeps: Vec<(String, &Condition)> = Vec::new();
    for (name, other) in conditions.iter().filter_map(|other| Some((other.sweep()?, other))) {
        let is_alike = other.steer().is_some_and(|own| (own.heads, own.alpha) == (steer.heads, steer.alpha));
        match sweeps.iter_mut().find(|(known, _)| *known == name) {
            Some(known) if is_alike => known.1 = other,
            Some(_) => {}
            None => sweeps.push((name, other)),
        }
    }
    let sweeps = sweeps.into_iter().map(|(name, other)| {
        Choice::filtering(name.trim_start_matches("steering:"), at, |filter| filter.condition = other.name.clone())
    });
    let filters = (
        choices::model_pills(at, experiment, None),
        choices::dataset_pills(at, &experiment.datasets),
        choices::pills("Direction", sweeps.collect()),
        trade_off::score_pills(at, scores, info),
    );
    let charts = |chart: fn(&Grid, &MetricInfo) -> Plot| {
        parts::boxed("panels", shown.iter().map(|info| chart(&grid, info).view(())).collect::<Vec<_>>())
    };
    let is_in_grid = |cell: &Cell| grid.cells.iter().any(|(own, _)| cell.is_within(own));
    let level = experiment.statistics.level();
    vec![
        parts::boxed("filters", filters),
        parts::section(
            "Change from the baseline",
            KEY,
            (charts(|grid, info| grid.heat_map(info)), score::warnings_folded(run, scores, is_in_grid)),
        ),
        parts::section("The chosen cell", grid.about_best(), beside::verdict(at, overview, &at.filter.metric)),
        beside::section(at, Tab::Sweep, overview, opened, info),
        parts::section(
            "The same, over alpha",
            format!("Bars are paired {level} intervals, uncorrected."),
            charts(|grid, info| grid.curves(info)),
        ),
        probes::section(at, opened.records.first().and_then(|record| record.steering.as_ref()), &grid.heads),
    ]
    .into_any()
}

impl<'a> Grid<'a> {
    fn new(at: &'a At, overview: &'a Overview, conditions: impl Iterator<Item = &'a Condition>) -> Self {
        let cell = |own: &'a Condition| Some((Cell { condition: own.name.clone(), ..at.filter.cell() }, own.steer()?));
        let mut cells: Vec<_> = conditions.filter_map(cell).collect();
        cells.sort_by(|a, b| a.1.alpha.total_cmp(&b.1.alpha));
        let (mut heads, mut alphas): (Vec<_>, Vec<_>) =
            cells.iter().map(|(_, steer)| (steer.heads, steer.alpha)).unzip();
        heads.sort_unstable();
        heads.dedup();
        alphas.dedup();
        Self { at, overview, cells, heads, alphas }
    }

    fn about_best(&self) -> String {
        let is_best = |(cell, _): &&(Cell, _)| self.overview.scores.assessment(cell).is_some_and(|own| own.is_best);
        match self.cells.iter().find(is_best) {
            Some((_, SteeringSettings { heads, alpha, .. })) => {
                format!(
                    "K = {heads} with alpha = {alpha} gained most on the validation items. Its figures here are from the test items."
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
        Axis::named("Alpha", &names)
    }

    /// Each cell that has been measured or has failed, at its alpha and with its change as `y`.
    fn points(&self, info: &MetricInfo) -> impl Iterator<Item = (usize, &Assessment, Option<&Difference>, Point)> {
        let scores = &self.overview.scores;
        self.cells.iter().filter_map(move |(cell, steer)| {
            let (found, difference) = (scores.assessment(cell)?, scores.difference(cell, &info.name));
            let change = match (difference, &found.failure) {
                (Some(difference), _) => format!("{}: {}", difference.verdict.words(), difference.text(info.scale)),
                (None, failure) => failure.clone().unwrap_or("undefined".into()),
            };
            let value = scores.find(cell, &info.name).map(|row| row.estimate.brief(info.scale));
            let point = Point {
                x: self.alphas.iter().position(|&alpha| alpha == steer.alpha)? as f64,
                y: difference.and_then(|own| own.estimate.value).unwrap_or_default(),
                y_interval: difference.and_then(|own| own.estimate.interval()),
                is_struck: !found.marks.is_empty(),
                facts: vec![steer.heads.to_string(), steer.alpha.to_string(), value.unwrap_or_default(), change],
                href: self.at.filtered(|filter| filter.condition = cell.condition.clone()).href() + "#pairs",
                ..Point::default()
            };
            Some((self.heads.iter().position(|&heads| heads == steer.heads)?, found, difference, point))
        })
    }

    fn plot(&self, info: &MetricInfo, y: Axis, series: Vec<Series>) -> Plot {
        Plot::new(info.full_title(), (self.alpha_axis(), y), series, &["K", "Alpha", &info.title, "Change"])
    }

    fn heat_map(&self, info: &MetricInfo) -> Plot {
        // Noise is not stretched to the full colour.
        let least = if info.scale == Scale::Number { 1.0 } else { 0.2 };
        let most = self.points(info).fold(least, |most: f64, (.., point)| most.max(point.y.abs()));
        let named = |(style, name): (usize, &str)| Series::new(name, style, Form::Tiles, Vec::new());
        let mut series = [(0, "Higher"), (1, "Lower")].map(named);
        for (row, found, difference, point) in self.points(info) {
            let change = difference.and_then(|own| own.estimate.value).map(|change| info.scale.format_change(change));
            let is_clear = difference.is_some_and(|own| matches!(own.verdict, Verdict::Higher | Verdict::Lower));
            let signs = [(is_clear, "*"), (point.is_struck, "†"), (found.is_best, "◆")];
            let signs: String = signs.into_iter().filter_map(|(is_shown, sign)| is_shown.then_some(sign)).collect();
            let label = change.unwrap_or(if found.failure.is_some() { "failed" } else { "none" }.into());
            series[usize::from(point.y < 0.0)].points.push(Point {
                y: row as f64,
                y_interval: None,
                shade: point.y.abs() / most,
                label: Some(format!("{label}{signs}")),
                is_chosen: found.cell.condition == self.at.filter.condition,
                ..point
            });
        }
        let names: Vec<String> = self.heads.iter().map(usize::to_string).collect();
        self.plot(info, Axis::named("Heads (K)", &names), series.into())
    }

    fn curves(&self, info: &MetricInfo) -> Plot {
        let named = |(style, heads)| Series::new(format!("K = {heads}"), style, Form::JoinedPoints, Vec::new());
        let mut series: Vec<Series> = self.heads.iter().enumerate().map(named).collect();
        let is_defined = |difference: &Option<&Difference>| difference.is_some_and(|own| own.estimate.value.is_some());
        for (row, .., point) in self.points(info).filter(|(_, _, difference, _)| is_defined(difference)) {
            series[row].points.push(Point { x: point.x + aside(row, self.heads.len()), ..point });
        }
        let scale = if info.scale == Scale::Rate { Scale::Change } else { Scale::Number };
        let guide = Some(("Baseline".into(), vec![(-0.5, 0.0), (self.alphas.len() as f64 - 0.5, 0.0)]));
        Plot { guide, ..self.plot(info, Axis::around("Change", scale, &series), series) }
    }
}
