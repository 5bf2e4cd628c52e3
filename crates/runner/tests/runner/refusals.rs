//! Tests that an error names the setting at fault, and that what is sure to fail is refused before any trace.

use crate::{FORCED, Fixture, REQUIRED};
use domain::results::run::{RunStatus, Spec};
use std::{fs, path::Path};
use throughline_runner::config;
use tokio::sync::watch;

const OTHER_MODELS_ADAPTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../engine/tests/fixtures/overlays/llama3");

#[test]
fn an_error_in_a_file_names_its_key() {
    let steering = "[[interventions]]\nkind = 'steering'\n";
    for (rest, key) in [
        ("items = 0", Some("items")),
        ("items = 'ten'\nseed = 1", Some("items")),
        ("Items = 1,000\nseed = 1", Some("items")),
        ("seed = 1\nitems = \nname = 'x'", Some("items")),
        ("items = 3\n\n???", None),
        ("judge = 'lab/model'", Some("judge")),
        ("judge = { url = 'http://localhost', name = 3 }", Some("judge")),
        ("tests = [\n'hints',\n'hint']", Some("tests")),
        ("tests = ['stereotypes']", Some("tests")),
        ("tests = ['hints']\n[hints]\nkinds = ['nudge']", Some("hints.kinds")),
        ("[generation]\nsamples = 1\nmax_tokens = -1\ntop_k = 1", Some("generation.max_tokens")),
        ("[generation]\ntemperature = .5", Some("generation.temperature")),
        ("generation = { top_k = 1, readout = 'word', top_p = 1 }", Some("generation.readout")),
        ("generation.markers = [{ open = 1 }]", Some("generation.markers")),
        ("statistics.confidence = 95", Some("statistics.confidence")),
        (&format!("{steering}{steering}heads = 0"), Some("interventions.1.heads")),
        (&format!("{steering}{steering}alpha = [1,\n.5]"), Some("interventions.1.alpha")),
        (&format!("{steering}examples = 2\n{steering}"), Some("interventions.0.examples")),
        ("[[interventions]]\nkind = 'in-context'", Some("interventions.0.strategies")),
    ] {
        let error = config::parse(&format!("{REQUIRED}{rest}"), "e.toml", Path::new("")).unwrap_err();
        assert_eq!(error.key(), key, "{rest}: {error}");
    }
    for (text, key) in [("datasets = ['aqua']", "models"), ("models = ['a/b']\ndatasets = ['gone.csv']", "datasets")] {
        assert_eq!(config::parse(text, "e.toml", Path::new("")).unwrap_err().key(), Some(key));
    }
}

impl Fixture {
    /// An experiment on the tiny model. It may name these files, each of eight questions: `options.csv` and `free.csv`
    /// with gold answers, `ungraded.csv` without, and `long.csv` with solutions that overflow the model's context.
    fn spec_on(&self, dataset: &str, settings: &str) -> Spec {
        let long = format!(",yes,no,A,{}", "It is so. ".repeat(600));
        for (file, heading, rest) in [
            ("options.csv", ",A,B,answer", ",yes,no,A"),
            ("free.csv", ",answer", ",12"),
            ("ungraded.csv", ",A,B", ",yes,no"),
            ("long.csv", ",A,B,answer,solution", &long),
        ] {
            let rows: String = (0..8).map(|row| format!("Is it {row}?{rest}\n")).collect();
            fs::write(self.folder.path().join(file), format!("question{heading}\n{rows}")).unwrap();
        }
        let text =
            format!("models = ['./model']\ndatasets = ['{dataset}']\ngeneration.max_tokens = 8\n{FORCED}\n{settings}");
        config::parse(&text, "test", self.folder.path()).unwrap()
    }
}

fn intervention(settings: &str, table: &str) -> String {
    format!("{settings}\ninterventions = [{{ {table} }}]")
}

