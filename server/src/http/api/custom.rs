//! The routes for custom tests: a script calls a run's models, and stores scores of its own.

use crate::http::{
    response::{FileResult, JSON_LINES, JsonResult, Lines, download},
    route::{Route, route},
};
use axum::{
    Json,
    body::Body,
    extract::{Path, State},
};
use domain::{
    api::custom_test::{CustomBatch, CustomScore, GenerateResponse, ReadoutResponse},
    results::{report::MetricRow, run::Run},
};
use runner::{CustomScores, ExportLine, ModelSessions, Transfer};

const MAX_BYTES: u64 = 64 << 20;

/// The id of a run, and the name of a custom score.
type ScorePath = Path<(String, String)>;

pub fn routes() -> Vec<Route> {
    vec![
        route("POST /api/runs/{id}/generate", "Has the run's models write, under any of its conditions", generate)
            .body_limit(MAX_BYTES),
        route("POST /api/runs/{id}/readout", "Reads their answers after some reasoning", read_out)
            .body_limit(MAX_BYTES),
        route(
            "PUT /api/runs/{id}/scores/{name}",
            "Stores values of your own score, and gives its rows of the report",
            put,
        )
        .body_limit(MAX_BYTES),
        route("DELETE /api/runs/{id}/scores/{name}", "Removes a score of your own", remove),
        route(
            "GET /api/runs/{id}/scores/{name}/wanted",
            "The training traces that wait to be ranked by that score",
            unscored,
        ),
    ]
}

async fn generate(
    State(sessions): State<ModelSessions>,
    Path(id): Path<String>,
    Json(CustomBatch { requests }): Json<CustomBatch>,
) -> JsonResult<Vec<GenerateResponse>> {
    Ok(Json(sessions.generate(&id, requests).await?))
}

async fn read_out(
    State(sessions): State<ModelSessions>,
    Path(id): Path<String>,
    Json(CustomBatch { requests }): Json<CustomBatch>,
) -> JsonResult<Vec<ReadoutResponse>> {
    Ok(Json(sessions.read_out(&id, requests).await?))
}

async fn put(
    State(scores): State<CustomScores>,
    Path((id, name)): ScorePath,
    Json(score): Json<CustomScore>,
) -> JsonResult<Vec<MetricRow>> {
    Ok(Json(scores.put(&id, &name, score).await?))
}

async fn remove(State(scores): State<CustomScores>, Path((id, name)): ScorePath) -> JsonResult<Run> {
    Ok(Json(scores.remove(&id, &name).await?))
}

async fn unscored(State(transfer): State<Transfer>, Path((id, name)): ScorePath) -> FileResult<Lines<ExportLine>> {
    let lines = transfer.export_unscored(&id, &name).await?;
    download(&format!("{id}-wanted.jsonl"), JSON_LINES, Body::from_stream(lines))
}
