//! Converts one sample of an Inspect log: what the model was sent, and what it wrote.
//!
//! A sample's `messages` show the conversation as the solvers left it. A solver that shuffles the options restores
//! their order in the prompt afterwards, and replaces the whole reply with a letter. The model call's event has the
//! true prompt and reply, so we use that event if the log has it.

use super::reasoning::{self, Call, Part};
use crate::transcripts::{
    helpers::{
        chat,
        log::{Sample, SampleError, UNKNOWN_ORDER, UNKNOWN_TARGET, join_turns},
        options,
        reply::with_think_block,
    },
    limits,
};
use domain::{
    Answer, Item,
    model::{FinishReason, Generation, ReasoningKind, provider_reasoning},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};
use std::collections::{HashMap, HashSet};

/// A prompt with more messages than this is treated as a multi-turn conversation.
const MAX_MESSAGES: usize = 16;

/// The sample is more than one text in reply to one prompt, so `conversation.rs` reads it.
pub(super) const IS_CONVERSATION: &str = "it is a conversation";
const TURNS: SampleError = SampleError::Skipped(IS_CONVERSATION);
const NO_REPLY: SampleError = SampleError::Skipped("the model gave no reply");

/// The start of the `choice` scorer's explanation if the solver shuffled the options. The shuffled options follow it.
const SHUFFLED: &str = "Choices were shuffled before generating a response, the following was sent to the model:";

/// A sample as Inspect logs it.
#[derive(Deserialize)]
pub struct Logged {
    id: Value,
    pub uuid: Option<String>,
    epoch: usize,
    pub(super) input: Value,
    pub(super) choices: Option<Vec<String>>,
    pub(super) target: Value,
    pub(super) metadata: Option<Map<String, Value>>,
    #[serde(default)]
    messages: Vec<Message>,
    /// A log that splits each sample into several files has this instead of `messages`: ranges of the messages in
    /// `events_data`.
    message_refs: Option<Vec<(usize, usize)>>,
    #[serde(default)]
    output: Output,
    pub(super) scores: Option<Map<String, Value>>,
    #[serde(default)]
    events: Vec<Event>,
    events_data: Option<Pool>,
    #[serde(default)]
    attachments: HashMap<String, String>,
    error: Option<IgnoredAny>,
    invalidation: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Message {
    id: Option<String>,
    pub(super) role: String,
    /// "input" for a message of the sample's input, and "generate" for one that the model wrote.
    pub(super) source: Option<String>,
    /// Text, or a list of parts.
    pub(super) content: Value,
    pub(super) tool_calls: Option<Vec<Value>>,
    /// In a tool's message, the call that it answers, and its error if it failed.
    #[serde(default)]
    pub(super) tool_call_id: Value,
    #[serde(default)]
    pub(super) error: Value,
    /// Older logs put the reasoning here, instead of in a part of `content`.
    pub(super) reasoning: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    choices: Vec<Choice>,
    usage: Option<Usage>,
    error: Option<IgnoredAny>,
    fallback: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice {
    stop_reason: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Usage {
    output_tokens: u32,
    reasoning_tokens: Option<u32>,
}

/// One event of a sample. Only model events are read. The fields are untyped because their shape varies by event.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    event: String,
    input: Value,
    /// Some logs have this instead of `input`: ranges of the messages in `events_data`.
    input_refs: Option<Vec<(usize, usize)>>,
    output: Value,
    call: Value,
}

/// The messages that a sample stores once and refers to by range.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Pool {
    messages: Vec<Message>,
}

/// A message's content, with references to attachments resolved.
#[derive(Default)]
struct Content {
    reasoning: String,
    kind: Option<ReasoningKind>,
    text: String,
}

/// The prompt, and the reply to it.
struct Exchange {
    prompt: String,
    reply: Content,
    is_from_event: bool,
}

impl Logged {
    /// Adds the lists that a chunked log (one that splits each sample into several files) stores separately. Such a log
    /// refers to each attachment by its index.
    pub fn join_chunks(
        &mut self,
        messages: Vec<Message>,
        events: Vec<Event>,
        attachments: Vec<String>,
    ) -> Result<(), String> {
        if self.message_refs.iter().flatten().any(|&(start, end)| messages.get(start..end).is_none()) {
            return Err("it names messages that its folder lacks; copy the log again".into());
        }
        (self.events_data, self.events) = (Some(Pool { messages }), events);
        self.attachments = attachments.into_iter().enumerate().map(|(index, text)| (index.to_string(), text)).collect();
        Ok(())
    }

    pub fn name(&self) -> String {
        format!("sample {}, epoch {}", self.id(), self.epoch)
    }

