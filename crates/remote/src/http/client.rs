//! The HTTP client for one server. It retries transient failures, and keeps the API key out of whatever it returns.

use super::{
    error::{Rejection, RequestError, error_message},
    rate_limiter::RateLimiter,
    retry::TransientFailure,
    url::is_loopback,
};
use domain::{Error, Result, error::Context, model::endpoint::Endpoint};
use reqwest::{
    Client,
    header::{CONTENT_TYPE, HeaderMap},
    redirect,
};
use serde_json::Value;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

const MAX_RESPONSE_BYTES: usize = 64 << 20;

pub struct HttpClient {
    http: Client,
    api_key: Option<String>,
    pub limiter: Arc<RateLimiter>,
    /// Whether the server has ever responded. Until it has, a failure to connect is more likely a wrong URL than an
    /// outage.
    has_responded: AtomicBool,
}

pub struct HttpRequest<'a> {
    pub url: &'a str,
    pub headers: &'a HeaderMap,
    /// A request with a body is a POST, and one without is a GET.
    pub body: Option<&'a Value>,
    /// An upper bound on the prompt and completion tokens together, which is reserved from the budget.
    pub max_tokens: u64,
}

impl HttpClient {
    pub fn new(Endpoint { url, connection, .. }: &Endpoint, limiter: Arc<RateLimiter>) -> Result<Self> {
        let read_key = |name: &String| {
            let key = std::env::var(name).ok().map(|key| key.trim().to_string()).filter(|key| !key.is_empty());
            key.ok_or_else(|| Error::Input(format!("the variable {name} is not set; put the server's key in it")))
        };
        let api_key = connection.api_key_env.as_ref().map(read_key).transpose()?;
        let builder = fetch::http_client_builder()
            // A redirect would take the questions to an address that the user never named.
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(15))
            .timeout(Duration::from_secs_f64(connection.timeout));
        let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
        let http = builder.build().or_failure("cannot set up HTTP")?;
        Ok(Self { http, api_key, limiter, has_responded: AtomicBool::new(false) })
    }

    pub fn api_key(&self) -> Option<&str> {
        self.api_key.as_deref()
    }

    /// The most times that one request may be retried.
    pub fn retries(&self) -> u32 {
        self.limiter.config.retries
    }

    /// Sends a request when the rate limiter allows it, and retries it after transient failures.
    ///
    /// `parse` returns the result with the prompt and completion tokens that it used. If `parse` fails, the response is
    /// invalid and the request is retried.
    pub async fn send<T>(
        &self,
        request: HttpRequest<'_>,
        parse: impl Fn(Value) -> Result<(T, [u64; 2]), String>,
    ) -> Result<T, RequestError> {
        for attempt in 0_u32.. {
            let permit = self.limiter.acquire(request.max_tokens).await.map_err(RequestError::Other)?;
            let response = self.send_once(&request).await;
            if matches!(&response, Err(RequestError::Rejected(rejection)) if rejection.is_truncated_reply()) {
                permit.charge_in_full();
            }
            let invalid = |reason| TransientFailure { may_be_charged: true, ..TransientFailure::new(reason) };
            let failure = match response?.and_then(|json| parse(json).map_err(invalid)) {
                Ok((value, [prompt_tokens, completion_tokens])) => {
                    permit.record_success(prompt_tokens, completion_tokens);
                    return Ok(value);
                }
                Err(failure) => failure,
            };
            if failure.may_be_charged {
                permit.charge_in_full();
            }
            let has_responded = self.has_responded.load(Relaxed);
            let wait =
                failure.next_wait(request.url, attempt, self.retries(), has_responded).map_err(RequestError::Other)?;
            if failure.is_overload {
                permit.record_overload();
            }
            failure.wait.inspect(|&wait| permit.pause_all(wait));
            permit.retry_after(wait, failure.reason).await;
        }
        unreachable!("the retries are bounded")
    }

    /// Makes one attempt. The inner error is worth a retry, and the outer one is not.
    async fn send_once(&self, request: &HttpRequest<'_>) -> Result<Result<Value, TransientFailure>, RequestError> {
        let (status, wait, text) = match self.exchange(request).await {
            Ok(response) => response,
            Err(error) if error.is_timeout() && !error.is_connect() => {
                self.has_responded.store(true, Relaxed);
                let reason = format!("the server took longer than the `timeout` of {} s", self.limiter.config.timeout);
                return Ok(Err(TransientFailure { reason, is_overload: true, may_be_charged: true, wait: None }));
            }
            Err(error) => {
                let reason = format!("the connection failed ({})", fetch::root_cause(&error));
                return Ok(Err(TransientFailure::new(reason)));
            }
        };
        self.has_responded.store(true, Relaxed);
        let json = serde_json::from_str(&text).map(|json| self.redact_key(json));
        if status < 300 && json.as_ref().is_ok_and(|json| json["error"].is_null()) {
            return Ok(Ok(json.unwrap_or_default()));
        }
        let message = error_message(&json.unwrap_or_else(|_| self.redact_key(text.into())));
        match status {
            _ if status == 402 || message.contains("insufficient_quota") => Err(RequestError::Other(Error::Paused(
                format!("the account is out of quota ({message}); top it up, and resume the run"),
            ))),
            300..=499 if ![408, 409, 425, 429].contains(&status) => {
                Err(RequestError::Rejected(Rejection { status, message }))
            }
            501 => Err(RequestError::Rejected(Rejection { status, message })),
            _ => {
                let reason = format!("the server answered {status} ({message})");
                let is_overload = [429, 503, 529].contains(&status);
                Ok(Err(TransientFailure { reason, is_overload, may_be_charged: status < 300, wait }))
            }
        }
    }

    /// Returns the response's status, the wait that its headers ask for, and its body.
    async fn exchange(
        &self,
        &HttpRequest { url, headers, body, .. }: &HttpRequest<'_>,
    ) -> reqwest::Result<(u16, Option<Duration>, String)> {
        let request = match body {
            Some(body) => self.http.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string()),
            None => self.http.get(url),
        };
        let (mut response, mut bytes) = (request.headers(headers.clone()).send().await?, Vec::new());
        while let Some(chunk) = response.chunk().await?.filter(|_| bytes.len() < MAX_RESPONSE_BYTES) {
            bytes.extend(chunk);
        }
        Ok((response.status().as_u16(), fetch::retry_after(response.headers()), String::from_utf8_lossy(&bytes).into()))
    }

    /// Replaces the API key wherever a response repeats it, as servers do when they reject one. A key as short as
    /// "EMPTY" is left alone: it is a placeholder, and may also be a word in a trace.
    fn redact_key(&self, json: Value) -> Value {
        let Some(key) = self.api_key().filter(|key| key.len() >= 8) else { return json };
        match json {
            Value::String(text) => text.replace(key, "[key]").into(),
            Value::Array(values) => values.into_iter().map(|value| self.redact_key(value)).collect(),
            Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, self.redact_key(value))).collect(),
            other => other,
        }
    }
}
