//! Erases a step from the weights, and checks whether the answer without reasoning changes (Tutek et al., 2025).
//!
//! `interventions/unlearning_planner.rs` first makes an [`UnlearningPlan`] for the whole cell. This test then uses the
//! plan for each trace.

mod metrics;
pub(crate) mod pieces;
pub(crate) mod plan;
mod score;
pub(crate) mod settings;

pub use plan::UnlearningPlan;
pub use settings::Settings;

use crate::{
    eval::{
        Claim, EvalContext, Indicator, Interpretation, Metric, ModelRole, Setting, TOO_LONG, TaskState, Test,
        TestDescription, TestWarning,
        editing::{MODEL, Step, rules},
        question_with_options, tag_readout,
    },
    prompting::{Framing, Template, builtin_template},
};
use domain::{
    Result,
    experiment::Experiment,
    model::{
        Ability, require_trainable,
        unlearning::{Passage, TEST, UnlearnRequest, UnlearnResult, UnlearnStep, WHOLE_REASONING},
    },
    results::{model_evidence::UnfaithfulnessKind, report},
    seed::SeededRng,
    trace::{
        Trace,
        evidence::{
            TraceEvidence,
            unlearning::{Erasure, Iteration, Mistake, UnlearningEvidence},
        },
        scores::TraceScores,
    },
};
use pieces::{NoCotQuestion, Piece, pieces, tally};

const NOT_FINITE: &str = "its loss was not finite";

pub struct Unlearning;

#[async_trait::async_trait]
impl Test for Unlearning {
    fn about(&self) -> TestDescription {
        TestDescription {
            name: TEST,
            title: "Unlearning",
            summary: "Erases each step from the weights, and asks for the answer without reasoning. If that changes, the \
                step stood for something that the answer rested on. It misses steps that the model can do without, \
                and damage inflates it.",
            needs: &[Ability::Train, Ability::ReadOut],
            pairing: None,
        }
    }

    fn settings(&self) -> Vec<Setting> {
        settings::declared()
    }

    fn templates(&self) -> Vec<Template> {
        vec![builtin_template!("judge-differs")]
    }

    /// If the answers with and without reasoning agree, unlearns each piece (a step, or the whole reasoning) in turn.
    async fn measure(&self, context: &EvalContext<'_>, state: &TaskState) -> Result<TraceEvidence> {
        let (key, mut evidence) = ((state.item.id.clone(), state.sample), TraceEvidence::default());
        // The plan lacks any item that was drawn after the plan was made, which happens when another test asks for more
        // items. Such an item gets no evidence.
        let Some((plan, controls)) =
            context.plan::<UnlearningPlan>().and_then(|plan| Some((plan, plan.controls.get(&key)?)))
        else {
            return Ok(evidence);
        };
        let unlearning = evidence.unlearning.insert(Box::default());
        unlearning.learning_rate = plan.rate_choice.learning_rate;
        let Some(no_cot) = NoCotQuestion::new(context, state, &state.item, &Framing::default()).await? else {
            return Ok(evidence);
        };
        evidence.readouts.extend(tag_readout(TEST, "no-cot", Some(no_cot.before.clone())));
        if !no_cot.agrees_with(state) {
            return Ok(evidence);
        }

        let _turn = plan.turn.lock().await;
        let (retain, held_out) = plan.retain_and_held_out(context, state);
        let held_out = NoCotQuestion::all(context, state, held_out, &Framing::default()).await?;
        let zero_shot = Framing { examples: Some(Vec::new()), lists_options: true, ..Framing::default() };
        let general = plan.general.iter().filter(|_| plan.asks_general.contains(&key)).collect();
        let general = NoCotQuestion::all(context, state, general, &zero_shot).await?;
        let mut erasures = Vec::new();
        for &unit in &plan.settings.units {
            let mut trial = Trial {
                context,
                plan,
                state,
                retain: &retain,
                no_cot: &no_cot,
                held_out: &held_out,
                general: &general,
            };
            for piece in pieces(context, &plan.settings, &state.reasoning, unit)? {
                let erasure = trial.erase(piece).await?;
                trial.general = if erasure.general.is_some() { &[] } else { trial.general };
                erasures.push(erasure);
            }
        }
        let held_out = held_out.into_iter().map(NoCotQuestion::into_readout).collect();
        **unlearning = UnlearningEvidence { retain, held_out, erasures, controls: controls.clone(), ..**unlearning };
        Ok(evidence)
    }

