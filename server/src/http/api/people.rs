//! The routes for signing in, and for managing people and their credentials.

use crate::http::{
    auth::caller::{Caller, SESSION_COOKIE},
    middleware::access::Access,
    response::{ApiError, JsonResult, WithCookie},
    route::{Route, internal, route},
};
use axum::{
    Extension, Json,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use domain::{
    Error,
    api::people::{
        Credential, CredentialKind, CredentialRequest, CurrentUser, Invitee, IssuedCredential, Person, RoleChange,
        SignIn, UserRole,
    },
};
use store::{Grant, Store};

pub fn routes() -> Vec<Route> {
    let (person, owner) = (Access::Session(UserRole::Viewer), Access::Session(UserRole::Owner));
    vec![
        route("GET /api/me", "Who the caller is", me).open_to(Access::Anyone),
        route("POST /api/sign-in", "Uses up an invitation, and sets a session's cookie", sign_in)
            .open_to(Access::Anyone)
            .body_limit(4096),
        route("POST /api/sign-out", "Ends this session", sign_out).open_to(person),
        route(
            "GET /api/credentials",
            "The caller's sessions, tokens, invitations and links; an owner sees everyone's",
            credentials,
        )
        .open_to(person),
        route("DELETE /api/credentials/{credential}", "Revokes one of those", revoke).open_to(person),
        route("POST /api/tokens", "Makes a token for a script", token).open_to(person),
        route("GET /api/people", "Lists the people", people).open_to(owner),
        route("POST /api/people", "Adds a person, and gives their one-time link", add).open_to(owner),
        route("PATCH /api/people/{person}", "Changes their role", set_role).open_to(owner),
        route("DELETE /api/people/{person}", "Removes them, with their sessions, tokens and links", remove)
            .open_to(owner),
        route(
            "POST /api/people/{person}/invitations",
            "Another one-time link: for oneself, or an owner for anyone",
            invite,
        )
        .open_to(person),
        internal("GET /api/views/invitations/{secret}", invited).open_to(Access::Anyone),
        internal("GET /enter/{secret}", enter).open_to(Access::Anyone),
    ]
}

async fn me(Extension(caller): Extension<Caller>) -> Json<CurrentUser> {
    Json(caller.who)
}

const SPENT: &str = "this link is wrong, expired or already used; ask this server's owner for another";

/// The person whom an invitation signs in. The invitation is not used up.
async fn invited(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    Path(secret): Path<String>,
) -> JsonResult<Person> {
    match store.find_credential(CredentialKind::Invitation, &secret).await? {
        Some(invitation) => Ok(Json(invitation.person)),
        None => caller.count_attempt().and(Err(Error::NotFound(SPENT.into()).into())),
    }
}

async fn sign_in(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    Json(SignIn { secret, name }): Json<SignIn>,
) -> Result<WithCookie<Person>, ApiError> {
    caller.count_attempt()?;
    let name = name.filter(|name| !name.trim().is_empty());
    let Credential { id, person, .. } = store
        .find_credential(CredentialKind::Invitation, secret.trim())
        .await?
        .ok_or_else(|| Error::Forbidden(SPENT.into()))?;
    let name = store.check_name(name.as_ref().unwrap_or(&person.name), &person.id).await?;
    if !store.revoke_credential(&id).await? {
        return Err(Error::Forbidden(SPENT.into()).into());
    }
    let person = store.mark_joined(&person.id, &name).await?;
    Ok(WithCookie(caller.cookie(SESSION_COOKIE, store.issue_credential(&person, Grant::Session).await?.secret), person))
}

async fn sign_out(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
) -> Result<WithCookie<Person>, ApiError> {
    if let Some(session) = &caller.credential {
        store.revoke_credential(&session.id).await?;
    }
    Ok(WithCookie(caller.cookie(SESSION_COOKIE, String::new()), caller.person()?.clone()))
}

/// Whether the caller may manage this person's credentials: they are that person, or an owner.
fn may_manage(caller: &Caller, person: &str) -> bool {
    caller.who.person.as_ref().is_some_and(|me| me.id == person || me.role == UserRole::Owner)
}

async fn credentials(State(store): State<Store>, Extension(caller): Extension<Caller>) -> JsonResult<Vec<Credential>> {
    Ok(Json(
        store
            .credentials()
            .await?
            .into_iter()
            .filter(|credential| may_manage(&caller, &credential.person.id))
            .collect(),
    ))
}

async fn revoke(
    State(store): State<Store>,
    caller: Extension<Caller>,
    Path(id): Path<String>,
) -> JsonResult<Credential> {
    let credential =
        credentials(State(store.clone()), caller).await?.0.into_iter().find(|credential| credential.id == id);
    let credential = credential.ok_or_else(|| Error::NotFound("it has been revoked already, or has expired".into()))?;
    if store.is_last_owner_session(&credential).await? {
        let advice = "this is the only sign-in of any owner, so nobody could let you back in; sign in elsewhere first";
        return Err(Error::Input(advice.into()).into());
    }
    Ok(store.revoke_credential(&id).await.map(|_| Json(credential))?)
}

async fn token(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    Json(request): Json<CredentialRequest>,
) -> JsonResult<IssuedCredential> {
    let (person, most) = (caller.person()?, caller.person()?.role.min(UserRole::Editor));
    if request.role > most {
        return Err(Error::Input(format!("a token of yours can have the role of {} at most", most.name())).into());
    }
    Ok(Json(store.issue_credential(person, Grant::Token(request)).await?))
}

async fn people(State(store): State<Store>) -> JsonResult<Vec<Person>> {
    Ok(Json(store.people().await?))
}

async fn add(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    Json(Invitee { name, role }): Json<Invitee>,
) -> JsonResult<IssuedCredential> {
    let person = store.add_person(&name, role).await?;
    Ok(Json(store.issue_credential(&person, Grant::Invitation(Some(caller.person()?.id.clone()))).await?))
}

async fn set_role(
    State(store): State<Store>,
    Path(id): Path<String>,
    Json(RoleChange { role }): Json<RoleChange>,
) -> JsonResult<Person> {
    store.set_role(&id, Some(role)).await?;
    Ok(Json(store.person(&id).await?))
}

async fn remove(State(store): State<Store>, Path(id): Path<String>) -> JsonResult<Person> {
    let person = store.person(&id).await?;
    Ok(store.set_role(&id, None).await.map(|()| Json(person))?)
}

async fn invite(
    State(store): State<Store>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> JsonResult<IssuedCredential> {
    if !may_manage(&caller, &id) {
        return Err(Error::Forbidden("only an owner can make a link that signs somebody else in".into()).into());
    }
    Ok(Json(
        store
            .issue_credential(
                &store.person(&id).await?,
                Grant::Invitation(Some(caller.person()?.id.clone()).filter(|inviter| *inviter != id)),
            )
            .await?,
    ))
}

/// Opens the owner's link on a server without sign-in. The token moves into a cookie.
async fn enter(Extension(caller): Extension<Caller>, Path(secret): Path<String>) -> Result<Response, ApiError> {
    match caller.gate.owner.as_ref().filter(|token| token.matches(&secret)) {
        Some(token) => Ok((caller.cookie(&token.cookie, secret), Redirect::to("/")).into_response()),
        None => {
            caller.count_attempt()?;
            let advice = "each start of the server makes a new one, in the file owner-token in its home folder";
            Err(ApiError(StatusCode::NOT_FOUND, format!("this link's token is not this server's; {advice}")))
        }
    }
}
