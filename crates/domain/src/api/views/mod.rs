//! Requests and responses for listing, viewing and starting runs, and for browsing their traces. Start at [`Overview`]
//! for a run, or [`TraceView`] for a trace.

mod common;
mod curves;
mod new_run;
mod runs;
mod trace_filter;
mod traces;

pub use common::{ErrorResponse, Paged};
pub use curves::{Curves, LengthCurve};
pub use new_run::{DraftSummary, ExperimentDraft, Release};
pub use runs::{ChartTab, ChartView, Overview, RunFilter, RunLabelsPatch, RunRow, RunView};
pub use trace_filter::{Order, ScoreFilter, TraceFilter, UnlearningPoint};
pub use traces::{TraceRow, TraceView};
