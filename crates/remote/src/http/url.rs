//! A server's base URL.

use reqwest::Url;
use std::net::IpAddr;

/// Normalises a server's base URL, or says what is wrong with it. The error never repeats the URL, because the URL may
/// hold a key.
pub fn normalise_url(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or("must be an address such as \"http://127.0.0.1:8000/v1\"")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(
            "must hold no password and no query; put a key in an environment variable, and name that in `api_key_env`",
        );
    }
    let routes = ["/completions", "/chat", "/messages", "/responses"];
    let path = routes.iter().fold(url.path().trim_end_matches('/'), |path, route| path.trim_end_matches(route));
    Ok(format!("{}{}", url.origin().ascii_serialization(), if path.is_empty() { "/v1" } else { path }))
}

/// The base URL without a final `/v1`. Servers put their non-standard routes there.
pub fn without_v1(url: &str) -> &str {
    url.strip_suffix("/v1").unwrap_or(url)
}

/// A normalised base URL with more parts of a path, each escaped so that a name stays one part.
pub fn with_path(base: &str, parts: &[&str]) -> String {
    let Ok(mut url) = Url::parse(base) else { return base.into() };
    if let Ok(mut path) = url.path_segments_mut() {
        path.extend(parts);
    }
    url.into()
}

pub(super) fn is_loopback(url: &str) -> bool {
    let host = Url::parse(url).ok().and_then(|url| Some(url.host_str()?.trim_matches(['[', ']']).to_string()));
    host.is_some_and(|host| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_spelling_and_no_secret() {
        for text in ["http://host:8000", " HTTP://Host:8000/v1/", "http://host:8000/v1/chat/completions"] {
            assert_eq!(normalise_url(text).as_deref(), Ok("http://host:8000/v1"));
        }
        for text in ["host:8000/v1", "http://me:secret@host/v1", "http://host/v1?key=secret", "file:///v1"] {
            assert!(normalise_url(text).is_err(), "{text}");
        }
    }
}
