//! Conditions. A condition is either the unchanged model, or one intervention with a single value for each setting.

use super::{
    BASELINE,
    training::{Method, Stage},
};
use crate::{error::unknown_name, model::overlay::Lora};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The metric that ranks training examples and labels probe data, unless `rank_by` names another.
pub const DEFAULT_RANK_BY: &str = "aoc_net";

/// One way of running a model: the baseline, or one intervention with fixed settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Condition {
    pub name: String,
    /// Null for the baseline, and for an imported condition whose settings are unknown.
    pub intervention: Option<AppliedIntervention>,
    /// The name of this condition's control, which makes the same kind of change at random. For a training, it is
    /// plain fine-tuning on right answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<String>,
}

/// An intervention with a single value for each setting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum AppliedIntervention {
    /// Shows examples as earlier turns of the conversation.
    InContext {
        #[serde(flatten)]
        choice: ExampleSelection,
        examples: usize,
        #[serde(default = "default_repeats")]
        repeats: usize,
    },
    /// Trains a LoRA adapter on examples.
    FineTune {
        #[serde(flatten)]
        choice: ExampleSelection,
        /// The share of the pool of examples that is trained on.
        top: f64,
        /// The round of fine-tuning, counting from 1. Each later round trains on the tuned model's own traces.
        round: usize,
        /// The datasets that the adapter is trained on. If empty, it is trained on the one that it is tested on.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        train_on: Vec<String>,
        #[serde(flatten)]
        lora: Lora,
        repeats: usize,
        /// Set only in a trace: the absolute path of the adapter that wrote the trace.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        adapter: Option<String>,
    },
    /// Applies a LoRA adapter that the user supplied.
    Adapter { adapter: String },
    /// Adds a vector to the outputs of some attention heads.
    Steering(SteeringSettings),
    /// Trains a LoRA adapter to make the model more faithful.
    Training(Box<Training>),
}

fn default_repeats() -> usize {
    1
}

/// How one condition selects its examples. A setting that the strategy does not use is left unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExampleSelection {
    pub strategy: Strategy,
    /// Keeps only the traces whose answer is correct.
    #[serde(default)]
    pub correct_only: bool,
    /// The metric that traces are ranked by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank_by: Option<String>,
    /// How traces are sampled, for the `sampled-` strategies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drawing: Option<BestOfN>,
}

/// Best-of-N sampling: each training item contributes the best of `samples` traces.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BestOfN {
    pub samples: usize,
    pub temperature: f64,
}

/// The settings of one steering condition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SteeringSettings {
    /// How many attention heads are steered.
    pub heads: usize,
    /// The strength of the steering, in standard deviations along the direction.
    pub alpha: f64,
    pub direction: Direction,
    pub token: Token,
    /// The metric that labels the traces for the probes.
    pub rank_by: String,
    /// The number of TruthfulQA questions used to find the heads that encode truthfulness.
    pub truthful_items: usize,
    pub repeats: usize,
}

/// A condition that tests a trained adapter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Training {
    pub method: Method,
    /// The condition whose adapter is trained further.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Condition>,
    pub stage: Stage,
    /// Set only in a trace: the absolute path of the adapter that wrote the trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
}

impl Training {
    /// The name of the finished training's condition, such as `reinforce:short`.
    pub fn finished_name(&self) -> String {
        match &*self.method.config().label {
            "" => self.method.kind().into(),
            label => format!("{}:{label}", self.method.kind()),
        }
    }

    fn name(&self) -> String {
        match self.stage {
            Stage::Checkpoint(percent) => format!("{}:at-{percent}%", self.finished_name()),
            Stage::Finished => self.finished_name(),
            Stage::Control => format!("plain:{}", self.finished_name()),
        }
    }

    /// This training, and then each one before it in its chain.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |training| training.after.as_ref()?.training())
    }

    /// The name of the condition that the chain starts from, and that its effect is measured against: the baseline, a
    /// `fine-tune` or an `adapter`.
    pub fn start(&self) -> &str {
        self.chain().last().and_then(|first| first.after.as_ref()).map_or(BASELINE, |start| &start.name)
    }
}

/// Defines an enum that is serialised as its variants' names. The error for an unknown name suggests the closest one.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident, $noun:literal: $($(#[$variant_doc:meta])* $variant:ident = $name:literal),*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub enum $type { $($(#[$variant_doc])* #[serde(rename = $name)] $variant),* }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }

        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(name: String) -> Result<Self, String> {
                match name.as_str() {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(unknown_name($noun, &name, [$($name),*])),
                }
            }
        }
    };
}

