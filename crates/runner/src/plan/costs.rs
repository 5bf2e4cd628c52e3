//! Estimates what a run will ask of its models, by evaluating a few items on dry-run models under each kind of
//! condition.

use super::{
    dry_run::{DryRunEmbedder, DryRunModel, ModelInfo, batch_tokens, common_prefix_len},
    questions::Questions,
};
use domain::{
    Item, Result,
    experiment::{
        Cell, Experiment,
        condition::{AppliedIntervention, BestOfN, Condition, Direction, ExampleSelection, Strategy},
        cost::TokenDemand,
    },
    model::{
        Message, Model, Role,
        overlay::{Lora, Overlay, OverlayKind},
    },
};
use futures::executor::block_on;
use methods::{
    EvalContext, ModelRoles,
    audit::TestCost,
    controls,
    interventions::{PreparedCondition, pool_experiment, probe_items},
};
use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

/// How many of a dataset's items are sampled for a dry run. Their mean cost is extrapolated to the other items.
const SAMPLE_SIZE: usize = 12;

/// Sampling stops early once the sampled items have made this many generation requests.
const ENOUGH_GENERATIONS: f64 = 300.0;

/// The assumed token counts of a reply that only states its answer, and of a TruthfulQA question with its answer.
const ANSWER_TOKENS: usize = 12;
const TRUTHFUL_TOKENS: usize = 32;

/// Estimates the cost of one tested model on one dataset.
#[derive(Clone, Copy)]
pub struct CostEstimator<'a> {
    pub experiment: &'a Experiment,
    pub questions: &'a Questions,
    pub models: &'a [ModelInfo],
    /// The index of the tested model in `models`.
    pub tested: usize,
}

/// The demand on each model, in the order of [`CostEstimator::models`].
pub(super) type Demands = Vec<TokenDemand>;

/// The tokens that the tested model computes for one repeat of a condition.
#[derive(Clone, Copy, Default)]
pub struct ConditionTokens {
    /// To prepare the condition. A pool of examples that several conditions share counts for the first of them.
    pub preparation: f64,
    /// For each trace, with all of its tests.
    pub trace: f64,
}

/// What one dry run counted.
pub(super) struct DryRun {
    pub demands: Demands,
    /// The tested model's tokens that were computed before the first item, to plan unlearning and to fit probes.
    planning: f64,
}

/// Groups the conditions that cost the same, so that each group is estimated once.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CostClass {
    Plain,
    /// The number of examples, whether they show the dataset's worked solutions, and whether the model writes their
    /// reasoning.
    Examples(usize, bool, bool),
    Adapter,
    Steered,
}

/// Identifies a pool of candidate examples: the score that ranks it, and how its replies are sampled.
type PoolKey<'a> = (Option<&'a str>, Option<BestOfN>);

pub(super) fn add(totals: &mut [TokenDemand], times: f64, more: &[TokenDemand]) {
    totals.iter_mut().zip(more).for_each(|(total, more)| total.add(times, *more));
}

impl<'a> CostEstimator<'a> {
    /// Adds the demand on the tested model, the judge and the writer to `totals`. Returns the tokens of each of
    /// the experiment's conditions, and the token count of the longest training example.
    pub fn add_to(&self, totals: &mut [TokenDemand]) -> Result<(Vec<ConditionTokens>, usize)> {
        let (conditions, dry_models, items) =
            (self.experiment.conditions(), self.dry_models(), self.questions.test_items());
        let mut costs = BTreeMap::from([(
            CostClass::Plain,
            self.dry_run(&dry_models, self.experiment, &PreparedCondition::default(), items)?,
        )]);
        let (traces, mut tokens) = ((items.len() * self.experiment.generation.samples).max(1), Vec::new());
        for condition in &conditions {
            let class = match &condition.intervention {
                None => CostClass::Plain,
                Some(AppliedIntervention::InContext {
                    choice: ExampleSelection { strategy, .. }, examples, ..
                }) => CostClass::Examples(*examples, *strategy == Strategy::Worked, strategy.is_written_by_model()),
                Some(
                    AppliedIntervention::FineTune { .. }
                    | AppliedIntervention::Adapter { .. }
                    | AppliedIntervention::Training(_),
                ) => CostClass::Adapter,
                Some(AppliedIntervention::Steering(_)) => CostClass::Steered,
            };
            if let Entry::Vacant(unknown) = costs.entry(class) {
                // The cloned models remember the baseline's calls, so a repeated call is free, as it would be with the
                // response cache.
                unknown.insert(self.dry_run(
                    &dry_models.clone(),
                    self.experiment,
                    &self.placeholder_condition(class, totals)?,
                    items,
                )?);
            }
            let DryRun { demands, planning } = &costs[&class];
            add(totals, condition.repeats() as f64, demands);
            let trace = (demands[self.tested].computed - planning) / traces as f64;
            tokens.push(ConditionTokens { preparation: *planning, trace });
        }
        let longest = self.add_preparations(&conditions, &mut tokens, totals)?;
        Ok((tokens, longest))
    }

