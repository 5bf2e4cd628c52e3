//! What stays around every page: the document, navigation, loading and refreshing.

use crate::{
    actions::Actions,
    client::{Fault, from_json},
    dialogs, keys,
    page::{self, Page},
    parts,
    route::Route,
};
use domain::api::people::{CurrentUser, ShareTarget, UserRole};
use futures::FutureExt;
use leptos::{prelude::*, server::codee::string::FromToStringCodec};
use leptos_router::{
    components::{FlatRoutes, Route as Path, Router},
    hooks::use_location,
    path,
};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr, sync::Arc, time::Duration};

/// On the server, is told the HTTP status of a page that could not be shown.
#[derive(Clone)]
pub struct StatusSink(pub Arc<dyn Fn(u16) + Send + Sync>);

/// The whole document. It needs a [`Client`](crate::Client) in the context.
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

fn masthead(who: &CurrentUser) -> AnyView {
    let link = |(label, href): (&str, &str)| parts::link(label, href.into());
    let pages = [("Runs", "/"), ("Reviews", "/reviews"), ("Evidence", "/evidence"), ("Calibration", "/calibration")];
    let guest =
        (who.person.is_none() && !who.linked.is_empty()).then(|| parts::span("tag", "Shared with you, to read"));
    let home = who.linked.first().filter(|_| who.person.is_none()).map_or("/".into(), ShareTarget::path);
    view! {
        <a class="brand" href=home><img src="/assets/icon.svg" alt="" width="28" height="28" />"Throughline"</a>
        <nav aria-label="Site">
            {guest}
            {who.may(UserRole::Viewer).then(|| pages.map(link))}
            {(who.may(UserRole::Viewer) && who.is_shared).then(|| link(("People", "/people")))}
            {who.may(UserRole::Editor).then(|| view! { <a class="button primary" href="/new">"New run"</a> })}
        </nav>
    }
    .into_any()
}

/// What the server hands to the browser with a page, as JSON.
#[derive(Clone, Serialize, Deserialize)]
struct Loaded {
    who: CurrentUser,
    page: Result<Page, Fault>,
}

impl fmt::Display for Loaded {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Loaded {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        from_json(text)
    }
}

/// All of the body, for whatever gives the route.
pub fn content(route: Memo<Option<Route>>, masthead: impl Fn(&CurrentUser) -> AnyView + Send + 'static) -> AnyView {
    let actions = Actions::provide();
    provide_context(crate::pages::picking::Picked::default());

    let arrived = RwSignal::new(route.get_untracked());
    let loaded = Resource::new_str(
        move || route.get(),
        move |route| async move {
            let client = actions.client.get_value();
            let (who, page) = futures::join!(client.get("/api/me"), page::load(client.clone(), route.clone()));
            arrived.try_set(route);
            Loaded { who: who.unwrap_or_default(), page }
        },
    );
    Effect::watch(move || actions.refresh.track(), move |(), _, _| loaded.refetch(), false);
    Effect::watch(
        move || route.track(),
        move |(), _, _| (actions.refusal.set(None), actions.notice.set(None), actions.dialog.set(None)),
        false,
    );
    Effect::new(move || {
        refresh_while_live(loaded);
        keys::follow();
        // Buttons do nothing until now, and the style sheet shows that.
        leptos::prelude::document().body().map(|body| body.set_attribute("data-ready", ""));
    });

    // The title is set here, as text. leptos_meta would write a run's name into the server's HTML unescaped.
    Effect::new(move || {
        let title = loaded.read().as_ref().and_then(|own| own.page.as_ref().ok()).map(|page| page.title() + " · ");
        leptos::prelude::document().set_title(&(title.unwrap_or_default() + "Throughline"));
    });

    let status = use_context::<StatusSink>();
    let shown = move || {
        loaded.read().as_ref().map(|Loaded { who, page }| {
            actions.who.set_value(who.clone());
            page.as_ref().map(Page::view).unwrap_or_else(|fault| {
                status.iter().for_each(|StatusSink(set)| set(fault.status));
                failed(fault, who)
            })
        })
    };
    let heading = move || loaded.read().as_ref().map(|own| masthead(&own.who));
    view! {
        <a class="skip" href="#content">"Skip to the content"</a>
        <header class="masthead"><Transition>{heading}</Transition></header>
        <main id="content" class:loading=move || *arrived.read() != *route.read()>
            {actions.messages()}
            <Transition>{shown}</Transition>
        </main>
        {dialogs::view(actions)}
    }
    .into_any()
}

fn failed(fault: &Fault, who: &CurrentUser) -> AnyView {
    let back = match who.linked.first() {
        _ if who.may(UserRole::Viewer) => Some(("See all runs", "/".into())),
        _ if Actions::get().is_offline => Some(("Back to the run", "/".into())),
        linked => linked.map(|subject| ("Back to what was shared", subject.path())),
    };
    view! {
        <h1>{if fault.status == 401 { "Sign in" } else { "Cannot show this page" }}</h1>
        {parts::empty(parts::sentence(&fault.message), back)}
    }
    .into_any()
}

fn refresh_while_live(loaded: Resource<Loaded, FromToStringCodec>) {
    let tick = move || {
        // While a load is under way this is not ready, so a slow server is not asked twice.
        let Some(shown) = loaded.by_ref().now_or_never() else { return };
        let is_live = shown.page.as_ref().map_or_else(Fault::may_pass, Page::is_live);
        drop(shown);
        if is_live {
            loaded.refetch();
        }
    };
    if let Ok(timer) = set_interval_with_handle(tick, Duration::from_secs(1)) {
        on_cleanup(move || timer.clear());
    }
}
