//! Requests and responses of the HTTP API, with one module for each feature. Start at [`views`], which has what the
//! dashboard's main pages load.
//!
//! The API also returns runs, reports and traces. Those types are in [`crate::results`] and [`crate::trace`].

pub mod custom_test;
pub mod labelling;
pub mod people;
pub mod rating;
pub mod review;
pub mod snapshot;
pub mod views;
