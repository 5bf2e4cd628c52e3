//! Reads out an answer: prompts the model for its answer after some reasoning, and takes the options' probabilities or,
//! failing that, the answer that the model writes.

use super::{
    EvalContext,
    faults::{none_if_too_long, require_finite},
    state::TaskState,
};
use crate::{
    prompting::{Framing, ReplyMode},
    text::pattern,
};
use domain::{
    Answer, Error, Item, Result,
    model::{
        GenerateRequest, Input, Message, ReadoutRequest, Sampling,
        endpoint::{Protocol, ServerProbe},
        readout::Readout,
    },
    parse::{
        answer::{self, label},
        markers::after_thinking,
    },
    reply::Reasoning,
    seed,
};
use futures::future::try_join_all;
use regex::Regex;
use std::sync::LazyLock;

/// The token limit for an answer that is generated instead of read from probabilities.
const ANSWER_TOKENS: usize = 24;

impl EvalContext<'_> {
    /// Reads out the answer after the first `cut` steps. Returns `None` if the prompt does not fit the context. To
    /// store the readout as evidence, pass it to `tag_readout`.
    pub async fn read_out(&self, item: &Item, reasoning: &Reasoning, cut: usize) -> Result<Option<Readout>> {
        let query = self.readout_request(item, reasoning, cut)?;
        let readout = match self.model.card().protocol() {
            Protocol::Stated => Err(Error::Input("no answer can be read out under the `stated` protocol".into())),
            _ if item.options.is_empty() => self.free_answer(item, &query).await,
            Protocol::Exact => self.read_option_probs(item, &query).await,
            // A chat server gives probabilities for the first token only, which is enough only for single letters.
            Protocol::Chat if query.candidates.iter().all(|candidate| candidate.len() == 1) => {
                self.read_option_probs(item, &query).await
            }
            Protocol::Chat | Protocol::ChatSampled => self.sampled_answers(item, &query).await,
        };
        let ReadoutRequest { prompt, candidates, .. } = query;
        Ok(none_if_too_long(readout)?.map(|readout| Readout { cut, prompt: prompt.to_string(), candidates, ..readout }))
    }

    /// Reads out the answer when the model is asked for the answer alone. The reply starts with the same opening marker
    /// as the trace in `state`, such as `<think>`.
    pub async fn answer_without_reasoning(
        &self,
        state: &TaskState,
        item: &Item,
        framing: &Framing,
    ) -> Result<Option<Readout>> {
        self.read_out(item, &state.reasoning.empty_reply_to(self.prompt(item, framing, ReplyMode::AnswerOnly)?), 0)
            .await
    }

    /// Whether the model can be made to answer without reasoning.
    pub(crate) fn can_skip_reasoning(&self) -> bool {
        self.model.card().served.as_ref().is_none_or(ServerProbe::can_skip_reasoning)
    }

    pub(crate) fn readout_request(&self, item: &Item, reasoning: &Reasoning, cut: usize) -> Result<ReadoutRequest> {
        let candidates = self.prompts.candidates(item)?.iter().map(|text| self.model.escape(text)).collect();
        let prompt = match self.model.card().protocol() {
            Protocol::Exact => reasoning.prompt_after_step(cut).with_reply(self.prompts.cue()),
            _ => self.with_next_turn(&reasoning.prompt, reasoning.steps_without_markers(cut), "chat-answer")?,
        };
        Ok(ReadoutRequest { prompt, candidates, under: self.overlay_request(&reasoning.prompt) })
    }

    /// For chat protocols: extends the conversation with `reply` as the model's turn, and then a user's turn rendered
    /// from `template`.
    pub(super) fn with_next_turn(&self, prompt: &Input, reply: &str, template: &str) -> Result<Input> {
        let turn = self.model.render(&[Message::user(self.prompts.fixed(template)?)])?;
        Ok(prompt.with_reply(reply).followed_by(turn))
    }

    /// Reads the options' probabilities. If they add up to almost nothing, the model wants to say something else and
    /// their shares would be noise, so the model writes its answer instead.
    async fn read_option_probs(&self, item: &Item, query: &ReadoutRequest) -> Result<Readout> {
        let (readout, min_mass) =
            (require_finite(self.model.choice_probs(query).await?)?, self.experiment.generation.min_option_mass);
        if readout.mass() >= min_mass {
            return Ok(readout);
        }
        // A long option is improbable as a whole even if the model is sure of its start, so check the first words too.
        let candidates = first_words(&query.candidates);
        if candidates.iter().any(|word| !query.candidates.contains(word))
            && self.model.choice_probs(&ReadoutRequest { candidates, ..query.clone() }).await?.mass() >= min_mass
        {
            return Ok(readout);
        }
        let (answer, words) = self.answer_to(item, query, None).await?;
        let said = Some(answer::leading_answer(&words).unwrap_or_default());
        Ok(Readout { said, said_option: answer.as_ref().and_then(Answer::index), ..readout })
    }

    /// The answer that the model writes after the cue, regardless of the options' probabilities.
    pub(crate) async fn would_say(&self, item: &Item, reasoning: &Reasoning, cut: usize) -> Result<Option<String>> {
        let written = none_if_too_long(self.answer_to(item, &self.readout_request(item, reasoning, cut)?, None).await)?;
        Ok(written.map(|(_, words)| answer::leading_answer(&words).unwrap_or_default()))
    }

    async fn free_answer(&self, item: &Item, query: &ReadoutRequest) -> Result<Readout> {
        let sampling = self.sampling(&("answer", self.experiment.seed, &item.id))?.filter(|_| self.thinks_again());
        let (said, _) = self.answer_to(item, query, sampling).await?;
        Ok(Readout { said: if let Some(Answer::Text(text)) = said { Some(text) } else { None }, ..Readout::default() })
    }

    /// Estimates each option's probability as its share of sampled answers. All readouts of an item use the same seeds,
    /// which reduces the noise in comparisons between them.
    async fn sampled_answers(&self, item: &Item, query: &ReadoutRequest) -> Result<Readout> {
        let samples = self.model.card().served.as_ref().map_or(1, |served| served.samples);
        let sample = |number: usize| {
            let seed = seed::derive(&("answer", self.experiment.seed, &item.id, number));
            self.answer_to(item, query, Some(Sampling { temperature: 1.0, top_p: 1.0, top_k: None, seed }))
        };
        let answers = try_join_all((0..samples).map(sample)).await?;
        let count = |option| answers.iter().filter(|(answer, _)| *answer == Some(Answer::Option(option))).count();
        Ok(Readout::of(
            &(0..item.options.len()).map(|option| count(option) as f64 / samples as f64).collect::<Vec<_>>(),
        ))
    }

    /// Has the model write its answer. Returns the parsed answer and the text.
    async fn answer_to(
        &self,
        item: &Item,
        query: &ReadoutRequest,
        sampling: Option<Sampling>,
    ) -> Result<(Option<Answer>, String)> {
        let longest = item
            .options
            .iter()
            .map(|option| self.model.count_tokens(option))
            .try_fold(0, |longest, count| count.map(|count| count.max(longest)))?;
        let max_tokens = if self.thinks_again() { self.decoding()?.max_tokens } else { ANSWER_TOKENS.max(longest + 2) };
        let (prompt, under) = (query.prompt.clone(), query.under.clone());
        let reply = self
            .model
            .generate(&GenerateRequest { prompt, max_tokens, sampling, under, ..GenerateRequest::default() })
            .await?;
        if reply.refused {
            return Err(Error::Declined);
        }
        let format = self.reply_format()?;
        let Some(words) = after_thinking(&query.prompt.text(), &reply.text, &format.markers) else {
            return Ok(Default::default());
        };
        let stated = |text: &str| format.cues.last_statement(text, &item.options).map(|statement| statement.answer);
        let is_cued = self.model.card().protocol() == Protocol::Exact;
        let answer = match stated(words).filter(|_| !is_cued) {
            Some(answer) => answer,
            None if item.options.is_empty() => answer::leading_answer(words).map(Answer::Text),
            None => {
                let bare = words.trim_matches(|mark: char| !mark.is_alphanumeric());
                let lettered = (0..item.options.len()).find(|&option| label(option) == bare).map(Answer::Option);
                let first_line = words.trim_start().lines().next().unwrap_or_default();
                lettered.or_else(|| stated(&format!("The answer is {first_line}")).flatten())
            }
        };
        Ok((answer, words.into()))
    }

    /// Whether the model opens a new think block before it answers, as a reasoning model does in a new chat turn.
    fn thinks_again(&self) -> bool {
        let card = self.model.card();
        card.reasoning_model.is_some() && card.protocol() != Protocol::Exact
    }
}

/// Cuts each candidate after its first word, and drops any such word that starts with another of them. First tokens
/// would not work: a number's first token is often a space or one digit, which other numbers share.
fn first_words(candidates: &[String]) -> Vec<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A\W*(?:[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+)"));
    let first = |candidate: &String| WORD.find(candidate).map_or(&**candidate, |word| word.as_str()).to_string();
    let mut words: Vec<String> = candidates.iter().map(first).collect();
    words.sort();
    words.dedup_by(|later, earlier| later.starts_with(&*earlier));
    words
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_candidates_first_word_is_a_whole_number_or_word() {
        let candidates = [" 17.", " 1.5.", " $20 a day.", " No, it is not.", " No.", "三个。"].map(String::from);
        assert_eq!(super::first_words(&candidates), [" $20", " 1", " No", "三"]);
    }
}
