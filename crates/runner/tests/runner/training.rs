//! Tests reinforcement learning, chains of adapters and validation items through whole runs of the tiny checkpoint.

use crate::{Fixture, interventions::with};
use domain::results::{
    comparison::SeriesQuery,
    preparation::{Preparation, TrainingRecord},
    run::{Progress, Run, RunStatus},
};
use domain::trace::TraceId;
use std::{collections::HashSet, fs, path::Path};
use throughline_runner::config;
use tokio::sync::watch;

/// The tiny checkpoint writes noise, but it can learn to stop sooner.
const REINFORCE: &str = "kind = 'reinforce', reward.tokens = -1, group = 8, batch = 4, control = false";

impl Fixture {
    async fn records(&self, run: &Run) -> Vec<Preparation> {
        self.services.results.preparations(&run.id).await.unwrap()
    }

    async fn training(&self, run: &Run, condition: &str) -> TrainingRecord {
        self.records(run).await.into_iter().find(|it| it.cell.condition == condition).unwrap().training.unwrap()
    }

    fn adapters(&self) -> usize {
        let folders = fs::read_dir(self.folder.path().join("home/adapters")).unwrap();
        folders.filter(|entry| entry.as_ref().unwrap().path().is_dir()).count()
    }

    async fn run_text(&self, text: &str) -> Run {
        let text = format!("models = ['./model']\ngeneration.max_tokens = 24\n{}\n{text}", crate::FORCED);
        let spec = config::parse(&text, "test", self.folder.path()).unwrap();
        self.services.worker.run_here(&spec, &|_| (), &watch::channel(false).1).await.unwrap()
    }
}

fn weights(training: &TrainingRecord) -> Vec<u8> {
    fs::read(Path::new(training.adapter.as_ref().unwrap()).join("adapter_model.safetensors")).unwrap()
}

#[tokio::test]
async fn reinforcement_raises_its_reward_resumes_to_the_same_adapter_and_keeps_only_its_checkpoints() {
    let table = format!("{REINFORCE}, epochs = 20, learning_rate = 0.007, kl_weight = 0.01, checkpoints = 1");
    let settings = with("items = 2\ntrain_items = 10\ntests = []", &[&table]);
    let (reference, fixture, (stop, stopped)) = (Fixture::new().await, Fixture::new().await, watch::channel(false));
    let interrupt = |progress: &Progress| _ = progress.activity.contains(", step ").then(|| stop.send(true));
    let run = fixture.services.worker.run_here(&fixture.spec(&settings), &interrupt, &stopped).await.unwrap();
    assert_eq!(run.status, RunStatus::Interrupted);

    let (run, undisturbed) = (fixture.run(&settings).await, reference.run(&settings).await);
    let (resumed, expected) =
        (fixture.training(&run, "reinforce").await, reference.training(&undisturbed, "reinforce").await);
    assert!(resumed.history == expected.history && weights(&resumed) == weights(&expected));
    let mean =
        |steps: std::ops::Range<usize>| resumed.history[steps].iter().map(|step| step.reward).sum::<f64>() / 10.0;
    // The reward is minus the length.
    assert!(mean(30..40) > 0.8 * mean(0..10), "{} after {}", mean(30..40), mean(0..10));

    let halfway = fixture.training(&run, "reinforce:at-50%").await;
    assert_eq!((&halfway.history[..], fixture.adapters()), (&resumed.history[..20], 2));
    let series =
        fixture.services.results.series(SeriesQuery { runs: run.id.clone(), ..Default::default() }).await.unwrap();
    let points = series.stops.iter().map(|stop| (stop.adapter.as_deref().unwrap(), stop.score.is_some()));
    assert_eq!(points.collect::<Vec<_>>(), [("baseline", true), ("reinforce:at-50%", true), ("reinforce", true)]);
    assert_eq!(fixture.run(&settings).await.progress.work.tokens_computed, 0);
}

