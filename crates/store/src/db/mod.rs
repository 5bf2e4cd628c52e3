//! Connections, the schema, and the `sql!` macro that every query uses. Start at `open.rs`.

#[macro_use]
pub mod sql;

mod migrations;
pub mod open;
mod read_only;
pub mod writer;
