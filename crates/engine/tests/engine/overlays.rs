//! Tests steering against a PyTorch forward hook, and adapters and their training against PEFT.

use super::*;
use domain::model::overlay::{FineTuneProgress, FineTuneRequest, HeadShift, Lora, Overlay};
use futures::TryStreamExt;

#[derive(Deserialize)]
pub struct Expected {
    pub prompt: String,
    /// The prompt, and the start of a reply.
    pub text: String,
    pub candidates: Vec<String>,
    heads: Vec<f64>,
    shifts: Vec<(usize, usize, Vec<f32>)>,
    pub steered: Vec<f64>,
    steered_text: String,
    pub adapted: Vec<f64>,
    examples: Vec<(String, String)>,
    pub losses: Vec<f64>,
    trained: Vec<f64>,
}

impl Expected {
    pub fn of(family: &str) -> Self {
        serde_json::from_slice(&fs::read(fixture(&format!("overlays/{family}.json"))).unwrap()).unwrap()
    }

    pub fn steering(&self, alpha: f32) -> Overlay {
        let shift = |(layer, head, shift): &(usize, usize, Vec<f32>)| HeadShift {
            layer: *layer,
            head: *head,
            shift: shift.iter().map(|value| alpha * value).collect(),
        };
        Overlay::steering(self.shifts.iter().map(shift).collect())
    }

    pub async fn read(&self, model: &LocalModel, overlay: Option<&Overlay>) -> Vec<f64> {
        let under = overlay.map(|overlay| overlay.request_for(&self.prompt));
        model
            .log_probs(&ReadoutRequest {
                prompt: self.text.as_str().into(),
                candidates: self.candidates.clone(),
                under,
            })
            .await
            .unwrap()
    }

    pub fn fine_tune_request(&self, lora: Lora) -> FineTuneRequest {
        FineTuneRequest { examples: self.examples.clone(), lora, ..Default::default() }
    }
}

#[track_caller]
pub fn assert_near(actual: &[f64], expected: &[f64], family: &str) {
    let is_near = actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3);
    assert!(is_near, "{family}: {actual:?} is not {expected:?}");
}

pub fn train(model: &LocalModel, request: FineTuneRequest, root: &Path) -> domain::Result<Vec<FineTuneProgress>> {
    block_on(model.fine_tune("lab/tiny", request, root)?.try_collect())
}

pub fn each_family_on_both_backends(check: impl Fn(&str, &LocalModel, &Expected)) {
    for family in families() {
        check(&family, &load(copy_of(&format!("families/{family}")).path()), &Expected::of(&family));
    }
    each_family_in_f32(CpuNeutral, check);
}

pub fn each_family_in_f32(device: throughline_engine::Device, check: impl Fn(&str, &LocalModel, &Expected)) {
    for family in families() {
        let folder = copy_of(&format!("families/{family}"));
        widen(folder.path());
        let tight = LoadOptions { tokens_per_pass: Some(7), ..on(device) };
        check(&family, &try_load(folder.path(), tight).unwrap(), &Expected::of(&family));
    }
}

pub fn check_one_batch(family: &str, model: &LocalModel, expected: &Expected) {
    let (steering, adapter) =
        (expected.steering(1.0), model.open_adapter("m", &fixture(&format!("overlays/{family}"))).unwrap());
    let write = GenerateRequest { under: Some(steering.request_for(&expected.prompt)), ..greedy(&expected.prompt, 12) };
    let reads = join_all([Some(&steering), Some(&adapter), None].map(|overlay| expected.read(model, overlay)));
    let (read, heads, written) =
        block_on(futures::future::join3(reads, model.head_outputs(&expected.text), model.generate(&write)));
    assert_near(&read[0], &expected.steered, family);
    assert_near(&read[1], &expected.adapted, family);
    assert_near(&Vec::from_iter(heads.unwrap().values.into_iter().map(f64::from)), &expected.heads, family);
    assert_eq!(written.unwrap().text, expected.steered_text, "{family}");
    assert!(read[0] != read[2] && read[1] != read[2]);
}

#[test]
fn in_one_batch_steering_equals_a_forward_hook_and_an_adapter_equals_peft() {
    each_family_on_both_backends(check_one_batch);
}

