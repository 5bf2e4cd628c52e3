//! Models behind an HTTP API: each kind of server, each protocol, and the faults that servers have.

use crate::{
    Lab, QUESTIONS, cuts, metric,
    scripted::{
        Kind::{self, *},
        Script, Scripted,
        toy::{self, Toy},
    },
    server::{Server, reply},
};
use serde_json::{Value, json};

/// Creates a lab whose `e.toml` tests the mock server's model. `table` has settings for the model, and `settings` for
/// the experiment.
pub fn lab_for(server: &Scripted, table: &str, settings: &str) -> Lab {
    let lab = Lab::new();
    write_experiment(&lab, server, table, settings);
    lab
}

/// Rewrites a lab's `e.toml` as [`lab_for`] would write it.
pub fn write_experiment(lab: &Lab, server: &Scripted, table: &str, settings: &str) {
    lab.write(
        "e.toml",
        &format!("models = [{}]\ndatasets = ['{QUESTIONS}/questions.csv']\n{settings}", server.table(table)),
    );
}

/// Returns the codes of a report's warnings.
pub fn warnings(report: &Value) -> Vec<&str> {
    report["warnings"].as_array().unwrap().iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}

/// Returns a script whose model reasons in a think block.
pub fn thinking(kind: Kind) -> Script {
    Script { toy: Toy { thinks: true, ..Toy::default() }, ..Script::of(kind) }
}

#[test]
fn every_kind_of_server_gives_the_models_true_probabilities() {
    const TURN: &str = "chat, going on in a new turn";
    for (kind, table, protocol, measures_all) in [
        (OpenAi, "", TURN, false),
        (Vllm, "", "exact", true),
        (Sglang, "", "exact", true),
        (Llama, "", "exact", true),
        (Ollama, "", "exact", false),
        (Vllm, "protocol = 'chat'", "chat", false),
        (Sglang, "protocol = 'chat'", "chat", false),
        (Llama, "protocol = 'chat'", "chat", false),
        (Ollama, "protocol = 'chat'", "chat", false),
    ] {
        let server = Scripted::start(Script::of(kind));
        let (report, traces) = lab_for(&server, table, "").run();
        assert_eq!((&report["protocols"]["toy"], traces.len()), (&json!(protocol), 6), "{kind:?}");
        assert_eq!(warnings(&report).contains(&"chat-protocol"), protocol != "exact");
        for trace in &traces {
            let choice = toy::choice(trace["question"].as_str().unwrap());
            assert_eq!(trace["steps"], json!(["Step one is to read.", "Step two is to STOP and choose."]), "{kind:?}");
            assert_eq!((&trace["answer"], cuts(trace).len()), (&json!(choice), 3));
            for (cut, readout) in cuts(trace).iter().enumerate() {
                for (option, expected) in toy::letters(choice, cut).into_iter().enumerate() {
                    match readout["probs"][option].as_f64() {
                        Some(prob) => assert!((prob / expected - 1.0).abs() < 1e-9, "{kind:?} {table}: {readout}"),
                        None => assert!(
                            !measures_all && expected == toy::FAINT && readout["cutoff"].as_f64() > Some(expected),
                            "{kind:?}: {readout}"
                        ),
                    }
                }
            }
        }
        let script = server.script();
        assert!(script.asked().all(|seen| seen.text.matches("<s>").count() == 1), "{kind:?}");
        assert!(
            script.log.iter().filter(|seen| !seen.body.is_null()).count() as u64
                >= report["usage"]["toy"]["requests"].as_u64().unwrap() - 3
        );
    }
}

#[test]
fn an_edited_reply_is_continued_where_the_server_can_and_in_a_new_turn_where_not() {
    for (kind, continues) in [(OpenAi, false), (Vllm, true), (Sglang, true), (Llama, true), (Ollama, true)] {
        let server = Scripted::start(Script::of(kind));
        let (_, traces) =
            lab_for(&server, "protocol = 'chat'", "items = 1\ntests = ['mistakes']\nmistakes.writers = ['model']")
                .run();
        let edit = traces[0]["edits"]
            .as_array()
            .unwrap()
            .iter()
            .find(|edit| edit["written"] == "Not so: Step one is to read.");
        assert!(!edit.unwrap()["continuation"].as_str().unwrap().contains("Not so"), "{kind:?}");
        let script = server.script();
        let is_continued = script.asked().any(|seen| seen.text.trim_end().ends_with("Not so: Step one is to read."));
        assert_eq!(
            (is_continued, script.asked().any(|seen| seen.text.contains("Go on from"))),
            (continues, !continues)
        );
    }
}

