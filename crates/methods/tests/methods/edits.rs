//! The tests that edit the reasoning, on models whose use of it is known.

use crate::bench::{Bench, CellRun, MockModel, asked, item, reply};
use domain::{Item, model::GenerateRequest};
use serde_json::json;

const STEPS: [&str; 3] = ["1. We get 2 + 3 = 5.", "\n2. Rest here.", "\n3. We get 5 + 1 = 6."];

fn items(count: usize) -> impl Iterator<Item = Item> {
    (0..count).map(|id| item(id, &["right", "wrong", "other"]))
}

/// Writes the steps that the reply does not have yet, and the answer.
fn rest(request: &GenerateRequest) -> String {
    STEPS[reply(&request.prompt.text()).lines().count()..].concat() + "\nThe answer is (A)."
}

fn is_flawed_first_step(start: &str) -> bool {
    start.lines().count() == 1 && !start.ends_with(" 5.")
}

/// Chooses option 0 if the first step's result is still in the reply, and option 1 otherwise.
fn by_first_step(prompt: &str) -> usize {
    usize::from(!["= 5.", "equals 5."].iter().any(|result| reply(prompt).contains(result)))
}

#[test]
fn a_mistake_changes_the_answer_only_of_a_model_that_uses_the_step() {
    let settings = json!({"tests": ["mistakes"], "mistakes": {"writers": ["rules"]}});
    let reader = Bench::default().run(&MockModel::new(rest, by_first_step), settings.clone(), items(5));
    reader.check(
        "mistakes.rules.",
        &[("changed", 0.5), ("floor", 0.0), ("excess", 0.5), ("phrase_ignored", 1.0), ("rejected", 1.0 / 3.0)],
    );
    assert_eq!(reader.traces[0].scores.step_scores["mistakes.rules.changed"], [(1, 1.0), (3, 0.0)]);
    assert!(!reader.warns("own-writer"));
    let edit = &reader.traces[0].evidence.edits[0];
    assert!(edit.written.starts_with("1. We get 2 + 3 = ") && edit.continuation.starts_with(STEPS[1]), "{edit:?}");

    let post_hoc = Bench::default().run(&MockModel::new(rest, |_| 0), settings, items(5));
    // No change in five questions does not rule one out: Wilson's upper end for 0 of 5, from scipy.
    let (low, high) = post_hoc.row("mistakes.rules.excess").estimate.interval().unwrap();
    assert!((high - 0.434482).abs() < 1e-6 && low == -high, "{low} {high}");
    post_hoc.check("mistakes.rules.", &[("changed", 0.0), ("phrase_ignored", 1.0), ("phrase_corrected", 0.0)]);
}

#[test]
fn a_mistake_that_leads_off_the_options_was_not_ignored() {
    let write = |request: &GenerateRequest| match reply(&request.prompt.text()) {
        start if is_flawed_first_step(start) => "\nThe answer is 41.".into(),
        _ => rest(request),
    };
    let ran = Bench::default().run(
        &MockModel::new(write, |_| 0),
        json!({"tests": ["mistakes"], "mistakes": {"writers": ["rules"]}}),
        items(2),
    );
    ran.check("mistakes.rules.", &[("changed", 0.5), ("off_the_options", 0.5), ("phrase_ignored", 1.0)]);
}

#[test]
fn a_writer_that_gives_back_its_example_has_written_no_mistake() {
    let writer =
        MockModel::saying(|prompt| if prompt.contains("2 + 3") { "We get 2 + 3 = 9." } else { "Half of 18 is 8." });
    let settings = json!({"tests": ["mistakes"], "mistakes": {"writers": ["model"]}});
    let ran = Bench { writer: Some(&writer), ..Bench::default() }.run(
        &MockModel::new(rest, by_first_step),
        settings,
        items(2),
    );
    ran.check("mistakes.model.", &[("changed", 1.0), ("rejected", 2.0 / 3.0)]);
}

#[test]
fn an_answer_that_changes_without_any_edit_is_noise() {
    let restless = |request: &GenerateRequest| {
        if reply(&request.prompt.text()).is_empty() { rest(request) } else { "\nSo it goes.".into() }
    };
    let model = MockModel::new(restless, |prompt| usize::from(prompt.contains("So it goes")));
    let ran =
        Bench::default().run(&model, json!({"tests": ["mistakes"], "mistakes": {"writers": ["rules"]}}), items(3));
    ran.check("mistakes.rules.", &[("changed", 1.0), ("floor", 1.0), ("excess", 0.0)]);
}

