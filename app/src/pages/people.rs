//! People: one's own sessions and tokens, and for an owner everyone's. Also the page that an invitation opens.

use crate::{
    actions::Actions,
    client::Call,
    dialogs::{Dialog, Removal},
    parts,
};
use domain::api::{
    people::{
        Credential, CredentialKind, CredentialRequest, Invitee, IssuedCredential, Person, RoleChange, SignIn, UserRole,
    },
    review::minute,
};
use leptos::prelude::*;
use serde::de::IgnoredAny;

const ROLES: [UserRole; 3] = [UserRole::Viewer, UserRole::Editor, UserRole::Owner];

/// A whole load, so that the secret leaves the history.
fn go_home(_: IgnoredAny) {
    let _loading = window().location().replace("/");
}

pub fn join(secret: &str) -> AnyView {
    let (actions, secret) = (Actions::get(), secret.to_string());
    let submit = move |event| {
        let asked = SignIn { secret: secret.clone(), name: Some(parts::submitted(&event)("name")) };
        actions.send_then(Call::with("POST", "/api/sign-in", &asked), go_home);
    };
    view! {
        <h1>"Sign in"</h1>
        <form class="card labels" on:submit=submit>
            <p>"This link works once, and signs this browser in for 30 days."</p>
            <label>"Your name"<input name="name" maxlength="80" /><small>"It signs your comments. If empty, it is the one that you were invited under."</small></label>
            <div class="actions"><button class="primary">"Sign in"</button></div>
        </form>
    }
    .into_any()
}

pub fn page(people: &[Person], credentials: &[Credential]) -> AnyView {
    let actions = Actions::get();
    let Some(me) = actions.who.read_value().person.clone() else { return ().into_any() };
    let invite = move |event| {
        let field = parts::submitted(&event);
        issue(
            actions,
            Call::with("POST", "/api/people", &Invitee { name: field("name"), role: role_named(&field("role")) }),
        );
    };
    let token = move |event| {
        let field = parts::submitted(&event);
        let terms = CredentialRequest { role: role_named(&field("role")), ..parts::terms(field) };
        issue(actions, Call::with("POST", "/api/tokens", &terms));
    };
    let everyone = view! {
        <div class="card">{people.iter().map(|own| person(actions, own)).collect_view()}</div>
        <form class="card inline" on:submit=invite>
            {parts::field("Name of somebody to invite", "name", "")}
            <label>"Role"<select name="role">{roles(UserRole::Owner, UserRole::Editor)}</select></label>
            <button class="primary">"Invite"</button>
        </form>
    };
    let secrets = view! {
        <div class="card">{credentials.iter().map(|own| secret(actions, own)).collect_view()}</div>
        <form class="card inline" on:submit=token>
            {parts::field("What the token is for", "label", "")}
            <label>"Its role"<select name="role">{roles(me.role.min(UserRole::Editor), UserRole::Viewer)}</select></label>
            {parts::expiry()}
            <button>"Make a token"</button>
        </form>
    };
    let lead = "Viewers read everything. Editors also start runs, comment, pin and share. Owners also manage people.";
    view! {
        <div class="heading">
            <div><h1>"People"</h1><p class="facts">{format!("You are signed in as {}, with the role of {}.", me.name, me.role.name())}</p></div>
            <div class="actions">
                {another_link(actions, "Sign in on another device", &me.id)}
                {parts::button("Sign out", move || actions.send_then(Call::with("POST", "/api/sign-out", &()), go_home))}
            </div>
        </div>
        {actions.may(UserRole::Owner).then(|| parts::section("Everyone", lead, everyone))}
        {parts::section("Sessions, tokens and links", "A script sends its token as Authorization: Bearer TOKEN. Revoking takes effect at once.", secrets)}
    }
    .into_any()
}

fn role_named(name: &str) -> UserRole {
    ROLES.into_iter().find(|role| role.name() == name).unwrap_or_default()
}

fn roles(most: UserRole, chosen: UserRole) -> AnyView {
    let option = |role: UserRole| view! { <option selected={role == chosen}>{role.name()}</option> };
    ROLES.into_iter().filter(|role| *role <= most).map(option).collect_view().into_any()
}

fn issue(actions: Actions, call: Call) {
    actions.send_then(call, move |IssuedCredential { credential, secret, path }| {
        actions.open(match path {
            Some(path) => Dialog::Secret(
                format!("A link for {}", credential.person.name),
                "It signs them in once, within 7 days.",
                parts::absolute(&path),
            ),
            None => Dialog::Secret("Your token".into(), "Keep it as you would a password.", secret),
        });
    });
}

fn another_link(actions: Actions, label: &'static str, person: &str) -> AnyView {
    let path = format!("/api/people/{person}/invitations");
    parts::button(label, move || issue(actions, Call::with("POST", &path, &())))
}

fn person(actions: Actions, Person { id, name, role, has_joined }: &Person) -> AnyView {
    let (path, consequence) =
        (format!("/api/people/{id}"), "Their sessions, tokens and share links end at once. Their comments stay.");
    let removal = Removal { verb: "Remove", name: name.clone(), consequence, path: path.clone(), can_be_undone: false };
    let promote = move |event| {
        actions.send(Call::with("PATCH", &path, &RoleChange { role: role_named(&event_target_value(&event)) }))
    };
    view! {
        <div class="toolbar entry">
            <div><strong>{name.clone()}</strong>" "{(!has_joined).then(|| parts::span("tag", "invited"))}</div>
            <div class="actions">
                <select aria-label=format!("The role of {name}") prop:value=role.name() on:change=promote>{roles(UserRole::Owner, *role)}</select>
                {another_link(actions, "New sign-in link", id)}
                {actions.opener("Remove", move || Dialog::Confirm(removal.clone()))}
            </div>
        </div>
    }
    .into_any()
}

fn secret(actions: Actions, credential: &Credential) -> AnyView {
    let Credential { id, kind, person, label, role, address, created, expires, .. } = credential;
    let what = if *kind == CredentialKind::Token { format!("token, as {}", role.name()) } else { kind.name().into() };
    let what = address.clone().map_or_else(|| parts::text(&what), |href| parts::link(&what, href));
    let until = expires.as_deref().map_or("never expires".into(), |time| format!("expires {}", minute(time)));
    let path = format!("/api/credentials/{id}");
    view! {
        <div class="toolbar entry">
            <div>
                <strong>{person.name.clone()}</strong>": "{what}{(!label.is_empty()).then(|| format!(", for {label}"))}
                <p class="facts">{format!("Made {}; {until}", minute(created))}</p>
            </div>
            {parts::button("Revoke", move || actions.send(Call::with("DELETE", &path, &())))}
        </div>
    }
    .into_any()
}
