//! TODO

pub mod files;
pub mod json;
pub mod json_members;
pub mod log;
pub mod options;
pub mod reply;
