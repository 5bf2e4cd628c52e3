//! Where weights come from. `source` has the traits, and `index` implements them for a checkpoint, whose tensors
//! `safetensors` lists, `experts` renames and `stored` reads. `random` makes up weights for benchmarks.

mod experts;
mod index;
mod random;
mod safetensors;
mod source;
mod stored;

pub use index::{EMBEDDING, Quantised, Weights};
pub use random::{RandomMatrix, RandomWeights};
pub use safetensors::in_text_model;
pub use source::{MatrixSource, Undecoded, WeightSource};
pub use stored::{Encoding, Location, RowOrder, StoredTensor};
