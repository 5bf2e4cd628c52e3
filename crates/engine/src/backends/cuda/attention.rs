//! Attention on CUDA. A pass uploads its tile plan once, and each layer then launches the kernels over that plan.

use super::{
    CudaBackend, FastKernel, Rows,
    tiles::{KeySpan, Plan, Planner},
};
use crate::{
    backends::{HeadNorms, Product},
    config::{AttentionKind, Heads, QkNorm, Rope},
    kernels::cuda::{Argument, Buffer, Grid},
    scheduler::Batch,
};
use candle_core::Result;
use std::{ops::Range, rc::Rc};

/// Stands for an unlimited window. It masks nothing, and is small enough that the kernels' 32-bit sums of positions
/// cannot overflow.
pub const UNLIMITED_WINDOW: usize = 1 << 30;

pub struct Pass {
    /// The slot of each new token.
    pub slots: Buffer,
    /// The slot tables that the tiles point into.
    tables: Rc<Buffer>,
    /// The rotary angles and tile plan, for each kind of attention (full or sliding-window).
    views: Vec<View>,
}

/// The angles and tiles of a pass, for the layers with one kind of attention.
struct View {
    /// The rotary angles, [token, cosines ‖ sines].
    angles: Buffer,
    plan: Plan,
    /// This field and the next two are the plan's lists, on the GPU.
    tiles: Buffer,
    queries: Buffer,
    merges: Buffer,
}

impl CudaBackend {
    /// The tile planner for the fast attention kernel. `None` if the plain kernel must be used.
    fn planner(&self) -> Option<Planner> {
        let (heads, multiprocessors) = (self.config.heads, self.stream.gpu.multiprocessors);
        let large_rows = self.variant.tile_sizes()?.large_rows;
        let planner = Planner { heads, large_rows, multiprocessors, shares_prefixes: self.shares_prefixes };
        self.can_use(FastKernel::Attend).then_some(planner)
    }

    pub fn plan_pass(&self, batch: &Batch) -> Result<Pass> {
        let planner = self.planner();
        let mut spans =
            planner.map_or_else(|| KeySpan::each(&batch.segments), |planner| planner.spans(&batch.segments));
        let tables = self.update_slot_tables(&mut spans)?;
        let view = |kind: &AttentionKind| {
            let plan = match planner {
                Some(planner) => planner.plan(&spans, kind.window),
                None => Plan::token_by_token(&spans, kind.window),
            };
            Ok(View {
                angles: self.angles(&kind.rope, batch.positions())?,
                tiles: self.stream.upload(&plan.tiles)?,
                queries: self.stream.upload(&plan.queries)?,
                merges: self.stream.upload(&plan.merges)?,
                plan,
            })
        };
        let views = self.config.attention_kinds.iter().map(view).collect::<Result<_>>()?;
        Ok(Pass { slots: self.stream.upload(&batch.slots())?, tables, views })
    }

    /// Gives each span a slot table on the GPU, and returns the buffer that holds the tables.
    fn update_slot_tables(&self, spans: &mut [KeySpan]) -> Result<Rc<Buffer>> {
        // The record is put back only on success, so a failure here cannot leave it at odds with the GPU.
        let (buffer, record) = self.slot_tables.take().unzip();
        let mut record = record.unwrap_or_default();
        let changes = record.place(spans);
        let bytes = record.capacity() * size_of::<u32>();
        let buffer = match buffer.filter(|buffer| buffer.bytes() == bytes) {
            Some(buffer) => buffer,
            None => Rc::new(self.stream.buffer(bytes)?),
        };
        let arguments: [&dyn Argument; _] = [&*buffer, &self.stream.upload(&changes)?, &changes.len()];
        self.module.launch("put_slots", Grid::of_threads(changes.len()), &arguments)?;
        self.slot_tables.set(Some((Rc::clone(&buffer), record)));
        Ok(buffer)
    }

