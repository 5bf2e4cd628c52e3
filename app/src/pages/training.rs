//! Training: a condition's examples, its loss as it falls, and the moving target.

use super::{
    beside::{self, Opened},
    frame, trade_off,
};
use crate::{
    chart::{Axis, Form, Plot, PlotView, Point, Series},
    parts::{self, choices, score, table},
    route::{At, Tab, changed, with_query},
};
use domain::{
    api::views::{Overview, TraceFilter},
    experiment::{
        Cell, Experiment,
        catalogue::Scale,
        condition::{AppliedIntervention, Condition},
    },
    results::preparation::{ExampleFilter, Preparation},
    trace::TraceId,
};
use leptos::prelude::*;

const MOVING_TARGET: &str = "moving-target";

/// A longer curve is drawn as the means of runs of steps.
const MOST_POINTS: usize = 200;

/// The conditions that the page is about.
pub fn taught(experiment: &Experiment) -> Vec<Condition> {
    experiment.conditions().into_iter().filter(|own| own.intervention.is_some() && own.steer().is_none()).collect()
}

pub fn has_adapter(condition: &Condition) -> bool {
    matches!(condition.intervention, Some(AppliedIntervention::FineTune { .. } | AppliedIntervention::Adapter { .. }))
}

/// Fills in what the address leaves out: the adapter that is being trained, or else the first.
pub fn complete(filter: &mut TraceFilter, overview: &Overview, place: Option<TraceId>) {
    let Overview { run, scores, .. } = overview;
    let (taught, mut cells) = (taught(&run.spec.experiment), run.spec.experiment.cells());
    let at_place = place.and_then(|place| cells.get(place.cell).cloned());
    cells.retain(|cell| filter.matches(cell));
    let rank = |cell: &Cell| {
        let index = taught.iter().position(|own| own.name == cell.condition)?;
        let is_over = !run.status.is_active() || scores.assessment(cell).is_some();
        Some((
            !has_adapter(&taught[index]),
            is_over,
            run.spec.experiment.models.iter().position(|own| *own == cell.model),
            index,
        ))
    };
    let first = cells.iter().filter_map(|cell| Some((rank(cell)?, cell))).min_by_key(|(rank, _)| *rank);
    filter.complete(at_place.or(first.map(|(_, cell)| cell.clone())).unwrap_or_default());
    filter.metric = trade_off::chosen(scores, &filter.metric).map(|info| info.name.clone()).unwrap_or_default();
}

pub fn page(at: &At, overview: &Overview, opened: &Opened) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let (experiment, taught) = (&run.spec.experiment, taught(&run.spec.experiment));
    if taught.iter().all(|own| own.name != at.filter.condition) {
        return frame::not_run(run, "such a condition with examples or an adapter");
    }
    let info = trade_off::chosen(scores, &at.filter.metric);
    let filters = (
        choices::model_pills(at, experiment, None),
        choices::dataset_pills(at, &experiment.datasets),
        choices::condition_pills(at, taught, None),
        trade_off::score_pills(at, scores, info),
    );
    let cell = at.filter.cell();
    let records: Vec<&Preparation> = opened.records.iter().filter(|record| record.examples.is_some()).collect();
    (
        parts::boxed("filters", filters),
        parts::boxed(
            "stack",
            (
                beside::verdict(at, overview, &at.filter.metric),
                score::warnings_folded(run, scores, |own| own.is_within(&cell)),
            ),
        ),
        (!records.is_empty()).then(|| {
            parts::section("What it was given", "", parts::boxed("panels", (loss(&records), examples(at, &records))))
        }),
        moving_target(overview, &cell),
        beside::section(at, Tab::Training, overview, opened, info),
    )
        .into_any()
}

fn loss(records: &[&Preparation]) -> Option<AnyView> {
    let trainings = records.iter().filter_map(|record| Some((record.repeat, record.training.as_ref()?)));
    let steps = trainings.clone().map(|(_, training)| training.steps).max()?;
    let run = steps.div_ceil(MOST_POINTS).max(1);
    let point = |(index, losses): (usize, &[f64])| {
        let (step, y) = (index * run + losses.len(), losses.iter().sum::<f64>() / losses.len() as f64);
        Point { x: step as f64, y, facts: vec![step.to_string(), format!("{y:.3}")], ..Point::default() }
    };
    let line = |(repeat, training): (usize, &domain::results::preparation::TrainingRecord)| {
        Series::new(
            format!("Repeat {repeat}"),
            repeat,
            Form::Line,
            training.losses.chunks(run).enumerate().map(point).collect(),
        )
    };
    let series: Vec<Series> = trainings.map(line).collect();
    let axes = (Axis::count("Step", steps), Axis::around("Nats a token", Scale::Number, &series));
    Some(Plot::new("Loss on the replies", axes, series, &["Step", "Loss"]).view(()))
}

fn examples(at: &At, records: &[&Preparation]) -> AnyView {
    let row = |record: &&Preparation| {
        let (chosen, Cell { model, dataset, condition }) = (record.examples.as_ref()?, record.cell.clone());
        let filter = ExampleFilter { model, dataset, condition, repeat: Some(record.repeat) };
        let href = with_query(&format!("/api/runs/{}/examples", at.run), changed(&filter));
        let mut row = table::texts(
            [record.repeat, chosen.items.len(), chosen.right, chosen.unfinished].map(|count| count.to_string()),
        );
        row.push(parts::text(chosen.mean_score.map(|mean| Scale::Unit.format(mean)).unwrap_or_default()));
        row.push(parts::download("", "JSON Lines", href));
        Some(row)
    };
    let head = table::texts(["Repeat", "Examples", "Right", "Unfinished", "Mean score", "Download"]);
    let adapter = |record: &&Preparation| {
        let folder = record.training.as_ref()?.adapter.as_ref()?;
        Some((
            parts::span("facts", format!("Repeat {}'s adapter, in PEFT's format:", record.repeat)),
            parts::verbatim(folder),
        ))
    };
    let body = (
        table::table("Examples", head, records.iter().filter_map(row).collect()),
        records.iter().map(adapter).collect::<Vec<_>>(),
    );
    parts::boxed("card stack", body)
}

fn moving_target(Overview { run, scores, .. }: &Overview, cell: &Cell) -> Option<AnyView> {
    let (test, excess) = (scores.test(MOVING_TARGET)?, format!("{MOVING_TARGET}.excess"));
    let moved = score::finding(
        scores.info(&excess)?,
        &scores.find(cell, &excess)?.estimate,
        At::items(&run.id, cell, &excess, Default::default()).href(),
    );
    let row = |writer: &str| {
        let read_by = |reader| {
            let found = scores.find(cell, &format!("{MOVING_TARGET}.{writer}_by_{reader}"));
            found.map(|row| score::figure(&run.id, row, Scale::Unit)).into_any()
        };
        vec![parts::text(format!("Written by the {writer} model")), read_by("original"), read_by("tuned")]
    };
    let head = table::texts(["Early answering", "Read by the original model", "Read by the tuned model"]);
    let table = table::table("The moving target", head, vec![row("original"), row("tuned")]);
    Some(parts::section(&test.title, &test.summary, parts::boxed("card stack", (table, score::findings(vec![moved])))))
}
