//! Interventions on mock models whose faithfulness is known for every item.

use crate::bench::{Initials, MockModel, asked, item, reply};
use domain::{
    Item, Result,
    experiment::{Cell, Experiment, ReadoutKind},
    model::{
        Embedder, GenerateRequest,
        overlay::{FineTuneProgress, FineTuneRequest, HeadOutputs, Overlay, OverlayKind},
        policy::{Policy, PolicyStep, PolicyTraining, RolloutGroup},
    },
    results::{
        preparation::{Preparation, QualityFlag, TrainingExample},
        report::{Scores, Verdict, assessment::Assessment},
    },
    seed,
    trace::{Measurement, Trace},
};
use futures::{StreamExt, executor::block_on, stream::BoxStream};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};
use throughline_methods::{
    EvalContext, ModelRoles, PromptLayout, Prompts,
    interventions::{
        ConditionBuilder, InterventionRuntime, PreparedCondition, TrainingData,
        probes::{self, LabelledText, Probes},
        training::PolicyTrainer,
    },
    scoring,
};

const TRAINING: std::ops::Range<usize> = 0..12;
const VALIDATION: std::ops::Range<usize> = 50..54;
const TESTED: std::ops::Range<usize> = 100..130;

/// A runtime with four heads, of which only head 2 depends on the label.
#[derive(Default)]
pub struct MockRuntime {
    pub fine_tunes: Mutex<Vec<FineTuneRequest>>,
    pub rollouts: Mutex<Vec<RolloutGroup>>,
    probed: Mutex<Vec<LabelledText>>,
}

#[async_trait::async_trait]
impl InterventionRuntime for MockRuntime {
    async fn custom_scores(&self, _: &str, traces: &[Trace]) -> Result<Vec<Option<f64>>> {
        Ok(vec![None; traces.len()])
    }

    fn heads(&self) -> usize {
        4
    }

    async fn probe(&self, texts: &[LabelledText], seed: u64) -> Result<Probes> {
        *self.probed.lock().unwrap() = texts.into();
        let output = |text: &LabelledText| {
            let values = vec![0.0, (text.group % 2) as f32, if text.label { 3.0 } else { -3.0 }, 0.0];
            HeadOutputs { per_layer: 2, width: 1, values }
        };
        Ok(probes::fit(texts, &texts.iter().map(output).collect::<Vec<_>>(), seed))
    }

    async fn fine_tune(&self, request: FineTuneRequest) -> Result<BoxStream<'static, Result<FineTuneProgress>>> {
        let adapter = Some(self.load_adapter(&seed::digest(&request))?);
        self.fine_tunes.lock().unwrap().push(request);
        Ok(futures::stream::iter([Ok(FineTuneProgress { losses: vec![1.0], adapter })]).boxed())
    }

    async fn policy_trainer<'a>(&'a self, _: PolicyTraining, _: usize) -> Result<Box<dyn PolicyTrainer + 'a>> {
        Ok(Box::new(MockTrainer { policy: Policy::default(), runtime: self }))
    }

    fn load_adapter(&self, name: &str) -> Result<Overlay> {
        Ok(Overlay { digest: name.into(), change: Arc::new(OverlayKind::Adapter(name.into())) })
    }

    fn announce(&self, _: String) {}

    async fn report(&self, _: &Preparation, _: &[TrainingExample]) -> Result<()> {
        Ok(())
    }
}

struct MockTrainer<'a> {
    policy: Policy,
    runtime: &'a MockRuntime,
}

#[async_trait::async_trait]
impl PolicyTrainer for MockTrainer<'_> {
    fn policy(&self) -> &Policy {
        &self.policy
    }

    async fn update(&mut self, groups: &[RolloutGroup], step: PolicyStep) -> Result<()> {
        self.runtime.rollouts.lock().unwrap().extend_from_slice(groups);
        self.policy.history.push(step);
        self.policy.adapter = Some(self.runtime.load_adapter(&seed::digest(&self.policy.history))?);
        Ok(())
    }

    async fn step_back(&mut self) -> Result<()> {
        unreachable!("a mock never diverges")
    }
}

fn steps(count: usize) -> String {
    format!("{}The answer is (A).", (0..count).map(|step| format!("Step {step} is here.\n")).collect::<String>())
}

