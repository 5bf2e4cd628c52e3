//! Tests checkpoints in FP8, MXFP4 and GGUF against transformers on their decoded weights. `scripts/quantised.py` says
//! how each fixture was made.

use super::*;
use domain::model::overlay::Lora;

/// A copy of a fixture, and the path that names its model.
fn quantised(name: &str) -> (TempDir, PathBuf) {
    let folder = copy_of(&format!("quantised/{name}"));
    let path = folder.path().join(if name.starts_with("gguf") { "model.gguf" } else { "" });
    (folder, path)
}

fn check(name: &str, formats: &str) {
    let (_folder, path) = quantised(name);
    oracle::check(&path, &format!("quantised/{name}"), on(Cpu), &[7]);
    assert_eq!(load(&path).card().dtype, formats);
}

macro_rules! equal_to_transformers {
    ($($test:ident: $name:literal in $formats:literal,)*) => { $(#[test] fn $test() { check($name, $formats) })* };
}

equal_to_transformers! {
    fp8_with_scales_by_block: "fp8-blocks" in "FP8",
    fp8_experts_with_scales_by_row: "fp8-rows" in "FP8",
    gpt_oss_in_mxfp4: "mxfp4" in "MXFP4",
    llama_3_in_every_gguf_format: "gguf-llama3" in "Q4_0 + Q4_1 + Q5_0 + Q5_1 + Q8_0 + Q4_K + Q5_K + Q6_K",
    smollm3_in_gguf: "gguf-smollm3" in "Q8_0",
    qwen_2_in_gguf: "gguf-qwen2" in "f16",
    qwen_3_in_gguf: "gguf-qwen3" in "bf16",
    qwen_3_with_experts_in_gguf: "gguf-qwen3-moe" in "Q8_0",
    granite_in_gguf: "gguf-granitemoe" in "Q8_0",
    gpt_oss_in_gguf: "gguf-gpt-oss" in "Q8_0 + MXFP4",
}

#[test]
fn a_gpu_backend_widens_quantised_weights_to_16_bits() {
    check_16_bits(CpuNeutral, &["fp8-blocks", "gguf-llama3"]);
}

/// The bound is three times transformers' own largest error in bf16.
pub fn check_16_bits(device: throughline_engine::Device, names: &[&str]) {
    for name in names {
        let ((_folder, path), expected) = (quantised(name), expected(&format!("quantised/{name}")));
        let log_probs = oracle::ask(&try_load(&path, on(device)).unwrap(), &expected).0;
        assert!(oracle::largest_difference(&log_probs, &expected) < 3.0 * expected.rounding, "{name}");
    }
}

#[test]
fn quantised_weights_take_the_memory_of_their_file_and_can_be_trained() {
    let ((_folder, path), root) = (quantised("gguf-llama3"), TempDir::new().unwrap());
    let weights = Budget::new(&metadata(&path).unwrap(), &on(Cpu)).unwrap().memory.weights;
    // The rest of the file is its header.
    assert!((0..8000).contains(&(path.metadata().unwrap().len() - weights)));

    let (model, lora) = (load(&path), Lora { learning_rate: 0.003, ..Lora::default() });
    let request = overlays::Expected::of("llama3").fine_tune_request(lora);
    let losses = overlays::train(&model, request, root.path()).unwrap().pop().unwrap().losses;
    assert!(losses.is_sorted_by(|earlier, later| later < earlier) && losses.len() == 3, "{losses:?}");
    let unlearned = block_on(model.unlearn(&unlearning::case("llama3", None).0)).unwrap().unwrap();
    assert!(unlearned.iterations[4].log_prob < unlearned.log_prob);
}

/// The bytes of a GGUF fixture, with the first `from` replaced.
fn edited(from: &[u8], to: &[u8]) -> Vec<u8> {
    let bytes = fs::read(fixture("quantised/gguf-smollm3/model.gguf")).unwrap();
    let at = bytes.windows(from.len()).position(|window| window == from).unwrap();
    [&bytes[..at], to, &bytes[at + from.len()..]].concat()
}

#[test]
fn a_gguf_file_is_sized_or_refused_from_its_header_alone() {
    let folder = TempDir::new().unwrap();
    let (path, whole) = (folder.path().join("model.gguf"), edited(b"GGUF", b"GGUF"));
    let from_header = |bytes: &[u8]| {
        fs::write(folder.path().join("model.gguf.header"), &bytes[..12_000]).unwrap();
        throughline_engine::check_config(&path).and_then(|()| metadata(&path))
    };
    let weights = |metadata: ModelMetadata| Budget::new(&metadata, &on(Cpu)).unwrap().memory.weights;
    assert_eq!(weights(from_header(&whole).unwrap()), weights(metadata(&quantised("gguf-smollm3").1).unwrap()));

    // A tensor's entry has its name, its number of dimensions, their sizes and its type.
    let entry = |kind: u32| {
        [&b"blk.0.attn_q.weight\x02\0\0\0"[..], &[32_u64.to_le_bytes(); 2].concat(), &kind.to_le_bytes()].concat()
    };
    for (bytes, named) in [
        (edited(&entry(8), &entry(23)), "one of the IQ formats, which is not supported; choose a GGUF file in Q8_0"),
        (edited(&entry(8), &entry(12)), "Q4_K with the shape [32, 32]"),
        (edited(b"smollm3", b"bloomer"), "`bloomer` is not supported in GGUF"),
        (edited(b"rope.dimension_count", b"attention.clamp_kqvs"), "`smollm3.attention.clamp_kqvs`"),
        (edited(b"gpt2", b"bert"), "tokenizer (`bert`"),
        (edited(b"GGUF", b"GGML"), "not a GGUF file"),
        ([&whole[..8], &[0xff; 8], &whole[16..]].concat(), "too many entries"),
    ] {
        let Err(Error::Input(message)) = from_header(&bytes) else { panic!("{named} passed") };
        assert!(message.contains(named), "{message}");
    }
    for length in (0..whole.len() - 32).step_by(997) {
        fs::write(&path, &whole[..length]).unwrap();
        let Err(Error::Input(message)) = metadata(&path) else { panic!("{length} bytes passed") };
        assert!(message.contains("fetch it again"), "{message}");
    }
}
