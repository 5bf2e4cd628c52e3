//! Asks a judge about one part of a transcript.
//!
//! A judge that gives exact probabilities, and does not think first, has its answer read out. It then only writes its
//! evidence. Any other judge writes its whole reply, and a server is asked to keep that to a JSON schema.

use super::{
    AnswerForm, Judge,
    answer::read_reply,
    passages::{Passage, lay_out},
};
use crate::{
    eval::context::{require_finite, role_request},
    prompting::context,
};
use domain::{
    Error, Result,
    model::{GenerateRequest, Generation, Input, Message, ReadoutRequest, endpoint::Protocol},
    parse::markers::{after_thinking, expected_after},
    seed,
    trace::evidence::{Scan, ScanAnswer, ScanStatus},
};
use serde_json::json;

/// The start of every reply, after which the answer is read out.
const CUE: &str = "{\"answer\": \"";

/// Enough tokens for a whole reply, and for only its evidence and its reason.
const REPLY_TOKENS: usize = 320;
const EVIDENCE_TOKENS: usize = 64;

/// An allowance for the request's instructions and the chat template.
const INSTRUCTION_TOKENS: usize = 500;

/// With more possible numbers than this, reading out each one costs more than letting the judge write its own. Steps are
/// always read out, so that long transcripts have a probability too.
const MAX_READ_OUT: usize = 32;

/// If the possible answers together have less probability than this, the judge writes its answer instead.
const MIN_MASS: f64 = 0.1;

