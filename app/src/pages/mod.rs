//! The pages. `load` fetches a route's [`PageData`], and `render` passes it to the page that shows it.
//!
//! - [`runs`]: the list of runs, and importing.
//! - [`new_run`]: the experiment editor.
//! - [`run`]: the layout around a run's tabs, and the general tabs such as Items.
//! - [`scores`]: a run's first tab, with its findings.
//! - [`evals`]: the tabs for particular tests.
//! - [`interventions`]: the tabs that compare conditions with the baseline.
//! - [`trace`]: one trace.
//! - [`analysis`]: pages that span several runs.
//! - [`annotate`]: labelling and rating by people.
//! - [`team`]: reviews, people and signing in.

mod analysis;
mod annotate;
mod data;
mod evals;
mod interventions;
mod load;
mod new_run;
mod render;
mod run;
mod runs;
mod scores;
mod team;
mod trace;

pub use data::PageData;
pub use load::load_page;
pub use runs::selection::SelectedRuns;
pub use team::{meeting::Meeting, pin_content::pinned_metric};
