//! What surrounds every page: the HTML document, the navigation and the messages. `loading` fetches the page's data.

mod loading;
mod messages;

use crate::{
    client::ApiError,
    components::html,
    dialogs,
    dom::{busy, keyboard, scroll},
    pages::{Meeting, PageData, SelectedRuns},
    route::Route,
    state::{AppState, Navigate},
};
use domain::{
    api::people::{CurrentUser, ShareTarget, UserRole},
    humanize::as_sentence,
};
use leptos::prelude::*;
use leptos_router::{
    components::{FlatRoutes, Route as Path, Router},
    hooks::{use_location, use_navigate},
    path,
};
use loading::{HydrationData, Loader};
use std::sync::Arc;

/// Context through which the server learns the HTTP status of a page that failed to load.
#[derive(Clone)]
pub struct StatusSink(pub Arc<dyn Fn(u16) + Send + Sync>);

/// The whole HTML document. It needs a [`Client`](crate::Client) in the Leptos context.
pub fn document() -> impl IntoView {
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <link rel="icon" href="/assets/icon.svg" />
                <link rel="stylesheet" href="/assets/style.css" />
                <script type="module" src="/assets/start.js"></script>
                <title>"Throughline"</title>
            </head>
            <body>
                <App />
            </body>
        </html>
    }
}

#[component]
pub fn App() -> impl IntoView {
    let routed = || {
        let location = use_location();
        let route = Memo::new(move |_| Route::parse(&location.pathname.read(), &location.search.read()));
        content(route, Arc::new(use_navigate()), move |user| masthead(user, &location.pathname.read()))
    };
    view! { <Router><FlatRoutes fallback=routed><Path path=path!("/*any") view=routed /></FlatRoutes></Router> }
}

fn masthead(user: &CurrentUser, path: &str) -> AnyView {
    let link = |(label, href): (&'static str, &'static str)| {
        let is_current = if href == "/" { path == "/" || path.starts_with("/runs") } else { path.starts_with(href) };
        view! { <a href=href aria-current=is_current.then_some("true")>{label}</a> }
    };
    let pages = [("Runs", "/"), ("Reviews", "/reviews"), ("Evidence", "/evidence"), ("Calibration", "/calibration")];
    let guest =
        (user.person.is_none() && !user.linked.is_empty()).then(|| html::span("tag", "Shared with you, to read"));
    let home = user.linked.first().filter(|_| user.person.is_none()).map_or("/".into(), ShareTarget::path);
    view! {
        <a class="brand" href=home><img src="/assets/icon.svg" alt="" width="28" height="28" />"Throughline"</a>
        <nav aria-label="Site">
            {guest}
            {user.has_role(UserRole::Viewer).then(|| pages.map(link))}
            {(user.has_role(UserRole::Viewer) && user.is_shared).then(|| link(("People", "/people")))}
            {user.has_role(UserRole::Editor).then(|| view! { <a class="button primary" href="/new">"New run"</a> })}
        </nav>
    }
    .into_any()
}

/// The contents of `<body>`. The caller supplies the route, which comes from the router or from an HTML export's
/// fragment.
pub fn content(
    route: Memo<Option<Route>>,
    navigate: Navigate,
    masthead: impl Fn(&CurrentUser) -> AnyView + Send + 'static,
) -> AnyView {
    let state = AppState::provide(navigate);
    provide_context(SelectedRuns::default());
    Meeting::provide(state, route);

    let loader @ Loader { data: loaded, loaded_route, outage } = Loader::new(state, route);
    Effect::watch(
        move || route.track(),
        move |(), _, _| (state.failure.set(None), state.notice.set(None), state.dialog.set(None)),
        false,
    );
    Effect::new(move || {
        if !state.is_offline {
            loader.refresh_while_live();
            scroll::listen();
            state.drafts.restore();
        }
        keyboard::listen();
        busy::listen();
        // Buttons do nothing until the page is hydrated. The style sheet uses this attribute to show when they work.
        leptos::prelude::document().body().map(|body| body.set_attribute("data-ready", ""));
    });

    // The title is set here, as text, because leptos_meta would write a run's name into the server's HTML unescaped.
    Effect::new(move || {
        let title = loaded.read().as_ref().and_then(|data| data.page.as_ref().ok()).map(|page| page.title() + " · ");
        leptos::prelude::document().set_title(&(title.unwrap_or_default() + "Throughline"));
    });

    let status = use_context::<StatusSink>();
    let shown = move || {
        loaded.read().as_ref().map(|HydrationData { user, page }| {
            state.user.set_value(user.clone());
            page.as_ref().map(PageData::view).unwrap_or_else(|error| {
                status.iter().for_each(|StatusSink(set)| set(error.status));
                error_page(error, user)
            })
        })
    };
    let heading = move || loaded.read().as_ref().map(|data| masthead(&data.user));
    view! {
        <a class="skip" href="#content">"Skip to the content"</a>
        <header class="masthead"><Transition>{heading}</Transition></header>
        <main id="content" class:loading=move || *loaded_route.read() != *route.read()>
            {messages::view(state, outage)}
            <Transition>{shown}</Transition>
        </main>
        {dialogs::view(state)}
    }
    .into_any()
}

fn error_page(error: &ApiError, user: &CurrentUser) -> AnyView {
    let back = match user.linked.first() {
        _ if user.has_role(UserRole::Viewer) => Some(("See all runs", "/".into())),
        _ if AppState::get().is_offline => Some(("Back to the run", "/".into())),
        linked => linked.map(|target| ("Back to what was shared", target.path())),
    };
    view! {
        <h1>{if error.status == 401 { "Sign in" } else { "Cannot show this page" }}</h1>
        {html::empty_state(as_sentence(&error.message), back)}
    }
    .into_any()
}
