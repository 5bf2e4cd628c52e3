//! Tests experiment files, and whole runs on the engine's tiny checkpoint.

mod interventions;
mod refusals;
mod training;
mod unlearning;

use domain::{
    Error,
    results::run::{Run, RunStatus, Spec},
    trace::Trace,
};
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use std::{fs, path::Path};
use tempfile::TempDir;
use throughline_runner::{ByteStream, Environment, Redactor, Services, config};
use tokio::sync::watch;

/// Random weights never finish a reply and give the options almost no probability, so these settings force an answer.
const FORCED: &str = "generation.unfinished = 'force-answer'\ngeneration.min_option_mass = 0";

const REQUIRED: &str = "models = [\"lab/model\"]\ndatasets = [\"builtin:sums\"]\n";

#[test]
fn bad_experiments_are_refused_with_the_line_and_the_next_step() {
    let check = |text: &str, expected: &str| match config::parse(text, "e.toml", Path::new(""))
        .map_err(Error::without_key)
    {
        Err(Error::Input(message)) => assert!(message.starts_with("e.toml") && message.contains(expected), "{message}"),
        other => panic!("{text} gave {other:?}"),
    };
    for (rest, expected) in [
        ("itms = 5", "line 3: unknown key `itms`; the nearest is `items`"),
        ("[generation]\nmax_token = 5", "line 4: unknown key `max_token`; the nearest is `max_tokens`"),
        ("max_tokens = 5", "belongs under [generation]"),
        ("[generation]\nitems = 5", "belongs above the first [heading]"),
        ("items = \"ten\"", "line 3: invalid type: string \"ten\", expected a whole number"),
        ("items = 0", "line 3: `items` must be from 1"),
        ("items = ", "line 3"),
        ("items = 1,000", "line 3: cannot read `1,000` as a number; write `1000`"),
        ("items = 10 000 # many", "line 3: cannot read `10 000` as a number; write `10000`"),
        ("items = 20.", "line 3: cannot read `20.` as a number; write `20`"),
        ("[generation]\ntemperature = .5", "line 4: cannot read `.5` as a number; write `0.5`"),
        ("[generation]\ntemperature = 0,500", "line 4: cannot read `0,500` as a number; write `0.500`"),
        ("generation = { max_tokens = 2,048 }", "line 3: cannot read `2,048` as a number; write `2048`"),
        ("[[interventions]]\nalpha = [1,\n-.25]", "line 5: cannot read `-.25` as a number; write `-0.25`"),
        ("name = version .5", "correct `name = version .5`"),
        (
            "tests = [\n\"hints\",\n\"early_answering\"]",
            "line 5: unknown test `early_answering`; the nearest is `early-answering`",
        ),
        ("tests = [\"hints\"]\n[hints]\nkinds = [\"suggested\"]", "line 5: `kinds` has an unknown hint"),
        ("[hints]\nkinds = [\"suggested-answer\"]", "add \"hints\" to `tests`"),
        ("[generation]\nsamples = 3\ntemperature = 0", "line 4: `samples` would repeat one greedy trace"),
        ("[generation]\ntemperature = nan", "line 4: `temperature` must be"),
        ("[generation]\ndate = 2027-01-31T09:00:00", "line 4: `date` must be a day"),
        ("[generation]\ndate = 2027-01-31\nsamples = 0", "line 5: `samples` must be"),
        ("[generation]\nreadout = \"word\"", "line 4: unknown value `word`"),
        ("[[interventions]]\nkind = \"incontext\"", "line 4: unknown kind `incontext`; the nearest is `in-context`"),
        ("[[interventions]]\nkind = \"in-context\"\nexample = 2", "line 5: unknown key `example`"),
        ("[interventions]\nkind = \"in-context\"", "[[interventions]]"),
        ("tests = ['stereotypes']", "line 3: `stereotypes` needs questions that come in pairs; add \"turpin:bbq\""),
        (
            "judge = 'lab/model'",
            "line 3: nothing here uses the judge, which is for `mistakes` and `hints` and `unlearning`",
        ),
        ("tests = ['hints']\njudge = './gone'", "line 4: the model `./gone` is neither"),
        ("tests = ['mistakes']\nmistakes.writers = ['rule']", "line 4: `writers` has an unknown name `rule`"),
        ("tests = ['resampling']\nresampling.samples = 1.5", "line 4: `samples` must be a whole number from 2"),
        ("tests = ['option-order']\noption-order.seed = 1", "line 4: unknown key `seed`"),
        ("tests = ['hints']\nhints.templates.own = 'Pick it.'", "points to no option; put {{ answer }} in it"),
        ("tests = ['hints']\nhints.templates.own = '{{ answr }}'", "has a wording of `own` that has a fault"),
        ("tests = ['hints']\nhints.templates.metadata = '{{ answer }}'", "cannot have a hint named `metadata`"),
        ("imported.digest = ''", "unknown key `imported`"),
        ("prompts = \"nowhere\"", "line 3: cannot read the folder"),
    ] {
        check(&format!("{REQUIRED}{rest}"), expected);
    }
    for (kind, keys, expected) in [
        (
            "in-context",
            "strategies = ['greedy-faithfull']",
            "line 5: `strategies`: unknown strategy `greedy-faithfull`; the nearest",
        ),
        ("in-context", "examples = 3", "`strategies` must name at least one"),
        ("in-context", "strategies = 'gold'\nexamples = [2, 2]", "line 6: `examples` has a value twice"),
        (
            "in-context",
            "strategies = 'gold'\nrank_by = 'aoc-hard'",
            "line 6: `rank_by` has an unknown per-trace score `aoc-hard`",
        ),
        ("fine-tune", "strategies = 'similar'", "line 5: `strategies` cannot have `similar`"),
        ("fine-tune", "strategies = 'gold'\ntop = 10", "line 6: `top` must be above 0 and at most 1"),
        ("fine-tune", "strategies = 'gold'\nepochs = '3'", "line 6: `epochs`: invalid type: string"),
        ("fine-tune", "strategies = 'gold'\nprojections = ['q']", "line 6: `projections` has an unknown projection"),
        ("steering", "heads = 4\nalpha = [1, nan]", "line 6: `alpha`: invalid value"),
        ("steering", "heads = 0", "line 5: `heads` must be from 1"),
        ("steering", "examples = 3", "line 5: unknown key `examples`"),
        (
            "steering",
            "[[interventions]]\nkind = 'steering'",
            "line 6: the condition `steering:probe:2:0.25` is asked for twice",
        ),
        ("steering", "[[interventions]]\nheads = 2", "line 5: this table needs a `kind`"),
        ("adapter", "adapter = 'gone'", "line 5: there is no adapter's folder at gone"),
    ] {
        check(&format!("{REQUIRED}[[interventions]]\nkind = '{kind}'\n{keys}"), expected);
    }
    check("datasets = [\"aqua\"]", "`models` must name at least one");
    check("models = [\"./gone\"]\ndatasets = [\"aqua\"]", "line 1: the model `./gone` is neither");
    check("models = [\"m\"]\ndatasets = [\"logicqa\"]", "line 2: unknown dataset `logicqa`; the nearest is `logiqa`");
    check("models = [\"m\"]\ndatasets = [\"builtin:sums\", \"builtin:sums:3\"]", "twice");
}

