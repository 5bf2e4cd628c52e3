//! From logits to a token or a probability. A sequence asks a [`LogitsQuery`], with a random draw from its [`Sampler`].
//!
//! CUDA answers queries in a kernel. The other backends answer them on the host: `read` fetches the blocks of the
//! vocabulary that are needed, `logits` holds those blocks, and `nucleus` chooses a token from them.

mod logits;
mod nucleus;
mod query;
mod read;
mod sampler;

pub use logits::{BlockSummary, VOCAB_BLOCK};
pub use query::{Draw, LogitsQuery, Reading, Wanted};
pub use read::read_on_host;
pub use sampler::Sampler;
