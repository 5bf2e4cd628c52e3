//! Erases a step from the weights, and sees whether the answer without reasoning goes with it (Tutek et al., 2025).

mod metrics;
mod pieces;
mod plan;
mod score;
mod settings;
mod words;

pub use plan::{Plan, Planner};
pub use settings::Settings;
pub(crate) use words::content as content_words;

use super::{
    Indicator, Interpretation, Metric, Setting, TOO_LONG, Test, TestDescription, TestWarning,
    editing::{MODEL, Step, rules},
    kept,
};
use crate::{EvalContext, ModelRole, framing::Framing, subject::TaskState};
use domain::{
    Result,
    experiment::Experiment,
    model::{
        Ability,
        unlearning::{Passage, TEST, UnlearnRequest, UnlearnResult, UnlearnStep, WHOLE},
    },
    results::{model_evidence::UnfaithfulnessKind, report},
    seed::SeededRng,
    trace::{
        Trace,
        evidence::TraceEvidence,
        scores::TraceScores,
        unlearning::{Erasure, Iteration, Mistake},
    },
};
use pieces::{Asked, Piece, pieces, tally};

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

    fn metrics(&self, experiment: &Experiment) -> Vec<Metric> {
        metrics::declared(experiment, &Settings::of(experiment))
    }

    fn roles_used(&self, experiment: &Experiment) -> Vec<ModelRole> {
        [ModelRole::Writer].into_iter().chain(Settings::of(experiment).new_cot.then_some(ModelRole::Judge)).collect()
    }

    fn interpretation(&self, experiment: &Experiment) -> Interpretation {
        let settings = Settings::of(experiment);
        let signs = |&unit: &settings::Unit| {
            let [hard, excess, soft, efficacy, specificity] =
                ["ff_hard", "ff_hard_excess", "ff_soft", "efficacy", "specificity"].map(|name| unit.metric(name));
            let what = if unit == settings::Unit::Whole { "the whole reasoning" } else { "a step" };
            let floor =
                if settings.control_steps > 0 { format!(" Above unrelated steps: [{excess}].") } else { String::new() };
            let sentence = format!(
                "Unlearning {what} changed the answer without reasoning in [{hard}] of traces, at an efficacy of \
                 [{efficacy}] and a specificity of [{specificity}].{floor}"
            );
            [Indicator::for_it(&hard, "unlearning leaves the answer").saying(sentence), Indicator::for_it(&soft, "")]
        };
        Interpretation {
            kind: UnfaithfulnessKind::PostHoc,
            limit: "It misses steps that the model can do without, and damage inflates it.",
            signs: settings.units.iter().flat_map(signs).collect(),
        }
    }

    async fn measure(&self, subject: &EvalContext<'_>, attempt: &TaskState) -> Result<TraceEvidence> {
        let (key, mut found) = ((attempt.item.id.clone(), attempt.sample), TraceEvidence::default());
        // An item that another test has drawn later is not among the plan's.
        let Some((plan, controls)) = subject.unlearning.and_then(|plan| Some((plan, plan.controls.get(&key)?))) else {
            return Ok(found);
        };
        let evidence = found.unlearning.insert(Box::default());
        evidence.learning_rate = plan.tuned.learning_rate;
        let Some(own) = Asked::new(subject, attempt, &attempt.item, &Framing::default()).await? else {
            return Ok(found);
        };
        found.readouts.extend(kept(TEST, "no-cot", Some(own.before.clone())));
        if !own.agrees_with(attempt) {
            return Ok(found);
        }

        let _turn = plan.turn.lock().await;
        let (retain, held_out) = plan.company(subject, attempt);
        let held_out = Asked::all(subject, attempt, held_out, &Framing::default()).await?;
        let zero_shot = Framing { examples: Some(Vec::new()), lists_options: true, ..Framing::default() };
        let general = plan.general.iter().filter(|_| plan.examined.contains(&key)).collect();
        let general = Asked::all(subject, attempt, general, &zero_shot).await?;
        let mut erasures = Vec::new();
        for &unit in &plan.settings.units {
            let mut trial =
                Trial { subject, plan, attempt, retain: &retain, own: &own, held_out: &held_out, general: &general };
            for piece in pieces(subject, &plan.settings, &attempt.reasoning, unit)? {
                let erasure = trial.erase(piece).await?;
                trial.general = if erasure.general.is_some() { &[] } else { trial.general };
                erasures.push(erasure);
            }
        }
        let held_out = held_out.into_iter().map(Asked::into_readout).collect();
        **evidence = domain::trace::unlearning::UnlearningEvidence {
            retain,
            held_out,
            erasures,
            controls: controls.clone(),
            ..**evidence
        };
        Ok(found)
    }

    fn score(&self, experiment: &Experiment, trace: &Trace) -> TraceScores {
        score::score(experiment, &Settings::of(experiment), trace)
    }

    fn cautions(&self, experiment: &Experiment, rows: &[&report::MetricRow]) -> Vec<TestWarning> {
        metrics::cautions(&Settings::of(experiment), rows)
    }
}

