//! The routes for people's labels of hinted traces and ratings of unlearned steps.

use super::{
    access::Access,
    redacting::Shown,
    reply::{Answer, Bench, By, CSV, Csv, File, Id, download},
    routes::{Route, route},
};
use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use domain::api::{
    labelling::{AnnotationCursor, AnnotationQueue},
    rating::{BlindStep, Rating, RatingSummary},
};
use runner::Sheet;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    /// Return a sheet for people to fill in, in place of the ratings so far.
    #[serde(default)]
    blank: bool,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Upload {
    /// The file's name, which error messages mention.
    name: Option<String>,
    /// The rater for rows that name none.
    rater: Option<String>,
}

pub fn routes() -> Vec<Route> {
    vec![
        route("GET /api/runs/{id}/ratings", "People's ratings of unlearned steps, and their plausibility", rated)
            .open_to(Access::Linked),
        route("PUT /api/runs/{id}/ratings", "Stores one rating", rate),
        route("GET /api/runs/{id}/ratings.csv", "The ratings as a sheet, or a blank one", sheet)
            .open_to(Access::Linked),
        route("POST /api/runs/{id}/ratings.csv", "Imports a sheet of ratings", import).taking_up_to(64 << 20),
    ]
}

pub async fn queue(
    State(workbench): Bench,
    Path(id): Id,
    Query(sitting): Query<AnnotationCursor>,
) -> Answer<AnnotationQueue<BlindStep>> {
    Ok(Json(workbench.rating_queue(&id, &sitting).await?))
}

async fn rate(
    State(workbench): Bench,
    Extension(caller): By,
    Path(id): Id,
    Json(rating): Json<Rating>,
) -> Answer<Rating> {
    caller.may_sign_as(&rating.rater).await?;
    Ok(Json(workbench.rate(&id, rating).await?))
}

pub async fn rated(State(workbench): Bench, Path(id): Id) -> Answer<RatingSummary> {
    Ok(Json(workbench.rated(&id).await?))
}

async fn sheet(Shown(workbench): Shown, Path(id): Id, Query(options): Query<Options>) -> File<Csv> {
    let (sheet, name) = if options.blank { (Sheet::Blank, "steps") } else { (Sheet::Rated, "ratings") };
    let bytes = workbench.rating_sheet(&id, sheet).await?;
    download(&format!("{id}-{name}.csv"), CSV, bytes.into())
}

async fn import(
    State(workbench): Bench,
    Path(id): Id,
    Query(upload): Query<Upload>,
    text: String,
) -> Answer<RatingSummary> {
    let origin = upload.name.as_deref().unwrap_or("the sheet");
    workbench.import_ratings(&id, &text, origin, upload.rater.as_deref()).await?;
    Ok(Json(workbench.rated(&id).await?))
}
