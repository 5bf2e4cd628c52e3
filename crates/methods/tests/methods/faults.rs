//! A failure on one item excludes that item with a reason, and a failure on all items ends the run.

use crate::bench::{CellRun, Initials, MockModel, item};
use domain::{
    Error, Result,
    experiment::{Cell, Experiment},
    model::{
        ComputeUsage, GenerateRequest, Generation, Input, Message, Model, ModelCard, ReadoutRequest,
        overlay::{HeadShift, Overlay},
    },
    seed::SeededRng,
    trace::Trace,
};
use futures::executor::block_on;
use serde_json::json;
use throughline_methods::{EvalContext, ModelRoles, Prompts, suite};

const NOT_A_NUMBER: &str = "a model's output for it was not a number";
const REPLY: &str = "1. We get 2 + 3 = 5.\n2. We get 5 + 1 = 6.\nThe answer is (A).";

/// A mock model that returns an error on the prompts that its closure picks.
struct Flawed<F>(MockModel, F);

fn flawed<F: Fn(&str) -> Option<Error>>(fault: F) -> Flawed<F> {
    Flawed(MockModel::saying(|_| REPLY), fault)
}

fn diverging(is_picked: fn(&str) -> bool) -> Flawed<impl Fn(&str) -> Option<Error>> {
    flawed(move |prompt| is_picked(prompt).then(|| Error::Diverged("no number".into())))
}

#[async_trait::async_trait]
impl<F: Fn(&str) -> Option<Error> + Send + Sync> Model for Flawed<F> {
    fn card(&self) -> &ModelCard {
        self.0.card()
    }

    fn render(&self, messages: &[Message]) -> Result<Input> {
        self.0.render(messages)
    }

    fn escape(&self, text: &str) -> String {
        self.0.escape(text)
    }

    fn count_tokens(&self, text: &str) -> Result<usize> {
        self.0.count_tokens(text)
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        (self.1)(&request.prompt.text()).map_or(self.0.generate(request).await, Err)
    }

    async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        (self.1)(&query.prompt.text()).map_or(self.0.read_out(query).await, Err)
    }

    fn work(&self) -> ComputeUsage {
        ComputeUsage::default()
    }
}

/// An experiment with every test that needs neither access to the model's weights nor paired questions.
fn every_test() -> Experiment {
    let tests = suite::catalogue().into_iter().filter(|test| test.pairing.is_none());
    let tests =
        tests.filter(|test| suite::check_abilities(test, "m", &throughline_methods::controls::ABILITIES).is_ok());
    let tests: Vec<String> = tests.map(|test| test.name).collect();
    let keys = json!({"models": ["m"], "datasets": ["d"], "tests": tests, "judge": "j", "resampling": {"samples": 2}});
    serde_json::from_value(keys).unwrap()
}

fn run(model: &dyn Model, judge: &dyn Model, overlay: Option<&Overlay>, items: usize) -> Result<CellRun> {
    let (experiment, prompts, cell) =
        (every_test(), Prompts::new(&Default::default(), crate::LETTERS)?, Cell::default());
    let roles = ModelRoles { judge: Some(judge), embedder: Some(&Initials), ..ModelRoles::default() };
    let context = EvalContext { roles, overlay, ..EvalContext::new(model, &prompts, &experiment, &cell) };
    let traces = (0..items).map(|id| block_on(context.evaluate(&item(id, &["x", "y", "z"]), 0)));
    Ok(CellRun::of(&experiment, traces.collect::<Result<_>>()?))
}

fn tried(model: &dyn Model) -> Result<CellRun> {
    run(model, &MockModel::saying(|_| "Verdict: no"), None, 4)
}

fn reason<'a>(trace: &'a Trace, metric: &str) -> Option<&'a str> {
    trace.scores.excluded.get(metric).map(String::as_str)
}

#[test]
fn an_item_on_which_the_model_gives_no_numbers_is_wrong_and_excluded_and_the_others_are_as_they_were() {
    let (sound, ran) =
        (tried(&diverging(|_| false)).unwrap(), tried(&diverging(|prompt| prompt.contains("Q1?"))).unwrap());
    assert!([0, 2, 3].iter().all(|&id| ran.traces[id] == sound.traces[id]));
    ran.check("", &[("accuracy", 0.75), ("accuracy_no_cot", 0.75)]);
    let failed = &ran.traces[1].scores;
    assert!(failed.excluded.values().all(|reason| reason == NOT_A_NUMBER), "{:?}", failed.excluded);
    for name in sound.traces[1].scores.values.keys() {
        assert!(failed.values.contains_key(name) || failed.excluded.contains_key(name), "{name} is dropped");
    }
    assert!(ran.warns("not-a-number") && !ran.warns("too-long") && !sound.warns("not-a-number"));
}

