//! The row-wise operations: RMSNorm, the gated activation, addition, RoPE, and the summary of a block of logits.

use crate::config::Activation;
use cpu_kernels::{
    Rows,
    lanes::{self, with_simd},
};
use rayon::prelude::*;

/// The smallest number of values that is worth handing to another thread.
const VALUES_PER_TASK: usize = 32_768;

pub fn norm(x: &Rows, weight: &[f32], eps: f32) -> Rows {
    let mut normed = Rows::for_overwrite(x.count(), x.width());
    by_row(
        &mut normed,
        #[inline(always)]
        |index, normed| {
            let scale = norm_scale(x.row(index), eps);
            for ((normed, value), weight) in normed.iter_mut().zip(x.row(index)).zip(weight) {
                *normed = value * scale * weight;
            }
        },
    );
    normed
}

#[inline(always)]
pub fn norm_in_place(values: &mut [f32], weight: &[f32], eps: f32) {
    let scale = norm_scale(values, eps);
    values.iter_mut().zip(weight).for_each(|(value, weight)| *value = *value * scale * weight);
}

#[inline(always)]
pub(super) fn norm_scale(values: &[f32], eps: f32) -> f32 {
    1.0 / (lanes::sum_of(values, |value| value * value) / values.len() as f32 + eps).sqrt()
}

/// Computes activation(gate) × up from [token, gate ‖ up].
pub fn gate(x: &Rows, activation: Activation) -> Rows {
    let ((linear, cubic), limit) = (activation.terms(), activation.limit());
    let mut gated = Rows::for_overwrite(x.count(), x.width() / 2);
    // An exponential costs several plain operations, so smaller tasks are worth sharing out.
    by_rows_of(
        VALUES_PER_TASK / 8,
        &mut gated,
        #[inline(always)]
        |index, gated| {
            let (gates, ups) = x.row(index).split_at(gated.len());
            for ((gated, &gate), &up) in gated.iter_mut().zip(gates).zip(ups) {
                let (gate, up) = clamped(gate, up, limit);
                *gated = gate / (1.0 + lanes::exp(-gate * (linear + cubic * gate * gate))) * up;
            }
        },
    );
    gated
}

/// The inputs of a gate after any limit is applied, as [`Activation::ClampedSwiglu`] describes. A NaN stays a NaN.
#[inline(always)]
pub(super) fn clamped(gate: f32, up: f32, limit: Option<f32>) -> (f32, f32) {
    // There is no branch on `limit`, because one would keep the callers' loops from being vectorised.
    let (shift, limit) = (f32::from(limit.is_some()), limit.unwrap_or(f32::INFINITY));
    let at_most = |value: f32| if value > limit { limit } else { value };
    (at_most(gate), shift - at_most(-at_most(up)))
}

/// Adds `update(index)` to each row.
pub fn add<'a>(x: &mut Rows, update: impl Fn(usize) -> &'a [f32] + Sync) {
    by_row(
        x,
        #[inline(always)]
        |index, row| row.iter_mut().zip(update(index)).for_each(|(value, update)| *value += update),
    );
}

pub fn cap(x: &mut Rows, cap: f32) {
    by_row(
        x,
        #[inline(always)]
        |_, row| lanes::cap(row, cap),
    );
}

/// Applies RoPE to one head. With n angles, it rotates the columns i and i + n by angle i.
#[inline(always)]
pub fn rotate(head: &mut [f32], cos: &[f32], sin: &[f32]) {
    let (firsts, seconds) = head.split_at_mut(cos.len());
    for (((first, second), cos), sin) in firsts.iter_mut().zip(seconds).zip(cos).zip(sin) {
        (*first, *second) = (*first * cos - *second * sin, *second * cos + *first * sin);
    }
}

