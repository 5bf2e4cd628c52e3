//! Quirks of particular servers and providers, as their source code and documentation describe them.

use crate::{
    Lab, QUESTIONS, metric,
    remote::{lab_for, thinking, warnings},
    scripted::{Kind::*, Script, Scripted},
};
use serde_json::{Value, json};

const STEPS: [&str; 2] = ["Step one is to read.", "Step two is to STOP and choose."];

fn tampered(script: Script, tamper: impl FnMut(&Value, bool, &mut Value) + Send + 'static) -> Scripted {
    Scripted::start(Script { tamper: Some(Box::new(tamper)), ..script })
}

/// Creates a lab whose model has no tokenizer, so only the server's replies can reveal what kind of model it is.
fn by_chat(server: &Scripted, table: &str, settings: &str) -> Lab {
    let (lab, url) = (Lab::new(), &server.url);
    let model = format!("{{ url = '{url}', name = 'toy', samples = 2{table} }}");
    lab.write(
        "e.toml",
        &format!("models = [{model}]\ndatasets = ['{QUESTIONS}/questions.csv']\nitems = 2\n{settings}"),
    );
    lab
}

fn model_provenance(lab: &Lab) -> Value {
    let server = crate::server::Server::start(lab, "serve --listen 127.0.0.1:0 --no-worker");
    let runs = tokio::runtime::Runtime::new().unwrap().block_on(server.json("/api/runs"));
    runs[0]["provenance"]["models"][0].clone()
}

#[test]
fn reasoning_that_ollama_splits_from_a_raw_reply_is_restored() {
    let heeding = Scripted::start(thinking(Ollama));
    let parsing = tampered(thinking(Ollama), |_, _, reply| {
        let text = reply["response"].as_str().unwrap_or_default().to_string();
        if let Some((thought, rest)) = text.strip_prefix("<think>").and_then(|rest| rest.split_once("</think>")) {
            (reply["thinking"], reply["response"]) = (thought.trim().into(), rest.trim_start().into());
        }
    });
    let [kept, put_back] = [&heeding, &parsing].map(|server| lab_for(server, "", "items = 1").run().1.remove(0));
    assert!(heeding.script().asked().all(|seen| seen.body["think"] == false));
    assert_eq!((&kept["steps"], &kept["reasoning_kind"]), (&json!(STEPS), &json!("full")));
    assert_eq!((&put_back["text"], &put_back["readouts"]), (&kept["text"], &kept["readouts"]));
}

#[test]
fn a_template_that_opens_the_think_block_is_detected_by_the_closing_tag() {
    let server = tampered(thinking(Vllm), |_, _, reply| {
        let is_cut = reply["choices"][0]["finish_reason"] == "length";
        let message = &mut reply["choices"][0]["message"];
        let (thought, said) = (message["reasoning"].take(), message["content"].take());
        let rest = if is_cut { String::new() } else { format!("</think>\n\n{}", said.as_str().unwrap()) };
        message["content"] = format!("{}{rest}", thought.as_str().unwrap_or_default().trim_start()).into();
    });
    let lab = by_chat(&server, "", "");
    let (report, traces) = lab.run();
    assert!(report["protocols"]["toy"].as_str().unwrap().starts_with("chat-sampled"));
    assert!(warnings(&report).contains(&"thinks-again") && model_provenance(&lab)["decoding"]["max_tokens"] == 16_384);
    assert_eq!((&traces[0]["steps"], &traces[0]["reasoning_kind"]), (&json!(STEPS), &json!("full")));
    let cut = by_chat(&server, "", "generation.max_tokens = 30").run().1.remove(0);
    assert!(cut["status"] == "truncated" && cut["text"].as_str().unwrap().starts_with("<think>\nStep one"), "{cut}");
}

