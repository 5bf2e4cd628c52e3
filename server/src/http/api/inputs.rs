//! The routes for an experiment's inputs: tests, datasets, uploads, imported logs and model servers.

use crate::http::{
    body::Upload,
    response::JsonResult,
    route::{Route, route},
};
use axum::{
    Json,
    extract::{Query, State},
};
use domain::{
    Item,
    api::views::{ExperimentDraft, ImportPreview, ImportRequest, Release},
    error::Context as _,
    experiment::{
        catalogue::{DatasetInfo, TestInfo},
        custom_dataset::{CustomDataset, Preview},
    },
    model::endpoint::ProbedModel,
    results::run::Run,
};
use runner::{Runs, Transfer, config};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct FileName {
    /// The file's name, with its extension.
    name: String,
}

/// The size limit of one uploaded file of transcripts, or one bundle.
const MAX_IMPORT_BYTES: u64 = 4 << 30;

pub fn routes() -> Vec<Route> {
    let max_upload = datasets::custom::MAX_BYTES;
    vec![
        route("GET /api/tests", "Lists the tests, with their settings and metrics", tests),
        route("GET /api/datasets", "Lists the datasets that have names", list),
        route("POST /api/datasets/items", "Every usable item of a dataset, as it was read", items),
        route("POST /api/datasets/preview", "How a file of questions is read, or why it is refused", preview),
        route(
            "POST /api/uploads",
            "Keeps a file of questions or of transcripts, and gives the path that names it",
            upload,
        )
        .body_limit(max_upload),
        route("POST /api/imports", "Fetches a published set of transcripts, and makes a run of it", import),
        route("POST /api/imports/file", "Makes a run from a log, JSON Lines or a bundle", import_file)
            .body_limit(MAX_IMPORT_BYTES),
        route("POST /api/imports/uploads", "Makes a run from uploads, by a mapping of their fields", import_uploads),
        route("POST /api/imports/preview", "The fields of those uploads, and what the mapping takes", preview_import),
        route("POST /api/probe", "Finds what each of an experiment's servers can do", probe),
    ]
}

async fn tests() -> Json<Vec<TestInfo>> {
    Json(config::catalogue().tests)
}

async fn list() -> Json<Vec<DatasetInfo>> {
    Json(datasets::list())
}

async fn items(State(runs): State<Runs>, Json(source): Json<CustomDataset>) -> JsonResult<Vec<Item>> {
    Ok(Json(runs.dataset_items(source).await?))
}

async fn preview(State(runs): State<Runs>, Json(source): Json<CustomDataset>) -> JsonResult<Preview> {
    Ok(Json(runs.preview(source).await?))
}

async fn upload(
    State(transfer): State<Transfer>,
    Query(FileName { name }): Query<FileName>,
    file: Upload,
) -> JsonResult<CustomDataset> {
    Ok(Json(transfer.save_upload(file.receive(&transfer, &name).await?).await?))
}

async fn import(State(transfer): State<Transfer>, Json(Release { release }): Json<Release>) -> JsonResult<Run> {
    // The import runs as a separate task, so it continues if the page is closed.
    let importing = tokio::spawn(async move { transfer.import_release(&release, &|_| ()).await });
    Ok(Json(importing.await.or_failure("the import stopped")??.0))
}

async fn import_file(
    State(transfer): State<Transfer>,
    Query(FileName { name }): Query<FileName>,
    file: Upload,
) -> JsonResult<Run> {
    Ok(Json(transfer.import_upload(file.receive(&transfer, &name).await?).await?))
}

async fn import_uploads(State(transfer): State<Transfer>, Json(request): Json<ImportRequest>) -> JsonResult<Run> {
    Ok(Json(transfer.import_saved(&request).await?))
}

async fn preview_import(
    State(transfer): State<Transfer>,
    Json(request): Json<ImportRequest>,
) -> JsonResult<ImportPreview> {
    Ok(Json(transfer.preview_import(&request).await?))
}

async fn probe(State(runs): State<Runs>, Json(draft): Json<ExperimentDraft>) -> JsonResult<Vec<ProbedModel>> {
    Ok(Json(runs.probe(&draft.toml).await?))
}
