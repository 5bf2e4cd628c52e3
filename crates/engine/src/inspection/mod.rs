//! Measures attention between the passages of a text, on the worker thread between inference passes. `masking` hides
//! one passage at a time, and `receivers` reads the attention weights.

mod masking;
mod receivers;
mod text;

pub use masking::Masking;
pub use receivers::attention_received;
pub use text::InspectedText;
