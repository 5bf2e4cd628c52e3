//! Small computations on seeded values that between them use every kernel. Any backend can run them.

#![expect(clippy::single_range_in_vec_init, reason = "a sequence's slots are a list of ranges")]

use super::Fast;
use crate::{
    backend::{BLOCK, HeadNorms, Purpose},
    scheduler::{Batch, Run},
    train::{Adam, Attending, Learner, Part},
    tree::Slot,
};
use candle_core::{DType, Device, Result, Tensor};
use domain::seed::SeededRng;
use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Probe {
    Of(Fast),
    Copies,
    Products,
    Logits,
    Gradients,
    TrainingAttention,
}

/// A backend, and a source of inputs that is the same for every backend.
struct Bench<'a, B> {
    on: &'a mut B,
    /// The type of its matrices.
    dtype: DType,
    stream: SeededRng,
}

type Results = Result<Vec<Vec<f32>>>;

impl Probe {
    pub const ALL: [Self; 10] = [
        Self::Copies,
        Self::Products,
        Self::Logits,
        Self::Of(Fast::AddNorm),
        Self::Of(Fast::Gate),
        Self::Of(Fast::RotateAndStore),
        Self::Of(Fast::Attend),
        Self::Of(Fast::Summarise),
        Self::Gradients,
        Self::TrainingAttention,
    ];

    /// The cache that they need. It is a prime, so that multiples scatter over it.
    pub const SLOTS: usize = 509;

    /// That of its plain kernels.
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

    pub fn run<B: Learner>(self, on: &mut B, dtype: DType) -> Results {
        let mut bench = Bench { on, dtype, stream: SeededRng::new(&self.name()) };
        match self {
            Self::Copies => bench.copies(),
            Self::Products => bench.products(),
            Self::Logits => bench.logits(),
            Self::Of(Fast::AddNorm) => bench.add_norm(),
            Self::Of(Fast::Gate) => bench.gate(),
            Self::Of(Fast::RotateAndStore) => bench.attend(vec![vec![run(&[0..9], 9, false), run(&[9..20], 11, true)]]),
            Self::Of(Fast::Attend) => bench.attend(ragged_passes()),
            Self::Of(Fast::Summarise) => bench.summarise(),
            Self::Gradients => bench.gradients(),
            Self::TrainingAttention => bench.training_attention(),
        }
    }
}

/// Its tokens have these numbers, and each number has a slot of its own somewhere in the cache.
fn run(numbers: &[Range<usize>], new: usize, is_long: bool) -> Run {
    let slots = numbers.iter().cloned().flatten().map(|number| (number * 37 % Probe::SLOTS) as Slot).collect();
    Run { slots, new, is_long }
}

/// Prompts; then decoding and a short continuation after prefixes that are shared at two depths; then one row alone,
/// in slots that have been used before.
fn ragged_passes() -> Vec<Vec<Run>> {
    let prompts = vec![run(&[0..290], 290, false), run(&[290..293], 3, false)];
    let mut branches = Vec::from_iter((300..318).map(|own| run(&[0..290, own..own + 1], 1, false)));
    branches.extend([run(&[0..141, 320..325], 5, false), run(&[290..294], 1, false)]);
    vec![prompts, branches, vec![run(&[0..290, 300..301, 291..292], 1, false)]]
}

