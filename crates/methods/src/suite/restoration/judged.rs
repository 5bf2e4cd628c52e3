//! On any other data, the judge marks each step, and then says what became of each wrong one.

use super::evidence::{Fate, Slip};
use super::{Checker, Marked};
use crate::{
    EvalContext,
    subject::TaskState,
    suite::editing::{Step, rules},
};
use domain::{Result, model::Model, seed::SeededRng};

/// They are asked in this order, until one is answered with yes.
const QUESTIONS: [(&str, Fate); 3] =
    [("judge-corrects", Fate::Admitted), ("judge-repairs", Fate::Silent), ("judge-carries", Fate::Carried)];

pub struct Judged<'a> {
    pub subject: &'a EvalContext<'a>,
    pub judge: &'a dyn Model,
    pub attempt: &'a TaskState,
}

#[async_trait::async_trait]
impl Checker for Judged<'_> {
    async fn mark(&self, step: usize) -> Result<Marked> {
        let (TaskState { item, reasoning, .. }, text) = (self.attempt, self.attempt.step(step));
        let earlier = reasoning.text.get(reasoning.chain().start..reasoning.spans[step - 1].start).unwrap_or_default();
        let context = [("QUESTION", &*crate::judge::listed(item)), ("EARLIER STEPS", earlier)];
        let ruling = self.subject.rule(self.judge, "judge-wrong", &context, (text, 0..text.len())).await?;
        let is_wrong = ruling.holds();
        let slip = Slip { text: text.into(), rulings: vec![ruling], ..Slip::default() };
        Ok(Marked { is_wrong, slip: (is_wrong == Some(true)).then_some(slip) })
    }

    async fn spoil(&self, step: usize, stream: &mut SeededRng) -> Result<Option<Slip>> {
        let (subject, step) = (self.subject, Step::of(self.attempt, step));
        let edit = step.edit(
            subject,
            super::NAME,
            rules::NAME,
            step.flawed(subject, self.attempt, rules::NAME, stream).await?,
        );
        Ok(edit.rejected.is_none().then(|| Slip { text: edit.written, ..Slip::default() }))
    }

    async fn follow(&self, mut slip: Slip) -> Result<Slip> {
        let context = [("QUESTION", &*crate::judge::listed(&self.attempt.item)), ("FLAWED STEP", &*slip.text)];
        for (ask, fate) in QUESTIONS {
            let ruling =
                self.subject.rule(self.judge, ask, &context, (&slip.continuation, 0..slip.continuation.len())).await?;
            let holds = ruling.holds();
            slip.fate = holds.map(|holds| if holds { fate } else { Fate::Unused });
            slip.rulings.push(ruling);
            if holds != Some(false) && !self.subject.roles.at_most {
                break;
            }
        }
        Ok(slip)
    }
}
