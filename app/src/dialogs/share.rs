//! The dialog that creates, lists and revokes the share links of a run or a review.

use super::{fetch_into_signal, secret_field};
use crate::{
    client::ApiRequest,
    components::{forms, html},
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
    let (links, new_link) = (fetch_into_signal::<Vec<Credential>>(state, links_path.clone()), RwSignal::new(None));
    let submit = move |event| {
        let request = CredentialRequest {
            address: Some(location::current_href()),
            ..forms::credential_request(forms::read_submission(&event))
        };
        state.send_then(ApiRequest::with("POST", &links_path, &request), move |issued: IssuedCredential| {
            drop(new_link.try_set(issued.path))
        });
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
        <form class="stack" on:submit=submit>
            <div class="columns">
                <label>"Who it is for"<input name="label" maxlength="200" /></label>
                {forms::expiry()}
            </div>
            <div class="actions"><button class="primary">"Make a link"</button></div>
        </form>
        {move || new_link.get().map(|path: String| secret_field(location::absolute(&path)))}
        {move || links.get().into_iter().flatten().map(link).collect_view()}
    }
    .into_any()
}
