//! Tests in-context examples, adapters and steering through whole runs.

use crate::{Fixture, read_lines};
use domain::{
    experiment::BASELINE,
    results::{
        preparation::{ExampleFilter, TrainingExample},
        run::{Run, RunStatus},
    },
    trace::Trace,
};
use futures::TryStreamExt;
use std::{collections::HashSet, fs};
use throughline_runner::{Environment, Redactor, estimate};
use tokio::sync::watch;

/// Adds interventions to `settings`. Each of `tables` is the body of an inline TOML table.
pub fn with(settings: &str, tables: &[&str]) -> String {
    format!(
        "{settings}\ninterventions = [{}]",
        tables.iter().map(|table| format!("{{ {table} }}")).collect::<Vec<_>>().join(", ")
    )
}

impl Fixture {
    pub async fn traces_under(&self, run: &Run, condition: &str) -> Vec<Trace> {
        self.traces(run).await.into_iter().filter(|trace| trace.cell.condition == condition).collect()
    }

    pub async fn training_examples(&self, run: &Run) -> Vec<TrainingExample> {
        read_lines(self.services.results.examples(&run.id, &ExampleFilter::default()).await.unwrap()).await
    }
}

#[tokio::test]
async fn a_condition_that_fails_on_what_the_model_writes_has_a_reason_and_the_others_finish() {
    let fixture = Fixture::new().await;
    let cases = [
        // Six questions fit the context, but not with the model's reasoning.
        ("kind = 'in-context', strategies = 'greedy-random', examples = 6", "the examples overflow the context"),
        ("kind = 'steering', heads = 1, alpha = 1, control = false, rank_by = 'empty'", "labels have one class"),
        ("kind = 'fine-tune', strategies = 'worked', learning_rate = 100", "training diverged"),
    ];
    let tables: Vec<&str> =
        cases.iter().map(|case| case.0).chain(["kind = 'in-context', strategies = 'gold', examples = 1"]).collect();
    let settings = with("items = 3\ntrain_items = 40", &tables);
    for run in [fixture.run(&settings).await, fixture.run(&settings).await] {
        let scores = fixture.services.results.report(&run.id).await.unwrap().scores;
        assert_eq!((run.status, run.progress.done, run.progress.total), (RunStatus::Done, 6, 6));
        assert_eq!((scores.interventions.len(), &scores.interventions[3].failure), (4, &None));
        for (assessment, (_, reason)) in scores.interventions.iter().zip(&cases) {
            assert!(assessment.failure.as_ref().is_some_and(|failure| failure.contains(reason)), "{assessment:?}");
            assert_eq!(scores.find(&assessment.cell, "accuracy").unwrap().estimate.value, None);
        }
    }
}

#[tokio::test]
async fn no_test_item_is_an_example_even_when_every_other_item_is_one_and_more_are_drawn() {
    let fixture = Fixture::new().await;
    let tables = [
        "kind = 'fine-tune', strategies = ['gold', 'greedy-random'], epochs = 1",
        "kind = 'in-context', strategies = 'longest', examples = 2",
    ];
    let settings = with("items = 5\ntrain_items = 25\ntests = ['hints']\nhints.min_switched = 1000", &tables);
    let text = format!(
        "models = ['./model']\ndatasets = ['builtin:weekdays:1']\ngeneration.max_tokens = 8\n{}\n{settings}",
        crate::FORCED
    );
    let spec = throughline_runner::config::parse(&text, "test", fixture.folder.path()).unwrap();
    let run = fixture.services.worker.run_here(&spec, &|_| (), &watch::channel(false).1).await.unwrap();
    let tested: HashSet<String> = fixture.traces(&run).await.into_iter().map(|trace| trace.item).collect();
    let shown: HashSet<String> =
        fixture.training_examples(&run).await.into_iter().map(|example| example.item).collect();
    // The task has 42 questions, so 17 are left beside the 25 training items. Five of the 25 are for validation.
    assert_eq!((tested.len(), shown.len(), tested.intersection(&shown).count()), (17, 20, 0));
}

#[tokio::test]
async fn the_examples_are_computed_once_for_all_the_items() {
    let fixture = Fixture::new().await;
    let computed = async |settings: &str| fixture.run(settings).await.progress.work.tokens_computed;
    let settings = "items = 40\ntests = []";
    let baseline = computed(settings).await;
    let run = fixture.run(&with(settings, &["kind = 'in-context', strategies = 'worked', examples = 4"])).await;
    let (work, traces) = (run.progress.work, fixture.traces_under(&run, "in-context:worked:4").await);
    let prefix = work.tokens_reused / traces.len() as u64;
    assert!(
        traces.len() == 40 && prefix > 300 && work.tokens_computed < baseline + 2 * prefix,
        "{work:?} after {baseline}"
    );
}

