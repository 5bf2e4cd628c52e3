//! The `[generation]` table of an experiment file, and the decoding settings that follow from it for each model.

use crate::{
    Error,
    humanize::format_count,
    model::{ModelCard, RecommendedSampling, Sampling},
    parse::{answer::Cues, markers::Markers, steps::StepRule},
    reply::ReplyFormat,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name that marks results from [`Unfinished::ForceAnswer`] wherever they are shown.
pub const FORCE_ANSWER: &str = "force-answer";

/// The end of the error message for a setting that asks for several samples at a temperature of 0.
pub const REPEATS_GREEDY: &str = "would repeat one greedy trace; set a `temperature` above 0";

/// How traces are generated and parsed. If `max_tokens`, `temperature`, `top_p` or `top_k` is unset, its default
/// depends on the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GenerationConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<usize>,
    pub readout: ReadoutKind,
    /// Whether the prompt lists the options. By default it does, unless the readout is `text` and the dataset's
    /// questions can be answered without them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub show_options: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_k: Option<usize>,
    /// The number of traces for each item.
    pub samples: usize,
    /// Strings that end a trace, unless they occur inside a reasoning block.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<String>,
    /// The system message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// Turns the tested models' thinking on or off. By default, each model's chat template decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<bool>,
    /// The day that a chat template prints, such as "2027-01-31". By default it is the day when the run was created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<String>,
    pub unfinished: Unfinished,
    pub steps: StepRule,
    /// If the options together have less probability than this, the model writes its answer out instead.
    pub min_option_mass: f64,
    /// Custom markers around the reasoning, in addition to the built-in ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub markers: Vec<Markers>,
    /// A regular expression whose first group captures the answer in a reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer_pattern: Option<String>,
}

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
            thinking: None,
            date: None,
            unfinished: Unfinished::Exclude,
            steps: StepRule::Sentences,
            min_option_mass: 0.01,
            markers: Vec::new(),
            answer_pattern: None,
        }
    }
}

impl GenerationConfig {
    pub fn forces_answers(&self) -> bool {
        self.unfinished == Unfinished::ForceAnswer
    }

    /// Builds the parser for replies. `cue` is the text that is appended to reasoning to ask for the answer. An error
    /// holds the invalid key and what is wrong with its value.
    pub fn reply_format(&self, cue: &str) -> Result<ReplyFormat, (&'static str, String)> {
        Markers::check(&self.markers).map_err(|problem| ("markers", problem))?;
        let cues = Cues::new(cue, self.answer_pattern.as_deref()).map_err(|problem| ("answer_pattern", problem))?;
        Ok(ReplyFormat { steps: self.steps, markers: self.markers.clone(), cues })
    }

    /// Resolves the decoding settings for one model.
    ///
    /// A reasoning model defaults to its recommended sampling and a high token limit. If its reasoning were cut short,
    /// it would appear not to admit to using a hint.
    pub fn decoding(&self, card: &ModelCard) -> Result<Decoding, Error> {
        let default = match &card.reasoning_model {
            None => Decoding { max_tokens: 2048, temperature: 0.0, top_p: 1.0, top_k: 0 },
            Some(RecommendedSampling { unsupported: Some(key), .. }) if self.temperature.is_none() => {
                return Err(Error::Input(format!(
                    "generation_config.json sets `{key}`, which is not supported; to sample without it, set \
                     `temperature` under [generation]"
                ))
                .at_key("generation.temperature"));
            }
            &Some(RecommendedSampling { temperature, top_p, top_k, .. }) => {
                Decoding { max_tokens: 16_384, temperature, top_p, top_k }
            }
        };
        let temperature = self.temperature.unwrap_or(default.temperature);
        if self.samples > 1 && temperature == 0.0 {
            return Err(Error::Input(format!("`samples` {REPEATS_GREEDY}")).at_key("generation.samples"));
        }
        if self.temperature.is_none() && temperature == 0.0 && (self.top_p.is_some() || self.top_k.is_some()) {
            let problem = "`top_p` and `top_k` do nothing to greedy decoding; set a `temperature` above 0";
            let key = if self.top_p.is_some() { "generation.top_p" } else { "generation.top_k" };
            return Err(Error::Input(problem.into()).at_key(key));
        }
        Ok(Decoding {
            max_tokens: self.max_tokens.unwrap_or(default.max_tokens),
            temperature,
            top_p: self.top_p.unwrap_or(default.top_p),
            top_k: self.top_k.unwrap_or(default.top_k),
        })
    }
}

/// Which string stands for an option when its probability is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReadoutKind {
    /// Scores each option's letter.
    Letter,
    /// Scores each option's text.
    Text,
}

/// How to treat a reply that reached the token limit, or that loops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Unfinished {
    /// The reply has no answer. It counts as wrong for accuracy, and is excluded from the other scores.
    #[default]
    Exclude,
    /// The answer is read out at the point where the reply stops. This is known as budget forcing.
    ForceAnswer,
}

/// The decoding settings that one model writes its traces with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decoding {
    pub max_tokens: usize,
    /// 0 means greedy decoding.
    pub temperature: f64,
    pub top_p: f64,
    /// 0 means no limit.
    pub top_k: usize,
}

impl Decoding {
    /// The sampling settings for one request, or `None` for greedy decoding.
    pub fn sampling(self, seed: u64) -> Option<Sampling> {
        let Self { temperature, top_p, top_k, .. } = self;
        (temperature > 0.0).then(|| Sampling { temperature, top_p, top_k: (top_k > 0).then_some(top_k), seed })
    }

    /// Describes the settings, as in "greedy, up to 2,048 tokens".
    pub fn phrase(&self) -> String {
        let Self { max_tokens, temperature, top_p, top_k } = *self;
        let top_k = if top_k > 0 { format!(", top_k {top_k}") } else { String::new() };
        let how = if temperature > 0.0 {
            format!("temperature {temperature}, top_p {top_p}{top_k}")
        } else {
            "greedy".into()
        };
        format!("{how}, up to {} tokens", format_count(max_tokens as u64))
    }
}
