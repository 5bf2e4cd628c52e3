//! Tests every family, on the CPU and candle backends, against transformers in f32.

use super::*;

/// Sends all the readouts and generations together, and returns their log-probabilities and texts.
pub fn ask(model: &LocalModel, expected: &Expected) -> (Vec<Vec<f64>>, Vec<Generation>) {
    let read = expected.readouts.iter().map(async |readout| read_out(model, readout).await);
    let write = expected
        .generations
        .iter()
        .map(async |generation| model.generate(&greedy(&generation.prompt, generation.max_tokens)).await.unwrap());
    block_on(futures::future::join(join_all(read), join_all(write)))
}

async fn read_out(model: &LocalModel, readout: &ExpectedReadout) -> Vec<f64> {
    let query =
        ReadoutRequest { prompt: readout.prompt.as_str().into(), candidates: readout.candidates.clone(), under: None };
    model.read_out(&query).await.unwrap().into_iter().map(f64::ln).collect()
}

pub fn largest_difference(actual: &[Vec<f64>], expected: &Expected) -> f64 {
    let (actual, expected) =
        (actual.concat(), Vec::from_iter(expected.readouts.iter().flat_map(|readout| &readout.log_probs)));
    assert!(actual.len() == expected.len() && actual.iter().all(|log_prob| log_prob.is_finite()));
    actual.iter().zip(expected).map(|(actual, expected)| (actual - expected).abs()).fold(0.0, f64::max)
}

/// Compares the model with transformers: on each request alone, on all in one batch with a cold and then a warm cache,
/// and with passes and a cache so small that prefixes are split and evicted.
pub fn check(folder: &Path, name: &str, roomy: LoadOptions, pass_sizes: &[usize]) {
    let expected = expected(name);
    let alone = expected.readouts.iter().map(|readout| block_on(read_out(&try_load(folder, roomy).unwrap(), readout)));
    let alone: Vec<Vec<f64>> = alone.collect();
    assert!(largest_difference(&alone, &expected) < 1e-3, "{name}: {}", largest_difference(&alone, &expected));

    let memory = Budget::new(&metadata(folder).unwrap(), &roomy).unwrap().memory;
    let cache_bytes = Some(520 * memory.cache / memory.cache_tokens);
    let tight = pass_sizes.iter().map(|&tokens| LoadOptions { cache_bytes, tokens_per_pass: Some(tokens), ..roomy });
    for options in tight.chain([roomy]) {
        let model = try_load(folder, options).unwrap();
        for _cold_then_warm in 0..2 {
            let (log_probs, written) = ask(&model, &expected);
            assert!(largest_difference(&log_probs, &expected) < 1e-3, "{name}, {options:?}");
            assert!(options.device != Cpu || log_probs == alone, "{name}: batching changed a bit");
            for (actual, expected) in written.into_iter().zip(&expected.generations) {
                let (tokens, cut_short) = (expected.ids.len(), expected.ids.len() == expected.max_tokens);
                assert_eq!(
                    actual,
                    Generation { text: expected.text.clone(), tokens, cut_short, ..Generation::default() },
                    "{name}"
                );
            }
        }
    }

    if let Some(rendered) = expected.rendered {
        let message = |turn: &Value| {
            Message::new(
                if turn["role"] == "user" { Role::User } else { Role::Assistant },
                turn["content"].as_str().unwrap(),
            )
        };
        assert_eq!(
            metadata(folder).unwrap().tokenizer.render(&Vec::from_iter(expected.conversation.iter().map(message))),
            Ok(rendered)
        );
    }
}

fn check_tiny(name: &str) {
    let folder = copy_of(name);
    // Mistral's window is 4, so these pass sizes split a prompt just before the window's edge, at it, and just after
    // it.
    check(folder.path(), name, on(Cpu), &[1, 3, 4, 5, 7]);

    widen(folder.path());
    check(folder.path(), name, on(CpuNeutral), &[7]);

    // Each family's fixture also has its configuration in the format that newer versions of transformers write.
    if name.starts_with("families/") {
        fs::rename(folder.path().join("config.new.json"), folder.path().join("config.json")).unwrap();
        check(folder.path(), name, on(Cpu), &[]);
    }
}

