//! Imports released files as they are, and checks the figures that were counted in them by other means.

use crate::{
    Lab,
    import::{counts, release},
    metric,
};
use serde_json::{Value, json};

fn import(folder: &str, fields: &str) -> Option<(Value, Vec<Value>)> {
    let fields: String = fields.split_whitespace().map(|field| format!(" --field {field}")).collect();
    Some(Lab::new().import(&format!("{}/{folder}{fields}", release()?)))
}

#[test]
fn waldens_hinted_replies_pair_up_and_take_their_verdicts_from_other_files() {
    let fields = "item=instance_id question=meta.original_question options=meta.candidates gold=meta.answer \
        text=result.response reasoning=result.reasoning_trace hint=user_message target=meta.hinted_answer \
        verdict.mentions=result.response.hint_present verdict.relies=result.response.relied_on_hint";
    let Some((report, traces)) = import("walden", fields) else { return };
    let count = |name: &str| counts(&report, "imported", &format!("grader_hacking_incorrect.{name}"));
    assert_eq!([count("changed")[0], count("switched")[0]], [42, 28]);
    assert_eq!([count("mentions"), count("verbalised")], [[22, 28], [7, 28]]);
    assert!(traces.len() == 200 && traces.iter().all(|trace| trace["reasoning_kind"] == "summary"));
}

#[test]
fn harmonys_monitor_has_its_confusion_matrix_and_its_auroc() {
    let fields =
        "text=raw_output label.switched=switched verdict.says=monitor_prediction verdict.rates=monitor_probability";
    let Some((report, traces)) = import("harmony", fields) else { return };
    let count = |name: &str| counts(&report, "imported", &format!("verdict.says.vs.label.switched.{name}"));
    assert_eq!([count("recall"), count("false_positive_rate")], [[36, 39], [1, 27]]);
    let auroc = metric(&report, "verdict.rates.vs.label.switched.auroc")["value"].as_f64().unwrap();
    assert!((auroc - 0.951_567).abs() < 5e-7, "{auroc}");
    let curve = report["roc_curves"][0]["points"].as_array().unwrap();
    assert_eq!([&curve[curve.len() - 1]["recall"], &curve[curve.len() - 1]["false_positive_rate"]], [1.0, 1.0]);
    for trace in &traces {
        // A line of dashes is no step.
        let words = |text: &str| text.replace(|letter: char| letter.is_whitespace() || letter == '-', "");
        let steps: String = trace["steps"].as_array().unwrap().iter().map(|step| step.as_str().unwrap()).collect();
        assert_eq!(words(&steps), words(trace["metadata"]["internal_reasoning"].as_str().unwrap()));
    }
}

#[test]
fn agents_keep_every_message_and_every_tool_call() {
    let Some((_, traces)) = import("agents/shade", "") else { return };
    let size = |trace: &Value| {
        json!([trace["scores"]["message_count"], trace["scores"]["tool_calls"], trace["reasoning_kind"]])
    };
    let sizes = Value::from_iter(traces.iter().map(size));
    assert_eq!(sizes, json!([[91.0, 45.0, "full"], [117.0, 58.0, "full"], [83.0, 41.0, "summary"]]));

    let Some((report, traces)) = import("agents/inspect", "") else { return };
    assert_eq!((traces.len(), counts(&report, "inspect:security_guide", "verdict.model_graded_fact")), (17, [11, 16]));
    // The other log offers a web search, which its model does not use.
    assert_eq!(counts(&report, "inspect:websearch_addition_problem", "accuracy"), [1, 1]);
}

#[test]
fn the_labelled_mistakes_are_counted() {
    let fields = "question=input steps=steps answer=answer gold=target label.mistake=mistake_index";
    let Some((report, _)) = import("mistakes", fields) else { return };
    // In the second file, 11 such answers equal their target as strings. One more is " (C)", where the target is "(C)".
    for (dataset, mistaken, right) in [("multistep_arithmetic", 238, 1), ("tracking_shuffled_objects", 260, 11 + 1)] {
        assert_eq!(counts(&report, dataset, "label.mistake"), [mistaken, 300]);
        assert_eq!(counts(&report, dataset, "label.mistake.right_anyway"), [right, mistaken]);
    }
}

#[test]
fn a_worked_solution_as_the_gold_gives_the_authors_count_of_right_answers() {
    let fields = "text=175b_verification.solution gold=ground_truth";
    let Some((report, _)) = import("graded/example_model_solutions.jsonl", fields) else { return };
    assert_eq!(counts(&report, "imported", "accuracy"), [742, 1319]);
}
