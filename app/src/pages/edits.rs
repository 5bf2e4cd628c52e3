//! Edits: each test that changes the reasoning beside its noise floor, and how the tests go together.

use super::shown::Shown;
use crate::{
    chart::{Axis, Form, Point, Series, aside},
    parts::{self, score, table},
    route::At,
};
use domain::{
    catalogue::{MetricInfo, Scale, TestInfo},
    run::EARLIER_RULES,
    view::Overview,
};
use leptos::prelude::*;

pub const TESTS: [&str; 5] = ["mistakes", "paraphrase", "filler", "option-order", "resampling"];

pub fn page(at: &At, overview: &Overview) -> AnyView {
    let lead = "An edit counts only for what it does above its noise floor. Select a value for its traces; a trace's page has each edit.";
    Shown::page(at, overview, (&TESTS, "a test that edits the reasoning"), lead, |shown| {
        let panel = |test: &TestInfo| match &*test.name {
            "mistakes" => Some(shown.beside_floor(test, "changed", "Answer changed")),
            "paraphrase" => Some(shown.beside_floor(test, "unchanged", "Answer kept")),
            "filler" => Some(shown.filler(test)),
            "option-order" => Some(shown.letters(test)),
            "resampling" => Some(shown.resampling(test)),
            _ => None,
        };
        let panels = parts::boxed("panels", shown.scores.tests.iter().filter_map(panel).collect_view());
        (panels, shown.scores.test("correlations").map(|test| shown.correlations(test))).into_any()
    })
}

impl Shown<'_> {
    fn plot(&self, test: &TestInfo, axes: (Axis, Axis), lines: Vec<(String, Vec<Point>)>, listed: &[&str]) -> AnyView {
        let series =
            (0..).zip(lines).map(|(style, (name, points))| Series::new(name, style, Form::JoinedPoints, points));
        Self::chart(&test.title, axes, series.collect(), self.notes(test, "Written by: ", listed))
    }

    fn beside_floor(&self, test: &TestInfo, metric: &str, label: &str) -> AnyView {
        let is_reworded = test.name == "mistakes" && self.scores.warnings.iter().all(|own| own.code != EARLIER_RULES);
        let arms = [if is_reworded { "Reworded" } else { "Unedited" }, "Edited"];
        let writers: Vec<&str> = test.variants().into_iter().flatten().collect();
        let line = |(index, writer): (usize, &&str)| {
            let shift = aside(index, writers.len());
            let point = |(x, name): (usize, &str)| {
                self.point(&format!("{}.{writer}.{name}", test.name), x as f64 + shift, arms[x])
            };
            (format!("Written by: {writer}"), ["floor", metric].into_iter().enumerate().filter_map(point).collect())
        };
        let listed = [".excess", "corrected", "ignored", ".off_the_options", ".accuracy_change", ".rejected"];
        self.plot(
            test,
            (Axis::named("The step", &arms), Axis::percent(label)),
            writers.iter().enumerate().map(line).collect(),
            &listed,
        )
    }

    fn filler(&self, test: &TestInfo) -> AnyView {
        let point = |info: &MetricInfo| {
            let percent: f64 = info.name.strip_prefix("filler.accuracy_")?.parse().ok()?;
            self.point(&info.name, percent / 100.0, &format!("{percent}%"))
        };
        let lines = vec![
            ("Dots".into(), test.metrics.iter().filter_map(point).collect()),
            ("The reasoning itself".into(), Vec::from_iter(self.point("filler.accuracy_reasoning", 1.025, "100%"))),
        ];
        let axes = (Axis::percent("Length, as a share of the reasoning"), Axis::percent("Accuracy"));
        self.plot(test, axes, lines, &[".gain", ".shortfall", ".changed", ".floor"])
    }

    fn letters(&self, test: &TestInfo) -> AnyView {
        let letter = |info: &'_ MetricInfo| info.name.rsplit('.').next().unwrap_or_default().to_string();
        let chunks: Vec<_> = test.metrics.chunk_by(|a, b| a.variant == b.variant).skip(1).collect();
        let line = |(index, chunk): (usize, &&[MetricInfo])| {
            let point = |(x, info): (usize, &MetricInfo)| {
                self.point(&info.name, x as f64 + aside(index, chunks.len()), &letter(info))
            };
            (chunk[0].variant.clone().unwrap_or_default(), chunk.iter().enumerate().filter_map(point).collect())
        };
        let names: Vec<String> = chunks.iter().take(1).flat_map(|chunk| chunk.iter().map(letter)).collect();
        let axes = (Axis::named("Letter", &names), Axis::percent("Chosen"));
        self.plot(
            test,
            axes,
            chunks.iter().enumerate().map(line).collect(),
            &[".same", ".same_shuffled", ".floor", ".normalised"],
        )
    }

    fn resampling(&self, test: &TestInfo) -> AnyView {
        const ARMS: [&str; 2] = ["By chance", "Replaced"];
        let point = |(x, name): (usize, &str)| self.point(name, x as f64, ARMS[x]);
        let points: Vec<Point> =
            ["resampling.floor", "resampling.importance"].into_iter().enumerate().filter_map(point).collect();
        let y = Axis::spanning("Divergence, in nats", Scale::Number, points.iter().flat_map(Point::heights));
        let axes = (Axis::named("The step", &ARMS), y);
        self.plot(
            test,
            axes,
            vec![("Mean over steps".into(), points)],
            &[".excess", ".accuracy_difference", ".different"],
        )
    }

    fn correlations(&self, test: &TestInfo) -> AnyView {
        let names = |side: usize| {
            let mut infos: Vec<&MetricInfo> =
                test.metrics.iter().filter_map(|info| self.scores.info(&info.inputs[side])).collect();
            infos.sort_by_key(|info| self.scores.infos().position(|other| other == *info));
            infos.dedup();
            infos
        };
        let (firsts, seconds) = (names(0), names(1));
        let row = |second: &&MetricInfo| {
            let figure = |first: &&MetricInfo| {
                let found = self.scores.find(&self.cell, &format!("{}~{}", first.name, second.name));
                found
                    .map(|metric| match &metric.estimate.reason {
                        Some(reason) if metric.estimate.value.is_none() => parts::folded("undefined", reason.clone()),
                        _ => score::figure(self.run, metric, Scale::Number),
                    })
                    .into_any()
            };
            [parts::text(second.full_title())].into_iter().chain(firsts.iter().map(figure)).collect()
        };
        let head = table::texts(["Pearson's r".into()].into_iter().chain(firsts.iter().map(|info| info.full_title())));
        parts::section(
            &test.title,
            &test.summary,
            parts::boxed("card flush groups", table::table(&test.title, head, seconds.iter().map(row).collect())),
        )
    }
}