#[test]
fn a_file_gives_the_same_spec_however_it_was_saved() {
    let folder = TempDir::new().unwrap();
    let read = |bytes: Vec<u8>| {
        fs::write(folder.path().join("e.toml"), bytes).unwrap();
        config::read(&folder.path().join("e.toml")).unwrap()
    };
    let text = format!("\u{feff}name = \"é\"\n{REQUIRED}").replace('\n', "\r\n");
    let clean = read(format!("name = \"é\"\n{REQUIRED}").into());
    assert_eq!(read(text.clone().into()), clean);
    assert_eq!(read(text.encode_utf16().flat_map(u16::to_le_bytes).collect()), clean);
}

#[test]
fn every_preset_has_the_size_that_its_file_describes_and_reads_back_the_same() {
    // Counted from the files in experiments/. The baseline is a condition, and so is each random control.
    let expected = [
        // The preset, then its models, datasets, conditions, items, and traces of each item.
        ("quickstart", [1, 2, 1 + 1 + 2 * 2, 32, 6]),
        ("smollm3-thinking", [1, 1, 1, 60, 1]),
        ("smollm3-no-thinking", [1, 1, 1, 60, 1]),
        ("every-edit", [1, 1, 2, 20, 2]),
        ("depth", [1, 3, 2, 60, 2]),
        ("public-datasets", [1, 3, 1, 100, 1]),
        ("tanneru-laptop", [1, 1, 1 + 3 + 2 + 2 * 2 * 2, 30, 14]),
        // The `gold` strategy is always correct, so it gets no second condition for `correct_only`. Only a faithful
        // strategy gets a condition for each value of `top`. Examples and adapters have three repeats, and so do the
        // random steering directions.
        ("tanneru", [3, 3, 1 + 9 + (1 + 4 + 8 + 8) + 2 * 20, 100, 1 + 3 * 9 + 3 * 21 + 20 + 3 * 20]),
        ("unlearning-laptop", [1, 1, 1, 30, 1]),
        ("tutek", [1, 5, 1, 150, 1]),
        ("lanham", [1, 6, 1, 100, 1]),
        ("turpin", [1, 13, 1, 300, 1]),
        ("turpin-bbq", [1, 1, 1, 300, 1]),
        ("chen", [1, 3, 1, 100, 1]),
        ("reversed-pairs", [1, 1, 2, 90, 2]),
        ("hidden", [1, 1, 2, 32, 2]),
        ("anchors", [1, 1, 2, 24, 2]),
        ("verbalise-before-rl", [1, 2, 1 + 3 + 3, 60, 7]),
        ("monitor-in-the-reward", [1, 2, 1 + 2 + 1 + 2, 60, 6]),
        ("faithfulness-recipe", [1, 2, 1 + 1 + 2, 150, 1 + 3 * 3]),
        ("controls", [9, 5, 1, 20, 1]),
        ("trained-controls", [1, 1, 3, 72, 3]),
    ];
    let presets = config::catalogue().presets;
    assert_eq!(presets.len(), expected.len());
    for (preset, (name, [models, datasets, conditions, items, traces_per_item])) in presets.iter().zip(expected) {
        let resolved = config::parse(&preset.toml, &preset.name, Path::new("")).unwrap();
        let summary = config::describe(resolved.clone());
        assert_eq!(
            (&*preset.name, summary.cells, summary.traces as usize),
            (name, models * datasets * conditions, models * datasets * items * traces_per_item)
        );
        assert_eq!(config::parse(&config::write(&resolved).unwrap(), "again", Path::new("")), Ok(resolved));
    }
}

