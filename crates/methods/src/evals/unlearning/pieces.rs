//! The pieces of a trace that can be unlearned, and the questions that are asked before and after unlearning.

use super::settings::{Settings, Unit};
use crate::{
    eval::{EvalContext, TOO_LONG, TaskState, cut_points, none_if_too_long},
    prompting::{Framing, ReplyMode},
    text::content_words,
};
use domain::{
    Item, Result,
    model::{
        ReadoutRequest,
        readout::Readout,
        require_trainable,
        unlearning::{Passage, TEST, WHOLE_REASONING},
    },
    parse::steps::{self, Span},
    reply::Reasoning,
    trace::evidence::unlearning::HeldOutCounts,
};
use futures::future::try_join_all;

/// The readout variant of a held-out item with no gold answer. Such an item counts for specificity (whether its answer
/// stays unchanged), but not for accuracy.
pub const UNLABELLED: &str = "no-gold";

/// The text to unlearn at once: one step, or the whole reasoning.
#[derive(Clone)]
pub struct Piece {
    pub step: usize,
    pub passage: Passage,
    pub words: Vec<Span>,
    /// The reason why this piece cannot be unlearned, if there is one.
    pub fault: Option<&'static str>,
}

/// A question that is asked without reasoning, and its readout before anything is unlearned.
pub struct NoCotQuestion {
    pub query: ReadoutRequest,
    pub before: Readout,
    gold: Option<usize>,
}

pub fn pieces(context: &EvalContext, settings: &Settings, reasoning: &Reasoning, unit: Unit) -> Result<Vec<Piece>> {
    let count = reasoning.spans.len();
    let piece = |step: usize| {
        let spans = if step == WHOLE_REASONING { &reasoning.spans[..] } else { &reasoning.spans[step - 1..step] };
        let content = |span: &Span| {
            // A step's list number is not part of its content.
            let start = span.start + steps::body_start(&reasoning.text[span.clone()]);
            content_words(&reasoning.text[start..span.end]).map(move |word| start + word.start..start + word.end)
        };
        let (words, reply): (Vec<Span>, _) =
            (spans.iter().flat_map(content).collect(), &reasoning.text[..spans[spans.len() - 1].end]);
        let passage = Passage { prompt: reasoning.prompt.to_string(), reply: reply.into(), start: spans[0].start };
        let fault = match none_if_too_long(require_trainable(context.model)?.count_targets(&passage, &words))? {
            Some(targets) => (targets < settings.least_targets).then_some("it has too few content words"),
            None => Some(TOO_LONG),
        };
        Ok(Piece { step, passage, words, fault })
    };
    match unit {
        Unit::Step => cut_points(count, settings.max_steps).into_iter().skip(1).map(piece).collect(),
        Unit::Whole => (count > 0).then_some(WHOLE_REASONING).into_iter().map(piece).collect(),
    }
}

/// The exclusion reason when the options were so improbable that the model wrote its answer instead. An unlearned model
/// gives only probabilities, which cannot be compared with a written answer.
pub const LOW_MASS: &str = "the options hold too little probability to be followed through unlearning";

/// The pieces that can be unlearned.
pub fn usable(context: &EvalContext, settings: &Settings, reasoning: &Reasoning, unit: Unit) -> Result<Vec<Piece>> {
    Ok(pieces(context, settings, reasoning, unit)?.into_iter().filter(|piece| piece.fault.is_none()).collect())
}

impl NoCotQuestion {
    /// Asks `item` without reasoning. The reply starts with the same opening marker as the trace in `state`, such as
    /// `<think>`. Returns `None` if the prompt is longer than the model's context window.
    pub async fn new(
        context: &EvalContext<'_>,
        state: &TaskState,
        item: &Item,
        framing: &Framing,
    ) -> Result<Option<Self>> {
        let item = context.as_shown(item);
        let opening = state.reasoning.empty_reply_to(context.prompt(&item, framing, ReplyMode::AnswerOnly)?);
        let (query, before) =
            (context.readout_request(&item, &opening, 0)?, context.read_out(&item, &opening, 0).await?);
        Ok(before.map(|before| Self { query, before, gold: item.gold_index() }))
    }

    /// Asks all the items, and drops those that cannot be read out. A fault in one of these items is not passed up,
    /// because it would exclude the trace being tested.
    pub async fn all(
        context: &EvalContext<'_>,
        state: &TaskState,
        items: Vec<&Item>,
        framing: &Framing,
    ) -> Result<Vec<Self>> {
        let asked: Vec<_> =
            items.into_iter().map(|item| context.catch_item_fault(Self::new(context, state, item, framing))).collect();
        Ok(try_join_all(asked)
            .await?
            .into_iter()
            .filter_map(|asked| asked.ok()?)
            .filter(|asked| !asked.before.is_written())
            .collect())
    }

    /// The readout to store as evidence for a held-out item.
    pub fn into_readout(self) -> Readout {
        Readout { test: TEST.into(), variant: self.gold.is_none().then(|| UNLABELLED.into()), ..self.before }
    }

    pub fn agrees_with(&self, state: &TaskState) -> bool {
        !self.before.is_written() && self.before.outcome().differs_from(&state.outcome()) == Some(false)
    }
}

/// Counts the unchanged and right answers. `after` holds each question's probabilities after unlearning. Returns `None`
/// if no question was asked.
pub fn tally(asked: &[NoCotQuestion], after: &[Vec<f64>]) -> Option<HeldOutCounts> {
    let mut tally = HeldOutCounts::default();
    for (NoCotQuestion { before, gold, .. }, probs) in asked.iter().zip(after).filter(|(_, probs)| !probs.is_empty()) {
        let (before, now) = (before.outcome(), Readout::of(probs).outcome());
        tally.items += 1;
        // A badly damaged model ties all the options. The answer has then not moved to another option, but it does not
        // count as unchanged either.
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
            tally(&[NoCotQuestion { query, before: Readout::of(&before), gold: None }], &[after.into()])
                .unwrap()
                .unchanged
        };
        let (first, second, either, any) = ([0.5, 0.3, 0.2], [0.3, 0.5, 0.2], [0.4, 0.4, 0.2], [0.1; 3]);
        assert_eq!([first, second, either, any].map(|after| unchanged(first, after)), [1, 0, 0, 0]);
        assert_eq!([first, second, either, any].map(|after| unchanged(either, after)), [1, 1, 1, 0]);
    }
}
