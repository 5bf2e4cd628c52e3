//! The probe of a mixture of experts, forward and backward.

use super::{ProbeRunner, Results};
use crate::{
    backends::{Affine, AffineSource, MatrixRole, Routing, RoutingBackward, TrainingBackend},
    config::ExpertsConfig,
    weights::RandomMatrix,
};
use candle_core::{Result, Tensor};

impl<B: TrainingBackend> ProbeRunner<'_, B> {
    /// A real model's experts are too many and too large to make up. So one mixture has its number of experts, but tiny
    /// ones, and more tokens than a block has threads. The others have its hidden size, and three experts, of which at
    /// least one gets more than a tile of picks.
    pub fn experts(&mut self) -> Results {
        let (config, mut results) = (self.backend.config(), Vec::new());
        let Some(real) = config.layers.iter().find_map(|layer| layer.mlp.experts()) else { return Ok(results) };
        // The remainder is kept, because the kernel chooses how to load by it.
        let (hidden, intermediate) = (config.hidden, real.intermediate.min(128 + real.intermediate % 64));
        let few = ExpertsConfig { count: 3, active: 2, intermediate, ..real };
        results.extend(self.mixture(ExpertsConfig { intermediate: 4, ..real }, (1100, 8), false)?);
        results.extend(self.mixture(few, (100, hidden), false)?);
        if hidden.is_multiple_of(32) && intermediate.is_multiple_of(32) {
            results.extend(self.mixture(few, (20, hidden), true)?);
        }
        Ok(results)
    }

    /// Backends order the picks' rows differently, so only mixed results are returned.
    fn mixture(&mut self, config: ExpertsConfig, (tokens, hidden): (usize, usize), is_mxfp4: bool) -> Results {
        // The router's logits are exact, so that rounding cannot send a token to different experts on two backends.
        let router_scale = 1.0 / hidden.isqrt().next_power_of_two() as f64;
        let router = (self.in_quarters(config.count, hidden)? * router_scale)?.to_dtype(self.dtype)?;
        let bias = self.in_quarters(1, config.count)?.flatten_all()?.to_vec1()?;
        let router = AffineSource { weight: router, bias: config.has_bias.then_some(bias) };
        let router = Affine::load(&*self.backend, router, MatrixRole::Logits)?;
        let size = self.gate_input_size() / 1.5;
        let gate_up = self.expert_matrices(config, (2 * config.intermediate, hidden), size, is_mxfp4)?;
        let down = self.expert_matrices(config, (hidden, config.intermediate), 1.0 / size, is_mxfp4)?;
        // This gradient would underflow in f16 unless the backend rescales it.
        let (x, gradient) = (self.in_quarters(tokens, hidden)?, self.rows(tokens, hidden, 1e-9)?);

        let backend = &*self.backend;
        let x = backend.rows(&x)?;
        let routing = B::Routing::new(backend, &router, &x, config)?;
        let outputs = routing.apply(backend, &down, &routing.gate(backend, &gate_up, &x)?)?;
        let (ungated, gradient) =
            (routing.apply(backend, &gate_up, &routing.spread(backend, &x)?)?, routing.spread(backend, &gradient)?);
        self.read(&[
            &routing.mix(backend, &outputs)?,
            &routing.mix(backend, &ungated)?,
            &routing.mix(backend, &routing.apply_backward(backend, &down, &gradient)?)?,
            &routing.logits_backward(backend, &gradient, &outputs)?,
        ])
    }

    /// Random multiples of a quarter, from -2 to 2.
    fn in_quarters(&mut self, count: usize, width: usize) -> Result<Tensor> {
        self.tensor(count, width, 8.0)?.round()? / 4.0
    }

    /// Unless the matrices are in MXFP4, they make their inputs about `gain` times as large.
    fn expert_matrices(
        &mut self,
        config: ExpertsConfig,
        dims: (usize, usize),
        gain: f64,
        is_mxfp4: bool,
    ) -> Result<B::Experts> {
        let biases = Vec::from_iter((0..config.count).map(|_| config.has_bias.then(|| self.values(dims.0, 0.0, 1.0))));
        if is_mxfp4 {
            let source = |(expert, bias)| AffineSource { weight: RandomMatrix::mxfp4(format!("{expert}"), dims), bias };
            return self.backend.experts(biases.into_iter().enumerate().map(source).collect());
        }
        let size = gain / (dims.1 as f64).sqrt();
        let source = |bias| Ok(AffineSource { weight: self.tensor(dims.0, dims.1, size)?.to_dtype(self.dtype)?, bias });
        let sources = biases.into_iter().map(source).collect::<Result<_>>()?;
        self.backend.experts(sources)
    }
}
