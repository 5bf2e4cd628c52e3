//! How `anchors` is shown: the Anchors tab, with scores by tag and the receiver heads, and the graph on a trace's page.

use super::receivers::{HEADS, MIN_STEPS};
use crate::charts::{CellScores, Chart, ChartInfo};
use domain::{
    experiment::{Experiment, catalogue::Scale},
    results::{
        content::{Content, Style},
        plot::{Axis, Form, Plot, Point, Series},
    },
    trace::{
        Trace,
        evidence::anchors::{StepGraph, TAGS, TEST},
    },
};

/// The number of steps that a trace's card lists.
const LISTED: usize = 5;

/// A trace's map leaves out effects under this share of the largest, which would be white anyway.
const FAINTEST: f64 = 0.002;

pub struct AnchorsChart;

impl Chart for AnchorsChart {
    fn about(&self) -> ChartInfo {
        ChartInfo {
            id: TEST,
            title: "Anchors",
            lead: "Which kinds of step the rest of the reasoning leans on, and which heads single them out. A trace's \
                page has its own graph. Select a value for its traces.",
            needs: "the anchors test",
        }
    }

    fn applies(&self, experiment: &Experiment) -> bool {
        experiment.has_test(TEST)
    }

    fn build(&self, cell: &CellScores) -> Content {
        let overall = ["rests", "influence", "auroc", "auroc_nearness"].map(|name| format!("{TEST}.{name}"));
        let overall = Content::ScoreList { heading: None, metrics: overall.into() };
        let plots = [
            by_tag(
                cell,
                "influence",
                ("Influence on later steps", "Nats for each token"),
                Scale::Number,
                vec![overall],
            ),
            by_tag(
                cell,
                "importance",
                ("Importance to the answer, by resampling", "Nats above the floor"),
                Scale::Number,
                Vec::new(),
            ),
            by_tag(cell, "share", ("What the steps do", "Share of the steps"), Scale::Share, Vec::new()),
            heads(cell),
        ];
        Content::Grid(plots.into_iter().flatten().collect())
    }
}

fn by_tag(
    cell: &CellScores,
    metric: &str,
    (title, label): (&str, &str),
    scale: Scale,
    notes: Vec<Content>,
) -> Option<Content> {
    let mut points = Vec::new();
    for tag in TAGS {
        points.extend(cell.row_point(&format!("{TEST}.{tag}.{metric}"), points.len(), tag));
    }
    let axis = Axis::spanning(label, scale, points.iter().flat_map(Point::x_extent));
    let series = (!points.is_empty()).then(|| vec![Series::new(title, 0, Form::Rows, points)])?;
    Some(Content::Plot { plot: Box::new(Plot::rows(title, axis, series, &["Tag", label, "Traces"])), notes })
}

fn heads(cell: &CellScores) -> Option<Content> {
    let map = cell.map(TEST)?;
    let mut ranked = Vec::from_iter(map.entries());
    ranked.sort_by(|a, b| b.2.total_cmp(&a.2));
    let (highest, lowest) = (ranked.first()?.2, ranked.last()?.2);
    let point = |&(layer, head, kurtosis): &(usize, usize, f64)| Point {
        x: layer as f64,
        y: head as f64,
        shade: (kurtosis - lowest) / (highest - lowest).max(1e-9),
        facts: vec![layer.to_string(), head.to_string(), Scale::Number.format(kurtosis)],
        ..Point::default()
    };
    let series = vec![
        Series::new("Kurtosis", 0, Form::Shades, ranked.iter().map(point).collect()),
        Series::new("Receiver heads", 1, Form::Points, ranked.iter().take(HEADS).map(point).collect()),
    ];
    let axes = (Axis::numbered("Layer", map.means.len()), Axis::numbered("Head", map.means[0].len()));
    let note = format!(
        "The mean kurtosis of the attention that steps receive, over {} traces of {MIN_STEPS} steps or more. It runs from \
         {lowest:.1} to {highest:.1}. A head with a high one attends to few steps.",
        map.traces
    );
    let plot = Plot::new("Receiver heads", axes, series, &["Layer", "Head", "Kurtosis"]);
    Some(Content::Plot { plot: Box::new(plot), notes: vec![Content::styled(Style::Caption, note)] })
}

/// The trace's graph as a map, and the steps on which most rests.
pub fn panel(graph: &StepGraph, trace: &Trace) -> Content {
    let effects = || {
        graph
            .masked
            .iter()
            .flat_map(|it| (it.step + 1..).zip(&it.on_steps).map(|(later, &effect)| (it.step, later, effect)))
    };
    let largest = effects().map(|(.., effect)| effect).fold(0.0, f64::max);
    let tile = |(earlier, later, effect): (usize, usize, f64)| Point {
        x: earlier as f64,
        y: later as f64,
        shade: (effect / largest).sqrt(),
        facts: vec![earlier.to_string(), later.to_string(), Scale::Number.format(effect)],
        ..Point::default()
    };
    let tiles = Vec::from_iter(effects().filter(|(.., effect)| *effect > FAINTEST * largest).map(tile));
    let axes = ["Masked step", "Later step"].map(|label| Axis::numbered(label, trace.steps.len() + 1)).into();
    let map = (!tiles.is_empty()).then(|| {
        let series = vec![Series::new("Effect", 0, Form::Shades, tiles)];
        let plot =
            Plot::new("Which step uses which", axes, series, &["Masked step", "Later step", "Nats for each token"]);
        let note = format!(
            "The deepest blue is {} nats for each token. Select a step above to see what it rests on.",
            Scale::Number.format(largest)
        );
        Content::Grid(vec![Content::Plot { plot: Box::new(plot), notes: vec![Content::styled(Style::Caption, note)] }])
    });
    let mut ranked = Vec::from_iter(graph.masked.iter().map(|it| (it, it.on_steps.iter().sum::<f64>() + it.on_answer)));
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let attention = graph.receivers.as_ref().map_or(&[][..], |receivers| &receivers.attention);
    let rows = ranked.into_iter().take(LISTED).map(|(masked, _)| {
        let (index, number) = (masked.step - 1, |value: Option<f64>| {
            Content::text(value.map(|it| Scale::Number.format(it)).unwrap_or_default())
        });
        let rank = attention.get(index).map(|own| 1 + attention.iter().filter(|other| *other > own).count());
        vec![
            Content::Group(vec![
                Content::styled(Style::Quiet, format!("{}. ", masked.step)),
                Content::styled(Style::Step, &trace.steps[index]),
            ]),
            number(stats::mean(masked.on_steps.iter().copied())),
            number(Some(masked.on_answer)),
            Content::text(rank.map(|rank| format!("{rank} of {}", attention.len())).unwrap_or_default()),
        ]
    });
    let head = ["Step", "On later steps", "On the answer", "Rank in receiver heads"];
    Content::Group([Content::table("The steps on which most rests", &head, rows)].into_iter().chain(map).collect())
}
