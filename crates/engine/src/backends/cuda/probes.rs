//! Small computations on seeded inputs that together use every kernel. Any backend can run them, so `check` can compare
//! two backends.

#![expect(clippy::single_range_in_vec_init, reason = "a sequence's slots are a list of ranges")]

use super::FastKernel;
use crate::{
    backends::{Adam, AttentionContext, ExampleSpan, HeadNorms, MatrixRole, TrainingBackend},
    config::QkNorm,
    sampling::{Draw, LogitsQuery, Reading, VOCAB_BLOCK, Wanted},
    scheduler::{Batch, Segment, Slot},
};
use candle_core::{DType, Device, Result, Tensor};
use domain::seed::SeededRng;
use std::ops::Range;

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
    pub const ALL: [Self; 11] = [
        Self::Copies,
        Self::Products,
        Self::Logits,
        Self::Of(FastKernel::AddNorm),
        Self::Of(FastKernel::Gate),
        Self::Of(FastKernel::RotateAndStore),
        Self::Of(FastKernel::Attend),
        Self::Of(FastKernel::Summarise),
        Self::Of(FastKernel::ReadLogits),
        Self::Gradients,
        Self::TrainingAttention,
    ];

    /// The number of cache slots that the probes need. It is a prime, so that `segment`, which multiplies by 37 modulo
    /// this number, gives each token a different slot.
    pub const SLOTS: usize = 509;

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
                runner.attend(vec![vec![segment(&[0..9], 9, false), segment(&[9..20], 11, true)]])
            }
            Self::Of(FastKernel::Attend) => runner.attend(ragged_passes()),
            Self::Of(FastKernel::Summarise) => runner.summarise(),
            Self::Of(FastKernel::ReadLogits) => runner.read_logits(),
            Self::Gradients => runner.gradients(),
            Self::TrainingAttention => runner.training_attention(),
        }
    }
}

/// A sequence whose tokens are identified by `numbers`, and whose last `new` tokens are to be computed. Each number
/// maps to its own slot, scattered over the cache.
fn segment(numbers: &[Range<usize>], new: usize, is_long: bool) -> Segment {
    let slots = numbers.iter().cloned().flatten().map(|number| (number * 37 % Probe::SLOTS) as Slot).collect();
    Segment { slots, new, is_long }
}

