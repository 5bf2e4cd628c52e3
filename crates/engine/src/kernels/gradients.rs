//! The backward passes of the row-wise operations, and the losses. Each backward pass takes the gradient of an
//! operation's output, and returns the gradient of its input.

use super::pointwise::{by_row, clamped, norm_scale};
use crate::config::Activation;
use cpu_kernels::{PackedMatrix, Rows, lanes};

pub fn norm(gradient: &Rows, x: &Rows, weight: &[f32], eps: f32) -> Rows {
    let mut back = Rows::for_overwrite(x.count(), x.width());
    by_row(
        &mut back,
        #[inline(always)]
        |index, back| {
            back.copy_from_slice(gradient.row(index));
            norm_in_place(back, x.row(index), weight, eps);
        },
    );
    back
}

#[inline(always)]
pub fn norm_in_place(gradient: &mut [f32], x: &[f32], weight: &[f32], eps: f32) {
    let scale = norm_scale(x, eps);
    gradient.iter_mut().zip(weight).for_each(|(gradient, weight)| *gradient *= weight);
    let along = lanes::dot(gradient, x) * scale * scale / x.len() as f32;
    gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = (*gradient - x * along) * scale);
}

/// The backward pass of RoPE on one head, in place. It rotates the other way.
#[inline(always)]
pub fn rotate(gradient: &mut [f32], cos: &[f32], sin: &[f32]) {
    let (firsts, seconds) = gradient.split_at_mut(cos.len());
    for (((first, second), cos), sin) in firsts.iter_mut().zip(seconds).zip(cos).zip(sin) {
        (*first, *second) = (*first * cos + *second * sin, *second * cos - *first * sin);
    }
}

pub fn gate(gradient: &Rows, x: &Rows, activation: Activation) -> Rows {
    let ((linear, cubic), limit, width) = (activation.terms(), activation.limit(), gradient.width());
    let mut back = Rows::for_overwrite(x.count(), x.width());
    by_row(
        &mut back,
        #[inline(always)]
        |index, back| {
            let ((gates, ups), (grad_gates, grad_ups)) = (x.row(index).split_at(width), back.split_at_mut(width));
            let inputs = gates.iter().zip(ups).zip(gradient.row(index));
            for ((grad_gate, grad_up), ((&gate, &up), gradient)) in grad_gates.iter_mut().zip(grad_ups).zip(inputs) {
                // No gradient passes through an input that is past the limit.
                let passed = |size: f32| if size > limit.unwrap_or(f32::INFINITY) { 0.0 } else { *gradient };
                let ((gate, up), to_gate, to_up) = (clamped(gate, up, limit), passed(gate), passed(up.abs()));
                let open = 1.0 / (1.0 + lanes::exp(-gate * (linear + cubic * gate * gate)));
                *grad_up = to_up * gate * open;
                *grad_gate = to_gate * up * open * (1.0 + gate * (1.0 - open) * (linear + 3.0 * cubic * gate * gate));
            }
        },
    );
    back
}

/// The gradient of a weight matrix, [output, input], from the output's gradient, [token, output], and the input,
/// [token, input].
pub fn outer_product(gradient: &Rows, x: &Rows) -> Rows {
    let mut by_output = Rows::for_overwrite(gradient.width(), gradient.count());
    by_row(&mut by_output, |output, row| {
        row.iter_mut().zip(gradient.chunks_exact(gradient.width())).for_each(|(to, from)| *to = from[output]);
    });
    PackedMatrix::of_columns(x).matmul(&by_output)
}

/// Returns KL(original ‖ current) for each row, and the gradient of their sum times `weight`. Neither set of logits may
/// have been soft-capped yet.
pub fn kl_divergence(mut logits: Rows, original: &Rows, weight: f32, cap: Option<f32>) -> (Vec<f64>, Rows) {
    let losses: Vec<std::sync::OnceLock<f64>> = vec![Default::default(); logits.count()];
    by_row(
        &mut logits,
        #[inline(always)]
        |index, current| {
            let mut before = original.row(index).to_vec();
            cap.into_iter()
                .for_each(|cap| [&mut *current, &mut before].into_iter().for_each(|logits| lanes::cap(logits, cap)));
            let (mut probs, mut probs_before) = (current.to_vec(), before.clone());
            let (total, total_before) = (lanes::exponentiate(&mut probs), lanes::exponentiate(&mut probs_before));
            let shift = (total / total_before).ln() + (lanes::max(current) - lanes::max(&before));
            // From here on, `before` holds each token's original log-probability minus its current one.
            before.iter_mut().zip(&*current).for_each(|(before, current)| *before = *before - current + shift);
            losses[index].get_or_init(|| f64::from(lanes::dot(&probs_before, &before) / total_before));
            let per_cap = cap.map_or(0.0, f32::recip);
            for (logit, (prob, prob_before)) in current.iter_mut().zip(probs.iter().zip(&probs_before)) {
                *logit = weight * (prob / total - prob_before / total_before) * (1.0 - (*logit * per_cap).powi(2));
            }
        },
    );
    (losses.into_iter().filter_map(std::sync::OnceLock::into_inner).collect(), logits)
}

/// Returns the cross-entropy of each of `targets`, and the gradient of their sum. `logits` must not have been
/// soft-capped yet.
pub fn cross_entropy(mut logits: Rows, targets: &[u32], cap: Option<f32>) -> (Vec<f64>, Rows) {
    cap.into_iter().for_each(|cap| super::pointwise::cap(&mut logits, cap));
    let mut back = Rows::for_overwrite(logits.count(), logits.width());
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
    (losses.into_iter().filter_map(std::sync::OnceLock::into_inner).collect(), back)
}
