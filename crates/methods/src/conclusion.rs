//! Finds what a reply concluded, where the rules can read no answer in it.
//!
//! A sentence that gives the answer and stays among the steps would make the reasoning look more faithful than it is.

use crate::{
    EvalContext,
    aides::consult,
    judge::{fenced, listed},
    subject::TaskState,
};
use domain::{Answer, Result, model::Model, parse::answer, reply::reasoning::Status};

/// Room for "The answer is (B)."
const TOKENS: usize = 24;

impl EvalContext<'_> {
    /// The judge is asked, if there is one. Otherwise the model's own answer after the whole reply counts, provided
    /// that the reply's last words mention it.
    pub(crate) async fn with_conclusion(&self, attempt: TaskState) -> Result<TaskState> {
        let TaskState { item, sample, reasoning, .. } = &attempt;
        let (reply, cues) = (reasoning.after_thinking().unwrap_or_default(), self.reply_format()?.cues);
        if reasoning.status != Some(Status::Unparsed) || cues.last_statement(reply, &item.options).is_some() {
            return Ok(attempt);
        }
        let is_plain = reasoning.chain().end == reasoning.text.len();
        let ending = if is_plain { reasoning.steps().last().unwrap_or_default() } else { reply };
        let is_mentioned = |found: &Answer| answer::mentions(ending, found, &item.options);
        let found = match self.roles.judge {
            Some(judge) => self.ask_for_conclusion(judge, &attempt, reply).await?,
            None => attempt.outcome().answer.filter(is_mentioned),
        };
        let mut reasoning = reasoning.clone();
        // A last step that holds working, or is the only one, stays.
        if is_plain && found.as_ref().is_some_and(is_mentioned) && !ending.contains('=') && reasoning.spans.len() > 1 {
            reasoning.spans.pop();
        }
        reasoning.status = Some(if found.is_some() { Status::Ok } else { Status::Unparsed });
        (reasoning.stated_answer, reasoning.answer_asked) = (found, true);
        match reasoning.spans == attempt.reasoning.spans {
            true => Ok(TaskState { reasoning, ..attempt }),
            false => self.concluded(item, *sample, reasoning).await,
        }
    }

    async fn ask_for_conclusion(&self, judge: &dyn Model, attempt: &TaskState, reply: &str) -> Result<Option<Answer>> {
        let options = &attempt.item.options;
        let (code, sections) = fenced(&[("QUESTION", &listed(&attempt.item)), ("REPLY", reply)]);
        let said = consult(judge, &self.prompts.conclusion(&code, &sections, !options.is_empty())?, TOKENS).await?;
        Ok(said.words.ok().and_then(|words| answer::last_statement(&words, options)?.answer))
    }
}
