//! The New run page, where an experiment is written, validated and started. Start at [`editor`].

mod custom_datasets;
pub mod draft;
pub mod editor;
mod endpoint;
mod fields;
mod form;
pub mod questions;
mod values;
