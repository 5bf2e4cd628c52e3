//! Standard output and standard error, without the panics of `println!`.

use domain::{Error, Result, error::Context};
use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

pub fn write(bytes: &[u8]) -> Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(bytes).and_then(|()| output.flush()) {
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
    write(format!("{}\n", serde_json::to_string(value).or_failure("cannot write JSON")?).as_bytes())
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
    text.replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "\u{FFFD}")
}
