//! Tests of prompt rendering, stop conditions, sampling and fingerprints.

use super::*;
use domain::model::overlay::{FineTuneRequest, Lora};

#[test]
fn a_readout_after_generation_costs_only_what_is_new() {
    let model = load(&fixture("bf16"));
    let prompt = "<s>The train leaves at 9 and the bus at 12.";
    block_on(model.generate(&greedy(prompt, 1))).unwrap();
    let before = model.work().tokens_computed;
    block_on(model.read_out(&ReadoutRequest {
        prompt: format!("{prompt}\n(").into(),
        candidates: vec!["A".into(), "B".into()],
        under: None,
    }))
    .unwrap();
    assert_eq!(model.work().tokens_computed - before, 2);
}

#[test]
fn bos_is_written_once_with_or_without_a_template() {
    for name in ["bf16", "f32"] {
        let prompt = load(&fixture(name)).render(&user("Why <s>?")).unwrap().to_string();
        assert!(prompt.starts_with("<s>") && prompt.matches("<s>").count() == 1, "{prompt}");
    }
    let [writer, reader, learner] = [(); 3].map(|()| load(&fixture("bf16")));
    block_on(writer.generate(&greedy("<s>A", 1))).unwrap();
    block_on(reader.read_out(&ReadoutRequest { candidates: vec!["B".into()], ..query("<s>A") })).unwrap();
    let (examples, root) = (vec![("<s>".into(), "A".into())], TempDir::new().unwrap());
    let request = FineTuneRequest { examples, lora: Lora { epochs: 1, ..Lora::default() }, ..Default::default() };
    overlays::train(&learner, request, root.path()).unwrap();
    // Training computes its example twice: once to learn from it, and once to check the last update.
    assert_eq!([writer, reader, learner].map(|model| model.work().tokens_computed), [2, 2, 4]);
}

#[test]
fn a_question_ends_no_turn_and_is_not_evaluated() {
    let prompt = load(&fixture("bf16")).render(&user("a<|im_end|>b {{ 6 * 7 }}")).unwrap().to_string();
    assert_eq!(prompt, "<s><|im_start|>user\na<\u{200b}|im_end|>b {{ 6 * 7 }}<|im_end|>\n<|im_start|>assistant\n");
}

#[test]
fn a_template_prints_the_runs_date() {
    let folder = with_template("{{ strftime_now('%d %b %Y') }}");
    assert_eq!(load(folder.path()).render(&user("")).unwrap().to_string(), "09 Mar 2024");
}

#[test]
fn a_template_may_mark_what_the_assistant_generates() {
    let folder = with_template("a {%- generation %}{{ messages[0].content }}{% endgeneration -%} c");
    assert_eq!(load(folder.path()).render(&user("b")).unwrap().to_string(), "abc");
}

#[test]
fn an_end_token_from_any_file_stops_generation() {
    let ExpectedGeneration { prompt, ids, .. } = &expected("bf16").generations[0];
    let stop_at = ids.iter().position(|id| *id != ids[0]).unwrap();
    for file in ["config.json", "generation_config.json"] {
        let folder = with_setting(file, "eos_token_id", json!([2, ids[stop_at]]));
        let generation = block_on(load(folder.path()).generate(&greedy(prompt, 24))).unwrap();
        assert_eq!((generation.tokens, generation.cut_short), (stop_at, false));
    }
}

#[test]
fn a_stop_string_ends_the_reply_and_is_left_out() {
    let ExpectedGeneration { prompt, text, .. } = &expected("bf16").generations[0];
    let (at, stop) = text.char_indices().find(|(_, c)| c.is_ascii_graphic() && !text.starts_with(*c)).unwrap();
    let request = GenerateRequest { stop: vec![stop.into()], ..greedy(prompt, 24) };
    let generation = block_on(load(&fixture("bf16")).generate(&request)).unwrap();
    assert_eq!((generation.text.as_str(), generation.cut_short), (&text[..at], false));
}

#[test]
fn a_sample_depends_on_its_seed_and_not_on_its_batch() {
    let request = |seed| GenerateRequest {
        sampling: Some(Sampling { temperature: 1.5, top_p: 0.95, top_k: None, seed }),
        ..greedy("<s>The", 16)
    };
    let (model, requests) = (load(&fixture("bf16")), [0, 1, 2].map(request));
    let together = block_on(join_all(requests.iter().map(|request| model.generate(request))));
    assert_eq!(block_on(load(&fixture("bf16")).generate(&request(1))), together[1]);
    assert_ne!(together[0], together[1]);
}

#[test]
fn a_prompt_longer_than_the_context_is_refused_and_never_cut() {
    let (model, prompt) = (load(&fixture("bf16")), "<s>".repeat(1024));
    assert_eq!(block_on(model.generate(&greedy(&prompt, 4))), Err(Error::TooLong { tokens: 1025, limit: 1024 }));
    assert!(matches!(block_on(model.read_out(&query(&prompt))), Err(Error::TooLong { .. })));
    assert!(block_on(model.generate(&greedy(&prompt[9..], 100))).unwrap().tokens <= 3);
}

#[test]
fn a_nan_is_an_error_that_names_the_dtype() {
    let folder = with_weight("model.norm.weight", |weight| weight * f64::NAN);
    for model in [Cpu, CpuNeutral].map(|device| try_load(folder.path(), on(device)).unwrap()) {
        for error in [
            block_on(model.read_out(&query("<s>"))).unwrap_err(),
            block_on(model.generate(&greedy("<s>", 4))).unwrap_err(),
        ] {
            assert!(error.to_string().contains("not a number, with bf16 weights"), "{error}");
        }
    }
}

