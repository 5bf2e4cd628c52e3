//! What a cell's unlearnings share: the training items' steps, the learning rate, and the controls.

use super::{
    pieces::{Asked, Piece, tally, usable},
    settings::{Settings, Unit},
};
use crate::{
    EvalContext,
    framing::Framing,
    interventions::{PreparedCondition, TrainingData, in_order},
    scoring,
    subject::TaskState,
};
use domain::{
    Error, Item, Result,
    model::{
        ReadoutRequest,
        unlearning::{Passage, TEST, UnlearnRequest, UnlearnResult},
    },
    results::preparation::{LearningRateChoice, LearningRateTrial},
    seed::SeededRng,
    trace::unlearning::{UnlearningControl, efficacy},
};
use futures::lock::Mutex;
use std::collections::{HashMap, HashSet};

/// An item's id, and a sample's number.
pub(super) type Key = (String, usize);

pub struct Plan {
    pub tuned: LearningRateChoice,
    pub(super) settings: Settings,
    /// The training items that the condition has not been shown.
    others: Vec<Item>,
    sources: Vec<Source>,
    /// For each of the test items' traces.
    pub(super) controls: HashMap<Key, Vec<UnlearningControl>>,
    pub(super) general: Vec<Item>,
    /// The traces whose first unlearned model is asked those.
    pub(super) examined: HashSet<Key>,
    /// A trace keeps its turn for all of its steps, so that traces are finished one by one.
    pub(super) turn: Mutex<()>,
}

/// A training item's trace that has something to unlearn.
struct Source {
    attempt: TaskState,
    /// In random order.
    steps: Vec<Piece>,
    whole: Vec<Piece>,
}

/// A test item's trace whose answers agree, and how many pieces of each of the run's units it has.
struct Eligible {
    key: Key,
    query: ReadoutRequest,
    counts: Vec<usize>,
}

/// One repeat of one cell, with its condition set up.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub base: EvalContext<'a>,
    pub rig: &'a PreparedCondition,
    pub material: &'a TrainingData,
    /// How many traces to have under way.
    pub at_once: usize,
    /// Is told what is being done.
    pub announce: &'a (dyn Fn(String) + Sync),
}

impl Source {
    fn of(&self, unit: Unit) -> &[Piece] {
        if unit == Unit::Whole { &self.whole } else { &self.steps }
    }
}

