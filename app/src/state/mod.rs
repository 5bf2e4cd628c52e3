//! The state that all pages share: the API client, the current user, unsent text, the open dialog, and the outcome of
//! the last action.

mod access;
mod dialog;
mod drafts;

pub use dialog::{Afterwards, Confirmation, Dialog, EditRequest, EditTarget};
pub use drafts::Drafts;

use crate::{
    client::{ApiError, ApiRequest, Client},
    dom::{busy::Busy, location},
};
use domain::api::people::CurrentUser;
use futures::{FutureExt, future::LocalBoxFuture};
use leptos::{prelude::*, task::spawn_local};
use leptos_router::NavigateOptions;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::sync::Arc;

/// Marker in the Leptos context of an HTML export, which has no server behind it.
#[derive(Clone, Copy)]
pub struct Offline;

/// Goes to an address: through the router, or in an HTML export by changing the URL's fragment.
pub type Navigate = Arc<dyn Fn(&str, NavigateOptions) + Send + Sync>;

/// The state that all pages share. `crate::shell` provides it as Leptos context, and any page reads it with
/// [`AppState::get`].
#[derive(Clone, Copy)]
pub struct AppState {
    pub client: StoredValue<Client>,
    /// The user for whom the current page was loaded.
    pub user: StoredValue<CurrentUser>,
    /// Reloads the current page's data when notified.
    pub refresh: Trigger,
    /// Why the last action failed, if it did.
    pub failure: RwSignal<Option<Failure>>,
    pub notice: RwSignal<Option<Notice>>,
    pub dialog: RwSignal<Option<Dialog>>,
    pub drafts: Drafts,
    /// Whether models' text is shown as it was written, with no rendering of mathematics or Markdown.
    pub shows_raw_text: RwSignal<bool>,
    /// Whether charts show the whole range of their scores, and not only the part that holds data.
    pub shows_full_range: RwSignal<bool>,
    pub is_offline: bool,
    navigate: StoredValue<Navigate>,
}

/// An action's error, and where to show it.
#[derive(Clone)]
pub struct Failure {
    pub error: ApiError,
    /// The key of the form's field that the action came from. With none, the error is shown above the page.
    pub field: Option<String>,
}

/// A message that confirms an action, with one follow-up that the user can choose.
#[derive(Clone)]
pub struct Notice {
    pub text: String,
    pub follow_up: FollowUp,
}

#[derive(Clone)]
pub enum FollowUp {
    /// Go to this address.
    Open(String),
    /// Undo the action with a POST to this path.
    Undo(String),
}

impl AppState {
    pub fn provide(navigate: Navigate) -> Self {
        let state = Self {
            client: StoredValue::new(expect_context()),
            user: StoredValue::default(),
            refresh: Trigger::new(),
            failure: RwSignal::new(None),
            notice: RwSignal::new(None),
            dialog: RwSignal::new(None),
            drafts: Drafts::default(),
            shows_raw_text: RwSignal::new(false),
            shows_full_range: RwSignal::new(false),
            is_offline: use_context::<Offline>().is_some(),
            navigate: StoredValue::new(navigate),
        };
        provide_context(state);
        state
    }

    pub fn get() -> Self {
        expect_context()
    }

    /// Sends a request whose response is not needed. See [`Self::act`].
    pub fn send(self, call: ApiRequest) {
        self.send_then(call, |_: IgnoredAny| ());
    }

    /// Sends a request, and passes the response to `then`. See [`Self::act`].
    pub fn send_then<T: DeserializeOwned>(self, call: ApiRequest, then: impl FnOnce(T) + 'static) {
        let client = self.client.get_value();
        self.act(async move { client.call(call).await.map(then).map_err(Failure::from) }.boxed_local());
    }

    /// Carries out a user's action in the background. Its button is busy meanwhile. Afterwards any error is shown, and
    /// the page's data is reloaded.
    pub fn act(self, action: LocalBoxFuture<'static, Result<(), Failure>>) {
        let busy = Busy::start();
        self.failure.set(None);
        spawn_local(async move {
            if let Err(failure) = action.await {
                self.failure.set(Some(failure));
            }
            busy.answered();
            self.refresh.notify();
        });
    }

    pub fn open(self, dialog: Dialog) {
        self.failure.set(None);
        self.dialog.set(Some(dialog));
    }

    /// Goes to another page.
    pub fn go(self, href: &str) {
        self.go_with(href, NavigateOptions::default());
    }

    pub fn go_with(self, href: &str, options: NavigateOptions) {
        self.navigate.get_value()(href, options);
    }

    /// Call this when an action begins that ends on another page. The function that it returns opens that page only if
    /// the user is still waiting here. If they have moved on, it offers the page in a notice with the given text.
    pub fn arrival(self) -> impl FnOnce(String, String) + Send + 'static {
        let origin = location::current_href();
        move |text, href| {
            let is_busy_here =
                document().query_selector("dialog[open], [type=search]:focus").is_ok_and(|at| at.is_some());
            match location::current_href() == origin && !is_busy_here {
                true => self.go(&href),
                false => self.notice.set(Some(Notice { text, follow_up: FollowUp::Open(href) })),
            }
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self { error, field: None }
    }
}
