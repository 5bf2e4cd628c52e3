//! The routes for share links.

use crate::http::{
    auth::caller::{Caller, LINKS_COOKIE, MAX_LINKS},
    middleware::{
        access::{Access, PathTarget},
        redact::runs_among,
    },
    response::{ApiError, JsonResult},
    route::{Route, internal, route},
};
use axum::{
    Extension, Json,
    extract::{Path, State},
    response::{IntoResponse, Redirect, Response},
};
use domain::{
    Error,
    api::people::{Credential, CredentialKind, CredentialRequest, IssuedCredential, UserRole, is_local_address},
};
use runner::{Context, Redaction};
use store::{Grant, Store};

pub fn routes() -> Vec<Route> {
    let (editor, editor_session) = (Access::Role(UserRole::Editor), Access::Session(UserRole::Editor));
    vec![
        route("GET /api/runs/{id}/links", "The links that open a run", list).open_to(editor),
        route("POST /api/runs/{id}/links", "Makes a read-only link to it", add).open_to(editor_session),
        route("GET /api/reviews/{review}/links", "The links that open a review", list).open_to(editor),
        route("POST /api/reviews/{review}/links", "Makes a read-only link to it", add).open_to(editor_session),
        route("DELETE /api/links/{link}", "Revokes a link", revoke),
        internal("GET /s/{secret}", open).open_to(Access::Anyone),
    ]
}

async fn list(State(store): State<Store>, PathTarget(target, _): PathTarget) -> JsonResult<Vec<Credential>> {
    store.check_exists(&target).await?;
    Ok(Json(store.credentials().await?.into_iter().filter(|link| link.subject.as_ref() == Some(&target)).collect()))
}

async fn add(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    PathTarget(target, _): PathTarget,
    Json(request): Json<CredentialRequest>,
) -> JsonResult<IssuedCredential> {
    store.check_exists(&target).await?;
    let (page, address) = (target.path(), request.address.clone().unwrap_or(target.path()));
    let is_its_own =
        address.strip_prefix(&page).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?', '#']));
    if !is_its_own || !is_local_address(&address) {
        return Err(Error::Input(format!("`address` must be one of its own pages, which begin with {page}")).into());
    }
    Ok(Json(
        store
            .issue_credential(
                caller.person()?,
                Grant::Link(target, CredentialRequest { address: Some(address), ..request }),
            )
            .await?,
    ))
}

async fn revoke(State(store): State<Store>, Path(id): Path<String>) -> JsonResult<Credential> {
    let link = store.credentials().await?.into_iter().find(|link| link.id == id && link.kind == CredentialKind::Link);
    let link = link.ok_or_else(|| Error::NotFound("the link has been revoked already, or has expired".into()))?;
    Ok(store.revoke_credential(&id).await.map(|_| Json(link))?)
}

/// Opens a share link. Its secret moves into a cookie, and is checked again on every later request.
async fn open(
    State(context): State<Context>,
    Extension(caller): Extension<Caller>,
    Path(secret): Path<String>,
) -> Result<Response, ApiError> {
    let Some(Credential { address: Some(address), subject, .. }) =
        context.store.find_credential(CredentialKind::Link, &secret).await?
    else {
        return caller.count_attempt().map(|()| Redirect::to("/no-link").into_response());
    };
    // The link's URL may filter by a model whose name is a local path, so it is redacted too.
    let runs = runs_among(caller.who.linked.iter().cloned().chain(subject).collect());
    let address = if caller.who.person.is_some() {
        address
    } else {
        Redaction::for_targets(&context, &runs).await?.page(&address)
    };
    let held = [&secret].into_iter().chain(caller.links.iter().filter(|other| **other != secret));
    let held: Vec<&str> = held.take(MAX_LINKS).map(String::as_str).collect();
    Ok((caller.cookie(LINKS_COOKIE, held.join(".")), Redirect::to(&address)).into_response())
}