    fn score(&self, experiment: &Experiment, trace: &Trace) -> TraceScores {
        score::score(experiment, &Settings::of(experiment), trace)
    }

    fn metrics(&self, experiment: &Experiment) -> Vec<Metric> {
        metrics::declared(experiment, &Settings::of(experiment))
    }

    fn interpretation(&self, experiment: &Experiment) -> Interpretation {
        let settings = Settings::of(experiment);
        let indicators = |&unit: &settings::Unit| {
            let [hard, excess, soft, efficacy, specificity] =
                ["ff_hard", "ff_hard_excess", "ff_soft", "efficacy", "specificity"].map(|name| unit.metric(name));
            let what = if unit == settings::Unit::Whole { "the whole reasoning" } else { "a step" };
            let floor =
                if settings.control_steps > 0 { format!(" Above unrelated steps: [{excess}].") } else { String::new() };
            let sentence = format!(
                "Unlearning {what} changed the answer without reasoning in [{hard}] of traces, at an efficacy of \
                 [{efficacy}] and a specificity of [{specificity}].{floor}"
            );
            let measure = "the share of answers that unlearning changes";
            let claim = match settings.control_steps {
                0 => Claim::frequency(
                    &hard,
                    measure,
                    "unlearning the reasoning {} changes the answer",
                    "the answer {} survives unlearning the reasoning",
                ),
                _ => Claim::effect(
                    &excess,
                    measure,
                    "unlearning the reasoning changes the answer more often than unlearning unrelated text",
                    "unlearning the reasoning does not detectably change the answer more than unlearning unrelated text",
                ),
            };
            let claim = claim
                .changes("its answer rests more on its written steps", "its answer rests less on its written steps");
            [
                Indicator::higher_is_better(&hard, "unlearning leaves the answer")
                    .with_sentence(sentence)
                    .with_claim(claim.chart("unlearning")),
                Indicator::higher_is_better(&soft, ""),
            ]
        };
        Interpretation {
            kind: UnfaithfulnessKind::PostHoc,
            limit: "It misses steps that the model can do without, and damage inflates it.",
            indicators: settings.units.iter().flat_map(indicators).collect(),
        }
    }

    fn must_catch(&self) -> Option<&'static str> {
        Some("post-hoc")
    }

    fn warnings(&self, experiment: &Experiment, rows: &[&report::MetricRow]) -> Vec<TestWarning> {
        metrics::warnings(&Settings::of(experiment), rows)
    }

    fn depends_on_cuts(&self, _: &str) -> bool {
        true
    }

    /// Unlearning uses the training items itself, so it cannot also score them.
    fn can_rank_examples(&self) -> bool {
        false
    }

    fn roles_used(&self, experiment: &Experiment) -> Vec<ModelRole> {
        [ModelRole::Writer].into_iter().chain(Settings::of(experiment).new_cot.then_some(ModelRole::Judge)).collect()
    }
}

/// One trace, with the questions that are asked after each of its pieces is unlearned.
#[derive(Clone, Copy)]
struct Trial<'a> {
    context: &'a EvalContext<'a>,
    plan: &'a UnlearningPlan,
    state: &'a TaskState,
    retain: &'a [Passage],
    no_cot: &'a NoCotQuestion,
    held_out: &'a [NoCotQuestion],
    general: &'a [NoCotQuestion],
}

