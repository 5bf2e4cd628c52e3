//! The routes for custom tests: a script calls a run's models, and stores scores of its own.

use super::{
    reply::{Answer, Bench, File, Id, JSON_LINES, Lines, download},
    routes::{Route, route},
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
use runner::Line;

const MOST_BYTES: u64 = 64 << 20;

type Named = Path<(String, String)>;

pub fn routes() -> Vec<Route> {
    vec![
        route("POST /api/runs/{id}/generate", "Has the run's models write, under any of its conditions", generate)
            .taking_up_to(MOST_BYTES),
        route("POST /api/runs/{id}/readout", "Reads their answers after some reasoning", read_out)
            .taking_up_to(MOST_BYTES),
        route(
            "PUT /api/runs/{id}/scores/{name}",
            "Stores values of your own score, and gives its rows of the report",
            put,
        )
        .taking_up_to(MOST_BYTES),
        route("DELETE /api/runs/{id}/scores/{name}", "Removes a score of your own", remove),
        route(
            "GET /api/runs/{id}/scores/{name}/wanted",
            "The training traces that wait to be ranked by that score",
            wanted,
        ),
    ]
}

async fn generate(
    State(workbench): Bench,
    Path(id): Id,
    Json(CustomBatch { requests }): Json<CustomBatch>,
) -> Answer<Vec<GenerateResponse>> {
    Ok(Json(workbench.generate(&id, requests).await?))
}

async fn read_out(
    State(workbench): Bench,
    Path(id): Id,
    Json(CustomBatch { requests }): Json<CustomBatch>,
) -> Answer<Vec<ReadoutResponse>> {
    Ok(Json(workbench.read_out(&id, requests).await?))
}

async fn put(
    State(workbench): Bench,
    Path((id, name)): Named,
    Json(scoring): Json<CustomScore>,
) -> Answer<Vec<MetricRow>> {
    Ok(Json(workbench.put_scores(&id, &name, scoring).await?))
}

async fn remove(State(workbench): Bench, Path((id, name)): Named) -> Answer<Run> {
    workbench.remove_scores(&id, &name).await?;
    Ok(Json(workbench.run(&id).await?))
}

async fn wanted(State(workbench): Bench, Path((id, name)): Named) -> File<Lines<Line>> {
    let lines = workbench.wanted(&id, &name).await?;
    download(&format!("{id}-wanted.jsonl"), JSON_LINES, Body::from_stream(lines))
}
