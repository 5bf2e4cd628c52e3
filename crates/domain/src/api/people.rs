//! Who may use a shared server, and the secrets that prove it.

use crate::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each may do all that the one before may.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UserRole {
    #[default]
    Viewer,
    Editor,
    Owner,
}

impl UserRole {
    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Editor => "editor",
            Self::Owner => "owner",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Person {
    pub id: String,
    pub name: String,
    pub role: UserRole,
    /// They have signed in at least once.
    pub has_joined: bool,
}

/// What a link opens, or a comment is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ShareTarget {
    Run(String),
    Review(String),
}

impl ShareTarget {
    /// Its page. Its routes lie under the same path, after `/api`.
    pub fn path(&self) -> String {
        match self {
            Self::Run(id) => format!("/runs/{id}"),
            Self::Review(id) => format!("/reviews/{id}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CredentialKind {
    /// Signs its person in, once.
    Invitation,
    Session,
    Token,
    Link,
}

impl CredentialKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Invitation => "invitation",
            Self::Session => "session",
            Self::Token => "token",
            Self::Link => "link",
        }
    }
}

/// All that is known of a secret. The secret itself is shown once, and never stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    pub id: String,
    pub kind: CredentialKind,
    /// Whose it is, or who made the link.
    pub person: Person,
    pub label: String,
    /// The most that it allows, whatever its person may do.
    pub role: UserRole,
    /// Of a link, as is the view that it opens on.
    pub subject: Option<ShareTarget>,
    pub address: Option<String>,
    pub created: String,
    pub expires: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IssuedCredential {
    #[serde(flatten)]
    pub credential: Credential,
    pub secret: String,
    /// Where a browser uses it, after the server's address.
    pub path: Option<String>,
}

/// Asks for a token or a share link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CredentialRequest {
    pub label: String,
    /// Until it expires. With none, it lasts until it is revoked.
    pub days: Option<f64>,
    /// Of a token: `viewer` or `editor`.
    pub role: UserRole,
    /// Of a link: the path and query of the view to open on.
    pub address: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invitee {
    pub name: String,
    pub role: UserRole,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RoleChange {
    pub role: UserRole,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub secret: String,
    /// In place of the name that they were invited under.
    #[serde(default)]
    pub name: Option<String>,
}

/// Who is looking.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CurrentUser {
    /// With the rights of the credential that they came with.
    pub person: Option<Person>,
    /// Whether this server has sign-in.
    pub is_shared: bool,
    /// What their share links open.
    pub linked: Vec<ShareTarget>,
}

impl CurrentUser {
    pub fn may(&self, least: UserRole) -> bool {
        self.person.as_ref().is_some_and(|person| person.role >= least)
    }
}

/// A name or a title, as it is stored. `what` is the field, for the complaint.
pub fn one_line(what: &str, text: &str, longest: usize) -> Result<String> {
    match text.trim() {
        text if (1..=longest).contains(&text.chars().count()) && !text.contains(char::is_control) => Ok(text.into()),
        _ => Err(Error::Input(format!("give {what}, on one line of up to {longest} characters"))),
    }
}

/// Whether a link to this stays on the server: a browser takes `//host` and `/\host` elsewhere.
pub fn is_local_address(address: &str) -> bool {
    let is_plain = address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    address.starts_with('/') && !address.starts_with("//") && is_plain && address.len() <= 4000
}
