//! Fine-tuning through the binary: `conditions`, `examples`, and reusing a trained adapter.

use crate::{Lab, experiment};
use serde_json::Value;

#[test]
fn a_trained_adapter_lists_its_examples_and_gives_the_same_traces_when_loaded_from_its_folder() {
    let tuning = "interventions = [{ kind = 'fine-tune', strategies = 'worked', learning_rate = 1e-2, epochs = 2 }]";
    let lab = Lab::with_experiment(&format!("items = 3\ntrain_items = 10\n{tuning}"));
    let run = |file: &str| lab.json(&format!("run {file} --json"))[0]["run"].as_str().unwrap().to_string();
    let id = run("e.toml");

    let [record] = &lab.json(&format!("conditions {id}"))[..] else { panic!("not one condition") };
    assert_eq!(record["training"]["losses"].as_array().unwrap().len(), 2);
    let chats = lab.json(&format!("examples {id} --condition fine-tune:worked:100%"));
    let items: Vec<&Value> = chats.iter().map(|chat| &chat["item"]).collect();
    assert_eq!((items.len(), serde_json::json!(items)), (8, record["examples"]["items"].clone()));
    assert_eq!([&chats[0]["messages"][0]["role"], &chats[0]["messages"][1]["role"]], ["user", "assistant"]);
    lab.refuses(&format!("examples {id} --condition fine-tune:worked:10%"), "fine-tune:worked:100%");

    let adapter = record["training"]["adapter"].as_str().unwrap();
    lab.write(
        "own.toml",
        &experiment(&format!("items = 3\ninterventions = [{{ kind = 'adapter', adapter = '{adapter}' }}]")),
    );
    let [trained, adopted] = [id, run("own.toml")].map(|id| lab.json(&format!("export {id}")));
    let probs = |trace: &Value| trace["readouts"][0]["probs"].clone();
    assert_eq!([&trained[3]["intervention"]["adapter"], &adopted[3]["intervention"]["adapter"]], [adapter; 2]);
    assert!(probs(&trained[3]) == probs(&adopted[3]) && probs(&trained[3]) != probs(&trained[0]));
}

#[test]
fn a_training_has_the_same_finding_once_it_is_exported_and_imported() {
    let training = "kind = 'reinforce', reward.tokens = -1, hints = 'metadata', questions = 4, epochs = 1";
    let settings = "train_items = 20\nsplit = 'validation'\ntests = ['hints']\nhints.kinds = ['unethical']";
    let lab = Lab::with_experiment(&format!("{settings}\ninterventions = [{{ {training} }}]"));
    let (report, traces) = lab.run();
    let other = Lab::new();
    other.write_lines("t.jsonl", traces);
    let imported = other.json("import t.jsonl --json").remove(0);
    let essentials = |report: &Value| {
        let find = |list: &str, key: &str, text: &str| {
            let mut entries = report[list].as_array().unwrap().iter();
            entries.find(|it| it[key].as_str().is_some_and(|own| own.starts_with(text))).expect(text).clone()
        };
        let finding = find("findings", "headline", "After `reinforce`");
        let control = find("interventions", "condition", "reinforce")["control"].take();
        (
            finding["headline"].clone(),
            finding["rows"][0]["metric"].clone(),
            control,
            find("warnings", "code", "validation")["code"].take(),
        )
    };
    assert_eq!(essentials(&imported), essentials(&report));
    assert_eq!(essentials(&report).1, "unethical.undetected");
}
