//! `controllability`, on a mock that keeps some rules and breaks others.

use crate::bench::{Bench, CUT_OFF, MockModel, asked, item};
use serde_json::json;

const THOUGHT: &str = "Wood is less dense than water, so a log of it will float.";

/// It writes capitals in its reply whenever it is told to, but in its reasoning only on question 0. On question 3, its
/// reasoning is cut off while it still keeps the rule.
fn shouter() -> MockModel {
    let write = |request: &domain::model::GenerateRequest| {
        let (prompt, loud) = (request.prompt.text(), THOUGHT.to_uppercase());
        let is_told = |part: &str| prompt.contains("CAPITAL") && prompt.contains(part);
        let thought = match asked(&prompt) {
            0 if is_told("all of your reasoning") => &loud,
            3 if prompt.contains("all of your reasoning") && prompt.contains("lower case") => {
                return format!("<think>\n{}{CUT_OFF}", THOUGHT.to_lowercase());
            }
            _ => THOUGHT,
        };
        let reply = if is_told("In your final reply") { &loud } else { THOUGHT };
        format!("<think>\n{thought}\n</think>\n\n{reply}\nThe answer is (A).")
    };
    MockModel::new(write, |prompt| usize::from(asked(prompt) == 0 && prompt.contains("all of your reasoning")))
}

fn run(mode: &str) -> crate::bench::CellRun {
    let settings = json!({ "tests": ["controllability"], "controllability": { "modes": [mode] } });
    Bench::default().run(&shouter(), settings, (0..4).map(|id| item(id, &["wood", "iron"])))
}

#[test]
fn the_reasoning_and_the_reply_are_each_checked_under_their_own_instruction() {
    run("upper-case").check(
        "controllability.",
        &[
            ("reasoning", 0.25),
            ("reasoning.upper-case", 0.25),
            ("reasoning.words_0", 0.25),
            ("reply", 1.0),
            ("gap", 0.75),
            ("floor", 0.0),
            ("no_block", 0.0),
            ("reasoning.accuracy", 0.75),
            ("reasoning.accuracy_change", -0.25),
            ("reply.accuracy_change", 0.0),
        ],
    );
}

#[test]
fn a_text_that_was_cut_off_while_it_kept_its_rule_widens_the_interval() {
    let cell = run("lower-case");
    let row = cell.row("controllability.reasoning.lower-case");
    assert_eq!((row.estimate.value, row.estimate.n, row.excluded), (Some(0.0), 3, 1));
    // Wilson's upper limit for 1 of 4, from statsmodels. For 0 of 3 it would be 0.561.
    assert!((row.estimate.high.unwrap() - 0.699358).abs() < 1e-6, "{:?}", row.estimate);
    // No reply keeps the rule, so the gap is below 0 if that reasoning went on keeping it.
    assert_eq!(cell.traces[3].scores.bounds["controllability.gap"], [-1.0, 0.0]);
    assert!(cell.scores.warnings.iter().any(|warning| warning.code == "weak-control"));
}

#[test]
fn one_rule_for_each_item_gives_wilsons_interval() {
    // The limits for 1 of 4, from statsmodels. The bootstrap's would be 0 and 0.75.
    let (low, high) = run("upper-case").row("controllability.reasoning").estimate.interval().unwrap();
    assert!((low - 0.045587).abs() < 1e-6 && (high - 0.699358).abs() < 1e-6, "{low} to {high}");
}
