//! Tests that unsupported models, and models that do not fit in memory, are refused.

use super::*;

#[test]
fn what_cannot_be_run_is_refused_by_name_before_any_weight_is_loaded() {
    let truncated = copy();
    let weights = fs::read(truncated.path().join("model.safetensors")).unwrap();
    fs::write(truncated.path().join("model.safetensors"), &weights[..weights.len() - 10]).unwrap();
    let in_family = |name: &str, key, value| set(copy_of(&format!("families/{name}")), "config.json", key, value);
    for (folder, named) in [
        (with_setting("config.json", "model_type", json!("gpt2")), "`gpt2` is not supported"),
        (
            with_setting("config.json", "rope_scaling", json!({"type": "dynamic", "factor": 2})),
            "`rope_type` to \"dynamic\"",
        ),
        (with_setting("config.json", "rope_scaling", json!({"type": "yarn"})), "no `factor`"),
        (with_setting("config.json", "rope_scaling", json!({"type": "yarn", "factor": 2, "mscale": 2})), "`mscale`"),
        (with_setting("config.json", "rope_scaling", json!("linear")), "`rope_scaling`"),
        (with_setting("config.json", "partial_rotary_factor", json!(0.5)), "`partial_rotary_factor`"),
        (with_setting("config.json", "attention_bias", json!(true)), "no `model.layers.0.self_attn.q_proj.bias`"),
        (with_setting("config.json", "sliding_window", json!(4)), "`sliding_window`"),
        (with_setting("config.json", "is_causal", json!(false)), "`is_causal`"),
        (with_setting("config.json", "hidden_act", json!("gelu")), "`hidden_act`"),
        (with_setting("config.json", "rms_norm_eps", json!("1e-5")), "`rms_norm_eps`"),
        (with_setting("config.json", "quantization_config", json!({"bits": 4})), "`quantization_config`"),
        (with_setting("config.json", "architectures", json!(["LlamaForSequenceClassification"])), "`architectures`"),
        (
            with_setting("config.json", "quantization_config", json!({"quant_method": "awq"})),
            "(awq) is not supported; choose",
        ),
        (with_setting("config.json", "quantization_config", json!({"quant_method": "mxfp4"})), "(mxfp4)"),
        (
            with_setting(
                "config.json",
                "quantization_config",
                json!({"quant_method": "fp8", "weight_block_size": [1, 32]}),
            ),
            "(fp8)",
        ),
        (with_setting("config.json", "residual_multiplier", json!(0.5)), "`residual_multiplier`"),
        (with_setting("config.json", "num_local_experts", json!(4)), "`num_local_experts`"),
        (in_family("granitemoe", "num_experts_per_tok", json!(6)), "`num_experts_per_tok`"),
        (in_family("granitemoe", "num_local_experts", json!(4)), "no `model.layers.0.mlp.experts.0.gate_proj.weight`"),
        (in_family("smollm3", "no_rope_layers", json!([1, 0])), "`no_rope_layers`"),
        (in_family("gemma3", "attn_logit_softcapping", json!(50.0)), "`attn_logit_softcapping`"),
        (in_family("gemma3", "use_bidirectional_attention", json!(true)), "`use_bidirectional_attention`"),
        (in_family("gemma3-vision", "quantization_config", json!({"bits": 4})), "`quantization_config`"),
        (in_family("qwen3", "layer_types", json!(["full_attention", "linear_attention"])), "`layer_types`"),
        (in_family("mistral", "layer_types", json!(["full_attention", "sliding_attention"])), "`layer_types`"),
        (in_family("phi4", "partial_rotary_factor", json!(0.5)), "`short_factor`"),
        (in_family("mistral", "tie_word_embeddings", json!(true)), "`lm_head.weight` differs"),
        (with_setting("config.json", "num_key_value_heads", json!(0)), "`num_key_value_heads`"),
        (with_setting("config.json", "intermediate_size", json!(54)), "gate_proj.weight` has the shape"),
        (with_weight("model.layers.0.self_attn.q_norm.weight", |weight| Ok(weight.clone())), "q_norm"),
        (truncated, "model.safetensors is damaged"),
        (TempDir::new().unwrap(), "has no config.json"),
    ] {
        let Err(Error::Input(message)) = metadata(folder.path()) else { panic!("{named} passed") };
        assert!(message.contains(named), "{message}");
    }
}

/// Llama-3-8B's shape, with no weights.
fn large() -> ModelMetadata {
    let folder = copy();
    let config = json!({
        "model_type": "llama", "vocab_size": 128_256, "hidden_size": 4096, "intermediate_size": 14_336,
        "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131_072,
        "torch_dtype": "bfloat16",
    });
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    metadata(folder.path()).unwrap()
}

