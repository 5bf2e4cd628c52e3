//! The routes under `/api/views`. They serve the dashboard's pages and may change with them, so they are not in the
//! OpenAPI description.
//!
//! Unlike the public API, they send a trace with its readouts' prompts compact (see `Trace::compact_prompts`).

use super::{annotations, evidence};
use crate::{
    http::{
        middleware::{access::Access, redact::Redacting},
        response::JsonResult,
        route::{Route, internal},
    },
    render::figures,
};
use app::PlotExport;
use axum::{
    Json,
    extract::{Path, Query, State},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use domain::{
    Error,
    api::review::Review,
    api::views::{
        ChartView, ColumnValues, Curves, DraftProblem, DraftSummary, ExperimentDraft, Overview, Paged, RunFilter,
        RunRow, RunView, TraceFilter, TraceRow, TraceView, UnlearningPoint,
    },
    error::Context as _,
    experiment::{catalogue::Catalogue, cost::CostEstimate},
    results::{
        comparison::{ComparisonQuery, ComparisonView, FlipCursor, SeriesQuery, SeriesView},
        preparation::Preparation,
        report::GroupedScores,
    },
    trace::{Trace, TraceId},
};
use runner::{Results, Runs, config};
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    vec![
        internal("GET /api/views/catalogue", catalogue),
        internal("POST /api/views/check", check),
        internal("POST /api/views/estimate", estimate),
        internal("GET /api/views/compare", comparison_view).open_to(Access::LinkedIn(&["a", "b"])),
        internal("GET /api/views/series", series).open_to(Access::LinkedIn(&["runs"])),
        internal("POST /api/views/figures/{format}", figure).open_to(Access::AnyLink),
        internal("GET /api/views/evidence", evidence::for_page),
        internal("GET /api/views/drafts/{test}", evidence::draft),
        internal("GET /api/views/calibration", evidence::calibration),
        internal("GET /api/views/reviews/{review}", review).open_to(Access::Linked),
        internal("GET /api/views/runs", run_rows),
        internal("GET /api/views/runs/{id}", run_view).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/queue", annotations::label_queue),
        internal("GET /api/views/runs/{id}/labels", annotations::label_summary).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/overview", overview).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/plotted", unlearning_points).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/unrated", annotations::rating_queue),
        internal("GET /api/views/runs/{id}/ratings", annotations::rating_summary).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/curves", curves).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/charts/{chart}", chart).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/conditions", conditions_of).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/baselines/{cell}/{position}", baseline).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/columns", columns).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/groups", groups).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/traces", trace_rows).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/traces/first", first_trace).open_to(Access::Linked),
        internal("GET /api/views/runs/{id}/traces/{cell}/{position}", trace).open_to(Access::Linked),
    ]
}

/// The tests, interventions, settings, datasets and presets, and on a shared server its allowlist.
async fn catalogue(State(runs): State<Runs>) -> Json<Catalogue> {
    Json(Catalogue { offered: runs.policy().offered(), ..config::catalogue() })
}

/// Validates a draft. An invalid draft is a normal response and not an HTTP error, because the page calls this as the
/// user types.
async fn check(
    State(runs): State<Runs>,
    Json(draft): Json<ExperimentDraft>,
) -> Json<Result<DraftSummary, DraftProblem>> {
    Json(runs.parse(&draft.toml).map(config::describe).map_err(DraftProblem::from))
}

/// Estimates a draft's cost. As in [`check`], a draft that cannot run is a normal response.
async fn estimate(
    State(runs): State<Runs>,
    Json(draft): Json<ExperimentDraft>,
) -> Json<Result<CostEstimate, DraftProblem>> {
    let estimate = async { runs.estimate(&runs.parse(&draft.toml)?).await };
    Json(estimate.await.map_err(DraftProblem::from))
}

/// Renders a chart as a `data:` URL, for the browser to save.
async fn figure(Path(format): Path<String>, Json(plot): Json<serde_json::Value>) -> JsonResult<String> {
    let (media_type, draw): (_, fn(&str) -> _) = match &*format {
        "png" => ("image/png", figures::png),
        "pdf" => ("application/pdf", figures::pdf),
        _ => return Err(Error::NotFound("a figure is drawn as `png` or `pdf`".into()).into()),
    };
    let drawing = tokio::task::spawn_blocking(move || draw(&app::Plot::read(&plot)?.figure()));
    let bytes = drawing.await.or_failure("cannot draw the figure")??;
    Ok(Json(format!("data:{media_type};base64,{}", BASE64_STANDARD.encode(bytes))))
}

