//! The devices that a model can run on. The layers are written once against [`Backend`], in `inference`, and
//! [`TrainingBackend`], in `training`. Three backends implement both traits: `cpu` and `cuda` with this crate's
//! kernels, and `candle` with candle's operations, for Metal. `device` chooses among them. Each backend also
//! names its [`Routing`] of tokens to experts.

mod adam;
mod candle;
mod cpu;
mod cuda;
mod device;
mod host_routing;
mod inference;
pub mod qk_norm;
mod training;

pub use adam::Adam;
pub use candle::{
    SCRATCH_BYTES as CANDLE_SCRATCH_BYTES,
    training_attention::{AttentionRow, each_attention_row},
};
pub use cuda::{CudaBackend, KernelCheck};
pub use device::{AnyBackend, Device, GpuReservation};
pub use inference::{Affine, AffineSource, Backend, HeadNorms, LowRank, MatrixRole, Product, Routing, WeightStore};
pub use training::{AttentionContext, ExampleSpan, RoutingBackward, TrainingBackend, query_block};
#[cfg(test)]
pub use {candle::CandleBackend, cpu::CpuBackend};
