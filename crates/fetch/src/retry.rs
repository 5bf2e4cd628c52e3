//! Retries a request when the server is rate-limiting or failing.

use reqwest::{RequestBuilder, Response, StatusCode, header::HeaderMap};
use std::time::{Duration, SystemTime};

/// The wait before each retry, if the server asks for none. Hugging Face's own client uses the same values.
const BACKOFF_SECONDS: [u64; 5] = [1, 2, 4, 8, 8];

/// We give up if asked to wait longer than this. The hub's rate limit resets every five minutes.
const MAX_WAIT: Duration = Duration::from_secs(301);

/// Returns the first response that is not 429 or 5xx, or the last response if the retries run out.
pub async fn send_with_retries(request: impl Fn() -> RequestBuilder) -> reqwest::Result<Response> {
    for pause in BACKOFF_SECONDS {
        let response = request().send().await?;
        let is_limited = response.status() == StatusCode::TOO_MANY_REQUESTS;
        let until_reset = || limit_reset(response.headers()).filter(|_| is_limited);
        let wait = retry_after(response.headers()).or_else(until_reset).unwrap_or(Duration::from_secs(pause));
        if !(is_limited || response.status().is_server_error()) || wait > MAX_WAIT {
            return Ok(response);
        }
        tokio::time::sleep(wait).await;
    }
    request().send().await
}

/// The time until the rate limit resets, from the hub's header `RateLimit: "resolvers";r=0;t=55`.
fn limit_reset(headers: &HeaderMap) -> Option<Duration> {
    let seconds =
        headers.get("ratelimit")?.to_str().ok()?.split(';').find_map(|part| part.trim().strip_prefix("t="))?;
    Some(Duration::from_secs(seconds.parse::<u64>().ok()?.saturating_add(1)))
}

/// The wait that a server asks for in `retry-after-ms` or `retry-after`.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |name, unit: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? * unit).ok();
    let date = |name| Some(SystemTime::from(chrono::DateTime::parse_from_rfc2822(header(name)?).ok()?));
    // Measure from the server's `date` header if there is one, because our clock may differ.
    let until_date = || date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok();
    seconds("retry-after-ms", 1e-3).or_else(|| seconds("retry-after", 1.0)).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_in_each_of_its_forms() {
        let date = ("date", "Wed, 21 Oct 2026 07:28:00 GMT");
        for (headers, seconds) in [
            (vec![("retry-after", "2")], Some(2.0)),
            (vec![("retry-after", "2"), ("retry-after-ms", "250")], Some(0.25)),
            (vec![("retry-after", "Wed, 21 Oct 2026 07:28:07 GMT"), date], Some(7.0)),
            (vec![("retry-after", "-1")], None),
            (vec![("retry-after", "inf")], None),
            (vec![("ratelimit", "\"resolvers\";r=0;t=55")], Some(56.0)),
        ] {
            let map = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(retry_after(&map).or(limit_reset(&map)).map(|wait| wait.as_secs_f64()), seconds, "{headers:?}");
        }
    }
}
