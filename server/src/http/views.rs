//! The routes under `/api/views`. They serve the dashboard's pages and may change with them, so they are not in the
//! OpenAPI description.

use super::{
    access::Access,
    evidence, ratings,
    reply::{Answer, Bench, Id, Refusal},
    routes::{Route, view},
    runs::{estimate, labelled, parse},
};
use crate::figures;
use app::PlotExport;
use axum::{
    Json,
    extract::{Path, Query, State},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use domain::{
    Error,
    api::{
        labelling::{AnnotationCursor, AnnotationQueue},
        views::{
            ChartView, Curves, DraftSummary, ExperimentDraft, Overview, Paged, RunFilter, RunRow, RunView, TraceFilter,
            TraceRow, TraceView, UnlearningPoint,
        },
    },
    error::Context,
    experiment::{catalogue::Catalogue, cost::CostEstimate},
    results::{
        comparison::{ComparisonQuery, ComparisonView, FlipCursor, SeriesQuery, SeriesView},
        preparation::Preparation,
    },
    trace::{Trace, TraceId},
};
use runner::spec;
use std::sync::Arc;

pub fn routes() -> Vec<Route> {
    vec![
        view("GET /api/views/catalogue", async |State(workbench): Bench| {
            Json(Catalogue { offered: workbench.reach().offered(), ..spec::catalogue() })
        }),
        view("POST /api/views/check", check),
        view("POST /api/views/estimate", estimate_for_page),
        view("GET /api/views/compare", comparison_view).open_to(Access::LinkedIn(&["a", "b"])),
        view("GET /api/views/series", series).open_to(Access::LinkedIn(&["runs"])),
        view("POST /api/views/figures/{format}", figure).open_to(Access::Guest),
        view("GET /api/views/evidence", evidence::for_page),
        view("GET /api/views/drafts/{test}", evidence::draft),
        view("GET /api/views/calibration", evidence::calibration),
        view("GET /api/views/runs", run_rows),
        view("GET /api/views/runs/{id}", run_view).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/queue", queue),
        view("GET /api/views/runs/{id}/labels", labelled).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/overview", overview).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/plotted", plotted).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/unrated", ratings::queue),
        view("GET /api/views/runs/{id}/ratings", ratings::rated).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/curves", curves).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/charts/{chart}", chart).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/conditions", conditions_of).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/baselines/{cell}/{position}", baseline).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/traces", trace_rows).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/traces/first", first_trace).open_to(Access::Linked),
        view("GET /api/views/runs/{id}/traces/{cell}/{position}", trace).open_to(Access::Linked),
    ]
}

/// Validates a draft. An invalid draft is a normal response and not an HTTP error, because the page calls this as the
/// user types.
async fn check(State(workbench): Bench, Json(draft): Json<ExperimentDraft>) -> Json<Result<DraftSummary, String>> {
    Json(parse(&workbench, &draft).map(spec::describe).map_err(|error| error.to_string()))
}

/// Estimates a draft's cost. As in [`check`], a draft that cannot run is a normal response.
async fn estimate_for_page(workbench: Bench, draft: Json<ExperimentDraft>) -> Json<Result<CostEstimate, String>> {
    Json(estimate(workbench, draft).await.map(|Json(estimate)| estimate).map_err(|Refusal(_, error)| error))
}

/// Renders a chart as a `data:` URL, for the browser to save.
async fn figure(Path(format): Id, Json(plot): Json<serde_json::Value>) -> Answer<String> {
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
    State(workbench): Bench,
    Query(sides): Query<ComparisonQuery>,
    Query(flipping): Query<FlipCursor>,
) -> Answer<ComparisonView> {
    Ok(Json(workbench.comparison_view(&sides, flipping).await?))
}

async fn series(State(workbench): Bench, Query(along): Query<SeriesQuery>) -> Answer<SeriesView> {
    Ok(Json(workbench.series(along).await?))
}

async fn queue(
    State(workbench): Bench,
    Path(id): Id,
    Query(sitting): Query<AnnotationCursor>,
) -> Answer<AnnotationQueue> {
    Ok(Json(workbench.queue(&id, &sitting).await?))
}

async fn run_rows(State(workbench): Bench, Query(filter): Query<RunFilter>) -> Answer<Paged<RunRow>> {
    Ok(Json(workbench.run_rows(&filter).await?))
}

async fn run_view(State(workbench): Bench, Path(id): Id) -> Answer<RunView> {
    Ok(Json(workbench.run_view(&id).await?))
}

async fn chart(
    State(workbench): Bench,
    Path((id, chart)): Path<(String, String)>,
    Query(filter): Query<TraceFilter>,
) -> Answer<ChartView> {
    Ok(Json(workbench.chart(&id, &chart, &filter.cell()).await?))
}

async fn overview(State(workbench): Bench, Path(id): Id) -> Answer<Overview> {
    Ok(Json(workbench.overview(&id).await?))
}

async fn curves(State(workbench): Bench, Path(id): Id) -> Answer<Arc<Vec<Curves>>> {
    Ok(Json(workbench.curves(&id).await?))
}

async fn trace_rows(
    State(workbench): Bench,
    Path(id): Id,
    Query(filter): Query<TraceFilter>,
) -> Answer<Paged<TraceRow>> {
    Ok(Json(workbench.trace_rows(&id, &filter).await?))
}

async fn first_trace(
    State(workbench): Bench,
    Path(id): Id,
    Query(filter): Query<TraceFilter>,
) -> Answer<Option<TraceView>> {
    Ok(Json(workbench.trace_view(&id, None, &filter).await?))
}

async fn trace(
    State(workbench): Bench,
    Path((id, cell, position)): Path<(String, usize, usize)>,
    Query(filter): Query<TraceFilter>,
) -> Answer<Option<TraceView>> {
    Ok(Json(workbench.trace_view(&id, Some(TraceId { cell, position }), &filter).await?))
}

async fn conditions_of(
    State(workbench): Bench,
    Path(id): Id,
    Query(filter): Query<TraceFilter>,
) -> Answer<Vec<Preparation>> {
    Ok(Json(workbench.preparations_of(&id, &filter.cell()).await?))
}

async fn plotted(
    State(workbench): Bench,
    Path(id): Id,
    Query(filter): Query<TraceFilter>,
) -> Answer<Vec<UnlearningPoint>> {
    Ok(Json(workbench.plotted(&id, &filter).await?))
}

async fn baseline(
    State(workbench): Bench,
    Path((id, cell, position)): Path<(String, usize, usize)>,
) -> Answer<Option<(TraceId, Trace)>> {
    Ok(Json(workbench.baseline_of(&id, TraceId { cell, position }).await?))
}