/// Trains three steps from the fixture's adapter, and returns the losses and the readout afterwards.
pub fn three_steps(family: &str, model: &LocalModel, expected: &Expected) -> (Vec<f64>, Vec<f64>) {
    let (start, root) =
        (model.open_adapter("m", &fixture(&format!("overlays/{family}"))).ok(), TempDir::new().unwrap());
    let request =
        FineTuneRequest { start, ..expected.fine_tune_request(Lora { learning_rate: 0.01, ..Lora::default() }) };
    let FineTuneProgress { losses, adapter } = train(model, request, root.path()).unwrap().pop().unwrap();
    (losses, block_on(expected.read(model, adapter.as_ref())))
}

pub fn check_training(family: &str, model: &LocalModel, expected: &Expected) {
    let (losses, trained) = three_steps(family, model, expected);
    assert_near(&losses, &expected.losses, family);
    assert_near(&trained, &expected.trained, family);
}

#[test]
fn three_steps_of_training_equal_pytorchs() {
    each_family_on_both_backends(check_training);
}

#[test]
fn a_strength_of_zero_changes_no_bit_and_an_edit_reuses_the_prompt() {
    let (model, expected) = (load(copy_of("families/llama3").path()), Expected::of("llama3"));
    let (plain, cost) = (block_on(expected.read(&model, None)), model.work().tokens_computed);
    assert_eq!(block_on(expected.read(&model, Some(&expected.steering(0.0)))), plain);
    let shared = model.count_tokens(&expected.prompt).unwrap() as u64 - 1;
    assert_eq!(model.work().tokens_computed, 2 * cost - shared);
    let alone = block_on(expected.read(&load(copy_of("families/llama3").path()), Some(&expected.steering(1.0))));
    assert_eq!(block_on(expected.read(&model, Some(&expected.steering(1.0)))), alone);
    assert_eq!(block_on(expected.read(&model, None)), plain);
}

#[test]
fn prompts_of_3_and_11_tokens_give_the_same_alone_and_batched_with_and_without_steering() {
    let steering = edit_of(3);
    let asked = |prompt: &str| {
        [None, Some(steering.request_for(prompt))].map(|under| ReadoutRequest { under, ..query(prompt) })
    };
    let queries = [asked("<s>The train"), asked("<s>The train is at 9 at 12 is the answer")].concat();
    for device in [Cpu, CpuNeutral] {
        let fresh = || try_load(&fixture("f32"), on(device)).unwrap();
        let model = fresh();
        assert_eq!([0, 2].map(|index| model.count_tokens(&queries[index].prompt.text()).unwrap()), [3, 11]);
        let together = block_on(join_all(queries.iter().map(|query| model.log_probs(query))));
        assert!(together[0] != together[1] && together[2] != together[3]);
        for (together, query) in together.into_iter().zip(&queries) {
            let alone = block_on(fresh().log_probs(query)).unwrap();
            assert!(together.unwrap().iter().zip(alone).all(|(a, b)| (a - b).abs() < 1e-4), "{query:?}");
        }
    }
}

/// Steers one head in the first layer of the f32 checkpoint, which has a hidden size of 8 and 4 heads of width 4.
fn edit_of(head: usize) -> Overlay {
    Overlay::steering(vec![HeadShift { layer: 0, head, shift: vec![1.0, -2.0, 3.0, -4.0] }])
}

#[test]
fn an_edit_of_head_3_reaches_columns_12_to_15_of_o_proj_and_no_other() {
    const NAME: &str = "model.layers.0.self_attn.o_proj.weight";
    let reaches = |column: usize, device| {
        let folder = copy_of("f32");
        let index: Value =
            serde_json::from_slice(&fs::read(fixture("f32/model.safetensors.index.json")).unwrap()).unwrap();
        let shard = folder.path().join(index["weight_map"][NAME].as_str().unwrap());
        let mut weights = candle_core::safetensors::load(&shard, &Device::Cpu).unwrap();
        let alone = weights[NAME].narrow(1, column, 1).unwrap().pad_with_zeros(1, column, 15 - column).unwrap();
        weights.insert(NAME.into(), alone);
        candle_core::safetensors::save(&weights, shard).unwrap();
        let model = try_load(folder.path(), on(device)).unwrap();
        let read = |under| block_on(model.log_probs(&ReadoutRequest { under, ..query("<s>The") })).unwrap();
        read(None).iter().zip(read(Some(edit_of(3).request_for("<s>The")))).any(|(a, b)| (a - b).abs() > 1e-4)
    };
    for device in [Cpu, CpuNeutral] {
        assert_eq!(Vec::from_iter((0..16).filter(|&column| reaches(column, device))), [12, 13, 14, 15]);
    }
}

