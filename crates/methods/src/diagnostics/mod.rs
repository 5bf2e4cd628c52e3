//! Scores that are reported alongside the tests, and that an experiment does not have to ask for.
//!
//! Every run has `reasoning`. A run with interventions also has `shortcuts` and `moving_target`, and a run with several
//! tests has `correlations`. An import with labels or verdicts has `columns`, and `judges` compares those with each
//! other and with the scanners.

pub mod columns;
pub mod correlations;
pub mod judges;
pub mod moving_target;
pub mod reasoning;
pub mod shortcuts;
