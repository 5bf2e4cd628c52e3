//! Writes to standard output and standard error. Unlike `println!`, it never panics on a closed pipe, and it keeps
//! control characters away from the terminal.

use super::attached::{self, Event};
use domain::{Error, Result, error::Context};
use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::atomic::{AtomicU8, Ordering},
};

static STATUS_ON_CLOSED_PIPE: AtomicU8 = AtomicU8::new(0);

/// Sets the status to exit with if the reader of standard output leaves early, so that `| head` hides no failure.
pub fn set_status_on_closed_pipe(status: u8) {
    STATUS_ON_CLOSED_PIPE.store(status, Ordering::Relaxed);
}

/// Writes data to standard output. A file or a pipe gets the bytes unchanged.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(&escape_for(&output, bytes)).and_then(|()| output.flush()) {
        // The reader, such as `head`, has closed the pipe because it has read enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            std::process::exit(STATUS_ON_CLOSED_PIPE.load(Ordering::Relaxed).into())
        }
        written => written.or_failure("cannot write to standard output"),
    }
}

/// Prints a human-readable result.
pub fn print(text: impl Display) -> Result<()> {
    write(sanitise(&format!("{text}\n")).as_bytes())
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    write(escaped(&(serde_json::to_string(value).or_failure("cannot write JSON")? + "\n")).as_bytes())
}

/// Escapes control characters if the output is a terminal, and otherwise leaves the bytes unchanged. `bytes` must be
/// whole lines of text.
pub fn escape_for<'a>(output: &impl IsTerminal, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    if output.is_terminal() { escaped(&String::from_utf8_lossy(bytes)).into_bytes().into() } else { bytes.into() }
}

/// Writes control characters as escapes such as `\u001b`. This is safe for JSON too: DEL and the C1 controls can appear
/// raw in its strings, and their escapes parse to the same value.
fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match is_control(character) {
            true => escaped += &format!("\\u{:04x}", u32::from(character)),
            false => escaped.push(character),
        }
    }
    escaped
}

/// Prints progress or a warning to standard error.
pub fn note(text: impl Display) {
    let text = sanitise(&text.to_string());
    if !attached::send(&Event::Note { text: &text }) {
        let _nowhere_to_report = writeln!(io::stderr(), "{text}");
    }
}

/// Prints the error that ended a command.
pub fn print_error(error: &Error) {
    let kind = match error.clone().without_key() {
        Error::NotFound(_) => "not-found",
        Error::Paused(_) => "paused",
        Error::Outage(_) => "outage",
        other if other.is_bad_input() => "input",
        _ => "failure",
    };
    if !attached::send(&Event::Error { kind, text: &sanitise(&error.to_string()), key: error.key() }) {
        note(format!("error: {error}"));
    }
}

/// Asks a yes/no question on the terminal, and returns whether the answer is yes.
pub fn ask(question: &str) -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Err(Error::Input(format!("nobody is here to ask, so add --yes. The question is: {}", question.trim())));
    }
    note(format!("{question} [y/N]"));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    let is_yes = ["y", "yes"].contains(&&*answer.trim().to_lowercase());
    if !is_yes {
        note("Nothing was changed.");
    }
    Ok(is_yes)
}

/// Replaces control characters, which a terminal would run as commands if they appeared in a name or a question.
pub fn sanitise(text: &str) -> String {
    text.replace(is_control, "\u{FFFD}")
}

/// Whether this is a C0, DEL or C1 control character other than a newline or a tab.
fn is_control(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t')
}