#[test]
fn other_heads_another_strength_and_an_adapter_retrained_in_place_each_miss_the_response_cache_and_the_prefix_cache() {
    let (model, expected) = (load(copy_of("families/llama3").path()), Expected::of("llama3"));
    let (fewer, folder) =
        (Expected { shifts: expected.shifts[1..].into(), ..Expected::of("llama3") }, copy_of("overlays/llama3"));
    let mut seen = Vec::new();
    let mut check = |overlay: Overlay| {
        let key = domain::seed::digest(&ReadoutRequest { under: Some(overlay.request_for("<s>")), ..query("<s>") });
        let read = block_on(expected.read(&model, Some(&overlay)));
        assert!(seen.iter().all(|(other_key, other)| *other_key != key && *other != read), "{}", seen.len());
        seen.push((key, read));
    };
    [expected.steering(1.0), expected.steering(0.5), fewer.steering(1.0)].into_iter().for_each(&mut check);
    check(model.open_adapter("m", folder.path()).unwrap());
    let path = folder.path().join("adapter_model.safetensors");
    let mut weights = candle_core::safetensors::load(&path, &Device::Cpu).unwrap();
    weights.values_mut().for_each(|weight| *weight = (&*weight * 2.0).unwrap());
    candle_core::safetensors::save(&weights, path).unwrap();
    check(model.open_adapter("m", folder.path()).unwrap());
}

#[test]
fn a_diverging_loss_and_an_overlong_example_are_refused_and_leave_the_model_as_it_was() {
    let (model, expected, root) = (load(&fixture("bf16")), Expected::of("llama3"), TempDir::new().unwrap());
    let before = block_on(expected.read(&model, None));
    for learning_rate in [100.0, 1e30] {
        let error = train(&model, expected.fine_tune_request(Lora { learning_rate, ..Lora::default() }), root.path())
            .unwrap_err();
        assert!(matches!(&error, Error::Input(message) if message.contains("diverged")), "{error}");
    }
    let long = FineTuneRequest {
        examples: vec![("<s>".into(), "é".repeat(600))],
        ..expected.fine_tune_request(Lora::default())
    };
    assert!(matches!(train(&model, long, root.path()), Err(Error::TooLong { limit: 1024, .. })));
    assert_eq!(block_on(expected.read(&model, None)), before);
}

#[test]
fn an_adapter_for_another_model_or_of_another_kind_is_refused() {
    let (model, root) = (load(copy_of("families/llama3").path()), TempDir::new().unwrap());
    let refuses = |model: &LocalModel, folder: &Path, expected: &str| match model.open_adapter("lab/tiny", folder) {
        Err(Error::Input(message)) => assert!(message.contains(expected), "{message}"),
        other => panic!("{expected}: {other:?}"),
    };
    refuses(&model, &fixture("overlays/qwen3"), "is for another model");
    refuses(&model, &fixture("overlays/gemma3"), "is for another model");
    refuses(&model, &fixture("bf16"), "has no adapter_config.json");
    let with = |key: &str, value: Value| set(copy_of("overlays/llama3"), "adapter_config.json", key, value);
    for (key, value, expected) in [
        ("base_model_name_or_path", json!("lab/other"), "was trained on `lab/other`"),
        ("use_dora", json!(true), "sets `use_dora`"),
        ("init_lora_weights", json!("pissa"), "sets `init_lora_weights`"),
        ("alpha_pattern", json!({"q_proj": 8}), "sets `alpha_pattern`"),
        ("peft_type", json!("IA3"), "only LORA"),
        ("r", json!(4), "at rank 4"),
    ] {
        refuses(&model, with(key, value).path(), expected);
    }
    assert!(model.open_adapter("lab/tiny", with("base_model_name_or_path", json!("mirror/Tiny")).path()).is_ok());

    // Under rsLoRA the scale is alpha / √r, so this alpha gives the fixture's scale.
    let (expected, rescaled) = (Expected::of("llama3"), with("use_rslora", json!(true)));
    let rescaled = set(rescaled, "adapter_config.json", "lora_alpha", json!(1.5 * 2_f64.sqrt()));
    let overlay = model.open_adapter("lab/tiny", rescaled.path()).unwrap();
    assert_near(&block_on(expected.read(&model, Some(&overlay))), &expected.adapted, "rsLoRA");

    let ours = train(&load(&fixture("bf16")), expected.fine_tune_request(Lora::default()), root.path())
        .unwrap()
        .pop()
        .unwrap();
    let retrained = load(with_weight("model.norm.weight", |weight| weight * 2.0).path());
    refuses(&retrained, ours.adapter.unwrap().adapter().unwrap(), "whose weights differ");
}