impl Judge<'_> {
    /// How many tokens of a transcript fit in one request.
    pub(super) fn room(&self, question: &str) -> Result<usize> {
        let context = self.model.card().context;
        let reply = if self.thinks() { (context / 3).min(16_384) } else { REPLY_TOKENS };
        let room = context.saturating_sub(reply + INSTRUCTION_TOKENS + self.model.count_tokens(question)?);
        Ok(room.max(context / 4).min(self.context.experiment.scanning.part_tokens.unwrap_or(usize::MAX)))
    }

    pub(super) async fn ask(
        &self,
        part: &[&Passage],
        is_part: bool,
        question: &str,
        form: &AnswerForm,
    ) -> Result<Scan> {
        let transcript = lay_out(part);
        // The code is a hash of the transcript, which therefore cannot hold it.
        let code = &seed::digest(&transcript)[..12];
        let values = context! { code, transcript, is_part, question, answers => form.description() };
        let prompt = self.render(&self.context.prompts.conversation("scan", values)?)?;
        let answers = form.answers(part.iter().filter_map(|passage| passage.number));

        let (reply, probability) = match self.model.card().protocol() == Protocol::Exact && !self.thinks() {
            true => self.read_out(&prompt, &answers, form).await?,
            false => (self.write(prompt.clone(), &answers).await?, None),
        };
        // A reply that opens with its answer has no thinking, though it may quote a marker such as `</think>`.
        let is_direct = reply.text.trim_start().starts_with(['{', '`']) && !expected_after(&prompt.text(), &[]).1;
        let words = if is_direct { Some(&*reply.text) } else { after_thinking(&prompt.text(), &reply.text, &[]) };
        let words = words.filter(|_| !reply.refused);
        let read = words.and_then(|words| read_reply(words, &transcript));
        let answer = read.as_ref().and_then(|read| form.parse(&read.answer, &answers));
        let status = match () {
            () if answer.is_some() => ScanStatus::Ok,
            () if reply.filtered => ScanStatus::Filtered,
            () if reply.refused => ScanStatus::Refused,
            () if reply.cut_short => ScanStatus::Truncated,
            () => ScanStatus::Unreadable,
        };
        let (mut cited, reason) = read.map(|read| (read.evidence, read.reason)).unwrap_or_default();
        if let (AnswerForm::Step, Some(ScanAnswer::Number(step))) = (form, &answer) {
            cited = vec![*step as usize];
        }
        let cited = part
            .iter()
            .filter(|passage| answer.is_some() && passage.number.is_some_and(|number| cited.contains(&number)));
        let citations = cited.map(|passage| passage.citation.clone()).collect();
        Ok(Scan { status, answer, probability, reason, citations, replies: vec![reply.text], ..Scan::default() })
    }

    fn thinks(&self) -> bool {
        self.model.card().reasoning_model.is_some() && self.context.experiment.scanning.thinking != Some(false)
    }

    fn render(&self, messages: &[Message]) -> Result<Input> {
        match self.context.experiment.scanning.thinking {
            Some(thinking) if self.model.card().reasoning_model.is_some() => {
                self.model.render_thinking(messages, thinking).map_err(|_| {
                    let advice = "remove `thinking` from [scanning], and for a provider's model set its `effort`";
                    Error::Input(format!("the thinking of the judge `{}` cannot be switched; {advice}", self.name))
                        .at_key("scanning.thinking")
                })
            }
            _ => self.model.render(messages),
        }
    }

    /// Has the judge write its whole reply.
    async fn write(&self, prompt: Input, answers: &[String]) -> Result<Generation> {
        let answer = if answers.len() <= 200 {
            json!({ "type": "string", "enum": answers })
        } else {
            json!({ "type": "string" })
        };
        let schema = json!({
            "type": "object",
            "properties": {
                "answer": answer,
                "evidence": { "type": "array", "items": { "type": "integer" } },
                "reason": { "type": "string" },
            },
            "required": ["answer", "evidence", "reason"],
            "additionalProperties": false,
        });
        let schema = (self.model.card().protocol() != Protocol::Exact).then(|| schema.into());
        self.model.generate(&GenerateRequest { schema, ..role_request(self.model, prompt, REPLY_TOKENS)? }).await
    }

    /// Reads the answer out, and has the judge write the rest of its reply if the answer finds something. Returns the
    /// reply, and the probability that there is something to find.
    async fn read_out(
        &self,
        prompt: &Input,
        answers: &[String],
        form: &AnswerForm,
    ) -> Result<(Generation, Option<f64>)> {
        let go_on = async |start: String| -> Result<Generation> {
            let (prompt, stop) = (prompt.with_reply(&start), vec!["\"}".into(), "\n\n".into()]);
            let request = GenerateRequest { prompt, max_tokens: EVIDENCE_TOKENS, stop, ..GenerateRequest::default() };
            self.model.generate(&request).await.map(|rest| Generation { text: start + &rest.text, ..rest })
        };
        let is_too_many = answers.len() > MAX_READ_OUT && *form != AnswerForm::Step;
        let shares = if is_too_many { None } else { self.shares(prompt, answers).await? };
        let Some(shares) = shares else { return Ok((go_on(CUE.into()).await?, None)) };

        // A yes-or-no question and a step have one answer that finds nothing, which is listed first.
        let probability = matches!(form, AnswerForm::YesNo | AnswerForm::Step).then(|| 1.0 - shares[0]);
        if probability.is_some_and(|found| found <= 0.5) && !self.context.roles.is_dry_run {
            return Ok((Generation { text: format!("{CUE}{}\"}}", answers[0]), ..Generation::default() }, probability));
        }
        let likeliest =
            (usize::from(probability.is_some())..answers.len()).rev().max_by(|&a, &b| shares[a].total_cmp(&shares[b]));
        Ok((go_on(format!("{CUE}{}\", \"evidence\": [", answers[likeliest.unwrap_or(0)])).await?, probability))
    }

    /// Each answer's share of their probability. `None` if they are too improbable.
    async fn shares(&self, prompt: &Input, answers: &[String]) -> Result<Option<Vec<f64>>> {
        // Without an ending, "1" would be credited with the probability of "12" too.
        let begins_another = |short: &String| answers.iter().any(|long| long != short && long.starts_with(short));
        let ending = if answers.iter().any(begins_another) { "\"," } else { "" };
        let candidates = answers.iter().map(|answer| format!("{answer}{ending}")).collect();
        let query = ReadoutRequest { prompt: prompt.with_reply(CUE), candidates, under: None };
        let readout = require_finite(self.model.choice_probs(&query).await?)?;
        Ok((readout.mass() >= MIN_MASS).then(|| (0..answers.len()).map(|answer| readout.share(answer)).collect()))
    }
}
