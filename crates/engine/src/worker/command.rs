//! The messages that the worker thread receives.

use super::{job::Reply, request::Request};
use crate::{
    inspection::InspectedText,
    training::{FineTuner, PolicyUpdate, UnlearnData, UnlearnStatus},
};
use domain::model::{overlay::Overlay, policy::Policy};

pub enum Command {
    Infer(Request, WeightVersion),
    FineTune(Box<FineTuner>),
    UpdatePolicy(Box<PolicyUpdate>, Reply<Policy>),
    Unlearn(UnlearnCommand),
    Inspect(Box<InspectedText>, Inspection),
}

/// What to measure in a text. `InspectableModel` describes the results.
pub enum Inspection {
    /// The effects of masking the spans with these indexes.
    Mask(Vec<usize>, Reply<Vec<Vec<f64>>>),
    /// The attention that each span receives from those that are at least this many later.
    Attention(usize, Reply<Vec<Vec<Vec<f64>>>>),
}

/// Which weights a request is for.
#[derive(Clone, Copy, PartialEq)]
pub enum WeightVersion {
    Original,
    /// The weights as the current unlearning has changed them.
    Unlearned,
}

pub enum UnlearnCommand {
    /// Copies the weights to be changed, and reports the starting status under this overlay.
    Begin(Box<UnlearnData>, Option<Overlay>, Reply<UnlearnStatus>),
    /// Takes one optimiser step, and reports the new status.
    Update(Reply<UnlearnStatus>),
    /// Frees the copy of the weights.
    End,
}
