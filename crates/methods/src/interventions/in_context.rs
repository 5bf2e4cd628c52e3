//! `in-context`: shows examples as earlier turns of the conversation.

use super::{
    ConditionBuilder, PreparedCondition,
    examples::{Amount, summary},
};
use crate::{
    eval::EvalContext,
    prompting::{Framing, ReplyMode},
};
use domain::{
    Error, Item, Result,
    experiment::condition::{ExampleSelection, Strategy},
    results::preparation::Preparation,
};

/// The tokens to reserve for reading the answer after a reply: a cue such as "The answer is (", and a short answer.
const READOUT: usize = 16;

impl ConditionBuilder<'_> {
    pub(super) async fn in_context(&self, selection: &ExampleSelection, count: usize) -> Result<PreparedCondition> {
        let is_nearest = selection.strategy == Strategy::Similar;
        let chosen =
            self.choose(selection, if is_nearest { Amount::Share(1.0) } else { Amount::Count(count) }, None).await?;
        if chosen.len() < count {
            return Err(self.too_few(selection, count, chosen.len()));
        }
        let mut prepared = PreparedCondition {
            record: Preparation { examples: Some(summary(&chosen)), ..Default::default() },
            ..PreparedCondition::default()
        };
        for example in &chosen {
            prepared.conversations.push(self.chat(example, self.base.example_turns(&example.item)?));
            prepared.examples.push(example.item.clone());
        }
        if is_nearest {
            let embedder = self.base.roles.embedder()?;
            let embeddings = prepared.examples.iter().map(|example| embedder.embed(&example.question)).collect();
            prepared.nearest = Some((count, crate::eval::run_concurrently(embeddings, self.concurrency).await?));
        }
        Ok(prepared)
    }
}

/// Returns an error if the examples leave too little of the context for a reply. Replies would then be cut short, and
/// the model would be scored as if it had stopped there itself.
pub fn check_context_fits(context: EvalContext<'_>, item: &Item) -> Result<()> {
    if context.examples.is_empty() {
        return Ok(());
    }
    let tokens = |context: EvalContext| {
        context.model.count_tokens(&context.prompt(item, &Framing::default(), ReplyMode::Reasoning)?.text())
    };
    let context_length = context.model.card().context;
    let (prompt, alone, wanted) =
        (tokens(context)?, tokens(context.baseline())?, context.decoding()?.max_tokens + READOUT);
    // If a full-length reply would not fit even without examples, require only that a quarter of the context is left
    // for the reply.
    let reply = if alone + wanted <= context_length { wanted } else { context_length / 4 };
    if prompt + reply > context_length && alone + reply <= context_length {
        return Err(Error::Input(format!(
            "the examples overflow the context: with them a prompt has {prompt} tokens and its reply needs {reply}, but \
             the model holds {context_length}; lower `examples` or `max_tokens`"
        )));
    }
    Ok(())
}