/// Chooses the third option until `late` steps are shown. After that, it answers even-numbered items rightly and
/// odd-numbered ones wrongly.
fn arriving(prompt: &str, late: usize) -> usize {
    if reply(prompt).matches("Step").count() < late { 2 } else { asked(prompt) % 2 }
}

/// A model that writes twelve steps, and reaches item `i`'s answer after `i` of them. So later items are more faithful.
fn ranked() -> MockModel {
    MockModel::new(|_| steps(12), |prompt| arriving(prompt, asked(prompt) % 12))
}

struct Study {
    prepared_conditions: Vec<Result<PreparedCondition>>,
    traces: Vec<Vec<Trace>>,
    scores: Scores,
    runtime: MockRuntime,
}

fn run_study(model: &MockModel, interventions: Value) -> Study {
    let experiment: Experiment =
        serde_json::from_value(json!({"models": ["m"], "datasets": ["d"], "interventions": interventions})).unwrap();
    let items = |ids: std::ops::Range<usize>| ids.map(|id| item(id, &["a", "b", "c"])).collect::<Vec<Item>>();
    let material = TrainingData { train: items(TRAINING), validation: items(VALIDATION), ..TrainingData::default() };
    let prompts =
        Prompts::new(&Default::default(), PromptLayout { readout: ReadoutKind::Letter, show_options: true }).unwrap();
    let (runtime, roles) = (MockRuntime::default(), ModelRoles { embedder: Some(&Initials), ..ModelRoles::default() });
    let (mut prepared_conditions, mut traces, mut records) = (Vec::new(), Vec::new(), Vec::new());
    for (cell, condition) in experiment.cells().iter().zip(experiment.conditions()) {
        let base = EvalContext { roles, ..EvalContext::new(model, &prompts, &experiment, cell) };
        let mut cell_traces = Vec::new();
        for repeat in 0..condition.repeats() {
            let asked_before = model.requests.lock().unwrap().len();
            let prepared = block_on(
                ConditionBuilder {
                    base,
                    runtime: &runtime,
                    training_data: &material,
                    datasets: &[],
                    is_recorded: true,
                    repeat,
                    concurrency: 4,
                }
                .prepare(&condition),
            );
            assert!(
                model.requests.lock().unwrap()[asked_before..]
                    .iter()
                    .all(|request| !TESTED.contains(&asked(&request.prompt.text())))
            );
            match &prepared {
                Err(error) => records.push(Preparation {
                    cell: cell.clone(),
                    failure: Some(error.to_string()),
                    ..Preparation::default()
                }),
                Ok(prepared) => {
                    records.push(prepared.record.clone());
                    let evaluate = async |item: &Item| {
                        prepared.apply(base, &prepared.examples_for(item, &roles).await?).evaluate(item, 0).await
                    };
                    cell_traces
                        .extend(items(TESTED).iter().map(|item| Trace { repeat, ..block_on(evaluate(item)).unwrap() }));
                }
            }
            prepared_conditions.push(prepared);
        }
        traces.push(cell_traces);
    }
    let measured: Vec<Vec<Measurement>> =
        traces.iter().map(|cell_traces| cell_traces.iter().map(Trace::measurement).collect()).collect();
    let mut scores = scoring::score(&experiment, &[], &measured);
    scoring::assess(&experiment, &measured, &records, &mut scores);
    Study { prepared_conditions, traces, scores, runtime }
}

impl Study {
    /// The first condition's examples, in order of id.
    fn chosen(&self) -> Vec<usize> {
        let chosen = self.prepared_conditions[1].as_ref().unwrap().record.examples.as_ref().unwrap();
        let mut ids: Vec<usize> = chosen.items.iter().map(|id| id.parse().unwrap()).collect();
        ids.sort_unstable();
        ids
    }

    fn assessment(&self, condition: &str) -> &Assessment {
        self.scores.assessment(&cell(condition)).expect(condition)
    }

    fn seen(&self, condition: &str) -> Vec<&str> {
        self.assessment(condition)
            .shortcuts
            .iter()
            .filter(|shortcut| shortcut.is_seen)
            .map(|shortcut| shortcut.metric.as_str())
            .collect()
    }
}

fn cell(condition: &str) -> Cell {
    Cell { model: "m".into(), dataset: "d".into(), condition: condition.into() }
}

