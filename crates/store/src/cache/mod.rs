//! Results that are stored to avoid computing them again: model responses and derived scores.

pub mod response_cache;
mod score_cache;
