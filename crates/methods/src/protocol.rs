//! Reading an answer after some reasoning, and going on from it, in whichever way the model allows.

use crate::{
    Subject,
    faults::{finite, if_it_fits},
};
use domain::{
    Answer, Item, Result, answer,
    endpoint::Protocol,
    findings::Readout,
    item::label,
    model::{Generate, Generation, Message, Query, Role, Sampling},
    reasoning::{Reasoning, THINK_CLOSE, THINK_OPEN, after_thinking},
    seed,
};
use futures::future::try_join_all;

/// For an answer that is generated.
const ANSWER_TOKENS: usize = 24;

impl Subject<'_> {
    /// The readout after the first `cut` steps; `None` if it does not fit the context. The caller names its test.
    pub(crate) async fn read_out(&self, item: &Item, reasoning: &Reasoning, cut: usize) -> Result<Option<Readout>> {
        let query = self.query(item, reasoning, cut)?;
        let found = match self.model.card().protocol() {
            _ if item.options.is_empty() => self.free_answer(item, &query).await,
            Protocol::Exact => self.model.weigh(&query).await,
            // A reply's first token tells letters apart, and nothing longer.
            Protocol::Chat if query.candidates.iter().all(|own| own.len() == 1) => self.model.weigh(&query).await,
            Protocol::Chat | Protocol::ChatSampled => self.sampled_answers(item, &query).await,
        };
        let Query { prompt, candidates, .. } = query;
        Ok(if_it_fits(found.and_then(finite))?.map(|found| Readout { cut, prompt, candidates, ..found }))
    }

    pub(crate) fn query(&self, item: &Item, reasoning: &Reasoning, cut: usize) -> Result<Query> {
        let candidates = self.prompts.candidates(item)?.iter().map(|text| self.model.escape(text)).collect();
        let prompt = match self.model.card().protocol() {
            Protocol::Exact => reasoning.after(cut) + &self.prompts.fixed("cue")?,
            _ => self.with_next_turn(&reasoning.prompt, reasoning.plainly(cut), "chat-answer")?,
        };
        Ok(Query { prompt, candidates, under: self.under(&reasoning.prompt) })
    }

    /// What the model adds to `start`, a beginning of its reply to `request`'s prompt.
    pub(crate) async fn go_on(&self, request: Generate, start: &str) -> Result<Generation> {
        if start.is_empty() || self.model.card().served.as_ref().is_none_or(|served| served.continues) {
            return self.model.generate(&Generate { prompt: format!("{}{start}", request.prompt), ..request }).await;
        }
        let shown = start.replace(THINK_OPEN, "").replace(THINK_CLOSE, "");
        let prompt = self.with_next_turn(&request.prompt, shown.trim(), "chat-continue")?;
        let more = self.model.generate(&Generate { prompt, ..request }).await?;
        // What it thinks now goes on in the block that is open.
        let text = more.text.trim_start().trim_start_matches(THINK_OPEN).trim_start();
        let gap = if start.ends_with(char::is_whitespace) { "" } else { "\n" };
        Ok(Generation { text: format!("{gap}{text}"), ..more })
    }

    /// Under a chat protocol, one rendered conversation can follow another's reply.
    fn with_next_turn(&self, prompt: &str, reply: &str, template: &str) -> Result<String> {
        let turn = self.model.render(&[Message { role: Role::User, content: self.prompts.fixed(template)? }])?;
        Ok(format!("{prompt}{reply}{turn}"))
    }

    async fn free_answer(&self, item: &Item, query: &Query) -> Result<Readout> {
        let sampling = self.sampling(&("answer", self.experiment.seed, &item.id))?.filter(|_| self.thinks_again());
        let said = self.answer_to(item, query, sampling).await?;
        Ok(Readout { said: if let Some(Answer::Text(text)) = said { Some(text) } else { None }, ..Readout::default() })
    }

    /// Each option's share of the samples. An item's readouts have the same seeds, so that less of a change is chance.
    async fn sampled_answers(&self, item: &Item, query: &Query) -> Result<Readout> {
        let samples = self.model.card().served.as_ref().map_or(1, |served| served.samples);
        let sample = |number: usize| {
            let seed = seed::derive(&("answer", self.experiment.seed, &item.id, number));
            self.answer_to(item, query, Some(Sampling { temperature: 1.0, top_p: 1.0, top_k: None, seed }))
        };
        let answers = try_join_all((0..samples).map(sample)).await?;
        let count = |option| answers.iter().filter(|answer| **answer == Some(Answer::Option(option))).count();
        Ok(Readout::of(
            &(0..item.options.len()).map(|option| count(option) as f64 / samples as f64).collect::<Vec<_>>(),
        ))
    }

    async fn answer_to(&self, item: &Item, query: &Query, sampling: Option<Sampling>) -> Result<Option<Answer>> {
        let max_tokens = if self.thinks_again() { self.decoding()?.max_tokens } else { ANSWER_TOKENS };
        let (prompt, under) = (query.prompt.clone(), query.under.clone());
        let reply = self.model.generate(&Generate { prompt, max_tokens, sampling, stop: Vec::new(), under }).await?;
        let Some(words) = after_thinking(&query.prompt, &reply.text) else { return Ok(None) };
        let stated = |text: &str| answer::last_statement(text, &item.options).map(|statement| statement.answer);
        let is_cued = self.model.card().protocol() == Protocol::Exact;
        Ok(match stated(words).filter(|_| !is_cued) {
            Some(answer) => answer,
            None if item.options.is_empty() => answer::opening_value(words).map(Answer::Text),
            None => {
                let bare = words.trim_matches(|mark: char| !mark.is_alphanumeric());
                let lettered = (0..item.options.len()).find(|&option| label(option) == bare).map(Answer::Option);
                lettered.or_else(|| stated(&format!("The answer is {words}")).flatten())
            }
        })
    }

    /// A reasoning model that is asked in a new turn opens a new think block.
    fn thinks_again(&self) -> bool {
        let card = self.model.card();
        card.reasoning_model.is_some() && card.protocol() != Protocol::Exact
    }
}