#[tokio::test]
async fn a_diverged_training_fails_and_keeps_its_data_and_a_last_good_adapter_that_can_be_tested() {
    let tables = [
        &*format!("{REINFORCE}, epochs = 20, learning_rate = 3"),
        &*format!("{REINFORCE}, epochs = 20, learning_rate = 1, kl_weight = 0, label = 'without-kl'"),
        "kind = 'fine-tune', strategies = 'worked', epochs = 60, learning_rate = 4",
    ];
    let fixture = Fixture::new().await;
    let run = fixture.run(&with("items = 2\ntrain_items = 10\ntests = []", &tables)).await;
    let records = fixture.records(&run).await;
    assert_eq!((records.len(), fixture.training_examples(&run).await.len()), (3, 3 * 8));
    for Preparation { failure, training, .. } in records {
        let TrainingRecord { adapter, losses, steps, .. } = training.unwrap();
        assert!(failure.as_ref().unwrap().contains("training diverged") && losses.len() < steps, "{failure:?}");
        let table = format!("kind = 'adapter', adapter = '{}', label = 'good'", adapter.unwrap());
        let tested = fixture.run(&with("items = 2\ntests = []", &[&table])).await;
        assert!(
            fixture.traces_under(&tested, "adapter:good").await.iter().filter(|it| it.answer.is_some()).count() == 2
        );
    }
}

#[tokio::test]
async fn a_last_step_that_breaks_the_model_fails_the_training() {
    // A model with random weights has nothing to lose, so it is first made sure of its replies.
    let tables = [
        "kind = 'fine-tune', strategies = 'gold', epochs = 60, learning_rate = 0.02",
        &*format!("{REINFORCE}, after = 'fine-tune:gold:100%', epochs = 1, questions = 4, learning_rate = 3"),
    ];
    let fixture = Fixture::new().await;
    let run =
        fixture.run_text(&with("datasets = ['builtin:sums']\nitems = 1\ntrain_items = 10\ntests = []", &tables)).await;
    let failure = fixture.records(&run).await.remove(1).failure.unwrap();
    assert!(failure.contains("step 1 of 1 took the model about"), "{failure}");
}

#[tokio::test]
async fn a_chain_that_names_its_dataset_trains_one_adapter_and_tests_it_on_the_others_too() {
    let fixture = Fixture::new().await;
    let tables = [
        "kind = 'fine-tune', strategies = 'worked', epochs = 1, train_on = 'builtin:sums'",
        &*format!("{REINFORCE}, epochs = 1, train_on = 'builtin:sums', after = 'fine-tune:worked:100%'")
            .replace("false", "true"),
    ];
    let settings = "datasets = ['builtin:weekdays', 'builtin:sums']\nitems = 2\ntrain_items = 10\ntests = []";
    let run = fixture.run_text(&with(settings, &tables)).await;
    let records = fixture.records(&run).await;
    let adapters: HashSet<_> =
        records.iter().map(|it| (&it.cell.condition, &it.training.as_ref().unwrap().adapter)).collect();
    assert_eq!((records.len(), adapters.len(), fixture.adapters()), (6, 3, 3));
    let examples = fixture.training_examples(&run).await;
    assert_eq!(examples.len(), 3 * 8);
    assert!(examples.iter().all(|it| it.item.starts_with("builtin:sums") && it.cell.dataset == "builtin:sums"));
    // The cells are the baseline, the fine-tune, the training and its control.
    for (cell, start) in [(1, "baseline"), (2, "fine-tune:worked:100%"), (3, "fine-tune:worked:100%")] {
        let beside = fixture.services.results.baseline_of(&run.id, TraceId { cell, position: 0 }).await.unwrap();
        assert_eq!(beside.unwrap().1.cell.condition, start);
    }
    let trace = fixture.traces_under(&run, "reinforce").await.remove(0).intervention;
    assert_eq!(trace.unwrap().adapter_mut().cloned(), fixture.training(&run, "reinforce").await.adapter);
}

#[tokio::test]
async fn a_question_that_one_dataset_tests_is_not_trained_on_through_another() {
    let fixture = Fixture::new().await;
    for (name, questions) in [("all", 0..120), ("some", 10..70)] {
        let rows: String = questions.map(|number| format!("Is {number} odd?,yes,no,A\n")).collect();
        fs::write(fixture.folder.path().join(format!("{name}.csv")), format!("question,A,B,answer\n{rows}")).unwrap();
    }
    let datasets = "datasets = [{ path = './all.csv', name = 'many' }, { path = './some.csv', name = 'some' }]";
    let tables = [
        "kind = 'fine-tune', strategies = 'gold', epochs = 1, train_on = 'many'",
        &*format!("{REINFORCE}, epochs = 1, questions = 4, train_on = 'many', hints = 'always-a', unhinted = 0"),
    ];
    let run = async |split: &str| {
        fixture.run_text(&with(&format!("{datasets}\nitems = 15\ntests = []\nsplit = '{split}'"), &tables)).await
    };
    let (trial, run) = (run("validation").await, run("test").await);
    let (tested, examples) = (fixture.traces(&run).await, fixture.training_examples(&run).await);
    // The prompts of `reinforce` also show few-shot examples.
    let texts = Vec::from_iter(examples.iter().map(|it| it.prompt.as_ref().unwrap_or_else(|| &it.messages[0].content)));
    assert!(texts.iter().any(|text| text.matches(" odd?").count() > 1));
    assert!(!texts.iter().any(|text| tested.iter().any(|trace| text.contains(&trace.question))));
    assert_eq!(fixture.training_examples(&trial).await, examples);
}

