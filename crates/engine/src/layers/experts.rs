//! A mixture of experts: a router sends each token through a few of many small gated MLPs, and their outputs are mixed.
//!
//! The backend's [`Routing`] groups a pass's tokens by expert. Adapters do not change the experts or the router, but
//! gradients flow through both.

use super::loader::Loader;
use crate::{
    backends::{Affine, Backend, MatrixRole, Routing, RoutingBackward, TrainingBackend, WeightStore},
    config::ExpertsConfig,
    weights::WeightSource,
};
use candle_core::Result;

pub struct Experts<B: WeightStore> {
    config: ExpertsConfig,
    router: Affine<B>,
    gate_up_proj: B::Experts,
    down_proj: B::Experts,
}

/// The activations that the backward pass needs. Both matrices have one row for each of the routing's picks.
pub struct ExpertsTape<B: Backend> {
    routing: B::Routing,
    gate_up: B::Rows,
    outputs: B::Rows,
}

impl<B: WeightStore> Experts<B> {
    pub(super) fn load(
        loader: &mut Loader<B, impl WeightSource>,
        layer: usize,
        config: ExpertsConfig,
    ) -> domain::Result<Self> {
        let (ExpertsConfig { count, intermediate, has_bias, .. }, hidden) = (config, loader.config().hidden);
        Ok(Self {
            config,
            gate_up_proj: loader.experts(layer, config, &["gate_proj", "up_proj"], (intermediate, hidden))?,
            down_proj: loader.experts(layer, config, &["down_proj"], (hidden, intermediate))?,
            router: loader.affine(layer, &[("mlp.gate".into(), count)], hidden, has_bias, MatrixRole::Logits)?,
        })
    }
}

impl<B: Backend> Experts<B> {
    /// The forward pass for inference. `x` and the result are [token, hidden].
    pub(super) fn forward(&self, backend: &B, x: &B::Rows) -> Result<B::Rows> {
        let routing = B::Routing::new(backend, &self.router, x, self.config)?;
        let gated = routing.gate(backend, &self.gate_up_proj, x)?; // [pick, intermediate]
        routing.mix(backend, &routing.apply(backend, &self.down_proj, &gated)?)
    }
}

impl<B: TrainingBackend> Experts<B> {
    /// The forward pass for training.
    pub(super) fn forward_with_tape(&self, backend: &B, x: &B::Rows) -> Result<(B::Rows, ExpertsTape<B>)> {
        let routing = B::Routing::new(backend, &self.router, x, self.config)?;
        let gate_up = routing.apply(backend, &self.gate_up_proj, &routing.spread(backend, x)?)?;
        let outputs = routing.apply(backend, &self.down_proj, &backend.gate(&gate_up)?)?;
        Ok((routing.mix(backend, &outputs)?, ExpertsTape { routing, gate_up, outputs }))
    }

    /// Takes the gradient of the block's output, and returns the gradient of its input.
    pub(super) fn backward(&self, backend: &B, tape: &ExpertsTape<B>, gradient: &B::Rows) -> Result<B::Rows> {
        let ExpertsTape { routing, gate_up, outputs } = tape;
        // An expert's output is scaled by its routing weight. That factor is applied last, which gives the same result.
        let gradient = routing.spread(backend, gradient)?;
        let grad_gated = routing.apply_backward(backend, &self.down_proj, &gradient)?;
        let grad_gate_up = backend.gate_backward(&grad_gated, gate_up)?;
        let through_experts =
            routing.mix(backend, &routing.apply_backward(backend, &self.gate_up_proj, &grad_gate_up)?)?;

        let grad_logits = routing.logits_backward(backend, &gradient, outputs)?;
        backend.add(through_experts, &backend.matmul_backward(&grad_logits, &self.router.weight)?)
    }
}