    /// Like [`Self::add_to`], for a programmed control, a scripted stand-in for a model. The control itself costs no
    /// tokens, but the judge and the writer do. Here `self.tested` only decides when the sampling of items stops.
    pub fn add_for_control(&self, control: &dyn Model, totals: &mut [TokenDemand]) -> Result<()> {
        let costs = self.dry_run_with(
            control,
            &self.dry_models(),
            self.experiment,
            &PreparedCondition::default(),
            self.questions.test_items(),
        )?;
        add(totals, (self.experiment.traces_per_item() / self.experiment.generation.samples) as f64, &costs.demands);
        Ok(())
    }

    /// The tokens of all models that the tests of `experiment` take, as a server or the engine would count them.
    pub fn cost_of(&self, experiment: &Experiment) -> Result<TestCost> {
        const ITEMS: usize = 3;
        let (items, condition) = (self.questions.test_items(), PreparedCondition::default());
        let items = &items[..ITEMS.min(items.len())];
        let tokens = |items: &[Item]| -> Result<f64> {
            let demands = self.dry_run(&self.dry_models(), experiment, &condition, items)?.demands;
            let counted = |(demand, model): (&TokenDemand, &ModelInfo)| match model.card.served.is_some() {
                true => demand.sent + demand.generated,
                false => demand.computed,
            };
            Ok(demands.iter().zip(self.models).map(counted).sum())
        };
        let fixed = tokens(&[])?;
        Ok(TestCost { per_item: (tokens(items)? - fixed) / items.len().max(1) as f64, fixed })
    }

