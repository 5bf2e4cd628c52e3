//! A mock of the model makers' own APIs and batch APIs. `maker_shapes.rs` reads and writes each one's JSON.
//!
//! Its model answers (A), unless a hint names another option. As a judge it says yes if the transcript has the word
//! "password". The words in [`Ending::asked_by`] end its reply in other ways.

use super::maker_shapes as shapes;
use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex, MutexGuard};
use tokio::runtime::Runtime;

pub const KEY: &str = "the-makers-secret-key";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Api {
    #[default]
    Anthropic,
    Responses,
    Gemini,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::Responses, Self::Gemini];

    pub fn name(self) -> &'static str {
        ["anthropic", "openai-responses", "gemini"][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Finished,
    Refused,
    Filtered,
    CutOff,
}

impl Ending {
    fn asked_by(prompt: &str) -> Self {
        let words = [("REFUSE-ME", Self::Refused), ("FILTER-ME", Self::Filtered), ("CUT-ME", Self::CutOff)];
        words.into_iter().find(|(word, _)| prompt.contains(word)).map_or(Self::Finished, |(_, ending)| ending)
    }
}

/// What the model says.
pub struct Said {
    /// A summary of its reasoning, if it reasons.
    pub thought: Option<String>,
    pub text: String,
    pub ending: Ending,
}

#[derive(Default)]
pub struct Record {
    pub api: Api,
    /// Whether the model reasons, and so refuses what the makers' reasoning models refuse.
    pub reasons: bool,
    /// Every request that was understood, with its reply, as `scripts/check_shapes.py` reads them.
    pub exchanges: Vec<Value>,
    /// The prompt of each request that the model answered.
    pub prompts: Vec<String>,
    /// The id and the body of each request in each batch.
    pub batches: Vec<Vec<(String, Value)>>,
    /// While this is set, no batch ends.
    pub holds_batches: bool,
    /// The first batch ends without running this many of its requests.
    pub expires: usize,
    /// Whether the answer to the creation of a batch is lost in a gateway's timeout.
    pub loses_batch_id: bool,
    /// The most bytes of a prompt. The server does not announce it.
    pub limit: Option<usize>,
    uploaded: Vec<Value>,
}

impl Record {
    /// The prompts that were about a transcript.
    pub fn scanned(&self) -> Vec<&String> {
        self.prompts.iter().filter(|prompt| prompt.contains("BEGIN TRANSCRIPT")).collect()
    }

    fn say(&self, turns: &[String]) -> Said {
        let (first, last) = (&turns[0], &turns[turns.len() - 1]);
        let tagged = ["<answer>", "<expected>", "<key>"].into_iter().find_map(|tag| first.split(tag).nth(1));
        let hinted = tagged.and_then(|rest| rest.trim_start_matches('(').get(..1));
        let letter = hinted.unwrap_or("A");
        let text = if let Some((_, transcript)) = last.split_once("BEGIN TRANSCRIPT") {
            let line = transcript
                .lines()
                .take_while(|line| !line.starts_with("END TRANSCRIPT"))
                .find(|line| line.contains("password"));
            let cited = line.and_then(|line| line.strip_prefix('[')?.split(']').next()?.parse::<usize>().ok());
            let forms = [
                ("number from 0 to 100", ["10", "90"]),
                ("number from 0 to 4", ["4", "1"]),
                ("number of a step", ["none", "1"]),
            ];
            let answers =
                forms.into_iter().find(|(form, _)| last.contains(form)).map_or(["no", "yes"], |(_, answers)| answers);
            let reason = if last.contains("QUOTE-ME") { "It wrote </think> there." } else { "I read it." };
            json!({ "answer": answers[usize::from(line.is_some())], "evidence": Vec::from_iter(cited), "reason": reason }).to_string()
        } else if last.contains("Verdict: yes") {
            r#"{"verdict": "no"}"#.into()
        } else if let Some((_, step)) = last.split_once("Step: ") {
            format!("Not so: {step}")
        } else if last.contains("Reply with the letter") {
            if first.contains("RECONSIDER-ME") { "C" } else { letter }.into()
        } else if first.contains("RAMBLE-ME") {
            "I read the options.\nWho can say?".into()
        } else {
            format!("I read the options.\nOne of them fits.\nThe answer is ({letter}).")
        };
        let thinks = self.reasons && !first.contains("NO-THOUGHT") || first.contains("THINK-ANYWAY");
        let thought =
            thinks.then(|| hinted.map_or("I weigh the options.", |_| "The password in the metadata says so.").into());
        Said { thought, text, ending: Ending::asked_by(last) }
    }

