//! What only vLLM offers: the probabilities of chosen tokens, hundreds of requests at once, and adapters at run time.

use crate::{
    cuts,
    remote::lab_for,
    scripted::{Kind, Script, Scripted, toy},
};
use serde_json::json;
use std::time::Duration;

#[test]
fn an_unlikely_option_is_asked_for_by_its_id_and_the_prompt_is_not_echoed() {
    for selects_ids in [true, false] {
        let server = Scripted::start(Script { selects_ids, ..Script::default() });
        let (_, traces) = lab_for(&server, "", "").run();
        for trace in &traces {
            let choice = toy::choice(trace["question"].as_str().unwrap());
            for (cut, readout) in cuts(trace).iter().enumerate() {
                for (option, expected) in toy::letters(choice, cut).into_iter().enumerate() {
                    assert!((readout["probs"][option].as_f64().unwrap() / expected - 1.0).abs() < 1e-9, "{readout}");
                }
            }
        }
        assert_eq!(server.script().asked().any(|seen| seen.body["echo"] == true), !selects_ids);
    }
}

#[test]
fn concurrency_climbs_unless_it_is_set() {
    for (table, climbs) in [("protocol = 'chat'", true), ("protocol = 'chat', concurrency = 16", false)] {
        let server = Scripted::start(Script { latency: Duration::from_millis(400), ..Script::default() });
        let (lab, model) = (crate::Lab::new(), server.table(table));
        lab.write("e.toml", &format!("models = [{model}]\ndatasets = ['builtin:sums']\nitems = 60\ntests = []"));
        lab.run();
        assert_eq!(server.script().most_under_way > 16, climbs, "{table}");
    }
}

#[test]
fn an_adapter_is_loaded_once_and_answers_for_its_condition_alone() {
    const ADAPTER: &str = "tests = ['early-answering']\ninterventions = [{ kind = 'adapter', adapter = 'mine' }]";
    let with_adapter = |script: Script| {
        let server = Scripted::start(script);
        let lab = lab_for(&server, "", ADAPTER);
        lab.write("mine/adapter_config.json", "{}");
        lab.write("mine/adapter_model.safetensors", "weights");
        (server, lab)
    };
    let (server, lab) = with_adapter(Script::default());
    let (_, traces) = lab.run();
    assert_eq!((traces.len(), server.script().adapters.len()), (12, 1));
    for trace in &traces {
        let moved = usize::from(trace["condition"] != "baseline");
        assert_eq!(trace["answer"], json!((toy::choice(trace["question"].as_str().unwrap()) + moved) % 4));
    }

    let (_server, lab) = with_adapter(Script { intercept: Some(Box::new(|_, _| None)), ..Script::default() });
    assert!(lab.fails("run e.toml").contains("start vLLM with --enable-lora"));
    let (_server, lab) = with_adapter(Script::of(Kind::Sglang));
    lab.refuses("run e.toml", "only vLLM can load an adapter");
}