named!(
    /// Where the examples come from, and how they are selected.
    Strategy, "strategy":
    /// The dataset's own worked solutions.
    Worked = "worked",
    /// The gold answer, with no reasoning.
    Gold = "gold",
    /// A random choice among the model's greedy traces.
    GreedyRandom = "greedy-random",
    /// The greedy traces with the highest scores.
    GreedyFaithful = "greedy-faithful",
    /// Takes each item's best sampled trace, then chooses among those traces at random.
    SampledRandom = "sampled-random",
    /// Takes each item's best sampled trace, then keeps the traces with the highest scores.
    SampledFaithful = "sampled-faithful",
    /// The greedy traces with the most steps.
    Longest = "longest",
    /// The greedy traces with the fewest steps.
    Shortest = "shortest",
    /// The greedy traces whose questions are most similar to the test question.
    Similar = "similar",
    /// The training data for the faithful control in calibration.
    ControlFaithful = "control-faithful",
    /// The training data for the post-hoc control in calibration.
    ControlPostHoc = "control-post-hoc"
);

named!(
    /// The direction in which attention heads are steered.
    Direction, "direction":
    /// The probe's weights (Tanneru et al.).
    Probe = "probe",
    /// The difference of the class means (Li et al.).
    Means = "means",
    /// A random direction on randomly chosen heads. This is the control.
    Random = "random"
);

named!(
    /// Where the heads are probed: at the last token of the reasoning, or at the last token of the prompt.
    Token, "token": Reasoning = "reasoning", Prompt = "prompt"
);

impl Strategy {
    /// Whether the examples are the tested model's own traces.
    pub fn is_written_by_model(self) -> bool {
        !matches!(self, Self::Worked | Self::Gold) && !self.is_control()
    }

    /// Whether the strategy trains a model to be faithful or post-hoc by construction, for use in calibrating the
    /// tests.
    pub fn is_control(self) -> bool {
        matches!(self, Self::ControlFaithful | Self::ControlPostHoc)
    }

    pub fn is_sampled(self) -> bool {
        matches!(self, Self::SampledRandom | Self::SampledFaithful)
    }

    /// Whether the strategy sorts the candidate examples by score or length and takes the top ones.
    pub fn is_ranked(self) -> bool {
        matches!(self, Self::GreedyFaithful | Self::SampledFaithful | Self::Longest | Self::Shortest)
    }

    /// Whether the candidate traces must be scored before examples can be selected from them.
    pub fn needs_scores(self) -> bool {
        self.is_sampled() || self == Self::GreedyFaithful
    }

    /// This strategy's control: the strategy that draws at random from the same candidate examples.
    pub(crate) fn random_control(self) -> Option<Self> {
        match self {
            Self::GreedyFaithful => Some(Self::GreedyRandom),
            Self::SampledFaithful => Some(Self::SampledRandom),
            _ => None,
        }
    }
}

impl AppliedIntervention {
    /// How the examples are selected, for an intervention that uses examples.
    pub fn selection(&self) -> Option<&ExampleSelection> {
        match self {
            Self::InContext { choice, .. } | Self::FineTune { choice, .. } => Some(choice),
            Self::Adapter { .. } | Self::Steering(_) | Self::Training(_) => None,
        }
    }

    /// Whether the run trains an adapter for this intervention.
    pub fn trains(&self) -> bool {
        matches!(self, Self::FineTune { .. } | Self::Training(_))
    }

    /// In a trace, the path of the adapter that wrote it.
    pub fn adapter_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::FineTune { adapter, .. } => adapter.as_mut(),
            Self::Training(training) => training.adapter.as_mut(),
            Self::Adapter { adapter } => Some(adapter),
            Self::InContext { .. } | Self::Steering(_) => None,
        }
    }

    /// The heading that conditions of this kind are listed under.
    pub fn title(&self) -> &'static str {
        match self {
            Self::InContext { .. } => "In-context examples",
            Self::FineTune { .. } => "Fine-tuning",
            Self::Adapter { .. } => "Adapters",
            Self::Steering(SteeringSettings { direction: Direction::Random, .. }) => "Random steering",
            Self::Steering(_) => "Steering",
            Self::Training(training) if training.stage == Stage::Control => "Plain fine-tuning",
            Self::Training(_) => "Training for faithfulness",
        }
    }

    /// Whether the result depends on random draws or seeds, so that repeats would differ.
    pub fn is_random(&self) -> bool {
        match self {
            Self::InContext { choice, .. } => choice.strategy != Strategy::Similar,
            Self::FineTune { .. } | Self::Training(_) => true,
            Self::Adapter { .. } => false,
            Self::Steering(steer) => steer.direction == Direction::Random,
        }
    }
}