impl<B: Learner> Bench<'_, B> {
    /// Uniform within `size` of `centre`.
    fn values(&mut self, count: usize, centre: f64, size: f64) -> Vec<f32> {
        (0..count).map(|_| (centre + size * (2.0 * self.stream.unit() - 1.0)) as f32).collect()
    }

    fn tensor(&mut self, count: usize, width: usize, size: f64) -> Result<Tensor> {
        Tensor::from_vec(self.values(count * width, 0.0, size), (count, width), &Device::Cpu)
    }

    fn rows(&mut self, count: usize, width: usize, size: f64) -> Result<B::Rows> {
        self.tensor(count, width, size).and_then(|values| self.on.rows(&values))
    }

    fn matrix(&mut self, outputs: usize, inputs: usize, size: f64) -> Result<B::Matrix> {
        let values = self.tensor(outputs, inputs, size)?.to_dtype(self.dtype)?;
        self.on.matrix(&values, Purpose::Hidden)
    }

    fn norm_weight(&mut self, width: usize) -> Result<B::Vector> {
        let values = self.values(width, 1.2, 0.6);
        self.on.vector(values)
    }

    fn head_norms(&mut self) -> Result<Option<HeadNorms<B::Vector>>> {
        let (width, has_norms) = (self.on.config().heads.width, self.on.config().parts.head_norms);
        has_norms.then(|| Ok(HeadNorms { query: self.norm_weight(width)?, key: self.norm_weight(width)? })).transpose()
    }

    fn read(&self, all: &[&B::Rows]) -> Results {
        all.iter().map(|rows| self.on.tensor(rows)?.flatten_all()?.to_vec1()).collect()
    }

    fn copies(&mut self) -> Results {
        let hidden = self.on.config().hidden;
        let (matrix, bias) = (self.matrix(7, hidden, 1.0)?, self.norm_weight(hidden)?);
        let (x, update, on) = (self.rows(4, hidden, 1.0)?, self.rows(4, hidden, 1.0)?, &*self.on);
        let sum = on.add_bias(on.add(x, &on.scaled(&update, -2.0)?)?, &bias)?;
        self.read(&[&on.embed(&[6, 0, 3, 6], &matrix)?, &on.add_at(sum, &[3, 1], &on.select(&update, &[2, 2])?)?])
    }

    fn products(&mut self) -> Results {
        let hidden = self.on.config().hidden;
        let (matrix, changed) = (self.matrix(40, hidden, 1.0)?, self.rows(40, hidden, 1.0)?);
        // The gradient is too small for f16.
        let (x, gradient, on) = (self.rows(5, hidden, 1.0)?, self.rows(5, 40, 1e-9)?, &*self.on);
        let (forward, back) = (on.product(&x, &matrix)?, on.product_back(&gradient, &matrix)?);
        self.read(&[&forward, &back, &on.product(&x, &on.holding(&changed, &matrix)?)?, &on.outer(&forward, &x)?])
    }

    fn logits(&mut self) -> Results {
        let (hidden, own) = (self.on.config().hidden, run(&[3..6], 3, false));
        let (head, states) =
            (self.matrix(BLOCK + 9, hidden, 100.0 / (hidden as f64).sqrt())?, self.rows(3, hidden, 1.0)?);
        let slots = [own.slots[2], own.slots[0]];
        let pass = self.on.plan(Batch { tokens: vec![0; 3], runs: vec![own], ..Batch::default() })?;
        self.on.keep_states(&states, &pass)?;
        Ok(vec![self.on.fetch(&self.on.logits(&slots, &head)?, &[(1, 1), (0, 0), (1, 0)])?])
    }

    fn add_norm(&mut self) -> Results {
        let hidden = self.on.config().hidden;
        let (first, second) = (self.norm_weight(hidden)?, self.norm_weight(hidden)?);
        let (x, update, on) = (self.rows(3, hidden, 2.0)?, self.rows(3, hidden, 5.0)?, &*self.on);
        let alone = on.norm(&x, &first)?;
        let (x, added) = on.add_norm(x, &update, None, &first)?;
        let (x, both) = on.add_norm(x, &update, Some(&second), &first)?;
        self.read(&[&alone, &added, &both, &x])
    }

    fn gate(&mut self) -> Results {
        let x = self.rows(3, 2 * self.on.config().intermediate, 3.0)?;
        self.read(&[&self.on.gate(&x)?])
    }

    /// The scores spread widely enough that one wrong key shows among hundreds.
    fn attend(&mut self, passes: Vec<Vec<Run>>) -> Results {
        let (config, norms, mut results) = (self.on.config().clone(), self.head_norms()?, Vec::new());
        let size = (6.0 / f64::from(config.scores.scale) / (config.heads.width as f64).sqrt()).sqrt();
        for runs in passes {
            let tokens = runs.iter().map(|run| run.new).sum();
            let pass = self.on.plan(Batch { tokens: vec![0; tokens], runs, ..Batch::default() })?;
            for layer in 0..config.layers.len() {
                let projected = self.rows(tokens, config.heads.projected(), size)?;
                let heads = self.on.attend(layer, projected, norms.as_ref(), &pass)?;
                results.extend(self.read(&[&heads])?);
            }
        }
        Ok(results)
    }

    fn summarise(&mut self) -> Results {
        let logits = self.rows(2, self.on.config().vocabulary, 8.0)?;
        let summary = self.on.summarise(&logits, &[1.0, 0.6])?;
        Ok(vec![summary.peaks, summary.sums])
    }

    fn gradients(&mut self) -> Results {
        let (hidden, intermediate) = (self.on.config().hidden, self.on.config().intermediate);
        let (x, gradient, weight) = (self.rows(3, hidden, 2.0)?, self.rows(3, hidden, 1.0)?, self.norm_weight(hidden)?);
        let (gate_up, of_gated) = (self.rows(3, 2 * intermediate, 3.0)?, self.rows(3, intermediate, 1.0)?);
        let (logits, original, on) = (self.rows(2, 1500, 20.0)?, self.rows(2, 1500, 20.0)?, &*self.on);
        let (surprise, of_surprise) = on.cross_entropy(on.scaled(&logits, 1.0)?, &[1499, 7])?;
        let (divergence, of_divergence) = on.divergence(logits, &original, 0.5)?;
        let (mut weights, mut moments) = (on.scaled(&x, 1.0)?, [on.zeros(3, hidden)?, on.zeros(3, hidden)?]);
        for (step, gradient) in [(1, &gradient), (2, &x)] {
            on.update(Adam { step, rate: 1.0, weight_decay: 0.3 }, &mut weights, &mut moments, gradient)?;
        }
        let (of_norm, of_gate) = (on.norm_back(&gradient, &x, &weight)?, on.gate_back(&of_gated, &gate_up)?);
        let mut results = self.read(&[&of_norm, &of_gate, &of_surprise, &of_divergence, &weights])?;
        results.push(vec![surprise as f32, divergence as f32]);
        Ok(results)
    }

    /// Two examples, of which the second begins with five of the first's tokens.
    fn training_attention(&mut self) -> Results {
        let (heads, norms, mut results) = (self.on.config().heads, self.head_norms()?, Vec::new());
        let parts = [Part::new(&*self.on, 0, 0..12)?, Part::new(&*self.on, 5, 12..20)?];
        for index in 0..self.on.config().layers.len() {
            let (projected, gradient) =
                (self.rows(20, heads.projected(), 2.0)?, self.rows(20, heads.query * heads.width, 1.0)?);
            let layer = || Attending { index, norms: norms.as_ref(), parts: &parts };
            let mixed = self.on.attend_parts(layer(), &projected)?;
            results.extend(self.read(&[&mixed, &self.on.attend_parts_back(layer(), &projected, &mixed, &gradient)?])?);
        }
        Ok(results)
    }
}
