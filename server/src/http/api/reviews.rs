//! The routes for reviews, their pins, and comments.

use crate::{
    http::{
        auth::caller::Caller,
        middleware::{
            access::{Access, PathTarget},
            redact::Redacting,
        },
        response::{FileResult, JsonResult, MARKDOWN, Markdown, download},
        route::{Route, internal, route},
    },
    render::minutes,
};
use app::{Plot, PlotExport};
use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use domain::{
    Error, Result,
    api::{
        people::is_local_address,
        review::{
            Comment, CommentBody, LiveReview, NewReview, Pin, PinContent, PinOrder, PinRequest, PinnedTrace,
            Presenting, Review, ReviewSummary, TextEdit, TraceOrigin,
        },
    },
    trace::Trace,
};
use runner::{Redactor, Results};
use store::Store;

/// The id of a review, and the id of one of its pins.
type PinPath = Path<(String, String)>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Version {
    /// The version that the caller last saw. If it has changed since, nothing is removed.
    version: i64,
}

pub fn routes() -> Vec<Route> {
    vec![
        route("GET /api/reviews", "Lists the reviews, newest first", list),
        route("POST /api/reviews", "Begins a review", add),
        route("GET /api/reviews/{review}", "Its pins, comments and decisions", review).open_to(Access::Linked),
        route("GET /api/reviews/{review}/minutes.md", "The same, as Markdown", download_minutes)
            .open_to(Access::Linked),
        route("PUT /api/reviews/{review}/title", "Renames it", retitle),
        route("PUT /api/reviews/{review}/order", "Reorders its pins", reorder),
        route("DELETE /api/reviews/{review}", "Hides it, until it is restored", delete),
        route("POST /api/reviews/{review}/restore", "Undoes that", restore),
        route("POST /api/reviews/{review}/pins", "Keeps a copy of a chart or a trace in it", pin),
        route("PUT /api/reviews/{review}/pins/{entry}", "Changes a pin's note", edit_note),
        route("DELETE /api/reviews/{review}/pins/{entry}", "Removes a pin", unpin),
        route("POST /api/reviews/{review}/comments", "Adds a comment or a decision", comment)
            .open_to(Access::Commenter),
        route("PUT /api/reviews/{review}/comments/{entry}", "Changes one of the caller's own", edit_comment)
            .open_to(Access::Commenter),
        route("DELETE /api/reviews/{review}/comments/{entry}", "Removes one", remove_comment)
            .open_to(Access::Commenter),
        route("GET /api/runs/{id}/comments", "The comments on a run, its traces and their steps", comments)
            .open_to(Access::Linked),
        route("POST /api/runs/{id}/comments", "Adds a comment or a decision", comment).open_to(Access::Commenter),
        route("PUT /api/runs/{id}/comments/{entry}", "Changes one of the caller's own", edit_comment)
            .open_to(Access::Commenter),
        route("DELETE /api/runs/{id}/comments/{entry}", "Removes one", remove_comment).open_to(Access::Commenter),
        internal("GET /api/views/reviews/{review}/live", live).open_to(Access::Linked),
        internal("PUT /api/views/reviews/{review}/presenter", present),
    ]
}

async fn live(State(store): State<Store>, Path(id): Path<String>) -> JsonResult<LiveReview> {
    Ok(Json(store.live_review(&id).await?))
}

async fn present(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Json(request): Json<Presenting>,
) -> JsonResult<LiveReview> {
    // Followers' browsers go to this address, so it must stay inside the review.
    let is_slide = |address: &String| address.starts_with(&format!("/reviews/{id}?")) && is_local_address(address);
    if !request.address.iter().all(is_slide) || request.token.len() > 100 {
        return Err(Error::Input("a presenter's `address` must be one of the review's slides".into()).into());
    }
    store.present(&id, caller.person()?, &request).await?;
    live(State(store), Path(id)).await
}

async fn list(State(store): State<Store>) -> JsonResult<Vec<ReviewSummary>> {
    Ok(Json(store.reviews().await?))
}

async fn add(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    Json(NewReview { title }): Json<NewReview>,
) -> JsonResult<ReviewSummary> {
    Ok(Json(store.add_review(&title, caller.person()?).await?))
}

async fn review(State(results): State<Results>, Path(id): Path<String>) -> JsonResult<Review> {
    Ok(Json(results.review(&id).await?))
}

async fn download_minutes(
    State(store): State<Store>,
    Redacting(redactor): Redacting,
    Path(id): Path<String>,
) -> FileResult<Markdown> {
    let review = redactor.apply(store.review(&id).await?)?;
    download(&format!("minutes-{}.md", review.heading.id), MARKDOWN, minutes::markdown(&review).into())
}

