//! Code that importers share. Start with `log`, which turns an importer's samples into traces and notes.

pub mod chat;
pub mod files;
pub mod json;
pub mod json_members;
pub mod log;
pub mod options;
pub mod repeated_logs;
pub mod reply;
