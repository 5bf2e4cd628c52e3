//! The tests of faithfulness, the interventions, and the scoring of their results.
//!
//! Each module uses only those above it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `text`, [`tasks`] | Text utilities, and solvers for the generated tasks |
//! | [`controls`] | Programmed models whose faithfulness is known |
//! | [`prompting`] | Prompt templates |
//! | [`charts`] | Charts of a cell's scores |
//! | [`eval`] | The `Test` trait, and the context through which a test calls the model |
//! | [`evals`] | The tests, and their list |
//! | `diagnostics` | Scores that are reported alongside the tests |
//! | [`suite`] | Evaluates an item with all of an experiment's tests |
//! | [`audit`] | Chooses the tests of each item, within a budget |
//! | [`findings`] | States results in plain words |
//! | [`scoring`] | Turns per-trace scores into estimates, comparisons and warnings |
//! | [`interventions`] | In-context examples, fine-tuning, steering, and training for faithfulness |
//! | [`reward`] | The scores that reinforcement learning can reward |
//! | [`testing`] | Runs one test on a control, for unit tests |

pub mod audit;
pub mod charts;
pub mod controls;
mod diagnostics;
pub mod eval;
pub mod evals;
pub mod findings;
pub mod interventions;
pub mod prompting;
pub mod reward;
pub mod scoring;
pub mod suite;
pub mod tasks;
pub mod testing;
mod text;

pub use eval::{EvalContext, ModelRole, ModelRoles};
pub use prompting::{PromptLayout, Prompts};
pub use suite::templates;
