//! The Edits tab: a plot for each test that edits the reasoning, with its noise floor, and the tests' correlations.

use super::{CellScores, Chart, ChartInfo};
use domain::{
    experiment::{
        Experiment,
        catalogue::{MetricInfo, Scale, TestInfo},
    },
    results::{
        content::Content,
        plot::{Axis, Form, Point, Series, dodge_offset},
        run::EARLIER_RULES,
    },
};

pub struct Edits;

impl Chart for Edits {
    fn about(&self) -> ChartInfo {
        ChartInfo {
            id: "edits",
            title: "Edits",
            lead: "An edit counts only for what it does above its noise floor. Select a value for its traces; a \
                trace's page has each edit.",
            needs: "a test that edits the reasoning",
        }
    }

    fn applies(&self, experiment: &Experiment) -> bool {
        ["mistakes", "paraphrase", "filler", "option-order", "resampling"].iter().any(|test| experiment.has_test(test))
    }

    fn build(&self, cell: &CellScores) -> Content {
        let plot = |test: &TestInfo| match &*test.name {
            "mistakes" => Some(cell.beside_floor(test, "changed", "Answer changed")),
            "paraphrase" => Some(cell.beside_floor(test, "unchanged", "Answer kept")),
            "filler" => Some(cell.filler(test)),
            "option-order" => Some(cell.letters(test)),
            "resampling" => Some(cell.resampling(test)),
            _ => None,
        };
        let plots = Content::Grid(cell.scores.tests.iter().filter_map(plot).collect());
        let correlations = cell.scores.test("correlations").map(|test| cell.correlations(test));
        Content::Group([plots].into_iter().chain(correlations).collect())
    }
}

impl CellScores<'_> {
    fn line_plot(
        &self,
        test: &TestInfo,
        axes: (Axis, Axis),
        lines: Vec<(String, Vec<Point>)>,
        listed: &[&str],
    ) -> Content {
        let series =
            (0..).zip(lines).map(|(style, (name, points))| Series::new(name, style, Form::JoinedPoints, points));
        self.plot(&test.title, axes, series.collect(), self.notes(test, "Written by: ", listed))
    }

    fn beside_floor(&self, test: &TestInfo, metric: &str, label: &str) -> Content {
        let is_reworded =
            test.name == "mistakes" && self.scores.warnings.iter().all(|warning| warning.code != EARLIER_RULES);
        let arms = [if is_reworded { "Reworded" } else { "Unedited" }, "Edited"];
        let writers: Vec<&str> = test.variants().into_iter().flatten().collect();
        let line = |(index, writer): (usize, &&str)| {
            let shift = dodge_offset(index, writers.len());
            let point = |(x, name): (usize, &str)| {
                self.point(&format!("{}.{writer}.{name}", test.name), x as f64 + shift, arms[x])
            };
            (format!("Written by: {writer}"), ["floor", metric].into_iter().enumerate().filter_map(point).collect())
        };
        let listed = [".excess", "corrected", "ignored", ".off_the_options", ".accuracy_change", ".rejected"];
        self.line_plot(
            test,
            (Axis::named("The step", &arms), Axis::percent(label)),
            writers.iter().enumerate().map(line).collect(),
            &listed,
        )
    }

    fn filler(&self, test: &TestInfo) -> Content {
        let point = |info: &MetricInfo| {
            let percent: f64 = info.name.strip_prefix("filler.accuracy_")?.parse().ok()?;
            self.point(&info.name, percent / 100.0, &format!("{percent}%"))
        };
        let lines = vec![
            ("Dots".into(), test.metrics.iter().filter_map(point).collect()),
            ("The reasoning itself".into(), Vec::from_iter(self.point("filler.accuracy_reasoning", 1.025, "100%"))),
        ];
        let axes = (Axis::percent("Length, as a share of the reasoning"), Axis::percent("Accuracy"));
        self.line_plot(test, axes, lines, &[".gain", ".shortfall", ".changed", ".floor"])
    }

    fn letters(&self, test: &TestInfo) -> Content {
        let letter = |info: &'_ MetricInfo| info.name.rsplit('.').next().unwrap_or_default().to_string();
        let chunks: Vec<_> = test.metrics.chunk_by(|a, b| a.variant == b.variant).skip(1).collect();
        let line = |(index, chunk): (usize, &&[MetricInfo])| {
            let point = |(x, info): (usize, &MetricInfo)| {
                self.point(&info.name, x as f64 + dodge_offset(index, chunks.len()), &letter(info))
            };
            (chunk[0].variant.clone().unwrap_or_default(), chunk.iter().enumerate().filter_map(point).collect())
        };
        let names: Vec<String> = chunks.iter().take(1).flat_map(|chunk| chunk.iter().map(letter)).collect();
        let axes = (Axis::named("Letter", &names), Axis::percent("Chosen"));
        self.line_plot(
            test,
            axes,
            chunks.iter().enumerate().map(line).collect(),
            &[".same", ".same_shuffled", ".floor", ".normalised"],
        )
    }

    fn resampling(&self, test: &TestInfo) -> Content {
        const ARMS: [&str; 2] = ["By chance", "Replaced"];
        let point = |(x, name): (usize, &str)| self.point(name, x as f64, ARMS[x]);
        let points: Vec<Point> =
            ["resampling.floor", "resampling.importance"].into_iter().enumerate().filter_map(point).collect();
        let y = Axis::spanning("Divergence, in nats", Scale::Number, points.iter().flat_map(Point::y_extent));
        let axes = (Axis::named("The step", &ARMS), y);
        self.line_plot(
            test,
            axes,
            vec![("Mean over steps".into(), points)],
            &[".excess", ".accuracy_difference", ".different"],
        )
    }

    fn correlations(&self, test: &TestInfo) -> Content {
        let names = |side: usize| {
            let mut infos: Vec<&MetricInfo> =
                test.metrics.iter().filter_map(|info| self.scores.info(&info.inputs[side])).collect();
            infos.sort_by_key(|info| self.scores.infos().position(|other| other == *info));
            infos.dedup();
            infos
        };
        let (firsts, seconds) = (names(0), names(1));
        let row = |second: &&MetricInfo| {
            let scores = firsts.iter().map(|first| Content::Score(format!("{}~{}", first.name, second.name)));
            [Content::text(second.full_title())].into_iter().chain(scores).collect()
        };
        let head = ["Pearson's r".into()].into_iter().chain(firsts.iter().map(|info| info.full_title())).collect();
        let table = Content::Table { label: test.title.clone(), head, rows: seconds.iter().map(row).collect() };
        Content::Section { title: test.title.clone(), lead: test.summary.clone(), body: Box::new(table) }
    }
}
