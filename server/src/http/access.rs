//! Who may call a route. It is decided from the caller and the address alone, so a refusal says nothing of what exists.

use super::{caller::Caller, reply::Refusal, routes::Input};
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
    /// A person, or whoever holds any link.
    Guest,
    /// A person, or whoever holds a link to the run or the review in the path.
    Linked,
    /// The same for every run in these parameters of the query.
    LinkedIn(&'static [&'static str]),
    Least(UserRole),
    /// The same, in a browser: a token cannot make or list other secrets.
    Session(UserRole),
}

/// The run or the review that a path names, and the comment or the pin within it.
pub struct About(pub ShareTarget, pub String);

impl Input for About {}

fn about(parameters: &RawPathParams) -> Option<About> {
    let named = |wanted: &str| parameters.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string());
    let subject = named("id").map(ShareTarget::Run).or(named("review").map(ShareTarget::Review))?;
    Some(About(subject, named("entry").unwrap_or_default()))
}

impl<S: Send + Sync> FromRequestParts<S> for About {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, StatusCode> {
        RawPathParams::from_request_parts(parts, state).await.ok().as_ref().and_then(about).ok_or(StatusCode::NOT_FOUND)
    }
}

pub async fn authorise(
    State(access): State<Access>,
    Extension(Caller { who, credential, .. }): Extension<Caller>,
    parameters: RawPathParams,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let is_linked = match access {
        Access::Anyone => true,
        Access::Guest => !who.linked.is_empty(),
        Access::Linked => about(&parameters).is_some_and(|About(subject, _)| who.linked.contains(&subject)),
        Access::LinkedIn(names) => {
            let pairs: Vec<(String, String)> =
                serde_urlencoded::from_str(request.uri().query().unwrap_or_default()).unwrap_or_default();
            let mut runs =
                pairs.iter().filter(|(name, _)| names.contains(&name.as_str())).flat_map(|(_, ids)| ids.split(','));
            runs.clone().next().is_some() && runs.all(|id| who.linked.contains(&ShareTarget::Run(id.into())))
        }
        Access::Least(_) | Access::Session(_) => false,
    };
    let least = if let Access::Least(least) | Access::Session(least) = access { least } else { UserRole::Viewer };
    let (status, message) = match (&who.person, access) {
        _ if is_linked => return Ok(next.run(request).await),
        (None, _) if !who.is_shared => (StatusCode::FORBIDDEN, super::owner::REFUSAL.into()),
        (None, _) => (
            StatusCode::UNAUTHORIZED,
            "sign in to see this; ask this server's owner for an invitation, or a colleague for a link".into(),
        ),
        (Some(person), _) if person.role < least => (
            StatusCode::FORBIDDEN,
            format!("this needs the role of {}, and yours here is {}; ask an owner", least.name(), person.role.name()),
        ),
        (_, Access::Session(_)) if credential.is_none() => (StatusCode::BAD_REQUEST, NO_SIGN_IN.into()),
        (_, Access::Session(_)) if credential.is_some_and(|own| own.kind != CredentialKind::Session) => {
            (StatusCode::FORBIDDEN, "a token cannot do this; use the People page".into())
        }
        _ => return Ok(next.run(request).await),
    };
    Err(Refusal(status, message))
}

const NO_SIGN_IN: &str =
    "this server has no sign-in, and only the account that started it can use it; start it with --auth to share";
