//! Works out what a run will need before any weights are loaded. Start at `planner`.
//!
//! `sources` and `questions` load the datasets, and `grid` lays out the traces. `dataset_checks` and `model_checks`
//! refuse the conditions that are sure to fail. `costs` counts tokens by running the real tests on the stand-in model
//! in `dry_run`. `planner` divides the device's memory, and `estimate` reports the totals. `scan` plans a
//! run that reads another run's traces.

pub mod audit_costs;
mod costs;
mod dataset_checks;
mod dry_run;
pub mod estimate;
pub mod grid;
mod model_checks;
pub mod planner;
pub mod questions;
mod reply_lengths;
pub mod scan;
pub mod sources;
mod training_costs;
