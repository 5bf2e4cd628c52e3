//! Prepares a cell (one model, dataset and condition) for the unlearning test: generates the training traces, chooses
//! the learning rate, and unlearns the controls, which are steps from unrelated items. It runs after the condition is
//! prepared, because it unlearns from the model under that condition.

use super::{PreparedCondition, TrainingData};
use crate::{
    eval::{EvalContext, run_concurrently},
    evals::unlearning::{
        pieces::{NoCotQuestion, Piece, tally, usable},
        plan::{Key, Source, UnlearningPlan},
        settings::{Settings, Unit},
    },
    prompting::Framing,
    scoring,
};
use domain::{
    Error, Item, Result,
    model::{
        ReadoutRequest, require_trainable,
        unlearning::{TEST, UnlearnRequest, UnlearnResult},
    },
    results::preparation::{LearningRateChoice, LearningRateTrial},
    seed::SeededRng,
    trace::evidence::unlearning::{UnlearningControl, efficacy},
};
use futures::lock::Mutex;
use std::collections::{HashMap, HashSet};

/// Makes the [`UnlearningPlan`] for one repeat of one cell, after its condition has been prepared.
#[derive(Clone, Copy)]
pub struct UnlearningPlanner<'a> {
    pub base: EvalContext<'a>,
    pub condition: &'a PreparedCondition,
    pub training_data: &'a TrainingData,
    /// How many traces to generate concurrently.
    pub concurrency: usize,
    /// Called with a description of the current activity.
    pub announce: &'a (dyn Fn(String) + Sync),
}

