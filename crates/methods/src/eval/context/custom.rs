//! The two calls that a user's custom test can make: generate a reply, and read out the probabilities of answers. They
//! reach the model through the code that the built-in tests use.

use super::{EvalContext, faults::none_if_too_long};
use crate::prompting::{Framing, ReplyMode};
use domain::{
    Error, Item, Result,
    api::custom_test::{CustomRequest, GenerateResponse, ReadoutResponse},
    model::{GenerateRequest, Generation, Input, ReadoutRequest, Role, Sampling, endpoint::Protocol, readout::Readout},
    parse::markers::THINK_OPEN,
    reply::Reasoning,
    seed,
    trace::Trace,
};

impl EvalContext<'_> {
    /// Generates a reply for a custom test. `trace` is the trace that the request names, if it names one.
    pub async fn custom_generate(&self, call: &CustomRequest, trace: Option<&Trace>) -> Result<GenerateResponse> {
        refuse_if(call.candidates.is_some(), "`candidates` are for a readout; remove them")?;
        refuse_if(
            call.max_tokens.is_some_and(|tokens| !(1..=1_000_000).contains(&tokens)),
            "`max_tokens` must be from 1 to 1000000",
        )?;
        refuse_if(
            call.temperature.is_some_and(|temperature| !(0.0..=100.0).contains(&temperature)),
            "`temperature` must be from 0 to 100",
        )?;
        refuse_if(call.stop.iter().flatten().any(String::is_empty), "`stop` must not hold an empty string")?;
        let ((item, prompt), mut decoding) = (self.opening(call, trace)?, self.decoding()?);
        decoding.temperature = call.temperature.unwrap_or(decoding.temperature);
        // If the request has no seed, use the trace's seed, so that an unchanged request reproduces the trace.
        let key = ("sample", self.experiment.seed, &item.id, trace.map_or(0, |trace| trace.sample));
        let sampling: Option<Sampling> =
            decoding.sampling(call.seed.map_or_else(|| seed::derive(&key), |given| seed::derive(&(key, given))));
        let request = GenerateRequest {
            max_tokens: call.max_tokens.unwrap_or(decoding.max_tokens),
            stop: call.stop.clone().unwrap_or_else(|| self.experiment.generation.stop.clone()),
            ..self.request(prompt.clone(), sampling)?
        };
        let (reasoning, continuation) = match none_if_too_long(self.continue_reply(request, &call.text).await)? {
            Some(more) => {
                let whole = Generation { text: format!("{}{}", call.text, more.text), ..more };
                (self.reply_format()?.read(prompt, whole, &item.options), more.text)
            }
            None => (Reasoning::without_reply(prompt), String::new()),
        };
        Ok(GenerateResponse { steps: reasoning.steps().map(String::from).collect(), reasoning, continuation })
    }

    /// Reads out the probabilities of a trace's options, or of the given candidates, for a custom test.
    pub async fn custom_read_out(&self, call: &CustomRequest, trace: Option<&Trace>) -> Result<ReadoutResponse> {
        let generates =
            call.max_tokens.is_some() || call.temperature.is_some() || call.seed.is_some() || call.stop.is_some();
        refuse_if(generates, "`max_tokens`, `temperature`, `seed` and `stop` are for `generate`; remove them")?;
        let (item, prompt) = self.opening(call, trace)?;
        let readout = match (&call.candidates, trace) {
            (Some(candidates), _) => {
                let is_empty = candidates.is_empty() || candidates.iter().any(String::is_empty);
                refuse_if(is_empty, "`candidates` must list some strings, and no empty one")?;
                let (under, prompt) = (self.overlay_request(&prompt), prompt.with_reply(&call.text));
                let query = ReadoutRequest { prompt, candidates: candidates.clone(), under };
                let probs = none_if_too_long(self.model.choice_probs(&query).await)?;
                probs.map(|probs| Readout { prompt: query.prompt.to_string(), candidates: query.candidates, ..probs })
            }
            (None, Some(trace)) => {
                // Treat all of the text as reasoning, inside a think block if the trace has one.
                let (opened, text) =
                    (trace.reasoning.empty_reply_to(prompt), call.text.trim_start().strip_prefix(THINK_OPEN));
                let text = text.unwrap_or(&call.text).trim_end();
                self.read_out(&item, &opened.with_chain(text), usize::from(!text.is_empty())).await?
            }
            (None, None) => return Err(Error::Input("a readout needs a `trace`, or `candidates` to score".into())),
        };
        let answer = readout.as_ref().and_then(|readout| readout.outcome().answer);
        let shared = readout.iter().filter(|_| answer.is_some());
        let shares = shared.flat_map(|readout| (0..readout.probs.len()).map(|option| readout.share(option))).collect();
        let comparable = trace.filter(|_| call.options.is_none() && call.candidates.is_none());
        let changed = comparable
            .zip(readout.as_ref())
            .and_then(|(trace, readout)| readout.outcome().differs_from(&trace.outcome()));
        Ok(ReadoutResponse { answer, changed, shares, readout })
    }

    /// Returns the item (empty if the request names no trace) and the prompt up to the start of the model's reply.
    fn opening(&self, call: &CustomRequest, trace: Option<&Trace>) -> Result<(Item, Input)> {
        let changes_item = call.question.is_some() || call.options.is_some();
        refuse_if(
            changes_item && trace.is_none(),
            "`question` and `options` replace a trace's; name its id in `trace`",
        )?;
        match (trace, &call.messages, &call.prompt) {
            (Some(trace), None, None) => {
                let item = trace.shown_item();
                let options = call.options.clone().unwrap_or_else(|| item.options.clone());
                let is_fit = options.len().min(2) == item.options.len().min(2) && !options.contains(&String::new());
                refuse_if(!is_fit, "`options` must list two or more texts, and only where the trace has options")?;
                let item =
                    Item { question: call.question.clone().unwrap_or(item.question), options, gold: None, ..item };
                let prompt = match !changes_item && trace.cell == *self.cell && call.repeat.is_none() {
                    true => trace.reasoning.prompt.clone(),
                    false => self.prompt(&item, &Framing::default(), ReplyMode::Reasoning)?,
                };
                Ok((item, prompt))
            }
            (None, Some(messages), None) if !messages.is_empty() => {
                let has_tool = messages.iter().any(|message| message.role == Role::Tool);
                refuse_if(has_tool, "a message's `role` must be `system`, `user` or `assistant`")?;
                let earlier = self.preamble(&Framing::default(), ReplyMode::Reasoning)?;
                Ok((Item::default(), self.render(&[earlier, messages.clone()].concat())?))
            }
            (None, None, Some(prompt)) if !prompt.is_empty() => {
                // A script may send back a trace's stored prompt. For a chat server, that text encodes a conversation.
                let is_raw = self.model.card().protocol() == Protocol::Exact;
                Ok((Item::default(), if is_raw { prompt.clone().into() } else { Input::from_stored(prompt.clone()) }))
            }
            _ => Err(Error::Input("give exactly one of `trace`, `messages` and `prompt`, and not an empty one".into())),
        }
    }
}

fn refuse_if(is_wrong: bool, advice: &str) -> Result<()> {
    if is_wrong { Err(Error::Input(advice.into())) } else { Ok(()) }
}
