//! A whole run in one file, to move between installations: gzipped JSON Lines, each line a [`Part`].

mod admission;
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
use store::Values;

pub const MOVED: &str = "This run was computed at another installation, and came here in a bundle.";

/// In version 1, traces were measured by earlier rules and scored by earlier formulas.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    /// The format's version. It comes first.
    ThroughlineRun(u32),
    Run(Box<Run>),
    Preparation(usize, Box<Preparation>, Vec<TrainingExample>),
    Scores(String, Values),
    Pooled(String, String, Box<Trace>),
    Usage(String, Usage),
    Label(Label),
    Rating(Rating),
    Comment(Comment),
    /// The folder that the traces know it by, and its files in base 64. It is read, and no longer written.
    Adapter(String, BTreeMap<String, String>),
    /// The same folder, the name of one of its files, and that file's next bytes in base 64.
    AdapterPiece(String, String, String),
    Trace(TraceId, Box<Trace>),
    /// How many traces there were. It comes last.
    End(usize),
}
