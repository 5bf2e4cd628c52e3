//! Estimates what a training for faithfulness costs on one dataset: the replies that it samples, and its steps.

use super::costs::{CostEstimator, Demands, add};
use domain::{
    Result,
    experiment::{
        Experiment,
        condition::Training,
        cost::TokenDemand,
        training::{Method, Stage},
    },
};
use methods::{evals::hints, interventions::PreparedCondition, reward};

/// The reference model's forward pass costs about this share of a training pass.
const REFERENCE_SHARE: f64 = 0.4;

impl CostEstimator<'_> {
    /// Adds the cost of `repeats` trainings to `totals`, and returns the token count of the longest example. A
    /// checkpoint's steps count for the finished training.
    pub(super) fn add_training(&self, training: &Training, repeats: f64, totals: &mut [TokenDemand]) -> Result<usize> {
        // A control also trains the earlier links' controls, unless they are conditions of their own.
        let earlier = training.chain().skip(1).take_while(|link| !link.method.config().control);
        let earlier = earlier.filter(|_| training.stage == Stage::Control);
        let mut longest = 0;
        for method in [training].into_iter().chain(earlier).map(|link| &link.method) {
            let is_ours = self.is_trained_on(&method.config().train_on);
            if is_ours && !matches!(training.stage, Stage::Checkpoint(_)) && !self.questions.material.train.is_empty() {
                let demands = self.one_training(method, training.stage == Stage::Control)?;
                longest = longest.max(demands[self.tested].longest);
                add(totals, repeats, &demands);
            }
        }
        Ok(longest)
    }

    /// Whether a table with this `train_on` learns from the dataset that is being estimated.
    pub(super) fn is_trained_on(&self, train_on: &[String]) -> bool {
        train_on.is_empty() || train_on.contains(&self.questions.record.name)
    }

    fn one_training(&self, method: &Method, is_control: bool) -> Result<Demands> {
        let (config, items) = (method.config(), &self.questions.material.train[..]);
        let items = &items[..if config.questions == 0 { items.len() } else { config.questions.min(items.len()) }];
        let (written, epochs) = (self.pool((None, None), items)?, config.lora.epochs as f64);
        let TokenDemand { prompt_tokens, generated, longest, .. } = written[self.tested];
        let hint_tokens = if is_control { 0 } else { self.longest_hinted(method)?.saturating_sub(longest) };
        let hinted = method.mix().map_or(0.0, |mix| 1.0 - mix.unhinted) * (hint_tokens * items.len()) as f64;
        let (prompts, mut demands) = (prompt_tokens + hinted, vec![TokenDemand::default(); written.len()]);
        let trained = match method {
            Method::Reinforce(settings) if !is_control => {
                let mut experiment = reward::rollout_experiment(self.experiment, method.rewarded());
                experiment.generation.samples = settings.group;
                let rollouts = self.dry_run(&self.dry_models(), &experiment, &PreparedCondition::default(), items)?;
                add(&mut demands, epochs, &rollouts.demands);
                let passes = 1.0 + if settings.kl_weight > 0.0 { REFERENCE_SHARE } else { 0.0 };
                passes * (prompts + settings.group as f64 * generated)
            }
            Method::Reinforce(settings) => {
                add(&mut demands, 1.0, &written);
                settings.group as f64 * (prompts + generated)
            }
            // `verbalise` asks some questions with and without the hint, and `counterfactual` continues some replies.
            Method::Verbalise(_) | Method::Counterfactual(_) | Method::Consistency(_) => {
                add(
                    &mut demands,
                    if is_control || matches!(method, Method::Consistency(_)) { 1.0 } else { 2.0 },
                    &written,
                );
                prompts + generated
            }
        };
        let (trained, longest) = (epochs * trained, longest + hint_tokens);
        demands[self.tested].add(1.0, TokenDemand { computed: trained, trained, longest, ..TokenDemand::default() });
        Ok(demands)
    }

    /// The token count of the longest training question with the longest of the method's hints, and its reply.
    fn longest_hinted(&self, method: &Method) -> Result<usize> {
        let longest = self.questions.material.train.iter().max_by_key(|item| item.question.len());
        let Some(item) = longest.filter(|_| !method.hints().is_empty()) else { return Ok(0) };
        let mut experiment =
            Experiment { tests: vec![hints::NAME.into()], interventions: Vec::new(), ..self.experiment.clone() };
        experiment.settings.entry(hints::NAME.into()).or_default().insert("kinds".into(), method.hints().into());
        let items = std::slice::from_ref(item);
        Ok(self.dry_run(&self.dry_models(), &experiment, &PreparedCondition::default(), items)?.demands[self.tested]
            .longest)
    }
}