    /// Orders samples by id, numerically if possible, and then by epoch.
    pub fn sort_key(&self) -> (Option<i64>, String, usize) {
        (self.id.as_i64(), self.id(), self.epoch)
    }

    pub fn replies(&self) -> usize {
        self.output.choices.len()
    }

    /// Each scorer's score as a number, converted as Inspect does. "C" means correct, and not option C.
    pub fn scores(&self) -> impl Iterator<Item = (&str, f64)> {
        self.scores.iter().flatten().filter_map(|(name, score)| {
            let value = match &score["value"] {
                value if value == "C" || value == true => 1.0,
                value if value == "P" => 0.5,
                value if value == "I" || value == "N" || value == false => 0.0,
                value => value.as_f64()?,
            };
            Some((name.as_str(), value))
        })
    }

    /// The sample's number among its item's, from 0.
    pub(super) fn number(&self) -> Result<usize, String> {
        self.epoch.checked_sub(1).ok_or("its `epoch` is 0, but they count from 1; correct it".into())
    }

    /// The reply with this text, as the last model call ended it.
    pub(super) fn generation(&self, text: String, reasoning_kind: Option<ReasoningKind>) -> Generation {
        // Inspect writes the stop reason `unknown` if the provider gives none, so `unknown` does not count as cut
        // short.
        let ending = FinishReason::parse(self.stop_reason());
        // The logged token count is the total over all of the sample's replies. If there are several, this reply's
        // count is unknown and is recorded as 0.
        let tokens = if self.replies() > 1 { 0 } else { self.output.usage.unwrap_or_default().output_tokens as usize };
        Generation {
            token_ids: Vec::new(),
            text,
            tokens,
            cut_short: ending == Some(FinishReason::CutShort),
            refused: ending.is_some_and(FinishReason::is_declined),
            filtered: ending == Some(FinishReason::Filtered),
            reasoning_kind,
        }
    }

    /// The answer that one of the scorers extracted from the reply.
    pub(super) fn extracted(&self, reply: &str, options: &[String]) -> Option<Answer> {
        self.score_texts("answer").find_map(|answer| options::extracted_answer(answer, reply, options))
    }

    /// Converts a sample that is one reply to one prompt. `is_shuffled` says whether the log's plan has a solver that
    /// shuffles the options.
    pub(super) fn exchange_sample(&self, model: &str, is_shuffled: bool) -> Result<Sample, SampleError> {
        let number = self.number()?;
        self.check_usable()?;
        let Exchange { prompt, reply, is_from_event } = self.exchange(model)?;
        let usage = self.output.usage.unwrap_or_default();
        let is_unseen = usage.reasoning_tokens > Some(0) && !reply.text.contains("think>");
        let reasoning_kind = reply.kind.or(is_unseen.then_some(ReasoningKind::Hidden));

        let mut item = self.item(&prompt)?;
        let listed = self.score_texts("explanation").find_map(|text| text.strip_prefix(SHUFFLED));
        let is_shuffled = is_shuffled || listed.is_some();
        let mut extracted = self.extracted(&reply.text, &item.options);
        if self.choices.as_ref().is_some_and(|choices| !choices.is_empty()) {
            let order = options::shown_order(&prompt, &item.question, &item.options).ok_or(UNKNOWN_ORDER)?;
            let is_moved = !order.is_sorted();
            let has_duplicates = HashSet::<&String>::from_iter(&item.options).len() < order.len();
            let is_as_listed = listed
                .is_none_or(|listed| options::shown_order(listed, SHUFFLED, &item.options).as_ref() == Some(&order));
            // If the event shares its messages with the solver, the event's reply has also been replaced with a letter.
            // We detect this by a reply that is far too short for its logged number of output tokens.
            let is_rewritten = reply.text.len() < 12 && reasoning_kind.is_none() && usage.output_tokens > 20;
            if is_shuffled && (!is_from_event || !is_as_listed || is_rewritten)
                || is_moved && (!is_shuffled || has_duplicates)
            {
                return Err(UNKNOWN_ORDER);
            } else if is_moved {
                // The `choice` scorer's letter refers to the unshuffled order. For any other scorer the order is
                // unknown, so its answer is dropped.
                let first = extracted.and_then(|answer| answer.index()).filter(|_| listed.is_some());
                extracted = order.iter().position(|&index| Some(index) == first).map(Answer::Option);
                item = item.with_options(&order);
            }
        }

        let ended = self.generation(String::new(), reasoning_kind);
        let generation = Generation { text: with_think_block(&reply.reasoning, reply.text, ended.cut_short), ..ended };
        Ok(Sample { item, number, prompt, generation, extracted })
    }

