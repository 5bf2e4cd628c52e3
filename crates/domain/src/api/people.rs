//! Users of a shared server: their roles, and the credentials that they sign in with.

use crate::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a user may do. Each role includes the permissions of the roles before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UserRole {
    #[default]
    Viewer,
    Editor,
    Owner,
}

impl UserRole {
    pub const ALL: [Self; 3] = [Self::Viewer, Self::Editor, Self::Owner];

    pub const EXPLANATION: &str = "Viewers read everything, and comment. Editors also start runs, label, pin, present, \
        record decisions and share. Owners also manage people.";

    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Editor => "editor",
            Self::Owner => "owner",
        }
    }
}

/// A user of a shared server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Person {
    pub id: String,
    pub name: String,
    pub role: UserRole,
    /// Whether the user has signed in at least once.
    pub has_joined: bool,
}

/// The run or review that a share link opens, or that a comment is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ShareTarget {
    Run(String),
    Review(String),
}

impl ShareTarget {
    /// The path of the target's page. Its API routes have the same path, prefixed with `/api`.
    pub fn path(&self) -> String {
        match self {
            Self::Run(id) => format!("/runs/{id}"),
            Self::Review(id) => format!("/reviews/{id}"),
        }
    }
}

/// What a credential is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CredentialKind {
    /// A link that signs a user in, and works only once.
    Invitation,
    /// Keeps a browser signed in.
    Session,
    /// An API token, for scripts.
    Token,
    /// A share link, which opens one run or review.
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

/// The stored description of a credential. The secret itself is shown once and never stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    pub id: String,
    pub kind: CredentialKind,
    /// The credential's owner. For a share link, the user who created it.
    pub person: Person,
    pub label: String,
    /// The highest role that the credential grants, even if its owner has a higher one.
    pub role: UserRole,
    /// For a share link, the run or review that it opens.
    pub subject: Option<ShareTarget>,
    /// For a share link, the path and query of the page that it opens first.
    pub address: Option<String>,
    pub created: String,
    pub expires: Option<String>,
}

/// A new credential with its secret. This is the only time that the secret is shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IssuedCredential {
    #[serde(flatten)]
    pub credential: Credential,
    pub secret: String,
    /// The path that a browser opens to use the credential, relative to the server's address.
    pub path: Option<String>,
}

/// A request to create an API token or a share link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CredentialRequest {
    pub label: String,
    /// The number of days until the credential expires. If unset, it lasts until it is revoked.
    pub days: Option<f64>,
    /// For a token, the role that it grants: `viewer` or `editor`.
    pub role: UserRole,
    /// For a share link, the path and query of the page to open first.
    pub address: Option<String>,
}

/// A request to invite a new user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invitee {
    pub name: String,
    pub role: UserRole,
}

/// A request to change a user's role.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RoleChange {
    pub role: UserRole,
}

/// A request to sign in with a credential's secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub secret: String,
    /// Replaces the name that the user was invited under.
    #[serde(default)]
    pub name: Option<String>,
}

/// Who is making a request, and what they have access to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CurrentUser {
    /// The signed-in user, if any. `role` is limited to what their credential grants.
    pub person: Option<Person>,
    /// Whether this server requires sign-in.
    pub is_shared: bool,
    /// The runs and reviews that the caller's share links open.
    pub linked: Vec<ShareTarget>,
    /// The id of the session or the token that the request came with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential: Option<String>,
}

impl CurrentUser {
    /// Whether the caller is signed in with at least this role.
    pub fn has_role(&self, minimum: UserRole) -> bool {
        self.person.as_ref().is_some_and(|person| person.role >= minimum)
    }
}

/// Validates and trims a name or a title. `what` names the field in the error message.
pub fn validate_line(what: &str, text: &str, max_chars: usize) -> Result<String> {
    match text.trim() {
        text if (1..=max_chars).contains(&text.chars().count()) && !text.contains(char::is_control) => Ok(text.into()),
        _ => Err(Error::Input(format!("give {what}, on one line of up to {max_chars} characters"))),
    }
}

/// Whether a link to `address` stays on this server. Browsers treat `//host` and `/\host` as links to another host.
pub fn is_local_address(address: &str) -> bool {
    let is_plain = address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    address.starts_with('/') && !address.starts_with("//") && is_plain && address.len() <= 4000
}
