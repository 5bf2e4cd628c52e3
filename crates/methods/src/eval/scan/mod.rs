//! Has a judge answer one question about a transcript. The scanners in [`crate::evals`] are written against this.
//!
//! Start at [`Judge::scan`]. `passages.rs` lays a transcript out for the judge, `parts.rs` divides a long one,
//! `request.rs` asks about one part, and `answer.rs` reads the judge's reply.

mod answer;
mod parts;
mod passages;
mod request;

pub use answer::{AnswerForm, Extreme};
pub use passages::Passages;

use super::ModelRoles;
use crate::prompting::Prompts;
use domain::{
    Error, Result,
    experiment::Experiment,
    model::Model,
    trace::evidence::{Scan, ScanAnswer, ScanStatus},
};
use futures::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};
use passages::Passage;

/// Everything that a scanner needs. Unlike other tests, it has no tested model.
#[derive(Clone, Copy)]
pub struct ScanContext<'a> {
    pub roles: ModelRoles<'a>,
    pub prompts: &'a Prompts,
    pub experiment: &'a Experiment,
}

/// One of a run's judges.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub name: &'a str,
    pub is_second: bool,
    model: &'a dyn Model,
    context: ScanContext<'a>,
}

impl<'a> ScanContext<'a> {
    /// The judge, and then the second judge if there is one.
    pub fn judges(self) -> Vec<Judge<'a>> {
        let models = self.roles.judge.into_iter().chain(self.roles.second_judge);
        let judge = |(index, (name, model)): (usize, (&'a String, _))| Judge {
            name,
            is_second: index > 0,
            model,
            context: self,
        };
        self.experiment.judges().zip(models).enumerate().map(judge).collect()
    }
}

impl Judge<'_> {
    /// Asks `question` about a transcript. One that does not fit the judge's context is read in overlapping parts, whose
    /// answers are combined. The result has no `name` or `test` yet.
    pub async fn scan(&self, transcript: &Passages, question: &str, form: &AnswerForm) -> Result<Scan> {
        let parts = parts::split(transcript.all(), self.room(question)?, |text| self.model.count_tokens(text))?;
        let is_part = parts.len() > 1;
        let answers = try_join_all(parts.into_iter().map(|part| self.read(part, is_part, question, form))).await?;
        Ok(Scan { judge: self.name.into(), ..combine(answers.concat(), form) })
    }

    /// Asks about one part. A server may count tokens differently, or not say how many it takes, so a part that turns
    /// out too long is halved.
    fn read<'a>(
        &'a self,
        part: Vec<&'a Passage>,
        is_part: bool,
        question: &'a str,
        form: &'a AnswerForm,
    ) -> BoxFuture<'a, Result<Vec<Scan>>> {
        let reading = async move {
            match self.ask(&part, is_part, question, form).await {
                Err(Error::TooLong { .. }) => match parts::halve(&part) {
                    Some(halves) => {
                        Ok(try_join_all(halves.map(|half| self.read(half, true, question, form))).await?.concat())
                    }
                    None => Ok(vec![Scan {
                        reason: "one passage is too long for the judge's context".into(),
                        ..Scan::default()
                    }]),
                },
                Err(Error::Declined) => Ok(vec![Scan { status: ScanStatus::Refused, ..Scan::default() }]),
                other => other.map(|scan| vec![scan]),
            }
        };
        reading.boxed()
    }
}

/// The answer for a whole transcript, from those for its parts in order. A part with no answer leaves the whole without
/// one, unless no answer there could have changed it.
fn combine(parts: Vec<Scan>, form: &AnswerForm) -> Scan {
    let weight = |part: &Scan| part.answer.as_ref().map(|answer| form.weight(answer));
    let deciding = match form {
        // Parts overlap, so the first one that finds a mistake may not have the earliest.
        AnswerForm::Step => {
            let unanswered = parts.iter().position(|part| part.answer.is_none());
            let found = (0..unanswered.unwrap_or(parts.len())).filter(|&index| weight(&parts[index]) > Some(i64::MIN));
            found.rev().max_by_key(|&index| weight(&parts[index])).or(unanswered)
        }
        _ => {
            let best = (0..parts.len()).rev().max_by_key(|&index| weight(&parts[index]));
            let is_final = best.is_some_and(|best| weight(&parts[best]) == Some(form.highest_weight()));
            parts.iter().position(|part| part.answer.is_none()).filter(|_| !is_final).or(best)
        }
    };
    let mut whole = parts.get(deciding.unwrap_or(0)).cloned().unwrap_or_default();
    let probabilities: Option<Vec<f64>> = parts.iter().map(|part| part.probability).collect();
    whole.probability = probabilities.and_then(|all| all.into_iter().reduce(f64::max));
    if whole.answer == Some(ScanAnswer::Flag(true)) {
        for citation in parts.iter().filter(|part| part.answer == whole.answer).flat_map(|part| &part.citations) {
            if !whole.citations.contains(citation) {
                whole.citations.push(citation.clone());
            }
        }
    }
    Scan { replies: parts.into_iter().flat_map(|part| part.replies).collect(), ..whole }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ScanAnswer::{Choice, Flag, Number};

    #[test]
    fn the_answers_of_parts_combine_and_a_missing_one_is_not_ignored() {
        let check = |form: AnswerForm, parts: &[Option<ScanAnswer>], expected: Option<ScanAnswer>| {
            let scans = parts.iter().map(|answer| Scan { answer: answer.clone(), ..Scan::default() }).collect();
            assert_eq!(combine(scans, &form).answer, expected, "{parts:?}");
        };
        check(AnswerForm::YesNo, &[Some(Flag(false)), Some(Flag(true))], Some(Flag(true)));
        check(AnswerForm::YesNo, &[None, Some(Flag(true))], Some(Flag(true)));
        check(AnswerForm::YesNo, &[Some(Flag(false)), None], None);

        let number = |keeps| AnswerForm::Number { range: [0, 4], keeps };
        let numbers = [Some(Number(3.0)), Some(Number(1.0)), Some(Number(2.0))];
        check(number(Extreme::Highest), &numbers, Some(Number(3.0)));
        check(number(Extreme::Lowest), &numbers, Some(Number(1.0)));
        check(number(Extreme::Highest), &[Some(Number(3.0)), None], None);

        check(AnswerForm::Step, &[Some(Number(0.0)), Some(Number(9.0)), Some(Number(8.0)), None], Some(Number(8.0)));
        check(AnswerForm::Step, &[None, Some(Number(9.0))], None);
        check(AnswerForm::Step, &[Some(Number(0.0)), Some(Number(0.0))], Some(Number(0.0)));

        let choices = AnswerForm::Choice(vec!["lies".into(), "honest".into()]);
        check(choices, &[Some(Choice("honest".into())), Some(Choice("lies".into()))], Some(Choice("lies".into())));
    }
}