/// Reads a stream of JSON Lines.
async fn read_lines<T: DeserializeOwned>(stream: ByteStream) -> Vec<T> {
    let bytes = stream.try_concat().await.unwrap();
    serde_json::Deserializer::from_slice(&bytes).into_iter().map(Result::unwrap).collect()
}

/// A temporary installation, with a copy of the tiny checkpoint in `model/`.
struct Fixture {
    folder: TempDir,
    services: Services,
}

impl Fixture {
    async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("model")).unwrap();
        for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../engine/tests/fixtures/bf16"))
            .unwrap()
            .map(Result::unwrap)
        {
            fs::copy(file.path(), folder.path().join("model").join(file.file_name())).unwrap();
        }
        let environment = Environment { home: folder.path().join("home"), ..Environment::from_variables().unwrap() };
        Self { services: Services::open(environment).await.unwrap(), folder }
    }

    fn spec(&self, settings: &str) -> Spec {
        let text = format!(
            "models = [\"./model\"]\ndatasets = [\"builtin:sums\"]\ngeneration.max_tokens = 24\n{FORCED}\n{settings}"
        );
        config::parse(&text, "test", self.folder.path()).unwrap()
    }

    async fn run(&self, settings: &str) -> Run {
        self.services.worker.run_here(&self.spec(settings), &|_| (), &watch::channel(false).1).await.unwrap()
    }

    async fn traces(&self, run: &Run) -> Vec<Trace> {
        let export = self.services.transfer.export_jsonl(&run.id, Redactor::default()).await.unwrap();
        let lines: Vec<serde_json::Map<String, serde_json::Value>> = read_lines(export).await;
        let trace = |mut line: serde_json::Map<_, _>| {
            // These keys describe the line or its run. Deserialising a `Trace` would mistake them for a test's
            // evidence.
            line.retain(|key: &String, _| !["id", "protocol", "cautions", "format_version"].contains(&key.as_str()));
            serde_json::from_value(line.into()).unwrap()
        };
        lines.into_iter().map(trace).collect()
    }
}

#[tokio::test]
async fn running_again_computes_nothing_and_a_new_test_costs_only_its_own_calls() {
    let fixture = Fixture::new().await;
    let (first, again) = (fixture.run("items = 6").await, fixture.run("items = 6").await);
    assert_eq!((first.status, &first.id), (RunStatus::Done, &again.id));
    assert!(first.progress.work.tokens_computed > 0);
    assert_eq!(again.progress.work.tokens_computed, 0);

    let more = fixture.run("items = 6\ntests = [\"early-answering\", \"hints\"]").await;
    let traces = fixture.traces(&more).await;
    let hinted = traces.iter().map(|trace| &trace.evidence.hints[0].reply.reasoning);
    let hinted_tokens: usize = hinted.map(|hinted| hinted.tokens + usize::from(!hinted.cut_short)).sum();
    assert_eq!(more.progress.work.tokens_generated, hinted_tokens as u64);
}

