//! The Comments tab: all of the comments on a run.

use crate::{
    components::{comments, html},
    route::RunRoute,
};
use domain::api::{
    people::ShareTarget,
    review::{Comment, CommentBody},
};
use leptos::prelude::*;

pub fn page(route: &RunRoute, comments: &[Comment]) -> AnyView {
    let lead = "On the whole run. To comment on a trace or one of its steps, open it.";
    let body = comments::thread(&ShareTarget::Run(route.run.clone()), comments.iter(), CommentBody::default());
    html::section("Comments", lead, html::div("card", body))
}
