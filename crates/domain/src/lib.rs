//! The words that every other crate shares. Nothing here does I/O, and all of it compiles to WebAssembly.

pub mod api;
pub mod error;
pub mod experiment;
pub mod model;
pub mod parse;
pub mod reply;
pub mod results;
pub mod seed;
pub mod table;
pub mod trace;
pub mod words;

pub use error::{Error, Result};
pub use experiment::item::Item;
pub use parse::answer::value::Answer;
