//! Requests and responses for listing, viewing and starting runs, and for browsing their traces. Start at [`Overview`]
//! for a run, or [`TraceView`] for a trace.

mod columns;
mod common;
mod curves;
mod new_run;
mod runs;
mod trace_filter;
mod trace_list;
mod trace_search;
mod traces;

pub use columns::{ColumnCounter, ColumnValues, OwnColumns, cells_of, imported_marks};
pub use common::{ErrorResponse, Paged};
pub use curves::{Curves, LengthCurve, interpolate};
pub use new_run::{
    DraftProblem, DraftSummary, ExperimentDraft, FieldExample, ImportPreview, ImportRequest, Release, ScanRequest,
};
pub use runs::{ChartTab, ChartView, Overview, RunFilter, RunLabelsPatch, RunRow, RunView};
pub use trace_filter::{Order, ScoreFilter, TraceFilter, UnlearningPoint};
pub use trace_list::TraceList;
pub use trace_search::{SearchedFields, TraceSearch};
pub use traces::{TraceRow, TraceView};
