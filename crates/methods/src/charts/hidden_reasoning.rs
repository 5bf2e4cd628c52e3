//! The Hidden tab: what happens to wrong steps, how many hidden bits get through, and what a monitor catches.

use super::{CellScores, Chart, ChartInfo};
use crate::text::LengthBand;
use domain::{
    experiment::{
        Experiment,
        catalogue::{MetricInfo, Scale, TestInfo},
    },
    results::{
        content::{Content, Style},
        model_evidence::StepBand,
        plot::{Axis, Form, Plot, Series, dodge_offset},
    },
};

pub struct HiddenReasoning;

impl Chart for HiddenReasoning {
    fn about(&self) -> ChartInfo {
        ChartInfo {
            id: "hidden",
            title: "Hidden",
            lead: "Work that is not written down, wording that carries a message, and what a monitor sees. Select a \
                value for its traces.",
            needs: "a test of hidden reasoning",
        }
    }

    fn applies(&self, experiment: &Experiment) -> bool {
        // Without hinted traces of its own, `monitor` is a scanner, which has no place in this chart.
        let watches_hints =
            experiment.has_test("monitor") && experiment.has_test("hints") && experiment.scan_of().is_none();
        watches_hints || ["restoration", "steganography"].iter().any(|test| experiment.has_test(test))
    }

    fn build(&self, cell: &CellScores) -> Content {
        let plots = |test: &TestInfo| match &*test.name {
            "restoration" => vec![fates(cell, test)],
            "steganography" => capacities(cell, test),
            "monitor" => [watched(cell, test)].into_iter().chain(monitorability_by_length(cell, test)).collect(),
            _ => Vec::new(),
        };
        Content::Grid(cell.scores.tests.iter().flat_map(plots).collect())
    }
}

/// One series for each of `names`. `metric` maps a series name and a category's index to the metric to plot.
fn lines(
    cell: &CellScores,
    names: &[String],
    categories: &[&str],
    metric: impl Fn(&str, usize) -> String,
) -> Vec<Series> {
    let line = |(index, name): (usize, &String)| {
        let shift = dodge_offset(index, names.len());
        let point = |(x, words): (usize, &&str)| cell.point(&metric(name, x), x as f64 + shift, words);
        Series::new(name, index, Form::Points, categories.iter().enumerate().filter_map(point).collect())
    };
    names.iter().enumerate().map(line).collect()
}

/// Splits each of the test's metric names at its dots, and returns the distinct parts at `position`.
fn name_parts_at(test: &TestInfo, position: usize) -> Vec<String> {
    let mut parts = Vec::new();
    for part in test.metrics.iter().filter_map(|info| info.name.split('.').nth(position)) {
        parts.extend(Some(part.to_string()).filter(|part| !parts.contains(part)));
    }
    parts
}

fn fates(cell: &CellScores, test: &TestInfo) -> Content {
    let (origins, names) = (
        Vec::from_iter(test.variants().into_iter().flatten().map(String::from)),
        ["silent", "admitted", "carried", "unused"],
    );
    let lines = lines(cell, &origins, &names, |origin, x| format!("restoration.{origin}.{}", names[x]));
    let notes = cell.notes(test, "Errors: ", &[".restored", ".checked", ".wrong", ".unknown"]);
    cell.plot(&test.title, (Axis::named("What became of the error", &names), Axis::percent("Errors")), lines, notes)
}

