//! Tests of damaged or changing files, and of requests that fail in a batch with others.

use super::*;
use domain::model::{
    Embedder,
    overlay::{HeadShift, Overlay},
};
use std::time::SystemTime;

#[test]
fn a_nan_under_one_edit_fails_no_sequence_that_shares_its_prompt() {
    let prompt = "<s>The train leaves at 9";
    let under = |value: Option<f32>| {
        let overlay =
            value.map(|value| Overlay::steering(vec![HeadShift { layer: 0, head: 1, shift: vec![value; 4] }]));
        ReadoutRequest {
            under: overlay.map(|overlay| overlay.request_for(prompt)),
            ..query(&format!("{prompt} and the bus"))
        }
    };
    let queries = [Some(f32::NAN), None, Some(0.5)].map(under);
    for device in [Cpu, CpuNeutral] {
        let fresh = || try_load(&fixture("f32"), on(device)).unwrap();
        let model = fresh();
        let actual = block_on(join_all(queries.iter().map(|query| model.log_probs(query))));
        assert!(matches!(&actual[0], Err(Error::Diverged(_))), "{actual:?}");
        for (actual, query) in actual.into_iter().zip(&queries).skip(1) {
            overlays::assert_near(&actual.unwrap(), &block_on(fresh().log_probs(query)).unwrap(), "beside a NaN");
        }
    }
}

#[test]
fn a_nan_is_never_given_as_a_heads_output() {
    let folder = with_weight("model.layers.0.input_layernorm.weight", |weight| weight * f64::NAN);
    let error = block_on(load(folder.path()).head_outputs("<s>The")).unwrap_err();
    assert!(error.to_string().contains("not a number, with bf16 weights"), "{error}");
}

#[test]
fn files_that_change_after_they_were_read_are_refused_and_the_next_load_takes_the_new_ones() {
    let other = with_weight("model.norm.weight", |weight| weight * 2.0);
    let retrained = fs::read(other.path().join("model.safetensors")).unwrap();
    let overwrite = |folder: &TempDir, name: &str, bytes: &[u8]| {
        let mut file = fs::File::create(folder.path().join(name)).unwrap();
        file.write_all(bytes).and_then(|()| file.set_modified(SystemTime::UNIX_EPOCH)).unwrap();
    };
    let assert_refused = |error: Option<Error>, name: &str| {
        let message = error.unwrap().to_string();
        assert!(message.contains(&format!("{name} changed during the run")), "{message}");
    };
    let folder = copy();
    for bytes in [&retrained[..retrained.len() / 2], &retrained] {
        fs::copy(fixture("bf16/model.safetensors"), folder.path().join("model.safetensors")).unwrap();
        let hashed = Checkpoint::open(metadata(folder.path()).unwrap()).unwrap();
        overwrite(&folder, "model.safetensors", bytes);
        assert_refused(LocalModel::load(hashed, on(Cpu)).err(), "model.safetensors");
    }
    assert_eq!(load(folder.path()).card().fingerprint, load(other.path()).card().fingerprint);

    for name in ["config.json", "tokenizer.json", "model.safetensors"] {
        let folder = copy();
        let read = metadata(folder.path()).unwrap();
        overwrite(&folder, name, b"{}");
        assert_refused(Checkpoint::open(read).err(), name);
    }
}

#[test]
fn an_absurd_configuration_is_refused_before_memory_is_taken_for_it() {
    let sizes = ["vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"];
    let each = sizes.map(|key| vec![key]).into_iter().chain([vec!["head_dim"], sizes[..3].into()]);
    for (keys, size) in each.flat_map(|keys| [(keys.clone(), 1 << 24), (keys, u64::MAX)]) {
        let folder = keys.iter().fold(copy(), |folder, key| set(folder, "config.json", key, json!(size)));
        assert!(matches!(try_load(folder.path(), on(Cpu)), Err(Error::Input(_))), "{keys:?}");
        // In a dry run there are no weights to contradict the configuration.
        fs::remove_file(folder.path().join("model.safetensors")).unwrap();
        let options = LoadOptions { free_bytes: Some(1_000_000_000), ..on(Cpu) };
        let budget = metadata(folder.path()).and_then(|metadata| Budget::new(&metadata, &options));
        assert!(matches!(budget, Err(Error::Input(_))), "{keys:?}");
    }
}

#[test]
fn a_template_that_would_never_end_is_refused() {
    for source in [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}",
        "{% include 'chat' %}",
    ] {
        let rendered = metadata(with_template(source).path()).unwrap().tokenizer.render(&user("Why?"));
        assert!(matches!(rendered, Err(Error::Input(_))), "{source}");
    }
}

/// The tokenizers library panics if a template in `tokenizer.json` names a special token that the file does not list.
#[test]
fn a_panic_in_the_embedder_is_an_error() {
    let mut tokenizer: Value = serde_json::from_slice(&fs::read(fixture("bf16/tokenizer.json")).unwrap()).unwrap();
    tokenizer["post_processor"]["special_tokens"] = json!({});
    let folder = with_setting("tokenizer.json", "post_processor", tokenizer["post_processor"].take());
    let config = json!({
        "model_type": "bert", "vocab_size": 4, "hidden_size": 4, "num_hidden_layers": 0, "num_attention_heads": 1,
        "intermediate_size": 4, "hidden_act": "gelu", "hidden_dropout_prob": 0, "max_position_embeddings": 4,
        "type_vocab_size": 4, "initializer_range": 1, "layer_norm_eps": 1, "pad_token_id": 0, "use_cache": false,
    });
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    let matrices = ["word", "position", "token_type"].map(|kind| (format!("{kind}_embeddings.weight"), vec![4, 4]));
    let vectors = ["weight", "bias"].map(|kind| (format!("LayerNorm.{kind}"), vec![4]));
    let ones = |(name, shape): (String, Vec<usize>)| {
        (format!("embeddings.{name}"), Tensor::ones(shape, candle_core::DType::F32, &Device::Cpu).unwrap())
    };
    let weights = matrices.into_iter().chain(vectors).map(ones).collect();
    candle_core::safetensors::save::<String, _>(&weights, folder.path().join("model.safetensors")).unwrap();
    let error = block_on(throughline_engine::BertEmbedder::load(folder.path()).unwrap().embed("The")).unwrap_err();
    assert!(error.to_string().starts_with("the engine failed ("), "{error}");
}
