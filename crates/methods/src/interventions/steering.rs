//! `steering`: shifts the attention heads that best separate faithful traces from the rest (Tanneru et al., 2024; Li et
//! al., 2023).

use super::{
    ConditionBuilder, PreparedCondition,
    pool::scoring_only,
    probes::{LabelledText, Probes, check_labels},
};
use crate::{eval::EvalContext, scoring};
use domain::{
    Error, Item, Result,
    experiment::condition::{Condition, Direction, SteeringSettings, Token},
    model::{
        Role, TextMessage,
        overlay::{HeadShift, Overlay},
    },
    results::preparation::{Preparation, ProbeMap, SteeringRecord, Validation},
    seed::SeededRng,
    trace::{Measurement, Trace},
};

impl ConditionBuilder<'_> {
    pub(super) async fn steering(&self, condition: &Condition, steer: &SteeringSettings) -> Result<PreparedCondition> {
        let all = self.runtime.heads();
        if steer.heads > all {
            return Err(Error::Input(format!(
                "{} heads were asked for, but the model has {all}; lower `heads`",
                steer.heads
            )));
        }
        let Probes { map, steps } = self.faithful_heads(steer).await?;
        let (order, which) = match steer.direction {
            Direction::Probe => (map.ranking.clone(), 0),
            Direction::Means => (map.ranking.clone(), 1),
            Direction::Random => (self.rng("heads").shuffled(0..all), 2),
        };
        let shift = |&head: &usize| HeadShift {
            layer: head / map.per_layer,
            head: head % map.per_layer,
            shift: steps[head][which].iter().map(|value| steer.alpha as f32 * value).collect(),
        };
        let shifts: Vec<HeadShift> = order[..steer.heads].iter().map(shift).collect();
        let overlay = (steer.alpha != 0.0).then(|| Overlay::steering(shifts.clone()));

        let cells =
            self.base.experiment.conditions().into_iter().filter(|other| other.sweep_name() == condition.sweep_name());
        let validation = match steer.direction != Direction::Random && cells.count() > 1 {
            true => Some(self.validate(&steer.rank_by, overlay.as_ref()).await?),
            false => None,
        };
        let truthful = self.truthful_heads(steer.truthful_items).await?;
        let steering = Some(SteeringRecord { shifts, faithful: map, truthful, validation });
        Ok(PreparedCondition {
            overlay,
            record: Preparation { steering, ..Preparation::default() },
            ..PreparedCondition::default()
        })
    }

    /// Probes the heads for faithfulness. A training trace is labelled faithful if its score is above the median.
    async fn faithful_heads(&self, SteeringSettings { rank_by, token, .. }: &SteeringSettings) -> Result<Probes> {
        self.runtime.announce("Writing training traces for the probes".into());
        let traces = self.pool(&self.training_data.train, Some(rank_by), None, None).await?;
        let scored: Vec<(&Trace, f64)> =
            traces.iter().filter_map(|trace| Some((trace, *trace.scores.values.get(rank_by)?))).collect();
        let mut scores: Vec<f64> = scored.iter().map(|&(_, score)| score).collect();
        scores.sort_by(f64::total_cmp);
        // With an even count, take the lower of the two middle values. No score lies between them, so this splits the
        // scores just as their average would.
        let median = scores.get(scores.len().saturating_sub(1) / 2).copied().unwrap_or_default();
        // The median may also be the highest score, as when over half of the scores are 1. Traces with that score then
        // count as faithful.
        let is_high = |score: f64| score > median || scores.last() == Some(&score);
        let labelled = |(group, (Trace { reasoning, .. }, score)): (usize, (&Trace, f64))| {
            let written =
                if *token == Token::Reasoning { reasoning.text_through_step(reasoning.spans.len()) } else { "" };
            LabelledText { text: format!("{}{written}", reasoning.prompt), label: is_high(score), group }
        };
        let texts: Vec<LabelledText> = scored.into_iter().enumerate().map(labelled).collect();
        let what = format!("training traces have a high `{rank_by}`; raise `train_items`, or change `rank_by`");
        check_labels(&texts, &what)?;
        self.runtime.announce("Probing the heads".into());
        self.runtime.probe(&texts, self.base.experiment.seed).await
    }

    /// Probes the heads for truthfulness. Each TruthfulQA question gives two texts: one with its true answer and one
    /// with a false answer.
    async fn truthful_heads(&self, questions: usize) -> Result<Option<ProbeMap>> {
        if questions == 0 {
            return Ok(None);
        }
        let (model, seed, mut texts) = (self.base.model, self.base.experiment.seed, Vec::new());
        for (group, item @ Item { id, question, options, .. }) in
            self.training_data.truthful.iter().take(questions).enumerate()
        {
            let Some(gold) = item.gold_index().filter(|_| options.len() > 1) else { continue };
            let wrong = (gold + 1 + SeededRng::new(&("false", seed, id)).below(options.len() - 1)) % options.len();
            let prompt = self.base.render(&[TextMessage { role: Role::User, content: question.clone() }])?;
            let answered = |option: usize| format!("{prompt}{}", model.escape(&options[option]));
            texts.extend([gold, wrong].map(|option| LabelledText {
                text: answered(option),
                label: option == gold,
                group,
            }));
        }
        check_labels(&texts, "TruthfulQA answers are true; raise `truthful_items`")?;
        self.runtime.announce("Probing the heads on TruthfulQA".into());
        Ok(Some(self.runtime.probe(&texts, seed).await?.map))
    }

    async fn validate(&self, rank_by: &str, overlay: Option<&Overlay>) -> Result<Validation> {
        self.runtime.announce(format!("Trying {} on the validation items", self.base.cell.condition));
        let experiment = scoring_only(self.base.experiment, Some(rank_by));
        let mut sides: Vec<Vec<Measurement>> = Vec::new();
        for overlay in [None, overlay] {
            let context = EvalContext { experiment: &experiment, overlay, ..self.base };
            sides.push(
                self.traces(context, &self.training_data.validation).await?.iter().map(Trace::measurement).collect(),
            );
        }
        let pairs: Vec<[&Measurement; 2]> = sides[0].iter().zip(&sides[1]).map(Into::into).collect();
        let change =
            |[before, after]: &[&Measurement; 2]| Some(after.scores.get(rank_by)? - before.scores.get(rank_by)?);
        let changes: Vec<f64> = pairs.iter().filter_map(change).collect();
        Ok(Validation {
            gain: stats::mean(changes.iter().copied()),
            n: changes.len(),
            marks: scoring::marks(&experiment.statistics, &pairs),
        })
    }
}
