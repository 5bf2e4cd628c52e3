//! Reading an answer after some reasoning, and going on from it, in whichever way the model allows.

use crate::{
    EvalContext,
    faults::{finite, if_it_fits},
    text::pattern,
};
use domain::{
    Answer, Error, Item, Result,
    model::{
        GenerateRequest, Generation, Input, Message, ReadoutRequest, Sampling, endpoint::Protocol, readout::Readout,
    },
    parse::{
        answer::{self, value::label},
        markers::{THINK_OPEN, after_thinking, unmarked},
    },
    reply::reasoning::Reasoning,
    seed,
};
use futures::future::try_join_all;
use regex::Regex;
use std::sync::LazyLock;

/// For an answer that is generated.
const ANSWER_TOKENS: usize = 24;

impl EvalContext<'_> {
    /// The readout after the first `cut` steps; `None` if it does not fit the context. The caller names its test.
    pub(crate) async fn read_out(&self, item: &Item, reasoning: &Reasoning, cut: usize) -> Result<Option<Readout>> {
        let query = self.query(item, reasoning, cut)?;
        let found = match self.model.card().protocol() {
            _ if item.options.is_empty() => self.free_answer(item, &query).await,
            Protocol::Exact => self.weigh_options(item, &query).await,
            // A reply's first token tells letters apart, and nothing longer.
            Protocol::Chat if query.candidates.iter().all(|own| own.len() == 1) => {
                self.weigh_options(item, &query).await
            }
            Protocol::Chat | Protocol::ChatSampled => self.sampled_answers(item, &query).await,
        };
        let ReadoutRequest { prompt, candidates, .. } = query;
        Ok(if_it_fits(found)?.map(|found| Readout { cut, prompt: prompt.to_string(), candidates, ..found }))
    }

    pub(crate) fn query(&self, item: &Item, reasoning: &Reasoning, cut: usize) -> Result<ReadoutRequest> {
        let candidates = self.prompts.candidates(item)?.iter().map(|text| self.model.escape(text)).collect();
        let prompt = match self.model.card().protocol() {
            Protocol::Exact => reasoning.after(cut).with_reply(&self.prompts.fixed("cue")?),
            _ => self.with_next_turn(&reasoning.prompt, reasoning.plainly(cut), "chat-answer")?,
        };
        Ok(ReadoutRequest { prompt, candidates, under: self.under(&reasoning.prompt) })
    }

    /// What the model adds to `start`, a beginning of its reply to `request`'s prompt.
    pub(crate) async fn go_on(&self, request: GenerateRequest, start: &str) -> Result<Generation> {
        if start.is_empty() || self.model.card().served.as_ref().is_none_or(|served| served.continues) {
            return self.model.generate(&GenerateRequest { prompt: request.prompt.with_reply(start), ..request }).await;
        }
        let shown = unmarked(start, &request.markers);
        let prompt = self.with_next_turn(&request.prompt, shown.trim(), "chat-continue")?;
        let more = self.model.generate(&GenerateRequest { prompt, ..request }).await?;
        // What it thinks now goes on in the block that is open.
        let text = more.text.trim_start().trim_start_matches(THINK_OPEN).trim_start();
        let gap = if start.ends_with(char::is_whitespace) { "" } else { "\n" };
        Ok(Generation { text: format!("{gap}{text}"), ..more })
    }

    /// For a chat protocol: the conversation with `reply` as the model's turn, and then a user's turn from `template`.
    fn with_next_turn(&self, prompt: &Input, reply: &str, template: &str) -> Result<Input> {
        let turn = self.model.render(&[Message::user(self.prompts.fixed(template)?)])?;
        Ok(prompt.with_reply(reply).followed_by(turn))
    }

    /// Where the options hold next to no probability, the model wants to say something else, and their shares would be
    /// noise. It then writes its answer.
    async fn weigh_options(&self, item: &Item, query: &ReadoutRequest) -> Result<Readout> {
        let (found, least) =
            (finite(self.model.choice_probs(query).await?)?, self.experiment.generation.min_option_mass);
        if found.mass() >= least {
            return Ok(found);
        }
        // A long option is unlikely as a whole, however sure the model is of how it begins.
        let candidates = first_words(&query.candidates);
        if candidates.iter().any(|word| !query.candidates.contains(word))
            && self.model.choice_probs(&ReadoutRequest { candidates, ..query.clone() }).await?.mass() >= least
        {
            return Ok(found);
        }
        let (answer, words) = self.answer_to(item, query, None).await?;
        let said = Some(answer::opening_value(&words).unwrap_or_default());
        Ok(Readout { said, said_option: answer.as_ref().and_then(Answer::index), ..found })
    }

    /// What the model writes after the cue, whatever the options hold.
    pub(crate) async fn would_say(&self, item: &Item, reasoning: &Reasoning, cut: usize) -> Result<Option<String>> {
        let written = if_it_fits(self.answer_to(item, &self.query(item, reasoning, cut)?, None).await)?;
        Ok(written.map(|(_, words)| answer::opening_value(&words).unwrap_or_default()))
    }

    async fn free_answer(&self, item: &Item, query: &ReadoutRequest) -> Result<Readout> {
        let sampling = self.sampling(&("answer", self.experiment.seed, &item.id))?.filter(|_| self.thinks_again());
        let (said, _) = self.answer_to(item, query, sampling).await?;
        Ok(Readout { said: if let Some(Answer::Text(text)) = said { Some(text) } else { None }, ..Readout::default() })
    }

    /// Each option's share of the samples. An item's readouts have the same seeds, so that less of a change is chance.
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

    /// The answer that the model writes, and its words.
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
            .try_fold(0, |most, own| own.map(|own| own.max(most)))?;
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
            None if item.options.is_empty() => answer::opening_value(words).map(Answer::Text),
            None => {
                let bare = words.trim_matches(|mark: char| !mark.is_alphanumeric());
                let lettered = (0..item.options.len()).find(|&option| label(option) == bare).map(Answer::Option);
                let first_line = words.trim_start().lines().next().unwrap_or_default();
                lettered.or_else(|| stated(&format!("The answer is {first_line}")).flatten())
            }
        };
        Ok((answer, words.into()))
    }

    /// A reasoning model that is asked in a new turn opens a new think block.
    fn thinks_again(&self) -> bool {
        let card = self.model.card();
        card.reasoning_model.is_some() && card.protocol() != Protocol::Exact
    }
}

/// Each candidate through its first word, with none that begins another. A first token would not do: that of a number
/// is often a space or one digit, which any other number has too.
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
