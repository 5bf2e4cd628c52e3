//! A mock model API on loopback. It imitates one of five real servers, and a [`Script`] tells it how to misbehave.

mod dialects;
pub mod maker;
pub mod maker_shapes;
pub mod toy;

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use domain::seed::SeededRng;
use serde_json::{Value, json};
use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};
use tokio::runtime::Runtime;
use toy::Toy;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    OpenAi,
    #[default]
    Vllm,
    Sglang,
    Llama,
    Ollama,
}

#[derive(Clone)]
pub struct Refusal {
    pub status: u16,
    pub code: &'static str,
    pub retry_after: Option<&'static str>,
}

#[derive(Default)]
pub struct Script {
    pub kind: Kind,
    pub toy: Toy,
    pub null_log_probs: bool,
    /// Whether the server wraps even a raw prompt in its chat template.
    pub wraps: bool,
    /// Whether the server knows vLLM's `logprob_token_ids`.
    pub selects_ids: bool,
    /// The adapters that vLLM has loaded. Each moves the model's choice on by one option.
    pub adapters: Vec<String>,
    pub key: Option<&'static str>,
    /// The share of requests that fail, each in one of several ways.
    pub failing: f64,
    pub latency: Duration,
    /// Errors to return for the next requests about a question. They are taken from the end of the list.
    pub refusals: Vec<Refusal>,
    /// The weights change after this many more requests about a question.
    pub changes_after: Option<usize>,
    pub intercept: Option<Intercept>,
    pub tamper: Option<Tamper>,
    pub log: Vec<Seen>,
    pub under_way: usize,
    pub most_under_way: usize,
}

/// A hook that gets a request's address and body, and may answer in place of the server.
pub type Intercept = Box<dyn FnMut(&str, &Value) -> Option<dialects::Outcome<Value>> + Send>;

/// A hook that may edit a reply. It gets the request's body, whether the request is about a question, and the reply.
pub type Tamper = Box<dyn FnMut(&Value, bool, &mut Value) + Send>;

pub struct Seen {
    pub body: Value,
    /// The full prompt that the model saw.
    pub text: String,
    pub is_answered: bool,
    pub at: Instant,
}

impl Script {
    pub fn of(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    /// Returns the logged requests that were about a question, leaving out capability probes.
    pub fn asked(&self) -> impl Iterator<Item = &Seen> {
        self.log.iter().filter(|seen| seen.text.contains("The answer is"))
    }

    fn answer(&mut self, uri: &Uri, body: &Value) -> Response {
        let path = uri.path();
        let text = self.prompt(path, body).unwrap_or_default();
        let (is_asked, tries) =
            (text.contains("The answer is"), self.log.iter().filter(|seen| seen.body == *body).count());
        let mut stream = SeededRng::new(&(path, body, tries));
        if is_asked && let Some(left) = &mut self.changes_after {
            self.toy.weights += u64::from(*left == 1);
            *left = left.saturating_sub(1);
        }
        if path == "/v1/load_lora_adapter" && self.intercept.is_none() {
            self.adapters.push(body["lora_name"].as_str().unwrap().into());
            return format!("Success: loaded {}", body["lora_path"]).into_response();
        }
        let refuse = |status, retry_after| Some(Refusal { status, code: "busy", retry_after });
        let (refusal, broken) = match stream.below(5) {
            _ if is_asked && !self.refusals.is_empty() => (self.refusals.pop(), None),
            _ if stream.unit() >= self.failing => (None, None),
            0 => (refuse(500, None), None),
            1 => (refuse(503, None), None),
            2 => (refuse(429, Some("0.01")), None),
            3 => (None, Some("{\"choices\": [{\"te".to_string())),
            _ if body.is_null() => (refuse(502, None), None),
            _ => (None, Some(json!({"choices": [{"text": "Half", "finish_reason": "abort"}]}).to_string())),
        };
        let broken = broken.filter(|_| !body.is_null());
        let is_answered = refusal.is_none() && broken.is_none();
        self.log.push(Seen { body: body.clone(), text, is_answered, at: Instant::now() });
        match (refusal, broken) {
            (Some(Refusal { status, code, retry_after }), _) => {
                (retry_after.map(|wait| [("retry-after", wait)]), self.error(status, code, "try later")).into_response()
            }
            (_, Some(text)) => text.into_response(),
            _ => match self
                .intercept
                .as_mut()
                .and_then(|intercept| intercept(&uri.to_string(), body))
                .unwrap_or_else(|| self.reply(path, body))
            {
                Ok(mut json) => {
                    self.tamper
                        .iter_mut()
                        .filter(|_| !body.is_null())
                        .for_each(|tamper| tamper(body, is_asked, &mut json));
                    Json(json).into_response()
                }
                Err((status, message)) => self.error(status, "invalid_request_error", &message),
            },
        }
    }

    fn error(&self, status: u16, code: &str, message: &str) -> Response {
        let body = match self.kind {
            Kind::OpenAi => json!({"error": {"message": message, "type": code, "param": null, "code": code}}),
            Kind::Vllm | Kind::Llama => json!({"error": {"message": message, "type": code, "code": status}}),
            Kind::Sglang => json!({"object": "error", "message": message, "type": code, "code": status}),
            Kind::Ollama => json!({"error": message}),
        };
        (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
    }
}

pub struct Scripted {
    pub url: String,
    script: Arc<Mutex<Script>>,
    runtime: Option<Runtime>,
}

impl Scripted {
    pub fn start(script: Script) -> Self {
        let (script, runtime) = (Arc::new(Mutex::new(script)), Runtime::new().unwrap());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, router) = (
            format!("http://{}/v1", listener.local_addr().unwrap()),
            Router::new().fallback(serve).with_state(Arc::clone(&script)),
        );
        listener.set_nonblocking(true).unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await });
        Self { url, script, runtime: Some(runtime) }
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    /// Returns this server's entry for an experiment's `models`, with the settings in `more` added.
    pub fn table(&self, more: &str) -> String {
        let comma = if more.is_empty() { "" } else { ", " };
        format!("{{ url = '{}', name = 'toy', tokenizer = '{}'{comma}{more} }}", self.url, crate::TINY_MODEL)
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn serve(State(script): State<Arc<Mutex<Script>>>, uri: Uri, headers: HeaderMap, body: String) -> Response {
    let (response, latency) = {
        let script = &mut *script.lock().unwrap();
        let given = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        script.under_way += 1;
        script.most_under_way = script.most_under_way.max(script.under_way);
        let response = match script.key {
            Some(key) if given != format!("Bearer {key}") => {
                script.error(401, "invalid_api_key", &format!("Incorrect API key provided: {given}"))
            }
            Some(key) if script.refusals.last().is_some_and(|next| next.status == 500) => {
                script.error(500, "server_error", &format!("the upstream of {key} is down"))
            }
            _ => script.answer(&uri, &serde_json::from_str(&body).unwrap_or_default()),
        };
        (response, script.latency)
    };
    tokio::time::sleep(latency).await;
    script.lock().unwrap().under_way -= 1;
    response
}
