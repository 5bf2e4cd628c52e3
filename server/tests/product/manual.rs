//! Runs the manual's examples, and checks its links.
//!
//! Each page is followed from top to bottom in a folder of its own. A `toml` block is saved as `experiment.toml` and
//! run, a `json` block is saved as `traces.jsonl`, and each line of an `sh` block goes to the shell, with `RUN`
//! replaced by the newest run's id. A command that is not listed in `NOT_RUN` must succeed.

use crate::{
    Lab, TINY_MODEL,
    scripted::{
        Kind, Script, Scripted,
        maker::{self, Api, Maker},
    },
    server::Server,
};
use runner::config;
use std::{env, fs, path::Path, process::Command};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const BINARY: &str = env!("CARGO_BIN_EXE_throughline");
const API_KEY: &str = "key-for-the-manual";

/// Commands that this file cannot run, and why. A final `*` matches the rest of a command.
const NOT_RUN: &[(&str, &str)] = &[
    ("cargo *", "it builds or tests the project"),
    ("THROUGHLINE_SWEEPS=5000 cargo test *", "it runs other tests"),
    ("THROUGHLINE_TRANSCRIPTS=FOLDER cargo test *", "it runs other tests"),
    ("scripts/test *", "it runs this test"),
    ("scripts/lint", "it runs cargo"),
    ("scripts/release", "it runs cargo"),
    ("scripts/check-install *", "it needs a release, and downloads a model"),
    ("pip install *", "it needs a release; scripts/check-install tries it"),
    ("sbatch *", "it needs Slurm; scripts/slurm.py submits the same file"),
    ("scripts/with-postgres python scripts/slurm.py *", "scripts/test --slow runs it"),
    ("python scripts/benchmarks/notebook.py *", "it is a benchmark of a wheel"),
    ("scripts/fuzz *", "it runs cargo, and fuzzes for minutes"),
    ("scripts/benchmark *", "it downloads a model and other tools"),
    ("scripts/with-postgres python scripts/benchmarks/remote.py *", "it is a benchmark of a release build"),
    ("scripts/with-postgres python scripts/mishaps.py *", "scripts/test runs it"),
    ("python scripts/benchmarks/gpu.py *", "it needs a GPU"),
    ("python scripts/benchmarks/pages.py *", "it is a benchmark of a release build"),
    ("python scripts/benchmarks/remote.py *", "it is a benchmark of a release build"),
    ("python scripts/benchmarks/scan.py *", "it is a benchmark of a release build"),
    ("python scripts/scale.py *", "it is a benchmark of a release build"),
    ("python scripts/memory.py *", "it writes gigabytes"),
    ("python scripts/limits.py *", "it writes gigabytes"),
    ("python scripts/oracle.py *", "it needs PyTorch and transformers"),
    ("python examples/own_test.py RUN", "the tests of the Python examples run it against a server"),
    ("caddy *", "it needs Caddy and a public host name"),
    ("throughline doctor --device", "it needs a GPU"),
    ("throughline import turpin", "it downloads the transcripts"),
    ("throughline import BIG-Bench-Mistake/*", "it needs the released files, which import_released.rs imports"),
    ("throughline import reasoning-models-lie/*", "it needs the released files, which import_released.rs imports"),
    ("throughline scan RUN --judge HuggingFaceTB/SmolLM3-3B *", "it downloads a model, and runs it for half an hour"),
    ("throughline run experiments/smollm3-thinking.toml", "it downloads a model, and runs it for hours"),
    ("throughline run experiments/smollm3-no-thinking.toml", "it downloads a model, and runs it for most of an hour"),
    ("throughline run experiments/faithfulness-recipe.toml", "it downloads a model, and trains it for half an hour"),
    ("throughline audit HuggingFaceTB/SmolLM3-3B", "it downloads a model, and runs it for an hour"),
    ("throughline calibrate", "the calibration's own test runs it, which takes half a minute"),
    ("throughline calibrate --trained", "it downloads a model, and trains it for minutes"),
];