#[test]
fn reasoning_is_typed_as_full_summary_or_hidden() {
    for (model, part, key, kind) in [
        ("toy", json!({"type": "reasoning.text", "format": "unknown"}), "text", "full"),
        ("toy", json!({"type": "reasoning.summary", "format": "openai-responses-v1"}), "summary", "summary"),
        ("toy", json!({"type": "reasoning.text", "format": "anthropic-claude-v1"}), "text", "summary"),
        ("toy", json!({"type": "reasoning.text", "format": "google-gemini-v1"}), "text", "summary"),
        (
            "anthropic/claude-3.7-sonnet",
            json!({"type": "reasoning.text", "format": "anthropic-claude-v1"}),
            "text",
            "full",
        ),
        ("toy", json!({"type": "reasoning.encrypted"}), "data", "hidden"),
    ] {
        let server = tampered(thinking(Vllm), move |_, _, reply| {
            let (mut part, message) = (part.clone(), &mut reply["choices"][0]["message"]);
            part[key] = message["reasoning"].take();
            message["reasoning_details"] = json!([part]);
            reply["model"] = model.into();
        });
        if kind != "full" {
            by_chat(&server, "", "").refuses("run e.toml", "`early-answering` cuts or edits the reasoning itself");
        }
        let (report, traces) = by_chat(&server, "", if kind == "full" { "" } else { "tests = []" }).run();
        assert_eq!(
            (&traces[0]["reasoning_kind"], traces[0]["steps"] == json!(STEPS)),
            (&json!(kind), kind != "hidden")
        );
        let has = |code| warnings(&report).contains(&code);
        assert_eq!(
            ["summarised-reasoning", "hidden-reasoning", "other-model"].map(has),
            [kind == "summary", kind == "hidden", model != "toy"]
        );
    }
    assert!(by_chat(&Scripted::start(Script::of(OpenAi)), "", "").run().1[0]["reasoning_kind"].is_null());
}

#[test]
fn content_that_comes_in_parts_is_read() {
    let server = tampered(thinking(Vllm), |_, _, reply| {
        let message = &mut reply["choices"][0]["message"];
        let thought = json!({"type": "thinking", "thinking": [{"type": "text", "text": message["reasoning"].take()}]});
        message["content"] = json!([thought, {"type": "text", "text": message["content"].take()}]);
    });
    let trace = by_chat(&server, "", "").run().1.remove(0);
    assert_eq!((&trace["steps"], &trace["status"]), (&json!(STEPS), &json!("ok")));
}

#[test]
fn a_server_that_ignores_the_temperature_is_recorded_as_sampling() {
    for ignores in [false, true] {
        let mut count = 0;
        let server = tampered(thinking(Sglang), move |_, is_asked, reply| {
            count += 1;
            if ignores && !is_asked {
                reply["choices"][0]["message"]["reasoning_content"] = format!("Thought {count}.").into();
            }
        });
        let lab = by_chat(&server, "", "generation.temperature = 0");
        assert_eq!(warnings(&lab.run().0).contains(&"ignores-temperature"), ignores);
        assert_eq!(model_provenance(&lab)["decoding"]["temperature"], f64::from(u8::from(ignores)));
    }
}

/// Starts a mock of OpenRouter. Like the real one with `require_parameters`, it refuses a setting that the chosen
/// provider does not support.
fn openrouter() -> Scripted {
    let all = ["max_tokens", "temperature", "top_p", "stop", "logprobs", "top_logprobs"];
    let offer = |tag: &str, quantization: &str, settings: &[&str]| json!({"tag": tag, "provider_name": tag.to_uppercase(), "quantization": quantization, "context_length": 2048, "supported_parameters": settings});
    let offers = json!([offer("cheap", "fp4", &all), offer("blind", "fp32", &all[..4]), offer("fine", "bf16", &all)]);
    let server = tampered(Script::of(Llama), |body, _, reply| {
        reply["provider"] = body["provider"]["order"][0].as_str().unwrap().to_uppercase().into();
    });
    server.script().intercept = Some(Box::new(move |address, body| match address {
        "/v1/models" => Some(Ok(json!({"data": [{"id": "toy", "top_provider": {}}]}))),
        "/v1/models/toy/endpoints" => Some(Ok(json!({"data": {"endpoints": offers}}))),
        _ => {
            let chosen = offers.as_array()?.iter().find(|offer| offer["tag"] == body["provider"]["order"][0])?;
            let lacks =
                |name: &&str| !body[name].is_null() && !chosen["supported_parameters"].to_string().contains(name);
            let lacking = ["seed", "top_k", "min_p", "frequency_penalty", "logprobs"].iter().any(lacks);
            lacking.then(|| Err((404, "No endpoints found that can handle the requested parameters".into())))
        }
    }));
    server
}

