//! The sign-in page that an invitation opens.

use crate::{
    client::ApiRequest,
    components::{
        forms::{self, Form, Submission},
        html,
    },
    state::AppState,
};
use domain::api::people::{Person, SignIn};
use leptos::prelude::*;
use serde::de::IgnoredAny;

pub fn page(secret: &str, Person { id, name, role, .. }: &Person) -> AnyView {
    let (state, secret) = (AppState::get(), secret.to_string());
    let submit = move |form: Submission| {
        let request = SignIn { secret: secret.clone(), name: Some(form.get("name")) };
        // This load replaces the history entry, so that the invitation's secret is not left in the browser's history.
        form.send("name", ApiRequest::with("POST", "/api/sign-in", &request), |_: IgnoredAny| {
            drop(window().location().replace("/"))
        });
    };
    let current = state.user.read_value().person.clone().filter(|current| current.id != *id);
    let replaces = current.map(|current| {
        html::div("warning", format!("You are signed in as {}. This link would replace that sign-in.", current.name))
    });
    let whose = format!(
        "This link is for {name}, with the role of {}. It works once, and signs this browser in for 30 days.",
        role.name()
    );
    let form = Form::new(state, &format!("sign-in {id}"));
    let field = form.field("Your name", "name").initial(name).optional().max_length(80).help("It signs your comments.");
    let body = (
        html::paragraph("", whose),
        replaces,
        field.view(),
        html::div("actions", forms::submit_button("primary", "Sign in")),
    );
    (view! { <h1>"Sign in"</h1> }, form.view("card labels", body, submit)).into_any()
}