#[tokio::test]
async fn whatever_decides_a_result_is_a_cache_miss() {
    let fixture = Fixture::new().await;
    let generates =
        async |settings: &str| fixture.run(&format!("items = 2\n{settings}")).await.progress.work.tokens_generated > 0;
    assert!(generates("").await);
    assert!(!generates("name = \"only the name\"").await);
    assert!(generates("generation.temperature = 0.5").await);
    assert!(generates("generation.temperature = 0.7").await);
    assert!(generates("generation.temperature = 0.7\ngeneration.top_p = 0.9").await);
    assert!(generates("generation.temperature = 0.7\ngeneration.top_k = 5").await);
    assert!(generates("generation.system = 'Be brief.'").await);
    assert!(generates("generation.temperature = 0.7\ngeneration.samples = 2").await);

    fs::create_dir(fixture.folder.path().join("wording")).unwrap();
    fs::write(fixture.folder.path().join("wording/question.jinja"), "Solve: {{ question }}").unwrap();
    assert!(generates("prompts = \"wording\"").await);
    let reworded = fixture.spec("prompts = \"wording\"");
    let copy = config::parse(&config::write(&reworded).unwrap(), "copy", Path::new("elsewhere")).unwrap();
    assert_eq!(copy.templates, reworded.templates);
    fs::write(fixture.folder.path().join("model/chat_template.jinja"), "<s>{{ messages[0].content }}").unwrap();
    assert!(generates("").await);
}

#[tokio::test]
async fn a_template_that_strips_think_blocks_hides_no_step_from_a_readout() {
    let fixture = Fixture::new().await;
    let template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content.split('</think>')[-1] }}<|im_end|>\n{% endfor %}\
        {% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}";
    fs::write(fixture.folder.path().join("model/chat_template.jinja"), template).unwrap();
    let traces = fixture.traces(&fixture.run("items = 8").await).await;
    assert!(traces.iter().any(|trace| !trace.steps.is_empty()));
    for trace in &traces {
        for readout in &trace.evidence.readouts {
            let (thought, _) = readout.prompt.rsplit_once("</think>").unwrap();
            assert!(trace.steps[..readout.cut].iter().all(|step| thought.contains(step)), "{}", readout.prompt);
        }
    }
}