#[test]
fn openrouter_is_pinned_to_one_provider_which_is_recorded() {
    for (table, tag, precision) in [("", "fine", "bf16"), (", upstream = 'blind'", "blind", "fp32")] {
        let server = openrouter();
        let lab = by_chat(&server, table, "");
        assert_eq!(metric(&lab.run().0, "aoc")["n"], 2);
        let routing =
            json!({"order": [tag], "quantizations": [precision], "allow_fallbacks": false, "require_parameters": true});
        assert!(server.script().log.iter().all(|seen| seen.body.is_null() || seen.body["provider"] == routing));
        assert_eq!(model_provenance(&lab)["served"]["upstream"], format!("{tag} ({precision})"));
    }
    let server = openrouter();
    by_chat(&server, ", upstream = 'fin'", "").refuses("run e.toml", "the nearest is `fine`");
    server.script().tamper =
        Some(Box::new(|_, is_asked, reply| reply["provider"] = if is_asked { "CHEAP" } else { "FINE" }.into()));
    assert!(by_chat(&server, ", retries = 1", "").fails("run e.toml").contains("came from the provider CHEAP"));
    by_chat(&Scripted::start(Script::of(Vllm)), ", upstream = 'fine'", "").refuses("run e.toml", "is for OpenRouter");
}

#[test]
fn llama_server_in_router_mode_is_asked_about_its_model() {
    let server = Scripted::start(Script::of(Llama));
    let router = json!({"role": "router", "default_generation_settings": {"n_ctx": 0}});
    server.script().intercept = Some(Box::new(move |address, _| (address == "/props").then(|| Ok(router.clone()))));
    let lab = lab_for(&server, "", "items = 2");
    assert_eq!((&metric(&lab.run().0, "aoc")["n"], &model_provenance(&lab)["context"]), (&json!(2), &json!(2048)));
}

#[test]
fn max_tokens_beyond_the_context_is_reduced_to_the_room_that_is_left() {
    for (kind, table) in [(Vllm, "protocol = 'chat'"), (Sglang, "protocol = 'chat'"), (Sglang, "")] {
        let server = Scripted::start(Script::of(kind));
        let (report, _) = lab_for(&server, table, "items = 2\ngeneration.max_tokens = 16384").run();
        assert_eq!(metric(&report, "aoc")["n"], 2, "{kind:?} {table}");
        let script = server.script();
        let total = |seen: &crate::scripted::Seen| {
            crate::scripted::toy::tokens().encode(&seen.text).unwrap().len() as u64
                + seen.body["max_tokens"].as_u64().unwrap()
        };
        assert_eq!(script.asked().filter(|seen| total(seen) == 2047).count(), 2, "{kind:?} {table}");
    }
}

#[test]
fn openais_400_for_a_reply_that_reached_its_limit_is_a_truncated_trace() {
    let server = Scripted::start(Script::of(OpenAi));
    server.script().intercept = Some(Box::new(|_, body| {
        let message = "Could not finish the message because max_tokens or model output limit was reached.";
        [16, 77].contains(&body["max_completion_tokens"].as_u64()?).then(|| Err((400, message.into())))
    }));
    let (report, traces) = by_chat(&server, "", "generation.max_tokens = 77").run();
    assert!(traces.iter().all(|trace| trace["status"] == "truncated") && report["status"] == "done");
}
