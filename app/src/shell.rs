//! What surrounds every page: the HTML document, the navigation, and the loading and reloading of the page's data.

use crate::{
    client::{ApiError, ApiRequest, from_json},
    components::html,
    dialogs,
    dom::keyboard,
    pages::{PageData, SelectedRuns, load_page},
    route::Route,
    state::{AppState, FollowUp, Notice},
};
use domain::{
    api::people::{CurrentUser, ShareTarget, UserRole},
    humanize::as_sentence,
};
use futures::FutureExt;
use leptos::{prelude::*, server::codee::string::FromToStringCodec};
use leptos_router::{
    components::{FlatRoutes, Route as Path, Router},
    hooks::use_location,
    path,
};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use std::{fmt, str::FromStr, sync::Arc, time::Duration};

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
        content(Memo::new(move |_| Route::parse(&location.pathname.read(), &location.search.read())), masthead)
    };
    view! { <Router><FlatRoutes fallback=routed><Path path=path!("/*any") view=routed /></FlatRoutes></Router> }
}

fn masthead(user: &CurrentUser) -> AnyView {
    let link = |(label, href): (&str, &str)| html::link(label, href.into());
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

/// The data that the server sends with a page for hydration, as JSON.
#[derive(Clone, Serialize, Deserialize)]
struct HydrationData {
    user: CurrentUser,
    page: Result<PageData, ApiError>,
}

impl fmt::Display for HydrationData {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for HydrationData {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        from_json(text)
    }
}

/// The contents of `<body>`. The caller supplies the route, which comes from the router or from an HTML export's
/// fragment.
pub fn content(route: Memo<Option<Route>>, masthead: impl Fn(&CurrentUser) -> AnyView + Send + 'static) -> AnyView {
    let state = AppState::provide();
    provide_context(SelectedRuns::default());

    let loaded_route = RwSignal::new(route.get_untracked());
    let loaded = Resource::new_str(
        move || route.get(),
        move |route| async move {
            let client = state.client.get_value();
            let (user, page) = futures::join!(client.get("/api/me"), load_page(client.clone(), route.clone()));
            loaded_route.try_set(route);
            HydrationData { user: user.unwrap_or_default(), page }
        },
    );
    Effect::watch(move || state.refresh.track(), move |(), _, _| loaded.refetch(), false);
    Effect::watch(
        move || route.track(),
        move |(), _, _| (state.last_error.set(None), state.notice.set(None), state.dialog.set(None)),
        false,
    );
    Effect::new(move || {
        refresh_while_live(loaded);
        keyboard::listen();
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
            {messages(state)}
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

/// Reloads the page's data once a second while it shows an active run or a transient error.
fn refresh_while_live(loaded: Resource<HydrationData, FromToStringCodec>) {
    let tick = move || {
        // The resource is not ready while a load is in progress, so this tick is skipped and reloads do not pile up on
        // a slow server.
        let Some(shown) = loaded.by_ref().now_or_never() else { return };
        let is_live = shown.page.as_ref().map_or_else(ApiError::is_transient, PageData::is_live);
        drop(shown);
        if is_live {
            loaded.refetch();
        }
    };
    if let Ok(timer) = set_interval_with_handle(tick, Duration::from_secs(1)) {
        on_cleanup(move || timer.clear());
    }
}

/// The last action's error and its notice, which stay visible above the page.
fn messages(state: AppState) -> AnyView {
    let notice = move || {
        let Notice { text, follow_up } = state.notice.get()?;
        let follow_up = match follow_up {
            FollowUp::Open(href) => html::link("Open it", href),
            FollowUp::Undo(path) => html::button("Undo", move || {
                state.send_then(ApiRequest::with("POST", &path, &()), move |_: IgnoredAny| state.notice.set(None));
            }),
        };
        Some(html::div(
            "notice",
            (html::span("", text), follow_up, html::button("Dismiss", move || state.notice.set(None))),
        ))
    };
    view! {
        <p class="refusal" role="alert">{move || state.last_error.get().filter(|_| state.dialog.read().is_none())}</p>
        <div class="notices" aria-live="polite">{notice}</div>
    }
    .into_any()
}