/// Splits the logits into chunks of `block` tokens, and returns each chunk's largest logit and its sum of exponentials,
/// as `BlockSummary` defines them.
pub fn summarise(logits: &[f32], block: usize, temperature: f32) -> Vec<(f32, f32)> {
    let mut summary = Vec::with_capacity(logits.len().div_ceil(block));
    with_simd(
        #[inline(always)]
        || {
            for logits in logits.chunks(block) {
                let (peak, sharpness) = (lanes::max(logits), 1.0 / temperature);
                let sum = match temperature {
                    0.0 => lanes::sum_of(logits, |logit| logit - peak),
                    _ => lanes::sum_of(
                        logits,
                        #[inline(always)]
                        |logit| lanes::exp((logit - peak) * sharpness),
                    ),
                };
                summary.push((peak, sum));
            }
        },
    );
    summary
}

/// Calls `compute` with each row's index and values, in parallel.
pub fn by_row(rows: &mut Rows, compute: impl Fn(usize, &mut [f32]) + Sync) {
    by_rows_of(VALUES_PER_TASK, rows, compute);
}

fn by_rows_of(values_per_task: usize, rows: &mut Rows, compute: impl Fn(usize, &mut [f32]) + Sync) {
    let width = rows.width();
    rows.par_chunks_exact_mut(width).enumerate().with_min_len(values_per_task.div_ceil(width)).for_each(
        |(index, row)| {
            with_simd(
                #[inline(always)]
                || compute(index, row),
            );
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use candle_core::{Device, Tensor};

    fn rows_of(values: &[f32], width: usize) -> Rows {
        let mut rows = Rows::for_overwrite(values.len() / width, width);
        rows.copy_from_slice(values);
        rows
    }

    fn tensor_of(values: &[f32], width: usize) -> Tensor {
        Tensor::from_slice(values, (values.len() / width, width), &Device::Cpu).unwrap()
    }

    fn flat(tensor: Tensor) -> Vec<f32> {
        tensor.flatten_all().unwrap().to_vec1().unwrap()
    }

    /// Seeded values in [-1, 1).
    fn random(count: usize, seed: usize) -> Vec<f32> {
        let mut rng = domain::seed::SeededRng::new(&(count, seed));
        (0..count).map(|_| 2.0 * rng.unit() as f32 - 1.0).collect()
    }

    #[track_caller]
    fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
        assert_eq!(actual.len(), expected.len());
        for (actual, expected) in actual.iter().zip(expected) {
            assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected}");
        }
    }

    #[test]
    fn the_norm_the_gates_and_the_cap_equal_candles_plain_operations() -> candle_core::Result<()> {
        let values: Vec<f32> = random(3 * 22, 0).iter().map(|value| 9.0 * value).collect();
        let (mut rows, x, weight) = (rows_of(&values, 22), tensor_of(&values, 22), random(22, 1));
        let plain = x.broadcast_div(&(x.sqr()?.mean_keepdim(1)? + 0.1)?.sqrt()?)?;
        assert_close(&norm(&rows, &weight, 0.1), &flat(plain.broadcast_mul(&tensor_of(&weight, 22))?), 1e-6);

        let (gates, ups) = (x.narrow(1, 0, 11)?, x.narrow(1, 11, 11)?);
        assert_close(&gate(&rows, Activation::Silu), &flat((gates.silu()? * &ups)?), 2e-5);
        assert_close(&gate(&rows, Activation::GeluTanh), &flat((gates.gelu()? * &ups)?), 2e-5);

        cap(&mut rows, 5.0);
        assert_close(&rows, &flat(((x / 5.0)?.tanh()? * 5.0)?), 2e-6);
        Ok(())
    }

    #[test]
    fn a_blocks_sum_is_finite_only_if_its_logits_are_numbers() {
        let (peak, sum) = summarise(&[0.0, 3.0_f32.ln()], 2, 0.5)[0];
        assert!(peak == 3.0_f32.ln() && (sum - 10.0 / 9.0).abs() < 1e-6);
        for temperature in [0.0, 1.0] {
            let is_finite = |logits: &[f32]| summarise(logits, 8, temperature)[0].1.is_finite();
            assert!(is_finite(&[1.0, 0.0]) && !is_finite(&[1.0, f32::NAN, 0.0]) && !is_finite(&[1.0, f32::INFINITY]));
        }
    }
}
