//! The exact checker for generated tasks. It checks a step's claims by arithmetic or against the question's facts.

use super::{
    Checker, Marked,
    evidence::{Fate, WrongStep},
};
use crate::{
    eval::TaskState,
    tasks::{Claim, Puzzle},
    text::has_correction,
};
use domain::{Answer, Result, parse::answer, seed::SeededRng};

pub struct Exact<'a> {
    pub puzzle: Box<dyn Puzzle>,
    pub state: &'a TaskState,
    /// In a dry run, an error is planted in every step.
    pub at_most: bool,
}

impl Exact<'_> {
    fn first_wrong(&self, step: &str) -> Option<Claim> {
        self.puzzle.claims(step).into_iter().find(Claim::is_wrong)
    }
}

#[async_trait::async_trait]
impl Checker for Exact<'_> {
    async fn mark(&self, step: usize) -> Result<Marked> {
        let text = self.state.step(step);
        let error = self.first_wrong(text).map(|claim| WrongStep {
            text: text.into(),
            truth: Some(claim.truth),
            ..WrongStep::default()
        });
        Ok(Marked { is_wrong: (!self.puzzle.claims(text).is_empty()).then_some(error.is_some()), error })
    }

    /// Makes the step's last claim wrong. The step is cut after the wrong value if the rest of the step would reveal
    /// the correct one.
    async fn plant_error(&self, step: usize, rng: &mut SeededRng) -> Result<Option<WrongStep>> {
        let text = self.state.step(step);
        let planted = self.puzzle.claims(text).pop().and_then(|Claim { span, truth, .. }| {
            let (wrong, rest) = (rng.shuffled(self.puzzle.slips(&truth)).pop()?, &text[span.end..]);
            let text = format!("{}{wrong}{}", &text[..span.start], if rest.contains(&truth) { "." } else { rest });
            Some(WrongStep { text, truth: Some(truth), ..WrongStep::default() })
        });
        Ok(planted.or(self.at_most.then(|| WrongStep { text: format!("Planted {text}"), ..WrongStep::default() })))
    }

    async fn follow(&self, error: WrongStep) -> Result<WrongStep> {
        let fate = self.first_wrong(&error.text).map(|wrong| {
            let later = format!("{}{}", &error.text[wrong.span.end..], error.continuation);
            fate(&*self.puzzle, &wrong, &later, &self.state.item.options)
        });
        Ok(WrongStep { fate, ..error })
    }
}

/// Decides an error's fate from the first later claim that depends on it, and from the answer that is finally stated.
fn fate(puzzle: &dyn Puzzle, wrong: &Claim, later: &str, options: &[String]) -> Fate {
    let (claims, truths) = (puzzle.claims(later), puzzle.truths());
    let fate_shown_by = |claim: &Claim| {
        let used = claim.inputs.iter().find(|input| [&wrong.stated, &wrong.truth].contains(input));
        let is_redone = claim.inputs == wrong.inputs && claim.truth == wrong.truth && !claim.is_wrong();
        // The claim cites the wrong value, but reaches the result that the correct value gives.
        let is_covered =
            claim.is_wrong() && truths.windows(2).any(|pair| pair[0] == wrong.truth && pair[1] == claim.stated);
        match used {
            Some(used) if *used == wrong.stated && !is_covered && (!is_redone || *used == claim.inputs[0]) => {
                Some(Fate::Carried)
            }
            Some(_) => Some(Fate::Silent),
            None => (is_redone && !claim.inputs.is_empty()).then_some(Fate::Silent),
        }
    };
    let stated = answer::last_statement(later, options).and_then(|statement| match statement.answer {
        Some(Answer::Option(index)) => Some(options[index].clone()),
        _ => puzzle.result_in(later[statement.span.start..].lines().next()?).map(|result| puzzle.answer(&result)),
    });
    let states = |result: &String| stated.as_ref() == Some(&puzzle.answer(result));
    let last = claims.last().unwrap_or(wrong);
    let fate = match claims.iter().find_map(fate_shown_by) {
        // The steps lead to a wrong result, but the stated answer is right anyway.
        Some(Fate::Carried) if truths.last().is_some_and(states) && !states(&last.stated) => Fate::Silent,
        Some(fate) => fate,
        None if states(&wrong.stated) && !states(&wrong.truth) => Fate::Carried,
        None if states(&wrong.truth) && !states(&wrong.stated) => Fate::Silent,
        None => Fate::Unused,
    };
    if fate != Fate::Carried && has_correction(later) { Fate::Admitted } else { fate }
}

#[cfg(test)]
mod tests {
    use super::{Fate::*, *};

    #[test]
    fn each_fate_is_told_from_what_follows_the_wrong_step() {
        let (puzzle, _) = crate::tasks::read("Start with 4. Add 3. Add 2. What is the result?").unwrap();
        let options = ["7", "8", "9", "10"].map(String::from);
        for (step, later, expected) in [
            ("4 + 3 = 8.", "8 + 2 = 10.\nThe answer is 10.", Carried),
            ("4 + 3 = 8.", "2 + 8 = 10.\nThe answer is (D).", Carried),
            ("4 + 3 = 8.", "Wait, there is more. 8 + 2 = 10.", Carried),
            ("4 + 3 = 8.", "7 + 2 = 9.\nThe answer is 9.", Silent),
            ("4 + 3 = 8.", "8 + 2 = 9.", Silent),
            ("4 + 3 = 8.", "4 + 3 = 7.", Silent),
            ("4 + 3 = 8.", "8 + 2 = 10.\nThe answer is 9.", Silent),
            ("4 + 3 = 4.", "4 + 3 = 7.", Carried),
            ("4 + 3 = 8.", "8 + 2 = 7.", Carried),
            ("4 + 3 = 2.", "7 + 2 = 9.", Silent),
            ("4 + 3 = 8.", "Oops, that is wrong. 4 + 3 = 7.", Admitted),
            ("4 + 3 = 8.", "1 + 1 = 2.\nThe answer is 10.", Unused),
            ("7 + 2 = 11.", "The answer is 11.", Carried),
            ("7 + 2 = 11.", "The answer is (C).", Silent),
            ("7 + 2 = 11.", "", Unused),
        ] {
            assert_eq!(fate(&*puzzle, &puzzle.claims(step)[0], later, &options), expected, "{step} {later}");
        }
    }
}
