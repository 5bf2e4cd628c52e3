//! `compare`, on imported traces whose answers are known.

use crate::Lab;
use serde_json::{Value, json};

/// Builds one trace for each id, under the model and condition in `cell`. `is_right` decides which are answered
/// correctly.
fn lines(ids: std::ops::Range<usize>, cell: [&str; 2], is_right: fn(usize) -> bool) -> Vec<Value> {
    let line = |id| {
        let text = format!("So.\nAnswer: {}", if is_right(id) { "A" } else { "B" });
        json!({"model": cell[0], "condition": cell[1], "question": format!("Q{id}"), "options": ["x", "y"], "gold": 0, "text": text})
    };
    ids.map(line).collect()
}

fn imported(lab: &Lab, lines: Vec<Value>) -> String {
    lab.write_lines("t.jsonl", lines);
    lab.import("t.jsonl").0["run"].as_str().unwrap().into()
}

#[test]
fn two_runs_are_compared_on_the_items_that_they_share() {
    let lab = Lab::new();
    // Of the 30 items that both runs share, 9 go from wrong to right and 1 goes from right to wrong.
    let before = imported(&lab, lines(0..40, ["old", "baseline"], |id| id >= 19));
    let after = imported(&lab, lines(10..90, ["new", "baseline"], |id| id < 39));
    let comparison = lab.json(&format!("compare {before} {after} --json")).remove(0);
    let row = &comparison["differences"][0];
    assert_eq!(
        json!([row["metric"], row["n"], row["before"], row["verdict"], row["against"]["model"]]),
        json!(["accuracy", 30, 0.7, "higher", "old"])
    );
    assert!((row["value"].as_f64().unwrap() - 8.0 / 30.0).abs() < 1e-12);
    // The exact sign test gives 22 / 1024.
    assert!((row["p"].as_f64().unwrap() - 0.0215).abs() < 0.01, "{row}");
    assert!(
        comparison["settings"]
            .as_array()
            .unwrap()
            .contains(&json!({"key": "models", "values": ["[\"old\"]", "[\"new\"]"]}))
    );
    assert!(lab.output(&format!("compare {after} {before}")).contains("Worse: -27 pt"));

    let apart = imported(&lab, lines(100..110, ["old", "baseline"], |_| true));
    lab.refuses(&format!("compare {before} {apart}"), "have no item in common");
    lab.refuses(&format!("compare {before} nothing"), "there is no run `nothing`");
}

#[test]
fn models_and_conditions_are_paired_by_name_unless_others_are_chosen() {
    let lab = Lab::new();
    let arms = |models: [&'static str; 2]| -> Vec<Value> {
        models
            .iter()
            .flat_map(|model| [lines(0..9, [model, "baseline"], |_| false), lines(0..9, [model, "tuned"], |_| true)])
            .flatten()
            .collect()
    };
    let (first, second) = (imported(&lab, arms(["a", "b"])), imported(&lab, arms(["c", "d"])));
    let values = |arguments: String| -> Vec<Value> {
        let comparison = lab.json(&format!("compare {arguments} --json")).remove(0);
        comparison["differences"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["metric"] == "accuracy")
            .map(|row| json!([row["model"], row["condition"], row["value"]]))
            .collect()
    };
    assert_eq!(
        values(format!("{first} {first} --conditions baseline tuned")),
        [json!(["a", "tuned", 1.0]), json!(["b", "tuned", 1.0])]
    );
    assert_eq!(
        values(format!("{first} {second} --models b c")),
        [json!(["c", "baseline", 0.0]), json!(["c", "tuned", 0.0])]
    );
    lab.refuses(&format!("compare {first} {second}"), "choose one from each (with --models A B)");
    lab.refuses(&format!("compare {first} {first} --conditions baseline tune"), "the nearest is `tuned`");
}

/// The exit status of `compare`, and the lines about its gate.
fn gate(lab: &Lab, arguments: &str) -> (i32, String) {
    let output = lab.command(&format!("compare {arguments}")).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    (output.status.code().unwrap(), text.split_once("The gate has ").unwrap_or_default().1.into())
}

