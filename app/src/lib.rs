//! The dashboard: a Leptos app that is rendered on the server and hydrated in the browser.
//!
//! An address is parsed to a [`route::Route`], [`pages::load_page`] fetches that route's data, and the functions in
//! [`pages`] render it. Pages keep no state of their own, so a reload, the Back button and a pasted link all show the
//! same view. Start at [`shell`], which ties these steps together.
//!
//! Each module uses only those after it: `browser` and `offline` (the WebAssembly entry points), `excerpt` (pages for
//! notebooks), [`shell`], [`pages`] and [`dialogs`], [`components`], [`state`] and [`dom`], [`client`] and [`route`].

#![recursion_limit = "256"]

#[cfg(feature = "hydrate")]
mod browser;
mod client;
mod components;
mod dialogs;
mod dom;
#[cfg(feature = "ssr")]
mod excerpt;
#[cfg(feature = "hydrate")]
mod offline;
mod pages;
mod route;
mod shell;
mod state;

pub use client::{ApiRequest, ApiResponse, Client, RequestBody, Transport};
pub use components::{
    answers::answer_text,
    chart::{Plot, PlotExport},
};
#[cfg(feature = "ssr")]
pub use excerpt::Excerpt;
pub use pages::pinned_metric;
pub use route::TraceRoute;
pub use shell::{StatusSink, document};