    /// Computes the rotary angles, [token, cosines ‖ sines], at some ranges of positions. Each range comes with whether
    /// its sequence is past LongRoPE's threshold.
    pub(super) fn angles(&self, rope: &Rope, rows: impl IntoIterator<Item = (Range<usize>, bool)>) -> Result<Buffer> {
        let each = |(positions, is_long): (Range<usize>, bool)| positions.map(move |at| [at as u32, is_long.into()]);
        let (tokens, pairs): (Vec<[u32; 2]>, _) = (rows.into_iter().flat_map(each).collect(), rope.pairs());
        let frequencies = self.stream.upload(&[rope.frequencies(false), rope.frequencies(true)].concat())?;
        let angles = self.stream.buffer(tokens.len() * 2 * pairs * size_of::<f32>())?;
        self.module.launch(
            "rope_angles",
            Grid::of_threads(tokens.len() * pairs),
            &[&self.stream.upload(&tokens)?, &frequencies, &angles, &tokens.len(), &pairs, &rope.gain],
        )?;
        Ok(angles)
    }

    /// Adds the bias, normalises and rotates the heads, and writes the keys and values to the cache. Returns the
    /// queries as [token, query head, padded width].
    pub fn rotate_and_store(
        &self,
        layer: usize,
        Product { rows: projected, bias }: &Product<Self>,
        norms: Option<&HeadNorms<Rows>>,
        pass: &Pass,
    ) -> Result<Rows> {
        let (Heads { query, key_value, .. }, attention) = (self.config.heads, self.config.layers[layer].attention);
        let queries = self.uninitialised(projected.count, query * self.variant.padded_width(), self.variant.dtype)?;
        self.launch(
            FastKernel::RotateAndStore,
            Grid::of_blocks((projected.count, 1), 32 * (query + 2 * key_value).min(16)),
            &[
                projected,
                &projected.is_f32(),
                bias,
                &norms.map(|norms| &norms.query),
                &norms.map(|norms| &norms.key),
                &(attention.qk_norm == QkNorm::AllHeads),
                &pass.views[attention.kind].angles,
                &pass.slots,
                &queries,
                &self.cache[layer],
                &query,
                &key_value,
                &self.config.attention_kinds[attention.kind].rope.pairs(),
                &self.config.norm_eps,
            ],
        )?;
        Ok(queries)
    }

    /// Attends from `queries` to the cached keys and values. The result is [token, query heads × width].
    pub fn attend_to_cache(&self, layer: usize, queries: &Rows, sinks: Option<&Rows>, pass: &Pass) -> Result<Rows> {
        let (Heads { query, key_value, width }, kind) = (self.config.heads, self.config.layers[layer].attention.kind);
        let (View { plan, tiles, queries: listed, merges, .. }, scores) = (&pass.views[kind], self.config.scores);
        let (out, cap) = (self.uninitialised(queries.count, query * width, queries.dtype)?, scores.cap.unwrap_or(0.0));
        let (cache, padded) = (&self.cache[layer], self.variant.padded_width());
        let common: [&dyn Argument; _] =
            [queries, cache, tiles, listed, &*pass.tables, &out, &query, &key_value, &scores.scale, &cap, &sinks];
        self.stream.count(0, plan.keys_read() * key_value * 2 * padded * queries.dtype.size_in_bytes());
        let Some(sizes) = self.planner().and(self.variant.tile_sizes()) else {
            self.module.launch("attend_plain", Grid::of_blocks((plan.tiles.len(), query), 32), &common)?;
            return Ok(out);
        };

        let partials = self.uninitialised(plan.parts, out.width, out.dtype)?;
        let log_sums = self.stream.buffer(plan.parts * query * size_of::<f32>())?;
        let (window, small) =
            (self.config.attention_kinds[kind].window.min(UNLIMITED_WINDOW), plan.tiles.len() - plan.large);
        let blocks = plan.large * key_value + (small * key_value).div_ceil(sizes.small_warps);
        self.module.launch(
            "attend",
            Grid { shared_bytes: sizes.shared_bytes, ..Grid::of_blocks((blocks, 1), 128) },
            &[&common[..], &[&window, &plan.large, &small, &partials, &log_sums]].concat(),
        )?;
        let count = plan.merges.len();
        let arguments: [&dyn Argument; _] = [merges, &partials, &log_sums, &sinks, &out, &count, &query];
        self.module.launch("merge", Grid::of_warps(count * query), &arguments).map(|()| out)
    }
}
