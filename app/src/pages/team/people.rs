//! The People page, which lists the user's sessions and tokens, and for an owner everyone's.

use crate::{
    client::ApiRequest,
    components::{
        buttons,
        forms::{self, Form, Submission},
        html,
    },
    dom::location,
    state::{AppState, Confirmation, Dialog},
};
use domain::api::{
    people::{Credential, CredentialKind, CredentialRequest, Invitee, IssuedCredential, Person, UserRole},
    review::format_minute,
};
use leptos::prelude::*;

pub fn page(people: &[Person], credentials: &[Credential]) -> AnyView {
    let state = AppState::get();
    let Some(me) = state.user.read_value().person.clone() else { return ().into_any() };
    let (invitation, token) = (Form::new(state, "invitation"), Form::new(state, "token"));
    let invite = move |form: Submission| {
        let call = ApiRequest::with("POST", "/api/people", &Invitee { name: form.get("name"), role: form.role() });
        form.send("name", call, move |issued| show(state, issued));
    };
    let make_token = move |form: Submission| {
        let request = CredentialRequest { role: form.role(), ..form.credential_request() };
        form.send("label", ApiRequest::with("POST", "/api/tokens", &request), move |issued| show(state, issued));
    };
    let invitation_fields = (
        invitation.field("Name of somebody to invite", "name").max_length(80).view(),
        forms::role_select("Role", UserRole::Owner, UserRole::Editor),
        forms::submit_button("primary", "Invite"),
    );
    let token_fields = (
        token.field("What the token is for", "label").view(),
        forms::role_select("Its role", me.role.min(UserRole::Editor), UserRole::Viewer),
        forms::expiry(),
        forms::submit_button("", "Make a token"),
    );
    let everyone = (
        html::div("card", people.iter().map(|member| person_row(state, member)).collect_view()),
        invitation.view("card inline", invitation_fields, invite),
    );
    let secrets = (
        html::div(
            "card",
            credentials.iter().map(|credential| credential_row(state, credential, credentials)).collect_view(),
        ),
        token.view("card inline", token_fields, make_token),
    );
    let consequence = match credentials.iter().any(|other| is_owner_session(other) && !is_current(state, other)) {
        false if me.role == UserRole::Owner => {
            "No other owner is signed in, so nobody could invite you back. You would need to run `throughline invite` on \
             the server."
        }
        _ => "To sign in again you need a new link, from an owner or from another device where you are signed in.",
    };
    let call = ApiRequest::with("POST", "/api/sign-out", &());
    let sign_out =
        Confirmation { call, ..Confirmation::deletion("Sign out", me.name.clone(), consequence, String::new()) }
            .signing_out();
    view! {
        <div class="heading">
            <div>
                <h1>"People"</h1>
                <p class="facts">{format!("You are signed in as {}, with the role of {}.", me.name, me.role.name())}</p>
            </div>
            <div class="actions">
                {sign_in_link_button(state, "Sign in on another device", &me.id)}
                {buttons::open_dialog(state, "Sign out", move || Dialog::Confirm(sign_out.clone()))}
            </div>
        </div>
        {state.may(UserRole::Owner).then(|| html::section("Everyone", UserRole::EXPLANATION, everyone))}
        {html::section(
            "Sessions, tokens and links",
            "A script sends its token as Authorization: Bearer TOKEN. Revoking takes effect at once.",
            secrets,
        )}
    }
    .into_any()
}

fn is_owner_session(credential: &Credential) -> bool {
    credential.kind == CredentialKind::Session && credential.person.role == UserRole::Owner
}

fn is_current(state: AppState, credential: &Credential) -> bool {
    state.user.read_value().credential.as_ref() == Some(&credential.id)
}

/// Shows a new token or sign-in link in a dialog.
fn show(state: AppState, IssuedCredential { credential, secret, path }: IssuedCredential) {
    state.open(match path {
        Some(path) => Dialog::Secret(
            format!("A link for {}", credential.person.name),
            "It signs them in once, within 7 days.",
            location::absolute(&path),
        ),
        None => Dialog::Secret("Your token".into(), "Keep it as you would a password.", secret),
    });
}

fn sign_in_link_button(state: AppState, label: &'static str, person: &str) -> AnyView {
    let call = ApiRequest::with("POST", format!("/api/people/{person}/invitations"), &());
    html::button(label, move || state.send_then(call.clone(), move |issued| show(state, issued)))
}

fn person_row(state: AppState, person: &Person) -> AnyView {
    let (Person { id, name, role, has_joined }, changed) = (person, person.clone());
    let consequence =
        "Their sessions, tokens and share links end at once. Their comments stay, and their name stays theirs.";
    let deletion = Confirmation::deletion("Remove", name.clone(), consequence, format!("/api/people/{id}"));
    view! {
        <div class="toolbar entry">
            <div class="actions">
                <strong>{name.clone()}</strong>
                {html::span("tag", role.name())}
                {(!has_joined).then(|| html::span("tag caution", "invited"))}
            </div>
            <div class="actions">
                {buttons::open_dialog(state, "Change role", move || Dialog::Role(changed.clone()))}
                {sign_in_link_button(state, "New sign-in link", id)}
                {buttons::open_dialog(state, "Remove", move || Dialog::Confirm(deletion.clone()))}
            </div>
        </div>
    }
    .into_any()
}

fn credential_row(state: AppState, credential: &Credential, all: &[Credential]) -> AnyView {
    let Credential { id, kind, person, label, role, address, created, expires, .. } = credential;
    let what = if *kind == CredentialKind::Token { format!("token, as {}", role.name()) } else { kind.name().into() };
    let until = expires.as_deref().map_or("never expires".into(), |time| format!("expires {}", format_minute(time)));
    let (name, consequence) =
        (format!("this {} of {}", kind.name(), person.name), "It stops working at once, and cannot be restored.");
    let revocation = Confirmation::deletion("Revoke", name, consequence, format!("/api/credentials/{id}"));
    // This browser's own session is ended by Sign out, which says what follows from that.
    let is_last_way_in =
        is_owner_session(credential) && all.iter().filter(|other| is_owner_session(other)).count() == 1;
    let action = match is_current(state, credential) || is_last_way_in {
        true => html::span("tag", "this browser"),
        false => buttons::open_dialog(state, "Revoke", move || Dialog::Confirm(revocation.clone())),
    };
    let what = address.clone().map_or_else(|| html::text(&what), |href| html::link(&what, href));
    view! {
        <div class="toolbar entry">
            <div>
                <strong>{person.name.clone()}</strong>": "{what}{(!label.is_empty()).then(|| format!(", for {label}"))}
                <p class="facts">{format!("Made {}; {until}", format_minute(created))}</p>
            </div>
            {action}
        </div>
    }
    .into_any()
}