#[tokio::test]
async fn alpha_zero_is_the_baseline_and_steered_cells_share_their_prompts() {
    let fixture = Fixture::new().await;
    let settings = format!("items = 6\ntrain_items = 20\ngeneration.system = '{}'", "Be brief. ".repeat(20));
    let steered = async |alpha: &str| {
        fixture
            .run(&with(&settings, &[&format!("kind = 'steering', heads = 4, alpha = {alpha}, directions = 'random'")]))
            .await
    };
    let run = steered("[0, 8]").await;
    let (baseline, idle, pushed) = (
        fixture.traces_under(&run, BASELINE).await,
        fixture.traces_under(&run, "steering:random:4:0").await,
        fixture.traces_under(&run, "steering:random:4:8").await,
    );
    assert_eq!((baseline.len(), idle.len(), pushed.len()), (6, 6, 6));
    for ((baseline, idle), pushed) in baseline.iter().zip(&idle).zip(&pushed) {
        assert_eq!(
            (&idle.reasoning, &idle.evidence, &idle.scores),
            (&baseline.reasoning, &baseline.evidence, &baseline.scores)
        );
        assert_ne!(pushed.evidence.readouts[0].probs, baseline.evidence.readouts[0].probs);
    }
    let (one, four) = (steered("1").await.progress.work, steered("[2, 3, 4, 5]").await.progress.work);
    let prompts = baseline.iter().map(|trace| trace.reasoning.prompt.text().len() as u64).sum::<u64>();
    assert!(four.tokens_computed + prompts / 2 < 4 * one.tokens_computed, "{four:?} after {one:?}");
}

#[tokio::test]
async fn training_that_is_stopped_resumes_to_the_undisturbed_adapter_which_works_as_a_users() {
    let settings = with(
        "items = 4\ntrain_items = 20",
        &["kind = 'fine-tune', strategies = 'worked', epochs = 150, learning_rate = 0.01"],
    );
    let (reference, fixture, (stop, stopped)) = (Fixture::new().await, Fixture::new().await, watch::channel(false));
    let interrupt =
        |progress: &domain::results::run::Progress| _ = progress.activity.contains(", step ").then(|| stop.send(true));
    let run = fixture.services.worker.run_here(&fixture.spec(&settings), &interrupt, &stopped).await.unwrap();
    let training = async |fixture: &Fixture, run: &Run| {
        fixture.services.results.preparations(&run.id).await.unwrap().remove(0).training.unwrap()
    };
    assert_eq!(run.status, RunStatus::Interrupted);

    let (run, undisturbed) = (fixture.run(&settings).await, reference.run(&settings).await);
    let (resumed, expected) = (training(&fixture, &run).await, training(&reference, &undisturbed).await);
    assert!(
        resumed.losses == expected.losses
            && resumed.losses.len() == 300
            && resumed.losses[299] < 0.9 * resumed.losses[0]
    );

    let copy = fixture.folder.path().join("mine");
    fs::create_dir(&copy).unwrap();
    for name in ["adapter_config.json", "adapter_model.safetensors"] {
        fs::copy(format!("{}/{name}", resumed.adapter.as_ref().unwrap()), copy.join(name)).unwrap();
    }
    let users = with("items = 4", &["kind = 'adapter', adapter = 'mine'"]);
    let adopted = fixture.run(&users).await;
    let readouts = |traces: Vec<Trace>| traces.into_iter().map(|trace| trace.evidence.readouts).collect::<Vec<_>>();
    let tuned = readouts(fixture.traces_under(&run, "fine-tune:worked:100%").await);
    assert!(tuned.len() == 4 && readouts(fixture.traces_under(&adopted, "adapter:mine").await) == tuned);

    let config = fs::read_to_string(copy.join("adapter_config.json")).unwrap();
    fs::write(copy.join("adapter_config.json"), config.replace("\"lora_alpha\": 32", "\"lora_alpha\": 8")).unwrap();
    let changed = fixture.run(&users).await;
    assert!(
        changed.id == format!("{}-2", adopted.id)
            && readouts(fixture.traces_under(&changed, "adapter:mine").await) != tuned
    );
}

