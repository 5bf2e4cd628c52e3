//! The bundle format, which moves a whole run between installations in one file. It is gzipped JSON Lines, and each
//! line is a [`Record`]. `pack` writes it and `unpack` reads it.

mod pack;
mod unpack;

pub use unpack::is_bundle;

use domain::{
    api::{labelling::Label, rating::Rating, review::Comment},
    model::endpoint::Usage,
    results::{
        preparation::{Preparation, TrainingExample},
        run::Run,
    },
    trace::{Trace, TraceId},
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use store::CustomScoreValues;

/// The current format version. Version 1 holds traces that were measured by earlier rules, which an import rescores.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Record {
    /// The format version. This is always the first line.
    ThroughlineRun(u32),
    Run(Box<Run>),
    Preparation(usize, Box<Preparation>, Vec<TrainingExample>),
    Scores(String, CustomScoreValues),
    Pooled(String, String, Box<Trace>),
    Usage(String, Usage),
    Label(Label),
    Rating(Rating),
    Comment(Comment),
    /// A whole adapter: the folder that traces refer to, and each file in base64. Only old bundles have this record.
    Adapter(String, BTreeMap<String, String>),
    /// A chunk of an adapter: the folder that traces refer to, a file's name, and that file's next bytes in base64.
    AdapterPiece(String, String, String),
    Trace(TraceId, Box<Trace>),
    /// The number of traces. This is always the last line, so a truncated bundle is detected.
    End(usize),
}
