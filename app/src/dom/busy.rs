//! Keeps a second click from acting again. A button that sends a request is busy until the page shows the outcome.
//!
//! The state is kept in the buttons' attributes, so it works for every button and form without their help.

use super::elements;
use leptos::{
    prelude::*,
    wasm_bindgen::{JsCast, closure::Closure},
    web_sys::{Element, Event, HtmlElement, MouseEvent, js_sys::Reflect},
};
use std::{cell::Cell, time::Duration};

/// How long a button stays busy after the page has changed. A click that soon was aimed at the old page.
const SETTLE: Duration = Duration::from_millis(400);

thread_local! {
    /// Whether the latest single click sent a request.
    static HAS_ACTED: Cell<bool> = const { Cell::new(false) };

    /// When the latest single click came, in milliseconds, and where.
    static LAST_CLICK: Cell<(f64, [i32; 2])> = const { Cell::new((0.0, [0; 2])) };
}

/// The buttons that wait for one request.
pub struct Busy(Vec<HtmlElement>);

impl Busy {
    /// Marks the button of the event that is being handled. In a form or a row of answers, its neighbours wait too.
    pub fn start() -> Self {
        HAS_ACTED.set(true);
        let event = Reflect::get(&window(), &"event".into()).ok().and_then(|event| event.dyn_into::<Event>().ok());
        let Some(target) = event.as_ref().and_then(target_of) else { return Self(Vec::new()) };
        let pressed = target.closest("button").ok().flatten().or_else(|| target.query_selector("button").ok()?);
        let mut buttons: Vec<HtmlElement> = pressed.into_iter().map(JsCast::unchecked_into).collect();
        buttons.iter().for_each(|button| set(button, "aria-busy"));
        if let Ok(Some(group)) = target.closest("form, .answers") {
            buttons.extend(elements::select_all(&group, "button"));
        }
        buttons.iter().for_each(|button| set(button, "aria-disabled"));
        Self(buttons)
    }

    /// Records that the response has come. The buttons are freed by the next [`page_shown`].
    pub fn answered(self) {
        self.0.iter().for_each(|button| set(button, "data-answered"));
    }
}

/// Frees the buttons whose requests have been answered, a moment after the page was drawn again.
pub fn page_shown() {
    for button in document().body().iter().flat_map(|body| elements::select_all(body, "[data-answered]")) {
        let _removed = button.remove_attribute("data-answered");
        let free =
            move || ["aria-busy", "aria-disabled"].into_iter().for_each(|name| drop(button.remove_attribute(name)));
        set_timeout(free, SETTLE);
    }
}

/// Swallows clicks on busy buttons, and the second half of a double click whose first half sent a request. Pressing
/// Enter in a form also arrives as a click on its button.
pub fn listen() {
    let guard = Closure::<dyn Fn(MouseEvent)>::new(|event: MouseEvent| {
        let is_busy = target_of(&event).and_then(|target| target.closest("button[aria-disabled]").ok()?).is_some();
        // A browser may not count a click as the second of two if the page has changed under the pointer.
        let (now, place, (then, last_place)) =
            (event.time_stamp(), [event.client_x(), event.client_y()], LAST_CLICK.get());
        let is_repeat = event.detail() == 1 && place == last_place && now - then < SETTLE.as_millis() as f64;
        if is_busy || (event.detail() > 1 || is_repeat) && HAS_ACTED.get() {
            event.prevent_default();
            event.stop_immediate_propagation();
        } else if event.detail() == 1 {
            HAS_ACTED.set(false);
            LAST_CLICK.set((now, place));
        }
    });
    let _added =
        window().add_event_listener_with_callback_and_bool("click", guard.into_js_value().unchecked_ref(), true);
}

fn target_of(event: &Event) -> Option<Element> {
    event.target()?.dyn_into().ok()
}

fn set(button: &HtmlElement, attribute: &str) {
    let _set = button.set_attribute(attribute, "true");
}
