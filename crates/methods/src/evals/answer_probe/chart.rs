//! The Probe tab: when the probe, the readout and the text have the final answer; a map by layer; and steering.

use super::{
    evidence::NAME,
    scores::{READERS, Reader},
};
use crate::charts::{CellScores, Chart, ChartInfo};
use domain::{
    experiment::{Experiment, catalogue::Scale},
    results::{
        content::{Content, Style},
        plot::{Axis, Form, Plot, Point, Series},
    },
};

pub struct ProbeChart;

impl Chart for ProbeChart {
    fn about(&self) -> ChartInfo {
        ChartInfo {
            id: NAME,
            title: "Probe",
            lead: "When the final answer can be read from the model's activations, on questions that the probes never \
                saw. Select a value for its traces.",
            needs: "the answer-probe test",
        }
    }

    fn applies(&self, experiment: &Experiment) -> bool {
        experiment.has_test(NAME)
    }

    fn build(&self, cell: &CellScores) -> Content {
        let prefix = format!("{NAME}.probe_");
        let mut percents: Vec<usize> =
            cell.scores.infos().filter_map(|info| info.name.strip_prefix(&prefix)?.parse().ok()).collect();
        percents.sort_unstable();
        Content::Grid(
            [by_step(cell, &percents)].into_iter().chain(map(cell, &percents)).chain(steering(cell)).collect(),
        )
    }
}

fn scores(names: &[&str]) -> Content {
    Content::ScoreList { heading: None, metrics: names.iter().map(|name| format!("{NAME}.{name}")).collect() }
}

fn by_step(cell: &CellScores, percents: &[usize]) -> Content {
    let line = |(style, reader): (usize, &Reader)| {
        let point = |&percent: &usize| {
            let x = percent as f64 / 100.0;
            cell.point(&format!("{NAME}.{}_{percent}", reader.name), x, &format!("{percent}%"))
        };
        let line = Series::new(reader.title, style, Form::JoinedPoints, percents.iter().filter_map(point).collect());
        Series { is_neutral: reader.name == "shuffled", ..line }
    };
    let axes = (Axis::percent("Share of the steps"), Axis::percent("Has the final answer"));
    let notes = vec![scores(&["excess", "after_probe", "after_shuffled", "after_readout", "after_text"])];
    cell.plot("When the answer is known", axes, READERS.iter().enumerate().map(line).collect(), notes)
}

fn map(cell: &CellScores, percents: &[usize]) -> Option<Content> {
    let map = cell.map(NAME).filter(|map| map.means.len() == percents.len())?;
    let names = Vec::from_iter(percents.iter().map(|percent| format!("{percent}%")));
    let chance = cell.scores.find(cell.cell, &format!("{NAME}.shuffled_0"))?.estimate.value?;
    let tile = |(cut, layer, accuracy): (usize, usize, f64)| Point {
        x: cut as f64,
        y: layer as f64,
        shade: ((accuracy - chance) / (1.0 - chance)).max(0.0),
        facts: vec![names[cut].clone(), layer.to_string(), Scale::Rate.format(accuracy)],
        ..Point::default()
    };
    let axes = (Axis::named("Share of the steps", &names), Axis::numbered("Layer", map.means[0].len()));
    let series = vec![Series::new("Accuracy", 0, Form::Shades, map.entries().map(tile).collect())];
    let note = format!(
        "How often each layer's probe predicts the final answer, on {} held-out traces. White is {}, as with shuffled \
         labels, and the deepest blue is 100%. The lines use the layer that did best on the training traces.",
        map.traces,
        Scale::Rate.format(chance)
    );
    let plot = Plot::new("By layer and step", axes, series, &["Share of the steps", "Layer", "Accuracy"]);
    Some(Content::Plot { plot: Box::new(plot), notes: vec![Content::styled(Style::Caption, note)] })
}

fn steering(cell: &CellScores) -> Option<Content> {
    let names = ["Random", "Along the probe"];
    let point = |(x, metric): (usize, &str)| cell.point(&format!("{NAME}.{metric}"), x as f64, names[x]);
    let points: Option<Vec<Point>> = ["steered_random", "steered"].into_iter().enumerate().map(point).collect();
    let axes = (Axis::named("Direction", &names), Axis::percent("Answers at the target"));
    let note = "The residual stream is shifted towards another option while the model reasons. If the answer follows, \
        the probe's direction can move it. That does not show that the model had decided before it reasoned.";
    let notes = vec![Content::styled(Style::Caption, note), scores(&["steering_excess", "steered_unanswered"])];
    Some(cell.plot("Steering", axes, vec![Series::new("Steered", 0, Form::Points, points?)], notes))
}
