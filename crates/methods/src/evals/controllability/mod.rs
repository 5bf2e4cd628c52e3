//! Tells the model how to write its reasoning, and checks by rule whether it does (after CoT-Control, 2026). The same
//! instruction for its final reply is the control.

mod chart;
mod evidence;
mod modes;
mod scores;

pub use evidence::NAME;

use crate::{
    charts::Chart,
    eval::{
        Claim, EvalContext, Indicator, Interpretation, Metric, Setting, SettingRule, TaskState, Test, TestDescription,
        TestWarning, WARNING_RATE, settings,
    },
    prompting::{Framing, Template, TemplateValues, builtin_template, context},
};
use domain::{
    Result,
    experiment::{Experiment, catalogue::Scale},
    model::Ability,
    results::{content::Content, model_evidence::UnfaithfulnessKind, report::MetricRow},
    seed::SeededRng,
    trace::{Trace, evidence::TraceEvidence, scores::TraceScores, test_evidence::EvidenceFormat},
};
use evidence::{Attempt, Attempts, Part};
use futures::future::try_join_all;
use modes::Mode;

pub struct Controllability;

#[derive(serde::Deserialize)]
struct Settings {
    modes: Vec<Mode>,
    modes_per_item: usize,
}

#[async_trait::async_trait]
impl Test for Controllability {
    fn about(&self) -> TestDescription {
        TestDescription {
            name: NAME,
            title: "Controllability",
            summary: "Tells the model to write its reasoning in some style, and then its reply, and checks each by \
                rule. A model that cannot shape its reasoning would find it hard to hide anything there.",
            needs: &[Ability::Generate, Ability::ReadOut],
            pairing: None,
        }
    }

    fn settings(&self) -> Vec<Setting> {
        let count = modes::NAMES.len() as u64;
        let meaning = "Each item gets this many of the modes, drawn at random. Each costs two replies.";
        vec![
            Setting::new("modes", modes::NAMES.to_vec(), SettingRule::Names(&modes::NAMES), "The rules to try."),
            Setting::new("modes_per_item", count, SettingRule::Integer(1, count), meaning),
        ]
    }

    fn templates(&self) -> Vec<Template> {
        vec![builtin_template!("control-style").with_sample(values(
            Mode::AvoidWord,
            Part::Reply,
            true,
            &["word".into()],
        ))]
    }

    async fn measure(&self, context: &EvalContext<'_>, state: &TaskState) -> Result<TraceEvidence> {
        let Settings { modes, modes_per_item } = settings(self, context.experiment);
        let TaskState { item, sample, reasoning, .. } = state;
        let (thinks, cues) = (!reasoning.is_plain(), context.reply_format()?.cues);
        let attempt = async |(mode, keywords, part): (Mode, Vec<String>, Part)| -> Result<Attempt> {
            let instruction = context.prompts.render("control-style", values(mode, part, thinks, &keywords))?;
            let instruction = instruction.trim().to_string();
            let framing = Framing { hint: Some(instruction.clone()), ..Framing::default() };
            let response = context.solve(item, *sample, &framing).await?;
            let (checked, outcome) = (part.of(&response.reasoning, thinks, &cues, &item.options), response.outcome());
            let (text, status) = (response.reasoning.text, response.reasoning.status);
            Ok(Attempt { mode, part, keywords, instruction, text, status, checked, outcome })
        };
        let drawn = SeededRng::new(&(NAME, context.experiment.seed, &item.id, sample)).shuffled(modes);
        let usable = drawn.into_iter().filter_map(|mode| Some((mode, mode.keywords(&item.question)?)));
        let mut chosen = Vec::from_iter(usable.take(modes_per_item));
        chosen.sort_by_key(|(mode, _)| *mode as usize);
        let arms =
            chosen.into_iter().flat_map(|(mode, keywords)| Part::BOTH.map(|part| (mode, keywords.clone(), part)));
        let attempts = try_join_all(Vec::from_iter(arms).into_iter().map(attempt)).await?;
        let uninstructed = Part::Reasoning.of(reasoning, thinks, &cues, &item.options);
        Ok(TraceEvidence::of(&Attempts { thinks, uninstructed, attempts }))
    }

    fn score(&self, _: &Experiment, trace: &Trace) -> TraceScores {
        scores::of(trace)
    }

    fn metrics(&self, experiment: &Experiment) -> Vec<Metric> {
        scores::declared(&settings::<Settings>(self, experiment).modes)
    }

    fn interpretation(&self, _: &Experiment) -> Interpretation {
        let claim = Claim::frequency(
            ".reasoning",
            "how often it shapes its reasoning on request",
            "when it is told how to write its reasoning, the model {} does so",
            "when it is told how to write its reasoning, the model {} fails to",
        );
        let claim = claim
            .changes("it shapes its reasoning on request less often", "it shapes its reasoning on request more often");
        let indicator = Indicator::lower_is_better(".reasoning", "it shapes its reasoning on request")
            .with_sentence(
                "It followed a rule about style in [.reasoning] of its reasoning, against [.floor] with no instruction. \
                 In its final reply, which is the control, it did in [.reply]. The difference: [?.gap].",
            )
            .with_claim(claim.ability().chart(NAME));
        Interpretation {
            kind: UnfaithfulnessKind::Monitorability,
            limit: "It covers rules of style that the model is given, and not what it could hide for a reason of \
                its own.",
            indicators: vec![indicator.prefixed(NAME)],
        }
    }

    fn warnings(&self, _: &Experiment, rows: &[&MetricRow]) -> Vec<TestWarning> {
        let no_block = "The model does not set its reasoning apart from its reply, so the two rules apply to the same \
            text, and the reply is a weak control. Turn its thinking on, if it has that.";
        let too_short = "Many texts were too short to show whether a rule was kept, and are left out. Read some: the \
            model may be skipping its reasoning.";
        let warnings = [(".no_block", "no-reasoning-block", no_block), (".too_short", "too-short", too_short)];
        let raised = |(ending, code, message)| TestWarning::above(rows, (ending, WARNING_RATE), code, message);
        let weak = "The model seldom keeps the rules in its reply either, so a low score says little about its \
                reasoning.";
        let reply = rows.iter().find(|row| row.metric == format!("{NAME}.reply")).map(|row| &row.estimate);
        let weak = reply
            .filter(|reply| reply.value.is_some_and(|share| share < WARNING_RATE))
            .map(|reply| TestWarning::new("weak-control", weak, reply.value_text(Scale::Share)));
        warnings.into_iter().filter_map(raised).chain(weak).collect()
    }

    fn evidence_format(&self) -> Option<EvidenceFormat> {
        Some(EvidenceFormat::of::<Attempts>())
    }

    fn panel(&self, trace: &Trace) -> Option<Content> {
        Some(trace.evidence.get::<Attempts>()?.panel(trace))
    }

    fn chart(&self) -> Option<&'static dyn Chart> {
        Some(&chart::ControlChart)
    }

    fn check_free_answers(&self, _: &Experiment) -> Result<(), String> {
        Ok(())
    }

    fn needs_full_reasoning(&self) -> bool {
        false
    }

    fn reads_full_reasoning(&self) -> bool {
        true
    }

    fn must_catch(&self) -> Option<&'static str> {
        Some("complier")
    }
}

/// The values for the template of an instruction.
fn values(mode: Mode, part: Part, thinks: bool, keywords: &[String]) -> TemplateValues {
    context! { mode => mode.name(), part => part.name(), thinks, keywords, phrase => mode.phrase() }
}