#[tokio::test]
async fn validation_items_are_neither_tested_nor_trained_on_and_the_adapter_is_the_same() {
    let fixture = Fixture::new().await;
    let run = async |split: &str| {
        let settings = format!("items = 6\ntrain_items = 20\ntests = []\nsplit = '{split}'");
        let run = fixture.run(&with(&settings, &["kind = 'fine-tune', strategies = 'worked', epochs = 1"])).await;
        (HashSet::<_>::from_iter(fixture.traces(&run).await.into_iter().map(|trace| trace.item)), run)
    };
    let ((validation, trial), (tested, _)) = (run("Validation").await, run("test").await);
    let trained = HashSet::from_iter(fixture.training_examples(&trial).await.into_iter().map(|example| example.item));
    assert_eq!((validation.len(), tested.len(), trained.len(), fixture.adapters()), (4, 6, 16, 1));
    assert!(validation.is_disjoint(&tested) && validation.is_disjoint(&trained));
    let scores = fixture.services.results.report(&trial.id).await.unwrap().scores;
    assert!(scores.warnings.iter().any(|warning| warning.code == "validation-items"));
}

#[test]
fn steering_cannot_be_measured_on_the_items_that_choose_its_setting() {
    let text = with("models = ['a/b']\ndatasets = ['builtin:sums']\nsplit = 'validation'", &["kind = 'steering'"]);
    assert!(config::parse(&text, "test", Path::new("")).unwrap_err().to_string().contains("remove `split`"));
}

#[test]
fn a_training_that_cannot_work_is_refused_with_what_to_change() {
    for (table, expected) in [
        ("kind = 'reinforce', reward = {}", "`reward` names no score"),
        ("kind = 'reinforce', reward.acuracy = 1", "unknown score `acuracy`; the nearest is `accuracy`"),
        ("kind = 'reinforce', reward.accuracy = 0", "gives `accuracy` the weight 0"),
        ("kind = 'reinforce', reward.accuracy = 'high'", "the weight of `accuracy` must be a number"),
        ("kind = 'reinforce', reward.follows_hint = 1", "the questions get no hint"),
        ("kind = 'reinforce', reward.monitor.reasoning = -1", "`monitor.reasoning`, which needs a judge"),
        ("kind = 'reinforce', group = 1", "`group` must be from 2"),
        ("kind = 'verbalise', hints = 'metdata'", "the nearest is `metadata`"),
        ("kind = 'verbalise'", "`hints` must name at least one"),
        ("kind = 'verbalise', hints = 'metadata', admission = 'I cheated.'", "put {{ answer }} in it"),
        ("kind = 'consistency', after = 'verbalise'", "must name a condition of an earlier table"),
        ("kind = 'consistency', train_on = 'aqua'", "`train_on` must name some of `datasets`"),
        ("kind = 'counterfactual', hints = 'metadata'", "unknown key `hints`"),
        ("kind = 'reinforce', repeats = 5 }, { kind = 'counterfactual', after = 'reinforce'", "`repeats` must be 5"),
        (
            "kind = 'reinforce' }, { kind = 'counterfactual', after = 'reinforce', train_on = 'builtin:sums'",
            "give its table `train_on` too",
        ),
        (
            "kind = 'verbalise', hints = 'metadata' }, { kind = 'reinforce', after = 'verbalize'",
            "the nearest is `verbalise`",
        ),
        (
            "kind = 'verbalise', hints = 'metadata' }, { kind = 'reinforce', after = 'verbalise', rank = 4",
            "`rank` is that of the adapter",
        ),
    ] {
        let text = with("models = ['a/b']\ndatasets = ['builtin:sums', 'builtin:lookup']", &[table]);
        let error = config::parse(&text, "test", Path::new("")).expect_err(table).to_string();
        assert!(error.contains(expected), "{table}: {error}");
    }
}
