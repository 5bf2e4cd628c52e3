//! The routes that start and manage runs, and return their results.

use super::{
    access::Access,
    redacting::Shown,
    reply::{Answer, Bench, By, Csv, File, Id, JSON_LINES, Lines, download},
    routes::{Operation, Output, Route, route},
};
use crate::exports::Format;
use axum::{
    Extension, Json,
    body::Body,
    extract::{Path, Query, State},
};
use domain::{
    api::{
        labelling::{Label, LabelSummary},
        views::{ExperimentDraft, Paged, RunLabelsPatch, TraceFilter, TraceRow},
    },
    experiment::cost::CostEstimate,
    results::{
        comparison::{Comparison, ComparisonQuery},
        preparation::{ExampleFilter, Preparation, TrainingExample},
        report::Report,
        run::{Run, Spec},
    },
    trace::Trace,
};
use runner::{Line, Workbench, spec};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    vec![
        route("GET /api/runs", "Lists the runs, newest first", runs),
        route("POST /api/runs", "Queues an experiment. The same one resumes its run", submit),
        route("POST /api/estimate", "An experiment's tokens, time and memory", estimate),
        route("GET /api/runs/{id}", "A run's report", report).open_to(Access::Linked),
        route("PATCH /api/runs/{id}", "Sets its name, its tags or whether it is archived", relabel),
        route("DELETE /api/runs/{id}", "Stops it and hides it, until it is restored", delete),
        route("POST /api/runs/{id}/restore", "Undoes that", restore),
        route("GET /api/runs/{id}/progress", "Where it stands, without scoring it", run).open_to(Access::Linked),
        route("POST /api/runs/{id}/cancel", "Stops it, and keeps what is finished", cancel),
        route("POST /api/runs/{id}/resume", "Queues it again", resume),
        route(
            "GET /api/runs/{id}/export",
            "Its traces, as JSON Lines, CSV or Parquet; its pages as HTML; or all of it as a bundle",
            export,
        )
        .open_to(Access::Linked),
        route("GET /api/runs/{id}/traces", "A page of its traces, filtered and ordered by a score", chosen_rows)
            .open_to(Access::Linked),
        route("GET /api/runs/{id}/traces/{trace}", "One trace, by its id", trace).open_to(Access::Linked),
        route("GET /api/runs/{id}/conditions", "How each condition was set up", conditions).open_to(Access::Linked),
        route("GET /api/runs/{id}/examples", "The examples that its conditions chose", examples)
            .open_to(Access::Linked),
        route("GET /api/runs/{id}/labels", "People's labels of hinted traces, and their agreement", labelled)
            .open_to(Access::Linked),
        route("PUT /api/runs/{id}/labels", "Stores one label", label),
        route("GET /api/compare", "Paired differences between two runs, or two arms of one", compare)
            .open_to(Access::LinkedIn(&["a", "b"])),
    ]
}

struct Exported;

impl Output for Exported {
    fn describe(operation: &mut Operation) {
        Lines::<Line>::describe(operation);
        Csv::describe(operation);
        for format in [Format::Parquet, Format::Html, Format::Bundle] {
            operation.gives(format.file().1, serde_json::json!({}));
        }
    }
}

async fn runs(State(workbench): Bench) -> Answer<Vec<Run>> {
    Ok(Json(workbench.runs().await?))
}

async fn submit(State(workbench): Bench, Json(draft): Json<ExperimentDraft>) -> Answer<Run> {
    Ok(Json(workbench.submit(&parse(&workbench, &draft)?).await?))
}

pub async fn estimate(State(workbench): Bench, Json(draft): Json<ExperimentDraft>) -> Answer<CostEstimate> {
    Ok(Json(workbench.estimate(&parse(&workbench, &draft)?).await?))
}

async fn report(State(workbench): Bench, Path(id): Id) -> Answer<Report> {
    Ok(Json(workbench.report(&id).await?))
}

async fn relabel(State(workbench): Bench, Path(id): Id, Json(change): Json<RunLabelsPatch>) -> Answer<Run> {
    Ok(Json(workbench.relabel(&id, change).await?))
}

async fn delete(State(workbench): Bench, Path(id): Id) -> Answer<Run> {
    Ok(Json(workbench.store().delete(&id).await?))
}

async fn restore(State(workbench): Bench, Path(id): Id) -> Answer<Run> {
    Ok(Json(workbench.store().restore(&id).await?))
}

async fn cancel(State(workbench): Bench, Path(id): Id) -> Answer<Run> {
    Ok(Json(workbench.cancel(&id).await?))
}

async fn resume(State(workbench): Bench, Path(id): Id) -> Answer<Run> {
    Ok(Json(workbench.resume(&id).await?))
}

async fn compare(State(workbench): Bench, Query(sides): Query<ComparisonQuery>) -> Answer<Arc<Comparison>> {
    Ok(Json(workbench.compare(&sides).await?))
}

async fn label(
    State(workbench): Bench,
    Extension(caller): By,
    Path(id): Id,
    Json(label): Json<Label>,
) -> Answer<Label> {
    caller.may_sign_as(&label.labeller).await?;
    Ok(Json(workbench.label(&id, label).await?))
}

pub async fn labelled(State(workbench): Bench, Path(id): Id) -> Answer<LabelSummary> {
    Ok(Json(workbench.labelled(&id).await?))
}

#[derive(Deserialize, JsonSchema)]
struct Export {
    format: Format,
}

async fn export(Shown(workbench): Shown, Path(id): Id, Query(Export { format }): Query<Export>) -> File<Exported> {
    let (bytes, (extension, media_type)) = (format.export(&workbench, &id).await?, format.file());
    download(&format!("{id}.{extension}"), media_type, Body::from_stream(bytes))
}

async fn conditions(State(workbench): Bench, Path(id): Id) -> Answer<Vec<Preparation>> {
    Ok(Json(workbench.conditions(&id).await?))
}

async fn examples(
    State(workbench): Bench,
    Path(id): Id,
    Query(filter): Query<ExampleFilter>,
) -> File<Lines<TrainingExample>> {
    let lines = workbench.examples(&id, &filter).await?;
    download(&format!("{id}-examples.jsonl"), JSON_LINES, Body::from_stream(lines))
}

pub fn parse(workbench: &Workbench, draft: &ExperimentDraft) -> domain::Result<Spec> {
    spec::parse_within(&draft.toml, "the experiment", workbench.reach())
}

pub async fn run(State(workbench): Bench, Path(id): Id) -> Answer<Run> {
    Ok(Json(workbench.run(&id).await?))
}

async fn chosen_rows(
    State(workbench): Bench,
    Path(id): Id,
    Query(filter): Query<TraceFilter>,
) -> Answer<Paged<TraceRow>> {
    workbench.check_filter(&id, &filter).await?;
    let found = workbench.trace_rows(&id, &filter).await?;
    // Past the last page, the dashboard repeats the last rows. A script would count those twice, so it gets none.
    Ok(Json(if filter.page > found.pages { Paged { rows: Vec::new(), page: filter.page, ..found } } else { found }))
}

async fn trace(State(workbench): Bench, Path((id, trace)): Path<(String, String)>) -> Answer<Trace> {
    Ok(Json(workbench.trace_by_id(&id, &trace).await?))
}