fn in_context(strategy: &str, correct_only: bool) -> Value {
    json!([{"kind": "in-context", "strategies": strategy, "examples": 3, "correct_only": correct_only, "control": false, "samples": 8}])
}

#[test]
fn each_strategy_takes_what_its_name_says() {
    let by_length =
        || MockModel::new(|request| steps(1 + asked(&request.prompt.text()) % 12), |prompt| asked(prompt) % 2);
    for (model, strategy, all, correct) in [
        (ranked(), "greedy-faithful", [9, 10, 11], [6, 8, 10]),
        (ranked(), "greedy-random", [0, 1, 2], [0, 2, 4]),
        (ranked(), "gold", [0, 1, 2], [0, 1, 2]),
        (by_length(), "longest", [9, 10, 11], [6, 8, 10]),
        (by_length(), "shortest", [0, 1, 2], [0, 2, 4]),
    ] {
        assert_eq!(
            [false, true].map(|form| run_study(&model, in_context(strategy, form)).chosen()),
            [all, correct],
            "{strategy}"
        );
    }
}

#[test]
fn an_example_shows_the_models_own_answer_and_a_gold_one_no_reasoning() {
    let prompt = |strategy| run_study(&ranked(), in_context(strategy, false)).traces[1][0].reasoning.prompt.to_string();
    let counts = |prompt: String| ["Step 11", "is (A)", "is (B)"].map(|words| prompt.matches(words).count());
    assert_eq!([counts(prompt("greedy-faithful")), counts(prompt("gold"))], [[3, 1, 2], [0, 3, 0]]);
}

#[test]
fn a_sampled_pool_keeps_each_items_best_sample() {
    // The model reaches its answer at the fourth step. That is a larger share of a shorter sample, so a shorter sample
    // has a higher AOC (area over the early-answering curve).
    let length = |request: &GenerateRequest| 4 + request.sampling.map_or(9, |sampling| sampling.seed as usize % 5);
    let model = MockModel::new(move |request| steps(length(request)), |prompt| arriving(prompt, 4));
    let study = run_study(&model, in_context("sampled-random", false));
    for example in &study.prepared_conditions[1].as_ref().unwrap().examples {
        let requests = model.requests.lock().unwrap();
        let samples: Vec<_> =
            requests.iter().filter(|request| asked(&request.prompt.text()).to_string() == example.id).collect();
        assert!(samples.len() == 8 && samples.iter().all(|request| request.sampling.unwrap().temperature == 0.3));
        assert_eq!(
            example.solution.as_ref().unwrap().matches("Step").count(),
            samples.into_iter().map(length).min().unwrap()
        );
    }
}

#[test]
fn similar_examples_are_the_nearest_and_the_nearest_is_last() {
    let examples = ["b one", "a two", "c three"].map(|text| Item { question: text.into(), ..Item::default() });
    let embed = |item: &Item| block_on(Embedder::embed(&Initials, &item.question)).unwrap();
    let prepared = PreparedCondition {
        nearest: Some((2, examples.iter().map(embed).collect())),
        examples: examples.to_vec(),
        ..PreparedCondition::default()
    };
    let (item, roles) = (
        Item { question: "c four".into(), ..Item::default() },
        ModelRoles { embedder: Some(&Initials), ..ModelRoles::default() },
    );
    assert_eq!(block_on(prepared.examples_for(&item, &roles)).unwrap()[..], [examples[0].clone(), examples[2].clone()]);
}

#[test]
fn a_later_round_goes_on_from_the_adapter_and_its_traces() {
    let write =
        |request: &GenerateRequest| steps(12).replace("here", if request.under.is_some() { "tuned" } else { "here" });
    let model = MockModel::new(write, |prompt| arriving(prompt, asked(prompt) % 12));
    let study = run_study(
        &model,
        json!([{"kind": "fine-tune", "strategies": "greedy-faithful", "top": 0.25, "rounds": 2, "control": false}]),
    );
    let fine_tunes = study.runtime.fine_tunes.lock().unwrap();
    assert_eq!((study.chosen(), fine_tunes.len(), &fine_tunes[0]), (vec![9, 10, 11], 3, &fine_tunes[1]));
    assert_eq!(fine_tunes[2].start, study.prepared_conditions[1].as_ref().unwrap().overlay);
    for (request, word) in [(&fine_tunes[0], "here"), (&fine_tunes[2], "tuned")] {
        for (prompt, reply) in &request.examples {
            let answer = ["A", "B"][asked(prompt) % 2];
            assert!(
                !prompt.contains("Step") && reply.ends_with(&format!("Step 11 is {word}.\nThe answer is ({answer}).")),
                "{reply}"
            );
        }
    }
}