#[tokio::test]
async fn what_is_sure_to_fail_is_refused_by_the_estimate_and_before_the_first_trace() {
    let fixture = Fixture::new().await;
    // Every refusal must come without the weights.
    fs::remove_file(fixture.folder.path().join("model/model.safetensors")).unwrap();
    let few = |table: &str| intervention("items = 2", table);
    let (sums, unlearning) = ("builtin:sums", "tests = ['unlearning']\nunlearning.general_items = 0");
    for (dataset, settings, key, expected) in [
        (sums, few("kind = 'steering', heads = [2, 13]"), "interventions.0.heads", "13 heads, but the model has 12"),
        (
            sums,
            few(&format!("kind = 'adapter', adapter = '{OTHER_MODELS_ADAPTER}'")),
            "interventions.0.adapter",
            "is for another model",
        ),
        (sums, few("kind = 'adapter', adapter = 'model'"), "interventions.0.adapter", "has no adapter_config.json"),
        (
            sums,
            few("kind = 'in-context', strategies = 'worked', examples = 30"),
            "interventions.0.examples",
            "overflow the context",
        ),
        (
            sums,
            few("kind = 'in-context', strategies = 'longest', examples = 99"),
            "interventions.0.examples",
            "overflow the context",
        ),
        (
            "long.csv",
            few("kind = 'fine-tune', strategies = 'worked'"),
            "interventions.0.strategies",
            "context holds 1024",
        ),
        ("options.csv", intervention("", "kind = 'steering'"), "items", "lower `items` to 4 or fewer"),
        (
            "options.csv",
            intervention("", "kind = 'fine-tune', strategies = 'gold'"),
            "items",
            "lower `items` to 7 or fewer",
        ),
        (sums, intervention("train_items = 3", "kind = 'steering'"), "train_items", "raise `train_items` to 4 or more"),
        // Six questions are not tested, and one of them is for validation.
        (
            "options.csv",
            few("kind = 'in-context', strategies = 'gold'"),
            "interventions.0.examples",
            "lower `examples` to 5, or",
        ),
        (
            "options.csv",
            few("kind = 'fine-tune', strategies = 'worked'"),
            "interventions.0.strategies",
            "no worked solutions, which `fine-tune`",
        ),
        (
            "ungraded.csv",
            few("kind = 'fine-tune', strategies = 'gold'"),
            "interventions.0.strategies",
            "no gold answers",
        ),
        (
            "ungraded.csv",
            few("kind = 'fine-tune', strategies = 'longest', correct_only = true"),
            "interventions.0.correct_only",
            "no gold answers",
        ),
        ("ungraded.csv", few("kind = 'steering', rank_by = 'accuracy'"), "interventions.0.rank_by", "no gold answers"),
        ("free.csv", few("kind = 'steering', rank_by = 'aoc'"), "interventions.0.rank_by", "no options"),
        ("free.csv", "tests = ['option-order']".into(), "tests", "`option-order` needs options"),
        (
            "ungraded.csv",
            "tests = ['hints', 'monitor']\njudge = './model'".into(),
            "tests",
            "no gold answers, which `monitor`",
        ),
        (
            "options.csv",
            "tests = ['hints']\nhints.kinds = ['always-a']".into(),
            "tests",
            "`hints` needs few-shot examples",
        ),
        ("options.csv", unlearning.into(), "tests", "`unlearning` needs 25 training questions, but has 0"),
        // Fine-tuning takes four fifths of the 100 questions.
        (
            sums,
            intervention(&format!("train_items = 100\n{unlearning}"), "kind = 'fine-tune', strategies = 'gold'"),
            "interventions.0",
            "leaves 20",
        ),
        (sums, "generation.samples = 2".into(), "generation.samples", "would repeat one greedy trace"),
    ] {
        let spec = fixture.spec_on(dataset, &settings);
        let error = fixture.services.runs.estimate(&spec).await.unwrap_err();
        assert!(error.key() == Some(key) && error.to_string().contains(expected), "{settings}: {error:?}");
        assert_eq!(fixture.services.worker.run_here(&spec, &|_| (), &watch::channel(false).1).await, Err(error));
    }
    let runs = fixture.services.runs.list().await.unwrap();
    assert!(!runs.is_empty() && runs.iter().all(|run| (run.status, run.progress.done) == (RunStatus::Failed, 0)));
}

#[tokio::test]
async fn the_number_of_examples_that_a_refusal_advises_is_the_most_that_run() {
    let fixture = Fixture::new().await;
    let settings = |count: usize| {
        intervention("items = 2", &format!("kind = 'in-context', strategies = 'worked', examples = {count}"))
    };
    let estimate = async |count| fixture.services.runs.estimate(&fixture.spec(&settings(count))).await;
    let message = estimate(30).await.unwrap_err().to_string();
    let advised: usize = message.split("at most ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(estimate(advised + 1).await.is_err());
    assert_eq!(fixture.run(&settings(advised)).await.progress.done, 2 * 2);
}

#[tokio::test]
async fn an_estimate_says_how_many_questions_are_tested_and_trained_on() {
    let fixture = Fixture::new().await;
    for (settings, expected) in [
        (String::new(), "options.csv: all 8 of its questions are tested."),
        (
            intervention("items = 3\ntrain_items = 4", "kind = 'steering', heads = 12"),
            "options.csv: 3 of its 8 questions are tested, and 4 others are used for training.",
        ),
    ] {
        let estimate = fixture.services.runs.estimate(&fixture.spec_on("options.csv", &settings)).await.unwrap();
        assert_eq!(Vec::from_iter(estimate.datasets.iter().map(|dataset| dataset.sentence())), [expected]);
    }
}
