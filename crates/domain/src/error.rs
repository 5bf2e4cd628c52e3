//! One error type, sorted by what the caller should do about it.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message says what was wrong, where, and what to do.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The user has to change something.
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    NotFound(String),
    /// The caller may not do this.
    #[error("{0}")]
    Forbidden(String),
    /// Somebody else has changed it since the caller saw it.
    #[error("{0}")]
    Conflict(String),
    /// Under some change to the model, its logits are not numbers.
    #[error("{0}")]
    Diverged(String),
    /// One request does not fit the model. Its item is excluded, and the run goes on.
    #[error("the text needs {tokens} tokens, but the model's context holds {limit}")]
    TooLong { tokens: usize, limit: usize },
    /// A model or its provider will not answer one readout. What needs it is excluded, and the run goes on.
    #[error("the model or its provider refused to give an answer")]
    Declined,
    /// The run cannot go on until somebody acts. Then it can be resumed.
    #[error("{0}")]
    Paused(String),
    /// The database does not answer. Nothing is wrong with what was asked.
    #[error("{0}")]
    Outage(String),
    #[error("{0}")]
    Failure(String),
}

impl Error {
    /// Whether it is mended by asking for something else.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Failure(_) | Self::Paused(_) | Self::Outage(_))
    }

    /// The same error, after the name of what it is about.
    pub fn about(self, what: impl Display) -> Self {
        match self {
            Self::Input(message) => Self::Input(format!("{what}: {message}")),
            Self::NotFound(message) => Self::NotFound(format!("{what}: {message}")),
            Self::Forbidden(message) => Self::Forbidden(format!("{what}: {message}")),
            Self::Paused(message) => Self::Paused(format!("{what}: {message}")),
            outage @ Self::Outage(_) => outage,
            other => Self::Failure(format!("{what}: {other}")),
        }
    }
}

/// Turns another library's error into ours, after a phrase that says what was being done.
pub trait Context<T> {
    fn or_input(self, doing: impl Display) -> Result<T>;
    fn or_failure(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn or_input(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Error::Input(format!("{doing}: {error}")))
    }

    fn or_failure(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Error::Failure(format!("{doing}: {error}")))
    }
}

/// Says that `name` is no known `kind` of thing, and offers the nearest one that is.
pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("unknown {kind} `{name}`; the nearest is `{nearest}` (valid: {})", known.join(", ")),
        None => format!("unknown {kind} `{name}`; remove it"),
    }
}

pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance takes a table of both lengths, and either text may be a user's.
    let start = |text: &str| text[..text.floor_char_boundary(200)].to_lowercase();
    let name = start(name);
    known.into_iter().min_by_key(|candidate| strsim::damerau_levenshtein(&name, &start(candidate)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_nearest_of_very_long_names_is_found_by_their_starts() {
        let [asked, other, near] =
            ["Answr", "question", "answer"].map(|start| format!("{start}{}", "é".repeat(1 << 20)));
        assert!(super::nearest(&asked, [&*other, &*near]) == Some(&*near));
    }
}
