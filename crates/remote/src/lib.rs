//! A model behind an HTTP API, as a [`Model`](domain::model::Model).
//!
//! Start at [`RemoteModel::connect`], in `model/connect.rs`. To support another API, start at `providers/mod.rs`.
//! Each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `model` | Connects, and implements `Model` |
//! | `probe`, `signature` | Find what a server really does, and tell its weights from others |
//! | `protocols`, `prompt_format` | Turn generations and readouts into requests, as raw tokens or as chat messages |
//! | `server` | Sends one request: fits it into the context, and validates the reply |
//! | `providers` | One API each: authentication, request bodies and reply parsing |
//! | `batch` | Gathers requests for a batch API, and collects their results |
//! | `http`, `completion` | Retries and rate limits; the request and the reply, independent of any API |

mod batch;
mod completion;
mod http;
mod model;
mod probe;
mod prompt_format;
mod protocols;
mod providers;
mod server;
mod signature;

pub use batch::Ledger;
pub use http::{RateLimiter, normalise_url};
pub use model::RemoteModel;
pub use prompt_format::{PromptFormat, abilities};
pub use server::VALIDATION_VERSION;
pub use signature::Signature;