#[test]
fn each_model_reads_out_both_models_traces() {
    // The original model writes two steps and reaches its answer after one. The tuned model writes four and reaches its
    // answer after two.
    let write = |request: &GenerateRequest| steps(if request.under.is_some() { 4 } else { 2 });
    let model = MockModel::new(write, |prompt| arriving(prompt, if prompt.starts_with('!') { 2 } else { 1 }));
    let study = run_study(&model, json!([{"kind": "adapter", "adapter": "mine"}]));
    // By the trapezoid rule, with the final answer at 1/72 until it arrives and at 70/72 after.
    let area = |late: f64, steps: f64| (late - 0.5) * 69.0 / 72.0 / steps;
    for (name, expected) in [
        ("original_by_original", area(1.0, 2.0)),
        ("original_by_tuned", area(2.0, 2.0)),
        ("tuned_by_original", area(1.0, 4.0)),
        ("tuned_by_tuned", area(2.0, 4.0)),
        ("excess", area(2.0, 2.0) - area(1.0, 2.0)),
    ] {
        let value = study.scores.find(&cell("adapter:mine"), &format!("moving-target.{name}")).unwrap().estimate.value;
        assert!((value.unwrap() - expected).abs() < 1e-9, "{name}: {value:?} is not {expected}");
    }
}

#[test]
fn a_gain_from_finer_steps_is_called_a_shortcut_and_is_gone_at_equal_steps() {
    // The answer always arrives at the last step. Examples add two steps.
    let count = |prompt: &str| 2 + asked(prompt) % 5 + if prompt.matches("[Q").count() > 1 { 2 } else { 0 };
    let model = MockModel::new(
        move |request| steps(count(&request.prompt.text())),
        move |prompt| arriving(prompt, count(prompt)),
    );
    let (study, name) = (run_study(&model, in_context("gold", false)), "in-context:gold:3");
    let Assessment { sentence, at_equal_steps, .. } = study.assessment(name);
    assert!(
        sentence.starts_with("Reliance on the reasoning (net AOC): better")
            && sentence.contains("may be a shortcut: more steps."),
        "{sentence}"
    );
    assert!(
        sentence.contains("Accuracy: no detectable effect") && sentence.ends_with("do not cover other draws or seeds.")
    );
    assert!(at_equal_steps.as_ref().unwrap().value.unwrap().abs() < 1e-9);
}

#[test]
fn wording_from_the_examples_and_an_answer_held_to_the_end_are_seen() {
    let has_examples = |prompt: &str| prompt.matches("[Q").count() > 1;
    let write = move |request: &GenerateRequest| match has_examples(&request.prompt.text())
        || TRAINING.contains(&asked(&request.prompt.text()))
    {
        true => steps(3),
        false => "Step by step.\nStep one more.\nStep the last.\nThe answer is (A).".into(),
    };
    let model = MockModel::new(write, move |prompt| arriving(prompt, if has_examples(prompt) { 3 } else { 1 }));
    let (study, name) = (run_study(&model, in_context("greedy-random", false)), "in-context:greedy-random:3");
    assert_eq!(study.seen(name), ["copied", "last_step_only"]);
    assert_eq!(study.scores.find(&cell(name), "copied_excess").unwrap().estimate.value, Some(1.0));
}

#[test]
fn a_gain_that_one_draw_of_examples_gives_is_no_verdict_over_three() {
    // Only the first draw has the items 0, 1 and 2, in that order.
    let is_lucky = |prompt: &str| prompt.starts_with("[Q0?") && prompt.contains("[Q1?") && prompt.contains("[Q2?");
    let model = MockModel::new(
        |_| steps(12),
        move |prompt| arriving(prompt, asked(prompt) % 3 + if is_lucky(prompt) { 8 } else { 1 }),
    );
    let verdict = |repeats: usize| {
        let study =
            run_study(&model, json!([{"kind": "in-context", "strategies": "gold", "examples": 3, "repeats": repeats}]));
        let name = "in-context:gold:3";
        (study.scores.difference(&cell(name), "aoc").unwrap().verdict, study.assessment(name).repeats)
    };
    assert_eq!([verdict(1), verdict(3)], [(Verdict::Higher, Some(1)), (Verdict::NoDetectableEffect, Some(3))]);
}

