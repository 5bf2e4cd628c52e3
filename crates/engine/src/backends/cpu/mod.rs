//! The CPU backend. It runs the kernels in `cpu_kernels` and `crate::kernels`, and keeps activations in f32.

mod training;
mod training_attention;

use crate::{
    backends::{
        Affine, AffineSource, Backend, HeadNorms, MatrixRole, Product, WeightStore,
        host_routing::{GroupedProducts, HostRouting, expert_layers},
        qk_norm,
    },
    config::{Angles, Config, Heads},
    kernels::pointwise,
    sampling::{BlockSummary, VOCAB_BLOCK},
    scheduler::{Batch, Slot},
    weights::MatrixSource,
};
use candle_core::{DType, Device, Result, Tensor};
use cpu_kernels::{AttentionPlan, KvCache, PackedMatrix, Panels, Rows, Storage, matmul_groups, pages};
use memmap2::MmapMut;
use rayon::prelude::*;

pub struct CpuBackend {
    config: Config,
    cache: KvCache,
    /// The final hidden states, [slot, hidden].
    states: MmapMut,
}

pub struct Pass {
    slots: Vec<Slot>,
    /// The rotary angles and the blocks of keys to read, for each kind of attention.
    views: Vec<(Angles, AttentionPlan)>,
}

impl CpuBackend {
    pub fn new(config: Config, slots: usize) -> Result<Self> {
        let cache = KvCache::new(config.layers.len(), config.heads, slots, config.cache_type)?;
        Ok(Self { cache, states: pages(slots * config.hidden * size_of::<f32>())?, config })
    }
}

impl WeightStore for CpuBackend {
    type Matrix = PackedMatrix;
    type Vector = Vec<f32>;
    type Experts = Vec<Affine<Self>>;

    fn config(&self) -> &Config {
        &self.config
    }

    fn matrix(&self, source: &dyn MatrixSource, _: MatrixRole) -> Result<PackedMatrix> {
        let parts = source.undecoded().into_iter().map(|part| Panels::pack(part.storage, part.dims, part.read));
        let parts: Vec<Panels> = parts.collect::<Result<_>>()?;
        Ok(PackedMatrix::stacked(if parts.is_empty() { vec![pack(source)?] } else { parts }))
    }

    fn experts(&self, sources: Vec<AffineSource<impl MatrixSource>>) -> Result<Self::Experts> {
        expert_layers(self, sources)
    }

    fn vector(&self, values: Vec<f32>) -> Result<Vec<f32>> {
        Ok(values)
    }
}

fn pack(source: &dyn MatrixSource) -> Result<Panels> {
    let storage = match source.dtype() {
        DType::BF16 => Storage::Bf16,
        DType::F16 => Storage::F16,
        _ => Storage::F32,
    };
    Panels::pack(storage, source.dims(), |rows| Ok(safetensors::View::data(&source.rows(rows)?).into_owned()))
}

impl Backend for CpuBackend {
    type Rows = Rows;
    type Pass = Pass;
    type Routing = HostRouting;

    fn device(&self) -> &Device {
        &Device::Cpu
    }

    fn tensor(&self, x: &Rows) -> Result<Tensor> {
        Tensor::from_slice(x, (x.count(), x.width()), &Device::Cpu)
    }

    fn rows(&self, x: &Tensor) -> Result<Rows> {
        let mut rows = Rows::for_overwrite(x.dim(0)?, x.dim(1)?);
        rows.copy_from_slice(&x.flatten_all()?.to_vec1()?);
        Ok(rows)
    }

    fn plan(&self, batch: Batch) -> Result<Pass> {
        let sequences =
            || batch.segments.iter().map(|segment| (&segment.slots[..], segment.new, segment.hidden.clone()));
        let views = self.config.attention_kinds.iter().map(|kind| {
            (kind.rope.angles(batch.positions()), AttentionPlan::new(sequences(), kind.window, self.config.heads))
        });
        Ok(Pass { slots: batch.slots(), views: views.collect() })
    }

    fn embed(&self, tokens: &[u32], matrix: &PackedMatrix) -> Result<Rows> {
        Ok(matrix.rows(tokens, self.config.embedding_scale))
    }

    fn matmul(&self, x: &Rows, matrix: &PackedMatrix) -> Result<Rows> {
        Ok(matrix.matmul(x))
    }

    fn add(&self, mut x: Rows, update: &Rows) -> Result<Rows> {
        pointwise::add(&mut x, |index| update.row(index));
        Ok(x)
    }

    fn add_bias(&self, mut x: Rows, bias: &Vec<f32>) -> Result<Rows> {
        pointwise::add(&mut x, |_| bias);
        Ok(x)
    }

    fn norm(&self, x: &Rows, weight: &Vec<f32>) -> Result<Rows> {
        Ok(pointwise::norm(x, weight, self.config.norm_eps))
    }

    fn scaled(&self, x: &Rows, factor: f64) -> Result<Rows> {
        self.mix(x, &Vec::from_iter((0..x.count() as u32).map(|row| (row, factor as f32))), 1)
    }

