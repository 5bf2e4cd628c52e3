//! Results that are stored to avoid computing them again: model responses, derived scores and lists of traces.

pub mod response_cache;
mod score_cache;
mod view_cache;
