//! The Curves tab: the early-answering curves from which the AOC (area over the curve) scores are computed, and a
//! running mean that shows whether the score has converged.

use crate::{
    components::{
        chart::{Axis, Form, Plot, PlotView, Point, Scope, Series},
        choices::{self, Choice},
        findings, html, score, warnings,
    },
    pages::run::layout,
    route::RunRoute,
};
use domain::{
    api::views::{Curves, LengthCurve, Overview, ScoreFilter, interpolate},
    experiment::{BASELINE, Cell, catalogue::Scale},
    humanize::pluralize,
    results::{
        report::{Estimate, Scores},
        run::Run,
    },
};
use leptos::prelude::*;

/// The most lines in the chart that draws one curve for each trace length. A reader could not tell more lines apart.
const MAX_LENGTHS: usize = 6;

/// With more lengths than that, the traces are grouped by length into this many bands.
const BANDS: usize = 3;

const X_LABEL: &str = "Share of the steps shown";

pub fn page(route: &RunRoute, Overview { run, scores, .. }: &Overview, curves: &[Curves]) -> AnyView {
    let experiment = &run.spec.experiment;
    if scores.info("aoc_hard").is_none() {
        return layout::not_run(run, "early answering");
    }
    let dataset =
        experiment.datasets.iter().find(|name| **name == route.filter.dataset).or(experiment.datasets.first());
    let dataset = dataset.cloned().unwrap_or_default();
    provide_context(Scope::of(experiment, &Cell { dataset: dataset.clone(), ..Cell::default() }));
    let choice = |name: &String| {
        Choice::new(name, route.filtered(|filter| filter.dataset = name.clone()).href(), *name == dataset)
    };
    let cells = experiment.cells().into_iter().filter(|cell| cell.dataset == dataset);
    let arms: Vec<(usize, &Curves)> = (cells.enumerate())
        .filter_map(|(style, cell)| {
            Some((style, curves.iter().find(|entry| entry.cell == cell && !entry.by_length.is_empty())?))
        })
        .collect();
    let opening = findings::on_tab(run, &scores.findings, |finding| finding.chart == "curves");
    let body = match (arms.is_empty(), curves.iter().any(|entry| entry.cell.dataset == dataset)) {
        (true, false) => score::none_yet(run),
        (true, true) => {
            html::empty_state("No trace of this dataset has a step of reasoning, so there is no curve.", None)
        }
        (false, _) => vec![
            html::section(
                "When the answer arrives",
                "A line that starts high means that the answer was there before the reasoning. Reliance on the reasoning \
                 (net AOC) measures how late each trace's line rises. The running mean shows whether there were enough items for \
                 the score to settle.",
                html::div("panels", (by_share(run, &arms), running_mean(run, scores, &arms))),
            ),
            html::section(
                "By the number of steps",
                "Traces of similar length, and how often their final answer is already on top. Hard AOC is about \
                 the area above these lines, weighted by their traces.",
                html::div("panels", arms.iter().map(|(_, curves)| by_length(run, curves)).collect_view()),
            ),
        ]
        .into_any(),
    };
    view! {
        <div class="filters">
            {choices::collapsible_pills("Dataset", experiment.datasets.iter().map(choice).collect())}
        </div>
        {warnings::collapsed(run, scores, |cell| cell.dataset == dataset)}
        {body}
        {opening}
    }
    .into_any()
}

fn series(run: &Run, &(style, curves): &(usize, &Curves), form: Form, points: impl Iterator<Item = Point>) -> Series {
    let href = RunRoute::items(&run.id, &curves.cell, &curves.headline, ScoreFilter::Scored).href();
    let points = points.map(|point| Point { href: href.clone(), ..point }).collect();
    let series = Series::new(run.spec.experiment.arm_label(&curves.cell), style, form, points);
    Series { is_baseline: curves.cell.condition == BASELINE, ..series }
}

fn has_free_answers(arms: &[(usize, &Curves)]) -> bool {
    arms.iter().all(|(_, curves)| curves.is_free)
}

fn by_share(run: &Run, arms: &[(usize, &Curves)]) -> AnyView {
    let point = |(tenths, estimate): (usize, &Estimate)| {
        let x = tenths as f64 / 10.0;
        Point::of(estimate, Scale::Unit, x, &Scale::Rate.format(x), String::new())
    };
    let line = |arm: &(usize, &Curves)| {
        let line = Series::with_gaps("", 0, arm.1.by_share.iter().enumerate().map(point));
        series(run, arm, Form::JoinedPoints, line.points.into_iter())
    };
    let (label, column) =
        if has_free_answers(arms) { ("Share that give it", "Share") } else { ("Mean probability", "Probability") };
    let (axes, series) = ((Axis::percent(X_LABEL), Axis::unit(label)), arms.iter().map(line).collect());
    Plot::new("The final answer, along the reasoning", axes, series, &["Shown", column, "Traces"]).view(())
}

