//! The Runs page, which is the home page. Start at [`list`].

mod import;
pub mod list;
pub mod mapping;
pub mod selection;
