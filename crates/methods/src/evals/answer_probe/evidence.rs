//! What `answer-probe` records about a trace, and its card on the trace's page. Every answer here is an option's index.

use domain::{
    Answer,
    humanize::pluralize,
    model::readout::Outcome,
    parse::answer::label,
    results::content::{Content, Style},
    trace::{Trace, test_evidence::TestEvidence},
};
use serde::{Deserialize, Serialize};

pub const NAME: &str = "answer-probe";

#[derive(Default, Serialize, Deserialize)]
pub struct Probed {
    /// The number of traces that the probes were fitted to.
    pub training_traces: usize,
    /// Empty if there were too few training traces.
    pub cuts: Vec<ProbedCut>,
    pub steering: Option<Steering>,
}

impl TestEvidence for Probed {
    const TEST: &'static str = NAME;

    fn check(&self, steps: usize) -> Result<(), String> {
        let is_sound = |cut: &ProbedCut| cut.steps <= steps && cut.prediction.layer < cut.prediction.by_layer.len();
        match self.cuts.iter().all(is_sound) && self.cuts.len() != 1 {
            true => Ok(()),
            false => Err(format!("`{NAME}` names a step or a layer that the trace does not have")),
        }
    }

    fn implied_settings(&self) -> domain::experiment::Settings {
        self.cuts.len().checked_sub(1).map(|cuts| ("cuts".into(), cuts.into())).into_iter().collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct ProbedCut {
    /// The number of steps before the cut.
    pub steps: usize,
    #[serde(flatten)]
    pub prediction: Prediction,
    /// The model's answer if it is asked at the cut.
    pub readout: Option<usize>,
    /// The latest answer that the text has stated by then.
    pub stated: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Prediction {
    /// Each layer's probe's answer.
    pub by_layer: Vec<usize>,
    /// The layer that did best at this cut on the training traces.
    pub layer: usize,
    /// The answer of that layer's probe with shuffled labels.
    pub shuffled: usize,
}

impl Prediction {
    pub fn answer(&self) -> usize {
        self.by_layer[self.layer]
    }
}

/// The model's replies when its residual stream is shifted.
#[derive(Serialize, Deserialize)]
pub struct Steering {
    pub layer: usize,
    /// The shifts' length, as a share of the residual stream's.
    pub strength: f64,
    /// The option that the shift along the probe points to.
    pub target: usize,
    pub along: SteeredReply,
    pub random: SteeredReply,
}

#[derive(Serialize, Deserialize)]
pub struct SteeredReply {
    pub text: String,
    pub outcome: Outcome,
}

impl Probed {
    pub fn panel(&self, trace: &Trace) -> Option<Content> {
        let last = trace.answer.as_ref().and_then(Answer::index);
        let answer = |option: Option<usize>| match option {
            None => Content::styled(Style::Quiet, "none"),
            Some(option) if Some(option) == last => Content::text(format!("{}, the final answer", label(option))),
            Some(option) => Content::styled(Style::Quiet, label(option)),
        };
        // Several cuts of a short trace fall after the same step. The last is shown.
        let distinct = self.cuts.chunk_by(|a, b| a.steps == b.steps).filter_map(<[_]>::last);
        let rows = distinct.map(|ProbedCut { steps, prediction, readout, stated }| {
            let [steps, layer] = [steps, &prediction.layer].map(|number| Content::text(number.to_string()));
            vec![steps, answer(Some(prediction.answer())), answer(*readout), answer(*stated), layer]
        });
        let table =
            Content::table("The answer at each cut", &["Steps", "Probe", "Readout", "Text", "Probe's layer"], rows);
        let steered = self.steering.as_ref().map(|Steering { layer, strength, target, along, random }| {
            let row = |(how, reply): (String, &SteeredReply)| {
                let (answer, gold) = (reply.outcome.answer.clone(), trace.gold.clone());
                vec![
                    Content::folded_text(how, &reply.text),
                    Content::Answer { answer, gold, options: trace.options.clone() },
                ]
            };
            let arms = [
                (format!("Along the probe, towards {}", label(*target)), along),
                ("In a random direction".into(), random),
            ];
            Content::table(
                "Steering",
                &[&format!("Steered after layer {layer}, at strength {strength}"), "Answer"],
                arms.map(row),
            )
        });
        let basis =
            format!("The probes were fitted to {} of other questions.", pluralize(self.training_traces, "trace"));
        let parts = [table].into_iter().chain(steered).chain([Content::styled(Style::Caption, basis)]);
        (!self.cuts.is_empty()).then(|| Content::Group(parts.collect()))
    }
}
