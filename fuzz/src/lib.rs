//! The invariants that each parser must keep on any input. The property tests and libFuzzer run the same checks.
//!
//! Start with [`Target`] and the list [`ALL`].

mod edit;
mod experiments;
pub mod files;
mod ratings;
mod replies;
pub mod tables;
pub mod transcripts;

pub use edit::Edit;

pub struct Target {
    pub name: &'static str,
    /// Panics if an invariant is broken. Returns `true` if the input was accepted, and `false` if it was refused.
    pub check: fn(&[u8]) -> bool,
    /// Returns seed inputs that are shared with other tests or with the preset experiments.
    shared_seeds: fn() -> Vec<Vec<u8>>,
    /// The fuzzing dictionary: texts that are meaningful to this parser, separated by `¦`.
    pub words: &'static str,
}

pub static ALL: [Target; 9] = [
    replies::STEPS,
    replies::ANSWERS,
    tables::TEXT,
    tables::WORKBOOKS,
    tables::PARQUET,
    ratings::SHEETS,
    transcripts::LOGS,
    transcripts::TRACES,
    experiments::FILES,
];

impl Target {
    /// Returns the shared seeds and those in `fuzz/seeds/NAME`. Put any input that has caused a failure in that folder.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        [(self.shared_seeds)(), files::under(&format!("fuzz/seeds/{}", self.name), "")].concat()
    }
}

/// Asserts that an error is classed as bad input and names the input.
#[track_caller]
fn assert_input_error(error: &domain::Error, origin: &str) {
    assert!(error.is_bad_input() && error.to_string().contains(origin), "{error:?}");
}