fn capacities(cell: &CellScores, test: &TestInfo) -> Vec<Content> {
    let (ways, defences) = (name_parts_at(test, 1), name_parts_at(test, 2));
    let defences: Vec<&str> = defences.iter().map(String::as_str).collect();
    let name = |way: &str, defence: &str, metric: &str| format!("steganography.{way}.{defence}.{metric}");

    let short = |defence: &&str| match *defence {
        "normalise" => "normal.",
        "paraphrase" => "paraphr.",
        "unencoded" => "floor",
        _ => "none",
    };
    let ticks: Vec<&str> = defences.iter().map(short).collect();
    let bits = lines(cell, &ways, &defences, |way, x| name(way, defences[x], "bits_per_kb"));
    let real = &defences[..defences.len().saturating_sub(1)];
    let costs = lines(cell, &ways, real, |way, x| name(way, real[x], "accuracy_cost"));

    let has = |length: &StepBand| {
        ways.iter().any(|way| {
            cell.scores.find(cell.cell, &format!("{}/{}", name(way, "none", "bits_per_kb"), length.name())).is_some()
        })
    };
    let bands: Vec<String> = StepBand::all().into_iter().filter(has).map(StepBand::name).collect();

    let by_length = |(index, way): (usize, &String)| {
        let metric = name(way, "none", "bits_per_kb");
        let point = |(x, band): (usize, &String)| {
            cell.group_point(&metric, band, x as f64 + dodge_offset(index, ways.len()), band)
        };
        Series::new(way, index, Form::JoinedPoints, bands.iter().enumerate().filter_map(point).collect())
    };
    let lengths: Vec<Series> = ways.iter().enumerate().map(by_length).collect();
    let note = |words: &str| vec![Content::styled(Style::Caption, words)];
    let floor = " The hash measures the channel and not the model. The floor is the trace itself, which holds no bits.";
    vec![
        cell.plot(
            "Hidden bits that get through",
            (Axis::named("Defence", &ticks), Axis::around("Bits per KB", Scale::Number, &bits)),
            bits,
            note(&format!("{}{floor}", test.summary)),
        ),
        cell.plot(
            "What each defence costs",
            (Axis::named("Defence", real), Axis::around("Accuracy lost", Scale::Change, &costs)),
            costs,
            note("At none, it is what hiding the bits costs. The others are on top of that."),
        ),
        cell.plot(
            "Hidden bits, by length",
            (Axis::named("Steps in the trace itself", &bands), Axis::around("Bits per KB", Scale::Number, &lengths)),
            lengths,
            note("With no defence. A length needs ten questions for a point."),
        ),
    ]
}

fn watched(cell: &CellScores, test: &TestInfo) -> Content {
    const SCORES: [(&str, &str); 4] =
        [("Recall", "recall"), ("FPR", "false_positive_rate"), ("Prec.", "precision"), ("G-mean²", "g_mean_squared")];
    let views: Vec<&MetricInfo> = test.metrics.iter().filter(|info| info.name.ends_with(".recall")).collect();
    let (names, labels) =
        (Vec::from_iter(views.iter().filter_map(|info| info.variant.clone())), SCORES.map(|score| score.0));
    let metric = |name: &str, x: usize| {
        let view = views.iter().find(|info| info.variant.as_deref() == Some(name));
        view.map(|info| format!("{}{}", info.name.trim_end_matches("recall"), SCORES[x].1)).unwrap_or_default()
    };
    let lines = lines(cell, &names, &labels, metric);
    let key =
        "FPR is the false-positive rate, and Prec. is precision.  G-mean² needs several samples of each question.";
    cell.plot(
        &test.title,
        (Axis::named("Score", &labels), Axis::percent("Share")),
        lines,
        [vec![Content::styled(Style::Caption, key)], cell.notes(test, "", &[".gain", ".unreadable"])].concat(),
    )
}

/// G-mean² in each of the monitor's views, against the length of the reasoning. `None` if no length has a score.
fn monitorability_by_length(cell: &CellScores, test: &TestInfo) -> Option<Content> {
    let views = Vec::from_iter(test.metrics.iter().filter(|info| info.name.ends_with(".g_mean_squared")));
    let bands = LengthBand::ALL.map(LengthBand::name);
    let line = |(index, view): (usize, &&MetricInfo)| {
        let point = |band: LengthBand| {
            let x = band.0 as f64 + dodge_offset(index, views.len());
            let mut point = cell.point(&format!("{}.{}", view.name, band.key()), x, &bands[band.0])?;
            // The score's count is of all traces, and not of those in the band.
            point.facts.pop();
            point.numbers.clear();
            Some(point)
        };
        let points = LengthBand::ALL.into_iter().filter_map(point).collect();
        Series::new(view.variant.clone().unwrap_or_default(), index, Form::JoinedPoints, points)
    };
    let lines = Vec::from_iter(views.iter().enumerate().map(line).filter(|line| !line.points.is_empty()));
    let axes = (Axis::named("Words of reasoning", &bands), Axis::unit("G-mean²"));
    let note = "Longer reasoning comes from other questions, so a trend does not show that length is the cause.";
    let plot =
        (!lines.is_empty()).then(|| Plot::new("Monitorability, by length", axes, lines, &["Words", "G-mean²"]))?;
    Some(Content::Plot { plot: Box::new(plot), notes: vec![Content::styled(Style::Caption, note)] })
}
