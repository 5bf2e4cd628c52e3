//! Samples tokens and reads log-probabilities on the GPU, so that only one number for each query is copied to the host.

use super::{CudaBackend, FastKernel, Rows};
use crate::{
    kernels::cuda::{Argument, Buffer, Grid},
    sampling::{LogitsQuery, Reading, VOCAB_BLOCK, Wanted},
};
use bytemuck::{Pod, Zeroable};
use candle_core::{DType, Result};

/// Mirrors `LogitsQuery` in `sampling.cu`, which explains its fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct KernelQuery {
    position: u32,
    token: i32,
    top_k: u32,
    top_p: f32,
    uniform: f32,
    is_likeliest_first: u32,
}

impl KernelQuery {
    fn new(&LogitsQuery { position, wanted }: &LogitsQuery, vocabulary: usize) -> Self {
        let plain =
            Self { position: position as u32, token: -1, top_k: 0, top_p: 1.0, uniform: 0.0, is_likeliest_first: 0 };
        match wanted {
            Wanted::TopToken => Self { top_k: 1, is_likeliest_first: 1, ..plain },
            Wanted::Sample(draw) => Self {
                top_k: draw.top_k.map_or(0, |top_k| top_k.min(vocabulary) as u32),
                top_p: draw.top_p as f32,
                uniform: draw.uniform as f32,
                is_likeliest_first: draw.truncates().into(),
                ..plain
            },
            Wanted::LogProb(token) => Self { token: token as i32, ..plain },
        }
    }
}

impl CudaBackend {
    /// Returns each position's 1 / temperature, and the largest logit (peak) and sum of exponentials of each block of
    /// `VOCAB_BLOCK` tokens, as [peaks | sums, position × block].
    pub(super) fn summarise_on_device(&self, logits: &Rows, temperatures: &[f32]) -> Result<(Buffer, Rows)> {
        let sharpness = temperatures.iter().map(|&temperature| if temperature > 0.0 { 1.0 / temperature } else { 1.0 });
        let (sharpness, blocks) = (self.stream.upload(&Vec::from_iter(sharpness))?, logits.width.div_ceil(VOCAB_BLOCK));
        let summary = self.uninitialised(2, logits.count * blocks, DType::F32)?;
        let arguments: [&dyn Argument; _] = [logits, &sharpness, &summary, &logits.count, &logits.width];
        self.launch(FastKernel::Summarise, Grid::of_warps(summary.width), &arguments)?;
        Ok((sharpness, summary))
    }

    pub(super) fn read_on_device(
        &self,
        logits: &Rows,
        temperatures: &[f32],
        queries: &[LogitsQuery],
    ) -> Result<Option<Vec<Reading>>> {
        let listed = Vec::from_iter(queries.iter().map(|query| KernelQuery::new(query, logits.width)));
        let (listed, out) = (self.stream.upload(&listed)?, self.uninitialised(queries.len(), 1, DType::F32)?);
        let (sharpness, summary) = self.summarise_on_device(logits, temperatures)?;
        let warps = logits.width.div_ceil(VOCAB_BLOCK).min(32);
        self.launch(
            FastKernel::ReadLogits,
            Grid::of_blocks((queries.len(), 1), 32 * warps),
            &[logits, &sharpness, &summary, &listed, &out, &logits.count, &logits.width],
        )?;
        // An f32 holds a token's id exactly, since no vocabulary has 2^24 tokens.
        let reading = |(query, value): (&LogitsQuery, f32)| match query.wanted {
            _ if value.is_nan() => None,
            Wanted::LogProb(_) => Some(Reading::LogProb(value.into())),
            Wanted::TopToken | Wanted::Sample(_) => Some(Reading::Token(value as u32)),
        };
        Ok(queries.iter().zip(out.buffer.download::<f32>()?).map(reading).collect())
    }
}