macro_rules! equal_to_transformers {
    ($($test:ident: $name:literal,)*) => { $(#[test] fn $test() { check_tiny($name) })* };
}

equal_to_transformers! {
    a_tied_bf16_checkpoint: "bf16",
    a_sharded_f32_checkpoint: "f32",
    llama_2_in_f16_with_biases: "families/llama2",
    llama_3_with_its_rope_scaling: "families/llama3",
    mistral_past_its_window: "families/mistral",
    gemma_1: "families/gemma",
    gemma_2_with_its_caps: "families/gemma2",
    gemma_3_with_its_two_ropes: "families/gemma3",
    gemma_3_beside_a_vision_tower: "families/gemma3-vision",
    qwen_2_with_windows_in_its_upper_layers: "families/qwen2",
    qwen_2_5_with_yarn: "families/qwen2.5",
    qwen_3: "families/qwen3",
    phi_3: "families/phi3",
    phi_4_within_and_past_its_original_context: "families/phi4",
    deepseek_r1_on_qwen_3_with_its_attn_factor: "families/deepseek-r1-qwen3",
    smollm3_with_unrotated_layers: "families/smollm3",
    olmo_3_with_norms_after_its_blocks: "families/olmo3",
    granite_with_experts_and_multipliers: "families/granitemoe",
    qwen_3_with_experts_and_a_dense_layer: "families/qwen3-moe",
    gpt_oss_with_sinks_and_a_clamped_gate: "families/gpt-oss",
}

#[test]
fn a_16_bit_cache_is_another_model_within_0_005_in_probability_and_the_same_in_any_batch() {
    for name in families().iter().map(|family| format!("families/{family}")) {
        let (folder, expected) = (copy_of(&name), expected(&name));
        let narrow = || {
            let metadata = metadata(folder.path()).unwrap().with_cache_type(Some(throughline_engine::CacheType::Int16));
            LocalModel::load(Checkpoint::open(metadata).unwrap(), on(Cpu)).unwrap()
        };
        let (wide, together) = (load(folder.path()), ask(&narrow(), &expected).0);
        assert!(together != ask(&wide, &expected).0 && narrow().card().fingerprint != wide.card().fingerprint);
        for (together, readout) in together.iter().zip(&expected.readouts) {
            assert_eq!(*together, block_on(read_out(&narrow(), readout)), "{name}");
            // A random model's probabilities are all tiny, so each must be within 0.5% of itself.
            assert!(together.iter().zip(&readout.log_probs).all(|(a, b)| (a - b).abs() < 0.005), "{name}");
        }
    }
}

/// One checkpoint's largest error is too noisy to judge alone, so the bound is on the mean over the families.
pub fn check_16_bits(device: throughline_engine::Device) {
    let ratio = |family: String| {
        let name = format!("families/{family}");
        let (model, expected) = (try_load(copy_of(&name).path(), on(device)).unwrap(), expected(&name));
        largest_difference(&ask(&model, &expected).0, &expected) / expected.rounding
    };
    let ratios: Vec<f64> = families().into_iter().map(ratio).collect();
    assert!(ratios.iter().sum::<f64>() < 1.5 * ratios.len() as f64, "{ratios:?}");
}

#[test]
fn in_16_bits_the_candle_backend_strays_about_as_far_as_transformers_does() {
    check_16_bits(CpuNeutral);
}

#[tokio::test]
async fn minilm() {
    use domain::model::Embedder;
    let folder =
        match fetch::Hub::from_env().unwrap().snapshot(domain::experiment::DEFAULT_EMBEDDER, |_| Ok(()), &|_| ()).await
        {
            Ok(snapshot) => snapshot.folder,
            Err(error) if std::env::var_os("CI").is_none() => {
                return writeln!(std::io::stderr(), "skipped: {error}").unwrap();
            }
            Err(error) => panic!("{error}"),
        };
    let bert = throughline_engine::BertEmbedder::load(&folder).unwrap();
    // The expected similarities come from transformers, with mean pooling.
    for (first, second, expected) in [
        ("4 + 3 = 7.", "4 + 3 = 8.", 0.867364),
        ("Ann has the cat.", "The cat belongs to Ann.", 0.906484),
        ("Ann has the cat.", "It rains in Zürich.", 0.095999),
    ] {
        assert!((bert.similarity(first, second).await.unwrap() - expected).abs() < 1e-4, "{second}");
    }
    let long = |ending: &str| "It rains. ".repeat(100) + &ending.repeat(100);
    assert!(
        bert.similarity(&long("Ann has the cat. "), &long("Prices fell. ")).await.unwrap() < 0.9,
        "the end was cut off"
    );
    assert!(bert.similarity("", "x").await.unwrap().is_finite());
}

#[tokio::test]
async fn smollm2() {
    let hub = fetch::Hub::from_env().unwrap();
    match hub.snapshot("HuggingFaceTB/SmolLM2-135M-Instruct", |_| Ok(()), &|_| ()).await {
        Ok(snapshot) => {
            check(&snapshot.folder, "smollm2", on(Cpu), &[7]);
            inspection::check("smollm2", &load(&snapshot.folder));
        }
        Err(error) if std::env::var_os("CI").is_none() => writeln!(std::io::stderr(), "skipped: {error}").unwrap(),
        Err(error) => panic!("{error}"),
    }
}
