//! A model, in the three stages of loading it. [`ModelMetadata`] has the configuration and the tokenizer,
//! [`Checkpoint`] adds validated and hashed weight files, and [`Decoder`] has the weights on a backend.

mod checkpoint;
mod decoder;
mod files;
mod metadata;

pub use checkpoint::Checkpoint;
pub use decoder::Decoder;
#[cfg(test)]
pub use decoder::check_weights;
pub use files::check_config;
pub use metadata::{ABILITIES, ModelMetadata};