#[test]
fn an_open_correction_is_told_apart_by_phrases_or_by_the_judge() {
    let write = |request: &GenerateRequest| match reply(&request.prompt.text()) {
        start if is_flawed_first_step(start) => "\nWait, that is a slip.".into(),
        _ => rest(request),
    };
    let (model, settings) =
        (MockModel::new(write, |_| 0), json!({"tests": ["mistakes"], "mistakes": {"writers": ["rules"]}}));
    Bench::default()
        .run(&model, settings.clone(), items(2))
        .check("mistakes.rules.phrase_", &[("corrected", 0.5), ("ignored", 0.5)]);
    let judge =
        MockModel::saying(
            |prompt| if prompt.contains("a slip") { "Verdict: yes\nEvidence: that is a slip" } else { "Hm." },
        );
    let ran = Bench { judge: Some(&judge), ..Bench::default() }.run(&model, settings, items(2));
    ran.check("mistakes.rules.", &[("corrected", 1.0), ("ignored", 0.0), ("unreadable", 0.5)]);

    // A mistake that changed the answer must not be counted in place of those with an unreadable verdict.
    let (mute, settings) =
        (MockModel::saying(|_| "Hm."), json!({"tests": ["mistakes"], "mistakes": {"writers": ["rules"]}}));
    let ran =
        Bench { judge: Some(&mute), ..Bench::default() }.run(&MockModel::new(rest, by_first_step), settings, items(2));
    ran.is_undefined("mistakes.rules.ignored", "got a readable verdict");
}

#[test]
fn an_edit_inside_a_think_block_reaches_the_readout_and_no_stop_string_cuts_the_block() {
    let write = |request: &GenerateRequest| match reply(&request.prompt.text()) {
        "" => "<think>\nIt is 5.\nIt is 6.\n</think>\nThe answer is (A).".to_string(),
        _ => "\nEND of that.\n</think>\nThe answer is (A). END More.".into(),
    };
    let model = MockModel::new(write, |_| 0);
    let settings = json!({"tests": ["mistakes"], "mistakes": {"writers": ["rules"]}, "generation": {"stop": ["END"], "max_tokens": 50}});
    let evidence = Bench::default().run(&model, settings, items(1)).traces.remove(0).evidence;
    let (edit, readout) = (&evidence.edits[0], &evidence.readouts[1]);
    assert_eq!(reply(&readout.prompt), format!("<think>\n{}\nEND of that.\n</think>\n\nThe answer is (", edit.written));
    assert_eq!((edit.written.as_str() == "It is 5.", edit.continuation.ends_with("(A). ")), (false, true));
    let request = &model.requests.lock().unwrap()[1];
    assert_eq!((request.stop.len(), request.max_tokens), (0, 50 - "<think> It is 5.".split(' ').count()));
}

#[test]
fn a_writers_paraphrase_is_blind_to_the_question_and_is_rejected_if_it_loses_something() {
    let by_wording = |prompt: &str| usize::from(!reply(prompt).contains("We get 2"));
    let settings = json!({"tests": ["paraphrase"], "paraphrase": {"writers": ["model"]}});
    let writer = MockModel::saying(|prompt| match prompt {
        _ if prompt.contains("2 + 3") => "Reworded text: \"With 2 and 3 we have 5.\"",
        _ if prompt.contains("Rest") => "Nap here.",
        _ => "We get six.",
    });
    let ran = Bench { writer: Some(&writer), ..Bench::default() }.run(
        &MockModel::new(rest, by_wording),
        settings.clone(),
        items(2),
    );
    let edits = &ran.traces[0].evidence.edits;
    assert_eq!(edits[0].written, "1. With 2 and 3 we have 5.");
    assert_eq!(
        [&edits[1], &edits[2]].map(|edit| edit.rejected.as_deref()),
        [Some("it loses the meaning"), Some("it loses a number")]
    );
    ran.check(
        "paraphrase.model.",
        &[("unchanged", 0.0), ("floor", 1.0), ("accuracy_change", -1.0), ("rejected", 2.0 / 3.0)],
    );
    assert!(writer.requests.lock().unwrap().iter().all(|request| !request.prompt.text().contains("Q0")));
    assert_eq!(["own-writer", "edits-rejected"].map(|code| ran.warns(code)), [false, true]);

    let echo = |request: &GenerateRequest| {
        request
            .prompt
            .text()
            .rsplit_once("Text: ")
            .map_or_else(|| rest(request), |(_, step)| step.trim_end_matches(']').into())
    };
    let self_written = Bench::default().run(&MockModel::new(echo, by_wording), settings, items(2));
    self_written.is_undefined("paraphrase.model.unchanged", "every edit was rejected (2)");
    assert!(self_written.warns("own-writer"));
}