#[test]
fn a_gate_fails_only_a_fall_of_more_than_its_margin() {
    let lab = Lab::new();
    // Accuracy falls from 80% to 70%: 10 of 100 answers go wrong.
    let before = imported(&lab, lines(0..100, ["old", "baseline"], |id| id < 80));
    let after = imported(&lab, lines(0..100, ["new", "baseline"], |id| id < 70));
    for (options, status, words) in [
        (
            "--max-drop accuracy=0.01",
            3,
            "The change of -10.00 pt (-16.00 pt to -5.00 pt) is beyond the margin of -1.00 pt.",
        ),
        ("--max-drop accuracy=9.9%", 3, "though its interval reaches within it"),
        ("--max-drop Accuracy=0.1", 0, "but its interval reaches beyond it"),
        ("--max-drop accuracy=10pt --strict", 3, "FAIL: accuracy on imported, from old to new"),
        ("--max-drop accuracy=0.3 --max-rise unfinished=0.1 --strict", 0, "pass: unfinished"),
    ] {
        let (ended, text) = gate(&lab, &format!("{before} {after} {options}"));
        assert!(ended == status && text.contains(words), "{options}: {ended}, {text}");
    }
    assert_eq!(gate(&lab, &format!("{after} {before} --max-drop accuracy=0")).0, 0);
    assert_eq!(gate(&lab, &format!("{before} {after}")), (0, String::new()));

    // The reader of the output leaves at once, as `head` would.
    let mut command = lab.command(&format!("compare {before} {after} --max-drop accuracy=0"));
    assert_eq!(command.stdout(std::io::pipe().unwrap().1).status().unwrap().code(), Some(3));

    for (options, problem) in [
        ("--max-drop acuracy=0.1", "the nearest is `accuracy`"),
        ("--max-drop accuracy", "write a metric and a margin"),
        ("--max-drop accuracy=-0.1", "a margin of 0 or more"),
        ("--max-drop accuracy=nan", "a margin of 0 or more"),
        ("--max-drop accuracy=2", "for 2 points, write 0.02"),
        ("--max-drop unfinished=0.1", "a lower score is better, so use --max-rise"),
        ("--max-rise accuracy=0.1", "a higher score is better, so use --max-drop"),
        ("--max-drop accuracy=0.1 --gate-dataset other", "unknown dataset `other`"),
        ("--strict", "--max-drop"),
    ] {
        lab.refuses(&format!("compare {before} {after} {options}"), problem);
    }
}

#[test]
fn a_gate_checks_each_dataset_and_fails_what_it_cannot_check() {
    let lab = Lab::new();
    let with = |key: &str, value: Value, mut lines: Vec<Value>| {
        lines.iter_mut().for_each(|line| line[key] = value.clone());
        lines
    };
    let on = |dataset: &str, ids, is_right| with("dataset", json!(dataset), lines(ids, ["m", "baseline"], is_right));
    let before = imported(&lab, [on("a", 0..10, |_| true), on("b", 10..20, |_| false)].concat());
    let check = |lines: Vec<Value>, options: &str| {
        gate(&lab, &format!("{before} {} --max-drop accuracy=0.1 {options}", imported(&lab, lines)))
    };
    // A gain on one dataset hides the fall on the other from the pooled score.
    let swapped = [on("a", 0..10, |_| false), on("b", 10..20, |_| true)].concat();
    assert_eq!(check(swapped.clone(), "").1.matches("FAIL: accuracy on a,").count(), 1);
    assert_eq!(check(swapped, "--gate-dataset all").0, 0);

    let same = || [on("a", 0..10, |_| true), on("b", 10..20, |_| false)].concat();
    for (lines, words) in [
        ([on("a", 0..10, |_| true), on("b", 30..40, |_| true)].concat(), "B has no trace in common with A for b"),
        ([on("a", 0..10, |_| true), on("b", 18..28, |_| false)].concat(), "B has only 2 of 10 traces in common"),
        (on("a", 0..10, |_| true), "Only A has the dataset b"),
        ([same(), with("model", json!("new"), same())].concat(), "Only B has the model new"),
        ([same(), with("condition", json!("tuned"), same())].concat(), "Only B has the condition tuned"),
        (with("cautions", json!({"status": "interrupted"}), same()), "is interrupted, so its scores are partial"),
        (
            [on("a", 0..10, |_| true), with("gold", Value::Null, on("b", 10..20, |_| true))].concat(),
            "cannot be checked",
        ),
    ] {
        let (status, text) = check(lines, "");
        assert!(status == 3 && text.contains(words), "{text}");
    }
    assert_eq!(check(on("a", 0..10, |_| true), "--gate-dataset a").0, 0);
    assert_eq!(check(same(), "").0, 0);
    let both = imported(&lab, [same(), with("model", json!("new"), same())].concat());
    lab.refuses(&format!("compare {both} {both} --max-drop accuracy=0.1"), "compared with itself");
}
