//! The project's error type, and helpers that write error messages.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error, classified by what the caller should do about it. Each message says what was wrong, where, and what to do.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The user's input is invalid.
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    NotFound(String),
    /// The caller does not have permission.
    #[error("{0}")]
    Forbidden(String),
    /// Someone else changed the resource after the caller read it.
    #[error("{0}")]
    Conflict(String),
    /// The model's logits are not finite numbers, for example under steering or an adapter.
    #[error("{0}")]
    Diverged(String),
    /// One request does not fit the model's context. The item is excluded, and the run continues.
    #[error("the text needs {tokens} tokens, but the model's context holds {limit}")]
    TooLong { tokens: usize, limit: usize },
    /// A model or its provider refused one readout. Scores that need the readout are excluded, and the run continues.
    #[error("the model or its provider refused to give an answer")]
    Declined,
    /// The run cannot continue until someone acts, for example by raising a budget. It can then be resumed.
    #[error("{0}")]
    Paused(String),
    /// The database is not responding. The request itself is valid.
    #[error("{0}")]
    Outage(String),
    /// Any other failure.
    #[error("{0}")]
    Failure(String),
    /// An error that one setting of an experiment caused. [`Error::at_key`] makes it.
    #[error("{error}")]
    Setting { key: String, error: Box<Error> },
}

impl Error {
    /// Names the setting at fault by its dotted path, such as `interventions.1.heads`, so that a form can show the
    /// error beside its field. The message stays the same. An error that already names a setting is left as it is, and
    /// so is one that is not about the user's input.
    pub fn at_key(self, key: impl Into<String>) -> Self {
        match self {
            Self::Input(_) | Self::NotFound(_) | Self::Forbidden(_) => {
                Self::Setting { key: key.into(), error: Box::new(self) }
            }
            other => other,
        }
    }

    /// The dotted path of the setting at fault, if the error is about one.
    pub fn key(&self) -> Option<&str> {
        if let Self::Setting { key, .. } = self { Some(key) } else { None }
    }

    /// Undoes [`Self::at_key`], for a caller that matches on the kind of error.
    pub fn without_key(self) -> Self {
        if let Self::Setting { error, .. } = self { *error } else { self }
    }

    /// Whether the caller can avoid the error by changing the request.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Failure(_) | Self::Paused(_) | Self::Outage(_))
    }

    /// Prefixes the message with the name of what failed. An `Outage` is left as it is. `Conflict`, `Diverged`,
    /// `TooLong` and `Declined` become a `Failure`.
    pub fn prefixed(self, what: impl Display) -> Self {
        match self {
            Self::Input(message) => Self::Input(format!("{what}: {message}")),
            Self::NotFound(message) => Self::NotFound(format!("{what}: {message}")),
            Self::Forbidden(message) => Self::Forbidden(format!("{what}: {message}")),
            Self::Paused(message) => Self::Paused(format!("{what}: {message}")),
            Self::Setting { key, error } => error.prefixed(what).at_key(key),
            outage @ Self::Outage(_) => outage,
            other => Self::Failure(format!("{what}: {other}")),
        }
    }
}

/// Converts another library's error into an [`Error`]. `doing` says what was being attempted, and starts the message.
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

/// The message for an unknown name, such as a misspelt key. It suggests the closest of the `known` names.
pub fn unknown_name<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match closest_name(name, known.iter().copied()) {
        Some(nearest) => format!("unknown {kind} `{name}`; the nearest is `{nearest}` (valid: {})", known.join(", ")),
        None => format!("unknown {kind} `{name}`; remove it"),
    }
}

/// The name in `known` that has the smallest edit distance to `name`, ignoring case.
pub fn closest_name<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance is quadratic in the lengths, and either name may come from a user, so only the first 200 bytes of
    // each are compared.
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
        assert!(super::closest_name(&asked, [&*other, &*near]) == Some(&*near));
    }
}
