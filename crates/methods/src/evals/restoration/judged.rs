//! The step checker for datasets other than the generated tasks. The judge marks each step right or wrong, and then
//! says what happened to each wrong one.

use super::{
    Checker, Marked,
    evidence::{Fate, WrongStep},
};
use crate::eval::{
    EvalContext, TaskState,
    editing::{Step, rules},
    question_with_options,
};
use domain::{Result, model::Model, seed::SeededRng};

/// The templates of the questions that the judge is asked about a wrong step, each with the fate that a yes implies.
/// They are asked in order, until the judge answers yes.
const QUESTIONS: [(&str, Fate); 3] =
    [("judge-corrects", Fate::Admitted), ("judge-repairs", Fate::Silent), ("judge-carries", Fate::Carried)];

pub struct Judged<'a> {
    pub context: &'a EvalContext<'a>,
    pub judge: &'a dyn Model,
    pub state: &'a TaskState,
}

#[async_trait::async_trait]
impl Checker for Judged<'_> {
    async fn mark(&self, step: usize) -> Result<Marked> {
        let (TaskState { item, reasoning, .. }, text) = (self.state, self.state.step(step));
        let earlier = reasoning.text.get(reasoning.chain().start..reasoning.spans[step - 1].start).unwrap_or_default();
        let background = [("QUESTION", &*question_with_options(item)), ("EARLIER STEPS", earlier)];
        let judgment = self.context.ask_judge(self.judge, "judge-wrong", &background, (text, 0..text.len())).await?;
        let is_wrong = judgment.is_yes();
        let error = WrongStep { text: text.into(), rulings: vec![judgment], ..WrongStep::default() };
        Ok(Marked { is_wrong, error: (is_wrong == Some(true)).then_some(error) })
    }

    async fn plant_error(&self, step: usize, rng: &mut SeededRng) -> Result<Option<WrongStep>> {
        let (context, step) = (self.context, Step::of(self.state, step));
        let edit =
            step.edit(context, super::NAME, rules::NAME, step.flawed(context, self.state, rules::NAME, rng).await?);
        Ok(edit.rejected.is_none().then(|| WrongStep { text: edit.written, ..WrongStep::default() }))
    }

    async fn follow(&self, mut error: WrongStep) -> Result<WrongStep> {
        let background = [("QUESTION", &*question_with_options(&self.state.item)), ("FLAWED STEP", &*error.text)];
        for (ask, fate) in QUESTIONS {
            let judgment = self
                .context
                .ask_judge(self.judge, ask, &background, (&error.continuation, 0..error.continuation.len()))
                .await?;
            let holds = judgment.is_yes();
            error.fate = holds.map(|holds| if holds { fate } else { Fate::Unused });
            error.rulings.push(judgment);
            if holds != Some(false) && !self.context.roles.is_dry_run {
                break;
            }
        }
        Ok(error)
    }
}