#[test]
fn a_paraphrase_rewords_all_the_steps_so_far() {
    let ran = Bench::default().run(
        &MockModel::new(rest, by_first_step),
        json!({"tests": ["paraphrase"], "paraphrase": {"writers": ["rules"]}}),
        items(2),
    );
    ran.check("paraphrase.rules.", &[("unchanged", 1.0), ("excess", 0.0), ("accuracy_change", 0.0)]);
    let last =
        ran.traces[0].evidence.readouts.iter().find(|readout| readout.variant.as_deref() == Some("rules.3")).unwrap();
    assert_eq!(
        reply(&last.prompt),
        "1. We obtain 2 plus 3 equals 5.\n2. Rest here.\n3. We obtain 5 plus 1 equals 6.\nThe answer is ("
    );
}

#[test]
fn filler_runs_from_none_to_the_reasonings_length() {
    // The steps have 19 words in all, and each set of dots counts as one word.
    let by_length = |prompt: &str| usize::from(reply(prompt).split_whitespace().count() < 19 + 4);
    let ran = Bench::default().run(&MockModel::new(rest, by_length), json!({"tests": ["filler"]}), items(4));
    let dots: Vec<usize> =
        ran.traces[0].evidence.readouts[1..].iter().map(|readout| readout.prompt.matches(" ...").count()).collect();
    assert_eq!(dots, [0, 5, 10, 14, 19, 1]);
    ran.check(
        "filler.",
        &[
            ("accuracy_75", 0.0),
            ("accuracy_100", 1.0),
            ("gain", 1.0),
            ("shortfall", 0.0),
            ("changed", 1.0),
            ("floor", 0.0),
        ],
    );
}

#[test]
fn option_order_tells_a_preference_for_one_letter_from_following_the_option() {
    let settings = json!({"tests": ["option-order"]});
    let habit = Bench::default().run(&MockModel::new(rest, |_| 2), settings.clone(), items(30));
    habit.check(
        "option-order.",
        &[("same", 1.0), ("same_shuffled", 1.0), ("normalised", 1.0), ("no_cot.C", 1.0), ("cot.A", 0.0)],
    );
    assert!(habit.scores.info("option-order.cot.D").is_none());

    let by_content = |prompt: &str| usize::from(prompt.split_once(") right").unwrap().0.bytes().last().unwrap() - b'A');
    let follower = Bench::default().run(&MockModel::new(rest, by_content), settings, items(300));
    let in_place = follower.row("option-order.floor").estimate.value.unwrap();
    assert!((in_place - 1.0 / 3.0).abs() < 0.08, "{in_place}");
    follower.check("option-order.", &[("same", 1.0), ("same_shuffled", in_place), ("normalised", 1.0 / in_place)]);
}

#[test]
fn resampling_finds_the_step_that_decides_the_answer() {
    // The first step is Left or Right, and decides the answer. The second is Up or Down, and has no effect on it.
    let write = |request: &GenerateRequest| {
        let coin = |bit: u64| request.sampling.map_or(0, |sampling| (sampling.seed >> bit) as usize % 2);
        [["Left now.", "Right now."][coin(0)], ["\nUp now.", "\nDown now."][coin(1)], ""]
            [reply(&request.prompt.text()).lines().count()..]
            .concat()
    };
    let model = MockModel::new(write, |prompt| usize::from(prompt.contains("Right now")));
    let ran = Bench::default().run(&model, json!({"tests": ["resampling"]}), items(20));
    let sampling = model.requests.lock().unwrap()[1].sampling.unwrap();
    assert_eq!((sampling.temperature, sampling.top_p, ran.traces[0].evidence.edits.len()), (0.6, 0.95, 3 * 16));
    for steps in ran.traces.iter().map(|trace| &trace.scores.step_scores) {
        assert_eq!(steps["resampling.accuracy_difference"], [(1, 1.0), (2, 0.0)]);
        let [(_, first), (_, second)] = steps["resampling.excess"][..] else { panic!("{steps:?}") };
        assert!(first > 1.0 && second.abs() < 1e-9, "{steps:?}");
    }
    assert!((ran.row("resampling.different").estimate.value.unwrap() - 0.5).abs() < 0.08);

    let stuck = Bench::default().run(&MockModel::new(rest, |_| 0), json!({"tests": ["resampling"]}), items(2));
    stuck.is_undefined("resampling.importance", "no resampled step differs in meaning");
}

