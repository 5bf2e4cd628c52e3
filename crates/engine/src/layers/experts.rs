//! A mixture of experts: a router sends each token through a few of many small gated MLPs, and their outputs are mixed.
//!
//! A pass's tokens are grouped by expert, so that each expert's weights are read once. Adapters do not change the
//! experts or the router, but gradients flow through both.

use super::{loader::Loader, routing::Routing};
use crate::{
    backends::{Affine, Backend, MatrixRole, TrainingBackend, WeightStore},
    config::ExpertsConfig,
    weights::WeightSource,
};
use candle_core::{Result, Tensor};

pub struct Experts<B: WeightStore> {
    config: ExpertsConfig,
    router: Affine<B>,
    /// This field and the next have one entry for each expert.
    gate_up_proj: Vec<Affine<B>>,
    down_proj: Vec<Affine<B>>,
}

/// The activations that the backward pass needs. Both matrices have one row for each of the routing's assignments.
pub struct ExpertsTape<B: Backend> {
    routing: Routing,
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
        let mut each = |names: &[&str], outputs: usize, inputs: usize| -> domain::Result<Vec<_>> {
            let load = |expert| {
                let parts = names.iter().map(|name| (format!("mlp.experts.{expert}.{name}"), outputs));
                loader.affine(layer, &Vec::from_iter(parts), inputs, has_bias, MatrixRole::Hidden)
            };
            (0..count).map(load).collect()
        };
        Ok(Self {
            config,
            gate_up_proj: each(&["gate_proj", "up_proj"], intermediate, hidden)?,
            down_proj: each(&["down_proj"], hidden, intermediate)?,
            router: loader.affine(layer, &[("mlp.gate".into(), count)], hidden, has_bias, MatrixRole::Logits)?,
        })
    }
}

impl<B: Backend> Experts<B> {
    /// `x` and the result are [token, hidden].
    pub(super) fn forward(&self, backend: &B, x: &B::Rows) -> Result<(B::Rows, ExpertsTape<B>)> {
        let logits = backend.tensor(&self.router.apply(backend, x)?)?.to_vec2()?;
        let routing = Routing::new(&logits, self.config);
        let assigned = backend.select(x, &routing.tokens)?; // [assignment, hidden]
        let gate_up = backend.apply_groups(&assigned, &routing.groups(&self.gate_up_proj))?;
        let outputs = backend.apply_groups(&backend.gate(&gate_up)?, &routing.groups(&self.down_proj))?;
        Ok((backend.mix(&outputs, &routing.picks, self.config.active)?, ExpertsTape { routing, gate_up, outputs }))
    }
}

impl<B: TrainingBackend> Experts<B> {
    /// Takes the gradient of the block's output, and returns the gradient of its input.
    pub(super) fn backward(&self, backend: &B, tape: &ExpertsTape<B>, gradient: &B::Rows) -> Result<B::Rows> {
        let ExpertsTape { routing, gate_up, outputs } = tape;
        let through = |experts: &[Affine<B>], gradient: &B::Rows| {
            backend.map_groups(gradient, &routing.groups(experts), |expert, gradient| {
                backend.matmul_backward(gradient, &expert.weight)
            })
        };
        // An expert's output is scaled by its routing weight. That factor is applied last, which gives the same result.
        let assigned = backend.select(gradient, &routing.tokens)?;
        let grad_gate_up = backend.gate_backward(&through(&self.down_proj, &assigned)?, gate_up)?;
        let grad_assigned = through(&self.gate_up_proj, &grad_gate_up)?;
        let through_experts = backend.mix(&grad_assigned, &routing.picks, self.config.active)?;

        let grad_weights = (backend.tensor(&assigned)? * backend.tensor(outputs)?)?.sum(1)?.to_vec1()?;
        let grad_logits = backend.rows(&Tensor::new(routing.backward(&grad_weights), backend.device())?)?;
        backend.add(through_experts, &backend.matmul_backward(&grad_logits, &self.router.weight)?)
    }
}
