//! From logits to a token or a probability. `read` computes logits on the device and fetches the blocks that are
//! needed, `logits` is the host's view of them, and `sampler` chooses the next token.

mod logits;
mod read;
mod sampler;

pub use logits::{Logits, LogitsResult};
pub use read::{Position, Reader, read_logits};
pub use sampler::Sampler;
