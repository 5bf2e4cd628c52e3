//! What must hold of each of our parsers, whatever it is given. The property tests and libFuzzer make the same checks.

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
    /// Panics if an invariant is broken, and says whether the input was read rather than refused.
    pub check: fn(&[u8]) -> bool,
    /// Inputs that other tests or the presets already have.
    borrowed: fn() -> Vec<Vec<u8>>,
    /// What its parser looks for, with `¦` between.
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
    /// With those in `fuzz/seeds/NAME`, which is also where an input that once failed is kept.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        [(self.borrowed)(), files::under(&format!("fuzz/seeds/{}", self.name), "")].concat()
    }
}

/// A refusal blames the input, and names it.
#[track_caller]
fn assert_names(error: &domain::Error, origin: &str) {
    assert!(error.is_bad_input() && error.to_string().contains(origin), "{error:?}");
}
