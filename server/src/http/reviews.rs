//! The routes for reviews, their pins, and comments.

use super::{
    access::{About, Access},
    redacting::Shown,
    reply::{Answer, Bench, By, File, Id, MARKDOWN, Markdown, download},
    routes::{Route, route},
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
            Comment, CommentBody, NewReview, Pin, PinContent, PinOrder, PinRequest, PinnedTrace, Review, ReviewSummary,
            TextEdit, TraceOrigin,
        },
    },
};
use runner::Workbench;

type Within = Path<(String, String)>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Seen {
    /// The version that the caller last saw. If it has changed since, nothing is removed.
    version: i64,
}

pub fn routes() -> Vec<Route> {
    vec![
        route("GET /api/reviews", "Lists the reviews, newest first", list),
        route("POST /api/reviews", "Begins a review", add),
        route("GET /api/reviews/{review}", "Its pins, comments and decisions", review).open_to(Access::Linked),
        route("GET /api/reviews/{review}/minutes.md", "The same, as Markdown", minutes).open_to(Access::Linked),
        route("PUT /api/reviews/{review}/title", "Renames it", retitle),
        route("PUT /api/reviews/{review}/order", "Reorders its pins", reorder),
        route("DELETE /api/reviews/{review}", "Hides it, until it is restored", delete),
        route("POST /api/reviews/{review}/restore", "Undoes that", restore),
        route("POST /api/reviews/{review}/pins", "Keeps a copy of a chart or a trace in it", pin),
        route("PUT /api/reviews/{review}/pins/{entry}", "Changes a pin's note", reword_note),
        route("DELETE /api/reviews/{review}/pins/{entry}", "Removes a pin", unpin),
        route("POST /api/reviews/{review}/comments", "Adds a comment or a decision", comment),
        route("PUT /api/reviews/{review}/comments/{entry}", "Changes one of the caller's own", reword_comment),
        route("DELETE /api/reviews/{review}/comments/{entry}", "Removes one", remove_comment),
        route("GET /api/runs/{id}/comments", "The comments on a run, its traces and their steps", comments)
            .open_to(Access::Linked),
        route("POST /api/runs/{id}/comments", "Adds a comment or a decision", comment),
        route("PUT /api/runs/{id}/comments/{entry}", "Changes one of the caller's own", reword_comment),
        route("DELETE /api/runs/{id}/comments/{entry}", "Removes one", remove_comment),
    ]
}

async fn list(State(workbench): Bench) -> Answer<Vec<ReviewSummary>> {
    Ok(Json(workbench.store().reviews().await?))
}

async fn add(
    State(workbench): Bench,
    Extension(caller): By,
    Json(NewReview { title }): Json<NewReview>,
) -> Answer<ReviewSummary> {
    Ok(Json(workbench.store().add_review(&title, caller.person()?).await?))
}

async fn review(State(workbench): Bench, Path(id): Id) -> Answer<Review> {
    Ok(Json(workbench.review(&id).await?))
}

async fn minutes(Shown(workbench): Shown, Path(id): Id) -> File<Markdown> {
    let review = workbench.shown(workbench.store().review(&id).await?)?;
    download(&format!("minutes-{}.md", review.heading.id), MARKDOWN, crate::minutes::markdown(&review).into())
}

async fn retitle(State(workbench): Bench, Path(id): Id, Json(new): Json<TextEdit>) -> Answer<ReviewSummary> {
    Ok(Json(workbench.store().retitle(&id, &new).await?))
}

async fn reorder(workbench: Bench, Path(id): Id, Json(order): Json<PinOrder>) -> Answer<Review> {
    workbench.store().reorder(&id, &order).await?;
    review(workbench, Path(id)).await
}

async fn delete(State(workbench): Bench, Path(id): Id) -> Answer<ReviewSummary> {
    Ok(Json(workbench.store().delete_review(&id).await?))
}

async fn restore(State(workbench): Bench, Path(id): Id) -> Answer<ReviewSummary> {
    Ok(Json(workbench.store().restore_review(&id).await?))
}

async fn pin(
    State(workbench): Bench,
    Extension(caller): By,
    Path(id): Id,
    Json(pinning): Json<PinRequest>,
) -> Answer<Pin> {
    if !is_local_address(&pinning.address) {
        return Err(Error::Input("`address` must be a page of this server, such as /runs/ID/traces/0/0".into()).into());
    }
    let exhibit = match pinning.chart.clone() {
        Some(chart) => Plot::read(&chart.plot).map(|_| PinContent::Chart(chart))?,
        None => PinContent::Trace(keep(&workbench, &pinning.address).await?.into()),
    };
    Ok(Json(workbench.store().pin(&id, caller.person()?, &pinning, exhibit).await?))
}

/// Copies the trace that the page at `address` shows, so that the pin outlasts changes to its run.
async fn keep(workbench: &Workbench, address: &str) -> Result<PinnedTrace> {
    let none =
        || Error::Input("that address shows no one trace; give a `chart`, or one like /runs/ID/traces/0/0".into());
    let app::TraceAt { run, place, is_beside_baseline } = app::TraceAt::of(address).ok_or_else(none)?;
    let (run, found) =
        (workbench.run(&run).await?, workbench.trace_view(&run, Some(place), &Default::default()).await?);
    let found = domain::api::views::TraceView {
        panels: Default::default(),
        rank: None,
        previous: None,
        next: None,
        ..found.ok_or_else(none)?
    };
    let baseline = if is_beside_baseline { workbench.baseline_of(&run.id, place).await? } else { None };
    Ok(PinnedTrace {
        origin: TraceOrigin::of(&run, &found.trace.cell),
        found,
        baseline,
        low_mass: run.spec.experiment.statistics.low_mass,
    })
}

async fn reword_note(workbench: Bench, Path((id, pin)): Within, Json(new): Json<TextEdit>) -> Answer<Review> {
    workbench.store().edit_note(&id, &pin, &new).await?;
    review(workbench, Path(id)).await
}

async fn unpin(workbench: Bench, Path((id, pin)): Within, Query(Seen { version }): Query<Seen>) -> Answer<Review> {
    workbench.store().unpin(&id, &pin, version).await?;
    review(workbench, Path(id)).await
}

async fn comments(State(workbench): Bench, About(subject, _): About) -> Answer<Vec<Comment>> {
    Ok(Json(workbench.store().comments(&subject).await?))
}

async fn comment(
    State(workbench): Bench,
    Extension(caller): By,
    About(subject, _): About,
    Json(remark): Json<CommentBody>,
) -> Answer<Comment> {
    Ok(Json(workbench.store().comment(&subject, caller.person()?, remark).await?))
}

async fn reword_comment(
    State(workbench): Bench,
    Extension(caller): By,
    About(subject, id): About,
    Json(new): Json<TextEdit>,
) -> Answer<Comment> {
    Ok(Json(workbench.store().edit_comment(&subject, &id, caller.person()?, &new).await?))
}

async fn remove_comment(
    State(workbench): Bench,
    Extension(caller): By,
    About(subject, id): About,
    Query(Seen { version }): Query<Seen>,
) -> Answer<Comment> {
    Ok(Json(workbench.store().remove_comment(&subject, &id, caller.person()?, version).await?))
}
