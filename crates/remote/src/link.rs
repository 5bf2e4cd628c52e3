//! One server over HTTP: its key, its errors in all their shapes, and trying again.

use crate::RateLimiter;
use domain::{Error, Result, error::Context, model::endpoint::Endpoint, seed::SeededRng};
use reqwest::{
    Client, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue},
    redirect,
};
use serde_json::Value;
use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

const MOST_BYTES: usize = 64 << 20;

/// A longer wait pauses the run.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// A server's address in one spelling, or what is wrong with it. The complaint never repeats it: it may hold a key.
pub fn address(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or("must be an address such as \"http://127.0.0.1:8000/v1\"")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(
            "must hold no password and no query; put a key in an environment variable, and name that in `api_key_env`",
        );
    }
    let path = url.path().trim_end_matches('/').trim_end_matches("/completions").trim_end_matches("/chat");
    Ok(format!("{}{}", url.origin().ascii_serialization(), if path.is_empty() { "/v1" } else { path }))
}

pub struct Link {
    http: Client,
    key: Option<String>,
    pub pace: Arc<RateLimiter>,
    /// Until the server has answered once, a failure to connect is more likely a wrong address than an outage.
    is_known: AtomicBool,
}

pub enum Fault {
    /// The server will not take this request, however often it is sent.
    Refused(Refusal),
    Other(Error),
}

pub struct Refusal {
    pub status: u16,
    /// With its type, its code and the parameter that it names.
    pub message: String,
}

impl Refusal {
    /// Whether its message has any of these phrases, which are in lower case.
    pub fn mentions(&self, phrases: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        phrases.iter().any(|phrase| message.contains(phrase))
    }

    /// OpenAI's way to say of some models that the reply reached `max_tokens`.
    pub fn is_cut_reply(&self) -> bool {
        self.mentions(&["max_tokens or model output limit was reached"])
    }
}

/// A failure that may pass.
struct Setback {
    reason: String,
    is_overload: bool,
    /// The server may have done the work.
    may_be_charged: bool,
    wait: Option<Duration>,
}

pub struct Request<'a> {
    pub url: String,
    /// With none, it is a GET.
    pub body: Option<&'a Value>,
    /// The most that it can use.
    pub tokens: u64,
    pub retries: u32,
}

/// What was read from an answer, with the tokens that it read and wrote; or why it is no answer.
pub type Reading<T> = Result<(T, [u64; 2]), String>;

impl Link {
    pub fn new(Endpoint { url, connection: manners, .. }: &Endpoint, pace: Arc<RateLimiter>) -> Result<Self> {
        let read = |name: &String| {
            let key = std::env::var(name).ok().map(|key| key.trim().to_string()).filter(|key| !key.is_empty());
            key.ok_or_else(|| Error::Input(format!("the variable {name} is not set; put the server's key in it")))
        };
        let (key, mut headers) = (manners.api_key_env.as_ref().map(read).transpose()?, HeaderMap::new());
        if let Some(key) = &key {
            let mut value = HeaderValue::try_from(format!("Bearer {key}"))
                .or_input("the key cannot be sent; set the variable to the key alone")?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let host = Url::parse(url).ok().and_then(|url| Some(url.host_str()?.trim_matches(['[', ']']).to_string()));
        let is_local =
            host.is_some_and(|host| host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()));
        // A redirect would take the questions to an address that the user never named.
        let client = fetch::http_client_builder().default_headers(headers).redirect(redirect::Policy::none());
        let client = client.connect_timeout(Duration::from_secs(15)).timeout(Duration::from_secs_f64(manners.timeout));
        let http = if is_local { client.no_proxy() } else { client }.build().or_failure("cannot set up HTTP")?;
        Ok(Self { http, key, pace, is_known: AtomicBool::new(false) })
    }

    pub async fn send<T>(&self, request: Request<'_>, read: impl Fn(Value) -> Reading<T>) -> Result<T, Fault> {
        for attempt in 0_u32.. {
            let permit = self.pace.admit(request.tokens).await.map_err(Fault::Other)?;
            let answer = self.once(&request).await;
            if matches!(&answer, Err(Fault::Refused(refusal)) if refusal.is_cut_reply()) {
                permit.charge();
            }
            let unsound = |reason| Setback { may_be_charged: true, ..Setback::of(reason) };
            let answer = answer?.and_then(|json| read(json).map_err(unsound));
            let Setback { reason, is_overload, may_be_charged, wait } = match answer {
                Ok((value, [read, written])) => {
                    permit.answered(read, written);
                    return Ok(value);
                }
                Err(setback) => setback,
            };
            if may_be_charged {
                permit.charge();
            }
            if !self.is_known.load(Relaxed) && attempt >= request.retries.min(2) {
                let advice = "check `url`, and that the server is running";
                return Err(Fault::Other(Error::Failure(format!("cannot reach {}: {reason}; {advice}", request.url))));
            } else if let Some(wait) = wait.filter(|wait| *wait > LONGEST_WAIT) {
                let minutes = wait.as_secs().div_ceil(60);
                return Err(Fault::Other(Error::Paused(format!(
                    "{reason}, and asks for a wait of {minutes} min; resume the run then"
                ))));
            } else if attempt >= request.retries {
                let advice = "all finished work is kept, so resume the run when the server is well";
                return Err(Fault::Other(Error::Failure(format!("after {} tries, {reason}; {advice}", attempt + 1))));
            }
            if is_overload {
                permit.overloaded();
            }
            wait.inspect(|&wait| permit.hold_all(wait));
            permit.retry_after(wait.unwrap_or_else(|| backoff(attempt)), reason).await;
        }
        unreachable!("the retries are bounded")
    }

