//! The loss of group relative policy optimisation (GRPO; Shao et al., 2024), and its gradient with respect to a LoRA
//! adapter.
//!
//! For a token with the log-probability `p` under the policy and `r` under the reference, in a reply with the advantage
//! `A`, the loss is `-A exp(p - p') + kl_weight (exp(r - p) - (r - p) - 1)`. Here `p'` is `p` held constant: each batch
//! gets one update, so the ratio is 1 and is never clipped.

use super::{
    example::Example,
    layout::{Targets, passes_sharing_prefixes},
    lora::{Gradients, factor_gradients},
    pass::{Forward, GradientSums, Trained, TrainingPass},
};
use crate::{
    backends::TrainingBackend,
    model::Decoder,
    overlays::{Adapter, TrainingOverlays},
};
use candle_core::{Result, Tensor};

/// A reply, standing for all the identical ones of its group, which are computed once.
pub struct WeightedReply {
    pub example: Example,
    pub copies: usize,
    /// The sum of the copies' advantages.
    pub advantage: f64,
}

/// Adds a reply to its group.
pub fn add_reply(group: &mut Vec<WeightedReply>, example: Example, advantage: f64) {
    match group.iter_mut().find(|known| known.example.tokens == example.tokens) {
        Some(known) => (known.copies, known.advantage) = (known.copies + 1, known.advantage + advantage),
        None => group.push(WeightedReply { example, copies: 1, advantage }),
    }
}

/// Sums over the replies' tokens.
pub struct PolicyGradients {
    pub gradients: Gradients,
    /// The estimate of the KL divergence that the loss uses.
    pub kl: f64,
    /// The sum of `p - r`. It estimates the same divergence, and one unlikely token cannot blow it up.
    pub log_ratio: f64,
}

/// `reference` is the adapter of the model that the KL term pulls towards, or `None` for the base model.
pub fn gradients<B: TrainingBackend>(
    decoder: &Decoder<B>,
    (adapter, reference): (&Adapter, Option<&Adapter>),
    groups: &[Vec<WeightedReply>],
    kl_weight: f64,
    tape_bytes: usize,
) -> Result<PolicyGradients> {
    let backend = &decoder.backend;
    let (own, theirs) = (adapter.to_backend(backend)?, reference.map(|it| it.to_backend(backend)).transpose()?);
    let [policy, reference] =
        [Some(&own), theirs.as_ref()].map(|low_ranks| TrainingOverlays { low_ranks, shifts: None, downs: None });
    let (mut loss, mut kl, mut log_ratio) = (0.0, 0.0, 0.0);
    let (mut tokens_computed, mut sums) = (0, GradientSums::<B>::new());
    for group in groups {
        let replies = Vec::from_iter(group.iter().filter(|reply| kl_weight > 0.0 || reply.advantage != 0.0));
        let (examples, mut replies) = (Vec::from_iter(replies.iter().map(|reply| &reply.example)), replies.into_iter());
        for packed in passes_sharing_prefixes(backend, &examples) {
            let pass = TrainingPass::new(decoder, policy, packed)?;
            let targets = pass.layout.predicting(packed.iter().map(|example| example.reply_tokens()));
            let reference =
                (kl_weight > 0.0).then(|| losses(&TrainingPass::new(decoder, reference, packed)?, &targets));
            let mut reference = reference.transpose()?.into_iter().flatten();
            let of_tokens = replies.by_ref().take(packed.len());
            let mut of_tokens = of_tokens.flat_map(|reply| reply.example.reply_tokens().map(move |_| reply));
            // The derivative of the loss in a token's cross-entropy, which is `-p`.
            let slope = |(cross_entropy, reply): (f64, &WeightedReply)| {
                let (gap, copies) =
                    (reference.next().map_or(0.0, |theirs| cross_entropy - theirs), reply.copies as f64);
                let divergence = copies * (gap.exp_m1() - gap);
                (kl, log_ratio) = (kl + divergence, log_ratio - copies * gap);
                loss += kl_weight * divergence - reply.advantage;
                (reply.advantage + kl_weight * copies * gap.exp_m1()) as f32
            };
            let (forward, mut slope) = (pass.forward(tape_bytes)?, slope);
            let slopes = |losses: Vec<f64>| losses.into_iter().zip(of_tokens.by_ref()).map(&mut slope).collect();
            let gradient = weighted_gradient(decoder, &pass, &forward, &targets, slopes)?;
            pass.backward(forward, &gradient, Trained::Adapter, &mut sums)?;
            tokens_computed += pass.layout.rows() * (1 + usize::from(kl_weight > 0.0));
        }
    }
    let factors = match sums.is_empty() {
        true => adapter.factors().map(Tensor::zeros_like).collect::<Result<_>>()?,
        false => factor_gradients(backend, adapter, &sums)?,
    };
    Ok(PolicyGradients { gradients: Gradients { loss, factors, tokens_computed }, kl, log_ratio })
}

