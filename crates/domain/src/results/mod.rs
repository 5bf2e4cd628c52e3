//! A run, and everything that is computed from its traces: scores, comparisons, calibration and plots.

pub mod calibration;
pub mod comparison;
pub mod content;
pub mod model_evidence;
pub mod plot;
pub mod preparation;
pub mod report;
pub mod run;
pub mod warning;
