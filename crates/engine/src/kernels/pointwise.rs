//! The row-by-row operations: the norm, the gate, the residual sum and the softmax over the vocabulary.

use super::{
    lanes::{self, widely},
    values,
};
use candle_core::{CpuStorage, CustomOp1, CustomOp2, Layout, Result, Shape, bail};
use rayon::prelude::*;

/// Less work than this many values is not worth handing to another thread.
const VALUES_PER_TASK: usize = 16_384;

pub struct RmsNorm {
    pub weight: Vec<f32>,
    pub eps: f32,
}

impl CustomOp1 for RmsNorm {
    fn name(&self) -> &'static str {
        "rms-norm"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        by_row(
            storage,
            layout,
            self.weight.len(),
            #[inline(always)]
            |row, normed| {
                let scale = 1.0 / (lanes::sum_of(row, |value| value * value) / row.len() as f32 + self.eps).sqrt();
                for ((normed, value), weight) in normed.iter_mut().zip(row).zip(&self.weight) {
                    *normed = value * scale * weight;
                }
            },
        )
    }
}

/// [token, gate ‖ up] to silu(gate) × up.
pub struct SwiGlu;

impl CustomOp1 for SwiGlu {
    fn name(&self) -> &'static str {
        "swiglu"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        by_row(
            storage,
            layout,
            layout.shape().dims2()?.1 / 2,
            #[inline(always)]
            |row, gated| {
                let (gates, ups) = row.split_at(gated.len());
                for ((gated, gate), up) in gated.iter_mut().zip(gates).zip(ups) {
                    *gated = gate / (1.0 + lanes::exp(-gate)) * up;
                }
            },
        )
    }
}

/// The residual sum. candle's own would wake a second pool of threads, which then spin on the cores that ours need.
pub struct Add;

impl CustomOp2 for Add {
    fn name(&self) -> &'static str {
        "add"
    }

    fn cpu_fwd(
        &self,
        a: &CpuStorage,
        a_layout: &Layout,
        b: &CpuStorage,
        b_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        if a_layout.shape() != b_layout.shape() {
            bail!("cannot add {:?} to {:?}", b_layout.shape(), a_layout.shape());
        }
        let sums = values::<f32>(a, a_layout)?.iter().zip(values::<f32>(b, b_layout)?).map(|(a, b)| a + b);
        Ok((CpuStorage::F32(sums.collect()), a_layout.shape().clone()))
    }
}

fn by_row(
    storage: &CpuStorage,
    layout: &Layout,
    outputs: usize,
    compute: impl Fn(&[f32], &mut [f32]) + Sync,
) -> Result<(CpuStorage, Shape)> {
    let (rows, inputs) = layout.shape().dims2()?;
    let mut result = vec![0.0; rows * outputs];
    (values(storage, layout)?.par_chunks_exact(inputs).zip(result.par_chunks_exact_mut(outputs)))
        .with_min_len(VALUES_PER_TASK.div_ceil(inputs))
        .for_each(|(row, output)| {
            widely(
                #[inline(always)]
                || compute(row, output),
            )
        });
    Ok((CpuStorage::F32(result), (rows, outputs).into()))
}

/// What turns one position's logits into log-probabilities.
#[derive(Clone, Copy)]
pub struct Softmax {
    pub max: f32,
    log_sum: f64,
}

impl Softmax {
    /// `None` if a logit is NaN, or the largest is infinite.
    pub fn of(logits: &[f32]) -> Option<Self> {
        widely(
            #[inline(always)]
            || {
                let max = lanes::max(logits);
                let mut sum = 0.0;
                // Short sums in f32 keep the many tiny terms from being rounded away.
                for chunk in logits.chunks(256) {
                    sum += f64::from(lanes::sum_of(
                        chunk,
                        #[inline(always)]
                        |logit| lanes::exp(logit - max),
                    ));
                }
                sum.is_finite().then(|| Self { max, log_sum: sum.ln() })
            },
        )
    }

    pub fn log_prob(self, logit: f32) -> f64 {
        f64::from(logit) - f64::from(self.max) - self.log_sum
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::testing::{assert_close, random},
        *,
    };
    use candle_core::{Device, Tensor};

    fn flat(tensor: Tensor) -> Vec<f32> {
        tensor.flatten_all().unwrap().to_vec1().unwrap()
    }

    #[test]
    fn the_norm_and_the_gate_equal_candles_plain_operations() -> Result<()> {
        let x = (Tensor::from_vec(random(3 * 22, 0), (3, 22), &Device::Cpu)? * 9.0)?;
        let weight = random(22, 1);
        let plain = x.broadcast_div(&(x.sqr()?.mean_keepdim(1)? + 0.1)?.sqrt()?)?;
        let plain = plain.broadcast_mul(&Tensor::new(weight.as_slice(), &Device::Cpu)?)?;
        assert_close(&flat(x.apply_op1_no_bwd(&RmsNorm { weight, eps: 0.1 })?), &flat(plain), 1e-6);

        let plain = (x.narrow(1, 0, 11)?.silu()? * x.narrow(1, 11, 11)?)?;
        assert_close(&flat(x.apply_op1_no_bwd(&SwiGlu)?), &flat(plain), 2e-5);
        Ok(())
    }

    #[test]
    fn a_softmax_is_refused_unless_its_logits_are_numbers() {
        let softmax = Softmax::of(&[0.0, 3.0_f32.ln()]).unwrap();
        assert!((softmax.log_prob(0.0).exp() - 0.25).abs() < 1e-6);
        assert!(Softmax::of(&[1.0, f32::NAN, 0.0]).is_none());
        assert!(Softmax::of(&[1.0, f32::INFINITY]).is_none());
    }
}