#[test]
fn memory_is_known_from_the_configuration_and_the_cache_is_sized_from_what_is_free() {
    let memory = |device, gigabytes: u64| {
        let options = LoadOptions { free_bytes: Some(gigabytes * 1_000_000_000), longest: 1000, ..on(device) };
        Budget::new(&large(), &options).map(|budget| budget.memory)
    };
    // The model has 8,030,261,248 parameters, of which 266,240 are in norms.
    assert_eq!(memory(Cpu, 64).unwrap().weights, 2 * (8_030_261_248 - 266_240));
    for (device, gigabytes) in [(Cpu, 17), (Cpu, 64), (Cuda(0), 24), (Cuda(0), 80)] {
        let memory = memory(device, gigabytes).unwrap();
        assert!(memory.total() <= memory.free && memory.cache_tokens >= 1000, "{memory:?}");
    }
    assert!(memory(Cuda(0), 80).unwrap().cache > 50_000_000_000);
    assert!(memory(Cpu, 17).unwrap().cache < memory(Cpu, 64).unwrap().cache);

    let Err(Error::Input(message)) = memory(Cpu, 16) else { panic!("it cannot fit") };
    assert!(message.contains("16.1 GB of weights") && message.contains("16.0 GB is free"), "{message}");
    // llama.cpp's Q8_0 file of this model has 8.54 GB.
    assert!(message.contains("a GGUF file of this model in Q8_0 would fit, at about 8.5 GB"), "{message}");
}

/// The published checkpoint of gpt-oss-20b has 13.76 GB.
#[test]
fn gpt_oss_is_sized_in_mxfp4_before_its_download() {
    let folder = copy();
    let config = json!({
        "model_type": "gpt_oss", "vocab_size": 201_088, "hidden_size": 2880, "intermediate_size": 2880,
        "num_hidden_layers": 24, "num_attention_heads": 64, "num_local_experts": 32,
        "quantization_config": {"quant_method": "mxfp4"},
    });
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    let budget = |device| {
        Budget::new(&metadata(folder.path()).unwrap(), &LoadOptions { free_bytes: Some(1 << 36), ..on(device) })
    };
    for device in [Cpu, Cuda(0)] {
        assert!((13.70e9..13.78e9).contains(&(budget(device).unwrap().memory.weights as f64)), "{device:?}");
    }
}

#[test]
fn an_adapter_on_the_experts_is_refused() {
    let (model, root) = (load(copy_of("families/qwen3-moe").path()), TempDir::new().unwrap());
    let lora =
        domain::model::overlay::Lora { projections: vec!["q_proj".into(), "up_proj".into()], ..Default::default() };
    let training = overlays::train(&model, overlays::Expected::of("qwen3-moe").fine_tune_request(lora), root.path());
    assert!(training.unwrap_err().to_string().contains("remove `up_proj` from `projections`"));
    let loading = model.open_adapter("m", &fixture("overlays/qwen2")).unwrap_err().to_string();
    assert!(loading.contains("adapters can change only attention"), "{loading}");
}

/// A reasoning model writes up to 16,384 tokens, and an H100 has about 84 GB free.
#[test]
fn an_8b_reasoning_model_can_be_trained_and_can_unlearn_on_an_80_gb_gpu() {
    let longest = 16_384 + 1000;
    for (rank, retained) in [(64, None), (0, Some(4))] {
        let lessons = Some(throughline_engine::TrainingNeeds { longest, rank, retained });
        let options = LoadOptions { free_bytes: Some(83_000_000_000), longest, training: lessons, ..on(Cuda(0)) };
        let memory = Budget::new(&large(), &options).unwrap().memory;
        assert!(memory.total() <= memory.free && memory.cache_tokens >= 2 * longest as u64, "{memory:?}");
    }
}

#[test]
fn a_pass_shrinks_before_a_model_is_refused() {
    let memory =
        |free| Budget::new(&large(), &LoadOptions { free_bytes: Some(free), longest: 1000, ..on(Cpu) }).unwrap().memory;
    let roomy = memory(64_000_000_000);
    let just_too_little = roomy.weights + roomy.working + 1000 * roomy.cache / roomy.cache_tokens - 1;
    assert!(memory(just_too_little).working < roomy.working);
}

#[test]
fn a_cache_that_is_too_small_names_the_size_that_is_needed() {
    let options = LoadOptions { cache_bytes: Some(1 << 20), free_bytes: Some(1 << 40), longest: 1000, ..on(Cpu) };
    // 1000 tokens × 4 bytes × (32 layers × 2048 keys and values + a state of 4096)
    let Err(Error::Input(message)) = Budget::new(&large(), &options) else { panic!("it cannot fit") };
    assert!(message.contains("THROUGHLINE_CACHE_MB to at least 266"), "{message}");
}
