//! The routes for people's labels of hinted traces and ratings of unlearned steps.

use crate::http::{
    auth::caller::Caller,
    body::CsvBody,
    middleware::{access::Access, redact::Redacting},
    response::{CSV, Csv, FileResult, JsonResult, download},
    route::{Route, route},
};
use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use domain::api::{
    labelling::{AnnotationCursor, AnnotationQueue, Label, LabelKey, LabelSummary},
    rating::{BlindStep, Rating, RatingKey, RatingSummary},
};
use runner::{Annotations, Results, SheetKind};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct SheetQuery {
    /// Return a sheet for people to fill in, in place of the ratings so far.
    #[serde(default)]
    blank: bool,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct ImportQuery {
    /// The file's name, which error messages mention.
    name: Option<String>,
    /// The rater for rows that name none.
    rater: Option<String>,
}

pub fn routes() -> Vec<Route> {
    vec![
        route("GET /api/runs/{id}/labels", "People's labels of hinted traces, and their agreement", label_summary)
            .open_to(Access::Linked),
        route("PUT /api/runs/{id}/labels", "Stores one label", label),
        route("DELETE /api/runs/{id}/labels", "Removes one label", remove_label),
        route(
            "GET /api/runs/{id}/ratings",
            "People's ratings of unlearned steps, and their plausibility",
            rating_summary,
        )
        .open_to(Access::Linked),
        route("PUT /api/runs/{id}/ratings", "Stores one rating", rate),
        route("DELETE /api/runs/{id}/ratings", "Removes one rating", remove_rating),
        route("GET /api/runs/{id}/ratings.csv", "The ratings as a sheet, or a blank one", sheet)
            .open_to(Access::Linked),
        route("POST /api/runs/{id}/ratings.csv", "Imports a sheet of ratings", import).body_limit(64 << 20),
    ]
}

async fn label(
    State(annotations): State<Annotations>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Json(label): Json<Label>,
) -> JsonResult<Label> {
    caller.check_annotator_name(&label.labeller).await?;
    Ok(Json(annotations.label(&id, label).await?))
}

async fn remove_label(
    State(annotations): State<Annotations>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Json(key): Json<LabelKey>,
) -> JsonResult<LabelKey> {
    caller.check_annotator_name(&key.labeller).await?;
    Ok(Json(annotations.remove_label(&id, key).await?))
}

pub async fn label_summary(State(results): State<Results>, Path(id): Path<String>) -> JsonResult<LabelSummary> {
    Ok(Json(results.label_summary(&id).await?))
}

pub async fn label_queue(
    State(annotations): State<Annotations>,
    Path(id): Path<String>,
    Query(cursor): Query<AnnotationCursor>,
) -> JsonResult<AnnotationQueue> {
    Ok(Json(annotations.label_queue(&id, &cursor).await?))
}

pub async fn rating_queue(
    State(annotations): State<Annotations>,
    Path(id): Path<String>,
    Query(cursor): Query<AnnotationCursor>,
) -> JsonResult<AnnotationQueue<BlindStep>> {
    Ok(Json(annotations.rating_queue(&id, &cursor).await?))
}

async fn rate(
    State(annotations): State<Annotations>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Json(rating): Json<Rating>,
) -> JsonResult<Rating> {
    caller.check_annotator_name(&rating.rater).await?;
    Ok(Json(annotations.rate(&id, rating).await?))
}

async fn remove_rating(
    State(annotations): State<Annotations>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Json(key): Json<RatingKey>,
) -> JsonResult<RatingKey> {
    caller.check_annotator_name(&key.rater).await?;
    Ok(Json(annotations.remove_rating(&id, key).await?))
}

pub async fn rating_summary(State(results): State<Results>, Path(id): Path<String>) -> JsonResult<RatingSummary> {
    Ok(Json(results.rating_summary(&id).await?))
}

async fn sheet(
    State(annotations): State<Annotations>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
    Query(options): Query<SheetQuery>,
) -> FileResult<Csv> {
    let (sheet, name) = if options.blank { (SheetKind::Blank, "steps") } else { (SheetKind::Rated, "ratings") };
    let bytes = annotations.rating_sheet(&id, sheet, redactor).await?;
    download(&format!("{id}-{name}.csv"), CSV, bytes.into())
}

async fn import(
    State(annotations): State<Annotations>,
    State(results): State<Results>,
    Path(id): Path<String>,
    Query(upload): Query<ImportQuery>,
    CsvBody(text): CsvBody,
) -> JsonResult<RatingSummary> {
    let origin = upload.name.as_deref().unwrap_or("the sheet");
    annotations.import_ratings(&id, &text, origin, upload.rater.as_deref()).await?;
    Ok(Json(results.rating_summary(&id).await?))
}
