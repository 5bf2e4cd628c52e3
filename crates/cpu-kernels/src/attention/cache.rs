//! The keys and values of every cached token, in 32 or 16 bits.

use super::{
    Heads, Slot,
    plan::{BLOCK, Block},
};
use crate::{
    Rows,
    lanes::{ROUNDER, with_simd},
    pages,
};
use bytemuck::Pod;
use memmap2::MmapMut;
use rayon::prelude::*;
use std::io;

/// How keys and values are stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheType {
    F32,
    /// 16-bit integers, with an f32 scale for each key and each value. A number is then off by at most 1/65,534 of its
    /// vector's largest. In f16 it could be off by 1/2,048 of itself, and could overflow.
    Int16,
}

impl CacheType {
    /// The size of one key or one value of this width.
    pub fn vector_bytes(self, width: usize) -> usize {
        match self {
            Self::F32 => 4 * width,
            Self::Int16 => 2 * width + 4,
        }
    }
}

/// A number in the cache.
pub trait Element: Pod + Into<f32> + Send + Sync {
    /// Whether a vector's numbers must be multiplied by its scale.
    const IS_SCALED: bool;

    /// Stores a vector, and returns its scale.
    fn store(vector: &[f32], stored: &mut [Self]) -> f32;
}

impl Element for f32 {
    const IS_SCALED: bool = false;

    #[inline(always)]
    fn store(vector: &[f32], stored: &mut [Self]) -> f32 {
        stored.copy_from_slice(vector);
        1.0
    }
}

impl Element for i16 {
    const IS_SCALED: bool = true;

    #[inline(always)]
    fn store(vector: &[f32], stored: &mut [Self]) -> f32 {
        // As integers, the magnitudes of floats keep their order, and NaN is the largest. So a NaN reaches the scale.
        let largest = vector.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0);
        let scale = f32::from_bits(largest.max(MIN_MAGNITUDE.to_bits())) / f32::from(i16::MAX);
        stored.iter_mut().zip(vector).for_each(|(stored, value)| *stored = (value / scale + ROUNDER).to_bits() as i16);
        scale
    }
}

/// A vector of smaller numbers, such as zeros, is scaled as if its largest number were this one.
const MIN_MAGNITUDE: f32 = 1e-20;

pub struct KvCache {
    pub(super) heads: Heads,
    pub(super) cache_type: CacheType,
    slots: usize,
    /// [layer, key-value head, slot, key ‖ value]
    entries: MmapMut,
    /// [layer, key-value head, slot, the key's scale ‖ the value's]. An f32 cache never touches these pages.
    scales: MmapMut,
}

/// The keys and values of one head in one layer.
#[derive(Clone, Copy)]
pub struct HeadCache<'a, E> {
    pub width: usize,
    /// [slot, key ‖ value]
    pub entries: &'a [E],
    pub scales: &'a [[f32; 2]],
}

impl KvCache {
    pub fn new(layers: usize, heads: Heads, slots: usize, cache_type: CacheType) -> io::Result<Self> {
        let vectors = layers * heads.key_value * slots * 2;
        let element_bytes = cache_type.vector_bytes(1) - cache_type.vector_bytes(0);
        // The scales are few, so huge pages would mostly hold unused slots.
        let scales = MmapMut::map_anon(vectors * size_of::<f32>())?;
        Ok(Self { heads, cache_type, slots, entries: pages(vectors * heads.width * element_bytes)?, scales })
    }

    /// Stores each token's keys and values in its slot. `projected` is [token, queries ‖ keys ‖ values].
    pub fn store(&mut self, layer: usize, projected: &Rows, slots: &[Slot]) {
        match self.cache_type {
            CacheType::F32 => self.store_as::<f32>(layer, projected, slots),
            CacheType::Int16 => self.store_as::<i16>(layer, projected, slots),
        }
    }

    fn store_as<E: Element>(&mut self, layer: usize, projected: &Rows, slots: &[Slot]) {
        let Heads { query, key_value, width } = self.heads;
        let entries = bytemuck::cast_slice_mut::<u8, E>(&mut self.entries).par_chunks_exact_mut(self.slots * 2 * width);
        let scales = bytemuck::cast_slice_mut::<u8, [f32; 2]>(&mut self.scales).par_chunks_exact_mut(self.slots);
        // These writes run in parallel because they miss the processor's cache, and because the first use of a slot
        // causes a page fault.
        entries.zip(scales).skip(layer * key_value).take(key_value).enumerate().for_each(
            |(head, (entries, scales))| {
                with_simd(
                    #[inline(always)]
                    || {
                        for (token, slot) in slots.iter().map(|&slot| slot as usize).enumerate() {
                            for (half, column) in [query + head, query + key_value + head].into_iter().enumerate() {
                                let vector = &projected.row(token)[column * width..][..width];
                                let scale = E::store(vector, &mut entries[(2 * slot + half) * width..][..width]);
                                if E::IS_SCALED {
                                    scales[slot][half] = scale;
                                }
                            }
                        }
                    },
                );
            },
        );
    }

    pub(super) fn head<E: Element>(&self, layer: usize, head: usize) -> HeadCache<'_, E> {
        let (first, width) = ((layer * self.heads.key_value + head) * self.slots, self.heads.width);
        HeadCache {
            width,
            entries: &bytemuck::cast_slice(&self.entries)[first * 2 * width..][..self.slots * 2 * width],
            scales: &bytemuck::cast_slice(&self.scales)[first..][..self.slots],
        }
    }
}

impl<E: Element> HeadCache<'_, E> {
    /// A slot's key, followed by its value.
    #[inline(always)]
    pub fn entry(&self, slot: Slot) -> &[E] {
        &self.entries[slot as usize * 2 * self.width..][..2 * self.width]
    }

    /// The scales of a block's keys, and those of its values.
    #[inline(always)]
    pub fn scales(&self, block: &Block) -> [[f32; BLOCK]; 2] {
        let mut both = [[1.0; BLOCK]; 2];
        if E::IS_SCALED {
            for (index, &slot) in block.slots.iter().enumerate() {
                [both[0][index], both[1][index]] = self.scales[slot as usize];
            }
        }
        both
    }
}
