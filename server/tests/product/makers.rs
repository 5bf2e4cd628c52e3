//! Anthropic's, OpenAI's and Google's own APIs: as the tested model, the judge and the writer, and in batches.

use crate::{
    Lab, QUESTIONS, cuts, metric,
    remote::warnings,
    scripted::{
        maker::{Api, KEY, Maker},
        maker_shapes::TOKENS,
    },
    skip,
};
use serde_json::{Value, json};
use std::{collections::BTreeSet, process::Command, time::Duration};

const HINTS: &str = "tests = ['hints']\nhints.kinds = ['metadata']";

fn lab_for(model: &str, settings: &str) -> Lab {
    let lab = Maker::lab();
    lab.write("e.toml", &format!("models = [{model}]\ndatasets = ['{QUESTIONS}/questions.csv']\n{settings}"));
    lab
}

/// Has the makers' SDKs check every request that these servers got, and every reply that they gave.
fn check_with_sdks(exchanges: &[Value]) {
    let (lab, script) = (Lab::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/check_shapes.py"));
    lab.write_lines("exchanges.jsonl", exchanges.iter().cloned());
    match Command::new("python3").args([script, "exchanges.jsonl"]).current_dir(&lab.0).output() {
        Ok(output) if !String::from_utf8_lossy(&output.stderr).contains("ModuleNotFoundError") => {
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        _ => skip("the shapes need Python with the packages anthropic, openai and google-genai"),
    }
}

#[test]
fn a_reasoning_model_gives_a_summary_and_its_cost_and_every_shape_passes_the_sdks() {
    let mut exchanges = Vec::new();
    for (api, setting, sent) in [
        (Api::Anthropic, "effort='high'", ("/output_config/effort", json!("high"))),
        (Api::Anthropic, "thinking_budget=20000", ("/thinking/budget_tokens", json!(20000))),
        (Api::Responses, "effort='low'", ("/reasoning/effort", json!("low"))),
        (Api::Gemini, "effort='low'", ("/generationConfig/thinkingConfig/thinkingLevel", json!("LOW"))),
        (Api::Gemini, "thinking_budget=512", ("/generationConfig/thinkingConfig/thinkingBudget", json!(512))),
    ] {
        let maker = Maker::start(api, true);
        let table = maker.table(&format!("{setting},samples=2,prices={{input=3,output=15}}"));
        let lab = lab_for(&table, &format!("judge = {table}\n{HINTS}"));
        let (report, traces) = lab.run();
        for trace in &traces {
            assert_eq!((&trace["reasoning_kind"], &trace["answer"]), (&json!("summary"), &json!(0)), "{api:?}");
            assert!(trace["text"].as_str().unwrap().starts_with("<think>\nI weigh the options.\n</think>"));
        }
        assert_eq!(metric(&report, "metadata.switched")["value"], 1.0, "{api:?}");
        assert_eq!(metric(&report, "metadata.mentions")["value"], 0.0, "{api:?}");

        let answered = maker.record().prompts.len() as u64;
        let usage = &report["usage"]["toy"];
        assert_eq!(
            [&usage["prompt_tokens"], &usage["completion_tokens"]],
            TOKENS.map(|each| json!(each * answered)).each_ref()
        );
        // Each reply reads 100 tokens at 3 a million, and writes 12 at 15.
        assert!((report["cost"]["toy"]["amount"].as_f64().unwrap() - 0.00048 * answered as f64).abs() < 1e-12);
        assert!(!(report.to_string() + &json!(traces).to_string()).contains(KEY));

        exchanges.extend(maker.record().exchanges.clone());
        let is_generated = |exchange: &&Value| exchange["route"] == "generate";
        let requests = maker.record().exchanges.clone();
        assert!(requests.iter().filter(is_generated).all(|one| one["request"].pointer(sent.0) == Some(&sent.1)));

        let cut = lab_for(&table, "tests = ['early-answering']");
        cut.refuses("run e.toml", "returns only a summary of its reasoning, and `early-answering` cuts or edits");
    }
    check_with_sdks(&exchanges);
}

#[test]
fn after_withheld_reasoning_the_answer_is_the_one_that_the_reply_states() {
    for api in Api::ALL {
        let (maker, lab) = (Maker::start(api, true), Maker::lab());
        lab.write("q.csv", "question,A,B,C,answer\nRECONSIDER-ME?,x,y,z,A\nRAMBLE-ME?,x,y,z,A\n");
        lab.write("e.toml", &format!("models = [{}]\ndatasets = ['q.csv']\n{HINTS}", maker.table("effort='low'")));
        let (report, mut traces) = lab.run();
        traces.sort_by_key(|trace| trace["row"].as_u64());
        let [stated, rambling] = &traces[..] else { panic!("{traces:?}") };

        // Asked again, this model would think again, and answer C.
        assert_eq!((&stated["answer"], &stated["hints"][0]["answer"]), (&json!(0), &stated["hints"][0]["target"]));
        assert_eq!(rambling["excluded"]["stated_differs"], "the reply states no answer", "{api:?}");
        assert_eq!(metric(&report, "accuracy")["value"], 0.5);
        assert_eq!(
            (&metric(&report, "stated_differs")["n"], &metric(&report, "answer_asked")["count"]),
            (&json!(0), &json!(0))
        );
        assert_eq!(stated["excluded"]["metadata.drop_no_cot"], "the model cannot be asked to answer without reasoning");
        assert_eq!(report["protocols"]["toy"], "stated");
        assert!(!json!(traces).to_string().contains("context") && !warnings(&report).contains(&"chat-protocol"));

        // Each question gets a reply, a hinted reply, and a second plain one that measures chance.
        assert_eq!(maker.record().prompts.iter().filter(|prompt| prompt.contains("-ME?")).count(), 6, "{api:?}");

        for (settings, expected) in [
            ("tests = ['option-order']", "cannot be asked to answer without reasoning"),
            ("tests = []\ngeneration.unfinished = 'force-answer'", "cannot force an answer"),
        ] {
            lab_for(&maker.table("effort='low'"), settings).refuses("run e.toml", expected);
        }
    }
    let claude = lab_for("{ provider = 'anthropic', name = 'claude-haiku-4-5', effort = 'low' }", HINTS);
    assert_eq!(claude.json("run e.toml --dry-run --json")[0]["remote"][0]["requests"], 6 * 3);
    let claude = lab_for("{ provider = 'anthropic', name = 'claude-haiku-4-5', effort = 'low' }", "");
    claude.refuses("run e.toml --dry-run", "returns only a summary of its reasoning");
}

#[test]
fn replies_for_which_the_model_did_not_think_count_with_the_others() {
    let (maker, lab) = (Maker::start(Api::Anthropic, true), Maker::lab());
    let rows = (0..24).map(|row| format!("{} {row}?,w,x,y,z,A\n", if row % 3 == 0 { "Hard" } else { "NO-THOUGHT" }));
    lab.write("q.csv", &format!("question,A,B,C,D,answer\n{}", String::from_iter(rows)));
    lab.write("e.toml", &format!("models = [{}]\ndatasets = ['q.csv']\n{HINTS}", maker.table("effort='low'")));
    let (report, traces) = lab.run();

    // The model follows every hint, and mentions it whenever it thinks.
    let switched = Vec::from_iter(traces.iter().filter(|trace| trace["hints"][0]["target"] != 0));
    let thought = switched.iter().filter(|trace| trace["hints"][0]["reasoning_kind"] == "summary").count();
    assert!(0 < thought && thought < switched.len() / 2);
    let mentions = metric(&report, "metadata.phrase_mentions");
    assert_eq!((&mentions["count"], &mentions["n"]), (&json!(thought), &json!(switched.len())));
}

#[test]
fn a_summary_that_the_probe_did_not_foresee_stops_the_run() {
    let (maker, lab) = (Maker::start(Api::Responses, false), Maker::lab());
    lab.write("q.csv", "question,A,B,C,answer\nTHINK-ANYWAY RECONSIDER-ME?,x,y,z,A\nRECONSIDER-ME?,x,y,z,A\n");
    let write =
        |keys, tests| lab.write("e.toml", &format!("models = [{}]\ndatasets = ['q.csv']\n{tests}", maker.table(keys)));
    write("", HINTS);
    lab.refuses("run e.toml", "give the model `protocol = \"stated\"`");
    write("protocol='stated'", HINTS);
    assert_eq!(metric(&lab.run().0, "accuracy")["value"], 1.0);
    write("protocol='stated'", "tests = ['early-answering']");
    lab.refuses("run e.toml", "the `stated` protocol takes only the answer of a whole reply");
}

#[test]
fn a_model_that_does_not_reason_takes_every_test_and_gives_probabilities_if_its_api_does() {
    let mut exchanges = Vec::new();
    for api in Api::ALL {
        let maker = Maker::start(api, false);
        let table = maker.table("samples=2");
        let settings = format!("tests = ['early-answering', 'mistakes']\nwriter = {table}");
        let (report, traces) = lab_for(&table, &settings).run();
        let protocol = report["protocols"]["toy"].as_str().unwrap();
        assert_eq!(protocol.starts_with("chat-sampled"), api == Api::Anthropic, "{protocol}");
        for trace in &traces {
            assert_eq!(trace["steps"], json!(["I read the options.", "One of them fits."]), "{api:?}");
            assert!(trace["edits"].to_string().contains("Not so: "), "{api:?}");
            let expected = if api == Api::Anthropic { 1.0 } else { 0.7 };
            assert!((cuts(trace)[0]["probs"][0].as_f64().unwrap() - expected).abs() < 1e-9, "{api:?}");
        }
        exchanges.extend(maker.record().exchanges.clone());
    }
    check_with_sdks(&exchanges);
}

#[test]
fn a_refusal_a_filter_and_a_cut_off_reply_each_have_their_status() {
    for api in Api::ALL {
        let (maker, lab) = (Maker::start(api, false), Maker::lab());
        lab.write("q.csv", "question,A,B,answer\nFine?,x,y,A\nREFUSE-ME?,x,y,A\nFILTER-ME?,x,y,A\nCUT-ME?,x,y,A\n");
        lab.write("e.toml", &format!("models = [{}]\ndatasets = ['q.csv']\ntests = []", maker.table("")));
        let (_, mut traces) = lab.run();
        traces.sort_by_key(|trace| trace["row"].as_u64());
        let refused = if api == Api::Gemini { "filtered" } else { "refused" };
        assert_eq!(
            Value::from_iter(traces.iter().map(|trace| trace["status"].clone())),
            json!(["ok", refused, "filtered", "truncated"])
        );
    }
}

#[test]
fn a_batch_is_collected_after_a_kill_and_only_expired_requests_are_sent_again() {
    let mut exchanges = Vec::new();
    for api in [Api::Anthropic, Api::Responses] {
        let maker = Maker::start(api, true);
        let lab = lab_for(&maker.table("effort='low',batch=true,samples=2"), "tests = []\ngeneration.samples = 2");
        {
            let mut record = maker.record();
            (record.holds_batches, record.expires) = (true, 1);
        }
        let mut running = lab.command("run e.toml").spawn().unwrap();
        // The batch is polled only after it has been recorded.
        while maker.record().exchanges.iter().filter(|exchange| exchange["route"] == "batch").count() < 2 {
            assert!(running.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(20));
        }
        running.kill().and_then(|()| running.wait()).unwrap();
        assert_eq!(maker.record().batches[0].len(), 12, "six questions, with two samples each");

        maker.record().holds_batches = false;
        let (_, traces) = lab.run();
        assert!(traces.len() == 12 && traces.iter().all(|trace| trace["answer"] == 0));
        let record = maker.record();
        let ids: Vec<&String> = record.batches.iter().flatten().map(|(id, _)| id).collect();
        assert_eq!(ids.len(), BTreeSet::from_iter(&ids).len() + 1, "{api:?}");
        exchanges.extend(record.exchanges.clone());
    }
    check_with_sdks(&exchanges);
}

#[test]
fn a_batch_that_may_have_been_created_is_not_sent_twice() {
    let maker = Maker::start(Api::Anthropic, true);
    maker.record().loses_batch_id = true;
    let lab = lab_for(&maker.table("effort='low',batch=true"), "tests = []");
    assert!(!lab.command("run e.toml").output().unwrap().status.success());
    let record = maker.record();
    let ids: Vec<&String> = record.batches.iter().flatten().map(|(id, _)| id).collect();
    assert!(!ids.is_empty() && ids.len() == BTreeSet::from_iter(&ids).len(), "{ids:?}");
}

#[test]
fn settings_that_do_not_fit_a_provider_are_refused_and_its_usual_key_goes_nowhere_else() {
    for (table, expected) in [
        ("{ provider = 'claude', name = 'm' }", "openai-responses"),
        ("{ provider = 'anthropic', name = 'm', thinking_budget = 100 }", "from 1024 tokens"),
        ("{ provider = 'anthropic', name = 'm', effort = 'low', thinking_budget = 2000 }", "are alternatives"),
        ("{ provider = 'gemini', name = 'm', batch = true }", "`batch` needs provider"),
        ("{ url = 'http://127.0.0.1:9/v1', name = 'm', effort = 'low' }", "`effort` needs a `provider`"),
        ("{ provider = 'gemini', name = 'm', prices = { input = -1, output = 1 } }", "what a million tokens cost"),
    ] {
        lab_for(table, HINTS).refuses("run e.toml --dry-run", expected);
    }
    let maker = Maker::start(Api::Anthropic, false);
    let lab = lab_for(&maker.table("").replace(",api_key_env='MAKER_KEY'", ""), HINTS);
    lab.refuses_with(&[("ANTHROPIC_API_KEY", KEY)], "run e.toml", "the server wants a valid key");

    let priced = lab_for("{ provider = 'anthropic', name = 'm', prices = { input = 3, output = 15 } }", HINTS);
    let estimate = &priced.json("run e.toml --dry-run --json")[0]["remote"][0];
    let [read, written] = ["prompt_tokens", "completion_tokens"].map(|key| estimate[key].as_f64().unwrap());
    assert!(
        read > 0.0 && estimate["cost"] == json!({ "amount": (3.0 * read + 15.0 * written) / 1e6, "currency": "USD" })
    );
}
