//! The dialog that changes a person's role. Nothing changes until the user presses its button.

use crate::{
    client::ApiRequest,
    components::{
        forms::{self, Form},
        html,
    },
    state::AppState,
};
use domain::api::people::{Person, RoleChange, UserRole};
use leptos::prelude::*;
use serde::de::IgnoredAny;

pub fn view(state: AppState, Person { id, role, .. }: Person) -> AnyView {
    let body = (
        html::span("quiet", UserRole::EXPLANATION),
        forms::role_select("Role", UserRole::Owner, role),
        html::div("actions", forms::submit_button("primary", "Change the role")),
    );
    Form::new(state, "role").view("stack", body, move |form| {
        let call = ApiRequest::with("PATCH", format!("/api/people/{id}"), &RoleChange { role: form.role() });
        form.send("role", call, move |_: IgnoredAny| state.dialog.set(None));
    })
}
