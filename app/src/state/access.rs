//! Which pages the current user can open, so that no link leads to a refusal.

use super::AppState;
use crate::route::Route;
use domain::api::people::{ShareTarget, UserRole};
use leptos::prelude::*;

impl AppState {
    /// Whether the user has at least this role. This only hides controls that would fail; the server enforces access.
    pub fn may(self, role: UserRole) -> bool {
        self.user.read_value().has_role(role)
    }

    pub fn may_edit(self) -> bool {
        self.may(UserRole::Editor)
    }

    /// Whether the page at `href` would open for this user.
    pub fn can_open(self, href: &str) -> bool {
        if self.may_edit() {
            return true;
        }
        let Some(route) = Route::of(href) else { return true };
        if self.may(UserRole::Viewer) {
            return !matches!(route, Route::New(_) | Route::Import);
        }
        let is_linked = |target| self.is_offline || self.user.read_value().linked.contains(&target);
        let has_run = |run: &str| is_linked(ShareTarget::Run(run.into()));
        match route {
            Route::Run(route) => has_run(&route.run),
            Route::Compare(query, _) => has_run(&query.a) && has_run(&query.b),
            Route::Series(query) => query.runs.split(',').all(has_run),
            Route::Review(id, ..) => !self.is_offline && is_linked(ShareTarget::Review(id)),
            // An export's home page and Evidence page cover its one run.
            Route::Runs(_) | Route::Evidence(_) => self.is_offline,
            _ => false,
        }
    }
}