    fn select(&self, x: &Rows, indexes: &[u32]) -> Result<Rows> {
        let mut selected = Rows::for_overwrite(indexes.len(), x.width());
        pointwise::by_row(&mut selected, |index, row| row.copy_from_slice(x.row(indexes[index] as usize)));
        Ok(selected)
    }

    fn add_at(&self, mut x: Rows, indexes: &[u32], update: &Rows) -> Result<Rows> {
        let width = x.width();
        for (&index, update) in indexes.iter().zip(update.chunks_exact(width)) {
            x[index as usize * width..].iter_mut().zip(update).for_each(|(value, update)| *value += update);
        }
        Ok(x)
    }

    fn gate(&self, x: &Rows) -> Result<Rows> {
        Ok(pointwise::gate(x, self.config.activation))
    }

    fn attend(
        &mut self,
        layer: usize,
        projected: Product<Self>,
        norms: Option<&HeadNorms<Vec<f32>>>,
        sinks: Option<&Vec<f32>>,
        pass: &Pass,
    ) -> Result<Rows> {
        let (mut projected, norms) = qk_norm::before_heads(self, layer, projected, norms)?;
        let Config { heads, scores, norm_eps, .. } = self.config;
        let (Heads { query, key_value, width }, kind) = (heads, self.config.layers[layer].attention.kind);
        let (Angles { pairs, cos, sin }, plan) = &pass.views[kind];
        pointwise::by_row(
            &mut projected,
            #[inline(always)]
            |token, row| {
                for (index, head) in row.chunks_exact_mut(width).take(query + key_value).enumerate() {
                    if let Some(norms) = norms {
                        pointwise::norm_in_place(head, if index < query { &norms.query } else { &norms.key }, norm_eps);
                    }
                    pointwise::rotate(head, &cos[token * pairs..][..*pairs], &sin[token * pairs..][..*pairs]);
                }
            },
        );
        self.cache.store(layer, &projected, &pass.slots);
        Ok(self.cache.attend(layer, plan, &projected, scores, sinks.map(Vec::as_slice)))
    }

    fn store_states(&mut self, states: &Rows, pass: &Pass) -> Result<()> {
        let stored_states: &mut [f32] = bytemuck::cast_slice_mut(&mut self.states);
        for (token, &slot) in pass.slots.iter().enumerate() {
            stored_states[slot as usize * states.width()..][..states.width()].copy_from_slice(states.row(token));
        }
        Ok(())
    }

    fn logits(&self, slots: &[Slot], head: &PackedMatrix) -> Result<Rows> {
        let (stored_states, hidden): (&[f32], _) = (bytemuck::cast_slice(&self.states), self.config.hidden);
        let mut states = Rows::for_overwrite(slots.len(), hidden);
        for (state, &slot) in states.chunks_exact_mut(hidden).zip(slots) {
            state.copy_from_slice(&stored_states[slot as usize * hidden..][..hidden]);
        }
        let mut logits = head.matmul(&states);
        self.config.logit_cap.into_iter().for_each(|cap| pointwise::cap(&mut logits, cap));
        Ok(logits)
    }

    fn summarise(&self, logits: &Rows, temperatures: &[f32]) -> Result<BlockSummary> {
        let positions = logits.par_chunks_exact(logits.width()).zip(temperatures);
        let blocks: Vec<_> =
            positions.map(|(logits, &temperature)| pointwise::summarise(logits, VOCAB_BLOCK, temperature)).collect();
        let (peaks, sums) = blocks.into_iter().flatten().unzip();
        Ok(BlockSummary { peaks, sums })
    }

    fn fetch(&self, logits: &Rows, blocks: &[(usize, usize)]) -> Result<Vec<f32>> {
        let padded = |&(position, block): &(usize, usize)| {
            logits.row(position)[block * VOCAB_BLOCK..]
                .iter()
                .copied()
                .chain(std::iter::repeat(f32::NEG_INFINITY))
                .take(VOCAB_BLOCK)
        };
        Ok(blocks.iter().flat_map(padded).collect())
    }
}

impl GroupedProducts for CpuBackend {
    fn apply_groups(&self, x: &Rows, groups: &[(&Affine<Self>, usize)]) -> Result<Rows> {
        let mut product = matmul_groups(x, &Vec::from_iter(groups.iter().map(|&(layer, rows)| (&layer.weight, rows))));
        let biases = groups.iter().flat_map(|&(layer, rows)| vec![layer.bias.as_deref().unwrap_or_default(); rows]);
        let biases: Vec<&[f32]> = biases.collect();
        if biases.iter().any(|bias| !bias.is_empty()) {
            pointwise::add(&mut product, |row| biases[row]);
        }
        Ok(product)
    }

    fn mix(&self, x: &Rows, picks: &[(u32, f32)], per_row: usize) -> Result<Rows> {
        let mut mixed = Rows::for_overwrite(picks.len() / per_row, x.width());
        pointwise::by_row(
            &mut mixed,
            #[inline(always)]
            |index, sums| {
                sums.fill(0.0);
                for &(row, weight) in &picks[index * per_row..][..per_row] {
                    sums.iter_mut().zip(x.row(row as usize)).for_each(|(sum, value)| *sum += weight * value);
                }
            },
        );
        Ok(mixed)
    }
}
