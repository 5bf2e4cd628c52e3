//! Runs a command for a parent program, such as the Python package: `throughline attached COMMAND`.
//!
//! Standard input is a pipe from the parent. The pipe closes no matter how the parent exits, and the command then stops
//! as it does on Ctrl-C. Standard error carries one [`Event`] on each line, as JSON, in place of text for people.

use serde::Serialize;
use std::{
    io::{self, Write},
    process,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

/// The argument that comes before the command.
pub const ARGUMENT: &str = "attached";

/// How long a command may take to release its jobs after its parent has exited.
pub const GRACE: Duration = Duration::from_secs(5);

static IS_ATTACHED: AtomicBool = AtomicBool::new(false);

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event<'a> {
    Note {
        text: &'a str,
    },
    /// `share` runs from 0 to 1.
    Progress {
        share: f64,
        text: &'a str,
    },
    /// The run that the command worked on, whether or not it finished.
    Run {
        id: &'a str,
    },
    /// A server is ready. `token` identifies its owner, whose browser needs it only if `needs_token` is set.
    Serving {
        url: &'a str,
        token: &'a str,
        needs_token: bool,
    },
    /// The command has failed. `key` is the setting at fault, if there is one.
    Error {
        kind: &'a str,
        text: &'a str,
        key: Option<&'a str>,
    },
}

/// Ties this process to its parent. Call it once, before the command starts.
pub fn attach() {
    IS_ATTACHED.store(true, Ordering::Relaxed);
    when_parent_exits(|| {
        #[cfg(unix)]
        let _exits_anyway = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TERM);
    });
}

pub fn is_attached() -> bool {
    IS_ATTACHED.load(Ordering::Relaxed)
}

/// Sends an event to the parent, if there is one. Returns whether there is.
pub fn send(event: &Event) -> bool {
    if is_attached() {
        let _parent_is_gone = writeln!(io::stderr().lock(), "{}", serde_json::json!(event));
    }
    is_attached()
}

/// Calls `stop` when standard input closes, and ends the process if it is still running after [`GRACE`].
pub fn when_parent_exits(stop: impl FnOnce() + Send + 'static) {
    thread::spawn(move || {
        let _closed = io::copy(&mut io::stdin(), &mut io::sink());
        stop();
        thread::sleep(GRACE);
        process::exit(1);
    });
}
