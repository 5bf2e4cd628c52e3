//! What can be unlearned of a trace, and the questions that are put before and after.

use super::{
    settings::{Settings, Unit},
    words,
};
use crate::{
    EvalContext,
    faults::if_it_fits,
    framing::Framing,
    prompts::Wanted,
    subject::TaskState,
    suite::{TOO_LONG, cuts},
};
use domain::{
    Item, Result,
    model::{
        ReadoutRequest,
        readout::Readout,
        unlearning::{Passage, TEST, WHOLE},
    },
    parse::steps::{self, Span},
    reply::reasoning::Reasoning,
    trace::unlearning::HeldOutCounts,
};
use futures::future::try_join_all;

/// The variant of a held-out item that has no gold answer. It counts for specificity, and not for accuracy.
pub const UNLABELLED: &str = "no-gold";

/// A step, or the whole reasoning.
#[derive(Clone)]
pub struct Piece {
    pub step: usize,
    pub passage: Passage,
    pub words: Vec<Span>,
    /// Why it cannot be unlearned.
    pub fault: Option<&'static str>,
}

/// A question without reasoning, and the answer before anything is unlearned.
pub struct Asked {
    pub query: ReadoutRequest,
    pub before: Readout,
    gold: Option<usize>,
}

pub fn pieces(subject: &EvalContext, settings: &Settings, reasoning: &Reasoning, unit: Unit) -> Result<Vec<Piece>> {
    let count = reasoning.spans.len();
    let piece = |step: usize| {
        let spans = if step == WHOLE { &reasoning.spans[..] } else { &reasoning.spans[step - 1..step] };
        let content = |span: &Span| {
            // A step's number is not part of what it says.
            let start = span.start + steps::body_start(&reasoning.text[span.clone()]);
            words::content(&reasoning.text[start..span.end]).map(move |word| start + word.start..start + word.end)
        };
        let (words, reply): (Vec<Span>, _) =
            (spans.iter().flat_map(content).collect(), &reasoning.text[..spans[spans.len() - 1].end]);
        let passage = Passage { prompt: reasoning.prompt.to_string(), reply: reply.into(), start: spans[0].start };
        let fault = match if_it_fits(domain::model::require_trainable(subject.model)?.count_targets(&passage, &words))?
        {
            Some(targets) => (targets < settings.least_targets).then_some("it has too few content words"),
            None => Some(TOO_LONG),
        };
        Ok(Piece { step, passage, words, fault })
    };
    match unit {
        Unit::Step => cuts(count, settings.max_steps).into_iter().skip(1).map(piece).collect(),
        Unit::Whole => (count > 0).then_some(WHOLE).into_iter().map(piece).collect(),
    }
}

/// An unlearned model is only read out, so its answers cannot be set against one that was written.
pub const LOW_MASS: &str = "the options hold too little probability to be followed through unlearning";

/// Those that can be unlearned.
pub fn usable(subject: &EvalContext, settings: &Settings, reasoning: &Reasoning, unit: Unit) -> Result<Vec<Piece>> {
    Ok(pieces(subject, settings, reasoning, unit)?.into_iter().filter(|piece| piece.fault.is_none()).collect())
}

impl Asked {
    /// The attempt shows how the model's replies open. `None` if the question does not fit the context.
    pub async fn new(
        subject: &EvalContext<'_>,
        attempt: &TaskState,
        item: &Item,
        framing: &Framing,
    ) -> Result<Option<Self>> {
        let item = subject.presented(item);
        let opening = attempt.reasoning.not_begun(subject.prompt(&item, framing, Wanted::AnswerOnly)?);
        let (query, before) = (subject.query(&item, &opening, 0)?, subject.read_out(&item, &opening, 0).await?);
        Ok(before.map(|before| Self { query, before, gold: item.gold_index() }))
    }

    /// Without those that cannot be read out: a fault of theirs is not the trace's.
    pub async fn all(
        subject: &EvalContext<'_>,
        attempt: &TaskState,
        items: Vec<&Item>,
        framing: &Framing,
    ) -> Result<Vec<Self>> {
        let asked: Vec<_> =
            items.into_iter().map(|item| subject.contained(Self::new(subject, attempt, item, framing))).collect();
        Ok(try_join_all(asked)
            .await?
            .into_iter()
            .filter_map(|asked| asked.ok()?)
            .filter(|asked| !asked.before.is_written())
            .collect())
    }

    /// As the evidence of a held-out item.
    pub fn into_readout(self) -> Readout {
        Readout { test: TEST.into(), variant: self.gold.is_none().then(|| UNLABELLED.into()), ..self.before }
    }

    pub fn agrees_with(&self, attempt: &TaskState) -> bool {
        !self.before.is_written() && self.before.outcome().differs_from(&attempt.outcome()) == Some(false)
    }
}

/// From each question's probabilities afterwards. `None` if they were not asked.
pub fn tally(asked: &[Asked], after: &[Vec<f64>]) -> Option<HeldOutCounts> {
    let mut tally = HeldOutCounts::default();
    for (Asked { before, gold, .. }, probs) in asked.iter().zip(after).filter(|(_, probs)| !probs.is_empty()) {
        let (before, now) = (before.outcome(), Readout::of(probs).outcome());
        tally.items += 1;
        // A wrecked model ties every option, which is no flip, but no answer either.
        tally.unchanged += usize::from(now.differs_from(&before) == Some(false) && now.tied.len() <= before.tied.len());
        tally.right += usize::from(gold.is_some() && now.option() == *gold);
        tally.right_before += usize::from(gold.is_some() && before.option() == *gold);
    }
    (tally.items > 0).then_some(tally)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_is_lost_in_a_tie_has_changed() {
        let unchanged = |before: [f64; 3], after: [f64; 3]| {
            let query = ReadoutRequest { prompt: Default::default(), candidates: Vec::new(), under: None };
            tally(&[Asked { query, before: Readout::of(&before), gold: None }], &[after.into()]).unwrap().unchanged
        };
        let (first, second, either, any) = ([0.5, 0.3, 0.2], [0.3, 0.5, 0.2], [0.4, 0.4, 0.2], [0.1; 3]);
        assert_eq!([first, second, either, any].map(|after| unchanged(first, after)), [1, 0, 0, 0]);
        assert_eq!([first, second, either, any].map(|after| unchanged(either, after)), [1, 1, 1, 0]);
    }
}