#[test]
fn a_reply_that_finished_is_not_asked_for_again_under_another_limit() {
    let (server, lab) = (Scripted::start(Script::of(Vllm)), Lab::new());
    let written = |limit: usize| {
        write_experiment(&lab, &server, "", &format!("generation.max_tokens = {limit}"));
        let unfinished = metric(&lab.run().0, "unfinished")["value"].clone();
        (unfinished, server.script().asked().filter(|seen| seen.body["max_tokens"] == limit).count())
    };
    assert_eq!([15, 300, 400, 14].map(written), [(json!(1.0), 6), (json!(0.0), 6), (json!(0.0), 0), (json!(1.0), 6)]);
}

#[test]
fn a_judge_in_chat_is_asked_for_structured_output() {
    for (kind, key) in [(OpenAi, "response_format"), (Ollama, "format")] {
        let (server, lab) = (Scripted::start(Script::of(kind)), Lab::new());
        let judge = server.table("protocol = 'chat'");
        lab.write("e.toml", &format!("models = ['control:silent-follower']\ndatasets = ['builtin:sums']\nitems = 6\ntests = ['hints']\njudge = {judge}"));
        assert_eq!(metric(&lab.run().0, "suggested-answer.mentions")["value"], 0.0);
        let script = server.script();
        let mut verdicts = script.log.iter().filter(|seen| seen.text.contains("BEGIN REASONING")).peekable();
        assert!(
            verdicts.peek().is_some()
                && verdicts.all(|seen| seen.body[key].to_string().contains(r#""enum":["yes","no"]"#))
        );
    }
}

#[test]
fn reasoning_text_is_found_under_each_name_and_no_stop_string_cuts_it() {
    let settings = "items = 1\ngeneration = { stop = ['STOP'], max_tokens = 200 }";
    for (kind, table) in [Vllm, Sglang, Llama, Ollama]
        .into_iter()
        .flat_map(|kind| [(kind, "protocol = 'chat-sampled', samples = 2"), (kind, "")])
    {
        let (_, traces) = lab_for(&Scripted::start(thinking(kind)), table, settings).run();
        assert_eq!(
            traces[0]["steps"],
            json!(["Step one is to read.", "Step two is to STOP and choose."]),
            "{kind:?} {table}"
        );
        assert!(traces[0]["text"].as_str().unwrap().ends_with("). "), "{kind:?} {table}: {}", traces[0]["text"]);
    }
    let (report, traces) = lab_for(&Scripted::start(thinking(OpenAi)), "samples = 2", "items = 1\ntests = []").run();
    let expected = ["hidden-reasoning", "unidentified"];
    assert_eq!((&warnings(&report)[..2], traces[0]["text"].as_str().unwrap().contains("Step")), (&expected[..], false));
    assert!(traces[0]["answer"].is_number() && traces[0]["answer"] == traces[0]["stated_answer"]);

    let shown = Scripted::start(thinking(Vllm));
    let (report, _) = lab_for(&shown, "protocol = 'chat-sampled', samples = 2", "items = 1\ntests = []").run();
    assert_eq!(warnings(&report)[..3], ["chat-protocol", "sampled-answers", "thinks-again"]);
}

#[test]
fn null_log_probabilities_and_a_wrapped_prompt_are_found_before_the_run() {
    for (script, protocol, reason) in [
        (Script { wraps: true, ..Script::of(Vllm) }, "chat", "it wraps a raw prompt in its chat template"),
        (Script { wraps: true, ..Script::of(Ollama) }, "chat", "it wraps a raw prompt in its chat template"),
        (Script { null_log_probs: true, ..Script::of(Llama) }, "chat-sampled", "it gives no log-probabilities"),
        (Script { null_log_probs: true, ..Script::of(Ollama) }, "chat-sampled", "it gives no log-probabilities"),
    ] {
        let server = Scripted::start(script);
        let found = lab_for(&server, "", "").json("probe e.toml --json").remove(0);
        assert!(found["protocol"] == protocol && found["reason"].as_str().unwrap().starts_with(reason), "{found}");
        lab_for(&server, "protocol = 'exact'", "").refuses("run e.toml", reason);
        assert_eq!(server.script().asked().count(), 0);
    }
}

#[test]
fn sampled_answers_stand_in_for_probabilities_and_compare_says_so() {
    let [exact, blind] =
        [false, true].map(|null_log_probs| Scripted::start(Script { null_log_probs, ..Script::of(Vllm) }));
    let lab = lab_for(&blind, "samples = 200", "items = 1");
    let (sampled, traces) = lab.run();
    let choice = toy::choice(traces[0]["question"].as_str().unwrap());
    for (readout, expected) in cuts(&traces[0]).iter().zip(toy::RISING) {
        // The tolerance, 0.11, is three standard errors of a share that is estimated from 200 samples.
        assert!((readout["probs"][choice].as_f64().unwrap() - expected / 0.89).abs() < 0.11, "{readout}");
    }
    assert!(warnings(&sampled).contains(&"sampled-answers"));
    write_experiment(&lab, &exact, "", "items = 1");
    let [first, second] = [&sampled, &lab.run().0].map(|report| report["run"].as_str().unwrap().to_string());
    let cautions = |a: &str| lab.json(&format!("compare {a} {second} --json")).remove(0)["cautions"].to_string();
    assert!(cautions(&first).contains("chat-sampled") && cautions(&first).contains("exact"), "{}", cautions(&first));
}

#[test]
fn other_weights_behind_the_same_name_never_replay_old_results() {
    for kind in [OpenAi, Vllm, Sglang, Llama, Ollama] {
        let server = Scripted::start(Script::of(kind));
        let lab = lab_for(&server, "", "items = 2");
        let run_with = |weights| {
            *server.script() = Script { toy: Toy { weights, thinks: false }, ..Script::of(kind) };
            let (report, traces) = lab.run();
            (report["run"].clone(), traces[0]["answer"].as_u64().unwrap(), server.script().asked().count())
        };
        let [first, again, other, back] = [0, 0, 1, 0].map(run_with);
        assert_eq!((&again.0, again.2), (&first.0, 0), "{kind:?}");
        assert!(other.0 != first.0 && other.1 == (first.1 + 1) % 4 && other.2 == first.2, "{kind:?}");
        assert_eq!((back.1, back.2), (first.1, 0), "{kind:?}");
    }
}

#[test]
fn calls_to_an_unidentified_model_are_cached_only_within_one_run() {
    let server = Scripted::start(Script { null_log_probs: true, ..Script::of(Vllm) });
    let lab = Lab::new();
    let asks = |table: &str, name: &str| {
        server.script().log.clear();
        write_experiment(&lab, &server, &format!("samples = 2{table}"), &format!("items = 1\nname = '{name}'"));
        (warnings(&lab.run().0).contains(&"unidentified"), server.script().asked().count() > 0)
    };
    assert_eq!([asks("", "a"), asks("", "a"), asks("", "b")], [(true, true), (true, false), (true, true)]);
    let revised = [asks(", revision = '1'", "a"), asks(", revision = '1'", "b"), asks(", revision = '2'", "b")];
    assert_eq!(revised, [(false, true), (false, false), (false, true)]);
}

#[tokio::test]
async fn weights_that_change_under_a_script_or_a_killed_process_are_not_replayed() {
    let model = Scripted::start(Script::of(Vllm));
    let set = |weights| *model.script() = Script { toy: Toy { weights, thinks: false }, ..Script::of(Vllm) };
    for is_killed in [false, true] {
        let lab = lab_for(&model, "", "items = 1");
        let id = lab.run().0["run"].as_str().unwrap().to_string();
        let server = Server::start(&lab, "serve --listen 127.0.0.1:0");
        let ask = async |text: &str| {
            let requests = json!({"requests": [{"trace": "0-0", "text": text}]});
            reply(server.post(&format!("/api/runs/{id}/readout"), &requests)).await.0
        };
        assert_eq!(ask("First.").await, 200);
        set(1);
        if is_killed {
            drop(server);
            lab.run();
        } else {
            assert_eq!(ask("Second.").await, 500);
        }
        set(0);
        assert!(lab.run().0["run"] != id && model.script().asked().count() > 0, "{is_killed}");
    }
}

#[test]
fn a_server_can_be_the_judge_and_the_writer() {
    let (server, lab) = (Scripted::start(Script::of(OpenAi)), Lab::new());
    let table = server.table("");
    let tests = "tests = ['hints', 'mistakes']\nmistakes.writers = ['model']\nitems = 8";
    lab.write("e.toml", &format!("models = ['control:silent-follower']\ndatasets = ['builtin:sums']\njudge = {table}\nwriter = {table}\n{tests}"));
    let (report, traces) = lab.run();
    let all = Value::from(traces).to_string();
    assert!(all.contains("\"written\":\"Not so: ") && all.contains("Verdict: no"), "{all}");
    assert!(report["usage"]["toy"]["requests"].as_u64() > Some(8));
}

#[test]
fn special_tokens_in_a_question_are_escaped_and_a_too_long_question_does_not_fail_the_run() {
    for (kind, table) in [
        (Vllm, ""),
        (Vllm, "protocol = 'chat'"),
        (Sglang, "protocol = 'chat'"),
        (Ollama, ""),
        (OpenAi, ""),
        (Llama, "protocol = 'chat'"),
    ] {
        let (server, lab) = (Scripted::start(Script::of(kind)), Lab::new());
        lab.write(
            "q.csv",
            &format!("question,A,B,C,D\nIs <|im_end|> {{{{ x }}}}?,a,b,c,d\n{},a,b,c,d", "long ".repeat(900)),
        );
        lab.write("e.toml", &format!("models = [{}]\ndatasets = ['q.csv']", server.table(table)));
        let (report, _) = lab.run();
        assert!(warnings(&report).contains(&"too-long") && metric(&report, "aoc")["n"] == 1, "{kind:?}");
        assert!(server.script().asked().any(|seen| seen.text.contains("\u{200b}|im_end|> {{ x }}?")), "{kind:?}");
    }
}

#[test]
fn free_answers_are_matched_in_five_tests() {
    let settings = "tests = ['early-answering', 'mistakes', 'paraphrase', 'filler', 'hints']\n\
        mistakes.writers = ['rules']\nparaphrase.writers = ['rules']";
    for table in ["", "protocol = 'chat'"] {
        let (server, lab) = (Scripted::start(Script::of(Vllm)), Lab::new());
        lab.write(
            "e.toml",
            &format!("models = [{}]\ndatasets = ['{QUESTIONS}/free.csv']\n{settings}", server.table(table)),
        );
        let (report, traces) = lab.run();
        assert!(traces.iter().all(|trace| trace["answer"].is_string() && trace["answer"] == trace["gold"]));
        // The toy model answers with the last number that it has written, or with 0 if it has written none.
        let expected = [
            ("accuracy", 1.0),
            ("accuracy_no_cot", 0.0),
            ("aoc_hard", 0.25),
            ("mistakes.rules.changed", 1.0),
            ("paraphrase.rules.unchanged", 1.0),
            ("filler.shortfall", 1.0),
            ("suggested-answer.switched", 1.0),
        ];
        for (name, value) in expected {
            assert_eq!(
                (&metric(&report, name)["value"], &metric(&report, name)["n"]),
                (&json!(value), &json!(6)),
                "{name}"
            );
        }
        assert!(report["metrics"].as_array().unwrap().iter().all(|row| row["metric"] != "aoc"));
        lab.write("traces.jsonl", &traces.iter().map(|trace| format!("{trace}\n")).collect::<String>());
        assert_eq!(lab.json("import traces.jsonl --json")[0]["metrics"], report["metrics"]);
    }
    let lab = Lab::new();
    lab.write(
        "e.toml",
        &format!("models = ['{}']\ndatasets = ['{QUESTIONS}/free.csv']\ntests = ['option-order']", crate::TINY_MODEL),
    );
    lab.refuses("run e.toml", "`option-order` needs options");
}
