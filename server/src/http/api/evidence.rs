//! The routes for a model's evidence, and for the calibration of the tests.

use crate::http::{
    response::{FileResult, JsonResult, MARKDOWN, Markdown, download},
    route::{Route, route},
};
use axum::{
    Json,
    extract::{Path, Query, State},
};
use domain::experiment::audit::AuditRequest;
use domain::results::{
    calibration::Calibration,
    model_evidence::{EvidenceQuery, ModelEvidence},
    run::Run,
};
use runner::{CalibrationRequest, Results, Runs};

pub fn routes() -> Vec<Route> {
    vec![
        route("GET /api/evidence", "What all runs have found about one model", evidence),
        route("GET /api/evidence.md", "The same, as Markdown for a system card", markdown),
        route("POST /api/audits", "Queues an audit of a model", audit),
        route("GET /api/calibration", "The fullest calibration of the tests", calibration),
        route("POST /api/calibration", "Queues a calibration", calibrate),
    ]
}

pub async fn for_page(State(results): State<Results>, Query(query): Query<EvidenceQuery>) -> JsonResult<ModelEvidence> {
    Ok(Json(results.evidence_view(query).await?))
}

async fn evidence(State(results): State<Results>, Query(query): Query<EvidenceQuery>) -> JsonResult<ModelEvidence> {
    Ok(Json(results.evidence(query).await?))
}

async fn markdown(State(results): State<Results>, Query(query): Query<EvidenceQuery>) -> FileResult<Markdown> {
    download("evidence.md", MARKDOWN, results.system_card(query).await?.into())
}

pub async fn draft(
    State(results): State<Results>,
    Path(test): Path<String>,
    Query(query): Query<EvidenceQuery>,
) -> JsonResult<String> {
    Ok(Json(results.draft_experiment(query, &test).await?))
}

pub async fn calibration(State(results): State<Results>) -> JsonResult<Calibration> {
    Ok(Json(results.calibration().await?))
}

async fn calibrate(State(runs): State<Runs>, Json(request): Json<CalibrationRequest>) -> JsonResult<Run> {
    Ok(Json(runs.submit(&request.spec()?).await?))
}

async fn audit(State(runs): State<Runs>, Json(request): Json<AuditRequest>) -> JsonResult<Run> {
    Ok(Json(runs.audit(&request).await?))
}
