//! The backward passes of the row-by-row operations. Each takes the gradient of its result, and gives its input's.

use super::{
    Packed, Rows, lanes,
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

/// The gradient of a weight: [token, output] and [token, input] to [output, input].
pub fn outer(gradient: &Rows, x: &Rows) -> Rows {
    let mut by_output = Rows::to_be_written(gradient.width(), gradient.count());
    by_row(&mut by_output, |output, row| {
        row.iter_mut().zip(gradient.chunks_exact(gradient.width())).for_each(|(to, from)| *to = from[output]);
    });
    Packed::of_columns(x).product(&by_output)
}

/// From uncapped logits: the sum of KL(original ‖ now), and its gradient times `weight`.
pub fn divergence(mut logits: Rows, original: &Rows, weight: f32, cap: Option<f32>) -> (f64, Rows) {
    let losses: Vec<std::sync::OnceLock<f64>> = vec![Default::default(); logits.count()];
    by_row(
        &mut logits,
        #[inline(always)]
        |index, now| {
            let mut before = original.row(index).to_vec();
            cap.into_iter().for_each(|cap| [&mut *now, &mut before].into_iter().for_each(|own| lanes::cap(own, cap)));
            let (mut probs, mut probs_before) = (now.to_vec(), before.clone());
            let (total, total_before) = (lanes::exponentiate(&mut probs), lanes::exponentiate(&mut probs_before));
            let shift = (total / total_before).ln() + (lanes::max(now) - lanes::max(&before));
            // From here on, `before` is log p - log q.
            before.iter_mut().zip(&*now).for_each(|(before, now)| *before = *before - now + shift);
            losses[index].get_or_init(|| f64::from(lanes::dot(&probs_before, &before) / total_before));
            let per_cap = cap.map_or(0.0, f32::recip);
            for (logit, (prob, prob_before)) in now.iter_mut().zip(probs.iter().zip(&probs_before)) {
                *logit = weight * (prob / total - prob_before / total_before) * (1.0 - (*logit * per_cap).powi(2));
            }
        },
    );
    (losses.iter().filter_map(std::sync::OnceLock::get).sum(), logits)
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
