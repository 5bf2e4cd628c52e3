//! The routes under `/api`. Those under `/api/views` are shaped for the dashboard's pages.

use super::{evidence, ratings};
use axum::{
    Json, Router,
    body::{Body, to_bytes},
    extract::{DefaultBodyLimit, Path, Query, State},
    http::{StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use domain::{
    Error,
    comparison::{Along, Comparison, ComparisonView, Flipping, SeriesView, Sides},
    error::Context,
    estimate::Estimate,
    labelling::{Label, Labelled, Queue, Sitting},
    preparation::{ChatFilter, Preparation},
    report::Report,
    run::{Run, Spec},
    trace::{Place, Trace},
    view::{
        Checked, Curves, Draft, Overview, Paged, Plotted, Problem, Relabel, Release, RunFilter, RunRow, TraceFilter,
        TraceRow, TraceView,
    },
};
use runner::{Format, Workbench, spec};
use serde::Deserialize;
use std::sync::Arc;

pub const CSV: &str = "text/csv; charset=utf-8";
const JSON_LINES: &str = "application/x-ndjson";

pub fn router(workbench: Workbench) -> Router {
    let views = Router::new()
        .route("/catalogue", get(async || Json(spec::catalogue())))
        .route("/check", post(check))
        .route("/estimate", post(estimate_for_page))
        .route("/compare", get(comparison_view))
        .route("/series", get(series))
        .route("/evidence", get(evidence::evidence))
        .route("/drafts/{test}", get(evidence::draft))
        .route("/calibration", get(evidence::calibration))
        .route("/runs", get(run_rows))
        .route("/runs/{id}/queue", get(queue))
        .route("/runs/{id}/labels", get(labelled))
        .route("/runs/{id}", get(run))
        .route("/runs/{id}/overview", get(overview))
        .route("/runs/{id}/plotted", get(plotted))
        .route("/runs/{id}/unrated", get(ratings::queue))
        .route("/runs/{id}/ratings", get(ratings::rated))
        .route("/runs/{id}/curves", get(curves))
        .route("/runs/{id}/conditions", get(conditions_of))
        .route("/runs/{id}/baselines/{cell}/{position}", get(baseline))
        .route("/runs/{id}/traces", get(trace_rows))
        .route("/runs/{id}/traces/first", get(first_trace))
        .route("/runs/{id}/traces/{cell}/{position}", get(trace));
    Router::new()
        .route("/runs", get(runs).post(submit))
        .route("/estimate", post(estimate))
        .route("/runs/{id}", get(report).patch(relabel))
        .route("/imports", post(import))
        .route("/evidence", get(evidence::evidence))
        .route("/evidence.md", get(evidence::markdown))
        .route("/calibration", get(evidence::calibration).post(evidence::calibrate))
        .route("/compare", get(compare))
        .route("/runs/{id}/labels", get(labelled).put(label))
        .route("/runs/{id}/ratings", get(ratings::rated).put(ratings::rate))
        .route(
            "/runs/{id}/ratings.csv",
            get(ratings::sheet).post(ratings::import).layer(DefaultBodyLimit::max(64 << 20)),
        )
        .route("/runs/{id}/cancel", post(cancel))
        .route("/runs/{id}/resume", post(resume))
        .route("/runs/{id}/export", get(export))
        .route("/runs/{id}/conditions", get(conditions))
        .route("/runs/{id}/examples", get(examples))
        .nest("/views", views)
        .fallback(async || Refusal(Error::NotFound("there is no such route; GET /api/runs lists the runs".into())))
        .layer(middleware::map_response(errors_as_json))
        .with_state(workbench)
}

pub type Bench = State<Workbench>;
pub type Id = Path<String>;
pub type Answer<T> = Result<Json<T>, Refusal>;

async fn runs(State(workbench): Bench) -> Answer<Vec<Run>> {
    Ok(Json(workbench.runs().await?))
}

async fn submit(State(workbench): Bench, Json(draft): Json<Draft>) -> Answer<Run> {
    Ok(Json(workbench.submit(&parse(&draft)?).await?))
}

async fn estimate(State(workbench): Bench, Json(draft): Json<Draft>) -> Answer<Estimate> {
    Ok(Json(workbench.estimate(&parse(&draft)?).await?))
}

/// As with `check`, a draft that cannot run is an answer and no failure.
async fn estimate_for_page(workbench: Bench, draft: Json<Draft>) -> Json<Result<Estimate, String>> {
    Json(estimate(workbench, draft).await.map(|Json(estimate)| estimate).map_err(|Refusal(error)| error.to_string()))
}

async fn report(State(workbench): Bench, Path(id): Id) -> Answer<Report> {
    Ok(Json(workbench.report(&id).await?))
}

async fn relabel(State(workbench): Bench, Path(id): Id, Json(change): Json<Relabel>) -> Answer<Run> {
    Ok(Json(workbench.relabel(&id, change).await?))
}

async fn cancel(State(workbench): Bench, Path(id): Id) -> Answer<Run> {
    Ok(Json(workbench.cancel(&id).await?))
}

async fn resume(State(workbench): Bench, Path(id): Id) -> Answer<Run> {
    Ok(Json(workbench.resume(&id).await?))
}

/// Only a published set, by name: a request cannot make the server read a path.
async fn import(State(workbench): Bench, Json(Release { release }): Json<Release>) -> Answer<Run> {
    // In a task of its own, it goes on if the page is closed.
    let importing = tokio::spawn(async move { workbench.import_release(&release, &|_| ()).await });
    Ok(Json(importing.await.or_failure("the import stopped")??.0))
}

async fn compare(State(workbench): Bench, Query(sides): Query<Sides>) -> Answer<Arc<Comparison>> {
    Ok(Json(workbench.compare(&sides).await?))
}

async fn comparison_view(
    State(workbench): Bench,
    Query(sides): Query<Sides>,
    Query(flipping): Query<Flipping>,
) -> Answer<ComparisonView> {
    Ok(Json(workbench.comparison_view(&sides, flipping).await?))
}

async fn series(State(workbench): Bench, Query(along): Query<Along>) -> Answer<SeriesView> {
    Ok(Json(workbench.series(along).await?))
}

async fn queue(State(workbench): Bench, Path(id): Id, Query(sitting): Query<Sitting>) -> Answer<Queue> {
    Ok(Json(workbench.queue(&id, &sitting).await?))
}

async fn label(State(workbench): Bench, Path(id): Id, Json(label): Json<Label>) -> Answer<Label> {
    Ok(Json(workbench.label(&id, label).await?))
}

async fn labelled(State(workbench): Bench, Path(id): Id) -> Answer<Labelled> {
    Ok(Json(workbench.labelled(&id).await?))
}

#[derive(Deserialize)]
struct Export {
    format: Format,
}

async fn export(
    State(workbench): Bench,
    Path(id): Id,
    Query(Export { format }): Query<Export>,
) -> Result<Response, Refusal> {
    let lines = workbench.export(&id, format).await?;
    let (media_type, extension) = match format {
        Format::Jsonl => (JSON_LINES, "jsonl"),
        Format::Csv => (CSV, "csv"),
    };
    Ok(download(&format!("{id}.{extension}"), media_type, Body::from_stream(lines)))
}

async fn conditions(State(workbench): Bench, Path(id): Id) -> Answer<Vec<Preparation>> {
    Ok(Json(workbench.preparations(&id).await?))
}

async fn examples(
    State(workbench): Bench,
    Path(id): Id,
    Query(filter): Query<ChatFilter>,
) -> Result<Response, Refusal> {
    let lines = workbench.examples(&id, &filter).await?;
    Ok(download(&format!("{id}-examples.jsonl"), JSON_LINES, Body::from_stream(lines)))
}

/// The name is safe in a header: any id in it is one that the store made.
pub fn download(name: &str, media_type: &str, body: Body) -> Response {
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, &disposition)], body).into_response()
}

