//! The wording that every refusal of an import shares.

use domain::Error;
use std::fmt::Display;

/// The error that refuses a whole import. `location` is the file, and the row if there is one.
pub fn import_error(location: impl Display, problem: impl Display) -> Error {
    Error::Input(format!("{location}: {problem}. Nothing was imported"))
}