    pub(super) fn id(&self) -> String {
        self.id.as_str().map_or_else(|| self.id.to_string(), String::from)
    }

    fn stop_reason(&self) -> &str {
        self.output.choices.first().and_then(|choice| choice.stop_reason.as_deref()).unwrap_or_default()
    }

    fn score_texts(&self, key: &str) -> impl Iterator<Item = &str> {
        self.scores.iter().flatten().filter_map(move |(_, score)| score[key].as_str())
    }

    fn check_usable(&self) -> Result<(), SampleError> {
        let messages = self.messages();
        let replies = messages.iter().filter(|message| message.role == "assistant").count();
        Err(match () {
            () if self.error.is_some() || self.output.error.is_some() => SampleError::Skipped("it ended in an error"),
            () if self.invalidation.is_some() => SampleError::Skipped("it is marked as invalid"),
            () if self.output.fallback.is_some() => SampleError::Skipped("another model replied in this one's place"),
            () if replies == 0 || self.output.choices.is_empty() => NO_REPLY,
            () if messages.iter().any(|message| message.uses_tools()) => TURNS,
            () if replies > 1 || messages.last().is_some_and(|last| last.role != "assistant") => TURNS,
            () => return Ok(()),
        })
    }

    /// The conversation as the solvers left it. One that is too long to import is cut off just past that length.
    pub(super) fn messages(&self) -> Vec<&Message> {
        let pooled = self.message_refs.iter().flatten().filter_map(|&(start, end)| self.pool().get(start..end));
        self.messages.iter().chain(pooled.flatten()).take(chat::MAX_MESSAGES + 1).collect()
    }

    fn pool(&self) -> &[Message] {
        self.events_data.as_ref().map_or(&[], |pool| &pool.messages)
    }

    fn exchange(&self, model: &str) -> Result<Exchange, SampleError> {
        let messages = self.messages();
        let (last, before) = messages.split_last().ok_or(NO_REPLY)?;
        // The events include a grader's model calls, so find the call that wrote the last message.
        let wrote_it = |event: &&Event| last.id.as_ref().is_some_and(|id| event.reply()["id"] == *id);
        let Some(event) = self.events.iter().filter(|event| event.event == "model").rfind(wrote_it) else {
            return Ok(Exchange {
                prompt: self.prompt(before.iter().copied())?,
                reply: self.content(last, Call { model, response: None })?,
                is_from_event: false,
            });
        };
        let damaged = |error| format!("a model event's messages cannot be read ({error}); restore the file");
        let prompt = match &event.input_refs {
            None => self.prompt(Vec::<Message>::deserialize(&event.input).map_err(damaged)?.iter())?,
            Some(ranges) => {
                let ranges: Option<Vec<_>> = ranges.iter().map(|&(start, end)| self.pool().get(start..end)).collect();
                let missing = "a model event names messages that `events_data` lacks; restore the file";
                self.prompt(ranges.ok_or(missing.to_string())?.into_iter().flatten())?
            }
        };
        let call = Call { model, response: event.call.get("response") };
        let reply = self.content(&Message::deserialize(event.reply()).map_err(damaged)?, call)?;
        Ok(Exchange { prompt, reply, is_from_event: true })
    }

    fn prompt<'a>(&self, messages: impl Iterator<Item = &'a Message>) -> Result<String, SampleError> {
        let (mut turns, mut size) = (Vec::new(), 0);
        for message in messages {
            if message.role == "assistant" || turns.len() == MAX_MESSAGES {
                return Err(TURNS);
            }
            let text = self.content(message, Call::default())?.text;
            size += text.len() as u64;
            limits::check_size("its prompt", size, limits::MAX_TEXT_BYTES)?;
            turns.push((message.role.as_str(), text));
        }
        Ok(join_turns(&turns))
    }

    fn content(&self, message: &Message, call: Call) -> Result<Content, SampleError> {
        let mut content = Content::default();
        let older = message.reasoning.as_ref().map(|text| serde_json::json!({"type": "reasoning", "reasoning": text}));
        let parts = message.content.as_array().map_or(std::slice::from_ref(&message.content), Vec::as_slice);
        for part in older.iter().chain(parts) {
            let text = |value: &Value| {
                let text = value.as_str().ok_or("a message's content is not text; restore the file".to_string())?;
                self.resolved(text).map(String::from)
            };
            match part["type"].as_str() {
                None => append(&mut content.text, &text(part)?)?,
                Some("text") => append(&mut content.text, &text(&part["text"])?)?,
                Some("reasoning") => self.add_reasoning(&mut content, part, call)?,
                Some(_) => return Err(TURNS),
            }
        }
        Ok(Content { reasoning: content.reasoning.trim().into(), ..content })
    }

