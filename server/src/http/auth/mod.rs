//! Authentication: finds out who sent a request. Start at `caller`. What that caller may do is decided in
//! `middleware::access`.

pub mod caller;
pub mod owner_token;
pub mod peer;
