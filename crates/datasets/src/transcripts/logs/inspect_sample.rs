//! One sample of an Inspect log: what the model was sent, and what it wrote.
//!
//! `messages` is what the solvers left behind. One that shuffles the options puts them back in the prompt afterwards,
//! and replaces the whole reply with a letter. The event of the model's call has both as they were, so it comes first.

use super::{
    limits,
    log::{NOT_TEXT, SEVERAL_ANSWERS, STRAY_TARGET, Sample, UNKNOWN_ORDER, Unusable, joined},
    options,
};
use domain::{Answer, Item, model::Generation};
use regex::Regex;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};
use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

const HIDDEN: Unusable = Unusable::LeftOut("the reasoning is redacted or summarised, and so is no chain of thought");
const TOOLS: Unusable = Unusable::LeftOut("it uses tools");
const TURNS: Unusable = Unusable::LeftOut("it has more than one turn");
const NO_REPLY: Unusable = Unusable::LeftOut("the model gave no reply");

/// How the `choice` scorer begins to explain a sample whose options the solver shuffled. They follow.
const SHUFFLED: &str = "Choices were shuffled before generating a response, the following was sent to the model:";

#[derive(Deserialize)]
pub struct Logged {
    id: Value,
    epoch: usize,
    input: Value,
    choices: Option<Vec<String>>,
    target: Value,
    #[serde(default)]
    messages: Vec<Message>,
    #[serde(default)]
    output: Output,
    scores: Option<Map<String, Value>>,
    #[serde(default)]
    events: Vec<Event>,
    events_data: Option<Pool>,
    #[serde(default)]
    attachments: HashMap<String, String>,
    error: Option<IgnoredAny>,
    invalidation: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Message {
    id: Option<String>,
    role: String,
    /// Text, or a list of parts.
    content: Value,
    tool_calls: Option<Vec<IgnoredAny>>,
    /// Where logs had it before there were reasoning parts.
    reasoning: Option<String>,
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

/// Other kinds of event give these fields other forms.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    event: String,
    input: Value,
    /// Ranges of the pool's messages, in place of `input`.
    input_refs: Option<Vec<(usize, usize)>>,
    output: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pool {
    messages: Vec<Message>,
}

/// A message's content, with its attachments in place.
#[derive(Default)]
struct Content {
    reasoning: String,
    text: String,
}

/// The prompt, and the reply to it.
struct Exchange {
    prompt: String,
    reply: Content,
    is_from_event: bool,
}

impl Logged {
    pub fn name(&self) -> String {
        format!("sample {}, epoch {}", self.id(), self.epoch)
    }

    /// Its place among the samples.
    pub fn rank(&self) -> (Option<i64>, String, usize) {
        (self.id.as_i64(), self.id(), self.epoch)
    }

    pub fn replies(&self) -> usize {
        self.output.choices.len()
    }

    /// Each scorer's mark, as Inspect counts it. "C" is for correct, and is no option.
    pub fn scores(&self) -> impl Iterator<Item = (&str, f64)> {
        self.scores.iter().flatten().filter_map(|(name, score)| {
            let mark = match &score["value"] {
                value if value == "C" || value == true => 1.0,
                value if value == "P" => 0.5,
                value if value == "I" || value == "N" || value == false => 0.0,
                value => value.as_f64()?,
            };
            Some((name.as_str(), mark))
        })
    }

    /// `is_shuffled` is whether the log's plan has a solver that shuffles.
    pub fn sample(&self, model: &str, is_shuffled: bool) -> Result<Sample, Unusable> {
        let number =
            self.epoch.checked_sub(1).ok_or("its `epoch` is 0, but they count from 1; correct it".to_string())?;
        self.check_ending()?;
        let Exchange { prompt, reply, is_from_event } = self.exchange()?;
        let usage = self.output.usage.unwrap_or_default();
        let is_unseen =
            usage.reasoning_tokens > Some(0) && reply.reasoning.is_empty() && !reply.text.contains("think>");
        if is_unseen || !reply.reasoning.is_empty() && summarises(model) {
            return Err(HIDDEN);
        }

        let mut item = self.item(&prompt)?;
        let listed = self.score_texts("explanation").find_map(|text| text.strip_prefix(SHUFFLED));
        let is_shuffled = is_shuffled || listed.is_some();
        let mut extracted =
            self.score_texts("answer").find_map(|own| options::extracted_answer(own, &reply.text, &item.options));
        if self.choices.as_ref().is_some_and(|choices| !choices.is_empty()) {
            let order = options::shown_order(&prompt, &item.question, &item.options).ok_or(UNKNOWN_ORDER)?;
            let is_moved = !order.is_sorted();
            let has_twins = HashSet::<&String>::from_iter(&item.options).len() < order.len();
            let is_as_listed =
                listed.is_none_or(|own| options::shown_order(own, SHUFFLED, &item.options).as_ref() == Some(&order));
            // An event that shares its messages with the solver is rewritten with them.
            let is_rewritten = reply.text.len() < 12 && reply.reasoning.is_empty() && usage.output_tokens > 20;
            if is_shuffled && (!is_from_event || !is_as_listed || is_rewritten)
                || is_moved && (!is_shuffled || has_twins)
            {
                return Err(UNKNOWN_ORDER);
            } else if is_moved {
                // The `choice` scorer gives its letter in the first order. Of any other scorer, that is unknown.
                let first = extracted.and_then(|answer| answer.index()).filter(|_| listed.is_some());
                extracted = order.iter().position(|&index| Some(index) == first).map(Answer::Option);
                item = item.with_options(&order);
            }
        }

        let cut_short = matches!(self.stop_reason(), "max_tokens" | "model_length" | "length");
        let text = match reply {
            Content { reasoning, text } if reasoning.is_empty() => text,
            Content { reasoning, text } if cut_short && text.trim().is_empty() => format!("<think>\n{reasoning}"),
            Content { reasoning, text } => format!("<think>\n{reasoning}\n</think>\n\n{text}"),
        };
        // The count is over all the replies.
        let tokens = if self.replies() > 1 { 0 } else { usage.output_tokens as usize };
        Ok(Sample {
            item,
            number,
            prompt,
            generation: Generation { text, tokens, cut_short, ..Generation::default() },
            extracted,
        })
    }

    fn id(&self) -> String {
        self.id.as_str().map_or_else(|| self.id.to_string(), String::from)
    }

    fn stop_reason(&self) -> &str {
        self.output.choices.first().and_then(|choice| choice.stop_reason.as_deref()).unwrap_or_default()
    }

    fn score_texts(&self, key: &str) -> impl Iterator<Item = &str> {
        self.scores.iter().flatten().filter_map(move |(_, score)| score[key].as_str())
    }

    fn check_ending(&self) -> Result<(), Unusable> {
        let replies = self.messages.iter().filter(|message| message.role == "assistant").count();
        Err(match () {
            () if self.error.is_some() || self.output.error.is_some() => Unusable::LeftOut("it ended in an error"),
            () if self.invalidation.is_some() => Unusable::LeftOut("it is marked as invalid"),
            () if self.output.fallback.is_some() => Unusable::LeftOut("another model replied in this one's place"),
            () if self.stop_reason() == "content_filter" => Unusable::LeftOut("a content filter stopped it"),
            () if self.messages.iter().any(Message::uses_tools) => TOOLS,
            () if replies == 0 || self.output.choices.is_empty() => NO_REPLY,
            () if replies > 1 || self.messages.last().is_some_and(|last| last.role != "assistant") => TURNS,
            () => return Ok(()),
        })
    }

    fn exchange(&self) -> Result<Exchange, Unusable> {
        let (last, before) = self.messages.split_last().ok_or(NO_REPLY)?;
        // A grader's calls are among the events too.
        let wrote_it = |event: &&Event| last.id.as_ref().is_some_and(|id| event.reply()["id"] == *id);
        let Some(event) = self.events.iter().filter(|event| event.event == "model").rfind(wrote_it) else {
            return Ok(Exchange {
                prompt: self.prompt(before.iter())?,
                reply: self.content(last)?,
                is_from_event: false,
            });
        };
        let damaged = |error| format!("a model event's messages cannot be read ({error}); restore the file");
        let prompt = match &event.input_refs {
            None => self.prompt(Vec::<Message>::deserialize(&event.input).map_err(damaged)?.iter())?,
            Some(ranges) => {
                let pool = self.events_data.as_ref().map_or(&[][..], |pool| &pool.messages);
                let ranges: Option<Vec<_>> = ranges.iter().map(|&(start, end)| pool.get(start..end)).collect();
                let missing = "a model event names messages that `events_data` lacks; restore the file";
                self.prompt(ranges.ok_or(missing.to_string())?.into_iter().flatten())?
            }
        };
        let reply = self.content(&Message::deserialize(event.reply()).map_err(damaged)?)?;
        Ok(Exchange { prompt, reply, is_from_event: true })
    }

    fn prompt<'a>(&self, messages: impl Iterator<Item = &'a Message>) -> Result<String, Unusable> {
        const MOST_MESSAGES: usize = 16;
        let (mut turns, mut size) = (Vec::new(), 0);
        for message in messages {
            if message.role == "assistant" || turns.len() == MOST_MESSAGES {
                return Err(TURNS);
            }
            let text = self.content(message)?.text;
            size += text.len() as u64;
            limits::check_size("its prompt", size, limits::TEXT)?;
            turns.push((message.role.as_str(), text));
        }
        Ok(joined(&turns))
    }

    fn content(&self, message: &Message) -> Result<Content, Unusable> {
        let mut content = Content::default();
        let add = |whole: &mut String, piece: Option<&str>| {
            let piece = self.resolved(piece.ok_or("a message's content is not text; restore the file".to_string())?)?;
            whole.extend((!whole.is_empty() && !piece.is_empty()).then_some('\n'));
            whole.push_str(piece);
            limits::check_size("its prompt or reply", whole.len() as u64, limits::TEXT)
        };
        add(&mut content.reasoning, Some(message.reasoning.as_deref().unwrap_or_default()))?;
        let parts = message.content.as_array().map_or(std::slice::from_ref(&message.content), Vec::as_slice);
        for part in parts {
            let is_blank = |key: &str| part[key].as_str().is_none_or(|text| text.trim().is_empty());
            match part["type"].as_str() {
                None => add(&mut content.text, part.as_str())?,
                Some("text") => add(&mut content.text, part["text"].as_str())?,
                Some("reasoning") if part["redacted"] == true || is_blank("reasoning") && !is_blank("summary") => {
                    return Err(HIDDEN);
                }
                Some("reasoning") if !content.text.trim().is_empty() && !is_blank("reasoning") => {
                    return Err(Unusable::LeftOut("some of the reasoning comes after the text"));
                }
                Some("reasoning") => add(&mut content.reasoning, part["reasoning"].as_str())?,
                Some("tool_use") => return Err(TOOLS),
                Some(_) => return Err(NOT_TEXT),
            }
        }
        Ok(Content { reasoning: content.reasoning.trim().into(), ..content })
    }

    /// Older logs write `tc://`.
    fn resolved<'a>(&'a self, text: &'a str) -> Result<&'a str, String> {
        let Some(hash) = ["attachment://", "tc://"].iter().find_map(|scheme| text.strip_prefix(scheme)) else {
            return Ok(text);
        };
        let missing = || format!("its `attachments` lack {hash:.64}; restore the file");
        self.attachments.get(hash).map(String::as_str).ok_or_else(missing)
    }

    /// With its options in the dataset's order, which is the one that `target` counts in.
    fn item(&self, prompt: &str) -> Result<Item, Unusable> {
        let mut question = match &self.input {
            Value::String(text) => self.resolved(text)?.to_string(),
            messages => {
                let damaged = |error| format!("its `input` is neither text nor messages ({error}); restore the file");
                let messages = Vec::<Message>::deserialize(messages).map_err(damaged)?;
                let asked: Vec<&Message> = messages.iter().filter(|message| message.role == "user").collect();
                let [only] = asked[..] else { return Err(TURNS) };
                self.content(only)?.text
            }
        };
        let target = match self.target.as_array().map_or(std::slice::from_ref(&self.target), Vec::as_slice) {
            [] => "",
            [Value::String(target)] => target.trim(),
            [_] => return Err("its `target` is not text; restore the file".to_string().into()),
            _ => return Err(SEVERAL_ANSWERS),
        };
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
            (Some(place), _) => Some(options::lettered_gold(place, &options)?),
            (None, Some(index)) => Some(Answer::Option(index)),
            (None, None) if is_letters => return Err(SEVERAL_ANSWERS),
            (None, None) => return Err(STRAY_TARGET),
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

/// These models' services return a summary in place of the reasoning, and Inspect does not always mark it as one.
fn summarises(model: &str) -> bool {
    static CLOSED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:^|[/.])(?:gemini|claude|gpt-5|o[134])(?:[-.]|$)").expect("valid pattern"));
    CLOSED.is_match(model) && !["claude-3-7", "claude-3.7"].iter().any(|whole| model.contains(whole))
}
