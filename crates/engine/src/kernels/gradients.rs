//! The backward passes of the row-by-row operations. Each takes the gradient of its result, and gives its input's.

use super::{
    Rows, lanes,
    pointwise::{by_row, norm_scale},
};
use crate::config::Activation;

pub fn norm(gradient: &Rows, x: &Rows, weight: &[f32], eps: f32) -> Rows {
    let mut back = Rows::to_be_written(x.count(), x.width());
    by_row(
        &mut back,
        #[inline(always)]
        |index, back| {
            let (x, scale) = (x.row(index), norm_scale(x.row(index), eps));
            for ((back, gradient), weight) in back.iter_mut().zip(gradient.row(index)).zip(weight) {
                *back = gradient * weight;
            }
            let along = lanes::dot(back, x) * scale * scale / x.len() as f32;
            back.iter_mut().zip(x).for_each(|(back, x)| *back = (*back - x * along) * scale);
        },
    );
    back
}

pub fn gate(gradient: &Rows, x: &Rows, activation: Activation) -> Rows {
    let ((linear, cubic), width) = (activation.terms(), gradient.width());
    let mut back = Rows::to_be_written(x.count(), x.width());
    by_row(
        &mut back,
        #[inline(always)]
        |index, back| {
            let ((gates, ups), (of_gates, of_ups)) = (x.row(index).split_at(width), back.split_at_mut(width));
            let inputs = gates.iter().zip(ups).zip(gradient.row(index));
            for ((of_gate, of_up), ((gate, up), gradient)) in of_gates.iter_mut().zip(of_ups).zip(inputs) {
                let open = 1.0 / (1.0 + lanes::exp(-gate * (linear + cubic * gate * gate)));
                *of_up = gradient * gate * open;
                *of_gate = gradient * up * open * (1.0 + gate * (1.0 - open) * (linear + 3.0 * cubic * gate * gate));
            }
        },
    );
    back
}

/// From uncapped logits: the summed loss on the targets, and its gradient.
pub fn cross_entropy(mut logits: Rows, targets: &[u32], cap: Option<f32>) -> (f64, Rows) {
    cap.into_iter().for_each(|cap| super::pointwise::cap(&mut logits, cap));
    let mut back = Rows::to_be_written(logits.count(), logits.width());
    let losses: Vec<std::sync::OnceLock<f64>> = vec![Default::default(); targets.len()];
    by_row(
        &mut back,
        #[inline(always)]
        |index, back| {
            let (logits, target) = (logits.row(index), targets[index] as usize);
            back.copy_from_slice(logits);
            let total = lanes::exponentiate(back);
            losses[index].get_or_init(|| f64::from(total).ln() + f64::from(lanes::max(logits) - logits[target]));
            back.iter_mut().for_each(|back| *back /= total);
            back[target] -= 1.0;
            if let Some(cap) = cap {
                back.iter_mut().zip(logits).for_each(|(back, logit)| *back *= 1.0 - (logit / cap) * (logit / cap));
            }
        },
    );
    (losses.iter().filter_map(std::sync::OnceLock::get).sum(), back)
}
