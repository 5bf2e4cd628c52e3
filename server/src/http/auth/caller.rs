//! Identifies who sent a request: by an API token, a session cookie, or the share links that the browser has opened. On
//! a server without sign-in, the caller is identified by the operating system account that owns the connection.

use super::{owner_token::OwnerToken, peer::Peer};
use crate::http::{response::ApiError, traffic::Traffic};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use cookie::{Cookie, SameSite, time::Duration};
use domain::{
    Error, Result,
    api::people::{Credential, CredentialKind, CurrentUser, Person, UserRole},
};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use runner::{Context, Services};
use std::{
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
    sync::Arc,
};

pub const SESSION_COOKIE: &str = "throughline_session";
/// The cookie that holds the secrets of the share links that a browser has opened, newest first and separated by dots.
pub const LINKS_COOKIE: &str = "throughline_links";
pub const MAX_LINKS: usize = 12;

/// The rate limit on sign-ins and on wrong tokens or links, for each IP address.
const ATTEMPTS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(20).unwrap();

/// The server-wide state that every request is checked against.
pub struct Gate {
    pub context: Context,
    /// Whether people must sign in. If not, the account that started the server is its owner.
    pub is_shared: bool,
    /// The owner's token. A server with sign-in has none.
    pub owner: Option<OwnerToken>,
    /// The origin of the reverse proxy, if there is one.
    pub public_url: Option<String>,
    attempts: DefaultKeyedRateLimiter<IpAddr>,
    pub traffic: Traffic,
}

/// Who sent a request. The guard adds it to the request's extensions.
#[derive(Clone)]
pub struct Caller {
    pub gate: Arc<Gate>,
    pub who: CurrentUser,
    /// The session or the API token that the request came with.
    pub credential: Option<Credential>,
    /// The secrets of the share links in `who.linked`.
    pub links: Vec<String>,
    address: IpAddr,
    is_https: bool,
}

impl Gate {
    pub fn new(services: &Services, public_url: Option<String>, owner: Option<OwnerToken>) -> Self {
        let is_shared = services.runs.policy().allowlist.is_some();
        let attempts = RateLimiter::keyed(Quota::per_minute(ATTEMPTS_PER_MINUTE));
        Self {
            context: services.context.clone(),
            is_shared,
            owner: owner.filter(|_| !is_shared),
            public_url,
            attempts,
            traffic: Traffic::default(),
        }
    }

    /// The account that runs this process, as the caller of a request that came over no connection.
    pub fn local_owner(self: Arc<Self>) -> Caller {
        let (who, address) =
            (CurrentUser { person: Some(local_owner()), ..CurrentUser::default() }, Ipv6Addr::LOCALHOST.into());
        Caller { gate: self, who, credential: None, links: Vec::new(), address, is_https: false }
    }

