//! Runs, and everything that is computed from their traces. Start at [`run::Run`] and [`report::Scores`].
//!
//! [`comparison`], [`model_evidence`] and [`calibration`] compare scores across runs or models. [`content`] and
//! [`plot`] describe what a page shows.

pub mod calibration;
pub mod comparison;
pub mod content;
mod estimate;
pub mod finding;
pub mod model_evidence;
pub mod plot;
pub mod preparation;
pub mod report;
pub mod run;
pub mod warning;
