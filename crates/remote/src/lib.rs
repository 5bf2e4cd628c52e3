//! A model behind a server, as a [`Model`](domain::model::Model).
//!
//! [`Remote::connect`] asks for the server's `claims`, has `probe` find what it really does, and `identity` sign its
//! weights. A request then goes through `exact` or `chat`, is put into the server's dialect by `openai` or `ollama`,
//! and is sent by `link` when `pace` lets it.

mod chat;
mod claims;
mod exact;
mod identity;
mod link;
mod model;
mod ollama;
mod openai;
mod pace;
mod probe;
mod server;
mod turns;
mod voice;

pub use identity::Signature;
pub use link::address;
pub use model::Remote;
pub use pace::Pace;
pub use voice::{ABILITIES, Voice};
