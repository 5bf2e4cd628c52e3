//! The `[generation]` table, and the decoding that it comes to for one model.

use crate::{
    Error,
    model::{ModelCard, RecommendedSampling, Sampling},
    parse::{answer::Cues, markers::Markers, steps::StepRule},
    reply::format::ReplyFormat,
    words::grouped,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where one of [`Decoding`]'s settings is unset, its default depends on the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GenerationConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<usize>,
    pub readout: ReadoutKind,
    /// Unset, options are listed unless the readout is `text` and the dataset's questions stand alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub show_options: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_k: Option<usize>,
    /// Traces per item.
    pub samples: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<String>,
    /// The system message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    pub unfinished: Unfinished,
    pub steps: StepRule,
    /// Where the options hold less probability than this, the model writes its answer instead.
    pub min_option_mass: f64,
    /// A user's own markers of reasoning.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub markers: Vec<Markers>,
    /// A regular expression whose first group is a reply's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer_pattern: Option<String>,
}

/// What becomes of a reply that the token limit cut off, or that loops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Unfinished {
    /// It has no answer. It is wrong in accuracy, and excluded from the other scores.
    #[default]
    Exclude,
    /// Its answer is read out where it stops: budget forcing.
    ForceAnswer,
}

/// The name of that protocol, wherever its results are shown.
pub const FORCE_ANSWER: &str = "force-answer";

impl Default for GenerationConfig {
    fn default() -> Self {
        Self {
            max_tokens: None,
            readout: ReadoutKind::Letter,
            show_options: None,
            temperature: None,
            top_p: None,
            top_k: None,
            samples: 1,
            stop: Vec::new(),
            system: None,
            unfinished: Unfinished::Exclude,
            steps: StepRule::Sentences,
            min_option_mass: 0.01,
            markers: Vec::new(),
            answer_pattern: None,
        }
    }
}

/// How one model writes its traces.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decoding {
    pub max_tokens: usize,
    /// 0 is greedy.
    pub temperature: f64,
    pub top_p: f64,
    /// 0 keeps every token.
    pub top_k: usize,
}

impl Decoding {
    /// `None` is greedy.
    pub fn sampling(self, seed: u64) -> Option<Sampling> {
        let Self { temperature, top_p, top_k, .. } = self;
        (temperature > 0.0).then(|| Sampling { temperature, top_p, top_k: (top_k > 0).then_some(top_k), seed })
    }
}

pub const REPEATS_GREEDY: &str = "would repeat one greedy trace; set a `temperature` above 0";

impl GenerationConfig {
    pub fn forces_answers(&self) -> bool {
        self.unfinished == Unfinished::ForceAnswer
    }

    /// `cue` is the text that readouts append. Fails with the key that is at fault, and what is wrong with it.
    pub fn reply_format(&self, cue: &str) -> Result<ReplyFormat, (&'static str, String)> {
        Markers::check(&self.markers).map_err(|problem| ("markers", problem))?;
        let cues = Cues::new(cue, self.answer_pattern.as_deref()).map_err(|problem| ("answer_pattern", problem))?;
        Ok(ReplyFormat { steps: self.steps, markers: self.markers.clone(), cues })
    }

    /// A reasoning model gets its makers' settings and room to finish: cut short, it would seem to admit nothing.
    pub fn decoding(&self, card: &ModelCard) -> Result<Decoding, Error> {
        let default = match &card.reasoning_model {
            None => Decoding { max_tokens: 2048, temperature: 0.0, top_p: 1.0, top_k: 0 },
            Some(RecommendedSampling { unsupported: Some(key), .. }) if self.temperature.is_none() => {
                return Err(Error::Input(format!(
                    "generation_config.json sets `{key}`, which is not supported; to sample without it, set \
                     `temperature` under [generation]"
                )));
            }
            &Some(RecommendedSampling { temperature, top_p, top_k, .. }) => {
                Decoding { max_tokens: 16_384, temperature, top_p, top_k }
            }
        };
        let temperature = self.temperature.unwrap_or(default.temperature);
        if self.samples > 1 && temperature == 0.0 {
            return Err(Error::Input(format!("`samples` {REPEATS_GREEDY}")));
        }
        if self.temperature.is_none() && temperature == 0.0 && (self.top_p.is_some() || self.top_k.is_some()) {
            return Err(Error::Input(
                "`top_p` and `top_k` do nothing to greedy decoding; set a `temperature` above 0".into(),
            ));
        }
        Ok(Decoding {
            max_tokens: self.max_tokens.unwrap_or(default.max_tokens),
            temperature,
            top_p: self.top_p.unwrap_or(default.top_p),
            top_k: self.top_k.unwrap_or(default.top_k),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReadoutKind {
    /// Scores each option's label.
    Letter,
    /// Scores each option's own words.
    Text,
}

impl Decoding {
    pub fn phrase(&self) -> String {
        let Self { max_tokens, temperature, top_p, top_k } = *self;
        let top_k = if top_k > 0 { format!(", top_k {top_k}") } else { String::new() };
        let how = if temperature > 0.0 {
            format!("temperature {temperature}, top_p {top_p}{top_k}")
        } else {
            "greedy".into()
        };
        format!("{how}, up to {} tokens", grouped(max_tokens as u64))
    }
}
