//! What stays around every page: the document, navigation, loading, refreshing, and the keyboard.

use crate::{
    client::{Call, Client, Fault},
    page::{self, Page},
    parts,
    route::Route,
};
use futures::FutureExt;
use leptos::{ev, prelude::*, task::spawn_local, wasm_bindgen::JsCast, web_sys::HtmlElement};
use leptos_router::{
    components::{FlatRoutes, Route as Path, Router},
    hooks::use_location,
    path,
};
use serde::de::{DeserializeOwned, IgnoredAny};
use std::{sync::Arc, time::Duration};

/// On the server, is told the HTTP status of a page that could not be shown.
#[derive(Clone)]
pub struct StatusSink(pub Arc<dyn Fn(u16) + Send + Sync>);

/// The whole document. It needs a [`Client`] in the context.
pub fn document() -> impl IntoView {
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <link rel="icon" href="/assets/icon.svg" />
                <link rel="stylesheet" href="/assets/style.css" />
                <script type="module">"import start from '/assets/app.js'; start();"</script>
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
    view! {
        <Router>
            <a class="skip" href="#content">"Skip to the content"</a>
            <header class="masthead">
                <a class="brand" href="/">
                    <img src="/assets/icon.svg" alt="" width="28" height="28" />
                    "Throughline"
                </a>
                <nav aria-label="Site">
                    <a href="/">"Runs"</a>
                    <a href="/evidence">"Evidence"</a>
                    <a href="/calibration">"Calibration"</a>
                    <a class="button primary" href="/new">"New run"</a>
                </nav>
            </header>
            <FlatRoutes fallback=Content>
                <Path path=path!("/*any") view=Content />
            </FlatRoutes>
        </Router>
    }
}

/// Lets a page change something, and then shows the result.
#[derive(Clone, Copy)]
pub struct Actions {
    client: StoredValue<Client>,
    refresh: Trigger,
    refusal: RwSignal<Option<String>>,
    is_busy: RwSignal<bool>,
}

impl Actions {
    pub fn send(self, call: Call) {
        self.send_then(call, |_: IgnoredAny| ());
    }

    pub fn send_then<T: DeserializeOwned>(self, call: Call, then: impl FnOnce(T) + 'static) {
        let client = self.client.get_value();
        self.is_busy.set(true);
        spawn_local(async move {
            self.refusal.set(client.call(call).await.map(then).err().map(|fault| parts::sentence(&fault.message)));
            self.is_busy.set(false);
            self.refresh.notify();
        });
    }

    pub fn is_busy(self) -> bool {
        self.is_busy.get()
    }
}

#[component]
fn Content() -> impl IntoView {
    let client = StoredValue::new(expect_context::<Client>());
    let actions =
        Actions { client, refresh: Trigger::new(), refusal: RwSignal::new(None), is_busy: RwSignal::new(false) };
    provide_context(actions);
    provide_context(crate::pages::picking::Picked::default());

    let location = use_location();
    let route = Memo::new(move |_| Route::parse(&location.pathname.read(), &location.search.read()));
    let is_loading = RwSignal::new(false);
    let loaded = Resource::new(
        move || route.get(),
        move |route| async move {
            let page = page::load(client.get_value(), route).await;
            is_loading.try_set(false);
            page
        },
    );
    Effect::watch(move || actions.refresh.track(), move |(), _, _| loaded.refetch(), false);
    Effect::watch(
        move || route.track(),
        move |(), _, _| {
            is_loading.set(true);
            actions.refusal.set(None);
        },
        false,
    );
    Effect::new(move || {
        refresh_while_live(loaded);
        follow_keys();
        // Buttons do nothing until now, and the style sheet shows that.
        leptos::prelude::document().body().map(|body| body.set_attribute("data-ready", ""));
    });

    // The title is set here, as text. leptos_meta would write a run's name into the server's HTML unescaped.
    Effect::new(move || {
        let title = loaded.read().as_ref().and_then(|page| page.as_ref().ok()).map(|page| page.title() + " · ");
        leptos::prelude::document().set_title(&(title.unwrap_or_default() + "Throughline"));
    });

    let status = use_context::<StatusSink>();
    let shown = move || {
        loaded.read().as_ref().map(|page| match page {
            Ok(page) => page.view(),
            Err(fault) => {
                status.iter().for_each(|StatusSink(set)| set(fault.status));
                failed(fault)
            }
        })
    };
    view! {
        <main id="content" class:loading=is_loading>
            <p class="refusal" role="alert">{actions.refusal}</p>
            <Transition>{shown}</Transition>
        </main>
    }
}

fn failed(fault: &Fault) -> AnyView {
    view! {
        <h1>"Cannot show this page"</h1>
        {parts::empty(parts::sentence(&fault.message), Some(("See all runs", "/".into())))}
    }
    .into_any()
}

fn refresh_while_live(loaded: Resource<Result<Page, Fault>>) {
    let tick = move || {
        // While a load is under way this is not ready, so a slow server is not asked twice.
        let Some(page) = loaded.by_ref().now_or_never() else { return };
        let is_live = page.as_ref().map_or_else(Fault::may_pass, Page::is_live);
        drop(page);
        if is_live {
            loaded.refetch();
        }
    };
    if let Ok(timer) = set_interval_with_handle(tick, Duration::from_secs(1)) {
        on_cleanup(move || timer.clear());
    }
}

/// The left and right arrows follow a page's Previous and Next links, and a digit presses the button that has it.
fn follow_keys() {
    let listener = window_event_listener(ev::keydown, |event| {
        let selector = match event.key().as_str() {
            "ArrowLeft" => "a[rel=prev]".into(),
            "ArrowRight" => "a[rel=next]".into(),
            digit @ ("1" | "2" | "3" | "4" | "5") if !event.repeat() => format!("[data-key='{digit}']"),
            _ => return,
        };
        let document = leptos::prelude::document();
        let needs_arrows =
            document.query_selector(":is(input, textarea, select, .scroll):focus").is_ok_and(|found| found.is_some());
        let is_modified = event.alt_key() || event.ctrl_key() || event.meta_key() || event.shift_key();
        if let Ok(Some(link)) = document.query_selector(&selector)
            && !(needs_arrows || is_modified)
        {
            link.unchecked_ref::<HtmlElement>().click();
        }
    });
    on_cleanup(move || listener.remove());
}
