//! JSON over HTTP, with retries, rate limits and a token budget. Start at [`HttpClient::send`].

mod client;
mod error;
mod rate_limiter;
mod retry;
mod url;

pub use client::{HttpClient, HttpRequest};
pub use error::{Rejection, RequestError};
pub use rate_limiter::RateLimiter;
pub use url::{normalise_url, without_v1};