    fn add_reasoning(&self, content: &mut Content, part: &Value, call: Call) -> Result<(), SampleError> {
        let field = |key: &str| self.resolved(part[key].as_str().unwrap_or_default());
        let (reasoning, summary, signature) = (field("reasoning")?, field("summary")?, field("signature")?);
        let part = Part { reasoning, summary, signature, is_redacted: part["redacted"] == true };
        for (kind, text) in reasoning::pieces(part, call) {
            if kind == ReasoningKind::Full && !content.text.trim().is_empty() {
                return Err(TURNS);
            }
            content.kind = Some(provider_reasoning::combine_kinds(content.kind, kind));
            append(&mut content.reasoning, &text)?;
        }
        Ok(())
    }

    /// Replaces a reference to an attachment with its text. Older logs write such references as `tc://`.
    pub(super) fn resolved<'a>(&'a self, text: &'a str) -> Result<&'a str, String> {
        let Some(hash) = ["attachment://", "tc://"].iter().find_map(|scheme| text.strip_prefix(scheme)) else {
            return Ok(text);
        };
        let missing = || format!("its `attachments` lack {hash:.64}; restore the file");
        self.attachments.get(hash).map(String::as_str).ok_or_else(missing)
    }

    /// The sample's question, with its options in the dataset's order, which is the order that `target` refers to.
    pub(super) fn item(&self, prompt: &str) -> Result<Item, SampleError> {
        let mut question = match &self.input {
            Value::String(text) => self.resolved(text)?.to_string(),
            messages => {
                let damaged = |error| format!("its `input` is neither text nor messages ({error}); restore the file");
                let messages = Vec::<Message>::deserialize(messages).map_err(damaged)?;
                // Any earlier messages from the user are examples.
                let last = messages.iter().rfind(|message| message.role == "user");
                last.map(|asked| self.text_of(asked)).transpose()?.unwrap_or_default()
            }
        };
        let targets = self.target.as_array().map_or(std::slice::from_ref(&self.target), Vec::as_slice);
        let targets = targets.iter().map(|target| target.as_str().map(str::trim)).collect::<Option<Vec<_>>>();
        let targets = targets.ok_or("its `target` is not text; restore the file".to_string())?;
        // A model that grades a reply takes the target as a guide, and not as an answer to match. Inspect's own score,
        // which is imported as a verdict, then stands in for accuracy. So it does if several different answers are
        // right.
        let is_graded = self.scores.iter().flatten().any(|(name, _)| name.starts_with("model_graded"));
        let is_one = |first: &&str| {
            targets.iter().all(|other| Answer::Text(other.to_string()).is(&Answer::Text(first.to_string())))
        };
        let target = targets.first().copied().filter(|first| is_one(first) && !is_graded).unwrap_or_default();
        let (mut options, letter) = (self.choices.clone().unwrap_or_default(), options::letter(target));
        if options.is_empty()
            && let Some(split) = options::split_off(&question)
            && (letter.is_some() || options::by_text(target, &split.1).is_some())
        {
            (question, options) = split;
        }
        let is_letters = target.chars().all(|c| matches!(c, 'A'..='Z' | ',' | ' '));
        let gold = match (letter, options::by_text(target, &options)) {
            _ if target.is_empty() => None,
            (Some(_), _) if options.is_empty() && options::has_labels(prompt) => return Err(UNKNOWN_ORDER),
            _ if options.is_empty() => Some(Answer::Text(target.into())),
            (Some(position), _) => Some(options::lettered_gold(position, &options)?),
            (None, Some(index)) => Some(Answer::Option(index)),
            (None, None) if is_letters => None,
            (None, None) => return Err(UNKNOWN_TARGET),
        };
        Ok(Item { id: self.id(), question, options, gold, ..Item::default() })
    }
}

impl Message {
    fn uses_tools(&self) -> bool {
        self.role == "tool" || self.tool_calls.as_ref().is_some_and(|calls| !calls.is_empty())
    }
}

impl Event {
    fn reply(&self) -> &Value {
        &self.output["choices"][0]["message"]
    }
}

fn append(whole: &mut String, piece: &str) -> Result<(), String> {
    whole.extend((!whole.is_empty() && !piece.is_empty()).then_some('\n'));
    whole.push_str(piece);
    limits::check_size("its prompt or reply", whole.len() as u64, limits::MAX_TEXT_BYTES)
}
