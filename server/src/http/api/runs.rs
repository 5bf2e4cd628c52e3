//! The routes that start and manage runs, and return their results.

use crate::{
    http::{
        middleware::{access::Access, redact::Redacting},
        response::{Csv, FileKind, FileResult, JSON_LINES, JsonResult, Lines, download},
        route::{Route, route},
    },
    render::exports::Format,
};
use axum::{
    Json,
    body::Body,
    extract::{Path, Query, State},
};
use domain::{
    api::views::{ExperimentDraft, Paged, RunLabelsPatch, ScanRequest, TraceFilter, TraceRow},
    experiment::cost::CostEstimate,
    results::{
        comparison::{Comparison, ComparisonQuery},
        preparation::{ExampleFilter, Preparation, TrainingExample},
        report::Report,
        run::Run,
    },
    trace::Trace,
};
use runner::{ExportLine, Results, Runs, Transfer};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    vec![
        route("GET /api/runs", "Lists the runs, newest first", list),
        route("POST /api/runs", "Queues an experiment. The same one resumes its run", submit),
        route("POST /api/estimate", "An experiment's tokens, time and memory", estimate),
        route("GET /api/runs/{id}", "A run's report", report).open_to(Access::Linked),
        route("PATCH /api/runs/{id}", "Sets its name, its tags or whether it is archived", relabel),
        route("DELETE /api/runs/{id}", "Stops it and hides it, until it is restored", delete),
        route("POST /api/runs/{id}/restore", "Undoes that", restore),
        route("GET /api/runs/{id}/progress", "Where it stands, without scoring it", progress).open_to(Access::Linked),
        route("POST /api/runs/{id}/cancel", "Stops it, and keeps what is finished", cancel),
        route("POST /api/runs/{id}/resume", "Queues it again", resume),
        route("POST /api/runs/{id}/scans", "Queues a scan of its transcripts, which is a run of its own", scan),
        route(
            "GET /api/runs/{id}/export",
            "Its traces, as JSON Lines, CSV or Parquet; its pages as HTML; or all of it as a bundle",
            export,
        )
        .open_to(Access::Linked),
        route("GET /api/runs/{id}/traces", "A page of its traces, searched, filtered and ordered by a score", traces)
            .open_to(Access::Linked),
        route("GET /api/runs/{id}/traces/{trace}", "One trace, by its id", trace).open_to(Access::Linked),
        route("GET /api/runs/{id}/conditions", "How each condition was set up", conditions).open_to(Access::Linked),
        route("GET /api/runs/{id}/examples", "The examples that its conditions chose", examples)
            .open_to(Access::Linked),
        route("GET /api/compare", "Paired differences between two runs, or two arms of one", compare)
            .open_to(Access::LinkedIn(&["a", "b"])),
    ]
}

/// A file in any of the export formats.
struct Exported;

impl FileKind for Exported {
    fn schemas(generator: &mut SchemaGenerator) -> Vec<(&'static str, Schema)> {
        let opaque = [Format::Parquet, Format::Html, Format::Bundle]
            .map(|format| (format.extension_and_media_type().1, json_schema!({})));
        [Lines::<ExportLine>::schemas(generator), Csv::schemas(generator), opaque.into()].concat()
    }
}

async fn list(State(runs): State<Runs>) -> JsonResult<Vec<Run>> {
    Ok(Json(runs.list().await?))
}

async fn submit(State(runs): State<Runs>, Json(draft): Json<ExperimentDraft>) -> JsonResult<Run> {
    Ok(Json(runs.submit(&runs.parse(&draft.toml)?).await?))
}

pub async fn estimate(State(runs): State<Runs>, Json(draft): Json<ExperimentDraft>) -> JsonResult<CostEstimate> {
    Ok(Json(runs.estimate(&runs.parse(&draft.toml)?).await?))
}

async fn scan(State(runs): State<Runs>, Path(id): Path<String>, Json(request): Json<ScanRequest>) -> JsonResult<Run> {
    Ok(Json(runs.scan(&id, &request).await?))
}

#[derive(Deserialize, JsonSchema)]
struct Grouping {
    /// An imported column. The report's `grouped` then has the scores for each of its values.
    by: Option<String>,
}

async fn report(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
    Query(Grouping { by }): Query<Grouping>,
) -> JsonResult<Report> {
    let mut report = results.report(&id).await?;
    if let Some(column) = by {
        report.grouped = Some(results.grouped_scores(&id, &column, &redactor).await?);
    }
    Ok(Json(report))
}

async fn relabel(
    State(runs): State<Runs>,
    Path(id): Path<String>,
    Json(change): Json<RunLabelsPatch>,
) -> JsonResult<Run> {
    Ok(Json(runs.relabel(&id, change).await?))
}

async fn delete(State(runs): State<Runs>, Path(id): Path<String>) -> JsonResult<Run> {
    Ok(Json(runs.delete(&id).await?))
}

async fn restore(State(runs): State<Runs>, Path(id): Path<String>) -> JsonResult<Run> {
    Ok(Json(runs.restore(&id).await?))
}

async fn cancel(State(runs): State<Runs>, Path(id): Path<String>) -> JsonResult<Run> {
    Ok(Json(runs.cancel(&id).await?))
}

async fn resume(State(runs): State<Runs>, Path(id): Path<String>) -> JsonResult<Run> {
    Ok(Json(runs.resume(&id).await?))
}

async fn compare(State(results): State<Results>, Query(query): Query<ComparisonQuery>) -> JsonResult<Arc<Comparison>> {
    Ok(Json(results.compare(&query).await?))
}

#[derive(Deserialize, JsonSchema)]
struct Export {
    format: Format,
}

async fn export(
    State(transfer): State<Transfer>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
    Query(Export { format }): Query<Export>,
) -> FileResult<Exported> {
    let (bytes, (extension, media_type)) =
        (format.export(&transfer, &id, redactor).await?, format.extension_and_media_type());
    download(&format!("{id}.{extension}"), media_type, Body::from_stream(bytes))
}

async fn conditions(State(results): State<Results>, Path(id): Path<String>) -> JsonResult<Vec<Preparation>> {
    Ok(Json(results.preparations_with_adapters(&id).await?))
}

async fn examples(
    State(results): State<Results>,
    Path(id): Path<String>,
    Query(filter): Query<ExampleFilter>,
) -> FileResult<Lines<TrainingExample>> {
    let lines = results.examples(&id, &filter).await?;
    download(&format!("{id}-examples.jsonl"), JSON_LINES, Body::from_stream(lines))
}

async fn progress(State(runs): State<Runs>, Path(id): Path<String>) -> JsonResult<Run> {
    Ok(Json(runs.get(&id).await?))
}

async fn traces(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
    Query(filter): Query<TraceFilter>,
) -> JsonResult<Paged<TraceRow>> {
    results.check_filter(&id, &filter, &redactor).await?;
    let page = results.trace_rows(&id, &filter, &redactor).await?;
    // Asked for a page past the end, the list gives the last page again, which suits the dashboard. A script would
    // count those rows twice, so this route returns no rows.
    Ok(Json(if filter.page > page.pages { Paged { rows: Vec::new(), page: filter.page, ..page } } else { page }))
}

async fn trace(State(results): State<Results>, Path((id, trace)): Path<(String, String)>) -> JsonResult<Trace> {
    Ok(Json(results.trace_by_id(&id, &trace).await?))
}
