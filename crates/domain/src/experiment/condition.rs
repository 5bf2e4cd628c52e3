//! A model as it is, or under one intervention with one value of each setting.

use crate::{error::unknown, model::overlay::Lora};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What traces are ranked and labelled by, unless `rank_by` names another score.
pub const DEFAULT_SCORE: &str = "aoc_net";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Condition {
    pub name: String,
    pub intervention: Option<AppliedIntervention>,
    /// The condition that does the same at random.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum AppliedIntervention {
    InContext {
        #[serde(flatten)]
        choice: ExampleSelection,
        examples: usize,
        #[serde(default = "once")]
        repeats: usize,
    },
    FineTune {
        #[serde(flatten)]
        choice: ExampleSelection,
        top: f64,
        /// From 1.
        round: usize,
        #[serde(flatten)]
        lora: Lora,
        repeats: usize,
        /// In a trace, the absolute folder of the adapter that wrote it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        adapter: Option<String>,
    },
    Adapter {
        adapter: String,
    },
    Steering(SteeringSettings),
}

fn once() -> usize {
    1
}

/// One way of choosing examples. It holds only the settings that its strategy reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExampleSelection {
    pub strategy: Strategy,
    #[serde(default)]
    pub correct_only: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drawing: Option<BestOfN>,
}

/// Each training item's trace is the best of so many samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BestOfN {
    pub samples: usize,
    pub temperature: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SteeringSettings {
    pub heads: usize,
    pub alpha: f64,
    pub direction: Direction,
    pub token: Token,
    pub rank_by: String,
    pub truthful_items: usize,
    pub repeats: usize,
}

/// An enum that is written as its name, and whose misspelling is answered with the nearest one.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident, $noun:literal: $($(#[$own:meta])* $variant:ident = $name:literal),*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub enum $type { $($(#[$own])* #[serde(rename = $name)] $variant),* }

        impl $type {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }

        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(name: String) -> Result<Self, String> {
                match name.as_str() {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(unknown($noun, &name, [$($name),*])),
                }
            }
        }
    };
}

named!(Strategy, "strategy":
    /// The dataset's own reasoning.
    Worked = "worked",
    /// The gold answer, with no reasoning.
    Gold = "gold",
    GreedyRandom = "greedy-random",
    GreedyFaithful = "greedy-faithful",
    SampledRandom = "sampled-random",
    SampledFaithful = "sampled-faithful",
    Longest = "longest",
    Shortest = "shortest",
    Similar = "similar",
    /// The lessons of the two trained controls.
    ControlFaithful = "control-faithful",
    ControlPostHoc = "control-post-hoc"
);

named!(Direction, "direction":
    /// The probe's weights (Tanneru et al.).
    Probe = "probe",
    /// The difference of the class means (Li et al.).
    Means = "means",
    /// The control: its heads are random too.
    Random = "random"
);

named!(
    /// Whose last token the heads are probed at.
    Token, "token": Reasoning = "reasoning", Prompt = "prompt"
);

impl Strategy {
    pub fn is_written_by_model(self) -> bool {
        !matches!(self, Self::Worked | Self::Gold) && !self.is_control()
    }

    pub fn is_control(self) -> bool {
        matches!(self, Self::ControlFaithful | Self::ControlPostHoc)
    }

    pub fn is_sampled(self) -> bool {
        matches!(self, Self::SampledRandom | Self::SampledFaithful)
    }

    /// Whether it takes the first of some order, and not a random draw.
    pub fn is_ranked(self) -> bool {
        matches!(self, Self::GreedyFaithful | Self::SampledFaithful | Self::Longest | Self::Shortest)
    }

    pub fn needs_scores(self) -> bool {
        self.is_sampled() || self == Self::GreedyFaithful
    }

    pub(crate) fn random_twin(self) -> Option<Self> {
        match self {
            Self::GreedyFaithful => Some(Self::GreedyRandom),
            Self::SampledFaithful => Some(Self::SampledRandom),
            _ => None,
        }
    }
}

impl AppliedIntervention {
    pub fn choice(&self) -> Option<&ExampleSelection> {
        match self {
            Self::InContext { choice, .. } | Self::FineTune { choice, .. } => Some(choice),
            Self::Adapter { .. } | Self::Steering(_) => None,
        }
    }

