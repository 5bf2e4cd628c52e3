//! Makes, lists and revokes the links to a run or a review.

use super::{fetched, secret};
use crate::{actions::Actions, client::Call, parts};
use domain::api::{
    people::{Credential, CredentialRequest, IssuedCredential, ShareTarget},
    review::minute,
};
use leptos::prelude::*;

pub fn view(actions: Actions, subject: ShareTarget) -> AnyView {
    if !actions.who.read_value().is_shared {
        let advice = "Only this machine can reach this server. Start it with --auth to make links, or send the HTML export, which needs no server.";
        return parts::span("", advice);
    }
    let route = format!("/api{}/links", subject.path());
    let (links, made) = (fetched::<Vec<Credential>>(actions, route.clone()), RwSignal::new(None));
    let submit = move |event| {
        let terms = CredentialRequest { address: Some(parts::here()), ..parts::terms(parts::submitted(&event)) };
        actions.send_then(Call::with("POST", &route, &terms), move |issued: IssuedCredential| {
            drop(made.try_set(issued.path))
        });
    };
    let link = move |Credential { id, person, label, created, expires, .. }| {
        let until = expires.map(|time| format!(", until {}", minute(&time))).unwrap_or_default();
        let facts = parts::span("line facts", format!("By {} at {}{until}", person.name, minute(&created)));
        let revoke = parts::button("Revoke", move || {
            made.set(None);
            actions.send(Call::with("DELETE", format!("/api/links/{id}"), &()));
        });
        parts::boxed("toolbar entry", (parts::boxed("", (parts::span("line", label), facts)), revoke))
    };
    let opens = match subject {
        ShareTarget::Run(_) => {
            "Whoever has the link can read this run, with its traces, settings and comments, and nothing else."
        }
        ShareTarget::Review(_) => {
            "Whoever has the link can read this review, with its pins and comments, but not their runs."
        }
    };
    view! {
        <p class="quiet">{opens}" It opens on this view, and needs no account."</p>
        <form class="stack" on:submit=submit>
            <div class="columns"><label>"Who it is for"<input name="label" maxlength="200" /></label>{parts::expiry()}</div>
            <div class="actions"><button class="primary">"Make a link"</button></div>
        </form>
        {move || made.get().map(|path: String| secret(parts::absolute(&path)))}
        {move || links.get().into_iter().flatten().map(link).collect_view()}
    }
    .into_any()
}