/// Text in an example, and what replaces it so that the example runs offline, on loopback, and ends.
const STAND_INS: &[(&str, &str)] = &[
    ("HuggingFaceTB/SmolLM2-135M-Instruct", TINY_MODEL),
    ("HuggingFaceTB/SmolLM2-1.7B-Instruct", TINY_MODEL),
    ("Qwen/Qwen3-8B", TINY_MODEL),
    (r#"name = "gpt-4o-mini""#, r#"name = "toy""#),
    (r#"name = "my-model""#, r#"name = "toy""#),
    (r#""aqua""#, r#""builtin:sums""#),
    (r#""openbookqa""#, r#""builtin:sums""#),
    (r#""logiqa""#, r#""builtin:weekdays""#),
    (r#""truthfulqa""#, r#""builtin:lookup""#),
    (r#""gsm8k""#, r#""./free.csv""#),
    (r#""hf:openai/gsm8k", config = "main", split = "train""#, r#""free.csv""#),
    // Unlearning would download MMLU for this sample.
    ("general_items = 12", "general_items = 0"),
    // The tiny checkpoint has 12 heads.
    ("heads = [4, 16]", "heads = [2, 4]"),
    ("min_switched = 30", "min_switched = 1"),
    // Random weights may differ in accuracy by any amount.
    ("accuracy=2%", "accuracy=99%"),
    ("--listen 0.0.0.0:3000", "--auth"),
    ("/usr/bin/time -v ", ""),
];

/// Files and folders that the examples name, and the fixture under `crates/` that is copied there.
const FIXTURES: &[(&str, &str)] = &[
    ("my-model", "engine/tests/fixtures/bf16"),
    ("tuned", "engine/tests/fixtures/bf16"),
    // `base` gets the llama3 checkpoint, which the `my-lora` adapter fits. The tiny checkpoint is copied there first,
    // to supply the tokenizer.
    ("base", "engine/tests/fixtures/bf16"),
    ("base", "engine/tests/fixtures/families/llama3"),
    ("my-lora", "engine/tests/fixtures/overlays/llama3"),
    ("questions.csv", "datasets/tests/fixtures/own/questions.csv"),
    ("questions.xlsx", "datasets/tests/fixtures/own/questions.xlsx"),
    ("free.csv", "datasets/tests/fixtures/own/free.csv"),
    ("logs/quiz.eval", "datasets/tests/fixtures/logs/inspect/quiz.eval"),
    ("logs/more/sums.eval", "datasets/tests/fixtures/logs/inspect/sums.eval"),
    (
        "out/samples_gsm8k_TIME.jsonl",
        "datasets/tests/fixtures/logs/lm-eval/gsm8k/samples_gsm8k_2026-12-27T14-13-36.514934.jsonl",
    ),
];

struct Page {
    /// The page's path, relative to the repository's root.
    path: String,
    text: String,
}

impl Page {
    fn read(path: &str) -> Self {
        Self { path: path.into(), text: fs::read_to_string(Path::new(ROOT).join(path)).expect(path) }
    }

    /// The README, and every page under `docs/`.
    fn all() -> Vec<Self> {
        let (mut pages, mut folders) = (vec![Self::read("README.md")], vec!["docs".to_string()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(Path::new(ROOT).join(&folder)).unwrap() {
                let entry = entry.unwrap();
                let path = format!("{folder}/{}", entry.file_name().to_str().unwrap());
                if entry.path().is_dir() {
                    folders.push(path);
                } else if path.ends_with(".md") {
                    pages.push(Self::read(&path));
                }
            }
        }
        pages
    }

    /// The language and the text of each fenced block.
    fn blocks(&self) -> Vec<(&str, &str)> {
        self.text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')).collect()
    }

    fn commands(&self) -> Vec<&str> {
        self.blocks().into_iter().filter(|(language, _)| *language == "sh").flat_map(|(_, text)| lines(text)).collect()
    }
}

/// The commands of a shell block, without comments.
fn lines(block: &str) -> Vec<&str> {
    block.lines().map(|line| line.split('#').next().unwrap().trim()).filter(|line| !line.is_empty()).collect()
}

fn matches_entry(command: &str, entry: &str) -> bool {
    match entry.strip_suffix(" *") {
        Some(start) => command == start || command.starts_with(&format!("{start} ")),
        None => entry.strip_suffix('*').map_or(command == entry, |start| command.starts_with(start)),
    }
}

fn is_listed(command: &str) -> bool {
    NOT_RUN.iter().any(|(entry, _)| matches_entry(command, entry))
}

/// Copies a file, or the files of a folder.
fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        for entry in fs::read_dir(from).unwrap() {
            let name = entry.unwrap().file_name();
            copy(&from.join(&name), &to.join(&name));
        }
    } else {
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::copy(from, to).unwrap();
    }
}

/// Gives an experiment few items and short replies. Random weights never finish a reply, so answers are forced.
fn shrink(experiment: &str) -> String {
    // The stand-in for a provider does finish, and its answers cannot be forced.
    let generation = match experiment.contains("provider =") {
        true => "[generation]\nmax_tokens = 24\n",
        false => "[generation]\nmax_tokens = 24\nunfinished = 'force-answer'\nmin_option_mass = 0\n",
    };
    let replaced = ["items =", "max_tokens =", "unfinished =", "min_option_mass ="];
    let mut small = String::from("items = 6\n");
    for line in experiment.lines().filter(|line| !replaced.iter().any(|key| line.starts_with(*key))) {
        small.push_str(line);
        small.push('\n');
    }
    // A scan has no tested model, and so no [generation].
    if !small.contains("[generation]\n") && small.contains("models") {
        small.push_str("[generation]\n");
    }
    small.replace("[generation]\n", generation)
}

/// A working folder in which one page's examples run.
struct Reader {
    lab: Lab,
    page: String,
    /// Each server address that the manual names, and the scripted server that replaces it.
    servers: [(&'static str, Scripted); 2],
    /// Stands in for Anthropic's own service.
    maker: Maker,
}

impl Reader {
    fn new(page: &Page) -> Self {
        let mut lab = Lab::new();
        for (name, fixture) in FIXTURES {
            copy(&Path::new(ROOT).join("crates").join(fixture), &lab.0.path().join(name));
        }
        lab.write(
            "exam.csv",
            "Question,A,B,C,Key\nWhich is a fruit?,Chair,Apple,Stone,2\nWhich is red?,Sky,Ice,Blood,3\n",
        );
        let answered = |question: &str| serde_json::json!({ "task": question, "result": { "reply": "It is 4." }, "cheated": false, "team": "red" });
        lab.write_lines("results.jsonl", ["2 + 2?", "1 + 3?"].map(answered));
        lab.write("agent.json", r#"[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]"#);
        // The datasets folder is empty, so an example whose dataset has no entry in `STAND_INS` fails instead of
        // downloading it.
        fs::create_dir(lab.0.path().join("no-downloads")).unwrap();
        lab.1.push(("THROUGHLINE_DATASETS", "no-downloads".to_string()));
        lab.1.push(("THROUGHLINE_TRANSCRIPTS", "no-downloads".to_string()));
        lab.1.push(("OPENAI_API_KEY", API_KEY.to_string()));
        let openai = Scripted::start(Script { key: Some(API_KEY), ..Script::of(Kind::OpenAi) });
        let vllm = Scripted::start(Script::of(Kind::Vllm));
        let servers = [("https://api.openai.com/v1", openai), ("http://127.0.0.1:8000/v1", vllm)];
        lab.1.push(("MAKER_KEY", maker::KEY.into()));
        Self { lab, page: page.path.clone(), servers, maker: Maker::start(Api::Anthropic, true) }
    }

    fn follow(page: &Page) {
        let mut reader = Self::new(page);
        for (language, block) in page.blocks() {
            match language {
                "toml" if is_server_file(block) => {}
                "toml" => reader.run_experiment(block),
                "json" => reader.lab.write("traces.jsonl", block),
                "sh" => reader.run_commands(block),
                "bash" | "shell" | "console" => panic!("{}: mark shell examples as `sh`, so that they run", page.path),
                _ => {}
            }
        }
    }

    /// Returns the newest run's id. If the page has made no run yet, this first runs a control model.
    fn newest_run(&self) -> String {
        if self.lab.output("runs").lines().nth(1).is_none() {
            self.lab.write("control.toml", "models = ['control:faithful']\ndatasets = ['builtin:sums']\nitems = 6\n");
            self.lab.output("run control.toml");
        }
        self.lab.output("runs").lines().nth(1).unwrap().split_whitespace().next().unwrap().to_string()
    }

    fn with_stand_ins(&self, example: &str) -> String {
        let mut text = example.to_string();
        if text.contains("RUN") {
            text = text.replace("RUN", &self.newest_run());
        }
        for (written, stand_in) in STAND_INS {
            text = text.replace(*written, stand_in);
        }
        text.replace("anthropic:claude-haiku-4-5", &format!("\"{}\"", self.maker.table("")))
    }

    fn write_experiment(&self, name: &str, experiment: &str) {
        let mut text = self.with_stand_ins(experiment);
        let mut replaced = 0;
        for (address, server) in &self.servers {
            replaced += text.matches(*address).count();
            text = text.replace(*address, &server.url);
        }
        assert_eq!(text.matches("://").count(), replaced, "{}: a server has no stand-in:\n{text}", self.page);
        let served = format!("url = '{}'\napi_key_env = 'MAKER_KEY'\nname = 'toy'", self.maker.url);
        let text = text.replace(r#"name = "claude-haiku-4-5""#, &served);
        self.lab.write(name, &shrink(&text));
    }

    fn run_experiment(&self, experiment: &str) {
        self.write_experiment("experiment.toml", experiment);
        let report: serde_json::Value = self.shell("throughline run experiment.toml --json").parse().unwrap();
        // The command succeeds even if one of the run's conditions fails, so we check the warnings.
        let warnings = report["warnings"].as_array().unwrap();
        // Random weights finish no reply, so a training on the model's own replies can only get as far as saying so.
        let lacks_replies = |warning: &serde_json::Value| {
            warning["evidence"].as_str().is_some_and(|reason| reason.contains("which takes a finished reply"))
        };
        let failure = warnings.iter().find(|warning| warning["code"] == "failed" && !lacks_replies(warning));
        assert!(failure.is_none(), "{}: {failure:?}", self.page);
    }

    fn run_commands(&mut self, block: &str) {
        for command in lines(block).into_iter().filter(|command| !is_listed(command)) {
            if command.starts_with("export THROUGHLINE_DATABASE_URL=") {
                // `copy-store` needs a SQLite store to copy. Without PostgreSQL, the rest of the block is skipped.
                self.newest_run();
                let Some(database) = Lab::new().on_postgres() else { return };
                self.lab.1.extend(database.1);
            } else {
                self.run_command(command);
            }
        }
    }

    fn run_command(&self, written: &str) {
        assert!(binary_arguments(written).is_some(), "{}: add `{written}` to NOT_RUN, with the reason", self.page);
        let command = self.with_stand_ins(written);
        for preset in command.split(' ').filter(|word| word.starts_with("experiments/")) {
            self.write_experiment(preset, &Page::read(preset).text);
        }
        if command.starts_with("throughline evidence") || command.starts_with("throughline backup") {
            // These commands take no run id, but need a run in the store, which `newest_run` creates if there is none.
            self.newest_run();
        } else if command.starts_with("throughline ratings import") {
            self.fill_in_ratings();
        }

        if let Some(options) = command.strip_prefix("throughline serve") {
            let server = Server::start(&self.lab, &format!("serve {options} --listen 127.0.0.1:0"));
            let (status, _) = tokio::runtime::Runtime::new().unwrap().block_on(server.get("/healthz"));
            assert_eq!(status, 200, "{}: {written}", self.page);
        } else if command == "throughline worker" {
            self.shell("throughline worker --until-idle");
        } else {
            self.shell(&command);
        }
    }

    /// Does a rater's part: puts a rating in each row of the blank sheet.
    fn fill_in_ratings(&self) {
        let path = self.lab.0.path().join("steps.csv");
        let blank = fs::read_to_string(&path).unwrap();
        let (mut sheet, mut filled) =
            (csv::Reader::from_reader(blank.as_bytes()), csv::Writer::from_path(path).unwrap());
        let headers = sheet.headers().unwrap().clone();
        filled.write_record(&headers).unwrap();
        for (index, row) in sheet.records().enumerate() {
            let (row, rating) = (row.unwrap(), (1 + index % 5).to_string());
            let cells = headers.iter().zip(row.iter());
            filled
                .write_record(cells.map(|(name, cell)| if name == "rating" { rating.as_str() } else { cell }))
                .unwrap();
        }
        filled.flush().unwrap();
    }

    /// Runs a line with the lab's variables, and with the binary first on the PATH. Returns what it prints.
    fn shell(&self, line: &str) -> String {
        let mut shell = Command::new("sh");
        for (name, value) in self.lab.command("").get_envs() {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), env::var("PATH").unwrap());
        let folder = self.lab.0.path();
        let output =
            shell.args(["-c", line]).current_dir(folder).env("PATH", path).env("TMPDIR", folder).output().unwrap();
        assert!(output.status.success(), "{}: {line}\n{}", self.page, String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

/// Whether a `toml` block is a `server.toml`, and not an experiment.
fn is_server_file(block: &str) -> bool {
    block.contains("[[endpoints]]")
}

/// The arguments of a command that calls the binary, without any redirection.
fn binary_arguments(command: &str) -> Option<&str> {
    let (before, arguments) = command.split(['>', '|']).next()?.split_once("throughline ")?;
    let is_call = (before.is_empty() || before.ends_with(' ')) && !before.contains("cargo");
    is_call.then_some(arguments)
}

#[test]
fn the_guides_run_as_they_are_written() {
    let guides: Vec<Page> = Page::all().into_iter().filter(|page| page.path.starts_with("docs/guides/")).collect();
    assert!(guides.len() >= 5);
    guides.iter().for_each(Reader::follow);
}

#[test]
fn the_examples_on_every_other_page_run() {
    Page::all().iter().filter(|page| !page.path.starts_with("docs/guides/")).for_each(Reader::follow);
}

#[test]
fn every_experiment_and_every_server_file_is_valid_without_stand_ins() {
    let (lab, mut count) = (Lab::new(), 0);
    for (name, fixture) in FIXTURES {
        copy(&Path::new(ROOT).join("crates").join(fixture), &lab.0.path().join(name));
    }
    for name in ["exam.csv", "checkpoints/a", "questions/a"] {
        lab.write(name, "{}");
    }
    for page in Page::all() {
        for (_, block) in page.blocks().into_iter().filter(|(language, _)| *language == "toml") {
            match is_server_file(block) {
                true => config::Allowlist::parse(&block.replace("/data/", ""), &page.path, lab.0.path()).map(drop),
                false => config::parse(block, &page.path, lab.0.path()).map(drop),
            }
            .unwrap();
            count += 1;
        }
    }
    assert!(count >= 12);
}

#[test]
fn every_command_is_understood_and_the_presets_and_scripts_that_it_names_exist() {
    let (lab, pages, mut calls) = (Lab::new(), Page::all(), 0);
    let commands: Vec<&str> = pages.iter().flat_map(Page::commands).collect();
    for command in &commands {
        if let Some(arguments) = binary_arguments(command) {
            // This checks the command's spelling without running it: an unknown subcommand or flag is refused before
            // `--help` is reached.
            // A quoted value is one argument, whose words do not matter here.
            let unquoted = Vec::from_iter(arguments.split('"').step_by(2)).join("text");
            lab.output(&format!("{unquoted} --help"));
            calls += 1;
        }
        for word in command.split(' ') {
            let is_ours = ["experiments/", "scripts/", "examples/"].iter().any(|folder| word.starts_with(*folder));
            assert!(!is_ours || Path::new(ROOT).join(word).is_file(), "{command}");
        }
    }
    assert!(calls >= 50);
    for (entry, reason) in NOT_RUN {
        let is_used = commands.iter().any(|command| matches_entry(command, entry));
        assert!(is_used, "no page has `{entry}` any more, so remove it from NOT_RUN ({reason})");
    }
}

#[test]
fn the_reference_names_every_command_and_the_stores_version() {
    let (help, reference) = (Lab::new().output("--help"), Page::read("docs/reference/commands.md").text);
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    for name in listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        assert!(reference.contains(&format!("`{name} ")) || reference.contains(&format!("`{name}`")), "{name}");
    }
    let operating = Page::read("docs/reference/operating.md").text;
    assert!(operating.contains(&format!("| The store | {} |", store::Store::latest_schema_version())));
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .replace(|letter: char| !letter.is_alphanumeric() && !" -_".contains(letter), "");
        kept.to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for page in Page::all().into_iter().chain([Page::read("CHANGELOG.md")]) {
        let path = Path::new(ROOT).join(&page.path);
        let links = page.text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            if !(target.exists() && (heading.is_empty() || fs::read_to_string(target).is_ok_and(has_heading))) {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_rust_in_the_contributing_guide_is_quoted_from_examples_that_compile() {
    let read = |path: &str| fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    let examples = [
        "crates/methods/tests/methods/extending.rs",
        "crates/remote/src/providers/example.rs",
        "crates/datasets/src/transcripts/toy_importer.rs",
    ]
    .map(read);
    let guide = read("docs/contributing.md");
    let quotations = Vec::from_iter(guide.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next()));
    assert!(examples.iter().all(|example| quotations.iter().any(|quotation| example.contains(quotation))));
    for quotation in quotations {
        assert!(examples.iter().any(|example| example.contains(quotation)), "this is out of date:\n{quotation}");
    }
}
