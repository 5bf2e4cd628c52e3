//! The routes for signing in, and for managing people and their credentials.

use super::{
    access::Access,
    caller::{Caller, SESSION},
    reply::{Answer, Bench, By, Id, Refusal, WithCookie},
    routes::{Route, route},
};
use axum::{
    Extension, Json,
    extract::{Path, State},
};
use domain::{
    Error,
    api::people::{
        Credential, CredentialKind, CredentialRequest, CurrentUser, Invitee, IssuedCredential, Person, RoleChange,
        SignIn, UserRole,
    },
};
use store::Grant;

pub fn routes() -> Vec<Route> {
    let (person, owner) = (Access::Session(UserRole::Viewer), Access::Session(UserRole::Owner));
    vec![
        route("GET /api/me", "Who the caller is", me).open_to(Access::Anyone),
        route("POST /api/sign-in", "Uses up an invitation, and sets a session's cookie", sign_in)
            .open_to(Access::Anyone)
            .taking_up_to(4096),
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
        route("PATCH /api/people/{person}", "Changes their role", promote).open_to(owner),
        route("DELETE /api/people/{person}", "Removes them, with their sessions, tokens and links", remove)
            .open_to(owner),
        route(
            "POST /api/people/{person}/invitations",
            "Another one-time link: for oneself, or an owner for anyone",
            invite,
        )
        .open_to(person),
    ]
}

async fn me(Extension(caller): By) -> Json<CurrentUser> {
    Json(caller.who)
}

async fn sign_in(
    State(workbench): Bench,
    Extension(caller): By,
    Json(SignIn { secret, name }): Json<SignIn>,
) -> Result<WithCookie<Person>, Refusal> {
    caller.attempt()?;
    let spent =
        || Error::Forbidden("this link is wrong, expired or already used; ask this server's owner for another".into());
    let (store, name) = (workbench.store(), name.filter(|name| !name.trim().is_empty()));
    let Credential { id, person, .. } =
        store.check(CredentialKind::Invitation, secret.trim()).await?.ok_or_else(spent)?;
    let name = store.free_name(name.as_ref().unwrap_or(&person.name), &person.id).await?;
    if !store.revoke(&id).await? {
        return Err(spent().into());
    }
    let person = store.join(&person.id, &name).await?;
    Ok((caller.cookie(SESSION, store.issue(&person, Grant::Session).await?.secret), Json(person)))
}

async fn sign_out(State(workbench): Bench, Extension(caller): By) -> Result<WithCookie<Person>, Refusal> {
    if let Some(session) = &caller.credential {
        workbench.store().revoke(&session.id).await?;
    }
    Ok((caller.cookie(SESSION, String::new()), Json(caller.person()?.clone())))
}

/// Whether the caller may manage this person's credentials: they are that person, or an owner.
fn minds(caller: &Caller, person: &str) -> bool {
    caller.who.person.as_ref().is_some_and(|own| own.id == person || own.role == UserRole::Owner)
}

async fn credentials(State(workbench): Bench, Extension(caller): By) -> Answer<Vec<Credential>> {
    Ok(Json(workbench.store().credentials().await?.into_iter().filter(|own| minds(&caller, &own.person.id)).collect()))
}

async fn revoke(workbench: Bench, caller: By, Path(id): Id) -> Answer<Credential> {
    let found = credentials(workbench.clone(), caller).await?.0.into_iter().find(|own| own.id == id);
    let found = found.ok_or_else(|| Error::NotFound("it has been revoked already, or has expired".into()))?;
    Ok(workbench.store().revoke(&id).await.map(|_| Json(found))?)
}

async fn token(
    State(workbench): Bench,
    Extension(caller): By,
    Json(terms): Json<CredentialRequest>,
) -> Answer<IssuedCredential> {
    let (person, most) = (caller.person()?, caller.person()?.role.min(UserRole::Editor));
    if terms.role > most {
        return Err(Error::Input(format!("a token of yours can have the role of {} at most", most.name())).into());
    }
    Ok(Json(workbench.store().issue(person, Grant::Token(terms)).await?))
}

async fn people(State(workbench): Bench) -> Answer<Vec<Person>> {
    Ok(Json(workbench.store().people().await?))
}

async fn add(
    State(workbench): Bench,
    Extension(caller): By,
    Json(Invitee { name, role }): Json<Invitee>,
) -> Answer<IssuedCredential> {
    let person = workbench.store().add_person(&name, role).await?;
    Ok(Json(workbench.store().issue(&person, Grant::Invitation(Some(caller.person()?.id.clone()))).await?))
}

async fn promote(State(workbench): Bench, Path(id): Id, Json(RoleChange { role }): Json<RoleChange>) -> Answer<Person> {
    workbench.store().set_role(&id, Some(role)).await?;
    Ok(Json(workbench.store().person(&id).await?))
}

async fn remove(State(workbench): Bench, Path(id): Id) -> Answer<Person> {
    let person = workbench.store().person(&id).await?;
    Ok(workbench.store().set_role(&id, None).await.map(|()| Json(person))?)
}

async fn invite(State(workbench): Bench, Extension(caller): By, Path(id): Id) -> Answer<IssuedCredential> {
    if !minds(&caller, &id) {
        return Err(Error::Forbidden("only an owner can make a link that signs somebody else in".into()).into());
    }
    Ok(Json(
        workbench
            .store()
            .issue(
                &workbench.store().person(&id).await?,
                Grant::Invitation(Some(caller.person()?.id.clone()).filter(|own| *own != id)),
            )
            .await?,
    ))
}