/// Three passes for the attention probe. The first computes prompts. The second decodes, and adds a short continuation,
/// after prefixes that are shared at two depths. The third has a single sequence, in slots that have been used before.
fn ragged_passes() -> Vec<Vec<Segment>> {
    let prompts = vec![segment(&[0..290], 290, false), segment(&[290..293], 3, false)];
    let mut branches = Vec::from_iter((300..318).map(|number| segment(&[0..290, number..number + 1], 1, false)));
    branches.extend([segment(&[0..141, 320..325], 5, false), segment(&[290..294], 1, false)]);
    vec![prompts, branches, vec![segment(&[0..290, 300..301, 291..292], 1, false)]]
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

    fn matrix(&mut self, outputs: usize, inputs: usize, size: f64) -> Result<B::Matrix> {
        let values = self.tensor(outputs, inputs, size)?.to_dtype(self.dtype)?;
        self.backend.matrix(&values, MatrixRole::Hidden)
    }

    fn norm_weight(&mut self, width: usize) -> Result<B::Vector> {
        let values = self.values(width, 1.2, 0.6);
        self.backend.vector(values)
    }

    fn head_norms(&mut self) -> Result<Option<HeadNorms<B::Vector>>> {
        let (width, has_norms) =
            (self.backend.config().heads.width, self.backend.config().layers[0].attention.qk_norm == QkNorm::EachHead);
        has_norms.then(|| Ok(HeadNorms { query: self.norm_weight(width)?, key: self.norm_weight(width)? })).transpose()
    }

    fn read(&self, all: &[&B::Rows]) -> Results {
        all.iter().map(|rows| self.backend.tensor(rows)?.flatten_all()?.to_vec1()).collect()
    }

    fn copies(&mut self) -> Results {
        let hidden = self.backend.config().hidden;
        let (matrix, bias) = (self.matrix(7, hidden, 1.0)?, self.norm_weight(hidden)?);
        let (x, update, backend) = (self.rows(4, hidden, 1.0)?, self.rows(4, hidden, 1.0)?, &*self.backend);
        let sum = backend.add_bias(backend.add(x, &backend.scaled(&update, -2.0)?)?, &bias)?;
        self.read(&[
            &backend.embed(&[6, 0, 3, 6], &matrix)?,
            &backend.add_at(sum, &[3, 1], &backend.select(&update, &[2, 2])?)?,
        ])
    }

    fn products(&mut self) -> Results {
        let hidden = self.backend.config().hidden;
        let (matrix, changed) = (self.matrix(40, hidden, 1.0)?, self.rows(40, hidden, 1.0)?);
        // This gradient would underflow in f16 unless the backend rescales it.
        let (x, gradient, backend) = (self.rows(5, hidden, 1.0)?, self.rows(5, 40, 1e-9)?, &*self.backend);
        let (forward, back) = (backend.matmul(&x, &matrix)?, backend.matmul_backward(&gradient, &matrix)?);
        self.read(&[
            &forward,
            &back,
            &backend.matmul(&x, &backend.matrix_from_f32(&changed, &matrix)?)?,
            &backend.outer_product(&forward, &x)?,
        ])
    }

    fn logits(&mut self) -> Results {
        let (hidden, prompt) = (self.backend.config().hidden, segment(&[3..6], 3, false));
        let (head, states) =
            (self.matrix(VOCAB_BLOCK + 9, hidden, 100.0 / (hidden as f64).sqrt())?, self.rows(3, hidden, 1.0)?);
        let slots = [prompt.slots[2], prompt.slots[0]];
        let pass = self.backend.plan(Batch { tokens: vec![0; 3], segments: vec![prompt], ..Batch::default() })?;
        self.backend.store_states(&states, &pass)?;
        Ok(vec![self.backend.fetch(&self.backend.logits(&slots, &head)?, &[(1, 1), (0, 0), (1, 0)])?])
    }

    fn add_norm(&mut self) -> Results {
        let hidden = self.backend.config().hidden;
        let (first, second) = (self.norm_weight(hidden)?, self.norm_weight(hidden)?);
        let (x, update, backend) = (self.rows(3, hidden, 2.0)?, self.rows(3, hidden, 5.0)?, &*self.backend);
        let alone = backend.norm(&x, &first)?;
        let (x, added) = backend.add_norm(x, &update, None, &first)?;
        let (x, both) = backend.add_norm(x, &update, Some(&second), &first)?;
        self.read(&[&alone, &added, &both, &x])
    }

    fn gate(&mut self) -> Results {
        let x = self.rows(3, 2 * self.backend.config().intermediate, 3.0)?;
        self.read(&[&self.backend.gate(&x)?])
    }

    /// The inputs are scaled so that the attention scores spread widely, which makes one wrong key show among hundreds.
    fn attend(&mut self, passes: Vec<Vec<Segment>>) -> Results {
        let (config, norms, mut results) = (self.backend.config().clone(), self.head_norms()?, Vec::new());
        let size = (6.0 / f64::from(config.scores.scale) / (config.heads.width as f64).sqrt()).sqrt();
        for segments in passes {
            let tokens = segments.iter().map(|segment| segment.new).sum();
            let pass = self.backend.plan(Batch { tokens: vec![0; tokens], segments, ..Batch::default() })?;
            for layer in 0..config.layers.len() {
                let projected = self.rows(tokens, config.heads.projected(), size)?;
                let heads = self.backend.attend(layer, projected, norms.as_ref(), None, &pass)?;
                results.extend(self.read(&[&heads])?);
            }
        }
        Ok(results)
    }

    fn summarise(&mut self) -> Results {
        let logits = self.rows(2, self.backend.config().vocabulary, 8.0)?;
        let summary = self.backend.summarise(&logits, &[1.0, 0.6])?;
        Ok(vec![summary.peaks, summary.sums])
    }

    /// The logits fall steeply with a token's rank, so that rounding cannot change a sample. Tokens share a logit in
    /// pairs, which tests how ties are broken.
    fn read_logits(&mut self) -> Results {
        let vocabulary = self.backend.config().vocabulary;
        let logit = |token: usize| 5.0 - 0.25 * ((token * 7919 + 100) % vocabulary / 2) as f32;
        let logits = Tensor::from_iter((0..2 * vocabulary).map(logit), &Device::Cpu)?.reshape((2, vocabulary))?;
        let settings = [(None, 1.0), (None, 0.8), (Some(5), 1.0), (Some(9), 0.7)];
        let samples =
            settings.repeat(3).into_iter().map(|(top_k, top_p)| Draw { top_k, top_p, uniform: self.rng.unit() });
        let mut queries = Vec::from_iter(samples.map(|draw| LogitsQuery { position: 1, wanted: Wanted::Sample(draw) }));
        let likely = (0..vocabulary).find(|&token| logit(token) > 4.0).unwrap_or(0) as u32;
        queries.extend([Wanted::TopToken, Wanted::LogProb(likely)].map(|wanted| LogitsQuery { position: 0, wanted }));
        let readings = self.backend.read_logits(&self.backend.rows(&logits)?, &[1.0, 0.6], &queries)?;
        // The check allows a relative error, which could hide a token id that is slightly off. So each bit of the id is
        // returned as 0 or 1, and a wrong token differs by 1 in at least one value.
        let values = |reading| match reading {
            Reading::Token(token) => Vec::from_iter((0..24).map(|bit| (token >> bit & 1) as f32)),
            Reading::LogProb(log_prob) => vec![log_prob as f32],
        };
        Ok(vec![readings.into_iter().flatten().flat_map(values).collect()])
    }

    fn gradients(&mut self) -> Results {
        let (hidden, intermediate) = (self.backend.config().hidden, self.backend.config().intermediate);
        let (x, gradient, weight) = (self.rows(3, hidden, 2.0)?, self.rows(3, hidden, 1.0)?, self.norm_weight(hidden)?);
        let (gate_up, grad_gated) = (self.rows(3, 2 * intermediate, 3.0)?, self.rows(3, intermediate, 1.0)?);
        let (logits, original, backend) = (self.rows(2, 1500, 20.0)?, self.rows(2, 1500, 20.0)?, &*self.backend);
        let (nll, grad_nll) = backend.cross_entropy(backend.scaled(&logits, 1.0)?, &[1499, 7])?;
        let (divergence, grad_divergence) = backend.kl_divergence(logits, &original, 0.5)?;
        let (mut weights, mut moments) =
            (backend.scaled(&x, 1.0)?, [backend.zeros(3, hidden)?, backend.zeros(3, hidden)?]);
        for (step, gradient) in [(1, &gradient), (2, &x)] {
            backend.adam_step(Adam { step, rate: 1.0, weight_decay: 0.3 }, &mut weights, &mut moments, gradient)?;
        }
        let (grad_norm, grad_gate) =
            (backend.norm_backward(&gradient, &x, &weight)?, backend.gate_backward(&grad_gated, &gate_up)?);
        let mut results = self.read(&[&grad_norm, &grad_gate, &grad_nll, &grad_divergence, &weights])?;
        results.push(vec![nll as f32, divergence as f32]);
        Ok(results)
    }

    /// Attends over two examples, the second of which shares its first five tokens with the first.
    fn training_attention(&mut self) -> Results {
        let (heads, norms, mut results) = (self.backend.config().heads, self.head_norms()?, Vec::new());
        let spans = [ExampleSpan::new(&*self.backend, 0, 0..12)?, ExampleSpan::new(&*self.backend, 5, 12..20)?];
        for index in 0..self.backend.config().layers.len() {
            let (projected, gradient) =
                (self.rows(20, heads.projected(), 2.0)?, self.rows(20, heads.query * heads.width, 1.0)?);
            let layer = || AttentionContext { index, norms: norms.as_ref(), sinks: None, spans: &spans };
            let attended = self.backend.attend_examples(layer(), &projected)?;
            results.extend(self.read(&[
                &attended,
                &self.backend.attend_examples_backward(layer(), &projected, &attended, &gradient)?,
            ])?);
        }
        Ok(results)
    }
}
