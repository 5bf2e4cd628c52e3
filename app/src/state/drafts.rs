//! Text that has been typed and not yet sent. It is kept outside the page and in the browser's storage, so it survives
//! Back, a reload, a change to the page's data and an expired sign-in.

use leptos::{prelude::*, web_sys::Storage};
use std::collections::BTreeMap;

const PREFIX: &str = "throughline-draft:";

/// The unsent text of every field, by a key that names its form and the field.
#[derive(Clone, Copy, Default)]
pub struct Drafts(RwSignal<BTreeMap<String, String>>);

/// `None` if the browser refuses storage. Drafts then last until the page is reloaded.
fn storage() -> Option<Storage> {
    window().local_storage().ok()?
}

impl Drafts {
    /// Reads the drafts that earlier visits left. Call it once, in the browser.
    pub fn restore(self) {
        let Some(storage) = storage() else { return };
        let keys = (0..storage.length().unwrap_or(0)).filter_map(|index| storage.key(index).ok()?);
        let stored = keys.filter_map(|key| Some((key.strip_prefix(PREFIX)?.into(), storage.get_item(&key).ok()??)));
        self.0.set(stored.collect());
    }

    pub fn get(self, key: &str) -> Option<String> {
        self.0.read().get(key).cloned()
    }

    /// The drafts whose keys begin with `prefix`.
    pub fn under(self, prefix: &str) -> Vec<(String, String)> {
        let drafts = self.0.read();
        drafts
            .iter()
            .filter(|(key, _)| key.starts_with(prefix))
            .map(|(key, text)| (key.clone(), text.clone()))
            .collect()
    }

    pub fn set(self, key: &str, text: String) {
        let _stored = storage().map(|storage| storage.set_item(&format!("{PREFIX}{key}"), &text));
        self.0.write().insert(key.into(), text);
    }

    pub fn remove(self, key: &str) {
        let _removed = storage().map(|storage| storage.remove_item(&format!("{PREFIX}{key}")));
        self.0.write().remove(key);
    }

    /// Forgets every draft, so that the next person to use this browser sees none.
    pub fn clear(self) {
        untrack(|| self.under("")).iter().for_each(|(key, _)| self.remove(key));
    }
}
