//! The routes for share links.

use super::{
    access::{About, Access},
    caller::{LINKS, MOST_LINKS},
    redacting::runs_among,
    reply::{Answer, Bench, By, Id, Refusal},
    routes::{Route, route, view},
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
use store::Grant;

pub fn routes() -> Vec<Route> {
    let (editor, in_person) = (Access::Least(UserRole::Editor), Access::Session(UserRole::Editor));
    vec![
        route("GET /api/runs/{id}/links", "The links that open a run", list).open_to(editor),
        route("POST /api/runs/{id}/links", "Makes a read-only link to it", add).open_to(in_person),
        route("GET /api/reviews/{review}/links", "The links that open a review", list).open_to(editor),
        route("POST /api/reviews/{review}/links", "Makes a read-only link to it", add).open_to(in_person),
        route("DELETE /api/links/{link}", "Revokes a link", revoke),
        view("GET /s/{secret}", open).open_to(Access::Anyone),
    ]
}

async fn list(State(workbench): Bench, About(subject, _): About) -> Answer<Vec<Credential>> {
    workbench.store().require(&subject).await?;
    Ok(Json(
        workbench
            .store()
            .credentials()
            .await?
            .into_iter()
            .filter(|own| own.subject.as_ref() == Some(&subject))
            .collect(),
    ))
}

async fn add(
    State(workbench): Bench,
    Extension(caller): By,
    About(subject, _): About,
    Json(terms): Json<CredentialRequest>,
) -> Answer<IssuedCredential> {
    workbench.store().require(&subject).await?;
    let (page, address) = (subject.path(), terms.address.clone().unwrap_or(subject.path()));
    let is_its_own =
        address.strip_prefix(&page).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?', '#']));
    if !is_its_own || !is_local_address(&address) {
        return Err(Error::Input(format!("`address` must be one of its own pages, which begin with {page}")).into());
    }
    Ok(Json(
        workbench
            .store()
            .issue(caller.person()?, Grant::Link(subject, CredentialRequest { address: Some(address), ..terms }))
            .await?,
    ))
}

async fn revoke(State(workbench): Bench, Path(id): Id) -> Answer<Credential> {
    let found =
        workbench.store().credentials().await?.into_iter().find(|own| own.id == id && own.kind == CredentialKind::Link);
    let found = found.ok_or_else(|| Error::NotFound("the link has been revoked already, or has expired".into()))?;
    Ok(workbench.store().revoke(&id).await.map(|_| Json(found))?)
}

/// Opens a share link. Its secret moves into a cookie, and is checked again on every later request.
async fn open(State(workbench): Bench, Extension(caller): By, Path(secret): Id) -> Result<Response, Refusal> {
    let Some(Credential { address: Some(address), subject, .. }) =
        workbench.store().check(CredentialKind::Link, &secret).await?
    else {
        return caller.attempt().map(|()| Redirect::to("/no-link").into_response());
    };
    // The link's URL may filter by a model whose name is a local path, so it is redacted too.
    let runs = runs_among(caller.who.linked.iter().cloned().chain(subject).collect());
    let address = if caller.who.person.is_some() { address } else { workbench.redaction(&runs).await?.page(&address) };
    let held = [&secret].into_iter().chain(caller.links.iter().filter(|other| **other != secret));
    let held: Vec<&str> = held.take(MOST_LINKS).map(String::as_str).collect();
    Ok((caller.cookie(LINKS, held.join(".")), Redirect::to(&address)).into_response())
}