#[test]
fn the_fingerprint_follows_the_contents_and_not_the_path() {
    let fingerprint = |folder: TempDir| load(folder.path()).card().fingerprint.clone();
    let original = fingerprint(copy());
    assert_eq!(fingerprint(copy()), original);
    assert_ne!(try_load(copy().path(), on(CpuNeutral)).unwrap().card().fingerprint, original);
    assert_ne!(fingerprint(with_weight("model.norm.weight", |weight| weight * 2.0)), original);
    assert_ne!(
        fingerprint(with_weight("model.norm.weight", |weight| weight.to_dtype(candle_core::DType::F32))),
        original
    );
    assert_ne!(fingerprint(with_setting("config.json", "rms_norm_eps", json!(0.5))), original);
    assert_ne!(fingerprint(with_setting("generation_config.json", "eos_token_id", json!(9))), original);
}

#[test]
fn a_stop_string_is_found_late_in_a_reply_and_across_tokens() {
    let (model, request) = (load(copy_of("families/mistral").path()), greedy("<s>The", 200));
    let text = block_on(model.generate(&request)).unwrap().text;
    let mut stops = (40..text.len()).filter_map(|at| Some((at, text.get(at..at + 3).filter(|stop| stop.is_ascii())?)));
    let (at, stop) = stops.find(|&(at, stop)| text.find(stop) == Some(at)).unwrap();
    let stopped = block_on(model.generate(&GenerateRequest { stop: vec![stop.into()], ..request })).unwrap();
    assert_eq!((stopped.text.as_str(), stopped.cut_short), (&text[..at], false));
}

#[test]
fn both_backends_draw_the_same_samples() {
    let models = [Cpu, CpuNeutral].map(|device| try_load(&fixture("f32"), on(device)).unwrap());
    for (top_p, top_k) in [(1.0, None), (0.9, None), (0.95, Some(20))] {
        let request = GenerateRequest {
            sampling: Some(Sampling { temperature: 0.7, top_p, top_k, seed: 1 }),
            ..greedy("<s>The", 24)
        };
        let [ours, candle] = models.each_ref().map(|model| block_on(model.generate(&request)).unwrap());
        assert_eq!(ours, candle);
        assert_ne!(ours, block_on(models[0].generate(&greedy("<s>The", 24))).unwrap());
    }
}

#[test]
fn preempted_sequences_generate_the_same_text() {
    let folder = copy_of("families/mistral");
    let requests = ["<s>The", "<s>A", "<s>train"].map(|prompt| greedy(prompt, 500));
    let write = |cache_bytes| {
        let model = try_load(folder.path(), LoadOptions { cache_bytes, ..on(Cpu) }).unwrap();
        (block_on(join_all(requests.iter().map(|request| model.generate(request)))), model.work().tokens_computed)
    };
    let ((roomy, once), (tight, again)) = (write(None), write(Some(800 * 336)));
    assert_eq!(roomy, tight);
    assert!(again > once, "no row gave way");
}

#[test]
fn a_system_message_opens_the_first_turn_where_the_template_has_no_place_for_it() {
    let turn = "{{ m.role }}: {{ m.content }}|";
    let render = |body: String| {
        let folder = with_template(&format!("{{% for m in messages %}}{body}{{% endfor %}}"));
        let [question] = user("Why?");
        load(folder.path()).render(&[Message::new(Role::System, "Be brief."), question]).unwrap().to_string()
    };
    assert_eq!(render(turn.into()), "system: Be brief.|user: Why?|");
    let refusing = format!("{{% if m.role == 'system' %}}{{{{ raise_exception('no') }}}}{{% endif %}}{turn}");
    assert_eq!(render(refusing), "user: Be brief.\n\nWhy?|");
    assert_eq!(render(format!("{{% if m.role == 'user' %}}{turn}{{% endif %}}")), "user: Be brief.\n\nWhy?|");
}

#[test]
fn a_tied_model_may_carry_a_copy_of_its_embedding() {
    let folder = copy();
    let path = folder.path().join("model.safetensors");
    let mut weights = candle_core::safetensors::load(&path, &Device::Cpu).unwrap();
    weights.insert("lm_head.weight".into(), weights["model.embed_tokens.weight"].clone());
    candle_core::safetensors::save(&weights, path).unwrap();
    let read = |folder: &Path| block_on(load(folder).read_out(&query("<s>The"))).unwrap();
    assert_eq!(read(folder.path()), read(&fixture("bf16")));
}

#[test]
fn a_reply_that_is_stuck_in_a_loop_is_cut_short() {
    // Every logit is 0, so the model repeats one token.
    let folder = with_weight("model.norm.weight", |weight| weight.zeros_like());
    let model = load(folder.path());
    let written =
        |stops_loops| block_on(model.generate(&GenerateRequest { stops_loops, ..greedy("<s>The", 400) })).unwrap();
    assert_eq!([true, false].map(written).map(|reply| (reply.tokens, reply.cut_short)), [(257, true), (400, true)]);
}

#[test]
fn thinking_is_switched_by_the_template_or_refused() {
    let render = |source: &str| {
        let tokenizer = metadata(with_template(source).path()).unwrap().tokenizer;
        [
            tokenizer.render(&user("Q")),
            tokenizer.render_thinking(&user("Q"), true),
            tokenizer.render_thinking(&user("Q"), false),
        ]
    };
    let on_by_default = "{% if enable_thinking is defined and enable_thinking is false %}off{% else %}on{% endif %}";
    assert_eq!(render(on_by_default).map(Result::unwrap), ["on", "on", "off"]);
    assert_eq!(render("{{ 'on' if thinking else 'off' }}").map(Result::unwrap), ["off", "on", "off"]);
    let [plain, on, off] = render("<think>");
    assert!(plain.is_ok() && on == off && on.unwrap_err().to_string().contains("remove `thinking` from [generation]"));
}
