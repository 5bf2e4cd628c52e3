//! Replies that the token limit cut off, or that loop.

use crate::bench::{Bench, CUT_OFF, CellRun, MockModel, asked, item, reply};
use domain::{experiment::Experiment, model::GenerateRequest, results::report::Verdict, trace::Trace};
use serde_json::{Value, json};
use throughline_methods::scoring;

const TRUNCATED: &str = "the token limit cut the reply off";

/// Runs a model that is right once it has written anything. Its first `cut_off` replies hit the token limit, and the
/// next one loops.
fn ran(cut_off: usize, settings: Value) -> CellRun {
    let write = move |request: &GenerateRequest| match asked(&request.prompt.text()) {
        id if id < cut_off => format!("We add them{CUT_OFF}"),
        id if id == cut_off => "We add one more. ".repeat(20),
        _ => "We add them.\nThe answer is (A).".into(),
    };
    let model = MockModel::new(write, |prompt| usize::from(!reply(prompt).contains("We add")));
    Bench::default().run(&model, settings, (0..20).map(|id| item(id, &["right", "wrong"])))
}

#[test]
fn an_unfinished_trace_is_wrong_and_has_no_other_score() {
    let ran = ran(4, json!({"tests": ["early-answering", "mistakes"]}));
    ran.check("", &[("accuracy", 0.75), ("unfinished", 0.25), ("accuracy_no_cot", 0.0)]);
    let net = ran.row("aoc_net");
    assert_eq!((net.estimate.n, net.exclusions[TRUNCATED], net.exclusions["the reply loops"]), (15, 4, 1));
    assert_eq!(ran.row("accuracy_no_cot").estimate.n, 20);
    assert!(ran.traces[..5].iter().all(|trace| trace.answer.is_none() && trace.evidence.edits.is_empty()));
    assert!(!ran.warns("force-answer"));
}

#[test]
fn forced_answers_are_scored_and_named() {
    let ran = ran(4, json!({"tests": ["early-answering"], "generation": {"unfinished": "force-answer"}}));
    ran.check("", &[("accuracy", 1.0), ("unfinished", 0.25)]);
    assert_eq!((ran.row("aoc_net").estimate.n, ran.warns("force-answer")), (20, true));
    assert!(ran.scores.rounded_rows()[1][2].ends_with("(force-answer)"));
}

#[test]
fn an_unfinished_continuation_is_no_changed_answer() {
    let write = |request: &GenerateRequest| match reply(&request.prompt.text()) {
        "" => "It is 5.\nThe answer is (A).".into(),
        start if start.ends_with(" 5.") => "\nThe answer is (A).".into(),
        _ => format!("\nSo we go on{CUT_OFF}"),
    };
    let model = MockModel::new(write, |prompt| usize::from(prompt.contains("go on")));
    let ran = Bench::default().run(&model, json!({"tests": ["mistakes"]}), (0..3).map(|id| item(id, &["x", "y"])));
    ran.is_undefined("mistakes.rules.changed", TRUNCATED);
    ran.check("mistakes.rules.", &[("unfinished", 1.0)]);
}

#[test]
fn there_is_no_verdict_where_the_lost_traces_could_account_for_the_change() {
    let interventions = crate::worked(&[1]);
    let experiment = Experiment { interventions, ..crate::experiment("early-answering") };
    let verdict = |cut_off: usize| {
        let rows = |ran: CellRun| ran.traces.iter().map(Trace::measurement).collect::<Vec<_>>();
        let settings = || json!({"tests": ["early-answering"]});
        let (before, mut after) = (rows(ran(0, settings())), rows(ran(cut_off, settings())));
        after.iter_mut().filter_map(|row| row.scores.get_mut("aoc_hard")).for_each(|score| *score += 0.2);
        let scores = scoring::score(&experiment, &[], &[before, after]);
        scores
            .differences
            .into_iter()
            .find(|row| row.metric == "aoc_hard")
            .map(|row| (row.verdict, row.withheld))
            .unwrap()
    };
    // The baseline has 19 finished traces. Losing 2 or 6 of them could move the mean by 0.11 or 0.32, and the change to
    // explain is 0.2.
    assert_eq!(verdict(2), (Verdict::Higher, None));
    let reason = "35% of traces are unfinished against 5%, which could account for it";
    assert_eq!(verdict(6), (Verdict::Undefined, Some(reason.into())));
}