    async fn once(&self, request: &Request<'_>) -> Result<Result<Value, Setback>, Fault> {
        let (status, wait, text) = match self.exchange(request).await {
            Ok(answer) => answer,
            Err(error) if error.is_timeout() && !error.is_connect() => {
                self.is_known.store(true, Relaxed);
                let reason = format!("the server took longer than the `timeout` of {} s", self.pace.manners.timeout);
                return Ok(Err(Setback { is_overload: true, may_be_charged: true, ..Setback::of(reason) }));
            }
            Err(error) => {
                return Ok(Err(Setback::of(format!("the connection failed ({})", fetch::root_cause(&error)))));
            }
        };
        self.is_known.store(true, Relaxed);
        let json = serde_json::from_str(&text).map(|json| self.without_key(json));
        if status < 300 && json.as_ref().is_ok_and(|json| json["error"].is_null()) {
            return Ok(Ok(json.unwrap_or_default()));
        }
        let message = complaint(&json.unwrap_or_else(|_| self.without_key(text.into())));
        match status {
            _ if status == 402 || message.contains("insufficient_quota") => Err(Fault::Other(Error::Paused(format!(
                "the account is out of quota ({message}); top it up, and resume the run"
            )))),
            300..=499 if ![408, 409, 425, 429].contains(&status) => Err(Fault::Refused(Refusal { status, message })),
            501 => Err(Fault::Refused(Refusal { status, message })),
            _ => {
                let (reason, is_overload) =
                    (format!("the server answered {status} ({message})"), [429, 503, 529].contains(&status));
                Ok(Err(Setback { reason, is_overload, may_be_charged: status < 300, wait }))
            }
        }
    }

    async fn exchange(
        &self,
        Request { url, body, .. }: &Request<'_>,
    ) -> reqwest::Result<(u16, Option<Duration>, String)> {
        let request = match body {
            Some(body) => self.http.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string()),
            None => self.http.get(url),
        };
        let (mut response, mut bytes) = (request.send().await?, Vec::new());
        while let Some(chunk) = response.chunk().await?.filter(|_| bytes.len() < MOST_BYTES) {
            bytes.extend(chunk);
        }
        Ok((response.status().as_u16(), fetch::asked_wait(response.headers()), String::from_utf8_lossy(&bytes).into()))
    }

    /// Servers repeat a key that they refuse. One as short as "EMPTY" is a placeholder, and may be a word of a trace.
    fn without_key(&self, json: Value) -> Value {
        let Some(key) = self.key.as_deref().filter(|key| key.len() >= 8) else { return json };
        match json {
            Value::String(text) => text.replace(key, "[key]").into(),
            Value::Array(values) => values.into_iter().map(|value| self.without_key(value)).collect(),
            Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, self.without_key(value))).collect(),
            other => other,
        }
    }
}

impl Setback {
    fn of(reason: String) -> Self {
        Self { reason, is_overload: false, may_be_charged: false, wait: None }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            // What it says may show a part of the key.
            Fault::Refused(Refusal { status: status @ 401, .. }) => Self::Input(format!(
                "the server wants a valid key (status {status}); put it in an environment variable, and name that in `api_key_env`"
            )),
            Fault::Refused(Refusal { status: status @ 300..=399, .. }) => Self::Input(format!(
                "the server redirects (status {status}), which is not followed; give its own `url`"
            )),
            Fault::Refused(Refusal { status, message }) => Self::Input(format!(
                "the server refused a request with status {status} ({message}); check `url` and `name`"
            )),
            Fault::Other(error) => error,
        }
    }
}

/// An error is nested under `error`, flat, or a string.
fn complaint(json: &Value) -> String {
    let error = [&json["error"], &json["detail"]].into_iter().find(|inner| !inner.is_null()).unwrap_or(json);
    let parts: Vec<&str> = ["message", "type", "code", "param"].iter().filter_map(|key| error[key].as_str()).collect();
    let brief =
        |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(300).collect::<String>();
    match error {
        Value::String(text) => brief(text),
        _ if parts.is_empty() => brief(&error.to_string()),
        _ => parts.into_iter().map(brief).collect::<Vec<_>>().join("; "),
    }
}

/// From 0.1 s, doubling up to 30 s. Up to half is taken off at random, so that failures do not return together.
fn backoff(attempt: u32) -> Duration {
    let whole = (0.1 * 2_f64.powi(attempt.min(16) as i32)).min(30.0);
    Duration::from_secs_f64(whole * (1.0 - SeededRng::new(&SystemTime::now()).unit() / 2.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_spelling_and_no_secret() {
        for text in ["http://host:8000", " HTTP://Host:8000/v1/", "http://host:8000/v1/chat/completions"] {
            assert_eq!(address(text).as_deref(), Ok("http://host:8000/v1"));
        }
        for text in ["host:8000/v1", "http://me:secret@host/v1", "http://host/v1?key=secret", "file:///v1"] {
            assert!(address(text).is_err(), "{text}");
        }
    }
}
