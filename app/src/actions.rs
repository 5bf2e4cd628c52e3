//! What a page may do beyond showing itself: change something, open a dialog, and say what came of it.

use crate::{
    client::{Call, Client},
    dialogs::Dialog,
    parts,
};
use domain::api::{
    people::{CurrentUser, UserRole},
    review::CommentBody,
};
use leptos::{prelude::*, task::spawn_local};
use serde::de::{DeserializeOwned, IgnoredAny};
use std::collections::BTreeMap;

/// In the context of an exported file, which has no server behind it.
#[derive(Clone, Copy)]
pub struct Offline;

#[derive(Clone, Copy)]
pub struct Actions {
    pub client: StoredValue<Client>,
    /// Of the page that is being shown.
    pub who: StoredValue<CurrentUser>,
    pub refresh: Trigger,
    pub refusal: RwSignal<Option<String>>,
    pub notice: RwSignal<Option<Notice>>,
    pub dialog: RwSignal<Option<Dialog>>,
    /// Comments that have been typed and not sent, by what they are about.
    pub drafts: RwSignal<BTreeMap<String, CommentBody>>,
    pub is_offline: bool,
    is_busy: RwSignal<bool>,
}

/// Says what was done, and offers what may follow.
#[derive(Clone)]
pub struct Notice {
    pub text: String,
    pub next: Next,
}

#[derive(Clone)]
pub enum Next {
    Open(String),
    /// By a POST to this path.
    Undo(String),
}

impl Actions {
    pub fn provide() -> Self {
        let actions = Self {
            client: StoredValue::new(expect_context()),
            who: StoredValue::default(),
            refresh: Trigger::new(),
            refusal: RwSignal::new(None),
            notice: RwSignal::new(None),
            dialog: RwSignal::new(None),
            drafts: RwSignal::default(),
            is_offline: use_context::<Offline>().is_some(),
            is_busy: RwSignal::new(false),
        };
        provide_context(actions);
        actions
    }

    pub fn get() -> Self {
        expect_context()
    }

    /// Only so that nothing is offered in vain. The server decides.
    pub fn may(self, least: UserRole) -> bool {
        self.who.read_value().may(least)
    }

    pub fn may_edit(self) -> bool {
        self.may(UserRole::Editor)
    }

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

    pub fn open(self, dialog: Dialog) {
        self.refusal.set(None);
        self.dialog.set(Some(dialog));
    }

    pub fn is_busy(self) -> bool {
        self.is_busy.get()
    }

    /// A button that opens this dialog.
    pub fn opener(self, label: &'static str, dialog: impl Fn() -> Dialog + Send + 'static) -> AnyView {
        parts::button(label, move || self.open(dialog()))
    }

    /// The refusal and the notice, which stay in sight above the page.
    pub fn messages(self) -> AnyView {
        let notice = move || {
            let Notice { text, next } = self.notice.get()?;
            let next = match next {
                Next::Open(href) => parts::link("Open it", href),
                Next::Undo(path) => parts::button("Undo", move || {
                    self.send_then(Call::with("POST", &path, &()), move |_: IgnoredAny| self.notice.set(None));
                }),
            };
            Some(parts::boxed(
                "notice",
                (parts::span("", text), next, parts::button("Dismiss", move || self.notice.set(None))),
            ))
        };
        view! {
            <p class="refusal" role="alert">{move || self.refusal.get().filter(|_| self.dialog.read().is_none())}</p>
            <div class="notices" aria-live="polite">{notice}</div>
        }
        .into_any()
    }
}
