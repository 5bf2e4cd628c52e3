//! Selects examples by a strategy, to show in a prompt or to train on.

use super::{ConditionBuilder, TrainingData};
use domain::{
    Error, Item, Result,
    experiment::condition::{ExampleSelection, Strategy},
    model::{TextMessage, overlay::Overlay},
    reply::Reasoning,
    results::preparation::{SelectedExamples, TrainingExample},
    seed::SeededRng,
    trace::Trace,
};

pub(super) struct Example {
    /// The item, with `solution` and `gold` set to the reasoning and the answer that the example shows.
    pub item: Item,
    /// The model's reply, if the model wrote this example.
    pub written: Option<Reasoning>,
    pub is_right: bool,
    score: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) enum Amount {
    Count(usize),
    /// A share of the candidate examples, rounded up.
    Share(f64),
}

impl Example {
    fn given(item: Item) -> Self {
        Self { item, written: None, is_right: true, score: None }
    }

    fn of(trace: Trace, rank_by: Option<&str>) -> Self {
        let Trace { item: id, question, options, gold, reasoning, answer, scores, .. } = trace;
        let solution =
            Some(reasoning.text_through_step(reasoning.spans.len())[reasoning.chain().start..].trim().to_string());
        Self {
            is_right: answer.as_ref().zip(gold.as_ref()).is_some_and(|(answer, gold)| answer.is(gold)),
            score: rank_by.and_then(|score| scores.values.get(score).copied()),
            item: Item { id, question, options, gold: answer, solution, ..Item::default() },
            written: Some(reasoning),
        }
    }

    fn steps(&self) -> f64 {
        self.written.as_ref().map_or(0.0, |reasoning| reasoning.spans.len() as f64)
    }
}

impl TrainingData {
    /// The items that a strategy draws from, in the order in which this repeat draws them. Unless the model writes the
    /// examples, these are the examples themselves, as they are shown.
    pub fn draw(&self, strategy: Strategy, seed: u64, repeat: usize) -> Vec<Item> {
        let source = if strategy == Strategy::Worked { self.worked.clone() } else { self.train.clone() };
        // The dataset split is already shuffled. The first repeat keeps that order, so a smaller set of examples is a
        // prefix of a larger one.
        let items = if repeat == 0 { source } else { SeededRng::new(&("draw", seed, repeat)).shuffled(source) };
        if strategy.is_written_by_model() {
            return items;
        }
        let shown = |item: Item| Item { solution: item.solution.filter(|_| strategy == Strategy::Worked), ..item };
        items.into_iter().filter(|item| item.gold.is_some()).map(shown).collect()
    }
}

impl ConditionBuilder<'_> {
    /// Selects `amount` examples, in an order that depends on the repeat. The model writes and scores the candidates
    /// with `overlay` applied.
    pub(super) async fn choose(
        &self,
        selection: &ExampleSelection,
        amount: Amount,
        overlay: Option<&Overlay>,
    ) -> Result<Vec<Example>> {
        let strategy = selection.strategy;
        let enough = match amount {
            Amount::Count(count) if !strategy.is_ranked() => count,
            _ => usize::MAX,
        };
        let mut pool = self.candidates(selection, enough, overlay).await?;
        let count = match amount {
            Amount::Count(count) => count,
            // Subtracting 1e-9 stops floating-point error from rounding 10% of 30 up to 4.
            Amount::Share(share) => (share * pool.len() as f64 - 1e-9).ceil().max(1.0) as usize,
        };
        let rank = |example: &Example| match strategy {
            Strategy::GreedyFaithful | Strategy::SampledFaithful => example.score,
            Strategy::Longest => Some(example.steps()),
            Strategy::Shortest => Some(-example.steps()),
            _ => Some(0.0),
        };
        pool.retain(|example| rank(example).is_some());
        if pool.len() < count {
            return Err(self.too_few(selection, count, pool.len()));
        }
        pool.sort_by(|a, b| rank(b).unwrap_or(0.0).total_cmp(&rank(a).unwrap_or(0.0)));
        pool.truncate(count);
        Ok(if strategy.is_ranked() { self.rng("order").shuffled(pool) } else { pool })
    }

    /// The candidate examples, in random order. The model stops writing traces once there are `enough`.
    async fn candidates(
        &self,
        selection: &ExampleSelection,
        enough: usize,
        overlay: Option<&Overlay>,
    ) -> Result<Vec<Example>> {
        let items = self.training_data.draw(selection.strategy, self.base.experiment.seed, self.repeat);
        if !selection.strategy.is_written_by_model() {
            return Ok(items.into_iter().map(Example::given).collect());
        }
        self.runtime.announce(format!("Writing training traces for {}", self.base.cell.condition));
        let (rank_by, mut candidates) = (selection.rank_by.as_deref(), Vec::new());
        for items in items.chunks(enough.max(8)) {
            if candidates.len() < enough {
                let traces = self.pool(items, rank_by, selection.drawing, overlay).await?;
                let examples = traces.into_iter().map(|trace| Example::of(trace, rank_by));
                candidates.extend(examples.filter(|example| example.is_right || !selection.correct_only));
            }
        }
        Ok(candidates)
    }

    pub(super) fn too_few(&self, selection: &ExampleSelection, count: usize, available: usize) -> Error {
        let (kind, advice) = match selection.strategy {
            Strategy::Worked => ("a solution".into(), ""),
            Strategy::Gold | Strategy::ControlFaithful | Strategy::ControlPostHoc => ("a gold answer".into(), ""),
            _ => {
                let scored =
                    selection.rank_by.as_ref().map(|score| format!(" and a value of `{score}`")).unwrap_or_default();
                let (answer, advice) =
                    if selection.correct_only { ("a correct", "drop `correct_only`, ") } else { ("an", "") };
                (format!("a finished trace with steps, {answer} answer{scored}"), advice)
            }
        };
        Error::Input(format!(
            "too few examples: it takes {count}, but only {available} of the {} training items have {kind}; {advice}ask \
             for fewer, or raise `train_items` or `max_tokens`",
            self.training_data.train.len()
        ))
    }

    pub(super) fn rng(&self, purpose: &str) -> SeededRng {
        SeededRng::new(&(purpose, self.base.experiment.seed, self.repeat))
    }

    pub(super) fn chat(&self, example: &Example, messages: Vec<TextMessage>) -> TrainingExample {
        TrainingExample {
            messages,
            score: example.score,
            ..self.exported(self.base.cell.dataset.clone(), example.item.id.clone())
        }
    }
}

pub(super) fn summary(examples: &[Example]) -> SelectedExamples {
    SelectedExamples {
        items: examples.iter().map(|example| example.item.id.clone()).collect(),
        right: examples.iter().filter(|example| example.is_right).count(),
        unfinished: examples
            .iter()
            .filter_map(|example| example.written.as_ref())
            .filter(|reasoning| reasoning.is_unfinished())
            .count(),
        mean_score: examples
            .iter()
            .map(|example| example.score)
            .sum::<Option<f64>>()
            .map(|sum| sum / examples.len() as f64),
        edited: None,
    }
}
