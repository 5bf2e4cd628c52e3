//! The CPU backend. It runs the kernels in `crate::kernels`, and keeps activations, keys and values in f32.

mod training;

use crate::{
    backends::{Backend, HeadNorms, MatrixRole, WeightStore},
    config::{Angles, Config, Heads},
    kernels::{Attention, PackedMatrix, Rows, pages, pointwise},
    sampling::{BlockSummary, VOCAB_BLOCK},
    scheduler::{Batch, Segment, Slot},
    weights::MatrixSource,
};
use candle_core::{Device, Result, Tensor};
use memmap2::MmapMut;
use rayon::prelude::*;

pub struct CpuBackend {
    config: Config,
    slots: usize,
    /// The KV cache, [layer, key-value head, keys ‖ values, slot, width].
    cache: MmapMut,
    /// The final hidden states, [slot, hidden].
    states: MmapMut,
}

pub struct Pass {
    segments: Vec<Segment>,
    slots: Vec<Slot>,
    /// The rotary angles, for each kind of attention.
    angles: Vec<Angles>,
}

impl CpuBackend {
    pub fn new(config: Config, slots: usize) -> Result<Self> {
        let floats = |per_slot: usize| pages(slots * per_slot * size_of::<f32>());
        let cache = floats(config.layers.len() * 2 * config.heads.key_value * config.heads.width)?;
        Ok(Self { cache, states: floats(config.hidden)?, config, slots })
    }
}

impl WeightStore for CpuBackend {
    type Matrix = PackedMatrix;
    type Vector = Vec<f32>;

    fn config(&self) -> &Config {
        &self.config
    }

    fn matrix(&self, source: &dyn MatrixSource, _: MatrixRole) -> Result<PackedMatrix> {
        PackedMatrix::new(source)
    }

    fn vector(&self, values: Vec<f32>) -> Result<Vec<f32>> {
        Ok(values)
    }
}

impl Backend for CpuBackend {
    type Rows = Rows;
    type Pass = Pass;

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
        let angles = self.config.attention_kinds.iter().map(|kind| kind.rope.angles(batch.positions())).collect();
        Ok(Pass { slots: batch.slots(), angles, segments: batch.segments })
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
        mut projected: Rows,
        norms: Option<&HeadNorms<Vec<f32>>>,
        pass: &Pass,
    ) -> Result<Rows> {
        let Config { heads, scores, norm_eps, .. } = self.config;
        let (Heads { query, key_value, width }, kind) = (heads, self.config.layers[layer].attention.kind);
        let Angles { pairs, cos, sin } = &pass.angles[kind];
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
        let per_layer = 2 * key_value * self.slots * width;
        let cache: &mut [f32] = &mut bytemuck::cast_slice_mut(&mut self.cache)[layer * per_layer..][..per_layer];
        // These writes run in parallel because they miss the processor's cache, and because the first use of a slot
        // causes a page fault.
        cache.par_chunks_exact_mut(self.slots * width).enumerate().for_each(|(index, stored)| {
            let column = (query + index % 2 * key_value + index / 2) * width;
            for (token, &slot) in pass.slots.iter().enumerate() {
                stored[slot as usize * width..][..width].copy_from_slice(&projected.row(token)[column..][..width]);
            }
        });
        let window = self.config.attention_kinds[kind].window;
        Ok(Attention { heads, scores, window, queries: &projected, cache }.compute(&pass.segments))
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
