//! The routes for people's ratings of unlearned steps.

use super::api::{Answer, Bench, CSV, Id, Refusal, download};
use axum::{
    Json,
    extract::{Path, Query, State},
    response::Response,
};
use domain::{
    labelling::{Queue, Sitting},
    rating::{BlindStep, Rated, Rating},
};
use runner::Sheet;

#[derive(serde::Deserialize)]
pub struct Options {
    #[serde(default)]
    blank: bool,
    rater: Option<String>,
}

pub async fn queue(State(workbench): Bench, Path(id): Id, Query(sitting): Query<Sitting>) -> Answer<Queue<BlindStep>> {
    Ok(Json(workbench.rating_queue(&id, &sitting).await?))
}

pub async fn rate(State(workbench): Bench, Path(id): Id, Json(rating): Json<Rating>) -> Answer<Rating> {
    Ok(Json(workbench.rate(&id, rating).await?))
}

pub async fn rated(State(workbench): Bench, Path(id): Id) -> Answer<Rated> {
    Ok(Json(workbench.rated(&id).await?))
}

pub async fn sheet(State(workbench): Bench, Path(id): Id, Query(options): Query<Options>) -> Result<Response, Refusal> {
    let (sheet, name) = if options.blank { (Sheet::Blank, "steps") } else { (Sheet::Rated, "ratings") };
    let bytes = workbench.rating_sheet(&id, sheet).await?;
    Ok(download(&format!("{id}-{name}.csv"), CSV, bytes.into()))
}

pub async fn import(
    State(workbench): Bench,
    Path(id): Id,
    Query(options): Query<Options>,
    text: String,
) -> Answer<Rated> {
    workbench.import_ratings(&id, &text, "the sheet", options.rater.as_deref()).await?;
    Ok(Json(workbench.rated(&id).await?))
}
