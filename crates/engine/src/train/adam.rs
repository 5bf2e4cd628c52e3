//! Adam, with decoupled weight decay.

use candle_core::{Result, Tensor};

const DECAYS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

/// One update's settings.
#[derive(Clone, Copy)]
pub struct Adam {
    /// From 1.
    pub step: usize,
    pub rate: f64,
    pub weight_decay: f64,
}

impl Adam {
    /// The moments are the running means of the gradient and of its square.
    pub fn update(self, weight: &mut Tensor, [first, second]: &mut [Tensor; 2], gradient: &Tensor) -> Result<()> {
        let [first_bias, second_bias] = DECAYS.map(|decay| 1.0 - decay.powi(self.step as i32));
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