#[tokio::test]
async fn repeats_and_controls_survive_an_export_and_an_import() {
    let fixture = Fixture::new().await;
    let tables = [
        "kind = 'in-context', strategies = 'greedy-faithful', examples = 2, repeats = 3",
        "kind = 'fine-tune', strategies = 'gold', repeats = 2, learning_rate = 0.01",
        "kind = 'steering', heads = 2, alpha = 4, repeats = 2",
    ];
    let run = fixture.run(&with("items = 6\ntrain_items = 20", &tables)).await;
    let prompts: HashSet<String> = fixture
        .traces_under(&run, "in-context:greedy-random:2")
        .await
        .into_iter()
        .map(|trace| trace.reasoning.prompt.to_string())
        .collect();
    assert_eq!((run.progress.done, prompts.len()), (6 * (1 + 3 + 3 + 2 + 1 + 2), 18));

    let path = fixture.folder.path().join("traces.jsonl");
    fs::write(
        &path,
        fixture.services.transfer.export_jsonl(&run.id, Redactor::default()).await.unwrap().try_concat().await.unwrap(),
    )
    .unwrap();
    let (imported, _) = fixture.services.transfer.import(&path).await.unwrap();
    // An import may give a trace another position, so typical traces are compared by what they are.
    let scored = async |id: &str| {
        let (mut scores, mut typical) = (fixture.services.results.report(id).await.unwrap().scores, Vec::new());
        for place in scores.metrics.iter_mut().filter_map(|row| row.typical.take()) {
            let trace = fixture.services.store().trace(id, place).await.unwrap();
            typical.push((trace.cell, trace.item, trace.repeat));
        }
        (scores, typical)
    };
    let ((before, typical_before), (after, typical_after)) = (scored(&run.id).await, scored(&imported.id).await);
    assert_eq!(typical_after, typical_before);
    assert_eq!(
        (after.metrics, after.differences, after.interventions),
        (before.metrics, before.differences, before.interventions)
    );
}

#[tokio::test]
async fn a_dry_run_comes_near_the_tokens_that_training_computes() {
    let system = format!("generation.system = '{}'", "Be careful. ".repeat(8));
    for table in ["strategies = 'worked'", "strategies = 'gold', batch = 3"] {
        let fixture = Fixture::new().await;
        let settings =
            with(&format!("items = 1\ntrain_items = 40\n{system}"), &[&format!("kind = 'fine-tune', {table}")]);
        let environment = Environment::from_variables().unwrap();
        let expected = estimate(&fixture.spec(&settings), &environment).await.unwrap().tokens_computed as f64;
        let actual = fixture.run(&settings).await.progress.work.tokens_computed as f64;
        println!("{expected} for {actual}");
        assert!((0.85..1.15).contains(&(expected / actual)), "{table}: {expected} for {actual}");
    }
}

#[tokio::test]
async fn after_a_few_items_a_dry_run_uses_their_length_and_comes_within_30_percent() {
    // The stop string ends a reply long before its limit, as a reasoning model's end token does.
    let fixture = Fixture::new().await;
    let spec = |items: usize, seed: u64| {
        let mut spec = fixture.spec(&format!(
            "items = {items}\nseed = {seed}\ngeneration.temperature = 3\ngeneration.stop = ['z', 'q', 'j']"
        ));
        spec.experiment.generation.max_tokens = Some(700);
        spec
    };
    let run = async |spec| fixture.services.worker.run_here(&spec, &|_| (), &watch::channel(false).1).await.unwrap();
    let estimated = async || fixture.services.runs.estimate(&spec(60, 1)).await.unwrap().models.remove(0);
    assert_eq!(estimated().await.likely, None);
    let trial = run(spec(30, 0)).await;
    let (estimate, actual) = (estimated().await, run(spec(60, 1)).await.progress.work.tokens_computed as f64);
    let likely = estimate.likely.unwrap();
    assert_eq!((likely.run, likely.replies), (trial.id, 30));
    assert!((0.7..1.3).contains(&(likely.tokens_computed as f64 / actual)), "{} for {actual}", likely.tokens_computed);
    assert!(estimate.tokens_computed as f64 > 2.0 * actual);
}

#[tokio::test]
async fn the_time_left_is_given_while_a_run_is_running_and_not_after() {
    let (fixture, figures) = (Fixture::new().await, std::sync::Mutex::new(Vec::new()));
    let spec =
        fixture.spec(&with("items = 60\ntrain_items = 20", &["kind = 'steering', heads = 2, alpha = [1, 2, 3]"]));
    let observe = |progress: &domain::results::run::Progress| figures.lock().unwrap().extend(progress.seconds_left);
    let run = fixture.services.worker.run_here(&spec, &observe, &watch::channel(false).1).await.unwrap();
    let figures = figures.into_inner().unwrap();
    assert!(figures.first() > figures.last(), "{figures:?}");
    assert_eq!((run.status, run.progress.seconds_left), (RunStatus::Done, None));
}
