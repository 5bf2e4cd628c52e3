//! Listening on loopback is not enough: any web page in the user's browser can send requests there.

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use std::net::IpAddr;

pub async fn admit(request: Request, next: Next) -> Response {
    let mut response = match check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => (StatusCode::FORBIDDEN, refusal).into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

fn check(headers: &HeaderMap) -> Result<(), &'static str> {
    // A foreign name that resolves to loopback would make its pages this server's own origin. Any port will do, so
    // that a forwarded one works.
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).filter(|host| is_loopback(host));
    let host = host.ok_or("This Host is refused. Open Throughline at localhost or 127.0.0.1.\n")?;
    match headers.get(header::ORIGIN) {
        Some(origin) if !origin.as_bytes().eq_ignore_ascii_case(format!("http://{host}").as_bytes()) => {
            Err("This Origin is refused. Only Throughline's own pages may call it from a browser.\n")
        }
        _ => Ok(()),
    }
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    !host.contains('@')
        && (name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_hosts_and_their_own_origin_are_admitted() {
        for (host, origin, admitted) in [
            (Some("127.0.0.1:3000"), None, true),
            (Some("LOCALHOST:8080"), Some("http://localhost:8080"), true),
            (Some("[::1]:3000"), Some("http://[::1]:3000"), true),
            (None, None, false),
            (Some("example.com:3000"), Some("http://example.com:3000"), false),
            (Some("localhost.example.com"), None, false),
            (Some("127.0.0.1.example.com"), None, false),
            (Some("example.com@localhost"), None, false),
            (Some("localhost:3000"), Some("http://localhost:4000"), false),
            (Some("localhost:3000"), Some("null"), false),
        ] {
            let given = [(header::HOST, host), (header::ORIGIN, origin)];
            let headers = given.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::from_static(value?))));
            assert_eq!(check(&headers.collect()).is_ok(), admitted, "{host:?} {origin:?}");
        }
    }
}
