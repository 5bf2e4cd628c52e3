//! Links that select a step on a trace's page.

use crate::{
    components::choices::Choice,
    route::{RunRoute, StepFocus},
};
use leptos::prelude::*;

pub fn href(route: &RunRoute, step: Option<usize>) -> String {
    RunRoute { focus: StepFocus { step, ..route.focus.clone() }, ..route.clone() }.href()
}

/// A link that selects a step without scrolling the page.
pub fn link(label: String, route: &RunRoute, step: usize) -> AnyView {
    Choice::new(label, href(route, Some(step)), route.focus.step == Some(step)).view()
}
