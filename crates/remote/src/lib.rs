//! A model behind a server, as a [`Model`](domain::model::Model).
//!
//! [`RemoteModel::connect`] asks for the server's `claims`, has `probe` find what it really does, and `identity` sign its
//! weights. A request then goes through `exact` or `chat`, is put into the server's dialect by `openai` or `ollama`,
//! and is sent by `link` when `pace` lets it. `limits` fits it into the context, and `soundness` checks its reply.

mod chat;
mod claims;
mod exact;
mod identity;
mod limits;
mod link;
mod model;
mod ollama;
mod openai;
mod openai_reply;
mod openrouter;
mod pace;
mod probe;
mod server;
mod soundness;
mod voice;

pub use identity::Signature;
pub use link::address;
pub use model::RemoteModel;
pub use pace::RateLimiter;
pub use soundness::REPLY_RULES;
pub use voice::{ABILITIES, PromptFormat};