async fn retitle(
    State(store): State<Store>,
    Path(id): Path<String>,
    Json(new): Json<TextEdit>,
) -> JsonResult<ReviewSummary> {
    Ok(Json(store.rename_review(&id, &new).await?))
}

async fn reorder(
    State(store): State<Store>,
    results: State<Results>,
    Path(id): Path<String>,
    Json(order): Json<PinOrder>,
) -> JsonResult<Review> {
    store.reorder_pins(&id, &order).await?;
    review(results, Path(id)).await
}

async fn delete(State(store): State<Store>, Path(id): Path<String>) -> JsonResult<ReviewSummary> {
    Ok(Json(store.delete_review(&id).await?))
}

async fn restore(State(store): State<Store>, Path(id): Path<String>) -> JsonResult<ReviewSummary> {
    Ok(Json(store.restore_review(&id).await?))
}

async fn pin(
    State(store): State<Store>,
    State(results): State<Results>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
    Json(request): Json<PinRequest>,
) -> JsonResult<Pin> {
    if !is_local_address(&request.address) {
        return Err(Error::Input("`address` must be a page of this server, such as /runs/ID/traces/0/0".into()).into());
    }
    let mut content = match request.chart.clone() {
        Some(chart) => Plot::read(&chart.plot).map(|_| PinContent::Chart(chart))?,
        None => PinContent::Trace(copy_trace(&store, &results, &request.address).await?.into()),
    };
    // A pinned trace is stored with its readouts' prompts compact, and this route returns them in full.
    content.traces_mut().into_iter().for_each(Trace::compact_prompts);
    let mut pin = store.add_pin(&id, caller.person()?, &request, content).await?;
    pin.exhibit.traces_mut().into_iter().try_for_each(Trace::expand_prompts)?;
    Ok(Json(pin))
}

/// Copies the trace that the page at `address` shows, so that the pin outlasts changes to its run.
async fn copy_trace(store: &Store, results: &Results, address: &str) -> Result<PinnedTrace> {
    let none =
        || Error::Input("that address shows no one trace; give a `chart`, or one like /runs/ID/traces/0/0".into());
    let app::TraceRoute { run, trace_id: place, shows_baseline: is_beside_baseline } =
        app::TraceRoute::of(address).ok_or_else(none)?;
    let run = store.run(&run).await?;
    let view = results.trace_view(&run.id, Some(place), &Default::default(), &Redactor::default()).await?;
    let view = domain::api::views::TraceView {
        panels: Default::default(),
        rank: None,
        previous: None,
        next: None,
        ..view.ok_or_else(none)?
    };
    let baseline = if is_beside_baseline { results.baseline_of(&run.id, place).await? } else { None };
    Ok(PinnedTrace {
        origin: TraceOrigin::of(&run, &view.trace.cell),
        found: view,
        baseline,
        low_mass: run.spec.experiment.statistics.low_mass,
    })
}

async fn edit_note(
    State(store): State<Store>,
    results: State<Results>,
    Path((id, pin)): PinPath,
    Json(new): Json<TextEdit>,
) -> JsonResult<Review> {
    store.edit_note(&id, &pin, &new).await?;
    review(results, Path(id)).await
}

async fn unpin(
    State(store): State<Store>,
    results: State<Results>,
    Path((id, pin)): PinPath,
    Query(Version { version }): Query<Version>,
) -> JsonResult<Review> {
    store.remove_pin(&id, &pin, version).await?;
    review(results, Path(id)).await
}

async fn comments(State(store): State<Store>, PathTarget(target, _): PathTarget) -> JsonResult<Vec<Comment>> {
    Ok(Json(store.comments(&target).await?))
}

async fn comment(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    PathTarget(target, _): PathTarget,
    Json(body): Json<CommentBody>,
) -> JsonResult<Comment> {
    Ok(Json(store.add_comment(&target, caller.person()?, body).await?))
}

async fn edit_comment(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    PathTarget(target, id): PathTarget,
    Json(new): Json<TextEdit>,
) -> JsonResult<Comment> {
    Ok(Json(store.edit_comment(&target, &id, caller.person()?, &new).await?))
}

async fn remove_comment(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    PathTarget(target, id): PathTarget,
    Query(Version { version }): Query<Version>,
) -> JsonResult<Comment> {
    Ok(Json(store.remove_comment(&target, &id, caller.person()?, version).await?))
}
