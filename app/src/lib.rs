//! The dashboard, for the server and the browser.
//!
//! An address parses to a [`route::Route`]; [`page::load`] fetches what that route shows; and the functions in
//! [`pages`] draw it. They keep no state of their own, so reload, Back and a pasted link always agree.

#![recursion_limit = "256"]

mod actions;
#[cfg(feature = "hydrate")]
mod browser;
mod chart;
mod client;
mod dialogs;
mod draft;
mod keys;
#[cfg(feature = "hydrate")]
mod offline;
mod page;
mod pages;
mod parts;
mod route;
mod shell;

pub use chart::{Plot, PlotExport};
pub use client::{Body, Call, Client, Reply, Source};
pub use pages::exhibit::pinned_metric;
pub use route::TraceAt;
pub use shell::{StatusSink, document};
