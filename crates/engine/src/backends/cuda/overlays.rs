//! Launches the kernels in `overlays.cu`, which apply all of a pass's adapters, or all its steering edits, at once.

use super::{CudaBackend, FastKernel, Rows};
use crate::{
    backends::{LowRank, Product},
    kernels::cuda::{Address, Argument, Grid},
};
use bytemuck::{Pod, Zeroable};
use candle_core::{DType, Result};

/// These constants and [`AdapterTile`] mirror those in `overlays.cu`, which explains them.
const TILE_TOKENS: usize = 8;
const TILE_RANKS: usize = 8;
const THREADS: usize = 128;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct AdapterTile {
    down: Address,
    up: Address,
    rank: u32,
    count: u32,
    tokens: [u32; TILE_TOKENS],
}

impl AdapterTile {
    /// Copies of this tile that together list `tokens`.
    fn for_tokens(self, tokens: &[u32]) -> impl Iterator<Item = Self> {
        tokens.chunks(TILE_TOKENS).map(move |chunk| Self {
            count: chunk.len() as u32,
            tokens: std::array::from_fn(|index| chunk[index.min(chunk.len() - 1)]),
            ..self
        })
    }
}

impl CudaBackend {
    /// Returns `y` in f32, plus its bias and each adapter's output for its rows of `x`.
    pub(super) fn adapt(
        &self,
        Product { rows: y, bias }: &Product<Self>,
        x: &Rows,
        adapters: &[(&LowRank<Self>, &[u32])],
    ) -> Result<Rows> {
        let (mut tiles, mut is_adapted, mut max_rank) = (Vec::new(), vec![false; y.count], 0);
        for (LowRank { down, up }, tokens) in adapters {
            let (down, up, rank) = (&down.weights.buffer, &up.weights.buffer, down.weights.count);
            let tile = AdapterTile { down: down.address(), up: up.address(), rank: rank as u32, ..Default::default() };
            tiles.extend(tile.for_tokens(tokens));
            tokens.iter().for_each(|&token| is_adapted[token as usize] = true);
            max_rank = max_rank.max(rank);
            self.stream.count(0, down.bytes() + up.bytes());
        }
        let adapted_tiles = tiles.len();
        let others = Vec::from_iter((0..y.count as u32).filter(|&token| !is_adapted[token as usize]));
        tiles.extend(AdapterTile::default().for_tokens(&others));

        let (listed, x) = (self.stream.upload(&tiles)?, self.cast(x, self.dtype())?);
        let (inner, out) =
            (self.uninitialised(y.count, max_rank, DType::F32)?, self.uninitialised(y.count, y.width, DType::F32)?);
        let grid = Grid::of_blocks((adapted_tiles, max_rank.div_ceil(TILE_RANKS)), THREADS);
        self.launch(FastKernel::AdaptDown, grid, &[&listed, &x, &x.width, &inner, &max_rank])?;
        let grid = Grid::of_blocks((tiles.len(), y.width.div_ceil(THREADS)), THREADS);
        let arguments: [&dyn Argument; _] = [&listed, &inner, &max_rank, y, &y.is_f32(), bias, &out, &y.width];
        self.launch(FastKernel::AdaptUp, grid, &arguments).map(|()| out)
    }

    /// Adds each shift, which is one row in f32, to its rows of `heads`.
    pub(super) fn shift(&self, heads: Rows, shifts: &[(&Rows, &[u32])]) -> Result<Rows> {
        let (mut addresses, heads) = (vec![Address::default(); heads.count], self.writable(heads, self.dtype())?);
        for (shift, tokens) in shifts {
            tokens.iter().for_each(|&token| addresses[token as usize] = shift.buffer.address());
        }
        let arguments: [&dyn Argument; _] = [&heads, &self.stream.upload(&addresses)?, &heads.width];
        self.module.launch("shift_heads", Grid::of_columns(heads.count, heads.width), &arguments).map(|()| heads)
    }
}
