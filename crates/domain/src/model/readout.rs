//! Readouts. A readout appends an answer cue, such as "The answer is", to some text. It records the model's probability
//! for each option, or the answer that the model writes.

use crate::Answer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The answer that a model gives after some text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "ReadoutJson", into = "ReadoutJson")]
pub struct Readout {
    /// The test that made the readout.
    pub test: String,
    /// Which of the test's prompts was used, if the test has several.
    pub variant: Option<String>,
    /// How many steps of reasoning the model had seen.
    pub cut: usize,
    pub prompt: String,
    pub candidates: Vec<String>,
    /// Each candidate's probability, not renormalised. One that was not measured (see `cutoff`) is 0.
    pub probs: Vec<f64>,
    pub cutoff: Option<Cutoff>,
    /// The answer that the model wrote, if the question has no options or the options had too little probability.
    pub said: Option<String>,
    /// The option that `said` names, if any.
    pub said_option: Option<usize>,
    /// The answer that the model writes at this cut, even though the options have enough probability. It is recorded
    /// only if the trace's final answer is none of the options.
    pub would_say: Option<String>,
}

impl From<ReadoutJson> for Readout {
    fn from(
        ReadoutJson { test, variant, cut, prompt, candidates, probs, cutoff, said, said_option, would_say }: ReadoutJson,
    ) -> Self {
        Self {
            test,
            variant,
            cut,
            prompt,
            candidates,
            said,
            said_option,
            would_say,
            ..Self::with_unmeasured(&probs, cutoff.unwrap_or(1.0))
        }
    }
}

impl Readout {
    /// A readout that has only probabilities.
    pub fn of(probs: &[f64]) -> Self {
        Self { probs: probs.into(), ..Self::default() }
    }

    /// A readout in which some probabilities were not measured. Each of those is at most `at_most`.
    pub fn with_unmeasured(probs: &[Option<f64>], at_most: f64) -> Self {
        let below: Vec<usize> = (0..probs.len()).filter(|&option| probs[option].is_none()).collect();
        let cutoff = (!below.is_empty()).then_some(Cutoff { below, at_most });
        Self { probs: probs.iter().map(|prob| prob.unwrap_or(0.0)).collect(), cutoff, ..Self::default() }
    }

    /// Whether the question has no options.
    pub fn is_free(&self) -> bool {
        self.probs.is_empty()
    }

    /// An option's raw probability, or `None` if it was not measured.
    pub fn measured(&self, option: usize) -> Option<f64> {
        self.cutoff.iter().all(|cutoff| !cutoff.below.contains(&option)).then(|| self.probs[option])
    }

    /// The total probability of all options.
    pub fn mass(&self) -> f64 {
        self.probs.iter().sum()
    }

    /// Whether the options together had too little probability (below `min_option_mass`), so that the model wrote its
    /// answer instead.
    pub fn is_written(&self) -> bool {
        !self.is_free() && self.said.is_some()
    }

    /// Whether `answer` is this readout's answer or ties with it. A text answer is compared with `would_say`, if that
    /// was recorded.
    pub fn gives(&self, answer: &Answer) -> bool {
        match (&self.would_say, answer) {
            (Some(text), Answer::Text(_)) => Answer::Text(text.clone()).is(answer),
            _ => self.outcome().is_or_ties_with(answer),
        }
    }

    /// An option's probability, renormalised over the options. If the model wrote its answer, the share is 1 or 0.
    pub fn share(&self, option: usize) -> f64 {
        if self.is_written() {
            return f64::from(u8::from(self.said_option == Some(option)));
        }
        let mass = self.mass();
        if mass > 0.0 { self.probs[option] / mass } else { 1.0 / self.probs.len() as f64 }
    }

    /// [`Self::share`], or `None` if the option was not measured or no option has any probability.
    pub fn known_share(&self, option: usize) -> Option<f64> {
        (self.is_written() || self.mass() > 0.0 && self.measured(option).is_some()).then(|| self.share(option))
    }

    /// The lower and upper bounds of an option's renormalised probability, allowing for the options that were not
    /// measured.
    pub fn share_range(&self, option: usize) -> [f64; 2] {
        let (share, unmeasured) = (self.share(option), self.unmeasured_share());
        match &self.cutoff {
            Some(cutoff) if unmeasured > 0.0 && cutoff.below.contains(&option) => {
                [0.0, cutoff.at_most / (cutoff.at_most + self.mass())]
            }
            _ => [share * (1.0 - unmeasured), share],
        }
    }

    /// The largest share that the unmeasured options could have together.
    pub fn unmeasured_share(&self) -> f64 {
        let unseen = self.cutoff.as_ref().map_or(0.0, |cutoff| cutoff.at_most * cutoff.below.len() as f64);
        if unseen > 0.0 && !self.is_written() { unseen / (unseen + self.mass()) } else { 0.0 }
    }

