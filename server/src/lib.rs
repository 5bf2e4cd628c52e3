//! The `throughline` binary. `cli` has the commands, `http` has the server, and `render` has the exports that need the
//! dashboard's code. Start at [`main`].

#![recursion_limit = "256"]

pub mod assets;
mod cli;
mod fonts;
pub mod http;
mod render;

use clap::Parser;
use domain::Error;
use std::{env, panic, process::ExitCode, thread};

/// The argument that makes this program a template renderer. To render templates, the program starts itself as a child
/// process with this argument.
const RENDERER: &str = "render-templates";

/// Runs the command line. Results go to standard output, and progress, warnings and errors go to standard error.
pub fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|argument| argument == RENDERER) {
        return templates::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    templates::isolate(RENDERER);
    let mut words: Vec<_> = env::args_os().collect();
    if words.get(1).is_some_and(|word| word == cli::attached::ARGUMENT) {
        words.remove(1);
        cli::attached::attach();
    }
    let arguments = cli::Arguments::parse_from(words);
    arguments.prepare();
    hush_caught_panics();
    let result = tokio::runtime::Runtime::new().map_err(|error| Error::Failure(format!("cannot start: {error}")));
    let result = result.and_then(|runtime| {
        let result = runtime.block_on(arguments.execute());
        // After Ctrl-C a model may still be loading on another thread. Do not wait for it.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        cli::print_error(&error);
        ExitCode::from(if error.is_bad_input() { 2 } else { 1 })
    })
}

/// Hides panics on the thread that reads users' files. A library's panic at a damaged file is caught and reported as an
/// error, which Rust's panic message would only obscure.
fn hush_caught_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if thread::current().name() != Some(datasets::custom::READER_THREAD) || env::var_os("RUST_BACKTRACE").is_some()
        {
            report(panic);
        }
    }));
}