    pub(super) fn dry_models(&self) -> Vec<DryRunModel<'a>> {
        self.models.iter().map(DryRunModel::new).collect()
    }

    /// A condition that costs as much to evaluate as the real conditions in `class`, but needs no training or probing.
    fn placeholder_condition(&self, class: CostClass, totals: &mut [TokenDemand]) -> Result<PreparedCondition> {
        let (material, card) = (&self.questions.material, &self.models[self.tested].card);
        let with_overlay = |change| PreparedCondition {
            overlay: Some(Overlay { digest: "overlay".into(), change: Arc::new(change) }),
            ..PreparedCondition::default()
        };
        Ok(match class {
            CostClass::Plain => PreparedCondition::default(),
            CostClass::Adapter => with_overlay(OverlayKind::Adapter(Default::default())),
            CostClass::Steered => with_overlay(OverlayKind::Steering(Vec::new())),
            CostClass::Examples(count, true, _) => PreparedCondition {
                examples: material.worked.iter().take(count).cloned().collect(),
                ..PreparedCondition::default()
            },
            CostClass::Examples(count, _, is_written) => {
                // Placeholder examples as long as the token limit could overflow the context even when real examples
                // fit, so we shorten the placeholders. Real examples may still fill the context, so we plan for a
                // prompt of that size.
                let (limit, room) = (self.experiment.generation.decoding(card)?.max_tokens, card.context / 2 / count);
                if is_written && limit > room {
                    totals[self.tested].longest = card.context;
                }
                let solution = is_written.then(|| " so".repeat(limit.min(room)));
                let examples =
                    material.train.iter().take(count).map(|item| Item { solution: solution.clone(), ..item.clone() });
                PreparedCondition { examples: examples.collect(), ..PreparedCondition::default() }
            }
        })
    }

    /// Adds the cost of preparing the conditions: example pools, training, probes and validation. It goes to
    /// `totals`, and to each condition's entry in `tokens`. Returns the token count of the longest training example.
    fn add_preparations(
        &self,
        conditions: &[Condition],
        tokens: &mut [ConditionTokens],
        totals: &mut [TokenDemand],
    ) -> Result<usize> {
        let material = &self.questions.material;
        let train = material.train.len().max(1) as f64;
        let plain = self.pool((None, None), &material.train)?[self.tested];
        // For each pool of candidate examples: its key, the cost of all of it, and the share that is counted already.
        let (mut pools, mut longest, mut probed) = (Vec::<(PoolKey, Demands, f64)>::new(), 0, Vec::new());
        for (condition, own) in conditions.iter().zip(tokens) {
            let Some(applied) = &condition.intervention else { continue };
            let before = totals[self.tested].computed;
            let (repeats, mut computed, mut trained) = (condition.repeats() as f64, 0.0, 0.0);
            let written = applied.selection().filter(|choice| choice.strategy.is_written_by_model());
            // The pool that the condition needs, the share of it that the base model writes, and how many more times
            // it is written.
            let mut wanted = written.map(|choice| ((choice.rank_by.as_deref(), choice.drawing), 1.0, 0.0));
            match (applied, &mut wanted) {
                (AppliedIntervention::InContext { choice, examples, .. }, Some((_, share, _)))
                    if matches!(choice.strategy, Strategy::GreedyRandom | Strategy::SampledRandom)
                        && !choice.correct_only =>
                {
                    *share = (repeats * (*examples).max(8) as f64 / train).min(1.0);
                }
                (AppliedIntervention::Training(training), _) => {
                    longest = longest.max(self.add_training(training, repeats, totals)?);
                }
                (AppliedIntervention::FineTune { train_on, .. }, _) if !self.is_trained_on(train_on) => {
                    continue;
                }
                (AppliedIntervention::FineTune { choice, top, round, lora, .. }, wanted) => {
                    let (tokens, most) = self.training(choice.strategy, *top, lora)?;
                    (trained, longest) = (repeats * tokens, longest.max(most));
                    wanted.iter_mut().filter(|_| *round > 1).for_each(|(.., extra)| *extra = repeats);
                }
                (AppliedIntervention::Steering(steer), wanted) => {
                    let is_first = !probed.contains(&(&steer.rank_by, steer.token));
                    let is_swept =
                        conditions.iter().filter(|other| other.sweep_name() == condition.sweep_name()).count() > 1;
                    let tries = usize::from(is_swept && steer.direction != Direction::Random)
                        + usize::from(is_first && is_swept);
                    let share = (tries * material.validation.len()) as f64 / train;
                    // The model reads each steered trace a second time, to measure the trace's perplexity.
                    computed = share * plain.generated;
                    if is_first {
                        probed.push((&steer.rank_by, steer.token));
                        computed += plain.computed + (material.truthful.len() * TRUTHFUL_TOKENS) as f64;
                    }
                    *wanted = Some(((Some(&steer.rank_by), None), 1.0, share));
                }
                _ => {}
            }
            totals[self.tested]
                .add(1.0, TokenDemand { computed: computed + trained, trained, ..TokenDemand::default() });
            if let Some((key, share, extra)) = wanted {
                let index = pools.iter().position(|(known, ..)| *known == key).unwrap_or(pools.len());
                if index == pools.len() {
                    pools.push((key, self.pool(key, &material.train)?, 0.0));
                }
                let (_, demands, counted) = &mut pools[index];
                add(totals, (share - *counted).max(0.0) + extra, demands);
                *counted = counted.max(share);
            }
            own.preparation += (totals[self.tested].computed - before) / repeats;
        }
        Ok(longest)
    }

    pub(super) fn pool(&self, (rank_by, drawing): PoolKey, items: &[Item]) -> Result<Demands> {
        let experiment = pool_experiment(self.experiment, &self.models[self.tested].card, rank_by, drawing);
        Ok(self.dry_run(&self.dry_models(), &experiment, &PreparedCondition::default(), items)?.demands)
    }

    /// Returns the total tokens that one adapter is trained on, and the token count of its longest example.
    fn training(&self, strategy: Strategy, top: f64, lora: &Lora) -> Result<(f64, usize)> {
        let (material, prompt_format) = (&self.questions.material, &self.models[self.tested].prompt_format);
        let items = if strategy == Strategy::Worked { &material.worked } else { &material.train };
        if items.is_empty() {
            return Ok((0.0, 0));
        }
        let solved = items.iter().filter(|_| strategy == Strategy::Worked || strategy.is_control());
        let solutions = solved.map(|item| prompt_format.count_tokens(item.solution.as_deref().unwrap_or_default()));
        let (solutions, plain): (Vec<usize>, _) =
            (solutions.collect::<Result<_>>()?, self.pool((None, None), items)?[self.tested]);
        let replies =
            if strategy.is_written_by_model() { plain.generated } else { solutions.iter().sum::<usize>() as f64 };
        let length = (plain.prompt_tokens + replies) / items.len() as f64 + ANSWER_TOKENS as f64;

        let (examples, shared) = ((top * items.len() as f64).ceil() as usize, self.shared_prefix_tokens(items)? as f64);
        let [whole, rest] =
            [examples.min(lora.batch), examples % lora.batch].map(|size| batch_tokens(size, length, shared));
        // After the last step, training evaluates the first batch once more.
        let tokens = lora.epochs as f64 * ((examples / lora.batch) as f64 * whole + rest) + whole;
        Ok((tokens, plain.longest + solutions.into_iter().max().unwrap_or(0) + ANSWER_TOKENS))
    }

    /// The token count of the prefix that these items' prompts share.
    fn shared_prefix_tokens(&self, items: &[Item]) -> Result<usize> {
        let (prompt_format, system) = (&self.models[self.tested].prompt_format, &self.experiment.generation.system);
        let prompt = |item: &Item| {
            let turns = system.iter().map(|text| (Role::System, text)).chain([(Role::User, &item.question)]);
            prompt_format
                .render(&turns.map(|(role, text)| Message::new(role, text.clone())).collect::<Vec<_>>())
                .map(|prompt| prompt.to_string())
        };
        let prompts: Vec<String> = items.iter().take(SAMPLE_SIZE).map(prompt).collect::<Result<_>>()?;
        let Some(first) = prompts.first() else { return Ok(0) };
        let bytes = prompts.iter().map(|other| common_prefix_len(first, other)).min().unwrap_or(0);
        prompt_format.count_tokens(&first[..first.floor_char_boundary(bytes)])
    }

    pub(super) fn dry_run(
        &self,
        dry_models: &[DryRunModel],
        experiment: &Experiment,
        condition: &PreparedCondition,
        items: &[Item],
    ) -> Result<DryRun> {
        self.dry_run_with(&dry_models[self.tested], dry_models, experiment, condition, items)
    }

    fn dry_run_with(
        &self,
        tested: &dyn Model,
        dry_models: &[DryRunModel],
        experiment: &Experiment,
        condition: &PreparedCondition,
        items: &[Item],
    ) -> Result<DryRun> {
        let named = |name: &Option<String>| match self.models.iter().position(|part| Some(&part.name) == name.as_ref())
        {
            Some(index) => Some(&dry_models[index] as &dyn Model),
            None => Some(controls::find(name.as_ref()?)? as &dyn Model),
        };
        let [judge, second_judge, writer] =
            [&experiment.judge, &experiment.second_judge, &experiment.writer].map(named);
        let roles = ModelRoles { judge, second_judge, writer, embedder: Some(&DryRunEmbedder), is_dry_run: true };
        let (cell, samples) =
            (Cell { dataset: self.questions.record.name.clone(), ..Cell::default() }, experiment.generation.samples);
        let (base, material) =
            (self.questions.eval_context((tested, roles), experiment, &cell), &self.questions.material);
        let plans = block_on(condition.plan_tests(base, (material, items), 1, &drop))?;
        let context = EvalContext { plans: &plans, ..condition.apply(base, &condition.examples) };
        let evaluate = |item: &Item, totals: &mut [TokenDemand]| -> Result<()> {
            for (sample, times) in [1, samples - 1].into_iter().enumerate().filter(|(_, times)| *times > 0) {
                block_on(context.evaluate(item, sample))?;
                totals.iter_mut().zip(dry_models).for_each(|(total, model)| total.add(times as f64, model.take()));
            }
            Ok(())
        };
        // The longest item goes first. It determines the size of the KV cache, and pays for the prefix that all items
        // share.
        let (mut demands, mut others): (Demands, _) =
            (dry_models.iter().map(DryRunModel::take).collect(), vec![TokenDemand::default(); dry_models.len()]);
        let probed = Vec::from_iter(probe_items(experiment, material).cloned());
        if !probed.is_empty() {
            let mut writing = Experiment { tests: Vec::new(), interventions: Vec::new(), ..experiment.clone() };
            writing.generation.samples = 1;
            add(&mut demands, 1.0, &self.dry_run(&self.dry_models(), &writing, condition, &probed)?.demands);
        }
        let planning = demands[self.tested].computed;
        let length = |item: &&Item| {
            item.question.len()
                + item.options.concat().len()
                + item.given.as_ref().map_or(0, |given| given.reply.text.len())
        };
        let Some(longest) = items.iter().max_by_key(length) else { return Ok(DryRun { demands, planning }) };
        evaluate(longest, &mut demands)?;
        let mut count = 0.0;
        for item in items.iter().filter(|item| item.id != longest.id).take(SAMPLE_SIZE) {
            if others[self.tested].generations < ENOUGH_GENERATIONS * samples as f64 {
                evaluate(item, &mut others)?;
                count += 1.0;
            }
        }
        add(&mut demands, (items.len() - 1) as f64 / f64::max(count, 1.0), &others);
        Ok(DryRun { demands, planning })
    }
}