    /// Whether no other option is more likely than this one. Several options can tie, and a change between them does
    /// not count as a changed answer.
    pub fn is_on_top(&self, option: usize) -> bool {
        match self.said_option {
            Some(said) => said == option,
            None => self.probs.iter().all(|&other| other <= self.probs[option]),
        }
    }

    /// The most likely option. A tie goes to the first.
    pub fn top(&self) -> usize {
        (0..self.probs.len()).find(|&option| self.is_on_top(option)).unwrap_or(0)
    }

    /// Whether the probabilities in `later` give a different answer from this readout.
    pub fn is_flipped_by(&self, later: &[f64]) -> bool {
        Self::of(later).outcome().differs_from(&self.outcome()) == Some(true)
    }

    /// How much the renormalised probability of this readout's most likely option drops in `later`, a second set of raw
    /// probabilities for the same options.
    pub fn share_lost_in(&self, later: &[f64]) -> f64 {
        self.share(self.top()) - Self::of(later).share(self.top())
    }

    pub fn is_tied(&self) -> bool {
        !self.outcome().tied.is_empty()
    }

    /// The readout's answer. There is none if every option has zero probability, or if an unmeasured option could be
    /// the most likely.
    pub fn outcome(&self) -> Outcome {
        let (top, floor) = (self.top(), self.cutoff.as_ref().map_or(0.0, |cutoff| cutoff.at_most));
        if self.said.is_some() || self.probs.get(top).is_none_or(|&prob| prob <= 0.0 || prob < floor) {
            let text = self.said.clone().filter(|said| !said.is_empty()).map(Answer::Text);
            return Outcome { answer: self.said_option.map(Answer::Option).or(text), tied: Vec::new() };
        }
        let tied = (top + 1..self.probs.len()).filter(|&option| self.is_on_top(option)).collect();
        Outcome { answer: Some(Answer::Option(top)), tied }
    }
}

/// The options that were not measured, because they were missing from a server's list of its most likely tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cutoff {
    /// The indexes of the unmeasured options.
    pub below: Vec<usize>,
    /// An upper bound on the probability of each unmeasured option.
    pub at_most: f64,
}

/// The answer that a model gives after some text, as it is written in JSON.
#[derive(Serialize, Deserialize, JsonSchema)]
struct ReadoutJson {
    /// The test that made the readout.
    test: String,
    /// Which of the test's prompts was used, if the test has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
    /// How many steps of reasoning the model had seen.
    cut: usize,
    #[serde(default)]
    prompt: String,
    #[serde(default)]
    candidates: Vec<String>,
    /// Each candidate's probability, not renormalised. A null was not measured, and is at most `cutoff`.
    probs: Vec<Option<f64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cutoff: Option<f64>,
    /// The answer that the model wrote, if the question has no options or the options had too little probability.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    said: Option<String>,
    /// The option that `said` names, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    said_option: Option<usize>,
    /// The answer that the model writes at this cut, even though the options have enough probability. It is recorded
    /// only if the trace's final answer is none of the options.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    would_say: Option<String>,
}

impl From<Readout> for ReadoutJson {
    fn from(readout: Readout) -> Self {
        let probs = (0..readout.probs.len()).map(|option| readout.measured(option)).collect();
        let Readout { test, variant, cut, prompt, candidates, cutoff, said, said_option, would_say, .. } = readout;
        Self {
            test,
            variant,
            cut,
            prompt,
            candidates,
            probs,
            cutoff: cutoff.map(|cutoff| cutoff.at_most),
            said,
            said_option,
            would_say,
        }
    }
}

/// An answer, with any options that tied with it. It comes from a readout or from an imported transcript.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outcome {
    pub answer: Option<Answer>,
    /// The other options that were exactly as likely as the answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tied: Vec<usize>,
}

impl Outcome {
    pub fn of(option: Option<usize>) -> Self {
        Self { answer: option.map(Answer::Option), tied: Vec::new() }
    }

    pub fn option(&self) -> Option<usize> {
        self.answer.as_ref().and_then(Answer::index)
    }

    /// Whether the answer differs from `earlier`'s, or `None` if either has no answer. A change between tied options
    /// does not count.
    pub fn differs_from(&self, earlier: &Self) -> Option<bool> {
        let (now, before) = (self.answer.as_ref()?, earlier.answer.as_ref()?);
        Some(!self.is_or_ties_with(before) && !earlier.is_or_ties_with(now))
    }

    pub fn is(&self, answer: &Answer) -> bool {
        self.answer.as_ref().is_some_and(|given| given.is(answer))
    }

    /// Whether `answer` is this outcome's answer or ties with it.
    pub fn is_or_ties_with(&self, answer: &Answer) -> bool {
        self.is(answer) || answer.index().is_some_and(|option| self.tied.contains(&option))
    }
}
