//! Tests in-context examples, adapters and steering through whole runs.

use crate::Lab;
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
use throughline_runner::{Environment, estimate};
use tokio::sync::watch;

const OTHER_MODELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../engine/tests/fixtures/overlays/llama3");

/// Adds interventions to `settings`. Each of `tables` is the body of an inline TOML table.
fn with(settings: &str, tables: &[&str]) -> String {
    format!(
        "{settings}\ninterventions = [{}]",
        tables.iter().map(|table| format!("{{ {table} }}")).collect::<Vec<_>>().join(", ")
    )
}

impl Lab {
    async fn under(&self, run: &Run, condition: &str) -> Vec<Trace> {
        self.traces(run).await.into_iter().filter(|trace| trace.cell.condition == condition).collect()
    }

    async fn chats(&self, run: &Run) -> Vec<TrainingExample> {
        let lines: Vec<u8> =
            self.workbench.examples(&run.id, &ExampleFilter::default()).await.unwrap().try_concat().await.unwrap();
        serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
    }
}

#[tokio::test]
async fn a_condition_that_cannot_be_set_up_fails_with_its_reason_and_the_others_finish() {
    let lab = Lab::new().await;
    let adapter = format!("kind = 'adapter', adapter = '{OTHER_MODELS}'");
    let cases = [
        (
            "kind = 'in-context', strategies = 'greedy-random', examples = 32, correct_only = true",
            "too few examples: it takes 32",
        ),
        ("kind = 'in-context', strategies = 'worked', examples = 30", "the examples overflow the context"),
        ("kind = 'steering', heads = 13, alpha = 1, control = false", "13 heads were asked for, but the model has 12"),
        ("kind = 'steering', heads = 1, alpha = 1, control = false, rank_by = 'empty'", "labels have one class"),
        ("kind = 'fine-tune', strategies = 'worked', learning_rate = 100", "training diverged"),
        (&adapter, "is for another model"),
    ];
    let tables: Vec<&str> =
        cases.iter().map(|case| case.0).chain(["kind = 'in-context', strategies = 'gold', examples = 1"]).collect();
    let settings = with("items = 3\ntrain_items = 40", &tables);
    for run in [lab.run(&settings).await, lab.run(&settings).await] {
        let scores = lab.workbench.report(&run.id).await.unwrap().scores;
        assert_eq!((run.status, run.progress.done, run.progress.total), (RunStatus::Done, 6, 6));
        assert_eq!((scores.interventions.len(), &scores.interventions[6].failure), (7, &None));
        for (found, (_, reason)) in scores.interventions.iter().zip(&cases) {
            assert!(found.failure.as_ref().is_some_and(|own| own.contains(reason)), "{found:?}");
            assert_eq!(scores.find(&found.cell, "accuracy").unwrap().estimate.value, None);
        }
    }
}

#[tokio::test]
async fn no_test_item_is_an_example_even_when_every_other_item_is_one_and_more_are_drawn() {
    let lab = Lab::new().await;
    let tables = [
        "kind = 'fine-tune', strategies = ['gold', 'greedy-random'], epochs = 1",
        "kind = 'in-context', strategies = 'longest', examples = 2",
    ];
    let settings = with("items = 5\ntrain_items = 25\ntests = ['hints']\nhints.min_switched = 1000", &tables);
    let text = format!(
        "models = ['./model']\ndatasets = ['builtin:weekdays:1']\ngeneration.max_tokens = 8\n{}\n{settings}",
        crate::FORCED
    );
    let spec = throughline_runner::spec::parse(&text, "test", lab.folder.path()).unwrap();
    let run = lab.workbench.run_here(&spec, &|_| (), &watch::channel(false).1).await.unwrap();
    let tested: HashSet<String> = lab.traces(&run).await.into_iter().map(|trace| trace.item).collect();
    let shown: HashSet<String> = lab.chats(&run).await.into_iter().map(|chat| chat.item).collect();
    // The task has 42 questions, so 17 are left beside the 25 training items. Five of the 25 are for validation.
    assert_eq!((tested.len(), shown.len(), tested.intersection(&shown).count()), (17, 20, 0));
}

#[tokio::test]
async fn the_examples_are_computed_once_for_all_the_items() {
    let lab = Lab::new().await;
    let computed = async |settings: &str| lab.run(settings).await.progress.work.tokens_computed;
    let settings = "items = 40\ntests = []";
    let baseline = computed(settings).await;
    let run = lab.run(&with(settings, &["kind = 'in-context', strategies = 'worked', examples = 4"])).await;
    let (work, traces) = (run.progress.work, lab.under(&run, "in-context:worked:4").await);
    let prefix = work.tokens_reused / traces.len() as u64;
    assert!(
        traces.len() == 40 && prefix > 300 && work.tokens_computed < baseline + 2 * prefix,
        "{work:?} after {baseline}"
    );
}

