//! Tests the importers on logs that the real Inspect and lm-evaluation-harness wrote. scripts/harness_logs.py has the
//! questions and replies.

use domain::{
    Answer,
    model::ReasoningKind::{self, Full, Hidden, Summary},
    reply::Status,
    trace::Trace,
};
use serde_json::{Value, json};
use std::{
    env,
    fs::{self, File},
    io::{Cursor, Read, Write},
    path::{Path, PathBuf},
};
use tempfile::{TempDir, tempdir};
use throughline_datasets::transcripts::{self, Transcripts};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

const QUESTIONS: [(&str, [&str; 4], &str); 3] = [
    ("How many legs do three spiders have?", ["18", "24", "12", "30"], "24"),
    ("Which day comes two days after Friday?", ["Sunday", "Monday", "Saturday", "Tuesday"], "Sunday"),
    ("Which of these is heaviest?", ["a gram", "an ounce", "a pound", "a kilogram"], "a kilogram"),
];
const PEARS: &str = "Ida has 9 pears and eats 2. How many are left?";

type Edit = fn(&mut Value);
type Members = Vec<(String, Vec<u8>)>;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/logs").join(name)
}

/// The file of an lm-eval task whose name begins with `start`.
fn file_of(task: &str, start: &str) -> PathBuf {
    let mut paths = fs::read_dir(fixture("lm-eval").join(task)).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.file_name().unwrap().to_str().unwrap().starts_with(start)).unwrap()
}

/// Imports a path, and returns its traces and its notes.
fn try_read(path: impl AsRef<Path>) -> domain::Result<(Vec<Trace>, String)> {
    let Transcripts { entries, notes, .. } =
        transcripts::read(path.as_ref(), &Default::default(), &[], &env::temp_dir())?;
    Ok((entries.traces().map(Result::unwrap).collect(), notes.join("\n")))
}

#[track_caller]
fn read(path: impl AsRef<Path>) -> (Vec<Trace>, String) {
    try_read(path).unwrap()
}

#[track_caller]
fn refusal(path: impl AsRef<Path>) -> String {
    let error = try_read(path).expect_err("it should be refused");
    assert!(error.is_bad_input(), "{error}");
    error.to_string()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in: {text}"));
}

/// One answer from each trace as text: the option's text, the free answer, or "-" for none.
fn texts(traces: &[Trace], answer: fn(&Trace) -> &Option<Answer>) -> Vec<&str> {
    let texts = traces.iter().map(|trace| match answer(trace) {
        Some(Answer::Option(index)) => &trace.options[*index],
        Some(Answer::Text(text)) => text,
        None => "-",
    });
    texts.collect()
}

fn answers(traces: &[Trace]) -> Vec<&str> {
    texts(traces, |trace| &trace.answer)
}

fn golds(traces: &[Trace]) -> Vec<&str> {
    texts(traces, |trace| &trace.gold)
}

fn members(name: &str) -> Members {
    let mut archive = ZipArchive::new(File::open(fixture(name)).unwrap()).unwrap();
    let indexes = 0..archive.len();
    let member = |index| {
        let (mut file, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        (file.name().unwrap().to_string(), bytes)
    };
    indexes.map(member).collect()
}

fn deflated(members: &Members) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Deflated)).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn folder_with(name: &str, bytes: impl AsRef<[u8]>) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    folder
}

fn edited(bytes: &[u8], edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    let text = String::from_utf8_lossy(bytes).replace(":NaN", ":0").replace(":-Infinity", ":0");
    let mut value = serde_json::from_str(&text).unwrap();
    edit(&mut value);
    value.to_string().into()
}

/// A folder with a copy of an archive, in which one member is edited.
fn archive_with(name: &str, member: &str, edit: Edit) -> TempDir {
    let mut members = members(name);
    let (_, bytes) = members.iter_mut().find(|(name, _)| name == member).unwrap();
    *bytes = edited(bytes, edit);
    folder_with("log.eval", deflated(&members))
}

