//! A whole run in one file, to move between installations: gzipped JSON Lines, each line a [`Part`].

mod pack;
mod unpack;

pub use unpack::is_bundle;

use domain::{
    endpoint::Usage,
    labelling::Label,
    preparation::{Chat, Preparation},
    rating::Rating,
    review::Comment,
    run::Run,
    trace::{Place, Trace},
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use store::Values;

/// In version 1, traces were measured by earlier rules and scored by earlier formulas.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    /// The format's version. It comes first.
    ThroughlineRun(u32),
    Run(Box<Run>),
    Preparation(usize, Box<Preparation>, Vec<Chat>),
    Scores(String, Values),
    Pooled(String, String, Box<Trace>),
    Usage(String, Usage),
    Label(Label),
    Rating(Rating),
    Comment(Comment),
    /// The folder that the traces know it by, and its files in base 64.
    Adapter(String, BTreeMap<String, String>),
    Trace(Place, Box<Trace>),
    /// How many traces there were. It comes last.
    End(usize),
}
