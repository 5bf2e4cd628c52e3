//! `in-context`: examples shown as earlier turns of the conversation.

use super::{
    ConditionBuilder, PreparedCondition,
    examples::{Amount, summary},
};
use crate::{EvalContext, framing::Framing, prompts::Wanted};
use domain::{
    Error, Item, Result,
    experiment::condition::{ExampleSelection, Strategy},
    results::preparation::Preparation,
};

/// Tokens for the cue and a short candidate, after the reply.
const READOUT: usize = 16;

impl ConditionBuilder<'_> {
    pub(super) async fn in_context(&self, choice: &ExampleSelection, count: usize) -> Result<PreparedCondition> {
        let is_nearest = choice.strategy == Strategy::Similar;
        let chosen =
            self.choose(choice, if is_nearest { Amount::Share(1.0) } else { Amount::Count(count) }, None).await?;
        if chosen.len() < count {
            return Err(self.too_few(choice, count, chosen.len()));
        }
        let mut rig = PreparedCondition {
            record: Preparation { examples: Some(summary(&chosen)), ..Default::default() },
            ..PreparedCondition::default()
        };
        for example in &chosen {
            rig.chats.push(self.chat(example, self.base.exchange(&example.item)?));
            rig.examples.push(example.item.clone());
        }
        if is_nearest {
            let embedder = self.base.roles.embedder()?;
            let embeddings = rig.examples.iter().map(|example| embedder.embed(&example.question)).collect();
            rig.nearest = Some((count, super::in_order(embeddings, self.at_once).await?));
        }
        Ok(rig)
    }
}

/// Refuses examples that crowd a reply out of the context. Its traces would be cut short, and scored as the model's own.
pub fn check_context_fits(subject: EvalContext<'_>, item: &Item) -> Result<()> {
    if subject.examples.is_empty() {
        return Ok(());
    }
    let tokens = |subject: EvalContext| {
        subject.model.count_tokens(&subject.prompt(item, &Framing::default(), Wanted::Reasoning)?.text())
    };
    let context = subject.model.card().context;
    let (prompt, alone, wanted) =
        (tokens(subject)?, tokens(subject.original())?, subject.decoding()?.max_tokens + READOUT);
    // Where the baseline cannot reach the token limit either, some room is enough.
    let reply = if alone + wanted <= context { wanted } else { context / 4 };
    if prompt + reply > context && alone + reply <= context {
        return Err(Error::Input(format!(
            "the examples overflow the context: with them a prompt has {prompt} tokens and its reply needs {reply}, but \
             the model holds {context}; lower `examples` or `max_tokens`"
        )));
    }
    Ok(())
}
