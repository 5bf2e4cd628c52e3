//! [`EvalContext`]: the model under one condition, as a test sees it.
//!
//! Its methods are grouped by file: `generation.rs` writes and continues replies, `readout.rs` reads answers out,
//! `judge.rs` asks the judge, `inspection.rs` looks inside the model, and `conversation.rs` builds prompts.

mod conclusion;
mod conversation;
mod custom;
mod faults;
mod generation;
mod inspection;
mod judge;
mod readout;
mod roles;
mod state;

pub(crate) use faults::{ItemFault, none_if_too_long, require_finite};
pub use judge::question_with_options;
pub use roles::{ModelRole, ModelRoles};
pub(crate) use roles::{RoleReply, ask_role, request as role_request};
pub use state::{TaskState, outcome_of};

use crate::prompting::Prompts;
use domain::{
    Error, Item, Result,
    experiment::{Cell, Decoding, Experiment, condition::AppliedIntervention},
    model::{
        Input, Model, Sampling,
        overlay::{Overlay, OverlayRequest},
    },
    reply::ReplyFormat,
    seed,
};
use serde::Serialize;
use std::{any::Any, sync::Arc};

/// A model under one condition, with everything that a test needs in order to call it.
#[derive(Clone, Copy)]
pub struct EvalContext<'a> {
    pub model: &'a dyn Model,
    pub roles: ModelRoles<'a>,
    pub prompts: &'a Prompts,
    pub experiment: &'a Experiment,
    pub cell: &'a Cell,
    pub intervention: Option<&'a AppliedIntervention>,
    /// The condition's few-shot examples, which are shown as earlier turns of the conversation.
    pub examples: &'a [Item],
    /// The examples that the condition's adapter was trained on.
    pub trained_on: &'a [Item],
    pub overlay: Option<&'a Overlay>,
    /// Items from which a test may take more few-shot examples. None of them is a test item.
    pub pool: &'a [Item],
    /// What the tests prepared for the whole cell (one model, dataset and condition).
    pub plans: &'a [Arc<dyn CellPlan>],
}

/// State that a test prepares once for a whole cell, before any trace is measured, such as `UnlearningPlan`.
pub trait CellPlan: Any + Send + Sync {}

impl<'a> EvalContext<'a> {
    /// A context with no intervention, no examples, and no judge, writer or embedder.
    pub fn new(model: &'a dyn Model, prompts: &'a Prompts, experiment: &'a Experiment, cell: &'a Cell) -> Self {
        Self {
            model,
            roles: ModelRoles::default(),
            prompts,
            experiment,
            cell,
            intervention: None,
            examples: &[],
            trained_on: &[],
            overlay: None,
            pool: &[],
            plans: &[],
        }
    }

    /// The cell's plan, if there is one of type `P`.
    pub fn plan<P: CellPlan>(&self) -> Option<&'a P> {
        self.plans.iter().find_map(|plan| (&**plan as &dyn Any).downcast_ref())
    }

    /// A copy of this context with no intervention: no few-shot examples, adapter or steering.
    pub(crate) fn baseline(&self) -> Self {
        Self { intervention: None, examples: &[], trained_on: &[], overlay: None, ..*self }
    }

    pub(crate) fn overlay_request(&self, prompt: &Input) -> Option<OverlayRequest> {
        self.overlay.map(|overlay| overlay.request_for(&prompt.text()))
    }

    pub(crate) fn reply_format(&self) -> Result<ReplyFormat> {
        let format = self.experiment.generation.reply_format(self.prompts.cue());
        format.map_err(|(key, problem)| Error::Input(format!("`{key}` {problem}")))
    }

    pub fn decoding(&self) -> Result<Decoding> {
        self.experiment.generation.decoding(self.model.card())
    }

    /// The run's sampling settings, with a seed derived from `key` alone. `None` means greedy decoding.
    pub fn sampling(&self, key: &impl Serialize) -> Result<Option<Sampling>> {
        Ok(self.decoding()?.sampling(seed::derive(key)))
    }
}
