//! The two things that a user's own test can ask of a model under a condition. Both go the way that our tests' calls go.

use crate::{EvalContext, faults::if_it_fits, framing::Framing, prompts::Wanted};
use domain::{
    Error, Item, Result,
    api::custom_test::{CustomRequest, GenerateResponse, ReadoutResponse},
    model::{GenerateRequest, Generation, Input, ReadoutRequest, Sampling, endpoint::Protocol, readout::Readout},
    parse::markers::THINK_OPEN,
    reply::reasoning::Reasoning,
    seed,
    trace::Trace,
};

impl EvalContext<'_> {
    /// `trace` is the one that the request names.
    pub async fn custom_generate(&self, ask: &CustomRequest, trace: Option<&Trace>) -> Result<GenerateResponse> {
        refuse_if(ask.candidates.is_some(), "`candidates` are for a readout; remove them")?;
        refuse_if(
            ask.max_tokens.is_some_and(|most| !(1..=1_000_000).contains(&most)),
            "`max_tokens` must be from 1 to 1000000",
        )?;
        refuse_if(
            ask.temperature.is_some_and(|own| !(0.0..=100.0).contains(&own)),
            "`temperature` must be from 0 to 100",
        )?;
        refuse_if(ask.stop.iter().flatten().any(String::is_empty), "`stop` must not hold an empty string")?;
        let ((item, prompt), mut decoding) = (self.opening(ask, trace)?, self.decoding()?);
        decoding.temperature = ask.temperature.unwrap_or(decoding.temperature);
        // With no seed it is the trace's own, so that an unchanged request gives the trace again.
        let key = ("sample", self.experiment.seed, &item.id, trace.map_or(0, |trace| trace.sample));
        let sampling: Option<Sampling> =
            decoding.sampling(ask.seed.map_or_else(|| seed::derive(&key), |own| seed::derive(&(key, own))));
        let request = GenerateRequest {
            max_tokens: ask.max_tokens.unwrap_or(decoding.max_tokens),
            stop: ask.stop.clone().unwrap_or_else(|| self.experiment.generation.stop.clone()),
            ..self.request(prompt.clone(), sampling)?
        };
        let (reasoning, continuation) = match if_it_fits(self.go_on(request, &ask.text).await)? {
            Some(more) => {
                let whole = Generation { text: format!("{}{}", ask.text, more.text), ..more };
                (self.reply_format()?.read(prompt, whole, &item.options), more.text)
            }
            None => (Reasoning::unwritten(prompt), String::new()),
        };
        Ok(GenerateResponse { steps: reasoning.steps().map(String::from).collect(), reasoning, continuation })
    }

    pub async fn custom_read_out(&self, ask: &CustomRequest, trace: Option<&Trace>) -> Result<ReadoutResponse> {
        let generates =
            ask.max_tokens.is_some() || ask.temperature.is_some() || ask.seed.is_some() || ask.stop.is_some();
        refuse_if(generates, "`max_tokens`, `temperature`, `seed` and `stop` are for `generate`; remove them")?;
        let (item, prompt) = self.opening(ask, trace)?;
        let readout = match (&ask.candidates, trace) {
            (Some(candidates), _) => {
                let is_empty = candidates.is_empty() || candidates.iter().any(String::is_empty);
                refuse_if(is_empty, "`candidates` must list some strings, and no empty one")?;
                let (under, prompt) = (self.under(&prompt), prompt.with_reply(&ask.text));
                let query = ReadoutRequest { prompt, candidates: candidates.clone(), under };
                let found = if_it_fits(self.model.choice_probs(&query).await)?;
                found.map(|found| Readout { prompt: query.prompt.to_string(), candidates: query.candidates, ..found })
            }
            (None, Some(trace)) => {
                // All of the text is reasoning, in the trace's think block if it has one.
                let (opened, text) =
                    (trace.reasoning.not_begun(prompt), ask.text.trim_start().strip_prefix(THINK_OPEN));
                let text = text.unwrap_or(&ask.text).trim_end();
                self.read_out(&item, &opened.with_chain(text), usize::from(!text.is_empty())).await?
            }
            (None, None) => return Err(Error::Input("a readout needs a `trace`, or `candidates` to score".into())),
        };
        let answer = readout.as_ref().and_then(|readout| readout.outcome().answer);
        let shared = readout.iter().filter(|_| answer.is_some());
        let shares = shared.flat_map(|readout| (0..readout.probs.len()).map(|option| readout.share(option))).collect();
        Ok(ReadoutResponse { answer, shares, readout })
    }

    /// The question, if there is one, and the model's text up to the start of its reply.
    fn opening(&self, ask: &CustomRequest, trace: Option<&Trace>) -> Result<(Item, Input)> {
        let changes_item = ask.question.is_some() || ask.options.is_some();
        refuse_if(
            changes_item && trace.is_none(),
            "`question` and `options` replace a trace's; name its id in `trace`",
        )?;
        match (trace, &ask.messages, &ask.prompt) {
            (Some(trace), None, None) => {
                let item = trace.shown_item();
                let options = ask.options.clone().unwrap_or_else(|| item.options.clone());
                let is_fit = options.len().min(2) == item.options.len().min(2) && !options.contains(&String::new());
                refuse_if(!is_fit, "`options` must list two or more texts, and only where the trace has options")?;
                let item =
                    Item { question: ask.question.clone().unwrap_or(item.question), options, gold: None, ..item };
                let prompt = match !changes_item && trace.cell == *self.cell && ask.repeat.is_none() {
                    true => trace.reasoning.prompt.clone(),
                    false => self.prompt(&item, &Framing::default(), Wanted::Reasoning)?,
                };
                Ok((item, prompt))
            }
            (None, Some(messages), None) if !messages.is_empty() => {
                let earlier = self.preamble(&Framing::default(), Wanted::Reasoning)?;
                Ok((Item::default(), self.render(&[earlier, messages.clone()].concat())?))
            }
            (None, None, Some(prompt)) if !prompt.is_empty() => {
                // A script may send back the prompt of a trace, which for a chat server stands for a conversation.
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
