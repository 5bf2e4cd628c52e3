//! The [`Annotations`] service, which collects people's judgments. In `labelling` they say whether a trace admits its
//! hint, and in `rating` they rate unlearned steps.

mod labelling;
mod rating;
pub mod rating_sheets;

use crate::results::Results;
use store::Store;

/// Stores people's labels and ratings. [`Results`] compares them with the automatic scores.
#[derive(Clone)]
pub struct Annotations {
    store: Store,
    results: Results,
}

impl Annotations {
    pub(crate) fn new(store: Store, results: Results) -> Self {
        Self { store, results }
    }
}
