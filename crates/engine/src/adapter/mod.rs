//! A LoRA adapter: for some of the model's matrices, two thin ones whose scaled product is added to it.

mod peft;

pub use peft::{ADAPTER_FILES, Base, adapter_digest, adopt};

use crate::{
    backend::{Backend, Purpose},
    config::Config,
    decoder::{Module, Proj, modules},
};
use candle_core::{Device, Result, Tensor};
use domain::{model::overlay::Lora, seed::SeededRng};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Adapter {
    /// In order of layer and module.
    pub pairs: Vec<Pair>,
    pub scale: f64,
}

#[derive(Clone)]
pub struct Pair {
    pub layer: usize,
    pub module: Module,
    /// A [rank, input] and B [output, rank], in f32.
    pub factors: [Tensor; 2],
}

/// The pairs of one product, stacked as its modules are. `up` is zero off their blocks, and holds the scale.
pub struct LowRank<B: Backend> {
    pub down: B::Matrix,
    pub up: B::Matrix,
}

pub type LowRanks<B> = BTreeMap<(usize, Proj), LowRank<B>>;

impl<B: Backend> LowRank<B> {
    pub fn apply(&self, on: &B, x: &B::Rows) -> Result<B::Rows> {
        on.product(&on.product(x, &self.down)?, &self.up)
    }
}

impl Adapter {
    /// As PEFT begins one: A is uniform within 1 / √inputs, and B is zero, so that it changes nothing.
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
            for module in modules(config).into_iter().filter(is_chosen) {
                let (mut stream, bound) =
                    (SeededRng::new(&("lora", seed, layer, module.name)), (module.inputs as f64).powf(-0.5));
                let values = (0..lora.rank * module.inputs).map(|_| ((2.0 * stream.unit() - 1.0) * bound) as f32);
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

    /// The pairs of each product.
    pub fn stacks(&self) -> impl Iterator<Item = ((usize, Proj), &[Pair])> {
        let place = |pair: &Pair| (pair.layer, pair.module.proj);
        self.pairs.chunk_by(move |a, b| place(a) == place(b)).map(move |stack| (place(&stack[0]), stack))
    }

    pub fn on<B: Backend>(&self, on: &B) -> Result<LowRanks<B>> {
        let modules = modules(on.config());
        let stacked = |(place, stack): ((usize, Proj), &[Pair])| {
            let all: usize = modules.iter().filter(|module| module.proj == place.1).map(|module| module.outputs).sum();
            let block = |Pair { module, factors: [_, b], .. }: &Pair| {
                (b * self.scale)?.pad_with_zeros(0, module.first, all - module.first - module.outputs)
            };
            let down = Tensor::cat(&Vec::from_iter(stack.iter().map(|pair| &pair.factors[0])), 0)?;
            let up = Tensor::cat(&stack.iter().map(block).collect::<Result<Vec<_>>>()?, 1)?;
            Ok((place, LowRank { down: on.matrix(&down, Purpose::Hidden)?, up: on.matrix(&up, Purpose::Hidden)? }))
        };
        self.stacks().map(stacked).collect()
    }
}
