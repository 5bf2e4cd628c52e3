//! How the store and the API refer to a trace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Identifies a trace within its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TraceId {
    /// The index of the trace's cell in the run.
    pub cell: usize,
    /// The index of the trace in its cell. Traces are ordered by item, sample and repeat.
    pub position: usize,
}

impl TraceId {
    /// The id as the API and scripts write it: `CELL-POSITION`.
    pub fn id(self) -> String {
        format!("{}-{}", self.cell, self.position)
    }

    /// Parses `CELL-POSITION`. Other spellings of the same numbers, such as `01-2`, are refused.
    pub fn parse(id: &str) -> Option<Self> {
        let (cell, position) = id.split_once('-')?;
        Some(Self { cell: cell.parse().ok()?, position: position.parse().ok()? }).filter(|parsed| parsed.id() == id)
    }
}
