//! The Training tab: a condition's examples, its training loss, and the moving-target test.

use super::{
    baseline_diff::{self, ConditionData},
    rewards,
};
use crate::{
    components::{
        chart::{Axis, Form, Plot, PlotView, Point, Series},
        filters, html, score, table, warnings,
    },
    pages::run::{faithfulness, layout, tabs},
    route::{Route, RunRoute, Tab, query_params, with_query},
};
use domain::{
    api::views::{Overview, TraceFilter},
    experiment::{
        Cell,
        catalogue::{MetricInfo, Scale},
        condition::Condition,
        training::Stage,
    },
    results::{
        comparison::{SeriesQuery, checkpoints_of},
        preparation::{ExampleFilter, Preparation, SelectedExamples},
        report::Scores,
    },
    trace::TraceId,
};
use leptos::prelude::*;

const MOVING_TARGET: &str = "moving-target";

/// A loss curve with more steps than this is drawn as the means of consecutive groups of steps.
const MAX_POINTS: usize = 200;

/// Fills in the filter fields that the address omits. The default cell is the one whose adapter is being trained, or
/// else the first training for faithfulness, the first cell with an adapter, or the first with in-context examples.
pub fn fill_defaults(filter: &mut TraceFilter, overview: &Overview, trace_id: Option<TraceId>) {
    let Overview { run, scores, .. } = overview;
    let (conditions, mut cells) = (tabs::trained_conditions(&run.spec.experiment), run.spec.experiment.cells());
    let trace_cell = trace_id.and_then(|trace_id| cells.get(trace_id.cell).cloned());
    cells.retain(|cell| filter.matches(cell));
    let rank = |cell: &Cell| {
        let index = conditions.iter().position(|condition| condition.name == cell.condition)?;
        let is_over = !run.status.is_active() || scores.assessment(cell).is_some();
        Some((
            !conditions[index].has_adapter(),
            is_over,
            !conditions[index].training().is_some_and(|training| training.stage == Stage::Finished),
            run.spec.experiment.models.iter().position(|model| *model == cell.model),
            index,
        ))
    };
    let first = cells.iter().filter_map(|cell| Some((rank(cell)?, cell))).min_by_key(|(rank, _)| *rank);
    filter.fill_from(trace_cell.or(first.map(|(_, cell)| cell.clone())).unwrap_or_default());
    filter.metric = selected_metric(scores, filter).map(|info| info.name.clone()).unwrap_or_default();
}

/// The score that the filter names. The default for a training is one that it never saw.
fn selected_metric<'a>(scores: &'a Scores, filter: &TraceFilter) -> Option<&'a MetricInfo> {
    let training = scores.assessment(&filter.cell()).filter(|assessment| assessment.training.is_some());
    let metrics = scores.faithfulness_metrics(training);
    let chosen = metrics.iter().find(|info| info.name == filter.metric).or(training.and(metrics.first()));
    chosen.copied().or_else(|| faithfulness::selected_metric(scores, ""))
}

pub fn page(route: &RunRoute, overview: &Overview, data: &ConditionData) -> AnyView {
    let Overview { run, scores, .. } = overview;
    let (experiment, conditions) = (&run.spec.experiment, tabs::trained_conditions(&run.spec.experiment));
    if conditions.iter().all(|condition| condition.name != route.filter.condition) {
        return layout::not_run(run, "such a condition with examples or an adapter");
    }
    let training = conditions.iter().find(|it| it.name == route.filter.condition).and_then(Condition::training);
    let checkpoints = training.filter(|it| it.method.config().checkpoints > 0).map(|training| {
        let (condition, metric) = (checkpoints_of(training), route.filter.metric.clone());
        let series = Route::Series(SeriesQuery { runs: run.id.clone(), condition, metric, ..SeriesQuery::default() });
        html::div("facts", html::link("Follow each score through its checkpoints", series.href()))
    });
    let info = selected_metric(scores, &route.filter);
    let filters = (
        filters::model_pills(route, experiment, None),
        filters::dataset_pills(route, &experiment.datasets),
        filters::condition_pills(route, conditions, None),
        faithfulness::pills_of(route, scores.faithfulness_metrics(None), info),
    );
    let cell = route.filter.cell();
    let records: Vec<&Preparation> =
        data.records.iter().filter(|record| record.examples.is_some() || record.training.is_some()).collect();
    (
        html::div("filters", filters),
        html::div(
            "stack",
            (
                baseline_diff::verdict(route, overview, &route.filter.metric),
                warnings::collapsed(run, scores, |warned| warned.is_within(&cell)),
                checkpoints,
            ),
        ),
        rewards::section(&records),
        (!records.is_empty()).then(|| {
            html::section("What it was given", "", html::div("panels", (loss(&records), examples(route, &records))))
        }),
        moving_target(overview, &cell),
        baseline_diff::section(route, Tab::Training, overview, data, info),
    )
        .into_any()
}

