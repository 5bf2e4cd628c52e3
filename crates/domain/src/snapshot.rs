//! One run with all that its pages read, for a file that opens with no server.

use crate::{
    preparation::Preparation,
    review::Comment,
    trace::{Place, Trace},
    view::{Curves, Overview},
};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub overview: Overview,
    pub curves: Vec<Curves>,
    pub preparations: Vec<Preparation>,
    pub comments: Vec<Comment>,
    /// Each trace's place, with that of the baseline's on the same question. In order.
    pub baselines: Vec<(Place, Place)>,
    /// In order. This field must be the last, since an export streams them into its place.
    pub traces: Vec<(Place, Trace)>,
}
