//! The types and pure functions that every other crate shares. Nothing here does I/O, and all of it compiles to
//! WebAssembly.
//!
//! The modules form layers. Each may use the ones listed before it:
//!
//! - [`parse`] finds answers, steps and reasoning markers in plain text.
//! - [`model`] has the [`model::Model`] trait, with its requests and responses.
//! - [`reply`] turns a model's output into a parsed reply, which tests can cut after any step.
//! - [`experiment`] describes what to run: models, questions, tests and interventions.
//! - [`trace`] records one reply to one question, with the evidence and scores that tests add.
//! - [`results`] has runs, and the reports, comparisons and plots that are computed from their traces.
//! - [`api`] has the remaining requests and responses of the HTTP API.
//!
//! [`error`], [`humanize`], [`seed`] and [`table`] are utilities for any layer.

pub mod api;
pub mod error;
pub mod experiment;
pub mod humanize;
pub mod model;
pub mod parse;
pub mod reply;
pub mod results;
pub mod seed;
pub mod table;
pub mod trace;

pub use error::{Error, Result};
pub use experiment::item::Item;
pub use parse::answer::Answer;