    pub async fn identify(self: &Arc<Self>, headers: &HeaderMap, peer: Option<&Peer>) -> Result<Caller, ApiError> {
        let header =
            |name: &str| headers.get_all(name).iter().filter_map(|value| value.to_str().ok()).collect::<Vec<_>>();
        // The reverse proxy appends the client's address as the last entry of `X-Forwarded-For`. The client could have
        // forged any earlier entry.
        let forwarded = header("x-forwarded-for").last().and_then(|list| list.rsplit(',').next()?.trim().parse().ok());
        let address = forwarded.filter(|_| self.public_url.is_some()).or(peer.map(|peer| peer.address.ip()));
        let is_https = header("x-forwarded-proto").contains(&"https")
            || self.public_url.iter().any(|url| url.starts_with("https:"));
        let (who, address) = (
            CurrentUser { is_shared: self.is_shared, ..CurrentUser::default() },
            address.unwrap_or(Ipv6Addr::UNSPECIFIED.into()),
        );
        let mut caller = Caller { gate: Arc::clone(self), who, credential: None, links: Vec::new(), address, is_https };
        let cookies: Vec<Cookie> = header("cookie").into_iter().flat_map(Cookie::split_parse).flatten().collect();
        let cookie = |name: &str| cookies.iter().find(|cookie| cookie.name() == name).map(Cookie::value);
        let bearer = header("authorization").first().and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret);
        let store = &self.context.store;
        if !self.is_shared {
            let has_token = |token: &OwnerToken| {
                bearer.into_iter().chain(cookie(&token.cookie)).any(|secret| token.matches(secret))
            };
            let is_own_account = async { if let Some(peer) = peer { peer.is_own_account().await } else { false } };
            if self.owner.as_ref().is_some_and(has_token) || is_own_account.await {
                caller.who.person = Some(local_owner());
                return Ok(caller);
            }
            // A server without sign-in ignores any sessions and tokens from an earlier start with sign-in. Such a
            // server has no allowlist, so their holders could otherwise run experiments on any file or model server.
        } else if let Some(secret) = bearer {
            caller.credential = store.find_credential(CredentialKind::Token, secret.trim()).await?;
            if caller.credential.is_none() {
                caller.count_attempt()?;
                return Err(ApiError(
                    StatusCode::UNAUTHORIZED,
                    "this token is wrong, expired or revoked; make another on the People page".into(),
                ));
            }
        } else if let Some(secret) = cookie(SESSION_COOKIE) {
            caller.credential = store.find_credential(CredentialKind::Session, secret).await?;
        }
        caller.who.person = caller
            .credential
            .clone()
            .map(|credential| Person { role: credential.role.min(credential.person.role), ..credential.person });
        caller.who.credential = caller.credential.as_ref().map(|credential| credential.id.clone());
        for secret in cookie(LINKS_COOKIE).into_iter().flat_map(|all| all.split('.')).take(MAX_LINKS) {
            if let Some(target) =
                store.find_credential(CredentialKind::Link, secret).await?.and_then(|link| link.subject)
            {
                caller.who.linked.push(target);
                caller.links.push(secret.into());
            }
        }
        Ok(caller)
    }
}

/// The owner of a server without sign-in.
fn local_owner() -> Person {
    let name = ["USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    Person { id: "local".into(), name: name.unwrap_or("Local user".into()), role: UserRole::Owner, has_joined: true }
}

impl Caller {
    /// The signed-in person. Use it in routes that a share link cannot reach.
    pub fn person(&self) -> Result<&Person> {
        self.who.person.as_ref().ok_or_else(|| Error::Forbidden("sign in first".into()))
    }

    /// Refuses to label or rate under a present or former member's name, because that would replace their labels. Any
    /// other name is allowed.
    pub async fn check_annotator_name(&self, name: &str) -> Result<()> {
        let person = self.person()?;
        if self.who.is_shared && self.gate.context.store.is_name_taken(name, &person.id).await? {
            let (name, own) = (name.trim(), &person.name);
            return Err(Error::Forbidden(format!(
                "only {name} can label or rate under that name; use your own, {own}"
            )));
        }
        Ok(())
    }

    /// Counts one attempt to sign in or to use a token or link, and fails if the caller's IP address has exceeded the
    /// rate limit.
    pub fn count_attempt(&self) -> Result<(), ApiError> {
        // An IPv6 subscriber controls a whole /64, so the limit applies to the prefix.
        let key = match self.address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        self.gate.attempts.retain_recent();
        let refusal = |_| {
            ApiError(
                StatusCode::TOO_MANY_REQUESTS,
                "there have been too many attempts from this address; wait a minute".into(),
            )
        };
        self.gate.attempts.check_key(&key).map_err(refusal)
    }

    /// A `Set-Cookie` header. An empty value removes the cookie. It is `SameSite=Lax`, so that a link in an email or a
    /// chat opens signed in.
    pub fn cookie(&self, name: &str, value: String) -> [(HeaderName, String); 1] {
        let life = Duration::days(if value.is_empty() { 0 } else { 30 });
        let cookie =
            Cookie::build((name, value)).path("/").http_only(true).same_site(SameSite::Lax).secure(self.is_https);
        [(header::SET_COOKIE, cookie.max_age(life).to_string())]
    }
}
