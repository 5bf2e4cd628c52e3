//! Waiting in async code.

use leptos::prelude::set_timeout;
use std::time::Duration;

pub async fn sleep(duration: Duration) {
    let (wake, woken) = futures::channel::oneshot::channel();
    set_timeout(move || wake.send(()).unwrap_or_default(), duration);
    woken.await.unwrap_or_default();
}