async fn comparison_view(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Query(query): Query<ComparisonQuery>,
    Query(cursor): Query<FlipCursor>,
) -> JsonResult<ComparisonView> {
    let mut view = results.comparison_view(&query, cursor).await?;
    view.flipped.iter_mut().flatten().try_for_each(|(_, trace)| redactor.compact_prompts(trace))?;
    Ok(Json(view))
}

async fn series(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Query(query): Query<SeriesQuery>,
) -> JsonResult<SeriesView> {
    let mut view = results.series(query).await?;
    view.stops
        .iter_mut()
        .flat_map(|stop| &mut stop.trace)
        .try_for_each(|(_, trace)| redactor.compact_prompts(trace))?;
    Ok(Json(view))
}

async fn review(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
) -> JsonResult<Review> {
    Ok(Json(results.review_view(&id, &redactor).await?))
}

async fn run_rows(State(results): State<Results>, Query(filter): Query<RunFilter>) -> JsonResult<Paged<RunRow>> {
    Ok(Json(results.run_rows(&filter).await?))
}

async fn run_view(State(results): State<Results>, Path(id): Path<String>) -> JsonResult<RunView> {
    Ok(Json(results.run_view(&id).await?))
}

async fn chart(
    State(results): State<Results>,
    Path((id, chart)): Path<(String, String)>,
    Query(filter): Query<TraceFilter>,
) -> JsonResult<ChartView> {
    Ok(Json(results.chart(&id, &chart, &filter.cell()).await?))
}

async fn overview(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
) -> JsonResult<Overview> {
    let mut overview = results.overview(&id).await?;
    overview.latest.iter_mut().try_for_each(|(_, trace)| redactor.compact_prompts(trace))?;
    Ok(Json(overview))
}

async fn curves(State(results): State<Results>, Path(id): Path<String>) -> JsonResult<Arc<Vec<Curves>>> {
    Ok(Json(results.curves(&id).await?))
}

async fn columns(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
) -> JsonResult<Arc<Vec<ColumnValues>>> {
    Ok(Json(results.columns(&id, &redactor).await?))
}

async fn groups(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
    Query(filter): Query<TraceFilter>,
) -> JsonResult<GroupedScores> {
    Ok(Json(results.grouped_scores(&id, &filter.column, &redactor).await?))
}

async fn trace_rows(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
    Query(filter): Query<TraceFilter>,
) -> JsonResult<Paged<TraceRow>> {
    Ok(Json(results.trace_rows(&id, &filter, &redactor).await?))
}

async fn first_trace(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
    Query(filter): Query<TraceFilter>,
) -> JsonResult<Option<TraceView>> {
    Ok(Json(results.trace_view(&id, None, &filter, &redactor).await?))
}

async fn trace(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Path((id, cell, position)): Path<(String, usize, usize)>,
    Query(filter): Query<TraceFilter>,
) -> JsonResult<Option<TraceView>> {
    Ok(Json(results.trace_view(&id, Some(TraceId { cell, position }), &filter, &redactor).await?))
}

async fn conditions_of(
    State(results): State<Results>,
    Path(id): Path<String>,
    Query(filter): Query<TraceFilter>,
) -> JsonResult<Vec<Preparation>> {
    Ok(Json(results.preparations_of(&id, &filter.cell()).await?))
}

async fn unlearning_points(
    State(results): State<Results>,
    Path(id): Path<String>,
    Query(filter): Query<TraceFilter>,
) -> JsonResult<Vec<UnlearningPoint>> {
    Ok(Json(results.unlearning_points(&id, &filter).await?))
}

async fn baseline(
    State(results): State<Results>,
    Redacting(redactor): Redacting,
    Path((id, cell, position)): Path<(String, usize, usize)>,
) -> JsonResult<Option<(TraceId, Trace)>> {
    let mut baseline = results.baseline_of(&id, TraceId { cell, position }).await?;
    baseline.iter_mut().try_for_each(|(_, trace)| redactor.compact_prompts(trace))?;
    Ok(Json(baseline))
}
