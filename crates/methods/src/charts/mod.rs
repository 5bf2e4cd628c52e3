//! Charts of the scores of one cell (a model, dataset and condition). Each chart is a tab of the run, in the dashboard
//! and in an exported HTML file.
//!
//! To add a chart of several tests, write a file here and add it to [`SHARED`]. A chart of a single test stays in that
//! test's file, and is returned by `Test::chart`.

mod cell_scores;
mod edits;
mod hidden_reasoning;

pub use cell_scores::CellScores;

use domain::{experiment::Experiment, results::content::Content};

/// The charts that several tests share, in the order of their tabs.
pub static SHARED: &[&dyn Chart] = &[&edits::Edits, &hidden_reasoning::HiddenReasoning];

pub trait Chart: Sync {
    fn about(&self) -> ChartInfo;

    /// Whether a run of this experiment gets the tab.
    fn applies(&self, experiment: &Experiment) -> bool;

    fn build(&self, cell: &CellScores) -> Content;
}

pub struct ChartInfo {
    /// The last part of the tab's URL: lower-case letters and hyphens.
    pub id: &'static str,
    /// The tab's label.
    pub title: &'static str,
    /// The sentence above the plots.
    pub lead: &'static str,
    /// Completes "This run does not include ...", where the chart does not apply.
    pub needs: &'static str,
}
