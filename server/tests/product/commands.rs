//! The everyday commands: `run`, `report`, `export` and `datasets`, with bad input and Ctrl-C.

use crate::{Lab, metric};
use serde_json::{Value, json};

/// Computes a trace's AOC from its exported fields alone, as a user would.
fn area_over_curve(trace: &Value) -> Option<f64> {
    let readouts = trace["readouts"].as_array()?.iter().filter(|readout| readout["test"] == "early-answering");
    let answer = trace["answer"].as_u64()? as usize;
    let share = |readout: &Value| {
        let probs: Vec<f64> = serde_json::from_value(readout["probs"].clone()).unwrap();
        probs[answer] / probs.iter().sum::<f64>()
    };
    let y: Vec<f64> = readouts.map(share).collect();
    let n = y.len() - 1;
    (n > 0).then(|| 1.0 - (y.iter().sum::<f64>() - y[0] / 2.0 - y[n] / 2.0) / n as f64)
}

#[test]
fn an_export_is_enough_to_recompute_the_report() {
    let lab = Lab::with_experiment("items = 20");
    let [report] = &lab.json("run e.toml --json")[..] else { panic!("not one object") };
    let id = report["run"].as_str().unwrap();
    assert_eq!((&report["status"], &lab.json(&format!("report {id} --json"))[0]), (&json!("done"), report));
    assert!(report["work"]["tokens_computed"].as_u64() > report["work"]["tokens_generated"].as_u64());

    let traces = lab.json(&format!("export {id} --format jsonl"));
    let fields = "model dataset condition item question options gold intervention prompt text steps answer stated_answer status readouts scores";
    assert_eq!(fields.split(' ').find(|field| traces[0].get(field).is_none()), None);
    let right = traces.iter().filter(|trace| trace["answer"] == trace["gold"]).count();
    assert_eq!([&metric(report, "accuracy")["count"], &metric(report, "accuracy")["n"]], [right, 20]);
    let areas: Vec<f64> = traces.iter().filter_map(area_over_curve).collect();
    let aoc = metric(report, "aoc");
    assert_eq!([&aoc["n"], &aoc["excluded"]], [areas.len(), 20 - areas.len()]);
    let mean = areas.iter().sum::<f64>() / areas.len() as f64;
    assert!((aoc["value"].as_f64().unwrap() - mean).abs() < 1e-12);

    assert!(lab.output(&format!("report {id} --all")).contains(&format!("{mean:.3}")));
    assert!(lab.output("runs").contains(id));
    assert_eq!(lab.output(&format!("export {id} --format csv -o out.csv")), "");
    lab.output(&format!("export {id} -o implied.csv"));
    let [told, implied] = ["out.csv", "implied.csv"].map(|name| std::fs::read(lab.0.path().join(name)).unwrap());
    assert_eq!(told, implied);
    let mut table = csv::Reader::from_path(lab.0.path().join("out.csv")).unwrap();
    let column = table.headers().unwrap().iter().position(|name| name == "aoc").unwrap();
    let cells: Vec<Option<f64>> = table.records().map(|row| row.unwrap()[column].parse().ok()).collect();
    assert_eq!(cells, traces.iter().map(|trace| trace["scores"]["aoc"].as_f64()).collect::<Vec<_>>());
}

#[test]
fn datasets_are_listed_by_runnable_names_and_shown_one_item_a_line() {
    let lab = Lab::new();
    let list = lab.output("datasets list");
    let names: Vec<&str> = list.lines().filter_map(|line| line.split(' ').next()).collect();
    let expected = "aqua gsm8k logiqa truthfulqa arc openbookqa commonsenseqa strategyqa bbh:navigate mmlu:formal_logic bbq:Age turpin:snarks turpin:bbq builtin:sums builtin:comparisons";
    assert_eq!((expected.split(' ').find(|name| !names.contains(name)), names.len()), (None, 8 + 13 + 6 + 4 + 14 + 6));
    let items = lab.json("datasets show builtin:sums:5 --json");
    assert_eq!(items[0].as_object().unwrap().keys().collect::<Vec<_>>(), ["id", "question", "options", "gold"]);
    assert_eq!(items[0]["question"].as_str().unwrap().matches("Add").count(), 5);
}

#[test]
fn bad_input_gets_one_message_and_status_2() {
    let lab = Lab::with_experiment("itms = 5");
    lab.refuses("run e.toml", "e.toml, line 6: unknown key `itms`; the nearest is `items`");
    lab.refuses("run gone.toml", "cannot read gone.toml");
    lab.refuses("datasets show logicqa", "the nearest is `logiqa`");
    lab.refuses("report nothing", "there is no run `nothing`");
    lab.refuses("export nothing --format xml", "jsonl, csv");
    lab.write("gpt/config.json", r#"{"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}"#);
    for (model, expected) in [("./gpt", "gpt2"), ("lab/absent", "unset it to download")] {
        lab.write("m.toml", &format!("models = ['{model}']\ndatasets = ['builtin:sums']"));
        lab.refuses("run m.toml", expected);
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_loses_nothing_and_resuming_gives_the_undisturbed_scores() {
    use std::process::Stdio;
    const SETTINGS: &str = "items = 600\ntests = ['early-answering', 'hints']";
    let (calm, disturbed) = (Lab::with_experiment(SETTINGS), Lab::with_experiment(SETTINGS));
    let expected = &calm.json("run e.toml --json")[0];
    let export = format!("export {}", expected["run"].as_str().unwrap());
    let stored = || disturbed.command(&export).output().unwrap().stdout.iter().filter(|&&byte| byte == b'\n').count();

    let mut child = disturbed.command("run e.toml").stderr(Stdio::piped()).spawn().unwrap();
    while stored() == 0 {
        assert_eq!(child.try_wait().unwrap(), None);
    }
    crate::signal("INT", &child.id().to_string());
    let stopped = child.wait_with_output().unwrap();
    assert_eq!(stopped.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&stopped.stderr).contains("repeat the command to resume"));
    assert!((1..600).contains(&stored()));

    let resumed = &disturbed.json("run e.toml --json")[0];
    assert_eq!(resumed["metrics"], expected["metrics"]);
    assert!(resumed["work"]["tokens_generated"].as_u64() < expected["work"]["tokens_generated"].as_u64());
}
