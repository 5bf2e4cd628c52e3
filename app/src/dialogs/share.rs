//! The dialog that creates, lists and revokes the share links of a run or a review.

use super::{fetch_into_signal, secret_field};
use crate::{
    client::ApiRequest,
    components::{
        forms::{self, Form, Submission},
        html,
    },
    dom::location,
    state::AppState,
};
use domain::api::{
    people::{Credential, CredentialRequest, IssuedCredential, ShareTarget},
    review::format_minute,
};
use leptos::prelude::*;

pub fn view(state: AppState, target: ShareTarget) -> AnyView {
    if !state.user.read_value().is_shared {
        let advice = "Only this machine can reach this server. Start it with --auth to make links, or send the HTML \
            export, which needs no server.";
        return html::span("", advice);
    }
    let links_path = format!("/api{}/links", target.path());
    let (links, new_link) =
        (fetch_into_signal::<Vec<Credential>>(state, links_path.clone()), RwSignal::new(None::<String>));
    let form = Form::new(state, &links_path);
    let submit = move |form: Submission| {
        let request = CredentialRequest { address: Some(location::current_href()), ..form.credential_request() };
        let call = ApiRequest::with("POST", &links_path, &request);
        form.send("label", call, move |issued: IssuedCredential| drop(new_link.try_set(issued.path)));
    };
    // Once a link is made, it takes the form's place, so that another click cannot make a second one.
    let form_or_link = move || match new_link.get() {
        Some(path) => {
            let another = html::div("tools", html::button("Make another link", move || new_link.set(None)));
            (secret_field(location::absolute(&path)), another).into_any()
        }
        None => {
            let fields =
                html::div("columns", (form.field("Who it is for", "label").optional().view(), forms::expiry()));
            form.view(
                "stack",
                (fields, html::div("actions", forms::submit_button("primary", "Make a link"))),
                submit.clone(),
            )
        }
    };
    let link = move |Credential { id, person, label, created, expires, .. }| {
        let until = expires.map(|time| format!(", until {}", format_minute(&time))).unwrap_or_default();
        let facts = html::span("line facts", format!("By {} at {}{until}", person.name, format_minute(&created)));
        let revoke = html::button("Revoke", move || {
            new_link.set(None);
            state.send(ApiRequest::with("DELETE", format!("/api/links/{id}"), &()));
        });
        html::div("toolbar entry", (html::div("", (html::span("line", label), facts)), revoke))
    };
    let explanation = match target {
        ShareTarget::Run(_) => {
            "Whoever has the link can read this run, with its traces, settings and comments, and nothing else."
        }
        ShareTarget::Review(_) => {
            "Whoever has the link can read this review, with its pins and comments, but not their runs."
        }
    };
    view! {
        <p class="quiet">{explanation}" It opens on this view, and needs no account."</p>
        {form_or_link}
        {move || links.get().into_iter().flatten().map(link).collect_view()}
    }
    .into_any()
}
