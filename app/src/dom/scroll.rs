//! Keeps the reader's place. A page's data arrives after the browser has tried to scroll, so Back and links to a part
//! of a page would otherwise land in the wrong place.

use super::location;
use leptos::{ev, prelude::*};
use std::{cell::RefCell, collections::BTreeMap};

#[derive(Default)]
struct Places {
    /// The address of the page that is drawn, without its fragment. It is empty while another is being drawn.
    shown: String,
    /// How far down each visited page was scrolled.
    offsets: BTreeMap<String, f64>,
    /// Whether the address last changed by the Back or Forward button.
    has_returned: bool,
}

thread_local! {
    static PLACES: RefCell<Places> = RefCell::default();
}

fn page_address() -> String {
    location::current_href().split('#').next().unwrap_or_default().into()
}

/// Starts recording where each page is scrolled to. The listeners last as long as the page.
pub fn listen() {
    PLACES.with_borrow_mut(|places| places.shown = page_address());
    let _listener = window_event_listener(ev::scroll, |_| {
        PLACES.with_borrow_mut(|places| {
            if places.shown == page_address() {
                places.offsets.insert(page_address(), window().scroll_y().unwrap_or_default());
            }
        });
    });
    let _listener =
        window_event_listener(ev::popstate, |_| PLACES.with_borrow_mut(|places| places.has_returned = true));
}

/// Call this when a page's data arrives, and call the result once that page is drawn. The reader may press Back in
/// between, so the result does nothing if the address has changed.
pub fn page_loaded() -> impl FnOnce() {
    let address = page_address();
    PLACES.with_borrow_mut(|places| {
        if places.shown != address {
            places.shown.clear();
        }
    });
    move || {
        if address == page_address() {
            page_shown();
        }
    }
}

/// If the page that is drawn is a new one, scrolls to where the reader left it, or to its fragment.
fn page_shown() {
    PLACES.with_borrow_mut(|places| {
        let (address, has_returned) = (page_address(), std::mem::take(&mut places.has_returned));
        if places.shown == address {
            return;
        }
        let fragment = window().location().hash().unwrap_or_default();
        if has_returned {
            window().scroll_to_with_x_and_y(0.0, places.offsets.get(&address).copied().unwrap_or_default());
        } else if let Some(part) = document().get_element_by_id(fragment.trim_start_matches('#')) {
            part.scroll_into_view();
        }
        places.offsets.insert(address.clone(), window().scroll_y().unwrap_or_default());
        places.shown = address;
    });
}
