//! The owner's token on a server without sign-in.
//!
//! On such a server, the owner is the operating system account that started it. A caller proves to be that account
//! either by owning the connection's socket, or with this token, which only that account can read.

use domain::{Result, error::Context, seed::digest_of_bytes};
use std::io::Write;
use store::home::TOKEN_FILE;

/// The error that any other account gets.
pub const NOT_THE_OWNER: &str = "this server lets in only the account that started it. If that is you, take the token from \
    the file owner-token in its home folder, then open /enter/TOKEN or send `Authorization: Bearer TOKEN`. Otherwise \
    start a Throughline of your own with another --listen port, or ask its owner to restart it with --auth and invite you";

/// A secret that is valid until the server's process exits.
#[derive(Clone)]
pub struct OwnerToken {
    pub secret: String,
    /// The cookie's name. It includes the port, because browsers share cookies between all ports of a host.
    pub(crate) cookie: String,
}

impl OwnerToken {
    pub fn new(port: u16) -> Result<Self> {
        Ok(Self { secret: store::new_secret()?, cookie: format!("throughline_owner_{port}") })
    }

    /// Writes the token to a new file that only this account can read. It replaces any earlier server's file.
    pub fn save(&self, home: &std::path::Path) -> Result<()> {
        let doing = format!("cannot write {}", home.join(TOKEN_FILE).display());
        let mut temporary = tempfile::NamedTempFile::new_in(home).or_failure(&doing)?;
        temporary.write_all(self.secret.as_bytes()).or_failure(&doing)?;
        temporary.persist(home.join(TOKEN_FILE)).map(drop).or_failure(doing)
    }

    /// Compares hashes, so that the time taken reveals nothing about the secret.
    pub(crate) fn matches(&self, given: &str) -> bool {
        digest_of_bytes(given.trim().as_bytes()) == digest_of_bytes(self.secret.as_bytes())
    }
}
