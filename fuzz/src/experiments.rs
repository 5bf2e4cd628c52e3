//! Fuzzes the parser of experiment files. Nothing that a file names is fetched or called.

use crate::{Target, assert_input_error, files};
use runner::config;

pub const FILES: Target = Target {
    name: "experiments",
    check,
    shared_seeds: || files::under("experiments", ".toml"),
    words: "nan¦inf¦-0.0¦0x10¦1979-05-27¦\"quiz.csv\"¦\".\"¦\"lab/model\"¦\"control:guesser\"¦\
        \"builtin:sums:64\"¦\"AQuA\"¦\"hf:lab/quiz\"¦\"run:1\"¦\"hints\"¦\"mistakes\"¦\"unlearning\"¦\
        \"monitor\"¦\"steering\"¦\"fine-tune\"¦\"in-context\"¦\"own.x\"¦\"{{ answer }}\"¦\"{% for\"¦\
        { path = \"quiz.csv\", gold = \"\" }¦name¦label¦seed¦items¦judge¦writer¦embedder¦prompts¦samples¦\
        alpha¦\n[statistics]\n¦\n[generation]\n¦\n[hints.templates]\n¦\
        \n[[interventions]]\nkind = \"steering\"\n",
};

fn check(bytes: &[u8]) -> bool {
    files::with_temp_file("quiz.csv", b"", |file| {
        let folder = file.parent().unwrap();
        let first = match config::parse(&String::from_utf8_lossy(bytes), "test.toml", folder) {
            Ok(spec) => spec,
            Err(error) => {
                assert_input_error(&error, "test.toml");
                return false;
            }
        };
        let written = config::write(&first).unwrap();
        let second = config::parse(&written, "the copy", folder).unwrap_or_else(|error| panic!("{error}\n{written}"));
        assert_eq!(config::write(&second).unwrap(), written);
        // The written copy gives a model's folder as an absolute path, so the specs are equal only without folders.
        if first.folders.is_empty() {
            assert_eq!(second, first);
        }
        assert!(config::describe(first).traces > 0);
        true
    })
}
