//! A LoRA adapter. For some of the model's weight matrices it has two thin factors, A and B, whose scaled product is
//! added to that matrix.

use crate::{
    backends::{Backend, LowRank, MatrixRole},
    config::Config,
    layers::{LinearId, Module, modules},
};
use candle_core::{Device, Result, Tensor};
use domain::{model::overlay::Lora, seed::SeededRng};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Adapter {
    /// Sorted by layer, and then in the order of [`modules`].
    pub pairs: Vec<Pair>,
    /// Multiplies each product B × A. It is usually `lora_alpha` / rank.
    pub scale: f64,
}

/// The LoRA factors of one module in one layer.
#[derive(Clone)]
pub struct Pair {
    pub layer: usize,
    pub module: Module,
    /// The factors A, [rank, input], and B, [output, rank], in f32.
    pub factors: [Tensor; 2],
}

/// A whole adapter on the device.
pub type LowRanks<B> = BTreeMap<LinearId, LowRank<B>>;

impl Adapter {
    /// Initialises an adapter as PEFT does: A is uniform within ±1 / √inputs, and B is zero, so the new adapter changes
    /// nothing.
    pub fn new(config: &Config, lora: &Lora, seed: u64) -> Result<Self> {
        let is_chosen = |module: &Module| {
            let names: &[&str] = match module.name.rsplit('.').next().unwrap_or_default() {
                "qkv_proj" => &["q_proj", "k_proj", "v_proj"],
                "gate_up_proj" => &["gate_proj", "up_proj"],
                name => &[name],
            };
            lora.projections.iter().any(|chosen| names.contains(&chosen.as_str()))
        };
        let mut pairs = Vec::new();
        for layer in 0..config.layers.len() {
            for module in modules(config, layer).into_iter().filter(is_chosen) {
                let (mut rng, bound) =
                    (SeededRng::new(&("lora", seed, layer, module.name)), (module.inputs as f64).powf(-0.5));
                let values = (0..lora.rank * module.inputs).map(|_| ((2.0 * rng.unit() - 1.0) * bound) as f32);
                let a = Tensor::from_vec(values.collect(), (lora.rank, module.inputs), &Device::Cpu)?;
                let b = Tensor::zeros((module.outputs, lora.rank), a.dtype(), &Device::Cpu)?;
                pairs.push(Pair { layer, module, factors: [a, b] });
            }
        }
        Ok(Self { pairs, scale: lora.lora_alpha / lora.rank as f64 })
    }

    pub fn factors(&self) -> impl Iterator<Item = &Tensor> {
        self.pairs.iter().flat_map(|pair| &pair.factors)
    }

    pub fn factors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        self.pairs.iter_mut().flat_map(|pair| &mut pair.factors)
    }

    /// Groups the pairs by the linear layer that they adapt.
    pub fn stacks(&self) -> impl Iterator<Item = (LinearId, &[Pair])> {
        let id = |pair: &Pair| (pair.layer, pair.module.proj);
        self.pairs.chunk_by(move |a, b| id(a) == id(b)).map(move |stack| (id(&stack[0]), stack))
    }

    /// Stacks the factors of each linear layer and copies them to the backend.
    pub fn to_backend<B: Backend>(&self, backend: &B) -> Result<LowRanks<B>> {
        let stacked = |(id, stack): (LinearId, &[Pair])| {
            let block = |Pair { module, factors: [_, b], .. }: &Pair| {
                (b * self.scale)?.pad_with_zeros(
                    0,
                    module.first,
                    module.stacked_outputs - module.first - module.outputs,
                )
            };
            let down = Tensor::cat(&Vec::from_iter(stack.iter().map(|pair| &pair.factors[0])), 0)?;
            let up = Tensor::cat(&stack.iter().map(block).collect::<Result<Vec<_>>>()?, 1)?;
            Ok((
                id,
                LowRank {
                    down: backend.matrix(&down, MatrixRole::Hidden)?,
                    up: backend.matrix(&up, MatrixRole::Hidden)?,
                },
            ))
        };
        self.stacks().map(stacked).collect()
    }
}