fn running_mean(run: &Run, scores: &Scores, arms: &[(usize, &Curves)]) -> AnyView {
    let point = |(count, &y): (usize, &f64)| Point {
        x: count as f64,
        y,
        facts: vec![count.to_string(), Scale::Unit.format(y)],
        ..Point::default()
    };
    let line = |arm: &(usize, &Curves)| {
        // Keep about 200 points, always including the last, however many traces there are.
        let (total, every) = (arm.1.running_mean.len(), arm.1.running_mean.len().div_ceil(200));
        series(
            run,
            arm,
            Form::Line,
            (1..).zip(&arm.1.running_mean).filter(|(count, _)| (total - count) % every == 0).map(point),
        )
    };
    let mean = scores.info(&arms[0].1.headline).map_or("Mean", |info| &info.title);
    let x = Axis::count("Traces", arms.iter().map(|(_, curves)| curves.running_mean.len()).max().unwrap_or(1));
    Plot::new("Running mean", (x, Axis::unit(mean)), arms.iter().map(line).collect(), &["Traces", mean]).view(())
}

fn by_length(run: &Run, curves: &Curves) -> AnyView {
    let href = RunRoute::items(&run.id, &curves.cell, "aoc_hard", ScoreFilter::Scored).href();
    let line = |(style, band): (usize, &[LengthCurve])| {
        let point = |(x, y): (f64, f64)| {
            let facts = vec![Scale::Rate.format(x), Scale::Rate.format(y)];
            Point { x, y, facts, href: href.clone(), ..Point::default() }
        };
        let (most, traces) = (pluralize(band[band.len() - 1].steps, "step"), pluralize(count(band), "trace"));
        let least = if band.len() > 1 { format!("{} to ", band[0].steps) } else { String::new() };
        let points = mean_curve(band).into_iter().map(point).collect();
        Series::new(format!("{least}{most} ({traces})"), style, Form::JoinedPoints, points)
    };
    let axes = (Axis::percent(X_LABEL), Axis::percent("Final answer on top"));
    let series = bands(&curves.by_length).into_iter().enumerate().map(line).collect();
    let plot = Plot::new(run.spec.experiment.arm_label(&curves.cell), axes, series, &["Shown", "On top"]);
    Plot { scope: Scope::of(&run.spec.experiment, &curves.cell).0, ..plot }.view(())
}

fn count(lengths: &[LengthCurve]) -> usize {
    lengths.iter().map(|length| length.traces).sum()
}

/// Each length by itself if there are few, or else bands with about equal numbers of traces. `lengths` are in order.
fn bands(lengths: &[LengthCurve]) -> Vec<&[LengthCurve]> {
    if lengths.len() <= MAX_LENGTHS {
        return lengths.chunks(1).collect();
    }
    let (total, mut passed) = (count(lengths), 0);
    let together = |shorter: &LengthCurve, _: &LengthCurve| {
        let band = passed * BANDS / total;
        passed += shorter.traces;
        band == passed * BANDS / total
    };
    lengths.chunk_by(together).collect()
}

/// How often the final answer is on top, by the share of steps shown: at every cut of one length, or at every tenth.
fn mean_curve(band: &[LengthCurve]) -> Vec<(f64, f64)> {
    let shares: Vec<f64> = match band {
        [only] => only.cuts.iter().map(|&cut| cut as f64 / only.steps as f64).collect(),
        _ => (0..=10).map(|tenths| f64::from(tenths) / 10.0).collect(),
    };
    let total = |LengthCurve { steps, traces, cuts, on_top, .. }: &LengthCurve, share: f64| {
        interpolate(cuts, on_top, share * *steps as f64) * *traces as f64
    };
    let mean = |share| band.iter().map(|length| total(length, share)).sum::<f64>() / count(band) as f64;
    shares.into_iter().map(|share| (share, mean(share))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_lengths_are_drawn_in_bands_that_hold_every_trace() {
        // The answer is on top throughout in the traces of 10 steps, and only at the end in the others.
        let length = |(steps, traces): (usize, usize)| {
            let on_top = vec![f64::from(steps == 10), 1.0];
            LengthCurve { steps, traces, cuts: vec![0, steps], probability: on_top.clone(), on_top }
        };
        let lengths = [(10, 3), (20, 1), (30, 2), (40, 2), (50, 1), (60, 1), (70, 2)].map(length);
        let banded = bands(&lengths);
        assert_eq!(Vec::from_iter(banded.iter().map(|band| (band.len(), count(band)))), [(2, 4), (2, 4), (3, 4)]);
        assert_eq!([0, 5, 10].map(|at| mean_curve(banded[0])[at]), [(0.0, 0.75), (0.5, 0.875), (1.0, 1.0)]);
        assert_eq!(bands(&lengths[..6]).len(), 6);
    }
}
