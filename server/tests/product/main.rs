//! The built binary, used as a script would use it, on the engine's tiny checkpoint.

mod calibrating;
mod commands;
mod comparing;
mod costs;
mod importing;
mod intervening;
mod rating;
mod serving;

use serde_json::Value;
use std::{
    fs,
    process::{Command, Output},
};
use tempfile::TempDir;

const TINY_MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/engine/tests/fixtures/bf16");

/// A working folder with its own store and an empty, offline model cache.
struct Lab(TempDir);

impl Lab {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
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
        command.args(arguments.split_whitespace()).current_dir(&self.0).env_remove("HF_HUB_CACHE");
        command.envs([("THROUGHLINE_HOME", "home"), ("HF_HOME", "hub"), ("HF_HUB_OFFLINE", "1")]);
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
    format!("models = ['{TINY_MODEL}']\ndatasets = ['builtin:sums']\ngeneration.max_tokens = 40\n{settings}")
}
