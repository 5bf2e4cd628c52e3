//! TODO

pub mod lines;
pub mod python_json;
pub mod table;
pub mod text;
