//! The operations that a mixture of experts needs from a device. `host_routing` implements them for the CPU and candle
//! backends, and `cuda::experts` for CUDA.

use super::{Affine, Backend};
use crate::config::ExpertsConfig;
use candle_core::Result;

/// The experts that each token of a pass goes through. A pick is one token going through one expert. Some matrices here
/// have a row for each pick, in an order that only the routing knows.
pub trait Routing<B: Backend>: Sized {
    /// Chooses the experts for `x`, which is [token, hidden].
    fn new(backend: &B, router: &Affine<B>, x: &B::Rows, config: ExpertsConfig) -> Result<Self>;
    /// Copies each token's row of `x` to each of its picks.
    fn spread(&self, backend: &B, x: &B::Rows) -> Result<B::Rows>;
    /// Applies each pick's expert to its row of `x`.
    fn apply(&self, backend: &B, experts: &B::Experts, x: &B::Rows) -> Result<B::Rows>;
    /// Takes a row for each token through its experts' `gate_up` projections and the gate, which gives a row for each
    /// pick.
    fn gate(&self, backend: &B, gate_up: &B::Experts, x: &B::Rows) -> Result<B::Rows> {
        backend.gate(&self.apply(backend, gate_up, &self.spread(backend, x)?)?)
    }
    /// Sums the rows of each token's picks, with the router's weights.
    fn mix(&self, backend: &B, x: &B::Rows) -> Result<B::Rows>;
}
