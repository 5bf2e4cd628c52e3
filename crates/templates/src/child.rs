//! The child process that renders templates. For each rendering it reads two lines of JSON, a setup and a request, and
//! writes one line with the result.

use crate::{RenderError, jinja, json_line};
use domain::humanize::format_bytes;
use minijinja::Environment;
use std::{
    collections::HashMap,
    io::{self, Write},
    process,
    sync::mpsc,
    thread,
};

pub(crate) const MAX_MEMORY: u64 = 512 << 20;

/// A template may output this many bytes, plus four for each byte of its source and its values. The limit protects the
/// parent, which has to hold the text and tokenise it.
const BASE_OUTPUT_LIMIT: usize = 256 << 10;

/// How many sets of templates (`Setup`s) are kept in compiled form.
const MAX_COMPILED: usize = 16;

/// Answers requests until standard input closes.
pub fn serve() -> io::Result<()> {
    limit_memory();
    let (sender, lines) = mpsc::channel();
    // Input is read in a separate thread, so that this process exits with its parent even while a template is running.
    thread::Builder::new().spawn(move || {
        let _closed = io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line));
        process::exit(0)
    })?;
    let mut compiled: HashMap<String, Environment> = HashMap::new();
    while let (Ok(setup), Ok(request)) = (lines.recv(), lines.recv()) {
        if !compiled.contains_key(&setup) {
            if compiled.len() >= MAX_COMPILED {
                compiled.clear();
            }
            compiled.insert(setup.clone(), jinja::environment(serde_json::from_str(&setup)?));
        }
        let max_output = BASE_OUTPUT_LIMIT + 4 * (setup.len() + request.len());
        let answer = match jinja::render(&compiled[&setup], &serde_json::from_str(&request)?) {
            Ok(text) if text.len() > max_output => Err(RenderError::Stopped(format!(
                "it writes {} of text, and the limit for this input is {}",
                format_bytes(text.len() as u64),
                format_bytes(max_output as u64)
            ))),
            other => other,
        };
        io::stdout().write_all(json_line(&answer).as_bytes())?;
    }
    Ok(())
}

/// Limits this process's memory, and turns off core dumps. Only Linux enforces the memory limit. Elsewhere, the time
/// limit stops a template that keeps allocating.
fn limit_memory() {
    #[cfg(unix)]
    for (resource, limit) in [(rustix::process::Resource::Data, MAX_MEMORY), (rustix::process::Resource::Core, 0)] {
        let limit = Some(rustix::process::getrlimit(resource).current.map_or(limit, |current| current.min(limit)));
        let _unsupported =
            rustix::process::setrlimit(resource, rustix::process::Rlimit { current: limit, maximum: limit });
    }
}
