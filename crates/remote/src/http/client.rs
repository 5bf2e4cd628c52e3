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
    multipart::{Form, Part},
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
/// The limit for a response that is read as text, such as all the results of a batch.
const MAX_TEXT_BYTES: usize = 1 << 30;

/// The result of one attempt. The inner error is worth a retry, and the outer one is not.
pub type Attempt = Result<Result<Value, TransientFailure>, RequestError>;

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
    pub body: Option<Body<'a>>,
    /// An upper bound on the prompt and completion tokens together, which is reserved from the budget.
    pub max_tokens: u64,
    /// The response is not one JSON value, and is returned as a string.
    pub returns_text: bool,
    /// The server may already have acted on a request whose response was lost, so it must not be sent again.
    pub is_once_only: bool,
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    Json(&'a Value),
    /// A file, uploaded as a form.
    File {
        purpose: &'static str,
        name: &'static str,
        text: &'a str,
    },
}

impl<'a> HttpRequest<'a> {
    /// A request for JSON that uses no tokens.
    pub fn new(url: &'a str, headers: &'a HeaderMap, body: Option<Body<'a>>) -> Self {
        Self { url, headers, body, max_tokens: 0, returns_text: false, is_once_only: false }
    }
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
        self.retrying(&request, || self.send_once(&request), parse).await
    }

    /// Like [`Self::send`], for a request that uses no tokens and whose response needs no checking.
    pub async fn fetch(&self, request: HttpRequest<'_>) -> Result<Value, RequestError> {
        self.send(request, |json| Ok((json, [0, 0]))).await
    }

    /// Like [`Self::send`], but `make_attempt` gets the response, as from a batch.
    pub async fn retrying<T, Pending: Future<Output = Attempt>>(
        &self,
        request: &HttpRequest<'_>,
        make_attempt: impl Fn() -> Pending,
        parse: impl Fn(Value) -> Result<(T, [u64; 2]), String>,
    ) -> Result<T, RequestError> {
        for attempt in 0_u32.. {
            let permit = self.limiter.acquire(request.max_tokens).await.map_err(RequestError::Other)?;
            let response = make_attempt().await;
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
            if failure.may_be_charged && request.is_once_only {
                let advice = "it may have been accepted, so look in the provider's console before you resume the run";
                return Err(RequestError::Other(Error::Failure(format!(
                    "{}: {}; {advice}",
                    request.url, failure.reason
                ))));
            } else if failure.may_be_charged {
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

    async fn send_once(&self, request: &HttpRequest<'_>) -> Attempt {
        let (status, wait, text) = match self.exchange(request).await {
            Ok(response) => response,
            Err(error) if error.is_timeout() && !error.is_connect() => {
                self.has_responded.store(true, Relaxed);
                let reason = format!("the server took longer than the `timeout` of {} s", self.limiter.config.timeout);
                return Ok(Err(TransientFailure { reason, is_overload: true, may_be_charged: true, wait: None }));
            }
            Err(error) => {
                let reason = format!("the connection failed ({})", fetch::root_cause(&error));
                let may_be_charged = request.is_once_only && !error.is_connect();
                return Ok(Err(TransientFailure { may_be_charged, ..TransientFailure::new(reason) }));
            }
        };
        self.has_responded.store(true, Relaxed);
        let json = serde_json::from_str(&text).ok().filter(|_| !request.returns_text || status >= 300);
        match json {
            None if request.returns_text && status < 300 => Ok(Ok(self.redact_key(text.into()))),
            json => Ok(self.interpret(status, wait, json.ok_or(text))?.map_err(|failure| {
                // A gateway can answer 504 although the server behind it has acted.
                let may_be_charged = failure.may_be_charged || request.is_once_only && !failure.is_overload;
                TransientFailure { may_be_charged, ..failure }
            })),
        }
    }

    /// Tells a success from a failure. `body` is the response's JSON, or else its text.
    pub fn interpret(&self, status: u16, wait: Option<Duration>, body: Result<Value, String>) -> Attempt {
        let (is_json, json) = (body.is_ok(), self.redact_key(body.unwrap_or_else(Value::from)));
        if status < 300 && is_json && json["error"].is_null() {
            return Ok(Ok(json));
        }
        let message = error_message(&json);
        let is_out_of_quota =
            ["insufficient_quota", "credit balance is too low"].iter().any(|sign| message.contains(sign));
        match status {
            _ if status == 402 || is_out_of_quota => Err(RequestError::Other(Error::Paused(format!(
                "the account is out of quota ({message}); top it up, and resume the run"
            )))),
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
        &HttpRequest { url, headers, body, returns_text, .. }: &HttpRequest<'_>,
    ) -> reqwest::Result<(u16, Option<Duration>, String)> {
        let request = match body {
            Some(Body::Json(json)) => {
                self.http.post(url).header(CONTENT_TYPE, "application/json").body(json.to_string())
            }
            Some(Body::File { purpose, name, text }) => {
                let file = Part::text(text.to_string()).file_name(name);
                self.http.post(url).multipart(Form::new().text("purpose", purpose).part("file", file))
            }
            None => self.http.get(url),
        };
        let (mut response, mut bytes) = (request.headers(headers.clone()).send().await?, Vec::new());
        let limit = if returns_text { MAX_TEXT_BYTES } else { MAX_RESPONSE_BYTES };
        while let Some(chunk) = response.chunk().await?.filter(|_| bytes.len() < limit) {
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
