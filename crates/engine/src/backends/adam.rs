//! The AdamW optimiser: Adam with decoupled weight decay.

use candle_core::{Result, Tensor};
use rayon::prelude::*;

const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

/// The settings of one update.
#[derive(Clone, Copy)]
pub struct Adam {
    /// The number of this update, counting from 1.
    pub step: usize,
    pub rate: f64,
    pub weight_decay: f64,
}

impl Adam {
    fn biases(self) -> [f64; 2] {
        DECAYS.map(|decay| 1.0 - decay.powi(self.step as i32))
    }

    /// The constants for an update kernel, in order: the first moment's decay and gain, the second moment's decay and
    /// gain, the bias-corrected learning rate, the second moment's bias correction, the fraction of a weight that
    /// remains after weight decay, and epsilon.
    pub fn coefficients(self) -> [f32; 8] {
        let ([first_bias, second_bias], [first, second]) = (self.biases(), DECAYS);
        let (rate, unbiasing, weight_retention) =
            (self.rate / first_bias, second_bias.powf(-0.5), 1.0 - self.rate * self.weight_decay);
        [first, 1.0 - first, second, 1.0 - second, rate, unbiasing, weight_retention, EPSILON].map(|value| value as f32)
    }

    /// Does what `update` does, but on slices, in place, and in one pass over the memory.
    pub fn update_values(self, weights: &mut [f32], [firsts, seconds]: [&mut [f32]; 2], gradients: &[f32]) {
        const PER_TASK: usize = 16_384;
        let [first_decay, first_gain, second_decay, second_gain, rate, unbiasing, weight_retention, epsilon] =
            self.coefficients();
        let [weights, firsts, seconds] = [weights, firsts, seconds].map(|values| values.par_chunks_mut(PER_TASK));
        (weights, firsts, seconds, gradients.par_chunks(PER_TASK)).into_par_iter().for_each(
            |(weights, firsts, seconds, gradients)| {
                for ((weight, gradient), (first, second)) in
                    weights.iter_mut().zip(gradients).zip(firsts.iter_mut().zip(seconds))
                {
                    *first = *first * first_decay + gradient * first_gain;
                    *second = *second * second_decay + gradient * gradient * second_gain;
                    *weight = *weight * weight_retention - *first * rate / (second.sqrt() * unbiasing + epsilon);
                }
            },
        );
    }

    /// Updates a weight tensor and its two moments, which are the running means of the gradient and of its square.
    pub fn update(self, weight: &mut Tensor, [first, second]: &mut [Tensor; 2], gradient: &Tensor) -> Result<()> {
        let [first_bias, second_bias] = self.biases();
        *first = ((&*first * DECAYS[0])? + (gradient * (1.0 - DECAYS[0]))?)?;
        *second = ((&*second * DECAYS[1])? + (gradient.sqr()? * (1.0 - DECAYS[1]))?)?;
        let step = ((&*first * (self.rate / first_bias))? / second.sqrt()?.affine(second_bias.powf(-0.5), EPSILON)?)?;
        if self.weight_decay > 0.0 {
            *weight = (&*weight * (1.0 - self.rate * self.weight_decay))?;
        }
        *weight = (&*weight - step)?;
        Ok(())
    }
}
