//! Works out what a run will need before any weights are loaded. Start at `planner`.
//!
//! `sources` and `questions` load the datasets, and `grid` lays out the traces. `costs` counts tokens by running the
//! real tests on the stand-in model in `dry_run`. `planner` divides the device's memory, and `estimate` reports the
//! totals.

mod costs;
mod dry_run;
pub mod estimate;
pub mod grid;
pub mod planner;
pub mod questions;
pub mod sources;
