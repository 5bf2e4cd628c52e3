//! The backward pass against finite differences, on each family's tiny checkpoint.

use super::{Example, Learner, lora::gradients};
use crate::{
    adapter::Adapter,
    config::Config,
    cpu::Cpu,
    decoder::{Decoder, check_weights},
    neutral::Neutral,
    weights::Weights,
};
use candle_core::{DType, Device, Result, Tensor};
use domain::{
    model::overlay::{Lora, PROJECTIONS},
    seed::SeededRng,
};
use std::{fs, path::Path};
use tokenizer::Folder;

fn random_like(tensor: &Tensor, size: f64, stream: &mut SeededRng) -> Result<Tensor> {
    let values = (0..tensor.elem_count()).map(|_| ((2.0 * stream.unit() - 1.0) * size) as f32);
    Tensor::from_vec(values.collect(), tensor.shape(), &Device::Cpu)
}

/// Of unequal lengths: past every window, past Phi-4's original context, and over two blocks of queries.
fn examples(stream: &mut SeededRng) -> Vec<Example> {
    let example = |(length, reply)| Example {
        tokens: (0..length).map(|_| stream.below(301) as u32).collect(),
        reply,
        steered_from: 0,
    };
    [(75, 68), (2, 1), (14, 9)].into_iter().map(example).collect()
}

/// Returns the gradients that it checked.
fn check<B: Learner>(name: &str, decoder: &Decoder<B>) -> Result<Vec<Vec<f32>>> {
    let (mut stream, projections) = (SeededRng::new(&name), PROJECTIONS.map(String::from).into());
    let lora = Lora { rank: 2, lora_alpha: 3.0, projections, ..Lora::default() };
    let mut adapter = Adapter::new(decoder.backend.config(), &lora, 0)?;
    for pair in &mut adapter.pairs {
        pair.factors[1] = random_like(&pair.factors[1], 0.2, &mut stream)?;
    }
    let examples = examples(&mut stream);
    let examples: Vec<&Example> = examples.iter().collect();
    let found = gradients(decoder, &adapter, &examples, usize::MAX)?.factors;
    assert_eq!(found.len(), adapter.factors().count());
    for (index, gradient) in found.iter().enumerate() {
        // Along the gradient, plus as much of another direction: an error in any of its values shows.
        let [own, other] = [gradient.clone(), random_like(gradient, 1.0, &mut stream)?]
            .map(|x| x.broadcast_div(&x.sqr()?.sum_all()?.sqrt()?));
        let (direction, length) = ((own? + other?)?, f64::from(gradient.sqr()?.sum_all()?.sqrt()?.to_scalar::<f32>()?));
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

    let found = values(found)?;
    assert_eq!(
        values(gradients(decoder, &adapter, &examples, 0)?.factors)?,
        found,
        "{name}: recomputing changed a bit"
    );
    // So many take two passes, whose gradients add up.
    let many = values(gradients(decoder, &adapter, &examples.repeat(12), 0)?.factors)?;
    assert_near(&many.concat().iter().map(|sum| sum / 12.0).collect::<Vec<_>>(), &found.concat());
    check_sharing(name, decoder, &adapter, &mut stream)?;
    Ok(found)
}

/// Examples that begin alike cost less together, and give what they give one by one.
fn check_sharing<B: Learner>(
    name: &str,
    decoder: &Decoder<B>,
    adapter: &Adapter,
    stream: &mut SeededRng,
) -> Result<()> {
    let first: Vec<u32> = (0..80).map(|_| stream.below(301) as u32).collect();
    let example = |(alike, length, reply): (usize, usize, usize)| Example {
        tokens: (0..length).map(|index| if index < alike { first[index] } else { (first[index] + 1) % 301 }).collect(),
        reply,
        steered_from: reply - 1,
    };
    // The first; one that parts from it in its prompt; one with its prompt; a short one, which LongRoPE turns otherwise.
    let examples = [(80, 80, 72), (67, 79, 75), (76, 78, 72), (9, 14, 6)].map(example);
    let together = gradients(decoder, adapter, &examples.each_ref(), usize::MAX)?;
    let short = if decoder.backend.config().long_after() < 77 { 0 } else { 5 };
    assert_eq!(together.tokens_computed, 79 + (78 - 67) + (77 - 71) + (13 - short), "{name}");

    let found = values(together.factors)?.concat();
    let (mut loss, mut sums) = (0.0, vec![0.0; found.len()]);
    for example in &examples {
        let alone = gradients(decoder, adapter, &[example], usize::MAX)?;
        sums.iter_mut().zip(values(alone.factors)?.concat()).for_each(|(sum, value)| *sum += value);
        loss += alone.loss;
    }
    assert!((together.loss - loss).abs() < 1e-3, "{name}: {} against {loss}", together.loss);
    assert_near(&found, &sums);
    Ok(())
}

fn values(tensors: Vec<Tensor>) -> Result<Vec<Vec<f32>>> {
    tensors.iter().map(|x| x.flatten_all()?.to_vec1()).collect()
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32]) {
    let largest = expected.iter().fold(0.0_f32, |largest, value| largest.max(value.abs()));
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3 * largest));
}

#[test]
fn gradients_match_finite_differences_in_every_family_on_both_backends() -> Result<()> {
    let families = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/families"))?;
    let families: Vec<_> = families.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(families.len() >= 12);
    for folder in families {
        let (name, scratch) = (folder.file_name().unwrap().display().to_string(), tempfile::tempdir()?);
        let config = Config::parse(&Folder(folder.clone()).json("config.json").unwrap()).unwrap();
        let weights = |file| {
            let mut weights = Weights::index(&[file]).unwrap();
            check_weights(&config, &mut weights).map(|()| weights).unwrap()
        };
        let (own, widened) = (folder.join("model.safetensors"), scratch.path().join("f32"));
        let mut tensors = candle_core::safetensors::load(&own, &Device::Cpu)?;
        tensors.values_mut().for_each(|tensor| *tensor = tensor.to_dtype(DType::F32).unwrap());
        candle_core::safetensors::save(&tensors, &widened)?;

        let cpu = Decoder::load(Cpu::new(config.clone(), 1)?, weights(own)).unwrap();
        let neutral =
            Decoder::load(Neutral::new(config.clone(), Device::Cpu, DType::F32, 1)?, weights(widened)).unwrap();
        assert_near(&check(&name, &cpu)?.concat(), &check(&name, &neutral)?.concat());
    }
    Ok(())
}
