//! Decides who may call a route. The decision uses only the caller and the URL, so a refusal does not reveal what
//! exists.

use crate::http::{
    auth::{caller::Caller, owner_token::NOT_THE_OWNER},
    response::ApiError,
};
use aide::OperationInput;
use axum::{
    Extension,
    extract::{FromRequestParts, RawPathParams, Request, State},
    http::{StatusCode, request::Parts},
    middleware::Next,
    response::Response,
};
use domain::api::people::{CredentialKind, ShareTarget, UserRole};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Anyone,
    /// A signed-in person, or the holder of any share link.
    AnyLink,
    /// A signed-in person, or the holder of a share link to the run or the review in the path.
    Linked,
    /// A signed-in person, or the holder of share links to every run that these query parameters name.
    LinkedIn(&'static [&'static str]),
    /// A person with at least this role, by a session or an API token.
    Role(UserRole),
    /// An editor, or a viewer in a browser. A viewer's API token stays read-only.
    Commenter,
    /// A person with at least this role, by a browser session only. An API token must not create or list other secrets.
    Session(UserRole),
}

/// Extracts the run or the review in the path, and the id of the comment or the pin within it. That id is empty if the
/// path has none.
pub struct PathTarget(pub ShareTarget, pub String);

impl OperationInput for PathTarget {}

fn path_target(parameters: &RawPathParams) -> Option<PathTarget> {
    let named = |wanted: &str| parameters.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string());
    let target = named("id").map(ShareTarget::Run).or(named("review").map(ShareTarget::Review))?;
    Some(PathTarget(target, named("entry").unwrap_or_default()))
}

impl<S: Send + Sync> FromRequestParts<S> for PathTarget {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, StatusCode> {
        RawPathParams::from_request_parts(parts, state)
            .await
            .ok()
            .as_ref()
            .and_then(path_target)
            .ok_or(StatusCode::NOT_FOUND)
    }
}

pub async fn authorise(
    State(access): State<Access>,
    Extension(Caller { who, credential, .. }): Extension<Caller>,
    parameters: RawPathParams,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let is_linked = match access {
        Access::Anyone => true,
        Access::AnyLink => !who.linked.is_empty(),
        Access::Linked => path_target(&parameters).is_some_and(|PathTarget(target, _)| who.linked.contains(&target)),
        Access::LinkedIn(names) => {
            let pairs: Vec<(String, String)> =
                serde_urlencoded::from_str(request.uri().query().unwrap_or_default()).unwrap_or_default();
            let mut runs =
                pairs.iter().filter(|(name, _)| names.contains(&name.as_str())).flat_map(|(_, ids)| ids.split(','));
            runs.clone().next().is_some() && runs.all(|id| who.linked.contains(&ShareTarget::Run(id.into())))
        }
        Access::Role(_) | Access::Commenter | Access::Session(_) => false,
    };
    let has_token = credential.as_ref().is_some_and(|credential| credential.kind == CredentialKind::Token);
    let min_role = match access {
        Access::Role(min_role) | Access::Session(min_role) => min_role,
        Access::Commenter if has_token => UserRole::Editor,
        _ => UserRole::Viewer,
    };
    let (status, message) = match (&who.person, access) {
        _ if is_linked => return Ok(next.run(request).await),
        (None, _) if !who.is_shared => (StatusCode::FORBIDDEN, NOT_THE_OWNER.into()),
        (None, _) => (
            StatusCode::UNAUTHORIZED,
            "sign in to see this; ask this server's owner for an invitation, or a colleague for a link".into(),
        ),
        (Some(person), _) if person.role < min_role => (
            StatusCode::FORBIDDEN,
            format!(
                "this needs the role of {}, and yours here is {}; ask an owner",
                min_role.name(),
                person.role.name()
            ),
        ),
        (_, Access::Session(_)) if credential.is_none() => (StatusCode::BAD_REQUEST, NO_SIGN_IN.into()),
        (_, Access::Session(_)) if has_token => {
            (StatusCode::FORBIDDEN, "a token cannot do this; use the People page".into())
        }
        _ => return Ok(next.run(request).await),
    };
    Err(ApiError(status, message))
}

const NO_SIGN_IN: &str =
    "this server has no sign-in, and only the account that started it can use it; start it with --auth to share";
