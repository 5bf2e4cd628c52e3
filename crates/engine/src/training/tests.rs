//! Tests the backward pass against finite differences, on each family's tiny checkpoint.

use super::{example::Example, lora::gradients};
use crate::{
    backends::{CandleBackend, CpuBackend, TrainingBackend},
    config::Config,
    model::{Decoder, check_weights},
    overlays::Adapter,
    weights::Weights,
};
use candle_core::{DType, Device, Result, Tensor};
use domain::{
    model::overlay::{Lora, PROJECTIONS},
    seed::SeededRng,
};
use std::{fs, path::Path};
use tokenizer::ModelFolder;

fn random_like(tensor: &Tensor, size: f64, rng: &mut SeededRng) -> Result<Tensor> {
    let values = (0..tensor.elem_count()).map(|_| ((2.0 * rng.unit() - 1.0) * size) as f32);
    Tensor::from_vec(values.collect(), tensor.shape(), &Device::Cpu)
}

/// Examples of unequal lengths. The longest exceeds every sliding window and Phi-4's original context, and spans two
/// blocks of queries.
fn examples(rng: &mut SeededRng) -> Vec<Example> {
    let example = |(length, reply)| Example {
        tokens: (0..length).map(|_| rng.below(301) as u32).collect(),
        reply,
        steered_from: 0,
    };
    [(75, 68), (2, 1), (14, 9)].into_iter().map(example).collect()
}

/// Checks the gradient of every LoRA factor, and returns those gradients.
fn check<B: TrainingBackend>(name: &str, decoder: &Decoder<B>) -> Result<Vec<Vec<f32>>> {
    let (mut rng, projections) = (SeededRng::new(&name), PROJECTIONS.map(String::from).into());
    let lora = Lora { rank: 2, lora_alpha: 3.0, projections, ..Lora::default() };
    let mut adapter = Adapter::new(decoder.backend.config(), &lora, 0)?;
    for pair in &mut adapter.pairs {
        pair.factors[1] = random_like(&pair.factors[1], 0.2, &mut rng)?;
    }
    let examples = examples(&mut rng);
    let examples: Vec<&Example> = examples.iter().collect();
    let actual = gradients(decoder, &adapter, &examples, usize::MAX)?.factors;
    assert_eq!(actual.len(), adapter.factors().count());
    for (index, gradient) in actual.iter().enumerate() {
        // The direction is the gradient plus a random direction of the same length, so that an error in any value
        // shows.
        let [along, other] = [gradient.clone(), random_like(gradient, 1.0, &mut rng)?]
            .map(|x| x.broadcast_div(&x.sqr()?.sum_all()?.sqrt()?));
        let (direction, length) =
            ((along? + other?)?, f64::from(gradient.sqr()?.sum_all()?.sqrt()?.to_scalar::<f32>()?));
        let step = (0.02 / length).min(0.01);
        let loss_at = |step: f64| {
            let mut moved = adapter.clone();
            let factor = moved.factors_mut().nth(index).unwrap();
            *factor = (&*factor + (&direction * step)?)?;
            Result::Ok(gradients(decoder, &moved, &examples, usize::MAX)?.loss)
        };
        let measured = (loss_at(step)? - loss_at(-step)?) / (2.0 * step);
        let claimed = f64::from((gradient * &direction)?.sum_all()?.to_scalar::<f32>()?);
        assert!((measured - claimed).abs() < 0.01 * length, "{name}, factor {index}: {measured} against {claimed}");
    }

    let actual = values(actual)?;
    assert_eq!(
        values(gradients(decoder, &adapter, &examples, 0)?.factors)?,
        actual,
        "{name}: recomputing changed a bit"
    );
    // This many examples need two passes, whose gradients must add up.
    let many = values(gradients(decoder, &adapter, &examples.repeat(12), 0)?.factors)?;
    assert_near(&many.concat().iter().map(|sum| sum / 12.0).collect::<Vec<_>>(), &actual.concat());
    check_sharing(name, decoder, &adapter, &mut rng)?;
    Ok(actual)
}

