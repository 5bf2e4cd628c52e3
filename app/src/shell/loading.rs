//! Loads the current page's data, and loads it again while the page is live or after an action.

use crate::{
    client::{ApiError, from_json},
    dom::{busy, scroll, timer},
    pages::{PageData, load_page},
    route::Route,
    state::AppState,
};
use domain::api::people::CurrentUser;
use futures::FutureExt;
use leptos::{prelude::*, server::codee::string::FromToStringCodec};
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr, time::Duration};

const TICK: Duration = Duration::from_secs(1);

const UNREACHABLE: &str = "Throughline does not answer, so this page may be out of date. It will carry on by itself.";
const SIGNED_OUT: &str = "Your sign-in has ended. What you typed is kept in this browser: sign in again in another tab, \
    and this page will carry on.";

/// The data that the server sends with a page for hydration, as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct HydrationData {
    pub user: CurrentUser,
    pub page: Result<PageData, ApiError>,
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

#[derive(Clone, Copy)]
pub struct Loader {
    pub data: Resource<HydrationData, FromToStringCodec>,
    /// The route that `data` belongs to. It lags behind the address while the next page loads.
    pub loaded_route: RwSignal<Option<Route>>,
    /// Why the page that is shown cannot be brought up to date, while that lasts.
    pub outage: RwSignal<Option<&'static str>>,
}

impl Loader {
    pub fn new(state: AppState, route: Memo<Option<Route>>) -> Self {
        let (loaded_route, outage, is_showing) =
            (RwSignal::new(route.get_untracked()), RwSignal::new(None), StoredValue::new(false));
        let load = move |wanted: Option<Route>| async move {
            loop {
                let client = state.client.get_value();
                let user = client.get::<CurrentUser>("/api/me").await;
                let page = match &user {
                    Err(error) if error.is_transient() => Err(error.clone()),
                    _ => load_page(client, wanted.clone(), user.as_ref().ok()).await,
                };
                // A page that is already on the screen stays there through an outage, with whatever is typed into it.
                let is_reload = is_showing.get_value()
                    && [route.get_untracked(), loaded_route.get_untracked()].iter().all(|other| *other == wanted);
                let reason = page.as_ref().err().filter(|_| is_reload).and_then(|error| outage_reason(state, error));
                if reason.is_none() {
                    if outage.try_update(Option::take).flatten().is_some() {
                        state.failure.update(|failure| drop(failure.take_if(|failure| !is_refusal(&failure.error))));
                    }
                    loaded_route.try_set(wanted);
                    return HydrationData { user: user.unwrap_or_default(), page };
                }
                outage.set(reason);
                busy::page_shown();
                timer::sleep(TICK).await;
            }
        };
        let data = Resource::new_str(move || route.get(), load);
        // Loading the New run or Import page again would reset its previews, and an invitation's page would find it spent.
        let refresh = move || {
            if matches!(route.get_untracked(), Some(Route::New(_) | Route::Import | Route::Join(_))) {
                busy::page_shown()
            } else {
                data.refetch()
            }
        };
        Effect::watch(move || state.refresh.track(), move |(), _, _| refresh(), false);
        Effect::new(move || {
            is_showing.set_value(data.read().as_ref().is_some_and(|data| data.page.is_ok()));
            let restore_place = (!state.is_offline).then(scroll::page_loaded);
            // The page is drawn by the time that this timer fires.
            let after_drawing = move || {
                busy::page_shown();
                if let Some(restore) = restore_place {
                    restore();
                }
            };
            set_timeout(after_drawing, Duration::ZERO);
        });
        Self { data, loaded_route, outage }
    }

    /// Reloads the page's data once a second while it shows something that is changing, or a transient error.
    pub fn refresh_while_live(self) {
        let tick = move || {
            // The resource is not ready while a load is in progress, so this tick is skipped and reloads do not pile up
            // on a slow server.
            let Some(shown) = self.data.by_ref().now_or_never() else { return };
            let is_live = shown.page.as_ref().map_or_else(ApiError::is_transient, PageData::is_live);
            drop(shown);
            if is_live {
                self.data.refetch();
            }
        };
        if let Ok(timer) = set_interval_with_handle(tick, TICK) {
            on_cleanup(move || timer.clear());
        }
    }
}

/// Whether an action failed for a reason of its own, which still holds after an outage.
fn is_refusal(error: &ApiError) -> bool {
    !error.is_transient() && error.status != 401
}

/// If the page should wait out this error, what to tell the reader meanwhile.
fn outage_reason(state: AppState, error: &ApiError) -> Option<&'static str> {
    let has_typed = state.user.read_value().person.is_some() && !untrack(|| state.drafts.under("")).is_empty();
    match error.status {
        502..=504 => Some(UNREACHABLE),
        401 if has_typed => Some(SIGNED_OUT),
        _ => None,
    }
}
