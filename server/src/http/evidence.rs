//! The routes for a model's evidence, and for the calibration of the tests.

use super::{
    reply::{Answer, Bench, File, MARKDOWN, Markdown, download},
    routes::{Route, route},
};
use axum::{
    Json,
    extract::{Path, Query, State},
};
use domain::results::{
    calibration::Calibration,
    model_evidence::{EvidenceQuery, ModelEvidence},
    run::Run,
};
use runner::Calibrating;

pub fn routes() -> Vec<Route> {
    vec![
        route("GET /api/evidence", "What all runs have found about one model", evidence),
        route("GET /api/evidence.md", "The same, as Markdown for a system card", markdown),
        route("GET /api/calibration", "The newest calibration of the tests", calibration),
        route("POST /api/calibration", "Queues a calibration", calibrate),
    ]
}

pub async fn for_page(State(workbench): Bench, Query(whose): Query<EvidenceQuery>) -> Answer<ModelEvidence> {
    Ok(Json(workbench.evidence_view(whose).await?))
}

async fn evidence(State(workbench): Bench, Query(whose): Query<EvidenceQuery>) -> Answer<ModelEvidence> {
    Ok(Json(workbench.evidence(whose).await?))
}

async fn markdown(State(workbench): Bench, Query(whose): Query<EvidenceQuery>) -> File<Markdown> {
    download("evidence.md", MARKDOWN, workbench.system_card(whose).await?.into())
}

pub async fn draft(
    State(workbench): Bench,
    Path(test): Path<String>,
    Query(whose): Query<EvidenceQuery>,
) -> Answer<String> {
    Ok(Json(workbench.draft_for(whose, &test).await?))
}

pub async fn calibration(State(workbench): Bench) -> Answer<Calibration> {
    Ok(Json(workbench.calibration().await?))
}

async fn calibrate(State(workbench): Bench, Json(calibrating): Json<Calibrating>) -> Answer<Run> {
    Ok(Json(workbench.submit(&calibrating.spec()?).await?))
}