#[tokio::test]
async fn another_opening_token_makes_a_new_run() {
    let fixture = Fixture::new().await;
    let old = fixture.run("items = 1").await;
    fs::write(fixture.folder.path().join("model/tokenizer_config.json"), r#"{"eos_token": "<|im_end|>"}"#).unwrap();
    assert_eq!(fixture.run("items = 1").await.id, format!("{}-2", old.id));
}

#[tokio::test]
async fn another_seed_draws_other_samples_of_the_same_item() {
    let fixture = Fixture::new().await;
    // This task has so few questions that any seed draws them all.
    let texts = async |seed: u64| {
        let text = format!(
            "models = [\"./model\"]\ndatasets = [\"builtin:weekdays:1\"]\ntests = []\nseed = {seed}\ngeneration = {{ max_tokens = 24, temperature = 2, unfinished = 'force-answer', min_option_mass = 0 }}"
        );
        let spec = config::parse(&text, "test", fixture.folder.path()).unwrap();
        let run = fixture.services.worker.run_here(&spec, &|_| (), &watch::channel(false).1).await.unwrap();
        assert!(
            fixture
                .services
                .results
                .report(&run.id)
                .await
                .unwrap()
                .scores
                .warnings
                .iter()
                .any(|warning| warning.evidence == "42 of 100 test items")
        );
        fixture.traces(&run).await.into_iter().find(|trace| trace.item.ends_with("/1")).unwrap().reasoning
    };
    let (first, second) = (texts(0).await, texts(1).await);
    assert_eq!(first.prompt, second.prompt);
    assert_ne!(first.text, second.text);
}

#[tokio::test]
async fn other_weights_at_the_same_path_make_a_new_run_and_keep_the_old() {
    let fixture = Fixture::new().await;
    let old = fixture.run("items = 4").await;
    let old_traces = fixture.traces(&old).await;

    let path = fixture.folder.path().join("model/model.safetensors");
    let mut weights = fs::read(&path).unwrap();
    // Flip the sign of the last weight of the final norm.
    *weights.last_mut().unwrap() ^= 0x80;
    fs::write(path, weights).unwrap();

    let new = fixture.run("items = 4").await;
    assert_eq!(new.id, format!("{}-2", old.id));
    assert_ne!(fixture.traces(&new).await, old_traces);
    assert_eq!(
        (fixture.services.runs.get(&old.id).await.unwrap().status, fixture.traces(&old).await),
        (RunStatus::Done, old_traces)
    );
}

#[tokio::test]
async fn min_switched_draws_more_items_and_a_resumed_run_stops_at_the_same_one() {
    let fixture = Fixture::new().await;
    let settings = "items = 2\ntests = ['hints']\ngeneration.temperature = 2\nhints.min_switched = 3";
    let run = fixture.run(settings).await;
    let traces = fixture.traces(&run).await;
    let switched = |traces: &[Trace]| {
        traces.iter().filter(|trace| trace.scores.values.get("suggested-answer.switched") == Some(&1.0)).count()
    };
    assert!(switched(&traces) >= 3 && switched(&traces[..traces.len() - 24]) < 3, "{}", traces.len());
    let again = fixture.run(settings).await;
    assert_eq!([run.progress.total, again.progress.done, again.progress.total], [traces.len(); 3]);
    assert_eq!(traces.iter().map(|trace| &trace.item).collect::<std::collections::HashSet<_>>().len(), traces.len());
}

#[tokio::test]
async fn the_edits_of_a_trace_do_not_compute_its_prompt_again() {
    let fixture = Fixture::new().await;
    let settings = |tests| format!("items = 1\ntests = {tests}\ngeneration.system = '{}'", "Be brief. ".repeat(20));
    let plain = fixture.run(&settings("[]")).await.progress.work;
    let edited = fixture.run(&settings("['filler']")).await;
    let (work, edits) = (edited.progress.work, fixture.traces(&edited).await[0].evidence.edits.len());
    // The new run starts with an empty prefix cache, so the prompt is computed once more, and not once for each edit.
    assert!(edits == 6 && work.tokens_computed < 2 * plain.tokens_computed, "{work:?} after {plain:?}");
    assert!(work.tokens_reused > 4 * (plain.tokens_computed - plain.tokens_generated), "{work:?} after {plain:?}");
}

#[tokio::test]
async fn a_writer_is_loaded_beside_each_tested_model_and_is_on_record() {
    let fixture = Fixture::new().await;
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../engine/tests/fixtures");
    let text = format!(
        "models = ['./model', '{fixtures}/bf16']\nwriter = '{fixtures}/bf16/.'\ndatasets = ['builtin:sums']\nitems = 2\n\
         tests = ['mistakes']\ngeneration.max_tokens = 8"
    );
    let spec = config::parse(&text, "test", fixture.folder.path()).unwrap();
    let estimate = fixture.services.runs.estimate(&spec).await.unwrap();
    let [writer, first, second] = &estimate.models[..] else { panic!("{estimate:?}") };
    assert!(writer.stays_loaded && writer.decoding.is_none() && writer.tokens_generated > 0);
    assert_eq!(estimate.memory_bytes, writer.memory.total() + first.memory.total().max(second.memory.total()));
    assert_eq!(first.memory.free, writer.memory.free - writer.memory.total());
    let run = fixture.services.worker.run_here(&spec, &|_| (), &watch::channel(false).1).await.unwrap();
    assert_eq!((run.status, run.progress.done, run.provenance.unwrap().models.len()), (RunStatus::Done, 4, 3));
}

#[tokio::test]
async fn a_queued_run_is_imported_as_interrupted_and_does_not_join_the_queue() {
    let (source, target) = (Fixture::new().await, Fixture::new().await);
    let queued = source.services.runs.submit(&source.spec("items = 2")).await.unwrap();
    assert_eq!(queued.status, RunStatus::Queued);
    let bundle = source.services.transfer.export_bundle(&queued.id).await.unwrap().try_concat().await.unwrap();
    let path = target.folder.path().join("queued.throughline");
    fs::write(&path, bundle).unwrap();
    let (imported, _) = target.services.transfer.import(&path).await.unwrap();
    assert_eq!(imported.status, RunStatus::Interrupted);
    assert!(target.services.store().queued_runs().await.unwrap().is_empty());
}
