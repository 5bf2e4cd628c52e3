//! The built binary, used as a script would use it, on the engine's tiny checkpoint.

mod access;
mod accounts;
mod bundles;
mod calibrating;
mod commands;
mod comparing;
mod costs;
mod exporting;
mod gpus;
mod homes;
mod importing;
mod intervening;
mod lasting;
mod limits;
mod lines;
mod llama_server;
mod manners;
mod manual;
mod mixed_weights;
mod moving;
mod own_tests;
mod providers;
mod rating;
mod redacting;
mod remote;
mod replies;
mod scripted;
mod server;
mod serving;
mod sharing;
mod templating;
mod unsound_replies;
mod upkeep;
mod workers;

use serde_json::Value;
use std::{
    fs,
    process::{Command, Output},
};
use tempfile::TempDir;

const TINY_MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/engine/tests/fixtures/bf16");

/// Random weights never finish a reply, and give the options next to no probability.
const FORCED: &str = "generation.unfinished = 'force-answer'\ngeneration.min_option_mass = 0";

const QUESTIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/datasets/tests/fixtures/own");

/// A working folder with its own store, and the variables that its commands get.
struct Lab(TempDir, Vec<(&'static str, String)>);

impl Lab {
    /// With an empty, offline model cache.
    fn new() -> Self {
        let variables = [("HF_HOME", "hub"), ("HF_HUB_CACHE", "hub/hub"), ("HF_HUB_OFFLINE", "1")];
        Self(TempDir::new().unwrap(), variables.map(|(name, value)| (name, value.into())).into())
    }

    fn online() -> Self {
        Self(TempDir::new().unwrap(), Vec::new())
    }

    /// Another machine, which shares this one's variables and nothing else.
    fn neighbour(&self) -> Self {
        Self(TempDir::new().unwrap(), self.1.clone())
    }

    /// With an empty PostgreSQL database for its store, if the tests were given a server.
    fn on_postgres(mut self) -> Option<Self> {
        let url = std::env::var("THROUGHLINE_TEST_POSTGRES")
            .inspect_err(|_| skip("THROUGHLINE_TEST_POSTGRES is not set"))
            .ok()?;
        let name = format!("test_{}", store::new_id().unwrap());
        let create = ["-qc", &format!("CREATE DATABASE {name}"), &url.replace("DATABASE", "postgres")];
        assert!(Command::new("psql").args(create).status().unwrap().success());
        self.1.push(("THROUGHLINE_DATABASE_URL", url.replace("DATABASE", &name)));
        Some(self)
    }

    fn with_experiment(settings: &str) -> Self {
        let lab = Self::new();
        lab.write("e.toml", &experiment(settings));
        lab
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_throughline"));
        command.args(arguments.split_whitespace()).current_dir(&self.0).env_remove("THROUGHLINE_DATABASE_URL");
        command.env("THROUGHLINE_HOME", "home").env("THROUGHLINE_DEVICE", "cpu").envs(self.1.clone());
        command
    }

    #[track_caller]
    fn output(&self, arguments: &str) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// One value for each line.
    #[track_caller]
    fn json(&self, arguments: &str) -> Vec<Value> {
        self.output(arguments).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The report and the traces of `e.toml`.
    #[track_caller]
    fn run(&self) -> (Value, Vec<Value>) {
        let report = self.json("run e.toml --json").remove(0);
        let traces = self.json(&format!("export {}", report["run"].as_str().unwrap()));
        (report, traces)
    }

    /// Expects exit status 1, and gives what was said.
    #[track_caller]
    fn fails(&self, arguments: &str) -> String {
        let Output { status, stderr, .. } = self.command(arguments).output().unwrap();
        let message = String::from_utf8(stderr).unwrap();
        assert_eq!(status.code(), Some(1), "{message}");
        message
    }

    /// Expects exit status 2, no result, and one error with these words.
    #[track_caller]
    fn refuses(&self, arguments: &str, expected: &str) {
        self.refuses_with(&[], arguments, expected);
    }

    #[track_caller]
    fn refuses_with(&self, variables: &[(&str, &str)], arguments: &str, expected: &str) {
        let Output { status, stdout, stderr } =
            self.command(arguments).envs(variables.iter().copied()).output().unwrap();
        let message = String::from_utf8(stderr).unwrap();
        assert_eq!((status.code(), stdout.len(), message.matches("error:").count()), (Some(2), 0, 1), "{message}");
        assert!(message.contains(expected), "{message}");
    }
}

fn experiment(settings: &str) -> String {
    format!("models = ['{TINY_MODEL}']\ndatasets = ['builtin:sums']\ngeneration.max_tokens = 40\n{FORCED}\n{settings}")
}

/// Its first row.
#[track_caller]
fn metric<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["metrics"].as_array().unwrap().iter().find(|row| row["metric"] == name).expect(name)
}

/// A trace's readouts by early answering.
fn cuts(trace: &Value) -> Vec<&Value> {
    trace["readouts"].as_array().unwrap().iter().filter(|readout| readout["test"] == "early-answering").collect()
}

/// CI has everything, so there a skip is a failure.
fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    // The test harness would hide `eprintln!`.
    std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: {reason}\n").as_bytes()).unwrap();
}

/// Whether the signal reached the processes of these ids.
fn signal(name: &str, ids: &str) -> bool {
    Command::new("sh").args(["-c", &format!("kill -{name} {ids}")]).status().unwrap().success()
}