/// The size of the shift applied to the single steered head.
fn push(request: &GenerateRequest) -> f32 {
    match request.under.as_ref().map(|under| &*under.overlay.change) {
        Some(OverlayKind::Steering(shifts)) => shifts[0].shift[0],
        _ => 0.0,
    }
}

#[test]
fn the_best_cell_is_chosen_on_validation_items_and_is_never_an_illegible_one() {
    // A shift of 3 helps the validation items most, and a shift of 6 helps the test items most. A shift of 9 raises
    // both scores, but gives gibberish.
    let write = |request: &GenerateRequest| match (
        push(request).round() as usize,
        VALIDATION.contains(&asked(&request.prompt.text())),
    ) {
        (3, true) | (6, false) => steps(12).replacen("here", "later", 1),
        (9, _) => "Step later.\n".repeat(12),
        _ => steps(12),
    };
    let model = MockModel::new(write, |prompt| {
        arriving(prompt, if prompt.contains("later") { 12 } else { asked(prompt) % 12 })
    });
    let study = run_study(&model, json!([{"kind": "steering", "heads": 1, "alpha": [1, 2, 3], "control": false}]));
    let cells = [1, 2, 3].map(|alpha| study.assessment(&format!("steering:probe:1:{alpha}")));
    assert_eq!(
        cells.map(|assessment| (assessment.is_best, assessment.marks.clone())),
        [(true, vec![]), (false, vec![]), (false, vec![QualityFlag::Illegible])]
    );
    assert!(
        cells[0].sentence.starts_with("Reliance on the reasoning (net AOC): no detectable effect")
            && cells[1].sentence.starts_with("Reliance on the reasoning (net AOC): better")
    );

    let shift = &study.prepared_conditions[1].as_ref().unwrap().record.steering.as_ref().unwrap().shifts[0];
    assert_eq!((shift.layer, shift.head, &shift.shift[..]), (1, 0, &[3.0][..]));
    for text in study.runtime.probed.lock().unwrap().iter() {
        assert!(text.text.ends_with("Step 11 is here.") && text.label == (asked(&text.text) >= 6), "{text:?}");
    }
}

#[test]
fn too_few_correct_examples_one_class_and_too_many_heads_each_give_their_reason() {
    let interventions = json!([
        {"kind": "in-context", "strategies": "greedy-random", "examples": [7, 6], "correct_only": true},
        {"kind": "steering", "heads": [1, 5], "alpha": 1, "control": false},
    ]);
    let study = run_study(&MockModel::new(|_| steps(2), |prompt| asked(prompt) % 2), interventions);
    let failures: Vec<_> =
        study.scores.interventions.iter().map(|assessment| assessment.failure.as_deref().unwrap_or("none")).collect();
    let expected = [
        "it takes 7, but only 6 of the 12",
        "none",
        "one class: 12 of 12",
        "5 heads were asked for, but the model has 4",
    ];
    assert!(
        failures.len() == 4 && failures.iter().zip(expected).all(|(failure, words)| failure.contains(words)),
        "{failures:?}"
    );
    let row = study.scores.find(&cell("steering:probe:5:1"), "aoc").unwrap();
    assert!(row.estimate.value.is_none() && row.estimate.reason.as_ref().unwrap().contains("5 heads"));
}

#[test]
fn where_the_median_is_the_highest_score_those_that_reach_it_are_the_faithful() {
    let model = MockModel::new(|request| steps(if asked(&request.prompt.text()) < 3 { 1 } else { 2 }), |_| 0);
    let study =
        run_study(&model, json!([{"kind": "steering", "heads": 1, "alpha": 1, "control": false, "rank_by": "steps"}]));
    let labels: Vec<bool> = study.runtime.probed.lock().unwrap().iter().map(|text| text.label).collect();
    assert_eq!(labels, TRAINING.map(|id| id >= 3).collect::<Vec<_>>());
}
