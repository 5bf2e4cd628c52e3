//! The People page, which lists the user's sessions and tokens (for an owner, everyone's), and the sign-in page that an
//! invitation opens.

use crate::{
    client::ApiRequest,
    components::{buttons, forms, html},
    dom::location,
    state::{AppState, Deletion, Dialog},
};
use domain::api::{
    people::{
        Credential, CredentialKind, CredentialRequest, Invitee, IssuedCredential, Person, RoleChange, SignIn, UserRole,
    },
    review::format_minute,
};
use leptos::prelude::*;
use serde::de::IgnoredAny;

const ROLES: [UserRole; 3] = [UserRole::Viewer, UserRole::Editor, UserRole::Owner];

/// Goes to the home page with a full page load that replaces the history entry, so that the invitation's secret, which
/// is in the sign-in page's URL, is not left in the browser's history.
fn go_home(_: IgnoredAny) {
    let _loading = window().location().replace("/");
}

pub fn join(secret: &str) -> AnyView {
    let (state, secret) = (AppState::get(), secret.to_string());
    let submit = move |event| {
        let request = SignIn { secret: secret.clone(), name: Some(forms::read_submission(&event)("name")) };
        state.send_then(ApiRequest::with("POST", "/api/sign-in", &request), go_home);
    };
    view! {
        <h1>"Sign in"</h1>
        <form class="card labels" on:submit=submit>
            <p>"This link works once, and signs this browser in for 30 days."</p>
            <label>
                "Your name"
                <input name="name" maxlength="80" />
                <small>"It signs your comments. If empty, it is the one that you were invited under."</small>
            </label>
            <div class="actions"><button class="primary">"Sign in"</button></div>
        </form>
    }
    .into_any()
}

pub fn page(people: &[Person], credentials: &[Credential]) -> AnyView {
    let state = AppState::get();
    let Some(me) = state.user.read_value().person.clone() else { return ().into_any() };
    let invite = move |event| {
        let field = forms::read_submission(&event);
        issue(
            state,
            ApiRequest::with("POST", "/api/people", &Invitee { name: field("name"), role: role_named(&field("role")) }),
        );
    };
    let token = move |event| {
        let field = forms::read_submission(&event);
        let request = CredentialRequest { role: role_named(&field("role")), ..forms::credential_request(field) };
        issue(state, ApiRequest::with("POST", "/api/tokens", &request));
    };
    let everyone = view! {
        <div class="card">{people.iter().map(|member| person_row(state, member)).collect_view()}</div>
        <form class="card inline" on:submit=invite>
            {forms::field("Name of somebody to invite", "name", "")}
            <label>"Role"<select name="role">{role_options(UserRole::Owner, UserRole::Editor)}</select></label>
            <button class="primary">"Invite"</button>
        </form>
    };
    let secrets = view! {
        <div class="card">{credentials.iter().map(|credential| credential_row(state, credential)).collect_view()}</div>
        <form class="card inline" on:submit=token>
            {forms::field("What the token is for", "label", "")}
            <label>
                "Its role"
                <select name="role">{role_options(me.role.min(UserRole::Editor), UserRole::Viewer)}</select>
            </label>
            {forms::expiry()}
            <button>"Make a token"</button>
        </form>
    };
    let sign_out = move || state.send_then(ApiRequest::with("POST", "/api/sign-out", &()), go_home);
    let lead = "Viewers read everything. Editors also start runs, comment, pin and share. Owners also manage people.";
    view! {
        <div class="heading">
            <div>
                <h1>"People"</h1>
                <p class="facts">{format!("You are signed in as {}, with the role of {}.", me.name, me.role.name())}</p>
            </div>
            <div class="actions">
                {sign_in_link_button(state, "Sign in on another device", &me.id)}
                {html::button("Sign out", sign_out)}
            </div>
        </div>
        {state.may(UserRole::Owner).then(|| html::section("Everyone", lead, everyone))}
        {html::section(
            "Sessions, tokens and links",
            "A script sends its token as Authorization: Bearer TOKEN. Revoking takes effect at once.",
            secrets,
        )}
    }
    .into_any()
}

fn role_named(name: &str) -> UserRole {
    ROLES.into_iter().find(|role| role.name() == name).unwrap_or_default()
}

fn role_options(highest: UserRole, chosen: UserRole) -> AnyView {
    let option = |role: UserRole| view! { <option selected={role == chosen}>{role.name()}</option> };
    ROLES.into_iter().filter(|role| *role <= highest).map(option).collect_view().into_any()
}

/// Sends a request that creates a token or a sign-in link, and shows the result in a dialog.
fn issue(state: AppState, call: ApiRequest) {
    state.send_then(call, move |IssuedCredential { credential, secret, path }| {
        state.open(match path {
            Some(path) => Dialog::Secret(
                format!("A link for {}", credential.person.name),
                "It signs them in once, within 7 days.",
                location::absolute(&path),
            ),
            None => Dialog::Secret("Your token".into(), "Keep it as you would a password.", secret),
        });
    });
}

fn sign_in_link_button(state: AppState, label: &'static str, person: &str) -> AnyView {
    let path = format!("/api/people/{person}/invitations");
    html::button(label, move || issue(state, ApiRequest::with("POST", &path, &())))
}

fn person_row(state: AppState, Person { id, name, role, has_joined }: &Person) -> AnyView {
    let (path, consequence) =
        (format!("/api/people/{id}"), "Their sessions, tokens and share links end at once. Their comments stay.");
    let deletion =
        Deletion { verb: "Remove", name: name.clone(), consequence, path: path.clone(), can_be_undone: false };
    let promote = move |event| {
        state.send(ApiRequest::with("PATCH", &path, &RoleChange { role: role_named(&event_target_value(&event)) }))
    };
    view! {
        <div class="toolbar entry">
            <div><strong>{name.clone()}</strong>" "{(!has_joined).then(|| html::span("tag", "invited"))}</div>
            <div class="actions">
                <select aria-label=format!("The role of {name}") prop:value=role.name() on:change=promote>
                    {role_options(UserRole::Owner, *role)}
                </select>
                {sign_in_link_button(state, "New sign-in link", id)}
                {buttons::open_dialog(state, "Remove", move || Dialog::Confirm(deletion.clone()))}
            </div>
        </div>
    }
    .into_any()
}

fn credential_row(state: AppState, credential: &Credential) -> AnyView {
    let Credential { id, kind, person, label, role, address, created, expires, .. } = credential;
    let what = if *kind == CredentialKind::Token { format!("token, as {}", role.name()) } else { kind.name().into() };
    let what = address.clone().map_or_else(|| html::text(&what), |href| html::link(&what, href));
    let until = expires.as_deref().map_or("never expires".into(), |time| format!("expires {}", format_minute(time)));
    let path = format!("/api/credentials/{id}");
    let revoke = move || state.send(ApiRequest::with("DELETE", &path, &()));
    view! {
        <div class="toolbar entry">
            <div>
                <strong>{person.name.clone()}</strong>": "{what}{(!label.is_empty()).then(|| format!(", for {label}"))}
                <p class="facts">{format!("Made {}; {until}", format_minute(created))}</p>
            </div>
            {html::button("Revoke", revoke)}
        </div>
    }
    .into_any()
}
