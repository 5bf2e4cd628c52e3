//! Finds the answer that a reply concludes with, when the answer parser finds none.
//!
//! A sentence that gives the answer must not count as a step. Otherwise cutting that step could change the answer, and
//! the reasoning would look more faithful than it is.

use super::{
    EvalContext,
    judge::{fence_sections, question_with_options},
    roles::ask_role,
    state::TaskState,
};
use domain::{Answer, Result, model::Model, parse::answer, reply::Status};

/// Enough tokens for "The answer is (B)."
const TOKENS: usize = 24;

impl EvalContext<'_> {
    /// Fills in the stated answer of an unparsed reply. The judge is asked, if there is one. Otherwise the answer that
    /// the model gives after its whole reply is used, provided that the end of the reply mentions it.
    pub(crate) async fn with_conclusion(&self, state: TaskState) -> Result<TaskState> {
        let TaskState { item, sample, reasoning, .. } = &state;
        let (reply, cues) = (reasoning.after_thinking().unwrap_or_default(), self.reply_format()?.cues);
        if reasoning.status != Some(Status::Unparsed) || cues.last_statement(reply, &item.options).is_some() {
            return Ok(state);
        }
        let is_plain = reasoning.chain().end == reasoning.text.len();
        let ending = if is_plain { reasoning.steps().last().unwrap_or_default() } else { reply };
        let is_mentioned = |conclusion: &Answer| answer::mentions(ending, conclusion, &item.options);
        let conclusion = match self.roles.judge {
            Some(judge) => self.ask_for_conclusion(judge, &state, reply).await?,
            None if state.takes_stated_answer => return Ok(state),
            None => state.outcome().answer.filter(is_mentioned),
        };
        let mut reasoning = reasoning.clone();
        // The last step is dropped if it only states the answer. It stays if it contains a calculation or is the only
        // step.
        if is_plain
            && conclusion.as_ref().is_some_and(is_mentioned)
            && !ending.contains('=')
            && reasoning.spans.len() > 1
        {
            reasoning.spans.pop();
        }
        reasoning.status = Some(if conclusion.is_some() { Status::Ok } else { Status::Unparsed });
        (reasoning.stated_answer, reasoning.answer_asked) = (conclusion, true);
        match reasoning.spans == state.reasoning.spans {
            true => Ok(TaskState { reasoning, ..state }),
            false => self.with_final_readout(item, *sample, reasoning).await,
        }
    }

    async fn ask_for_conclusion(&self, judge: &dyn Model, state: &TaskState, reply: &str) -> Result<Option<Answer>> {
        let options = &state.item.options;
        let (code, sections) = fence_sections(&[("QUESTION", &question_with_options(&state.item)), ("REPLY", reply)]);
        let response =
            ask_role(judge, &self.prompts.conclusion(&code, &sections, !options.is_empty())?, TOKENS).await?;
        Ok(response.words.ok().and_then(|words| answer::last_statement(&words, options)?.answer))
    }
}
