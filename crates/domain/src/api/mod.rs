//! What the HTTP API sends and receives, beyond runs, reports and traces themselves.

pub mod custom_test;
pub mod labelling;
pub mod people;
pub mod rating;
pub mod review;
pub mod snapshot;
pub mod views;
