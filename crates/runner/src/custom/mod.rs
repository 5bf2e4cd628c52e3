//! Custom tests, which a user writes as a script against the HTTP API. `sessions` lets the script call a run's models,
//! and `scores` stores the scores that it computes.

pub mod scores;
pub mod sessions;
