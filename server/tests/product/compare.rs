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
