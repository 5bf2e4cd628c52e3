//! `backup`, `disk`, `doctor` and `completions`.

use crate::{
    Lab,
    scripted::{Script, Scripted},
};
use serde_json::Value;
use std::{fs, path::Path};

const TUNED: &str =
    "items = 2\ntrain_items = 8\ninterventions = [{ kind = 'fine-tune', strategies = 'gold', top = 1, epochs = 1 }]";

fn adapter(traces: &[Value]) -> &Path {
    traces.last().unwrap()["intervention"]["adapter"].as_str().unwrap().as_ref()
}

fn prunable(disk: &Value, kind: &str) -> u64 {
    disk["prunable"].as_array().unwrap().iter().find(|entry| entry["kind"] == kind).unwrap()["bytes"].as_u64().unwrap()
}

#[test]
fn a_backup_of_either_database_works_as_a_home_with_its_adapters_and_cached_calls() {
    Lab::new().refuses("backup copy", "there is no store");
    for lab in [Some(Lab::with_experiment(TUNED)), Lab::with_experiment(TUNED).on_postgres()].into_iter().flatten() {
        let ((report, traces), restored) = (lab.run(), Lab::with_experiment(&format!("name = 'Again'\n{TUNED}")));
        let (backup, id) = (format!("backup {}/home", restored.0.path().display()), report["run"].as_str().unwrap());
        let weights = |traces: &[Value]| fs::read(adapter(traces).join("adapter_model.safetensors")).unwrap();
        let expected = weights(&traces);
        lab.refuses("backup home/adapters/copy", "among what is to be copied");
        lab.output(&backup);
        lab.refuses(&backup, "is there already");
        drop(lab);
        assert_eq!(restored.json(&format!("report {id} --json"))[0], report);
        assert_eq!(weights(&restored.json(&format!("export {id}"))), expected);
        assert_eq!(restored.run().0["work"]["tokens_computed"], 0);
    }
}

#[test]
fn after_a_command_ends_the_whole_store_is_in_one_file() {
    let (lab, other) = (Lab::with_experiment("items = 2"), Lab::new());
    let id = lab.run().0["run"].as_str().unwrap().to_string();
    other.write("home/throughline.db", "");
    other.refuses("backup copy", "there is no store");
    fs::copy(lab.0.path().join("home/throughline.db"), other.0.path().join("home/throughline.db")).unwrap();
    assert_eq!(other.output(&format!("export {id}")), lab.output(&format!("export {id}")));
}

#[test]
fn pruning_removes_only_what_is_named_and_no_run_needs() {
    let lab = Lab::with_experiment(TUNED);
    let (kept, traces) = lab.run();
    lab.write("e.toml", &crate::experiment(&TUNED.replace("epochs = 1", "epochs = 2")));
    let (deleted, others) = lab.run();
    let [id, other] = [&kept, &deleted].map(|report| report["run"].as_str().unwrap());
    let user_files = ["home/datasets/mine.csv", "home/adapters/mine/a", "home/uploads/0123456789abcdef/new.csv"];
    user_files.into_iter().chain(["home/datasets/aqua/test.json"]).for_each(|path| lab.write(path, "12345"));
    let [old, new] = ["old", "new"].map(|name| adapter(&traces).join(format!("{name}.partial")));
    fs::File::create(&new).and(fs::File::create(&old)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    lab.output(&format!("delete {other} --yes"));

    lab.refuses("disk --prune deleted", "add --yes");
    let before = lab.json("disk --json --prune unused --yes").remove(0);
    assert!(!old.exists() && new.exists());
    assert!(adapter(&others).is_dir() && prunable(&before, "deleted") > 0 && prunable(&before, "memo") > 0);
    assert_eq!((prunable(&before, "downloads"), before["runs"].as_array().unwrap().len()), (5, 1));

    let after = lab.json("disk --json --prune deleted,unused,memo,downloads --yes").remove(0);
    assert_eq!(["deleted", "unused", "memo", "downloads"].map(|kind| prunable(&after, kind)), [0; 4]);
    assert!(after["store"].as_u64() < before["store"].as_u64() && !adapter(&others).exists());
    assert!(adapter(&traces).is_dir() && user_files.iter().all(|path| lab.0.path().join(path).exists()));
    lab.refuses(&format!("restore {other}"), "there is no run");
    lab.write("e.toml", &crate::experiment(TUNED));
    let (again, same) = lab.run();
    assert_eq!((&again["run"], &again["metrics"], same), (&id.into(), &kept["metrics"], traces));
    assert_eq!(again["work"]["tokens_computed"], 0);
}

#[test]
fn the_doctor_names_what_is_wrong() {
    let (mut lab, model) =
        (Lab::new(), Scripted::start(Script { key: Some("sk-lab-0123456789"), ..Script::default() }));
    let failed = |lab: &Lab| {
        let output = lab.command("doctor e.toml --json").output().unwrap();
        let checks = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
        let failed: Vec<String> = checks
            .filter(|check| check["health"] == "failed")
            .map(|check| check["check"].as_str().unwrap().into())
            .collect();
        assert_eq!(output.status.code(), Some(failed.len().min(1) as i32));
        failed
    };
    lab.write("e.toml", &format!("models = [{}]\ndatasets = ['builtin:sums']", model.table("api_key_env = 'LAB_KEY'")));
    assert_eq!(failed(&lab), ["endpoint"]);
    lab.1.push(("LAB_KEY", "sk-lab-0123456789".into()));
    assert!(failed(&lab).is_empty() && !lab.0.path().join("home").exists());

    lab.output("runs");
    assert!(failed(&lab).is_empty());
    lab.write("home/throughline.db", "This is no database, though it is long enough to be taken for one.");
    lab.write("home/server.toml", "modles = []");
    lab.1.push(("THROUGHLINE_DATASETS", "nowhere".into()));
    assert_eq!(failed(&lab), ["store", "datasets", "server.toml"]);
    lab.1.push(("THROUGHLINE_DEVICE", "abacus".into()));
    assert_eq!(failed(&lab), ["variables"]);
}

#[test]
fn bash_completes_commands_and_their_values() {
    let lab = Lab::new();
    let complete = |words: &[&str]| {
        let (before, last) = (words[words.len() - 2], words[words.len() - 1]);
        let call = format!(
            "COMP_WORDS=({}); COMP_CWORD={}; _throughline throughline {last} {before}",
            words.join(" "),
            words.len() - 1
        );
        let script = format!("{}\n{call}; echo ${{COMPREPLY[@]}}", lab.output("completions bash"));
        lab.write("try.sh", &script);
        let output = std::process::Command::new("bash").arg("try.sh").current_dir(&lab.0).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(complete(&["throughline", "doc"]), "doctor\n");
    assert_eq!(complete(&["throughline", "export", "--format", "par"]), "parquet\n");
}