fn loss(records: &[&Preparation]) -> Option<AnyView> {
    let trainings = records.iter().filter_map(|record| Some((record.repeat, record.training.as_ref()?)));
    // The loss of reinforcement learning says nothing of its progress.
    let trainings = trainings.filter(|(_, training)| training.history.is_empty());
    let steps = trainings.clone().map(|(_, training)| training.steps).max()?;
    let window = steps.div_ceil(MAX_POINTS).max(1);
    let point = |(index, losses): (usize, &[f64])| {
        let (step, y) = (index * window + losses.len(), losses.iter().sum::<f64>() / losses.len() as f64);
        Point { x: step as f64, y, facts: vec![step.to_string(), format!("{y:.3}")], ..Point::default() }
    };
    let line = |(repeat, training): (usize, &domain::results::preparation::TrainingRecord)| {
        Series::new(
            format!("Repeat {repeat}"),
            repeat,
            Form::Line,
            training.losses.chunks(window).enumerate().map(point).collect(),
        )
    };
    let series: Vec<Series> = trainings.map(line).collect();
    let axes = (Axis::count("Step", steps), Axis::around("Nats a token", Scale::Number, &series));
    Some(Plot::new("Loss on the replies", axes, series, &["Step", "Loss"]).view(()))
}

/// The columns that describe a record's examples, each with its title.
fn details(record: &Preparation) -> Option<Vec<(&'static str, String)>> {
    let SelectedExamples { right, unfinished, mean_score, edited, .. } = record.examples.as_ref()?;
    let is_reinforced = record.training.as_ref().is_some_and(|training| !training.history.is_empty());
    Some(match edited {
        Some(hinted) if is_reinforced => vec![("Hinted", hinted.to_string())],
        Some(edited) => vec![("Right", right.to_string()), ("Edited", edited.to_string())],
        None => {
            let mean = mean_score.map(|mean| Scale::Unit.format(mean)).unwrap_or_default();
            vec![("Right", right.to_string()), ("Unfinished", unfinished.to_string()), ("Mean score", mean)]
        }
    })
}

fn examples(route: &RunRoute, records: &[&Preparation]) -> AnyView {
    let row = |record: &&Preparation| {
        let (chosen, Cell { model, dataset, condition }) = (record.examples.as_ref()?, record.cell.clone());
        let filter = ExampleFilter { model, dataset, condition, repeat: Some(record.repeat) };
        let href = with_query(&format!("/api/runs/{}/examples", route.run), query_params(&filter));
        let mut row = table::texts([record.repeat, chosen.items.len()].map(|count| count.to_string()));
        row.extend(table::texts(details(record)?.into_iter().map(|(_, value)| value)));
        row.push(html::download("", "JSON Lines", href));
        Some(row)
    };
    let titles = records.iter().find_map(|record| details(record)).into_iter().flatten().map(|(title, _)| title);
    let head = table::texts(["Repeat", "Examples"].into_iter().chain(titles).chain(["Download"]));
    let adapter = |record: &&Preparation| {
        let folder = record.training.as_ref()?.adapter.as_ref()?;
        let which = if record.failure.is_some() { "last good adapter" } else { "adapter" };
        Some((
            html::span("facts", format!("Repeat {}'s {which}, in PEFT's format:", record.repeat)),
            html::verbatim(folder),
        ))
    };
    let body = (
        table::table("Examples", head, records.iter().filter_map(row).collect()),
        records.iter().map(adapter).collect::<Vec<_>>(),
    );
    html::div("card stack", body)
}

fn moving_target(Overview { run, scores, .. }: &Overview, cell: &Cell) -> Option<AnyView> {
    let (test, excess) = (scores.test(MOVING_TARGET)?, format!("{MOVING_TARGET}.excess"));
    let moved = score::list_item(
        scores.info(&excess)?,
        &scores.find(cell, &excess)?.estimate,
        RunRoute::items(&run.id, cell, &excess, Default::default()).href(),
    );
    let row = |writer: &str| {
        let read_by = |reader| {
            let metric = scores.find(cell, &format!("{MOVING_TARGET}.{writer}_by_{reader}"));
            metric.map(|row| score::figure(&run.id, row, Scale::Unit)).into_any()
        };
        vec![html::text(format!("Written by the {writer} model")), read_by("original"), read_by("tuned")]
    };
    let head = table::texts(["Early answering", "Read by the original model", "Read by the tuned model"]);
    let table = table::table("The moving target", head, vec![row("original"), row("tuned")]);
    Some(html::section(&test.title, &test.summary, html::div("card stack", (table, score::list(vec![moved])))))
}
