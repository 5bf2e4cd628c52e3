//! Standard output and standard error, without the panics of `println!`.

use domain::{Error, Result, error::Context};
use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, IsTerminal, Write},
};

/// Data, which a file or a pipe gets whole.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(&fit_for(&output, bytes)).and_then(|()| output.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => written.or_failure("cannot write to standard output"),
    }
}

/// A result for people to read.
pub fn print(text: impl Display) -> Result<()> {
    write(inert(&format!("{text}\n")).as_bytes())
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    write(escaped(&(serde_json::to_string(value).or_failure("cannot write JSON")? + "\n")).as_bytes())
}

/// Whole lines of text as they are, or for a terminal with their control characters spelt out.
pub fn fit_for<'a>(output: &impl IsTerminal, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    if output.is_terminal() { escaped(&String::from_utf8_lossy(bytes)).into_bytes().into() } else { bytes.into() }
}

/// With `\u001b` and the like for control characters. In JSON, which leaves DEL and C1 bare, that changes no value.
fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match is_command(character) {
            true => escaped += &format!("\\u{:04x}", u32::from(character)),
            false => escaped.push(character),
        }
    }
    escaped
}

/// Progress, a warning or an error.
pub fn note(text: impl Display) {
    let _nowhere_to_report = writeln!(io::stderr(), "{}", inert(&text.to_string()));
}

/// Whether the person at the terminal says yes.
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

/// Control characters in a name or a question would be commands to the terminal.
pub fn inert(text: &str) -> String {
    text.replace(is_command, "\u{FFFD}")
}

/// C0, DEL and C1, but for a new line and a tab.
fn is_command(character: char) -> bool {
    character.is_control() && !matches!(character, '\n' | '\t')
}
