//! Where weights come from. `source` has the traits, `index` reads a checkpoint's safetensors files, and `random` makes
//! up weights for benchmarks.

mod index;
mod random;
mod source;

pub use index::{EMBEDDING, Weights, in_text_model};
pub use random::RandomWeights;
pub use source::{MatrixSource, WeightSource};
