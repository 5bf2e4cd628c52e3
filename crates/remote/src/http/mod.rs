//! JSON over HTTP, with retries, rate limits and a token budget. Start at [`HttpClient::send`].

mod client;
mod climb;
mod error;
mod rate_limiter;
mod retry;
mod url;

pub use client::{Attempt, Body, HttpClient, HttpRequest};
pub use error::{Rejection, RequestError};
pub use rate_limiter::RateLimiter;
pub use retry::TransientFailure;
pub use url::{normalise_url, with_path, without_v1};