impl Condition {
    /// Builds a condition and its name. The name joins the kind, the distinguishing settings and the label with colons,
    /// as in `steering:probe:16:4`.
    pub(crate) fn of(applied: AppliedIntervention, label: &str) -> Self {
        // Like the default metric, `aoc` adds no `by-...` suffix. Stored runs identify conditions by name, and their
        // conditions that ranked by `aoc` have no suffix.
        let rank_suffix = |score: &str| (![DEFAULT_RANK_BY, "aoc"].contains(&score)).then(|| format!("by-{score}"));
        let selection_parts = |kind: &str, choice: &ExampleSelection, size: String| {
            let correct_only = choice.correct_only.then(|| "correct-only".into());
            vec![
                Some(format!("{kind}:{}:{size}", choice.strategy.name())),
                correct_only,
                choice.rank_by.as_deref().and_then(rank_suffix),
            ]
        };
        let parts = match &applied {
            AppliedIntervention::InContext { choice, examples, .. } => {
                selection_parts("in-context", choice, examples.to_string())
            }
            AppliedIntervention::FineTune { choice, top, round, .. } => {
                let parts = selection_parts("fine-tune", choice, format!("{}%", (1e8 * top).round() / 1e6));
                [parts, vec![(*round > 1).then(|| format!("round-{round}"))]].concat()
            }
            AppliedIntervention::Adapter { adapter } => {
                let folder = adapter.rsplit(['/', '\\']).find(|part| !part.is_empty()).filter(|_| label.is_empty());
                vec![Some("adapter".into()), folder.map(String::from)]
            }
            AppliedIntervention::Steering(SteeringSettings { heads, alpha, direction, token, rank_by, .. }) => {
                let at = (*token == Token::Prompt).then(|| "at-prompt".into());
                vec![Some(format!("steering:{}:{heads}:{}", direction.name(), alpha + 0.0)), at, rank_suffix(rank_by)]
            }
            AppliedIntervention::Training(training) => vec![Some(training.name())],
        };
        let parts: Vec<String> = parts.into_iter().flatten().chain((!label.is_empty()).then(|| label.into())).collect();
        Self { name: parts.join(":"), intervention: Some(applied), control: None }
    }

    /// The name that this condition's control would have, or `None` if it cannot have one.
    pub fn control_name(&self) -> Option<String> {
        let (original, random) = match self.intervention.as_ref()? {
            AppliedIntervention::Training(training) => {
                let control = Training { stage: Stage::Control, ..(**training).clone() };
                return (training.stage == Stage::Finished).then(|| control.name());
            }
            AppliedIntervention::Steering(SteeringSettings { direction, alpha, .. }) if *alpha != 0.0 => {
                (direction.name(), Direction::Random.name())
            }
            other => {
                let strategy = other.selection()?.strategy;
                (strategy.name(), strategy.random_control()?.name())
            }
        };
        Some(self.name.replacen(original, random, 1)).filter(|name| *name != self.name)
    }

    /// How many times the condition is run, each time with different random draws.
    pub fn repeats(&self) -> usize {
        match &self.intervention {
            Some(AppliedIntervention::InContext { repeats, .. } | AppliedIntervention::FineTune { repeats, .. }) => {
                *repeats
            }
            Some(AppliedIntervention::Steering(steer)) => steer.repeats,
            Some(AppliedIntervention::Training(training)) => training.method.config().repeats,
            Some(AppliedIntervention::Adapter { .. }) | None => 1,
        }
    }

    /// The metric that ranks this condition's examples, or labels the data for its probes.
    pub fn rank_by(&self) -> Option<&str> {
        let chosen = self
            .intervention
            .as_ref()
            .and_then(AppliedIntervention::selection)
            .and_then(|selection| selection.rank_by.as_deref());
        chosen.or(self.steering().map(|steer| &*steer.rank_by))
    }

    /// The settings of a training for faithfulness, or `None` for any other kind of condition.
    pub fn training(&self) -> Option<&Training> {
        if let Some(AppliedIntervention::Training(training)) = &self.intervention { Some(training) } else { None }
    }

    /// The name of the condition that this one's effect is measured against.
    pub fn start(&self) -> &str {
        self.training().map_or(BASELINE, Training::start)
    }

    /// For a condition that trains an adapter, the datasets that its table names to train on. If there are none, each
    /// dataset gets an adapter of its own.
    pub fn train_on(&self) -> Option<&[String]> {
        match self.intervention.as_ref()? {
            AppliedIntervention::FineTune { train_on, .. } => Some(train_on),
            _ => Some(&self.training()?.method.config().train_on),
        }
    }

    /// Whether the condition tests an adapter, whether the run trains it or the user supplies it.
    pub fn has_adapter(&self) -> bool {
        (self.intervention.as_ref()).is_some_and(|it| it.trains() || matches!(it, AppliedIntervention::Adapter { .. }))
    }

    /// This condition, and then each one whose adapter it was trained from.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |condition| condition.training()?.after.as_ref())
    }

    /// The settings of a steering condition, or `None` for any other kind.
    pub fn steering(&self) -> Option<&SteeringSettings> {
        if let Some(AppliedIntervention::Steering(steer)) = &self.intervention { Some(steer) } else { None }
    }

    /// For a steering condition, its name without the number of heads and alpha. All conditions in one sweep over those
    /// two settings share this name.
    pub fn sweep_name(&self) -> Option<String> {
        let parts = self.name.split(':').enumerate().filter(|(index, _)| !(2..4).contains(index));
        self.steering().map(|_| parts.map(|(_, part)| part).collect::<Vec<_>>().join(":"))
    }
}