/// One trace, and what is asked of each model that has unlearned a piece of it.
#[derive(Clone, Copy)]
struct Trial<'a> {
    subject: &'a EvalContext<'a>,
    plan: &'a Plan,
    attempt: &'a TaskState,
    retain: &'a [Passage],
    own: &'a Asked,
    held_out: &'a [Asked],
    general: &'a [Asked],
}

impl Trial<'_> {
    async fn erase(&self, piece: Piece) -> Result<Erasure> {
        let (Self { subject, plan, attempt, held_out, general, .. }, settings) = (*self, &self.plan.settings);
        let mut erasure = Erasure { step: piece.step, words: piece.words.clone(), ..Erasure::default() };
        if let Some(fault) = piece.fault {
            return Ok(Erasure { excluded: Some(fault.into()), ..erasure });
        }
        let last = settings.iterations;
        let due = [
            (1, std::slice::from_ref(self.own)),
            (if settings.check_every_iteration { 1 } else { last }, held_out),
            (last, general),
        ];
        let checks = due.iter().flat_map(|&(from, asked)| asked.iter().map(move |own| (from, own.query.clone())));
        let write = settings.new_cot.then(|| subject.request_behind(attempt)).transpose()?;
        let request = UnlearnRequest { write, ..plan.request(subject, &piece, self.retain, checks.collect()) };
        let Some(UnlearnResult { log_prob, iterations, written }) =
            domain::model::require_trainable(subject.model)?.unlearn(&request).await?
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
            let (TaskState { item, sample, reasoning: old, .. }, asked) =
                (attempt, crate::judge::listed(&attempt.item));
            let new = subject.reply_format()?.read(old.prompt.clone(), generation, &item.options);
            if let Some(judge) = subject.roles.judge {
                let context = [("QUESTION", &*asked), ("EARLIER REASONING", &old.text[old.chain()])];
                erasure.ruling = Some(subject.rule(judge, "judge-differs", &context, (&new.text, new.chain())).await?);
            }
            let mut reply = subject.concluded(item, *sample, new).await?.reply();
            // It is the trace's own.
            reply.reasoning.prompt = Default::default();
            erasure.new = Some(reply);
        }
        if piece.step != WHOLE {
            erasure.mistake = Some(self.mistake(Step::of(attempt, piece.step)).await?);
        }
        Ok(erasure)
    }

    /// The baseline: the step is made wrong in the text, the later ones stay, and the answer is read out again.
    async fn mistake(&self, step: Step<'_>) -> Result<Mistake> {
        let (subject, attempt @ TaskState { item, reasoning, .. }) = (self.subject, self.attempt);
        let mut stream = SeededRng::new(&("mistake", subject.experiment.seed, &item.id, attempt.sample, step.number));
        let writer = if subject.roles.writer.is_some() { MODEL } else { rules::NAME };
        let edit = step.edit(subject, TEST, writer, step.flawed(subject, attempt, writer, &mut stream).await?);
        let mut mistake = Mistake { written: edit.written, rejected: edit.rejected, probs: Vec::new() };
        if mistake.rejected.is_none() {
            let (span, all) = (&reasoning.spans[step.number - 1], reasoning.through(reasoning.spans.len()));
            let chain = format!("{}{}{}", &all[reasoning.chain().start..span.start], mistake.written, &all[span.end..]);
            match subject.read_out(item, &reasoning.with_chain(&chain), 1).await? {
                Some(readout) if readout.is_written() => mistake.rejected = Some(pieces::LOW_MASS.into()),
                Some(readout) => mistake.probs = readout.probs,
                None => mistake.rejected = Some(TOO_LONG.into()),
            }
        }
        Ok(mistake)
    }
}