/// The sum of `p - r` over a group's tokens, with no gradient.
pub fn log_ratio<B: TrainingBackend>(
    decoder: &Decoder<B>,
    (adapter, reference): (&Adapter, Option<&Adapter>),
    group: &[WeightedReply],
) -> Result<f64> {
    let examples = Vec::from_iter(group.iter().map(|reply| &reply.example));
    let cross_entropy = |adapter: Option<&Adapter>| -> Result<f64> {
        let low_ranks = adapter.map(|it| it.to_backend(&decoder.backend)).transpose()?;
        let (overlays, mut all) =
            (TrainingOverlays { low_ranks: low_ranks.as_ref(), shifts: None, downs: None }, Vec::new());
        for packed in passes_sharing_prefixes(&decoder.backend, &examples) {
            let pass = TrainingPass::new(decoder, overlays, packed)?;
            all.extend(losses(&pass, &pass.layout.predicting(packed.iter().map(|example| example.reply_tokens())))?);
        }
        let copies = group.iter().flat_map(|reply| reply.example.reply_tokens().map(|_| reply.copies as f64));
        Ok(all.into_iter().zip(copies).map(|(loss, copies)| loss * copies).sum())
    };
    Ok(cross_entropy(reference)? - cross_entropy(Some(adapter))?)
}

/// The cross-entropy of each target.
fn losses<B: TrainingBackend>(pass: &TrainingPass<B>, targets: &Targets) -> Result<Vec<f64>> {
    let (forward, mut losses) = (pass.forward(0)?, Vec::new());
    for (positions, tokens) in targets.chunks() {
        losses.extend(pass.cross_entropy(&forward, positions, tokens)?.0);
    }
    Ok(losses)
}

/// The gradient, with respect to the final hidden states, of a weighted sum of the targets' cross-entropies. `weights`
/// is given the cross-entropies of each chunk in turn.
fn weighted_gradient<B: TrainingBackend>(
    decoder: &Decoder<B>,
    pass: &TrainingPass<B>,
    forward: &Forward<B>,
    targets: &Targets,
    mut weights: impl FnMut(Vec<f64>) -> Vec<f32>,
) -> Result<B::Rows> {
    let backend = &decoder.backend;
    let mut gradient = backend.zeros(pass.layout.rows(), backend.config().hidden)?;
    for (positions, tokens) in targets.chunks() {
        let (losses, grad_logits) = pass.cross_entropy(forward, positions, tokens)?;
        // The rows are weighted here, where they are far narrower than the vocabulary.
        let rows = backend.tensor(&backend.matmul_backward(&grad_logits, decoder.head())?)?;
        let weights = Tensor::from_vec(weights(losses), (tokens.len(), 1), rows.device())?.to_dtype(rows.dtype())?;
        gradient = backend.add_at(gradient, positions, &backend.rows(&rows.broadcast_mul(&weights)?)?)?;
    }
    Ok(gradient)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{backends::CpuBackend, config::Config, model::check_weights, weights::Weights};
    use serde::Deserialize;
    use std::{collections::BTreeMap, fs, path::Path};
    use tokenizer::ModelFolder;

    /// What `scripts/grpo.py` wrote.
    #[derive(Deserialize)]
    struct Fixture {
        kl_weight: f64,
        groups: Vec<Group>,
        expected: BTreeMap<String, Expected>,
    }

    #[derive(Deserialize)]
    struct Group {
        prompt: Vec<u32>,
        replies: Vec<Vec<u32>>,
        rewards: Vec<f64>,
    }

    #[derive(Deserialize)]
    struct Expected {
        loss: f64,
        gradients: BTreeMap<String, Vec<f32>>,
    }

    fn weighted(Group { prompt, replies, rewards }: &Group) -> Vec<WeightedReply> {
        let (mean, mut group) = (rewards.iter().sum::<f64>() / rewards.len() as f64, Vec::new());
        for (reply, reward) in replies.iter().zip(rewards) {
            let example = Example::after(prompt, [&prompt[..], reply].concat(), usize::MAX).unwrap();
            add_reply(&mut group, example, reward - mean);
        }
        group
    }

    #[test]
    fn the_loss_and_the_gradient_equal_pytorchs() -> Result<()> {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
        let fixture: Fixture = serde_json::from_slice(&fs::read(fixtures.join("grpo.json"))?).unwrap();
        let groups = Vec::from_iter(fixture.groups.iter().map(weighted));
        let tokens = fixture.groups.iter().flat_map(|group| &group.replies).map(Vec::len).sum::<usize>() as f64;
        assert_eq!((groups[0].len(), fixture.expected.len()), (3, 2));
        for (family, expected) in &fixture.expected {
            let folder = fixtures.join("families").join(family);
            let config = Config::parse(&ModelFolder(folder.clone()).json("config.json").unwrap()).unwrap();
            let mut weights = Weights::index(&[folder.join("model.safetensors")], &config).unwrap();
            check_weights(&config, &mut weights).unwrap();
            let adapter = Adapter::read(&fixtures.join("overlays").join(family), &config).unwrap();
            let decoder = Decoder::load(CpuBackend::new(config, 1)?, weights).unwrap();

            let actual = gradients(&decoder, (&adapter, None), &groups, fixture.kl_weight, usize::MAX)?.gradients;
            assert!((actual.loss / tokens - expected.loss).abs() < 1e-4, "{family}: {}", actual.loss / tokens);
            let names = adapter
                .pairs
                .iter()
                .flat_map(|pair| ["A", "B"].map(|it| format!("{}.{}.lora_{it}", pair.layer, pair.module.name)));
            assert_eq!(actual.factors.len(), expected.gradients.len());
            for (name, gradient) in names.zip(&actual.factors) {
                let (ours, theirs) =
                    ((gradient / tokens)?.flatten_all()?.to_vec1::<f32>()?, &expected.gradients[&name]);
                let largest = theirs.iter().map(|value| value.abs()).fold(0.0, f32::max);
                let error = ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
                assert!(
                    ours.len() == theirs.len() && error < 1e-4 * largest.min(1.0),
                    "{family}, {name}: {error} of {largest}"
                );
            }
        }
        Ok(())
    }
}