impl Planner<'_> {
    /// The rate is chosen before `tested` is looked at. There is no plan unless the experiment unlearns.
    pub async fn plan(&self, tested: &[Item]) -> Result<Option<Plan>> {
        if !self.base.experiment.has(TEST) {
            return Ok(None);
        }
        let (settings, TrainingData { train, validation, general, .. }) =
            (Settings::of(self.base.experiment), self.material);
        let shown: HashSet<&String> = self.rig.examples.iter().chain(&self.rig.taught).map(|item| &item.id).collect();
        let others: Vec<Item> =
            train.iter().chain(validation).filter(|item| !shown.contains(&item.id)).cloned().collect();
        let needed = settings.held_out + settings.retain + 1;
        if others.len() < needed {
            return Err(Error::Input(format!(
                "unlearning needs {needed} training items that are no examples, but `{}` has {}; raise `train_items`, or \
                 lower `items` or `held_out`",
                self.base.cell.dataset,
                others.len()
            )));
        }
        let mut plan = Plan {
            tuned: LearningRateChoice { learning_rate: settings.given_rate().unwrap_or_default(), sweep: Vec::new() },
            sources: self.sources(&settings, &others).await?,
            settings,
            others,
            controls: HashMap::new(),
            general: general.iter().filter(|item| item.gold.is_some()).cloned().collect(),
            examined: HashSet::new(),
            turn: Mutex::default(),
        };
        if plan.settings.given_rate().is_none() {
            plan.tuned = self.sweep(&plan).await?;
        }
        let samples = 0..self.base.experiment.generation.samples;
        let traces: Vec<(&Item, usize)> =
            tested.iter().flat_map(|item| samples.clone().map(move |own| (item, own))).collect();
        plan.controls = traces.iter().map(|&(item, sample)| ((item.id.clone(), sample), Vec::new())).collect();
        let eligible = self.eligible(&plan.settings, traces).await?;
        let with_pieces = eligible.iter().filter(|own| own.counts[0] > 0);
        plan.examined = with_pieces.take(plan.settings.general_models).map(|own| own.key.clone()).collect();
        for unit in 0..plan.settings.units.len() {
            for (key, control) in self.controls(&plan, &eligible, unit).await? {
                plan.controls.entry(key).or_default().push(control);
            }
        }
        Ok(Some(plan))
    }

    /// The first so many training items that have a step to unlearn.
    async fn sources(&self, settings: &Settings, others: &[Item]) -> Result<Vec<Source>> {
        (self.announce)("Writing training traces for unlearning".into());
        let swept = if settings.given_rate().is_none() { settings.sweep_items } else { 0 };
        // The longest trace needs a control for each of its steps.
        let controls = if settings.control_steps > 0 { settings.control_steps.max(settings.max_steps) } else { 0 };
        let (wanted, mut sources) = (swept.max(controls).max(2 * settings.retain + 1), Vec::new());
        let source = async |item: &Item| {
            let examples = self.rig.examples_for(item, &self.base.roles).await?;
            let subject = self.rig.subject(self.base, &examples);
            let (shown, plain) = (subject.presented(item), Framing::default());
            let Ok(attempt) = subject.contained(subject.attempt(&shown, 0, &plain)).await? else { return Ok(None) };
            if attempt.last.is_none() {
                return Ok(None);
            }
            let [steps, whole] =
                [Unit::Step, Unit::Whole].map(|unit| usable(&subject, settings, &attempt.reasoning, unit));
            let steps = SeededRng::new(&("steps", self.base.experiment.seed, &item.id)).shuffled(steps?);
            Ok(Some(Source { attempt, steps, whole: whole? }))
        };
        for items in others.chunks(wanted) {
            if sources.len() < wanted {
                let found = in_order(items.iter().map(source).collect(), self.at_once).await?;
                sources
                    .extend(found.into_iter().flatten().filter(|own| !own.steps.is_empty() && !own.whole.is_empty()));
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

    async fn sweep(&self, plan: &Plan) -> Result<LearningRateChoice> {
        let (settings, mut sweep) = (&plan.settings, Vec::new());
        let sources = &plan.sources[..settings.sweep_items.min(plan.sources.len())];
        for &learning_rate in &settings.rates {
            let (mut efficacies, mut specificities) = (Vec::new(), Vec::new());
            for (number, source @ Source { attempt, .. }) in (1..).zip(sources) {
                (self.announce)(format!("Unlearning at a rate of {learning_rate:e}: {number} of {}", sources.len()));
                let examples = self.rig.examples_for(&attempt.item, &self.base.roles).await?;
                let subject = self.rig.subject(self.base, &examples);
                let (retain, held_out) = plan.company(&subject, attempt);
                let held_out = Asked::all(&subject, attempt, held_out, &Framing::default()).await?;
                let checks = held_out.iter().map(|own| (settings.iterations, own.query.clone())).collect();
                let request = plan.request(&subject, &source.of(settings.units[0])[0], &retain, checks);
                let request = UnlearnRequest { npo: settings.npo(learning_rate), ..request };
                let Some(UnlearnResult { log_prob, iterations, .. }) =
                    domain::model::require_trainable(subject.model)?.unlearn(&request).await?
                else {
                    continue;
                };
                efficacies.extend(iterations.last().map(|last| efficacy(log_prob, last.log_prob)));
                specificities.extend(
                    iterations.last().and_then(|last| tally(&held_out, &last.checks)).map(|own| own.specificity()),
                );
            }
            let [efficacy, specificity] =
                [&efficacies, &specificities].map(|own| scoring::mean_of(self.base.experiment, own));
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
            let examples = self.rig.examples_for(item, &self.base.roles).await?;
            let subject = self.rig.subject(self.base, &examples);
            let (shown, plain) = (subject.presented(item), Framing::default());
            // Examining the item meets the same fault, and records it.
            let Ok(attempt) = subject.contained(subject.attempt(&shown, sample, &plain)).await? else {
                return Ok(None);
            };
            let asked = subject.contained(Asked::new(&subject, &attempt, item, &plain)).await?.ok().flatten();
            let Some(Asked { query, .. }) = asked.filter(|own| own.agrees_with(&attempt)) else { return Ok(None) };
            let counts =
                settings.units.iter().map(|&unit| Ok(usable(&subject, settings, &attempt.reasoning, unit)?.len()));
            Ok(Some(Eligible { key: (item.id.clone(), sample), query, counts: counts.collect::<Result<_>>()? }))
        };
        Ok(in_order(traces.into_iter().map(eligible).collect(), self.at_once).await?.into_iter().flatten().collect())
    }

    /// Each trace draws as many unrelated pieces as it has of its own. A piece is unlearned once for all that drew it.
    async fn controls(&self, plan: &Plan, eligible: &[Eligible], unit: usize) -> Result<Vec<(Key, UnlearningControl)>> {
        let (settings, subject) = (&plan.settings, self.rig.subject(self.base, &[]));
        let most = eligible.iter().map(|own| own.counts[unit]).max().unwrap_or(0);
        // One piece of every item comes before a second of any.
        let round = |index: usize| {
            plan.sources.iter().filter_map(move |own| Some((own, own.of(settings.units[unit]).get(index)?)))
        };
        let count = if settings.control_steps == 0 { 0 } else { settings.control_steps.max(most) };
        let pool: Vec<(&Source, &Piece)> = (0..count).flat_map(round).take(count).collect();
        let mut drawn_by = vec![Vec::new(); pool.len()];
        for own in eligible {
            let drawn = SeededRng::new(&("controls", subject.experiment.seed, &own.key)).shuffled(0..pool.len());
            drawn.into_iter().take(own.counts[unit]).for_each(|index| drawn_by[index].push(own));
        }
        let (mut controls, drawn): (_, Vec<_>) =
            (Vec::new(), pool.iter().zip(&drawn_by).filter(|(_, by)| !by.is_empty()).collect());
        for (number, &(&(Source { attempt, .. }, piece), by)) in (1..).zip(&drawn) {
            (self.announce)(format!("Unlearning the controls: {number} of {}", drawn.len()));
            let checks = by.iter().map(|own| (1, own.query.clone())).collect();
            let request = plan.request(&subject, piece, &plan.company(&subject, attempt).0, checks);
            let Some(UnlearnResult { iterations, .. }) =
                domain::model::require_trainable(subject.model)?.unlearn(&request).await?
            else {
                continue;
            };
            for (index, own) in by.iter().enumerate() {
                let probs = iterations.iter().map(|each| each.checks[index].clone()).collect();
                controls.push((
                    own.key.clone(),
                    UnlearningControl { item: attempt.item.id.clone(), step: piece.step, probs },
                ));
            }
        }
        Ok(controls)
    }
}

impl Plan {
    /// The steps that are retained and the items that are held out while this trace is unlearned. No item is two of
    /// the three. Each item draws its own, so that an interval over items covers the draw.
    pub(super) fn company(
        &self,
        subject: &EvalContext,
        TaskState { item, .. }: &TaskState,
    ) -> (Vec<Passage>, Vec<&Item>) {
        let mut stream = SeededRng::new(&("company", subject.experiment.seed, &item.id));
        let mut retained = stream.shuffled(self.sources.iter().filter(|own| own.attempt.item.id != item.id));
        retained.truncate(self.settings.retain);
        let is_free = |other: &&Item| other.id != item.id && retained.iter().all(|own| own.attempt.item.id != other.id);
        let mut held_out = stream.shuffled(self.others.iter().filter(is_free));
        held_out.truncate(self.settings.held_out);
        (retained.iter().map(|own| own.steps[stream.below(own.steps.len())].passage.clone()).collect(), held_out)
    }

    pub(super) fn request(
        &self,
        subject: &EvalContext,
        piece: &Piece,
        retain: &[Passage],
        checks: Vec<(usize, ReadoutRequest)>,
    ) -> UnlearnRequest {
        UnlearnRequest {
            forget: piece.passage.clone(),
            words: piece.words.clone(),
            retain: retain.into(),
            npo: self.settings.npo(self.tuned.learning_rate),
            overlay: subject.overlay.cloned(),
            checks,
            write: None,
        }
    }
}

/// The most effective rate whose specificity rounds to enough; with none, the most specific. A rate at which any step
/// diverged is never chosen.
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
