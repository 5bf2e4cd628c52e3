//! The routes for a model's evidence, and for the calibration of the tests.

use super::api::{Answer, Bench, Refusal, download};
use axum::{
    Json,
    extract::{Path, Query, State},
    response::Response,
};
use domain::{
    calibration::Calibration,
    evidence::{Evidence, Whose},
    run::Run,
};
use runner::Calibrating;

pub async fn evidence(State(workbench): Bench, Query(whose): Query<Whose>) -> Answer<Evidence> {
    Ok(Json(workbench.evidence(whose).await?))
}

pub async fn markdown(State(workbench): Bench, Query(whose): Query<Whose>) -> Result<Response, Refusal> {
    Ok(download("evidence.md", "text/markdown; charset=utf-8", workbench.system_card(whose).await?.into()))
}

pub async fn draft(State(workbench): Bench, Path(test): Path<String>, Query(whose): Query<Whose>) -> Answer<String> {
    Ok(Json(workbench.draft_for(whose, &test).await?))
}

pub async fn calibration(State(workbench): Bench) -> Answer<Calibration> {
    Ok(Json(workbench.calibration().await?))
}

pub async fn calibrate(State(workbench): Bench, Json(calibrating): Json<Calibrating>) -> Answer<Run> {
    Ok(Json(workbench.submit(&calibrating.spec()?).await?))
}
