//! The form on the Evidence page that starts an audit.

use crate::{
    client::ApiRequest,
    components::{
        forms::{Form, Submission},
        html,
    },
    route::{RunRoute, Tab},
    state::AppState,
};
use domain::{experiment::audit::AuditRequest, results::run::Run};
use leptos::prelude::*;

/// `model` is the model that the form offers. Nothing is shown to somebody who may not start a run.
pub fn form(model: &str) -> Option<AnyView> {
    let state = Some(AppState::get()).filter(|state| state.may_edit())?;
    let form = Form::new(state, &format!("audit {model}"));
    let times = [("60", "An hour"), ("10", "Ten minutes"), ("480", "Eight hours")];
    let body = view! {
        {form.field("Model to audit", "model").initial(model).max_length(2000).view()}
        {form.select("For", "minutes", times.map(|(minutes, label)| (minutes.into(), label.into())).into())}
        <button class="primary">"Audit"</button>
        {html::span("quiet small", "An audit picks the tests that the model can take, and fills in this page.")}
    };
    let submit = move |form: Submission| {
        let request =
            AuditRequest { model: form.get("model"), minutes: form.get("minutes").parse().ok(), ..Default::default() };
        let arrive = state.arrival();
        let open = move |run: Run| {
            arrive(format!("Started \"{}\".", run.labels.name), RunRoute::new(&run.id, Tab::Scores).href())
        };
        form.send("model", ApiRequest::with("POST", "/api/audits", &request), open);
    };
    Some(form.view("card audit-form", body, submit))
}