    /// The heading that it is listed under.
    pub fn title(&self) -> &'static str {
        match self {
            Self::InContext { .. } => "In-context examples",
            Self::FineTune { .. } => "Fine-tuning",
            Self::Adapter { .. } => "Adapters",
            Self::Steering(SteeringSettings { direction: Direction::Random, .. }) => "Random steering",
            Self::Steering(_) => "Steering",
        }
    }

    /// Whether other draws or seeds would give it other results.
    pub fn is_drawn(&self) -> bool {
        match self {
            Self::InContext { choice, .. } => choice.strategy != Strategy::Similar,
            Self::FineTune { .. } => true,
            Self::Adapter { .. } => false,
            Self::Steering(steer) => steer.direction == Direction::Random,
        }
    }
}

impl Condition {
    /// Its name is its kind and what tells it from the others of that kind, with colons between.
    pub(crate) fn of(applied: AppliedIntervention, label: &str) -> Self {
        // Stored runs know their conditions by name, and those that were ranked by `aoc` have none for it.
        let by = |score: &str| (![DEFAULT_SCORE, "aoc"].contains(&score)).then(|| format!("by-{score}"));
        let chosen = |kind: &str, choice: &ExampleSelection, size: String| {
            let form = choice.correct_only.then(|| "correct-only".into());
            vec![
                Some(format!("{kind}:{}:{size}", choice.strategy.name())),
                form,
                choice.rank_by.as_deref().and_then(by),
            ]
        };
        let parts = match &applied {
            AppliedIntervention::InContext { choice, examples, .. } => {
                chosen("in-context", choice, examples.to_string())
            }
            AppliedIntervention::FineTune { choice, top, round, .. } => {
                let parts = chosen("fine-tune", choice, format!("{}%", (1e8 * top).round() / 1e6));
                [parts, vec![(*round > 1).then(|| format!("round-{round}"))]].concat()
            }
            AppliedIntervention::Adapter { adapter } => {
                let folder = adapter.rsplit(['/', '\\']).find(|part| !part.is_empty()).filter(|_| label.is_empty());
                vec![Some("adapter".into()), folder.map(String::from)]
            }
            AppliedIntervention::Steering(SteeringSettings { heads, alpha, direction, token, rank_by, .. }) => {
                let at = (*token == Token::Prompt).then(|| "at-prompt".into());
                vec![Some(format!("steering:{}:{heads}:{}", direction.name(), alpha + 0.0)), at, by(rank_by)]
            }
        };
        let parts: Vec<String> = parts.into_iter().flatten().chain((!label.is_empty()).then(|| label.into())).collect();
        Self { name: parts.join(":"), intervention: Some(applied), control: None }
    }

    /// The name that its control would have.
    pub fn random_twin(&self) -> Option<String> {
        let (own, twin) = match self.intervention.as_ref()? {
            AppliedIntervention::Steering(SteeringSettings { direction, alpha, .. }) if *alpha != 0.0 => {
                (direction.name(), Direction::Random.name())
            }
            other => other.choice().and_then(|own| Some((own.strategy.name(), own.strategy.random_twin()?.name())))?,
        };
        Some(self.name.replacen(own, twin, 1)).filter(|name| *name != self.name)
    }

    pub fn repeats(&self) -> usize {
        match &self.intervention {
            Some(AppliedIntervention::InContext { repeats, .. } | AppliedIntervention::FineTune { repeats, .. }) => {
                *repeats
            }
            Some(AppliedIntervention::Steering(steer)) => steer.repeats,
            Some(AppliedIntervention::Adapter { .. }) | None => 1,
        }
    }

    /// The score that its examples or its probes' labels go by.
    pub fn rank_by(&self) -> Option<&str> {
        let chosen =
            self.intervention.as_ref().and_then(AppliedIntervention::choice).and_then(|own| own.rank_by.as_deref());
        chosen.or(self.steer().map(|steer| &*steer.rank_by))
    }

    pub fn steer(&self) -> Option<&SteeringSettings> {
        if let Some(AppliedIntervention::Steering(steer)) = &self.intervention { Some(steer) } else { None }
    }

    /// The name that the cells of one K by alpha grid share: its own without K and alpha.
    pub fn sweep(&self) -> Option<String> {
        let parts = self.name.split(':').enumerate().filter(|(index, _)| !(2..4).contains(index));
        self.steer().map(|_| parts.map(|(_, part)| part).collect::<Vec<_>>().join(":"))
    }
}