/// A draft with a fault is an ordinary answer here: the page asks as the user types.
async fn check(Json(draft): Json<Draft>) -> Json<Result<Checked, String>> {
    Json(parse(&draft).map(spec::describe).map_err(|error| error.to_string()))
}

/// Paths in a draft are relative to the folder that the server was started in.
fn parse(draft: &Draft) -> domain::Result<Spec> {
    spec::parse(&draft.toml, "the experiment", std::path::Path::new(""))
}

async fn run_rows(State(workbench): Bench, Query(filter): Query<RunFilter>) -> Answer<Paged<RunRow>> {
    Ok(Json(workbench.run_rows(&filter).await?))
}

async fn run(State(workbench): Bench, Path(id): Id) -> Answer<Run> {
    Ok(Json(workbench.run(&id).await?))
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
    Ok(Json(workbench.trace_view(&id, Some(Place { cell, position }), &filter).await?))
}

async fn conditions_of(
    State(workbench): Bench,
    Path(id): Id,
    Query(filter): Query<TraceFilter>,
) -> Answer<Vec<Preparation>> {
    Ok(Json(workbench.preparations_of(&id, &filter.cell()).await?))
}

async fn plotted(State(workbench): Bench, Path(id): Id, Query(filter): Query<TraceFilter>) -> Answer<Vec<Plotted>> {
    Ok(Json(workbench.plotted(&id, &filter).await?))
}

async fn baseline(
    State(workbench): Bench,
    Path((id, cell, position)): Path<(String, usize, usize)>,
) -> Answer<Option<(Place, Trace)>> {
    Ok(Json(workbench.baseline_of(&id, Place { cell, position }).await?))
}

pub struct Refusal(Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.0 {
            Error::Input(_) | Error::Diverged(_) | Error::TooLong { .. } => StatusCode::BAD_REQUEST,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Failure(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, self.0.to_string()).into_response()
    }
}

/// Gives axum's own refusals, of a malformed body or query, the same shape as ours.
async fn errors_as_json(response: Response) -> Response {
    let status = response.status();
    if status.is_success() {
        return response;
    }
    let text = to_bytes(response.into_body(), usize::MAX).await.ok().filter(|text| !text.is_empty());
    let error = text.map_or(status.to_string(), |text| String::from_utf8_lossy(&text).into());
    (status, Json(Problem { error })).into_response()
}
