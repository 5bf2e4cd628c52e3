//! Small computations on seeded inputs that together use every kernel. Any backend can run them, so `check` can compare
//! two backends.

#![expect(clippy::single_range_in_vec_init, reason = "a sequence's slots are a list of ranges")]

mod attention;
mod experts;
mod logits;
mod rows;

use super::FastKernel;
use crate::{
    backends::{MatrixRole, TrainingBackend},
    config::Config,
};
use attention::{ragged_passes, short_prompts};
use candle_core::{DType, Device, Result, Tensor};
use domain::seed::SeededRng;

#[derive(Clone, Copy)]
pub enum Probe {
    Of(FastKernel),
    Copies,
    Products,
    Logits,
    Gradients,
    TrainingAttention,
}

/// A backend under test, with a generator that gives every backend the same inputs.
struct ProbeRunner<'a, B> {
    backend: &'a mut B,
    /// The type of the weight matrices.
    dtype: DType,
    rng: SeededRng,
}

type Results = Result<Vec<Vec<f32>>>;

impl Probe {
    /// The probes for this model. Together they use every kernel that it can use.
    pub fn all_for(config: &Config) -> impl Iterator<Item = Self> {
        let fast =
            FastKernel::ALL.into_iter().filter(|&fast| fast != FastKernel::MultiplyExperts || config.has_experts());
        [Self::Copies, Self::Products, Self::Logits]
            .into_iter()
            .chain(fast.map(Self::Of))
            .chain([Self::Gradients, Self::TrainingAttention])
    }

    /// The number of cache slots that the probes need. It is a prime, so that `segment`, which multiplies by 37 modulo
    /// this number, gives each token a different slot.
    pub const SLOTS: usize = 509;

    /// The number of queries that training's attention takes at a time, so that a short example has several blocks.
    pub const QUERY_BLOCK: usize = 16;

    /// A sliding window that is shorter than the probe's sequences.
    pub fn max_window(self) -> usize {
        if matches!(self, Self::TrainingAttention) { 21 } else { 150 }
    }

    /// The name under which the probe's plain kernels are reported. It also seeds the probe's inputs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Of(kernel) => kernel.names()[1],
            Self::Copies => "copying rows",
            Self::Products => "multiplying",
            Self::Logits => "fetching logits",
            Self::Gradients => "taking gradients",
            Self::TrainingAttention => "training's attention",
        }
    }

    pub fn run<B: TrainingBackend>(self, backend: &mut B, dtype: DType) -> Results {
        let mut runner = ProbeRunner { backend, dtype, rng: SeededRng::new(&self.name()) };
        match self {
            Self::Copies => runner.copies(),
            Self::Products => runner.products(),
            Self::Logits => runner.logits(),
            Self::Of(FastKernel::AddNorm) => runner.add_norm(),
            Self::Of(FastKernel::Gate) => runner.gate(),
            Self::Of(FastKernel::RotateAndStore) => {
                Ok([runner.attend(vec![short_prompts()], false)?, runner.attend(vec![short_prompts()], true)?].concat())
            }
            Self::Of(FastKernel::MultiplyExperts) => runner.experts(),
            Self::Of(FastKernel::AdaptDown | FastKernel::AdaptUp) => runner.adapters(),
            Self::Of(FastKernel::Attend) => runner.attend(ragged_passes(), false),
            Self::Of(FastKernel::Summarise) => runner.summarise(),
            Self::Of(FastKernel::ReadLogits) => runner.read_logits(),
            Self::Gradients => runner.gradients(),
            Self::TrainingAttention => runner.training_attention(),
        }
    }
}

impl<B: TrainingBackend> ProbeRunner<'_, B> {
    /// Random values, uniform within `size` of `centre`.
    fn values(&mut self, count: usize, centre: f64, size: f64) -> Vec<f32> {
        (0..count).map(|_| (centre + size * (2.0 * self.rng.unit() - 1.0)) as f32).collect()
    }

    fn tensor(&mut self, count: usize, width: usize, size: f64) -> Result<Tensor> {
        Tensor::from_vec(self.values(count * width, 0.0, size), (count, width), &Device::Cpu)
    }

    fn rows(&mut self, count: usize, width: usize, size: f64) -> Result<B::Rows> {
        self.tensor(count, width, size).and_then(|values| self.backend.rows(&values))
    }

    fn matrix(&mut self, outputs: usize, inputs: usize, size: f64, role: MatrixRole) -> Result<B::Matrix> {
        let values = self.tensor(outputs, inputs, size)?.to_dtype(self.dtype)?;
        self.backend.matrix(&values, role)
    }

    fn norm_weight(&mut self, width: usize) -> Result<B::Vector> {
        let values = self.values(width, 1.2, 0.6);
        self.backend.vector(values)
    }

    /// Like `rows`, but in the type that the backend's products have.
    fn rounded_rows(&mut self, count: usize, width: usize, size: f64) -> Result<B::Rows> {
        // Uniform values have a root mean square of their size over √3.
        let weight = self.backend.vector(vec![(size / 3.0_f64.sqrt()) as f32; width])?;
        self.rows(count, width, 1.0).and_then(|rows| self.backend.norm(&rows, &weight))
    }

    /// The size for a gate's inputs, at which some are past any limit.
    fn gate_input_size(&self) -> f64 {
        self.backend.config().activation.limit().map_or(3.0, |limit| 1.5 * f64::from(limit))
    }

    fn read(&self, all: &[&B::Rows]) -> Results {
        all.iter().map(|rows| self.backend.tensor(rows)?.flatten_all()?.to_vec1()).collect()
    }
}
