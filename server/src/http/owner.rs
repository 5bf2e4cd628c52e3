//! With no sign-in, the owner is the account that started the server. A caller proves that by its socket, or by a secret
//! that only that account can read.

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

/// It lasts as long as the server's process.
#[derive(Clone)]
pub struct OwnerToken {
    pub secret: String,
    /// Browsers do not keep cookies apart by port, so each server has a name of its own.
    pub(super) cookie: String,
}

impl OwnerToken {
    pub fn new(port: u16) -> Result<Self> {
        Ok(Self { secret: store::new_secret()?, cookie: format!("throughline_owner_{port}") })
    }

    /// Into a new file that only this account can read, in place of an earlier server's.
    pub fn save(&self, home: &std::path::Path) -> Result<()> {
        let doing = format!("cannot write {}", home.join(TOKEN_FILE).display());
        let mut draft = tempfile::NamedTempFile::new_in(home).or_failure(&doing)?;
        draft.write_all(self.secret.as_bytes()).or_failure(&doing)?;
        draft.persist(home.join(TOKEN_FILE)).map(drop).or_failure(doing)
    }

    /// Hashes are compared, so that the time taken says nothing of the secret.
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
