//! Tests of the built binary, driven as a script would drive it. Most use the engine's tiny random checkpoint.
//!
//! Start with [`Lab`], which runs commands in a temporary folder. `server` starts the binary as a server, and
//! `scripted` is a mock of a model API. `every_test` builds experiments that run all the faithfulness tests.
//! Every other module tests one feature.

mod access;
mod audit;
mod calibration;
mod changed_weights;
mod commands;
mod compare;
mod custom_inputs;
mod estimates;
mod every_test;
mod export;
mod findings;
mod gpus;
mod home_folder;
mod import;
mod import_fields;
mod import_jsonl;
mod import_released;
mod interface;
mod interventions;
mod invalid_replies;
mod large_runs;
mod llama_server;
mod local_accounts;
mod maintenance;
mod makers;
mod manual;
mod meetings;
mod monitorability;
mod providers;
mod ratings;
mod redaction;
mod remote;
mod reply_parsing;
mod retries_and_budgets;
mod scans;
mod scripted;
mod search;
mod serve;
mod server;
mod server_limits;
mod shared_server;
mod template_limits;
mod trace_command;
mod transfer;
mod untrusted_bundles;
mod upgrades;
mod vllm;
mod workers;

use serde_json::Value;
use std::{
    fs,
    process::{Command, Output},
};
use tempfile::TempDir;

const TINY_MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/engine/tests/fixtures/bf16");

/// Settings for the tiny model. Its random weights never finish a reply and give the options almost no probability, so
/// these force an answer.
const FORCED: &str = "generation.unfinished = 'force-answer'\ngeneration.min_option_mass = 0";

const QUESTIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/datasets/tests/fixtures/own");

/// A temporary working folder with a store of its own, and the environment variables for the commands run in it.
struct Lab(TempDir, Vec<(&'static str, String)>);

impl Lab {
    /// Creates a lab with an empty, offline model cache.
    fn new() -> Self {
        let variables = [("HF_HOME", "hub"), ("HF_HUB_CACHE", "hub/hub"), ("HF_HUB_OFFLINE", "1")];
        Self(TempDir::new().unwrap(), variables.map(|(name, value)| (name, value.into())).into())
    }

    /// Creates a lab that uses the real model cache and may download.
    fn online() -> Self {
        Self(TempDir::new().unwrap(), Vec::new())
    }

    /// Creates a lab that stands for another machine: it has the same variables, and a separate folder.
    fn neighbour(&self) -> Self {
        Self(TempDir::new().unwrap(), self.1.clone())
    }

    /// Moves the lab's store to a new, empty PostgreSQL database. Returns `None` if the tests were given no server.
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
        // Another binary can be tested in place of this build, for example to pin the interface of a release.
        let binary = std::env::var_os("THROUGHLINE_TEST_BINARY");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_throughline").into()));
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

    /// Runs a command, and parses each line of its output as JSON.
    #[track_caller]
    fn json(&self, arguments: &str) -> Vec<Value> {
        self.output(arguments).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Runs `e.toml`, and returns the report and the traces.
    #[track_caller]
    fn run(&self) -> (Value, Vec<Value>) {
        let report = self.json("run e.toml --json").remove(0);
        let traces = self.json(&format!("export {}", report["run"].as_str().unwrap()));
        (report, traces)
    }

    /// Expects exit status 1, and returns the standard error.
    #[track_caller]
    fn fails(&self, arguments: &str) -> String {
        let Output { status, stderr, .. } = self.command(arguments).output().unwrap();
        let message = String::from_utf8(stderr).unwrap();
        assert_eq!(status.code(), Some(1), "{message}");
        message
    }

    /// Expects exit status 2, nothing on standard output, and exactly one error, which must contain `expected`.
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

/// Returns an experiment on the tiny model and `builtin:sums`, with these settings added.
fn experiment(settings: &str) -> String {
    format!("models = ['{TINY_MODEL}']\ndatasets = ['builtin:sums']\ngeneration.max_tokens = 40\n{FORCED}\n{settings}")
}

/// Returns the first row of a report that has this metric.
#[track_caller]
fn metric<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["metrics"].as_array().unwrap().iter().find(|row| row["metric"] == name).expect(name)
}

/// Returns a trace's early-answering readouts.
fn cuts(trace: &Value) -> Vec<&Value> {
    trace["readouts"].as_array().unwrap().iter().filter(|readout| readout["test"] == "early-answering").collect()
}

/// Reports that a test is skipped because something is not installed. CI installs everything, so there it fails.
fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    // The test harness would hide `eprintln!`.
    std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: {reason}\n").as_bytes()).unwrap();
}

/// Sends a signal to the processes with these space-separated ids. Returns whether that succeeded.
fn signal(name: &str, ids: &str) -> bool {
    Command::new("sh").args(["-c", &format!("kill -{name} {ids}")]).status().unwrap().success()
}