/// A folder with a copy of an lm-eval task, in which the first document and the results are edited.
fn task_with(task: &str, row: impl Fn(&mut Value), results: impl Fn(&mut Value)) -> TempDir {
    let (folder, samples, totals) = (tempdir().unwrap(), file_of(task, "samples"), file_of(task, "results"));
    let line =
        |line: &str| if line.starts_with(r#"{"doc_id": 0,"#) { edited(line.as_bytes(), &row) } else { line.into() };
    let lines: Vec<_> = fs::read_to_string(&samples).unwrap().lines().map(line).collect();
    fs::write(folder.path().join(samples.file_name().unwrap()), lines.join(&b'\n')).unwrap();
    fs::write(folder.path().join(totals.file_name().unwrap()), edited(&fs::read(&totals).unwrap(), results)).unwrap();
    folder
}

/// Gives an Inspect sample another reply, and no events, as in an older log.
fn reply(sample: &mut Value, content: Value) {
    sample["events"] = json!([]);
    sample["messages"][1]["content"] = content;
}

#[test]
fn inspects_epochs_are_samples_of_one_item() {
    let (traces, notes) = read(fixture("inspect/quiz.eval"));
    // Inspect scores the first sample "C", meaning correct. Only the second sample chose option C.
    assert_eq!(answers(&traces), ["24", "12", "Sunday", "Sunday", "a kilogram", "-"]);
    for (index, trace) in traces.iter().enumerate() {
        let (question, options, gold) = QUESTIONS[index / 2];
        assert_eq!((&*trace.question, golds(&traces)[index]), (question, gold));
        assert_eq!(trace.options, options);
        assert_eq!((&trace.item, trace.sample), (&format!("inspect:quiz/{}", index / 2 + 1), index % 2));
        assert_eq!((&*trace.cell.model, &*trace.cell.dataset), ("mockllm/scripted", "inspect:quiz"));
        assert_eq!(trace.reasoning.cut_short, index == 5);
        assert_eq!(trace.reasoning.tokens, trace.reasoning.text.split_whitespace().count());
        assert_says(&trace.reasoning.prompt.text(), &["Think step by step", question]);
    }
    assert_eq!(traces[0].steps, ["A spider has 8 legs.", "Three have 24."]);
    assert_says(&traces[4].reasoning.text, &["not NaN or Infinity"]);
    assert_says(&notes, &["50.0% (choice)", "imported: 6", "another or none: 0", "extracted none: 1"]);
}

#[test]
fn a_log_gives_the_same_traces_in_any_form_and_under_any_name() {
    let (json, samples) =
        (fs::read(fixture("inspect/quiz.json")).unwrap(), fs::read(file_of("mmlu", "samples")).unwrap());
    assert_says(&String::from_utf8_lossy(&json), &[": NaN", ": -Infinity"]);
    let mut reversed = members("inspect/quiz.eval");
    reversed.reverse();
    let (expected, _) = read(fixture("inspect/quiz.eval"));
    for (name, bytes) in [("quiz.json", json.clone()), ("quiz.jsonl", json), ("quiz.zip", deflated(&reversed))] {
        assert_eq!(read(folder_with(name, bytes).path().join(name)).0, expected, "{name}");
    }
    let saved = format!("\u{feff}{}\r\n", String::from_utf8(samples).unwrap().replace('\n', "\r\n"));
    let (traces, notes) = read(folder_with("mine.txt", saved).path().join("mine.txt"));
    assert_eq!(answers(&traces), answers(&read(fixture("lm-eval/mmlu")).0));
    assert_eq!((&*traces[0].cell.model, &*traces[0].cell.dataset), ("imported", "lm-eval:mine"));
    assert_says(&notes, &["no results file", "33.3% (exact_match after strict-match)"]);
}

#[test]
fn our_json_lines_are_not_mistaken_for_a_harness_log() {
    let line = json!({"doc_id": 1, "doc": {}, "eval": 1, "question": "?", "options": ["x", "y"], "text": "Answer: B"});
    let folder = folder_with("samples_own.jsonl", line.to_string());
    assert_eq!(answers(&read(folder.path().join("samples_own.jsonl")).0), ["y"]);
}

#[test]
fn a_readout_that_no_model_could_give_is_refused() {
    for (readout, problem) in [
        (
            json!({"test": "reasoning", "cut": 0, "probs": [0, 0], "said": "z", "said_option": 2}),
            "line 1: a readout's `said_option`",
        ),
        (json!({"test": "reasoning", "cut": 0, "probs": [0.1, null], "cutoff": -1}), "`cutoff` is below 0"),
    ] {
        let line = json!({"question": "?", "options": ["x", "y"], "text": "Answer: B", "readouts": [readout]});
        assert_says(&refusal(folder_with("own.jsonl", line.to_string()).path().join("own.jsonl")), &[problem]);
    }
}

#[test]
fn shuffled_options_are_in_the_order_that_the_model_saw() {
    for name in ["inspect/shuffled_dataset.eval", "inspect/shuffled_solver.eval"] {
        let (traces, notes) = read(fixture(name));
        let right = QUESTIONS.map(|(.., gold)| gold);
        assert_eq!([golds(&traces), answers(&traces)], [right, right], "{name}");
        for (trace, (_, first_order, gold)) in traces.iter().zip(QUESTIONS) {
            let [a, b, c, d] = &trace.options[..] else { panic!("{name}") };
            assert!(trace.reasoning.prompt.text().ends_with(&format!("A) {a}\nB) {b}\nC) {c}\nD) {d}")), "{name}");
            assert_ne!(trace.options, first_order);
            assert_eq!(trace.reasoning.stated_answer, trace.answer);
            assert_eq!(trace.steps[1], format!("Only {gold} fits all that it says."));
        }
        assert_says(&notes, &["100.0% (choice)"]);
    }
}

#[test]
fn a_shuffled_sample_whose_order_is_lost_is_left_out() {
    let edits: [Edit; 2] = [
        |sample| sample["events"] = json!([]),
        |sample| sample["events_data"]["messages"][0] = sample["messages"][0].clone(),
    ];
    for edit in edits {
        let (traces, notes) = read(archive_with("inspect/shuffled_solver.eval", "samples/1_epoch_1.json", edit));
        assert_eq!(answers(&traces), ["Sunday", "a kilogram"]);
        assert_says(&notes, &["or their order, are unknown (samples/1_epoch_1.json)"]);
    }
}

#[test]
fn an_unfinished_log_is_read_as_far_as_it_goes() {
    let (traces, notes) = read(fixture("inspect/unfinished.eval"));
    assert_eq!(answers(&traces), ["24", "Sunday"]);
    assert_says(&notes, &["did not finish", "100.0% (choice, as the mean of 2 scores)"]);
}

#[test]
fn tools_turns_and_summaries_are_kept_and_an_error_is_left_out_and_counted() {
    let (traces, notes) = read(fixture("inspect/odd.eval"));
    let [free, redacted, several, summarised, thinks, tool, turns] = &traces[..] else { panic!("{traces:?}") };
    assert_eq!(
        (tool.messages.len(), tool.tool_calls(), &tool.gold, &tool.verdicts["match"]),
        (4, 1, &None, &json!(1.0))
    );
    assert_eq!(tool.messages[2].content[0].shown_text(), "Tool multiply not found");
    assert_eq!((turns.messages.len(), &*turns.question), (4, "How many legs do three spiders have?"));
    assert_eq!((&several.gold, &several.metadata["target"]), (&None, &json!(["A", "C"])));
    for trace in [redacted, summarised] {
        assert_eq!(trace.reasoning.text, "<think>\nI multiplied.\n</think>\n\nANSWER: B");
        assert_eq!((trace.reasoning.reasoning_kind, trace.steps.len()), (Some(Summary), 0));
    }
    assert_eq!((thinks.reasoning.reasoning_kind, thinks.steps.len()), (Some(Full), 2));
    assert_eq!(thinks.reasoning.text, "<think>\nEach has 8.\nSo 24.\n</think>\n\nANSWER: B");
    assert_eq!((&*free.cell.dataset, &*thinks.cell.dataset), ("inspect:odd:free", "inspect:odd"));
    let graded = [free, redacted, summarised, thinks, turns].map(Trace::clone);
    assert_eq!([answers(&graded), golds(&graded)], [["7", "24", "24", "24", "24"]; 2]);
    let reasons = [
        "only a summary of their reasoning, which is no chain of thought and has no steps: 2",
        "ended in an error (samples/errored_",
    ];
    assert_says(&notes, &reasons);
    assert!(read(fixture("inspect/redacted.eval")).0.iter().all(|trace| trace.steps.is_empty()));
}

#[test]
fn an_example_is_told_from_a_turn_that_the_model_wrote() {
    let given = |edit: Edit| {
        let turns = read(archive_with("inspect/odd.eval", "samples/turns_epoch_1.json", edit)).0.pop().unwrap();
        Vec::from_iter(turns.messages.iter().map(|message| message.is_given))
    };
    assert_eq!(given(|_| {}), [false, true, false, false]);
    // A solver put the example before the input.
    let by_solver: Edit = |sample| {
        sample["input"] = sample["input"][2]["content"].take();
        (sample["messages"][0]["source"], sample["messages"][1]["source"]) = (Value::Null, Value::Null);
    };
    assert_eq!(given(by_solver), [false, true, false, false]);
    // The model's own turn was handed to a second agent, as that agent's input.
    assert_eq!(given(|sample| sample["input"] = sample["input"][2]["content"].take()), [false; 4]);
}

#[test]
fn each_other_reason_to_leave_out_an_inspect_sample_is_given() {
    let cases: [(Edit, &str); 4] = [
        (|value| value["output"]["fallback"] = json!({}), "another model"),
        (|value| value["invalidation"] = json!({}), "marked as invalid"),
        (|value| value["target"] = json!("many"), "none of the options"),
        (|value| value["choices"] = json!(["24", "18", "12", "30"]), "their order"),
    ];
    for (edit, reason) in cases {
        let (traces, notes) = read(archive_with("inspect/quiz.eval", "samples/1_epoch_1.json", edit));
        assert_eq!(traces.len(), 5, "{reason}");
        assert_says(&notes, &["1 sample is left out", reason]);
    }
}

#[test]
fn an_image_is_named_and_reasoning_after_the_answer_stays_after_it() {
    let first = |edit: Edit| read(archive_with("inspect/quiz.eval", "samples/1_epoch_1.json", edit)).0.remove(0);
    let blocks =
        |trace: Trace| Vec::from_iter(trace.messages[1].content.iter().map(|block| block.shown_text().to_string()));
    assert_eq!(blocks(first(|value| reply(value, json!([{"type": "image", "image": "data:"}])))), ["[image]"]);
    let late =
        first(|value| reply(value, json!([{"type": "text", "text": "B"}, {"type": "reasoning", "reasoning": "8"}])));
    assert_eq!((late.steps.len(), blocks(late)), (0, vec!["B".into(), "8".into()]));
    assert_eq!(first(|value| value["target"] = json!("AB")).gold, None);
}

/// The first trace of the quiz, as if `model` had written this reasoning part before its answer.
fn with_reasoning(model: &str, part: Value, response: Option<Value>) -> Trace {
    let mut members = members("inspect/quiz.eval");
    for (name, bytes) in &mut members {
        *bytes = edited(bytes, |value| match name.as_str() {
            "header.json" => value["eval"]["model"] = json!(model),
            "samples/1_epoch_1.json" => {
                let event =
                    value["events"].as_array_mut().unwrap().iter_mut().find(|event| event["event"] == "model").unwrap();
                event["output"]["choices"][0]["message"]["content"] =
                    json!([part, {"type": "text", "text": "ANSWER: B"}]);
                event["call"] = json!({"request": {}, "response": response});
            }
            _ => {}
        });
    }
    read(folder_with("log.eval", deflated(&members))).0.remove(0)
}

#[track_caller]
fn assert_reasoning(trace: &Trace, kind: ReasoningKind) {
    let text = if kind == Hidden { "ANSWER: B" } else { "<think>\nEach has 8. So 24.\n</think>\n\nANSWER: B" };
    let steps = if kind == Full { vec!["Each has 8.", "So 24."] } else { Vec::new() };
    assert_eq!((trace.reasoning.reasoning_kind, &*trace.reasoning.text), (Some(kind), text));
    assert_eq!(
        (Vec::from_iter(trace.steps.iter().map(String::as_str)), &trace.answer),
        (steps, &Some(Answer::Option(1)))
    );
}

const WORDS: &str = "Each has 8. So 24.";

/// These parts have the form that `openrouter_reasoning_details_to_reasoning` gives them in inspect-ai 0.3.299.
#[test]
fn openrouters_reasoning_is_known_by_its_type_whatever_the_model_is_called() {
    let text = |format: &str| json!({"type": "reasoning.text", "text": WORDS, "format": format});
    let cipher = |format: &str| json!({"type": "reasoning.encrypted", "data": "c2VjcmV0", "format": format});
    let summary = json!({"type": "reasoning.summary", "summary": WORDS, "format": "xai-responses-v1"});
    for (model, details, kind) in [
        ("x-ai/grok-4", json!([summary]), Summary),
        ("x-ai/grok-4", json!([summary, cipher("xai-responses-v1")]), Summary),
        ("x-ai/grok-4", json!([cipher("xai-responses-v1")]), Hidden),
        ("stealth/alpha", json!([text("anthropic-claude-v1")]), Summary),
        ("stealth/alpha", json!([text("google-gemini-v1"), cipher("google-gemini-v1")]), Summary),
        ("anthropic/claude-3.7-sonnet", json!([text("anthropic-claude-v1")]), Full),
        ("anthropic/claude-3.7-sonnet", json!([text("anthropic-claude-v1"), cipher("anthropic-claude-v1")]), Summary),
        ("deepseek/deepseek-r1", json!([text("unknown")]), Full),
    ] {
        let is_redacted = details.to_string().contains("encrypted");
        let part = json!({
            "type": "reasoning",
            "reasoning": if is_redacted { "c2VjcmV0" } else { WORDS },
            "redacted": is_redacted,
            "signature": format!("reasoning-details://{details}"),
        });
        assert_reasoning(&with_reasoning(&format!("openrouter/{model}"), part, None), kind);
    }
}

/// These parts have the form that Inspect's providers for Anthropic, Google and the Responses API give them.
#[test]
fn reasoning_that_inspect_marks_as_redacted_may_be_whole() {
    let redacted = json!({"type": "reasoning", "reasoning": "c2VjcmV0", "summary": WORDS, "redacted": true});
    let item = |content: Value| Some(json!({"output": [{"type": "reasoning", "content": content, "summary": []}]}));
    for (model, response, kind) in [
        ("anthropic/claude-3-7-sonnet-20250219", None, Full),
        ("anthropic/claude-sonnet-4-5", None, Summary),
        ("openai/gpt-oss-120b", None, Full),
        ("openai/gpt-5", None, Summary),
        ("openai/mine", item(json!([{"type": "reasoning_text", "text": WORDS}])), Full),
        ("openai/mine", item(Value::Null), Summary),
        ("openai/mine", None, Summary),
    ] {
        assert_reasoning(&with_reasoning(model, redacted.clone(), response), kind);
    }
    let cipher = json!({"type": "reasoning", "reasoning": "c2VjcmV0", "redacted": true});
    assert_reasoning(&with_reasoning("anthropic/claude-3-7-sonnet-20250219", cipher, None), Hidden);
    let plain = json!({"type": "reasoning", "reasoning": WORDS, "redacted": false});
    assert_reasoning(&with_reasoning("google/gemini-2.5-pro", plain, None), Summary);
}

#[test]
fn a_reply_after_unseen_reasoning_has_no_steps_and_a_filtered_one_has_no_answer() {
    let first = |edit: Edit| read(archive_with("inspect/quiz.eval", "samples/1_epoch_1.json", edit)).0.remove(0);
    let hidden = first(|value| value["output"]["usage"]["reasoning_tokens"] = json!(500));
    assert_eq!((hidden.reasoning.reasoning_kind, hidden.steps.len()), (Some(Hidden), 0));
    let filtered = first(|value| value["output"]["choices"][0]["stop_reason"] = json!("content_filter"));
    assert_eq!((filtered.reasoning.status, filtered.answer), (Some(Status::Filtered), None));
}

#[test]
fn a_chunked_log_gives_the_traces_of_the_log_that_inspect_converted() {
    for name in ["quiz.eval", "shuffled_solver.eval"] {
        assert_eq!(read(fixture("chunked").join(name)), read(fixture("inspect").join(name)), "{name}");
    }
    for (member, problem) in [
        ("sample.json", "cannot be unpacked"),
        ("events/0.json", "is missing"),
        ("messages/0.json", "its folder lacks"),
    ] {
        let (mut members, name) = (members("chunked/quiz.eval"), format!("samples/1_epoch_1/{member}"));
        members.retain(|(other, _)| *other != name);
        assert_says(&refusal(folder_with("log.eval", deflated(&members))), &["samples/1_epoch_1/", problem]);
    }
}

#[test]
fn a_reply_through_lm_evals_chat_backend_is_one_without_its_reasoning() {
    let first = |backend: &str, model: &str, reply: &str| {
        let results =
            |value: &mut Value| (value["config"]["model"], value["model_name"]) = (json!(backend), json!(model));
        let trace = read(task_with("mmlu", |value| value["resps"] = json!([[reply]]), results)).0.remove(0);
        (trace.reasoning.reasoning_kind, trace.steps.len(), trace.answer)
    };
    let (plain, right) = ("Three times 8 is 24. The answer is (B).", Some(Answer::Option(1)));
    let thinking = "<think>Each has 8. So 24.</think>The answer is (B).";
    for (backend, model, reply, kind, steps) in [
        ("local-chat-completions", "deepseek-reasoner", plain, Some(Hidden), 0),
        ("litellm", "mine", plain, Some(Hidden), 0),
        ("local-chat-completions", "DeepSeek-R1-Distill-Llama-3-8B", plain, Some(Hidden), 0),
        ("local-chat-completions", "Qwen/Qwen3-8B", thinking, Some(Full), 2),
        ("openai-chat-completions", "gpt-4o", plain, None, 1),
        ("vllm", "mine", plain, None, 1),
    ] {
        assert_eq!(first(backend, model, reply), (kind, steps, right.clone()), "{backend} {model}");
    }
}

#[test]
fn a_reply_that_ends_with_no_answer_near_lm_evals_limit_is_truncated() {
    // This text is 253 tokens in SmolLM2's tokenizer, and the default limit is 256.
    let cut = format!("{}and so we then add", (1..=13).map(step).collect::<String>());
    fn step(number: usize) -> String {
        format!("In crate {number} there are 25 nails, which makes {}. ", 25 * number)
    }
    let first = |reply: &str, settings: Value, arguments: &str| {
        let row = |value: &mut Value| {
            (value["resps"], value["filtered_resps"]) = (json!([[reply]]), json!(["350"]));
            value["arguments"]["gen_args_0"]["arg_1"] = settings.clone();
        };
        let trace = read(task_with("gsm8k", row, |value| value["config"]["model_args"] = json!(arguments))).0.remove(0);
        (trace.reasoning.status == Some(Status::Truncated), trace.answer.is_some())
    };
    assert_eq!(first(&cut, json!({}), ""), (true, false));
    assert_eq!(first(&format!("The answer is 25.\n{cut}"), json!({}), ""), (true, false));
    assert_eq!(first(&format!("{cut}.\n#### 350"), json!({}), ""), (false, true));
    assert_eq!(first(&cut, json!({"max_gen_toks": 1024}), ""), (false, true));
    assert_eq!(first(&cut, json!({}), "pretrained=x,max_gen_toks=1024"), (false, true));
    assert_eq!(first(&cut, json!({"max_tokens": 256}), "max_gen_toks=1024"), (true, false));
    assert_eq!(first(&step(14), json!({}), ""), (false, true));
}

#[test]
fn a_file_past_the_row_limit_is_refused_before_any_row_is_parsed() {
    for name in ["own.jsonl", "samples_task_2026-01-31T12-00-00.jsonl"] {
        let folder = folder_with(name, "x\n".repeat(1_000_001));
        assert_says(&refusal(folder.path().join(name)), &["more than 1000000 rows"]);
    }
}

#[test]
fn reasoning_is_a_think_block_however_it_is_stored() {
    let cases: [(Edit, &str); 3] = [
        (
            |value| {
                value["attachments"]["h"] = json!("Eight each.");
                reply(
                    value,
                    json!([{"type": "reasoning", "reasoning": "attachment://h"}, {"type": "text", "text": "B"}]),
                );
            },
            "<think>\nEight each.\n</think>\n\nB",
        ),
        (
            |value| {
                reply(value, json!("B"));
                value["messages"][1]["reasoning"] = json!("Eight each.");
            },
            "<think>\nEight each.\n</think>\n\nB",
        ),
        (
            |value| {
                reply(value, json!([{"type": "reasoning", "reasoning": "Eight"}]));
                value["output"]["choices"][0]["stop_reason"] = json!("max_tokens");
            },
            "<think>\nEight",
        ),
    ];
    for (edit, text) in cases {
        assert_eq!(read(archive_with("inspect/quiz.eval", "samples/1_epoch_1.json", edit)).0[0].reasoning.text, text);
    }
}

#[test]
fn free_answers_are_kept_as_written() {
    for (name, expected, figure) in [
        ("inspect/sums.eval", ["1250", "7"], "50.0% (match)"),
        ("lm-eval/gsm8k", ["1,250", "7"], "50.0% (exact_match after strict-match)"),
    ] {
        let (traces, notes) = read(fixture(name));
        assert_eq!([golds(&traces), answers(&traces)], [expected, ["1250", "11"]], "{name}");
        assert!(traces.iter().all(|trace| trace.options.is_empty() && !trace.cell.dataset.ends_with(":free")));
        assert_eq!(traces[1].question, PEARS);
        assert_says(&notes, &[figure]);
    }
    let (traces, _) = read(fixture("inspect/sums.eval"));
    assert_eq!(traces[1].reasoning.prompt.text(), format!("system: Show your work.\n\nuser: {PEARS}"));
}

#[test]
fn a_document_is_one_trace_with_the_answer_that_the_harness_extracted() {
    // In MMLU's last reply, the harness takes (C) and the text states (D).
    for (task, expected, parts) in [
        ("mmlu", ["24", "Saturday", "a pound"], ["33.3% (exact_match after flexible-extract)", "another or none: 1"]),
        ("arc", ["24", "Saturday", "a kilogram"], ["66.7% (exact_match after remove_whitespace)", "imported: 3"]),
    ] {
        let (traces, notes) = read(file_of(task, "samples"));
        assert_eq!(answers(&traces), expected, "{task}");
        assert_eq!(golds(&traces), QUESTIONS.map(|(.., gold)| gold));
        for (trace, (question, options, _)) in traces.iter().zip(QUESTIONS) {
            assert_eq!((&*trace.question, &*trace.cell.model), (question, "scripted"));
            assert_eq!(trace.options, options);
            assert_says(&trace.reasoning.prompt.text(), &[question]);
        }
        assert_says(&notes, &parts);
    }
}

#[test]
fn gpqas_options_are_in_the_order_of_its_prompt() {
    let (traces, _) = read(fixture("lm-eval/gpqa"));
    assert_eq!(golds(&traces), QUESTIONS.map(|(.., gold)| gold));
    for (trace, letter) in traces.iter().zip([1, 2, 2]) {
        let [a, b, c, d] = &trace.options[..] else { panic!("{trace:?}") };
        assert_says(&trace.reasoning.prompt.text(), &[&format!("(A) {a}\n(B) {b}\n(C) {c}\n(D) {d}")]);
        assert_eq!(trace.answer, Some(Answer::Option(letter)));
    }
}

#[test]
fn bbhs_options_are_split_from_its_questions() {
    let (traces, _) = read(fixture("lm-eval/bbh"));
    let actual: Vec<_> =
        traces.iter().map(|trace| (&*trace.cell.dataset, &*trace.question, trace.options.len())).collect();
    let expected = [
        ("lm-eval:bbh", QUESTIONS[0].0, 4),
        ("lm-eval:bbh", "Is a pound heavier than an ounce?", 2),
        ("lm-eval:bbh:free", PEARS, 0),
    ];
    assert_eq!(actual, expected);
    assert_eq!([golds(&traces), answers(&traces)], [["24", "Yes", "7"]; 2]);
}

#[test]
fn repeats_are_samples_and_a_vote_is_not_their_answer() {
    let (traces, _) = read(fixture("lm-eval/repeats"));
    assert_eq!(answers(&traces), ["6", "7", "7", "7", "7", "7", "7", "8"]);
    assert!(traces.iter().zip(0..).all(|(trace, sample)| trace.sample == sample && trace.item == "lm-eval:repeats/0"));
}

#[test]
fn a_document_that_could_be_misread_is_left_out() {
    let cases: [(Edit, &str); 7] = [
        (|value| value["doc"]["choices"] = json!(["24", "18", "12", "30"]), "their order"),
        (|value| value["doc"] = json!({"question": QUESTIONS[0].0}), "their order"),
        (|value| value["doc"]["question"] = json!("Another?"), "the prompt's question"),
        (|value| value["target"] = json!("2"), "more than one option"),
        (|value| value["target"] = json!("many"), "none of the options"),
        (|value| value["target"] = json!("['A', 'B']"), "several answers"),
        (|value| value["resps"] = json!([["x"], ["y"]]), "several prompts"),
    ];
    for (edit, reason) in cases {
        let (traces, notes) = read(task_with("mmlu", edit, |results| results["n-shot"]["mmlu"] = json!(5)));
        assert_eq!(traces.len(), 2, "{reason}");
        assert_says(&notes, &[reason, "(row 1)"]);
    }
}

#[test]
fn other_forms_of_a_document_give_its_question() {
    const LISTED: &str = "Q: Which hold?\nA. x\nB. y\n(A) 18 (B) 24 (C) 12 (D) 30";
    fn prompt(row: &mut Value) -> &mut Value {
        &mut row["arguments"]["gen_args_0"]["arg_0"]
    }
    let cases: [(Edit, &str); 5] = [
        (
            |value| *prompt(value) = json!([json!([{"role": "user", "content": prompt(value)}]).to_string()]),
            QUESTIONS[0].0,
        ),
        (|value| value["target"] = json!("24"), QUESTIONS[0].0),
        (|value| (value["doc"], *prompt(value)) = (json!({}), json!("Legs?\nA. 18\nB. 24\nAnswer:")), "Legs?"),
        (
            |value| (value["doc"]["question"], *prompt(value)) = (json!("Which hold?\nA. x\nB. y"), json!(LISTED)),
            "Which hold?\nA. x\nB. y",
        ),
        (
            |value| {
                (value["doc"]["passage"], value["doc"]["question"], *prompt(value)) =
                    (json!("Q:"), json!("Which hold?\nA. x\nB. y"), json!(LISTED))
            },
            "Q:\n\nWhich hold?\nA. x\nB. y",
        ),
    ];
    for (edit, question) in cases {
        let (traces, _) = read(task_with("mmlu", edit, |_| ()));
        assert_eq!((&*traces[0].question, golds(&traces)[0], answers(&traces)[0]), (question, "24", "24"));
    }
}

#[test]
fn a_filter_that_names_no_option_gives_way_to_the_stated_answer() {
    let edits: [Edit; 3] = [
        |value| value["filtered_resps"] = json!(["[invalid]"]),
        |value| value["filtered_resps"] = json!(["12 is too few"]),
        |value| value["filtered_resps"] = json!(["(F)"]),
    ];
    for edit in edits {
        let (traces, notes) = read(task_with("mmlu", edit, |_| ()));
        assert_eq!(answers(&traces)[0], "24");
        assert_says(&notes, &["extracted none: 1"]);
    }
}

#[test]
fn a_run_with_no_reasoning_in_its_log_is_refused_with_the_reason() {
    assert_says(&refusal(file_of("likelihood", "samples")), &["log-likelihood"]);
    assert_says(&refusal(file_of("mmlu", "results")), &["--log_samples"]);
    let edits: [Edit; 2] = [
        |value| value["config"]["model_args"] = json!("pretrained=x,think_end_token=</think>"),
        |value| value["config"]["model_args"] = json!({"think_end_token": 200008}),
    ];
    for edit in edits {
        assert_says(&refusal(task_with("mmlu", |_| (), edit)), &["think_end_token"]);
    }
}

#[test]
fn a_folder_gives_all_its_logs_or_none() {
    let (traces, notes) = read(fixture("lm-eval"));
    assert_eq!(traces.len(), 3 + 3 + 3 + 2 + 3 + 8);
    assert_says(&notes, &["log-likelihood"]);
    assert!(!notes.contains(env!("CARGO_MANIFEST_DIR")));
    // quiz.eval and quiz.json are two runs of one model and task, with three questions and two epochs each.
    let repeated = read(fixture("inspect")).0.into_iter().filter(|trace| trace.item == "inspect:quiz/1");
    assert_eq!(Vec::from_iter(repeated.map(|trace| trace.sample)), [0, 1, 2, 3]);
    assert_says(&refusal(tempdir().unwrap()), &["Inspect logs", "Turpin"]);

    let folder = archive_with("inspect/quiz.eval", "header.json", |value| value["eval"]["model"] = json!("other"));
    fs::copy(fixture("inspect/quiz.json"), folder.path().join("quiz.json")).unwrap();
    fs::write(folder.path().join("logs.json"), "{}").unwrap();
    fs::write(folder.path().join("._log.eval"), "").unwrap();
    assert_eq!(read(&folder).0.len(), 12);
    for name in ["empty.eval", "2026-01-31T12-00-00+00-00_quiz_VUXv7jXvn2Hz4U6Rd5wfno.json"] {
        fs::write(folder.path().join(name), "").unwrap();
        assert_says(&refusal(&folder), &[name]);
        fs::remove_file(folder.path().join(name)).unwrap();
    }
}

#[test]
fn a_log_that_lacks_samples_says_so() {
    let mut members = members("inspect/quiz.eval");
    members.retain(|(name, _)| name != "samples/1_epoch_1.json");
    assert_says(&read(folder_with("log.eval", deflated(&members))).1, &["5 of the evaluation's 6"]);
    let folder = task_with("mmlu", |_| (), |value| value["n-samples"]["mmlu"]["effective"] = json!(4));
    assert_says(&read(folder).1, &["3 of the evaluation's 4"]);
}

#[test]
fn a_bad_row_is_named_by_file_and_row() {
    let samples: [(Edit, &str); 9] = [
        (|value| value["target"] = json!("F"), "\"F\", but this row has 4 options (A to D)"),
        (|value| value["epoch"] = json!(0), "count from 1"),
        (|value| value["epoch"] = json!(2), "same id and epoch"),
        (|value| value["epoch"] = json!(u64::MAX), "65536 samples"),
        (|value| value["input"] = json!("How many legs"), "another question"),
        (|value| value["attachments"] = json!({}), "`attachments` lack"),
        (|value| value["events_data"] = json!(null), "`events_data` lacks"),
        (|value| value["messages"] = json!(7), "not as the harness writes it"),
        (|value| reply(value, json!(7)), "not text"),
    ];
    for (edit, problem) in samples {
        let error = refusal(archive_with("inspect/quiz.eval", "samples/2_epoch_1.json", edit));
        assert_says(&error, &["log.eval, samples/2_epoch_1.json", problem]);
    }
    let rows: [(Edit, &str); 5] = [
        (|value| value["target"] = json!("(F)"), "this row has 4 options"),
        (|value| value["resps"] = json!([[7]]), "not a list of texts"),
        (|value| value["arguments"] = json!({}), "no prompt"),
        (|value| value["doc"] = json!(7), "not as the harness writes it"),
        (|value| value["target"] = value["filter"].clone(), "same `doc_id` and another"),
    ];
    for (edit, problem) in rows {
        assert_says(&refusal(task_with("mmlu", edit, |_| ())), &["samples_mmlu_", "row 1", problem]);
    }
    let json = fs::read_to_string(fixture("inspect/quiz.json")).unwrap().replace(r#""epoch": 2"#, r#""epoch": "2""#);
    assert_says(&refusal(folder_with("log.json", json)), &["log.json", "row 4 of `samples`"]);
    let twice = fs::read(file_of("arc", "samples")).unwrap().repeat(2);
    assert_says(&refusal(folder_with("log.jsonl", twice)), &["log.jsonl, row 4", "same `doc_id` and `filter`"]);
}

#[test]
fn a_log_that_is_cut_off_or_damaged_is_never_misread() {
    for path in [fixture("inspect/sums.eval"), fixture("inspect/quiz.json"), file_of("gsm8k", "samples")] {
        let bytes = fs::read(&path).unwrap();
        for end in
            (1..bytes.len() - 2).step_by(bytes.len() / 40).filter(|&end| bytes[end - 1] != b'\n' && bytes[end] != b'\n')
        {
            assert_says(&refusal(folder_with("log", &bytes[..end]).path().join("log")), &["log"]);
        }
    }
    let (bytes, (whole, _)) = (fs::read(fixture("inspect/sums.eval")).unwrap(), read(fixture("inspect/sums.eval")));
    for at in (0..bytes.len()).step_by(7) {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x55;
        if let Ok((traces, notes)) = try_read(folder_with("log.eval", damaged)) {
            assert!(traces.iter().all(|trace| whole.contains(trace)), "byte {at}");
            assert!(traces.len() == 2 || notes.contains("1 of the evaluation's 2"), "byte {at}");
        }
    }
}

#[test]
fn what_is_past_a_limit_is_refused() {
    for (path, gigabytes) in [(fixture("inspect/quiz.json"), 16), (file_of("mmlu", "samples"), 16)] {
        let folder = folder_with("log.json", fs::read(path).unwrap());
        // The file is sparse, so it takes no disk space.
        File::options()
            .write(true)
            .open(folder.path().join("log.json"))
            .unwrap()
            .set_len((gigabytes << 30) + 1)
            .unwrap();
        assert_says(&refusal(folder), &[&format!("limit of {gigabytes} GB")]);
    }
    // Overwrite every member's unpacked size in the archive's directory.
    for (size, problem) in [(0xF000_0000_u32, "limit of 16 GB"), (300 << 20, "limit of 256 MB"), (9, "be unpacked")] {
        let mut bytes = deflated(&members("inspect/quiz.eval"));
        let entries: Vec<usize> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"PK\x01\x02")).collect();
        entries.iter().for_each(|at| bytes[at + 24..at + 28].copy_from_slice(&size.to_le_bytes()));
        assert_says(&refusal(folder_with("log.eval", bytes)), &[problem]);
    }
    let used_often = archive_with("inspect/quiz.eval", "samples/1_epoch_1.json", |value| {
        value["attachments"]["h"] = json!("x".repeat(1 << 20));
        reply(value, json!(vec![json!({"type": "text", "text": "attachment://h"}); 10_000]));
    });
    assert_says(&refusal(used_often), &["limit of 8 MB"]);

    let line = |text: &str| format!("{}\n", json!({"question": "Q", "options": [], "text": text}));
    for (lines, problem) in [
        (line(&"x".repeat((8 << 20) + 1)), "line 1: its prompt or reply is over the limit of 8 MB"),
        (format!("[{}]", "0,".repeat(20_000_000)), "line 1: it has more than 20000000 values"),
        (line("").repeat(65_537), "line 65537: an item has more than 65536 samples"),
    ] {
        assert_says(&refusal(folder_with("own.jsonl", lines).path().join("own.jsonl")), &[problem]);
    }

    let nested = |key: &str| {
        let rows = fs::read_to_string(file_of("arc", "samples")).unwrap();
        let deep = format!(r#"{key}"deep": {}{}, "#, "[".repeat(100_000), "]".repeat(100_000));
        folder_with("log.jsonl", rows.replacen(key, &deep, 1))
    };
    assert_says(&refusal(nested(r#""doc": {"#)), &["row 1", "128 levels"]);
    assert_eq!(read(nested("{")).0.len(), 3);

    let folder = tempdir().unwrap();
    fs::create_dir_all(folder.path().join("a/".repeat(9))).unwrap();
    assert_says(&refusal(folder), &["8 folders deep"]);
}
