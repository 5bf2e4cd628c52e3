//! The state that all pages share: the API client, the current user, the open dialog, and the outcome of the last
//! action.

mod dialog;

pub use dialog::{Deletion, Dialog, EditRequest, EditTarget};

use crate::client::{ApiRequest, Client};
use domain::{
    api::{
        people::{CurrentUser, UserRole},
        review::CommentBody,
    },
    humanize::as_sentence,
};
use leptos::{prelude::*, task::spawn_local};
use serde::de::{DeserializeOwned, IgnoredAny};
use std::collections::BTreeMap;

/// Marker in the Leptos context of an HTML export, which has no server behind it.
#[derive(Clone, Copy)]
pub struct Offline;

/// The state that all pages share. `crate::shell` provides it as Leptos context, and any page reads it with
/// [`AppState::get`].
#[derive(Clone, Copy)]
pub struct AppState {
    pub client: StoredValue<Client>,
    /// The user for whom the current page was loaded.
    pub user: StoredValue<CurrentUser>,
    /// Reloads the current page's data when notified.
    pub refresh: Trigger,
    /// The error message of the last action, if it failed.
    pub last_error: RwSignal<Option<String>>,
    pub notice: RwSignal<Option<Notice>>,
    pub dialog: RwSignal<Option<Dialog>>,
    /// Comments that have been typed but not sent, keyed by the thread that they belong to.
    pub drafts: RwSignal<BTreeMap<String, CommentBody>>,
    pub is_offline: bool,
    is_busy: RwSignal<bool>,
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
    pub fn provide() -> Self {
        let state = Self {
            client: StoredValue::new(expect_context()),
            user: StoredValue::default(),
            refresh: Trigger::new(),
            last_error: RwSignal::new(None),
            notice: RwSignal::new(None),
            dialog: RwSignal::new(None),
            drafts: RwSignal::default(),
            is_offline: use_context::<Offline>().is_some(),
            is_busy: RwSignal::new(false),
        };
        provide_context(state);
        state
    }

    pub fn get() -> Self {
        expect_context()
    }

    /// Whether the user has at least this role. This only hides controls that would fail; the server enforces access.
    pub fn may(self, role: UserRole) -> bool {
        self.user.read_value().has_role(role)
    }

    pub fn may_edit(self) -> bool {
        self.may(UserRole::Editor)
    }

    /// Sends a request whose response is not needed. See [`Self::send_then`].
    pub fn send(self, call: ApiRequest) {
        self.send_then(call, |_: IgnoredAny| ());
    }

    /// Sends a request in the background. Passes the response to `then`, or shows the error; then reloads the page's
    /// data.
    pub fn send_then<T: DeserializeOwned>(self, call: ApiRequest, then: impl FnOnce(T) + 'static) {
        let client = self.client.get_value();
        self.is_busy.set(true);
        spawn_local(async move {
            self.last_error.set(client.call(call).await.map(then).err().map(|error| as_sentence(&error.message)));
            self.is_busy.set(false);
            self.refresh.notify();
        });
    }

    pub fn open(self, dialog: Dialog) {
        self.last_error.set(None);
        self.dialog.set(Some(dialog));
    }

    pub fn is_busy(self) -> bool {
        self.is_busy.get()
    }
}