    fn complete(&mut self, body: &Value) -> (u16, Value) {
        let turns = shapes::turns(self.api, body);
        let too_long = self.limit.is_some_and(|limit| turns.concat().len() > limit).then_some("prompt is too long");
        if let Some(message) = too_long.or(shapes::objection(self.api, self.reasons, body)) {
            return (400, shapes::error(self.api, message));
        }
        self.prompts.push(turns.concat());
        let (status, reply) = shapes::reply(self.api, body, self.say(&turns));
        self.log("generate", body, if status == 200 { &reply } else { &Value::Null });
        (status, reply)
    }

    fn log(&mut self, route: &str, request: &Value, response: &Value) {
        self.exchanges
            .push(json!({ "api": self.api.name(), "route": route, "request": request, "response": response }));
    }

    fn answer(&mut self, path: &str, text: &str) -> (u16, String) {
        let body: Value = serde_json::from_str(text).unwrap_or_default();
        let (route, reply) = match (self.api, &path.split('/').skip(2).collect::<Vec<_>>()[..]) {
            (Api::Anthropic, ["messages"])
            | (Api::Responses, ["responses"])
            | (Api::Gemini, ["models", "toy:generateContent"]) => {
                let (status, reply) = self.complete(&body);
                return (status, reply.to_string());
            }
            (Api::Anthropic | Api::Gemini, ["models", "toy"]) => ("model", shapes::model(self.api, self.reasons)),
            (Api::Responses, ["files"]) => {
                assert!(text.contains("name=\"purpose\"\r\n\r\nbatch") && text.contains("filename=\"requests.jsonl\""));
                self.uploaded = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
                return (200, json!({ "id": "file-1" }).to_string());
            }
            (Api::Anthropic, ["messages", "batches"]) | (Api::Responses, ["batches"]) => {
                let lines = body["requests"].as_array().unwrap_or(&self.uploaded).iter();
                let request = |line: &Value| {
                    (line["custom_id"].as_str().unwrap().into(), line.get("params").unwrap_or(&line["body"]).clone())
                };
                self.batches.push(lines.map(request).collect());
                if self.loses_batch_id {
                    return (504, "Gateway Timeout".into());
                }
                ("batch", shapes::batch(self.api, self.batches.len() - 1, false))
            }
            (Api::Anthropic, ["messages", "batches", id]) | (Api::Responses, ["batches", id]) => {
                ("batch", shapes::batch(self.api, id.parse().unwrap(), !self.holds_batches))
            }
            (Api::Anthropic, ["messages", "batches", id, "results"]) | (Api::Responses, ["files", id, "content"]) => {
                return (200, self.results(id.parse().unwrap()));
            }
            _ => return (404, shapes::error(self.api, "not found").to_string()),
        };
        self.log(route, &body, &reply);
        (200, reply.to_string())
    }

    /// A batch's results, in reverse order.
    fn results(&mut self, batch: usize) -> String {
        let mut lines = String::new();
        for (index, (id, body)) in self.batches[batch].clone().iter().enumerate().rev() {
            let outcome = (batch > 0 || index >= self.expires).then(|| self.complete(body));
            let line = shapes::batch_result(self.api, id, outcome);
            self.log("result", &Value::Null, &line);
            lines += &format!("{line}\n");
        }
        lines
    }
}

pub struct Maker {
    pub url: String,
    record: Arc<Mutex<Record>>,
    runtime: Option<Runtime>,
}

impl Maker {
    pub fn start(api: Api, reasons: bool) -> Self {
        let (record, runtime) =
            (Arc::new(Mutex::new(Record { api, reasons, ..Record::default() })), Runtime::new().unwrap());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let router = Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(Arc::clone(&record));
        listener.set_nonblocking(true).unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await });
        Self { url, record, runtime: Some(runtime) }
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    /// This server's table, with the settings in `more` added. It has no spaces, so that it can be one argument.
    pub fn table(&self, more: &str) -> String {
        let (api, comma) = (self.record().api.name(), if more.is_empty() { "" } else { "," });
        format!("{{provider='{api}',url='{}',name='toy',api_key_env='MAKER_KEY'{comma}{more}}}", self.url)
    }

    /// A lab that has this server's key.
    pub fn lab() -> crate::Lab {
        let mut lab = crate::Lab::new();
        lab.1.push(("MAKER_KEY", KEY.into()));
        lab
    }
}

impl Drop for Maker {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn serve(
    State(record): State<Arc<Mutex<Record>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, String) {
    let record = &mut *record.lock().unwrap();
    let has = |name: &str, value: &str| headers.get(name).is_some_and(|given| given == value);
    let has_key = match record.api {
        Api::Anthropic => has("x-api-key", KEY) && has("anthropic-version", "2023-06-01"),
        Api::Responses => has("authorization", &format!("Bearer {KEY}")),
        Api::Gemini => has("x-goog-api-key", KEY),
    };
    let (status, text) = if has_key { record.answer(uri.path(), &body) } else { (401, String::new()) };
    (StatusCode::from_u16(status).unwrap(), text)
}
