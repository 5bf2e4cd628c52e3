//! A model's reply once it has been parsed, and the format that says how to parse one.

pub mod format;
pub mod reasoning;