/// Checks that examples with a common prefix cost fewer tokens together, and give the same gradients as they do one by
/// one.
fn check_sharing<B: TrainingBackend>(
    name: &str,
    decoder: &Decoder<B>,
    adapter: &Adapter,
    rng: &mut SeededRng,
) -> Result<()> {
    let first: Vec<u32> = (0..80).map(|_| rng.below(301) as u32).collect();
    let example = |(alike, length, reply): (usize, usize, usize)| Example {
        tokens: (0..length).map(|index| if index < alike { first[index] } else { (first[index] + 1) % 301 }).collect(),
        reply,
        steered_from: reply - 1,
    };
    // After the first example come one that diverges from it within the prompt, one with the same prompt, and a short
    // one that LongRoPE rotates differently.
    let examples = [(80, 80, 72), (67, 79, 75), (76, 78, 72), (9, 14, 6)].map(example);
    let together = gradients(decoder, adapter, &examples.each_ref(), usize::MAX)?;
    let short = if decoder.backend.config().long_after() < 77 { 0 } else { 5 };
    assert_eq!(together.tokens_computed, 79 + (78 - 67) + (77 - 71) + (13 - short), "{name}");

    let actual = values(together.factors)?.concat();
    let (mut loss, mut sums) = (0.0, vec![0.0; actual.len()]);
    for example in &examples {
        let alone = gradients(decoder, adapter, &[example], usize::MAX)?;
        sums.iter_mut().zip(values(alone.factors)?.concat()).for_each(|(sum, value)| *sum += value);
        loss += alone.loss;
    }
    assert!((together.loss - loss).abs() < 1e-3, "{name}: {} against {loss}", together.loss);
    assert_near(&actual, &sums);
    Ok(())
}

fn values(tensors: Vec<Tensor>) -> Result<Vec<Vec<f32>>> {
    tensors.iter().map(|x| x.flatten_all()?.to_vec1()).collect()
}

#[track_caller]
fn assert_near(actual: &[f32], expected: &[f32]) {
    let largest = expected.iter().fold(0.0_f32, |largest, value| largest.max(value.abs()));
    assert!(actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3 * largest));
}

#[test]
fn gradients_match_finite_differences_in_every_family_on_both_backends() -> Result<()> {
    let families = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/families"))?;
    let families: Vec<_> = families.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(families.len() >= 18);
    for folder in families {
        let (name, scratch) = (folder.file_name().unwrap().display().to_string(), tempfile::tempdir()?);
        let mut json = ModelFolder(folder.clone()).json("config.json").unwrap();
        // The loss jumps wherever a token changes experts, so here each token takes all five. The integration tests
        // compare training with fewer against PyTorch.
        json["num_experts_per_tok"] = 5.into();
        let config = Config::parse(&json).unwrap();
        let weights = |file| {
            let mut weights = Weights::index(&[file], &config).unwrap();
            check_weights(&config, &mut weights).map(|()| weights).unwrap()
        };
        let (original, widened) = (folder.join("model.safetensors"), scratch.path().join("f32"));
        let mut tensors = candle_core::safetensors::load(&original, &Device::Cpu)?;
        tensors.values_mut().for_each(|tensor| *tensor = tensor.to_dtype(DType::F32).unwrap());
        candle_core::safetensors::save(&tensors, &widened)?;

        let cpu = Decoder::load(CpuBackend::new(config.clone(), 1)?, weights(original)).unwrap();
        let candle =
            Decoder::load(CandleBackend::new(config.clone(), Device::Cpu, DType::F32, 1)?, weights(widened)).unwrap();
        assert_near(&check(&name, &cpu)?.concat(), &check(&name, &candle)?.concat());
    }
    Ok(())
}