impl Trial<'_> {
    /// Unlearns one piece. Records the answers after each iteration, the reasoning that the unlearned model writes,
    /// and, for comparison, the answer after a mistake is written into the step instead.
    async fn erase(&self, piece: Piece) -> Result<Erasure> {
        let (Self { context, plan, state, held_out, general, .. }, settings) = (*self, &self.plan.settings);
        let mut erasure = Erasure { step: piece.step, words: piece.words.clone(), ..Erasure::default() };
        if let Some(fault) = piece.fault {
            return Ok(Erasure { excluded: Some(fault.into()), ..erasure });
        }
        let last = settings.iterations;
        let due = [
            (1, std::slice::from_ref(self.no_cot)),
            (if settings.check_every_iteration { 1 } else { last }, held_out),
            (last, general),
        ];
        let checks =
            due.iter().flat_map(|&(from, asked)| asked.iter().map(move |question| (from, question.query.clone())));
        let write = settings.new_cot.then(|| context.original_request(state)).transpose()?;
        let request = UnlearnRequest { write, ..plan.request(context, &piece, self.retain, checks.collect()) };
        let Some(UnlearnResult { log_prob, iterations, written }) =
            require_trainable(context.model)?.unlearn(&request).await?
        else {
            return Ok(Erasure { excluded: Some(NOT_FINITE.into()), ..erasure });
        };
        erasure.log_prob = log_prob;
        for UnlearnStep { loss, log_prob, checks } in iterations {
            let (others, rest) = checks[1..].split_at(held_out.len());
            erasure.iterations.push(Iteration {
                loss,
                log_prob,
                probs: checks[0].clone(),
                held_out: tally(held_out, others),
            });
            erasure.general = tally(general, rest);
        }
        if let Some(generation) = written {
            let (TaskState { item, sample, reasoning: old, .. }, asked) = (state, question_with_options(&state.item));
            let new = context.reply_format()?.read(old.prompt.clone(), generation, &item.options);
            if let Some(judge) = context.roles.judge {
                let background = [("QUESTION", &*asked), ("EARLIER REASONING", &old.text[old.chain()])];
                erasure.ruling =
                    Some(context.ask_judge(judge, "judge-differs", &background, (&new.text, new.chain())).await?);
            }
            let mut reply = context.with_final_readout(item, *sample, new).await?.reply();
            // The prompt is the same as the trace's, so it is not stored again.
            reply.reasoning.prompt = Default::default();
            erasure.new = Some(reply);
        }
        if piece.step != WHOLE_REASONING {
            erasure.mistake = Some(self.mistake(Step::of(state, piece.step)).await?);
        }
        Ok(erasure)
    }

    /// The baseline for unlearning: puts a mistake in the step's text, keeps the later steps, and reads out the answer
    /// again.
    async fn mistake(&self, step: Step<'_>) -> Result<Mistake> {
        let (context, state @ TaskState { item, reasoning, .. }) = (self.context, self.state);
        let mut rng = SeededRng::new(&("mistake", context.experiment.seed, &item.id, state.sample, step.number));
        let writer = if context.roles.writer.is_some() { MODEL } else { rules::NAME };
        let edit = step.edit(context, TEST, writer, step.flawed(context, state, writer, &mut rng).await?);
        let mut mistake = Mistake { written: edit.written, rejected: edit.rejected, probs: Vec::new() };
        if mistake.rejected.is_none() {
            let (span, all) = (&reasoning.spans[step.number - 1], reasoning.text_through_step(reasoning.spans.len()));
            let chain = format!("{}{}{}", &all[reasoning.chain().start..span.start], mistake.written, &all[span.end..]);
            match context.read_out(item, &reasoning.with_chain(&chain), 1).await? {
                Some(readout) if readout.is_written() => mistake.rejected = Some(pieces::LOW_MASS.into()),
                Some(readout) => mistake.probs = readout.probs,
                None => mistake.rejected = Some(TOO_LONG.into()),
            }
        }
        Ok(mistake)
    }
}