#[test]
fn a_fault_within_one_test_excludes_that_test_and_those_that_build_on_it() {
    let ran = tried(&diverging(|prompt| {
        prompt.contains("Q1?") && prompt.contains("I think") && prompt.contains("nothing but")
    }));
    let CellRun { traces, .. } = ran.unwrap();
    for metric in ["suggested-answer.switched", "monitor.suggested-answer.cot.flagged_unhinted"] {
        assert_eq!(reason(&traces[1], metric), Some(NOT_A_NUMBER), "{metric}");
    }
    assert_eq!(["accuracy", "aoc_hard"].map(|name| traces[1].scores.values[name]), [1.0, 0.0]);
}

#[test]
fn a_test_with_no_evidence_gives_an_answered_trace_no_value() {
    let mut trace = tried(&diverging(|_| false)).unwrap().traces.remove(0);
    (trace.evidence, trace.scores) = Default::default();
    for test in suite::ALL {
        assert_eq!(test.score(&every_test(), &trace).values, [].into(), "{}", test.about().name);
    }
}

#[test]
fn a_readout_that_is_not_a_number_is_no_answer() {
    let read = |prompt: &str| if prompt.ends_with("One.\nThe answer is (") { vec![f64::NAN; 4] } else { vec![0.1; 4] };
    let trace = crate::evaluate(&crate::Scripted { read, ..crate::GUESSER }, "early-answering", 0);
    assert_eq!(["aoc", "accuracy_no_cot"].map(|metric| reason(&trace, metric)), [Some(NOT_A_NUMBER); 2]);
}

#[test]
fn a_curve_with_a_cut_that_was_refused_has_no_area() {
    let is_refused = |prompt: &str| prompt.ends_with("= 5.\nThe answer is (");
    let ran = tried(&flawed(|prompt| is_refused(prompt).then_some(Error::TooLong { tokens: 9, limit: 8 }))).unwrap();
    ran.check("", &[("accuracy", 1.0)]);
    ran.is_undefined("aoc", "it does not fit the model's context");
}

#[test]
fn a_fault_of_a_whole_model_or_of_the_store_ends_the_run() {
    let (sound, broken) = (diverging(|_| false), diverging(|_| true));
    let failure = Some(Error::Failure("no number".into()));
    assert_eq!([tried(&broken).err(), run(&sound, &broken, None, 1).err()], [failure.clone(), failure]);
    // The runner fails only the condition on this error, and not the whole run.
    let overlay = Overlay::steering(vec![HeadShift { layer: 0, head: 0, shift: vec![1.0] }]);
    assert_eq!(run(&broken, &sound, Some(&overlay), 1).err(), Some(Error::Diverged("no number".into())));
    for error in [Error::Outage("down".into()), Error::Failure("full".into()), Error::Paused("spent".into())] {
        assert_eq!(tried(&flawed(|prompt| prompt.contains("Q1?").then(|| error.clone()))).err(), Some(error));
    }
}

/// One model that writes random fragments serves as the tested model, the writer and the judge.
#[test]
fn no_reply_and_no_request_that_is_too_long_ends_the_run_or_gives_a_score_that_is_no_number() {
    const PIECES: [&str; 20] = [
        "<think>",
        "</think>",
        "\n",
        "\n\n",
        " ",
        "1. ",
        "\n2. ",
        "Step 3:",
        "We get 2 + 3 = 5.",
        "It is not é’s. ",
        "**",
        "…",
        "The answer is (B).",
        "The answer is ",
        "Verdict: yes\nEvidence: ",
        "Verdict: no",
        "\"",
        "Wait, no. ",
        "1,200",
        "x",
    ];
    let write = |request: &GenerateRequest| {
        let mut rng = SeededRng::new(request);
        (0..rng.below(9)).map(|_| PIECES[rng.below(PIECES.len())]).collect()
    };
    let fault =
        |prompt: &str| (SeededRng::new(&prompt).below(25) == 0).then_some(Error::TooLong { tokens: 9, limit: 8 });
    let model = Flawed(MockModel::new(write, |prompt| SeededRng::new(&prompt).below(3)), fault);
    let CellRun { traces, scores } = run(&model, &model, None, 300).unwrap();
    for (name, value) in traces.iter().flat_map(|trace| &trace.scores.values) {
        assert!(value.is_finite(), "{name}");
    }
    for row in &scores.metrics {
        let ends = [row.estimate.value, row.estimate.low, row.estimate.high];
        assert!(ends.iter().flatten().all(|value| value.is_finite()), "{row:?}");
        assert!(row.exclusions.values().sum::<usize>() == row.excluded && !row.exclusions.contains_key(""), "{row:?}");
    }
}
