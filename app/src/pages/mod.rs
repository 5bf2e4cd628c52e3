//! One module for each page, or for a large part of one.

pub mod curves;
pub mod frame;
pub mod hints;
pub mod items;
pub mod new_run;
pub mod runs;
pub mod scores;
pub mod trace;
pub mod trade_off;

mod form;
mod pair;
mod provenance;
mod steps;
