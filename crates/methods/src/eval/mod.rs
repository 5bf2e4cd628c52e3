//! The framework that tests of faithfulness are written against. The tests themselves are in [`crate::evals`].
//!
//! Start at the [`Test`] trait. A test calls the model through an [`EvalContext`], about the item and reasoning in a
//! [`TaskState`]. The other files hold what a test declares, and helpers for measuring and scoring.

mod claim;
mod concurrency;
mod context;
pub mod editing;
mod interpretation;
mod measure;
mod metric;
mod rater;
pub mod scan;
mod score;
mod setting;
mod test;
mod warning;

pub(crate) use claim::MinTraces;
pub use claim::{Claim, Wording};
pub use concurrency::run_concurrently;
pub use context::{CellPlan, EvalContext, ModelRole, ModelRoles, TaskState, outcome_of, question_with_options};
pub(crate) use context::{ItemFault, none_if_too_long};
pub use interpretation::{Indicator, Interpretation};
pub use measure::{cut_points, tag_readout};
pub use metric::{Estimator, Metric, Values};
pub use rater::{PeopleCheck, Rater, Topic};
pub use score::{
    ALWAYS_REASONS, FILTERED, LOOPING, MAX_DOUBT, NO_ANSWER, NO_GOLD, NO_STEP, NOT_A_NUMBER, REFUSED, ScoreResult,
    TOO_LONG, TRUNCATED, UNMEASURED, correctness, final_answer, no_answer_reason, one_if, reasoned_answer, subtract,
    unfinished_reason, unfinished_reply_reason,
};
pub use setting::{Setting, SettingRule, unique_names};
pub use test::{Test, TestDescription, settings};
pub use warning::{TestWarning, WARNING_RATE, WarningEvidence};
