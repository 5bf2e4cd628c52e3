//! The outermost middleware. It checks the Host and Origin headers, identifies the caller, checks that a write can be
//! saved, and adds security headers to the response.
//!
//! Listening on loopback is not enough protection, because any web page in the user's browser can send requests there.

use crate::http::{
    auth::{caller::Gate, peer::Peer},
    response::ApiError,
};
use axum::{
    Json,
    extract::{ConnectInfo, Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use domain::api::views::ErrorResponse;
use std::{net::IpAddr, sync::Arc, time::Instant};

/// The default Content Security Policy, which allows nothing. Pages set their own. Any other response that a browser
/// opens, such as an export, gets this one.
const POLICY: &str = "default-src 'none'; frame-ancestors 'none'";

pub async fn admit(State(gate): State<Arc<Gate>>, mut request: Request, next: Next) -> Response {
    let began = Instant::now();
    let answering = async {
        check(request.headers(), gate.is_shared, gate.public_url.as_deref())
            .map_err(|refusal| ApiError(StatusCode::FORBIDDEN, refusal.into()))?;
        let is_write = !request.method().is_safe();
        if is_write {
            gate.context.check_home()?;
        }
        let peer = request.extensions().get::<ConnectInfo<Peer>>().map(|ConnectInfo(peer)| peer);
        let caller = gate.identify(request.headers(), peer).await.map_err(ApiError::redacted)?;
        request.extensions_mut().insert(caller);
        let response = next.run(request).await;
        // The home folder may have been deleted during the request, which would lose a write. A successful read skips
        // this check, so that runs can still be exported.
        if is_write || response.status().is_server_error() {
            gate.context.check_home()?;
        }
        Ok(response)
    };
    let mut response = answering
        .await
        .unwrap_or_else(|ApiError(status, error)| (status, Json(ErrorResponse { error })).into_response());
    gate.traffic.count(response.status(), began.elapsed());
    let headers = response.headers_mut();
    for (name, value) in [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn check(headers: &HeaderMap, is_shared: bool, public_url: Option<&str>) -> Result<(), &'static str> {
    // Without sign-in, only loopback hosts are accepted, which stops DNS rebinding. With sign-in any host is safe,
    // because a browser does not send our session cookie to an attacker's host name. Any port is accepted, so that port
    // forwarding works.
    let host =
        headers.get(header::HOST).and_then(|host| host.to_str().ok()).filter(|host| is_shared || is_loopback(host));
    let host =
        host.ok_or("this Host is refused; open Throughline at localhost or 127.0.0.1, or start it with --auth")?;
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
    let allowed =
        [Some(format!("http://{host}")), is_shared.then(|| format!("https://{host}")), public_url.map(String::from)];
    let is_allowed = allowed.iter().flatten().any(|url| origin.as_bytes().eq_ignore_ascii_case(url.as_bytes()));
    is_allowed.then_some(()).ok_or(
        "this Origin is refused, since only Throughline's own pages may call it from a browser; behind a proxy, give --public-url",
    )
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    !host.contains('@')
        && (name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
}
