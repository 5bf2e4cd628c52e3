//! The commands and the HTTP server of the `throughline` binary.

#![recursion_limit = "256"]

mod commands;
mod exports;
mod figures;
pub mod http;
mod minutes;

use clap::Parser;
use domain::Error;
use std::{env, panic, process::ExitCode, thread};

/// The argument with which this program starts itself to render templates.
const RENDERER: &str = "render-templates";

/// Results go to standard output; progress, warnings and errors to standard error.
pub fn main() -> ExitCode {
    if env::args_os().nth(1).is_some_and(|argument| argument == RENDERER) {
        return templates::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    templates::isolate(RENDERER);
    let arguments = commands::Arguments::parse();
    arguments.prepare();
    hush_caught_panics();
    let ending = tokio::runtime::Runtime::new().map_err(|error| Error::Failure(format!("cannot start: {error}")));
    let ending = ending.and_then(|runtime| {
        let ending = runtime.block_on(arguments.execute());
        // After Ctrl-C a model may still be loading, and nothing needs it.
        runtime.shutdown_background();
        ending
    });
    let Err(error) = ending else { return ExitCode::SUCCESS };
    commands::note(format!("error: {error}"));
    ExitCode::from(if error.is_bad_input() { 2 } else { 1 })
}

/// A library's panic at a damaged file becomes a refusal, which Rust's own message would only obscure.
fn hush_caught_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if thread::current().name() != Some(datasets::own::READER) || env::var_os("RUST_BACKTRACE").is_some() {
            report(panic);
        }
    }));
}
