//! The owner's token on a server without sign-in.
//!
//! There, the owner is the account that started the server. A caller proves that it is that account either by owning
//! the connection's socket, or with this token, which only that account can read.

use super::{
    access::Access,
    reply::{By, Id, Refusal},
    routes::{Route, view},
};
use axum::{
    Extension,
    extract::Path,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use domain::{Result, error::Context, seed::digest_of_bytes};
use std::io::Write;
use store::home::TOKEN_FILE;

pub const REFUSAL: &str = "this server lets in only the account that started it. If that is you, take the token from \
    the file owner-token in its home folder, then open /enter/TOKEN or send `Authorization: Bearer TOKEN`. Otherwise \
    start a Throughline of your own with another --listen port, or ask its owner to restart it with --auth and invite you";

/// A secret that is valid until the server's process exits.
#[derive(Clone)]
pub struct OwnerToken {
    pub secret: String,
    /// The cookie's name. It includes the port, because browsers share cookies between all ports of a host.
    pub(super) cookie: String,
}

impl OwnerToken {
    pub fn new(port: u16) -> Result<Self> {
        Ok(Self { secret: store::new_secret()?, cookie: format!("throughline_owner_{port}") })
    }

    /// Writes the token to a new file that only this account can read. It replaces any earlier server's file.
    pub fn save(&self, home: &std::path::Path) -> Result<()> {
        let doing = format!("cannot write {}", home.join(TOKEN_FILE).display());
        let mut draft = tempfile::NamedTempFile::new_in(home).or_failure(&doing)?;
        draft.write_all(self.secret.as_bytes()).or_failure(&doing)?;
        draft.persist(home.join(TOKEN_FILE)).map(drop).or_failure(doing)
    }

    /// Compares hashes, so that the time taken reveals nothing about the secret.
    pub(super) fn is(&self, given: &str) -> bool {
        digest_of_bytes(given.trim().as_bytes()) == digest_of_bytes(self.secret.as_bytes())
    }
}

pub fn routes() -> Vec<Route> {
    vec![view("GET /enter/{secret}", enter).open_to(Access::Anyone)]
}

async fn enter(Extension(caller): By, Path(secret): Id) -> Result<Response, Refusal> {
    match caller.gate.owner.as_ref().filter(|token| token.is(&secret)) {
        Some(token) => Ok((caller.cookie(&token.cookie, secret), Redirect::to("/")).into_response()),
        None => {
            caller.attempt()?;
            let advice = "each start of the server makes a new one, in the file owner-token in its home folder";
            Err(Refusal(StatusCode::NOT_FOUND, format!("this link's token is not this server's; {advice}")))
        }
    }
}
