//! The process that renders. It reads a line with a setup and a line with a request, and answers with one line.

use crate::{Fault, jinja, json_line};
use domain::words::size;
use minijinja::Environment;
use std::{
    collections::HashMap,
    io::{self, Write},
    process,
    sync::mpsc,
    thread,
};

pub(crate) const MOST_MEMORY: u64 = 512 << 20;

/// A template may write this many bytes, and four more for each byte of its source and its values. The parent has to
/// hold the text and split it into tokens.
const SPARE_OUTPUT: usize = 256 << 10;

const MOST_COMPILED: usize = 16;

/// Answers requests until standard input closes.
pub fn serve() -> io::Result<()> {
    limit_memory();
    let (sender, lines) = mpsc::channel();
    // In a thread of its own, so that the process ends with its parent even while a template is running.
    thread::Builder::new().spawn(move || {
        let _closed = io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line));
        process::exit(0)
    })?;
    let mut compiled: HashMap<String, Environment> = HashMap::new();
    while let (Ok(setup), Ok(request)) = (lines.recv(), lines.recv()) {
        if !compiled.contains_key(&setup) {
            if compiled.len() >= MOST_COMPILED {
                compiled.clear();
            }
            compiled.insert(setup.clone(), jinja::environment(serde_json::from_str(&setup)?));
        }
        let longest = SPARE_OUTPUT + 4 * (setup.len() + request.len());
        let answer = match jinja::render(&compiled[&setup], &serde_json::from_str(&request)?) {
            Ok(text) if text.len() > longest => Err(Fault::Stopped(format!(
                "it writes {} of text, and the limit for this input is {}",
                size(text.len() as u64),
                size(longest as u64)
            ))),
            other => other,
        };
        io::stdout().write_all(json_line(&answer).as_bytes())?;
    }
    Ok(())
}

/// Linux enforces it. Elsewhere the time limit ends a template that keeps allocating.
fn limit_memory() {
    #[cfg(unix)]
    for (resource, most) in [(rustix::process::Resource::Data, MOST_MEMORY), (rustix::process::Resource::Core, 0)] {
        let most = Some(rustix::process::getrlimit(resource).current.map_or(most, |current| current.min(most)));
        let _unsupported =
            rustix::process::setrlimit(resource, rustix::process::Rlimit { current: most, maximum: most });
    }
}