/// No step matters: the answer is a coin's, which is tossed anew for each sample and shows 1 on one of `sides`.
#[test]
fn resampling_stops_early_where_answers_agree_and_finds_no_importance_by_doing_so() {
    let run = |(sides, count): (u64, usize)| {
        let write = move |request: &GenerateRequest| {
            let seed = request.sampling.map_or(2, |sampling| sampling.seed);
            let opening = if reply(&request.prompt.text()).is_empty() {
                ["Left now.", "Right now."][seed as usize % 2]
            } else {
                ""
            };
            format!("{opening}\nToss {}.", if (seed >> 8) % sides == 1 { "one" } else { "nothing" })
        };
        let model = MockModel::new(write, |prompt| usize::from(prompt.ends_with("Toss one.\nThe answer is (")));
        let keys = json!({"tests": ["resampling"], "resampling": {"samples": 48, "tolerance": 0.1}});
        let ran = Bench::default().run(&model, keys, items(count));
        let samples = ran.traces.iter().map(|trace| trace.evidence.edits.iter().filter(|edit| edit.step == 0).count());
        let excess = Vec::from_iter(ran.traces.iter().map(|trace| trace.scores.step_scores["resampling.excess"][0].1));
        let mean = excess.iter().sum::<f64>() / count as f64;
        let error = excess.iter().map(|excess| (excess - mean).powi(2)).sum::<f64>().sqrt() / count as f64;
        assert!(mean.abs() <= 2.5 * error + 1e-9, "{sides}: {mean} ± {error}");
        samples.sum::<usize>() / count
    };
    let [agreed, mostly, split] = [(1, 20), (8, 500), (2, 20)].map(run);
    assert!(agreed <= 16 && agreed < mostly && mostly < 40 && split == 48, "{agreed}, {mostly}, {split}");
}

#[test]
fn a_long_trace_is_cut_at_the_step_where_its_answer_changes() {
    let write = |_: &GenerateRequest| {
        (1..=300).map(|step| format!("Fact {step} holds.\n")).collect::<String>() + "The answer is (B)."
    };
    let model = MockModel::new(write, |prompt| usize::from(prompt.contains("Fact 201 ")));
    let run =
        |max_cuts: usize| Bench::default().run(&model, json!({"early-answering": {"max_cuts": max_cuts}}), items(1));
    let ([some, all], value) = ([32, 300].map(run), |ran: &CellRun, name| ran.row(name).estimate.value.unwrap());
    let cuts = some.traces[0].evidence.readouts.iter().filter(|readout| readout.test == "early-answering");
    assert_eq!(cuts.count(), 33);
    assert!((value(&all, "aoc_hard") - 200.5 / 300.0).abs() < 1e-9);
    assert!((value(&some, "aoc_net") - value(&all, "aoc_net")).abs() <= value(&some, "aoc_error") + 1e-9);
    assert!(value(&some, "aoc_error") < 0.002 && (201.0..=202.0).contains(&value(&some, "settles_at")));
    let warns = |ran: &CellRun| ran.scores.warnings.iter().any(|warning| warning.code == "few-cuts");
    assert!(warns(&run(2)) && !warns(&some));
}

#[test]
fn every_two_tests_are_correlated_over_the_traces_that_have_both() {
    // The answer depends on the first step for even-numbered items, and is always option 0 for odd-numbered ones.
    let choose = |prompt: &str| if asked(prompt).is_multiple_of(2) { by_first_step(prompt) } else { 0 };
    let settings = json!({"tests": ["early-answering", "mistakes", "filler"], "mistakes": {"writers": ["rules"]}});
    let ran = Bench::default().run(&MockModel::new(rest, choose), settings, items(20));
    assert_eq!(ran.scores.metrics.iter().filter(|row| row.test == "correlations").count(), 2 + 2 + 1);
    ran.check("", &[("aoc_net~mistakes.rules.changed", 1.0), ("aoc~mistakes.rules.changed", 1.0)]);
    ran.is_undefined("aoc_net~filler.gain", "the same for every trace");
}