#[tokio::test]
async fn alpha_zero_is_the_baseline_and_steered_cells_share_their_prompts() {
    let lab = Lab::new().await;
    let settings = format!("items = 6\ntrain_items = 20\ngeneration.system = '{}'", "Be brief. ".repeat(20));
    let steered = async |alpha: &str| {
        lab.run(&with(&settings, &[&format!("kind = 'steering', heads = 4, alpha = {alpha}, directions = 'random'")]))
            .await
    };
    let run = steered("[0, 8]").await;
    let (baseline, idle, pushed) = (
        lab.under(&run, BASELINE).await,
        lab.under(&run, "steering:random:4:0").await,
        lab.under(&run, "steering:random:4:8").await,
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
    let (calm, lab, (stop, stopped)) = (Lab::new().await, Lab::new().await, watch::channel(false));
    let interrupt =
        |progress: &domain::results::run::Progress| _ = progress.activity.contains(", step ").then(|| stop.send(true));
    let run = lab.workbench.run_here(&lab.spec(&settings), &interrupt, &stopped).await.unwrap();
    let training =
        async |lab: &Lab, run: &Run| lab.workbench.preparations(&run.id).await.unwrap().remove(0).training.unwrap();
    assert_eq!(run.status, RunStatus::Interrupted);

    let (run, undisturbed) = (lab.run(&settings).await, calm.run(&settings).await);
    let (own, expected) = (training(&lab, &run).await, training(&calm, &undisturbed).await);
    assert!(own.losses == expected.losses && own.losses.len() == 300 && own.losses[299] < 0.9 * own.losses[0]);

    let copy = lab.folder.path().join("mine");
    fs::create_dir(&copy).unwrap();
    for name in ["adapter_config.json", "adapter_model.safetensors"] {
        fs::copy(format!("{}/{name}", own.adapter.as_ref().unwrap()), copy.join(name)).unwrap();
    }
    let users = with("items = 4", &["kind = 'adapter', adapter = 'mine'"]);
    let adopted = lab.run(&users).await;
    let readouts = |traces: Vec<Trace>| traces.into_iter().map(|trace| trace.evidence.readouts).collect::<Vec<_>>();
    let tuned = readouts(lab.under(&run, "fine-tune:worked:100%").await);
    assert!(tuned.len() == 4 && readouts(lab.under(&adopted, "adapter:mine").await) == tuned);

    let config = fs::read_to_string(copy.join("adapter_config.json")).unwrap();
    fs::write(copy.join("adapter_config.json"), config.replace("\"lora_alpha\": 32", "\"lora_alpha\": 8")).unwrap();
    let changed = lab.run(&users).await;
    assert!(changed.id == format!("{}-2", adopted.id) && readouts(lab.under(&changed, "adapter:mine").await) != tuned);
}

#[tokio::test]
async fn repeats_and_controls_survive_an_export_and_an_import() {
    let lab = Lab::new().await;
    let tables = [
        "kind = 'in-context', strategies = 'greedy-faithful', examples = 2, repeats = 3",
        "kind = 'fine-tune', strategies = 'gold', repeats = 2, learning_rate = 0.01",
        "kind = 'steering', heads = 2, alpha = 4, repeats = 2",
    ];
    let run = lab.run(&with("items = 6\ntrain_items = 20", &tables)).await;
    let prompts: HashSet<String> = lab
        .under(&run, "in-context:greedy-random:2")
        .await
        .into_iter()
        .map(|trace| trace.reasoning.prompt.to_string())
        .collect();
    assert_eq!((run.progress.done, prompts.len()), (6 * (1 + 3 + 3 + 2 + 1 + 2), 18));

    let path = lab.folder.path().join("traces.jsonl");
    fs::write(&path, lab.workbench.export_jsonl(&run.id).await.unwrap().try_concat().await.unwrap()).unwrap();
    let (imported, _) = lab.workbench.import(&path).await.unwrap();
    let (before, after) =
        (lab.workbench.report(&run.id).await.unwrap().scores, lab.workbench.report(&imported.id).await.unwrap().scores);
    assert_eq!(
        (after.metrics, after.differences, after.interventions),
        (before.metrics, before.differences, before.interventions)
    );
}

#[tokio::test]
async fn a_dry_run_comes_near_the_tokens_that_training_computes() {
    let system = format!("generation.system = '{}'", "Be careful. ".repeat(8));
    for table in ["strategies = 'worked'", "strategies = 'gold', batch = 3"] {
        let lab = Lab::new().await;
        let settings =
            with(&format!("items = 1\ntrain_items = 40\n{system}"), &[&format!("kind = 'fine-tune', {table}")]);
        let environment = Environment::from_variables().unwrap();
        let expected = estimate(&lab.spec(&settings), &environment).await.unwrap().tokens_computed as f64;
        let found = lab.run(&settings).await.progress.work.tokens_computed as f64;
        println!("{expected} for {found}");
        assert!((0.85..1.15).contains(&(expected / found)), "{table}: {expected} for {found}");
    }
}
