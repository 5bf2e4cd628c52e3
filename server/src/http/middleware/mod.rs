//! The layers around every handler, from the outside in:
//! - `guard` checks the Host and Origin, and identifies the caller.
//! - `errors` turns error responses into JSON.
//! - `access` applies the route's access rule.
//! - `redact` removes local paths from what a share link's holder gets.
//! - `query` refuses unknown query parameters.

pub mod access;
pub mod errors;
pub mod guard;
pub mod query;
pub mod redact;
