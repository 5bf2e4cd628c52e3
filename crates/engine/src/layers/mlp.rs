//! The feed-forward block of a decoder layer.
//!
//! To add a kind of MLP, describe it with a variant of [`MlpConfig`], which a family chooses, and add a variant to
//! [`Mlp`] and to [`MlpTape`]. Every `match` that then needs another arm is in this file.

use super::{
    experts::{Experts, ExpertsTape},
    hooks::{BackwardHooks, Projector, Recompute},
    linear::{Linear, Module, Proj},
    loader::Loader,
};
use crate::{
    backends::{Backend, TrainingBackend, WeightStore},
    config::{Config, DenseMlpConfig, ExpertsConfig, MlpConfig},
    weights::WeightSource,
};
use candle_core::Result;

pub enum Mlp<B: WeightStore> {
    /// A gated MLP, which computes down(activation(gate(x)) × up(x)).
    Dense {
        gate_up_proj: Linear<B>,
        down_proj: Linear<B>,
    },
    Experts(Experts<B>),
}

/// The activations that an MLP's backward pass needs.
pub enum MlpTape<B: Backend> {
    Dense { gate_up: B::Rows },
    Experts(ExpertsTape<B>),
}

/// The MLP's matrix and activation sizes. The `shapes` module explains each, and totals them for the model.
impl MlpConfig {
    pub(super) fn modules(self, config: &Config) -> Vec<Module> {
        let Config { hidden, intermediate, .. } = *config;
        match self {
            Self::Dense(DenseMlpConfig { is_fused, .. }) => {
                let gate_up: &[_] = match is_fused {
                    true => &[("mlp.gate_up_proj", 2 * intermediate)],
                    false => &[("mlp.gate_proj", intermediate), ("mlp.up_proj", intermediate)],
                };
                let down = Module::stack(Proj::Down, intermediate, &[("mlp.down_proj", hidden)]);
                [Module::stack(Proj::GateUp, hidden, gate_up), down].concat()
            }
            Self::Experts(_) => Vec::new(),
        }
    }

    pub(super) fn matrix_sizes(self, config: &Config) -> Vec<f64> {
        let (hidden, intermediate) = (config.hidden as f64, config.intermediate as f64);
        match self {
            Self::Dense(_) => vec![hidden * 2.0 * intermediate, hidden * intermediate],
            Self::Experts(ExpertsConfig { count, intermediate, .. }) => {
                let (router, down) = (hidden * count as f64, hidden * intermediate as f64);
                [vec![router], [2.0 * down, down].repeat(count)].concat()
            }
        }
    }

    pub(super) fn active_weights(self, config: &Config) -> f64 {
        match self {
            Self::Dense(_) => self.matrix_sizes(config).iter().sum(),
            Self::Experts(ExpertsConfig { count, active, intermediate, .. }) => {
                config.hidden as f64 * (count + 3 * active * intermediate) as f64
            }
        }
    }

    pub(super) fn activation_width(self, config: &Config) -> usize {
        match self {
            Self::Dense(_) => 3 * config.intermediate,
            Self::Experts(experts) => experts.active * (3 * experts.intermediate + 2 * config.hidden),
        }
    }

    pub(super) fn tape_width(self, config: &Config) -> usize {
        match self {
            Self::Dense(_) => 2 * config.intermediate,
            Self::Experts(experts) => experts.active * (2 * experts.intermediate + config.hidden),
        }
    }
}

impl<B: WeightStore> Mlp<B> {
    pub(super) fn load(loader: &mut Loader<B, impl WeightSource>, layer: usize) -> domain::Result<Self> {
        let mlp = loader.config().layers[layer].mlp;
        let modules = mlp.modules(loader.config());
        match mlp {
            MlpConfig::Dense(DenseMlpConfig { has_bias, .. }) => Ok(Self::Dense {
                gate_up_proj: loader.linear((layer, Proj::GateUp), &modules, has_bias)?,
                down_proj: loader.linear((layer, Proj::Down), &modules, has_bias)?,
            }),
            MlpConfig::Experts(experts) => Experts::load(loader, layer, experts).map(Self::Experts),
        }
    }

    /// The linear layer that unlearning trains.
    pub fn down_proj(&self) -> Result<&Linear<B>> {
        match self {
            Self::Dense { down_proj, .. } => Ok(down_proj),
            Self::Experts(_) => candle_core::bail!("a mixture of experts has no single `down_proj`"),
        }
    }
}

impl<B: Backend> Mlp<B> {
    /// The forward pass for inference. `x` and the result are [token, hidden].
    pub fn forward(&self, backend: &B, hooks: &impl Projector<B>, x: &B::Rows) -> Result<B::Rows> {
        match self {
            Self::Dense { gate_up_proj, down_proj } => {
                let gated = backend.gate(&hooks.project(backend, gate_up_proj, x)?)?;
                hooks.project(backend, down_proj, &gated)
            }
            Self::Experts(experts) => experts.forward(backend, x),
        }
    }
}

impl<B: TrainingBackend> Mlp<B> {
    /// The forward pass for training.
    pub(super) fn forward_with_tape(
        &self,
        backend: &B,
        hooks: &impl Projector<B>,
        x: &B::Rows,
    ) -> Result<(B::Rows, MlpTape<B>)> {
        match self {
            Self::Dense { gate_up_proj, down_proj } => {
                let gate_up = hooks.project(backend, gate_up_proj, x)?;
                Ok((hooks.project(backend, down_proj, &backend.gate(&gate_up)?)?, MlpTape::Dense { gate_up }))
            }
            Self::Experts(experts) => {
                experts.forward_with_tape(backend, x).map(|(output, tape)| (output, MlpTape::Experts(tape)))
            }
        }
    }

    /// Takes the gradient of the block's output, and returns the gradient of its `input`. Returns `None` if the
    /// backward pass stops in this block.
    pub(super) fn backward(
        &self,
        backend: &B,
        hooks: &mut impl BackwardHooks<B>,
        tape: &MlpTape<B>,
        gradient: &B::Rows,
        input: Recompute<B>,
    ) -> Result<Option<B::Rows>> {
        match (self, tape) {
            (Self::Dense { gate_up_proj, down_proj }, MlpTape::Dense { gate_up }) => {
                let grad_gated = hooks.project_backward(backend, down_proj, gradient, &|| backend.gate(gate_up))?;
                if hooks.stops_at(down_proj) {
                    return Ok(None);
                }
                let grad_gate_up = backend.gate_backward(&grad_gated, gate_up)?;
                hooks.project_backward(backend, gate_up_proj, &grad_gate_up, input).map(Some)
            }
            (Self::Experts(experts), MlpTape::Experts(tape)) => experts.backward(backend, tape, gradient).map(Some),
            _ => unreachable!("a tape comes from the same block"),
        }
    }
}