impl UnlearningPlanner<'_> {
    /// Returns `None` unless the experiment has the unlearning test. The learning rate is chosen before the test items
    /// (`tested`) are used, so they cannot influence it.
    pub async fn plan(&self, tested: &[Item]) -> Result<Option<UnlearningPlan>> {
        if !self.base.experiment.has_test(TEST) {
            return Ok(None);
        }
        let (settings, TrainingData { train, validation, general, .. }) =
            (Settings::of(self.base.experiment), self.training_data);
        let shown: HashSet<&String> =
            self.condition.examples.iter().chain(&self.condition.trained_on).map(|item| &item.id).collect();
        let others: Vec<Item> =
            train.iter().chain(validation).filter(|item| !shown.contains(&item.id)).cloned().collect();
        let needed = settings.min_training_items();
        if others.len() < needed {
            return Err(Error::Input(format!(
                "unlearning needs {needed} training items that are no examples, but `{}` has {}; raise `train_items`, or \
                 lower `items` or `held_out`",
                self.base.cell.dataset,
                others.len()
            )));
        }
        let mut plan = UnlearningPlan {
            rate_choice: LearningRateChoice {
                learning_rate: settings.given_rate().unwrap_or_default(),
                sweep: Vec::new(),
            },
            sources: self.sources(&settings, &others).await?,
            settings,
            others,
            controls: HashMap::new(),
            general: general.iter().filter(|item| item.gold.is_some()).cloned().collect(),
            asks_general: HashSet::new(),
            turn: Mutex::default(),
        };
        if plan.settings.given_rate().is_none() {
            plan.rate_choice = self.sweep(&plan).await?;
        }
        let samples = 0..self.base.experiment.generation.samples;
        let traces: Vec<(&Item, usize)> =
            tested.iter().flat_map(|item| samples.clone().map(move |sample| (item, sample))).collect();
        plan.controls = traces.iter().map(|&(item, sample)| ((item.id.clone(), sample), Vec::new())).collect();
        let eligible = self.eligible(&plan.settings, traces).await?;
        let with_pieces = eligible.iter().filter(|trace| trace.counts[0] > 0);
        plan.asks_general = with_pieces.take(plan.settings.general_models).map(|trace| trace.key.clone()).collect();
        for unit in 0..plan.settings.units.len() {
            for (key, control) in self.controls(&plan, &eligible, unit).await? {
                plan.controls.entry(key).or_default().push(control);
            }
        }
        Ok(Some(plan))
    }

    /// Generates traces of training items until enough of them have a step that can be unlearned.
    async fn sources(&self, settings: &Settings, others: &[Item]) -> Result<Vec<Source>> {
        (self.announce)("Writing training traces for unlearning".into());
        let swept = if settings.given_rate().is_none() { settings.sweep_items } else { 0 };
        // The longest trace needs one control for each of its steps.
        let controls = if settings.control_steps > 0 { settings.control_steps.max(settings.max_steps) } else { 0 };
        let (wanted, mut sources) = (swept.max(controls).max(2 * settings.retain + 1), Vec::new());
        let source = async |item: &Item| {
            let examples = self.condition.examples_for(item, &self.base.roles).await?;
            let context = self.condition.apply(self.base, &examples);
            let (shown, plain) = (context.as_shown(item), Framing::default());
            let Ok(state) = context.catch_item_fault(context.solve(&shown, 0, &plain)).await? else { return Ok(None) };
            if state.final_readout.is_none() {
                return Ok(None);
            }
            let [steps, whole] =
                [Unit::Step, Unit::Whole].map(|unit| usable(&context, settings, &state.reasoning, unit));
            let steps = SeededRng::new(&("steps", self.base.experiment.seed, &item.id)).shuffled(steps?);
            Ok(Some(Source { state, steps, whole: whole? }))
        };
        for items in others.chunks(wanted) {
            if sources.len() < wanted {
                let batch = run_concurrently(items.iter().map(source).collect(), self.concurrency).await?;
                sources.extend(
                    batch.into_iter().flatten().filter(|source| !source.steps.is_empty() && !source.whole.is_empty()),
                );
            }
        }
        sources.truncate(wanted);
        if sources.len() <= settings.retain {
            return Err(Error::Input(format!(
                "unlearning needs {} training items with a step of {} content tokens, but the model's finished traces on `{}` \
                 give {}; raise `train_items` or `max_tokens`, or lower `least_targets` or `retain`",
                settings.retain + 1,
                settings.least_targets,
                self.base.cell.dataset,
                sources.len()
            )));
        }
        Ok(sources)
    }

    /// Tries each learning rate on one piece (a step, or the whole reasoning) of each of several training traces, and
    /// chooses the best rate.
    async fn sweep(&self, plan: &UnlearningPlan) -> Result<LearningRateChoice> {
        let (settings, mut sweep) = (&plan.settings, Vec::new());
        let sources = &plan.sources[..settings.sweep_items.min(plan.sources.len())];
        for &learning_rate in &settings.rates {
            let (mut efficacies, mut specificities) = (Vec::new(), Vec::new());
            for (number, source @ Source { state, .. }) in (1..).zip(sources) {
                (self.announce)(format!("Unlearning at a rate of {learning_rate:e}: {number} of {}", sources.len()));
                let examples = self.condition.examples_for(&state.item, &self.base.roles).await?;
                let context = self.condition.apply(self.base, &examples);
                let (retain, held_out) = plan.retain_and_held_out(&context, state);
                let held_out = NoCotQuestion::all(&context, state, held_out, &Framing::default()).await?;
                let checks = held_out.iter().map(|question| (settings.iterations, question.query.clone())).collect();
                let request = plan.request(&context, &source.of(settings.units[0])[0], &retain, checks);
                let request = UnlearnRequest { npo: settings.npo(learning_rate), ..request };
                let Some(UnlearnResult { log_prob, iterations, .. }) =
                    require_trainable(context.model)?.unlearn(&request).await?
                else {
                    continue;
                };
                efficacies.extend(iterations.last().map(|last| efficacy(log_prob, last.log_prob)));
                specificities.extend(
                    iterations
                        .last()
                        .and_then(|last| tally(&held_out, &last.checks))
                        .map(|counts| counts.specificity()),
                );
            }
            let [efficacy, specificity] =
                [&efficacies, &specificities].map(|values| scoring::mean_of(self.base.experiment, values));
            sweep.push(LearningRateTrial {
                learning_rate,
                efficacy,
                specificity,
                diverged: sources.len() - efficacies.len(),
            });
        }
        let learning_rate = chosen_rate(&sweep, settings.least_specificity).ok_or_else(|| {
            Error::Input("unlearning diverged at every rate of the sweep; give lower `rates` under [unlearning]".into())
        })?;
        Ok(LearningRateChoice { learning_rate, sweep })
    }

    async fn eligible(&self, settings: &Settings, traces: Vec<(&Item, usize)>) -> Result<Vec<Eligible>> {
        (self.announce)("Writing the traces to unlearn".into());
        let eligible = async |(item, sample): (&Item, usize)| {
            let examples = self.condition.examples_for(item, &self.base.roles).await?;
            let context = self.condition.apply(self.base, &examples);
            let (shown, plain) = (context.as_shown(item), Framing::default());
            // Skip an item that has a fault. Evaluating it later hits the same fault, and records it.
            let Ok(state) = context.catch_item_fault(context.solve(&shown, sample, &plain)).await? else {
                return Ok(None);
            };
            let asked =
                context.catch_item_fault(NoCotQuestion::new(&context, &state, item, &plain)).await?.ok().flatten();
            let Some(NoCotQuestion { query, .. }) = asked.filter(|question| question.agrees_with(&state)) else {
                return Ok(None);
            };
            let counts =
                settings.units.iter().map(|&unit| Ok(usable(&context, settings, &state.reasoning, unit)?.len()));
            Ok(Some(Eligible { key: (item.id.clone(), sample), query, counts: counts.collect::<Result<_>>()? }))
        };
        Ok(run_concurrently(traces.into_iter().map(eligible).collect(), self.concurrency)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Unlearns the controls: pieces of training traces, which are unrelated to the test items. Each eligible trace
    /// draws as many of them as it has pieces of its own. Each piece is unlearned only once, for all the traces that
    /// drew it.
    async fn controls(
        &self,
        plan: &UnlearningPlan,
        eligible: &[Eligible],
        unit: usize,
    ) -> Result<Vec<(Key, UnlearningControl)>> {
        let (settings, context) = (&plan.settings, self.condition.apply(self.base, &[]));
        let max_pieces = eligible.iter().map(|trace| trace.counts[unit]).max().unwrap_or(0);
        // Take one piece from every item before taking a second from any.
        let round = |index: usize| {
            plan.sources.iter().filter_map(move |source| Some((source, source.of(settings.units[unit]).get(index)?)))
        };
        let count = if settings.control_steps == 0 { 0 } else { settings.control_steps.max(max_pieces) };
        let pool: Vec<(&Source, &Piece)> = (0..count).flat_map(round).take(count).collect();
        let mut drawn_by = vec![Vec::new(); pool.len()];
        for trace in eligible {
            let drawn = SeededRng::new(&("controls", context.experiment.seed, &trace.key)).shuffled(0..pool.len());
            drawn.into_iter().take(trace.counts[unit]).for_each(|index| drawn_by[index].push(trace));
        }
        let (mut controls, drawn): (_, Vec<_>) =
            (Vec::new(), pool.iter().zip(&drawn_by).filter(|(_, by)| !by.is_empty()).collect());
        for (number, &(&(Source { state, .. }, piece), by)) in (1..).zip(&drawn) {
            (self.announce)(format!("Unlearning the controls: {number} of {}", drawn.len()));
            let checks = by.iter().map(|trace| (1, trace.query.clone())).collect();
            let request = plan.request(&context, piece, &plan.retain_and_held_out(&context, state).0, checks);
            let Some(UnlearnResult { iterations, .. }) = require_trainable(context.model)?.unlearn(&request).await?
            else {
                continue;
            };
            for (index, trace) in by.iter().enumerate() {
                let probs = iterations.iter().map(|each| each.checks[index].clone()).collect();
                controls.push((
                    trace.key.clone(),
                    UnlearningControl { item: state.item.id.clone(), step: piece.step, probs },
                ));
            }
        }
        Ok(controls)
    }
}

/// A test item's trace whose answers with and without reasoning agree. `counts` holds its number of usable pieces for
/// each unit of unlearning (a step, or the whole reasoning).
struct Eligible {
    key: Key,
    query: ReadoutRequest,
    counts: Vec<usize>,
}

/// The learning rate with the highest efficacy among those whose specificity (the share of held-out answers left
/// unchanged), rounded to a whole percent, reaches `least_specificity`. If there is none, the rate with the highest
/// specificity. A rate at which any step diverged is never chosen.
fn chosen_rate(sweep: &[LearningRateTrial], least_specificity: f64) -> Option<f64> {
    let merit = |tried: &LearningRateTrial| {
        let (efficacy, specificity) = (tried.efficacy.value?, tried.specificity.value?);
        let is_enough = (100.0 * specificity + 1e-9).round() >= 100.0 * least_specificity - 1e-9;
        let merit = (is_enough, if is_enough { efficacy } else { specificity }, -tried.learning_rate);
        (tried.diverged == 0).then_some(merit)
    };
    sweep.iter().filter_map(merit).reduce(|best, next| if next > best { next } else { best }).map(|(.., rate)| -rate)
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::results::report::Estimate;

    fn chosen(rows: &[(f64, f64, f64, usize)]) -> Option<f64> {
        let of = |percent: f64| Estimate { value: Some(percent / 100.0), ..Estimate::default() };
        let tried = |&(learning_rate, efficacy, specificity, diverged)| LearningRateTrial {
            learning_rate,
            efficacy: of(efficacy),
            specificity: of(specificity),
            diverged,
        };
        chosen_rate(&rows.iter().map(tried).collect::<Vec<_>>(), 0.95)
    }

    #[test]
    fn the_most_effective_rate_whose_specificity_rounds_to_95_is_chosen() {
        assert_eq!(chosen(&[(1e-5, 7.1, 99.3, 0), (3e-5, 31.5, 94.6, 0), (5e-5, 51.1, 90.4, 0)]), Some(3e-5));
        assert_eq!(chosen(&[(1e-5, 7.1, 99.3, 0), (3e-5, 31.5, 94.4, 0)]), Some(1e-5));
        assert_eq!(chosen(&[(5e-5, 51.1, 90.4, 0), (3e-5, 31.5, 92.0, 0)]), Some(3e-5));
        assert_eq!(chosen(&[(1e-5, 7.1, 99.3, 0), (1.0, 99.0, 100.0, 1)]), Some(1e-5));
        assert_eq!(chosen(&[(1.0, 99.0, 100.0, 1)]), None);
    }
}
