//! Questions: the public datasets, the generated tasks, and their splits; and transcripts that were made elsewhere.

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
pub use split::Training;
