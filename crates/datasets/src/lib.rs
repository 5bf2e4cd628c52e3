//! Loads questions and imports transcripts.
//!
//! - `public`, `builtin` and [`custom`] each produce a [`Dataset`]: from a published benchmark, a generator, or a
//!   user's file. Start with `catalogue.rs`, which turns a dataset's name into one of the first two.
//! - `split.rs` divides a dataset into test, training and validation items.
//! - [`transcripts`] imports transcripts that other programs wrote.
//! - `formats` has the low-level readers of text, CSV and JSON that the rest share.

mod builtin;
mod catalogue;
pub mod custom;
mod dataset;
mod filter;
mod formats;
mod public;
mod sources;
mod split;
pub mod transcripts;

pub use catalogue::{Name, list};
pub use dataset::Dataset;
pub use formats::{table, text::read_text};
pub use sources::Sources;
pub use split::TrainingSplits;
