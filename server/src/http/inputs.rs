//! The routes for an experiment's inputs: tests, datasets, uploads, imported logs and model servers.

use super::{
    reply::{Answer, Bench},
    routes::{Route, route},
    runs::parse,
    upload::Upload,
};
use axum::{
    Json,
    extract::{Query, State},
};
use domain::{
    Item,
    api::views::{ExperimentDraft, Release},
    error::Context,
    experiment::{
        catalogue::{DatasetInfo, TestInfo},
        custom_dataset::{CustomDataset, Preview},
    },
    model::endpoint::ProbedModel,
    results::run::Run,
};
use runner::spec;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Named {
    /// The file's name, with its extension.
    name: String,
}

/// The size limit of one uploaded file of transcripts, or one bundle.
const MOST_IMPORTED: u64 = 4 << 30;

pub fn routes() -> Vec<Route> {
    let most = datasets::own::MOST_BYTES;
    vec![
        route("GET /api/tests", "Lists the tests, with their settings and metrics", tests),
        route("GET /api/datasets", "Lists the datasets that have names", list),
        route("POST /api/datasets/items", "Every usable item of a dataset, as it was read", items),
        route("POST /api/datasets/preview", "How a file of questions is read, or why it is refused", preview),
        route(
            "POST /api/uploads",
            "Keeps a file of questions, and gives the path that an experiment names it by",
            upload,
        )
        .taking_up_to(most),
        route("POST /api/imports", "Fetches a published set of transcripts, and makes a run of it", import),
        route("POST /api/imports/file", "Makes a run from a log, JSON Lines or a bundle", import_file)
            .taking_up_to(MOST_IMPORTED),
        route("POST /api/probe", "Finds what each of an experiment's servers can do", probe),
    ]
}

async fn tests() -> Json<Vec<TestInfo>> {
    Json(spec::catalogue().tests)
}

async fn list() -> Json<Vec<DatasetInfo>> {
    Json(datasets::list())
}

async fn items(State(workbench): Bench, Json(source): Json<CustomDataset>) -> Answer<Vec<Item>> {
    Ok(Json(workbench.environment().show(source, workbench.reach(), &|_| ()).await?.dataset.items))
}

async fn preview(State(workbench): Bench, Json(source): Json<CustomDataset>) -> Answer<Preview> {
    Ok(Json(workbench.preview(source).await?))
}

async fn upload(State(workbench): Bench, Query(Named { name }): Query<Named>, file: Upload) -> Answer<CustomDataset> {
    Ok(Json(workbench.keep_upload(file.receive(&workbench, &name).await?).await?))
}

async fn import(State(workbench): Bench, Json(Release { release }): Json<Release>) -> Answer<Run> {
    // The import runs as a separate task, so it continues if the page is closed.
    let importing = tokio::spawn(async move { workbench.import_release(&release, &|_| ()).await });
    Ok(Json(importing.await.or_failure("the import stopped")??.0))
}

async fn import_file(State(workbench): Bench, Query(Named { name }): Query<Named>, file: Upload) -> Answer<Run> {
    Ok(Json(workbench.import_upload(file.receive(&workbench, &name).await?).await?))
}

async fn probe(State(workbench): Bench, Json(draft): Json<ExperimentDraft>) -> Answer<Vec<ProbedModel>> {
    Ok(Json(runner::probe(&parse(&workbench, &draft)?, workbench.environment()).await?))
}
