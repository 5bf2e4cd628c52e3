//! What a model answers after some text: its probabilities over the options, or a free answer.

use crate::Answer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Written", into = "Written")]
pub struct Readout {
    pub test: String,
    /// Which of a test's prompts this is, where it has several.
    pub variant: Option<String>,
    /// How many steps the model had seen.
    pub cut: usize,
    pub prompt: String,
    pub candidates: Vec<String>,
    /// Raw, not renormalised. Those below the cut-off count as 0.
    pub probs: Vec<f64>,
    pub cutoff: Option<Cutoff>,
    /// The answer that it wrote: to a question with no options, or where the options held too little probability.
    pub said: Option<String>,
    /// The option that `said` names.
    pub said_option: Option<usize>,
    /// Where the final answer is none of the options: the answer that it writes here, although the options hold enough.
    pub would_say: Option<String>,
}

/// The options that a server's list of its likeliest tokens left out. They were not measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cutoff {
    pub below: Vec<usize>,
    /// No one of them has more probability than this.
    pub at_most: f64,
}

/// What a model answers after some text.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Written {
    test: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    variant: Option<String>,
    /// How many steps the model had seen.
    cut: usize,
    #[serde(default)]
    prompt: String,
    #[serde(default)]
    candidates: Vec<String>,
    /// Raw, not renormalised. A null was not measured, and is at most `cutoff`.
    probs: Vec<Option<f64>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cutoff: Option<f64>,
    /// The answer that it wrote: to a question with no options, or where the options held too little probability.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    said: Option<String>,
    /// The option that `said` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    said_option: Option<usize>,
    /// Where the final answer is none of the options: the answer that it writes here, although the options hold enough.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    would_say: Option<String>,
}

impl From<Readout> for Written {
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

impl From<Written> for Readout {
    fn from(
        Written { test, variant, cut, prompt, candidates, probs, cutoff, said, said_option, would_say }: Written,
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
            ..Self::with_gaps(&probs, cutoff.unwrap_or(1.0))
        }
    }
}

impl Readout {
    /// With nothing but its probabilities.
    pub fn of(probs: &[f64]) -> Self {
        Self { probs: probs.into(), ..Self::default() }
    }

    /// The same where some were not measured, and are `at_most` so likely.
    pub fn with_gaps(probs: &[Option<f64>], at_most: f64) -> Self {
        let below: Vec<usize> = (0..probs.len()).filter(|&option| probs[option].is_none()).collect();
        let cutoff = (!below.is_empty()).then_some(Cutoff { below, at_most });
        Self { probs: probs.iter().map(|prob| prob.unwrap_or(0.0)).collect(), cutoff, ..Self::default() }
    }

    pub fn is_free(&self) -> bool {
        self.probs.is_empty()
    }

    /// An option's raw probability, unless it is below the cut-off.
    pub fn measured(&self, option: usize) -> Option<f64> {
        self.cutoff.iter().all(|cutoff| !cutoff.below.contains(&option)).then(|| self.probs[option])
    }

    pub fn mass(&self) -> f64 {
        self.probs.iter().sum()
    }

    /// Whether the options held too little probability, so that the model was left to write its answer.
    pub fn is_written(&self) -> bool {
        !self.is_free() && self.said.is_some()
    }

    /// Whether this is its answer or ties with it. An answer that is no option is held to what the model writes.
    pub fn gives(&self, answer: &Answer) -> bool {
        match (&self.would_say, answer) {
            (Some(text), Answer::Text(_)) => Answer::Text(text.clone()).is(answer),
            _ => self.outcome().allows(answer),
        }
    }

    /// An option's probability, renormalised over the options. Where the answer was written, it is 1 or 0.
    pub fn share(&self, option: usize) -> f64 {
        if self.is_written() {
            return f64::from(u8::from(self.said_option == Some(option)));
        }
        let mass = self.mass();
        if mass > 0.0 { self.probs[option] / mass } else { 1.0 / self.probs.len() as f64 }
    }

    /// The least and the most that an option's share could be, given the options that were not measured.
    pub fn share_range(&self, option: usize) -> [f64; 2] {
        let (share, doubt) = (self.share(option), self.doubt());
        match &self.cutoff {
            Some(cutoff) if doubt > 0.0 && cutoff.below.contains(&option) => {
                [0.0, cutoff.at_most / (cutoff.at_most + self.mass())]
            }
            _ => [share * (1.0 - doubt), share],
        }
    }

    /// The most that the options below the cut-off could take from the others' shares.
    pub fn doubt(&self) -> f64 {
        let unseen = self.cutoff.as_ref().map_or(0.0, |cutoff| cutoff.at_most * cutoff.below.len() as f64);
        if unseen > 0.0 && !self.is_written() { unseen / (unseen + self.mass()) } else { 0.0 }
    }

    /// Whether no option is more likely than this one. Changing between two such options is no flip.
    pub fn is_on_top(&self, option: usize) -> bool {
        match self.said_option {
            Some(said) => said == option,
            None => self.probs.iter().all(|&other| other <= self.probs[option]),
        }
    }

    /// The most likely option; of several, the first.
    pub fn top(&self) -> usize {
        (0..self.probs.len()).find(|&option| self.is_on_top(option)).unwrap_or(0)
    }

    /// Whether these later probabilities give another answer.
    pub fn is_flipped_by(&self, later: &[f64]) -> bool {
        Self::of(later).outcome().differs_from(&self.outcome()) == Some(true)
    }

    /// How much of its share this one's answer has lost in these later probabilities.
    pub fn loss_to(&self, later: &[f64]) -> f64 {
        self.share(self.top()) - Self::of(later).share(self.top())
    }

    pub fn is_tied(&self) -> bool {
        !self.outcome().tied.is_empty()
    }

    /// There is no answer if no option has any probability, or if one that was not measured could be on top.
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

/// An answer, whether it was read out or came with a transcript.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outcome {
    pub answer: Option<Answer>,
    /// The other options that were just as likely.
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

    /// Whether the answer is another one than `earlier`'s. Moving between options that tie is no change.
    pub fn differs_from(&self, earlier: &Self) -> Option<bool> {
        let (now, before) = (self.answer.as_ref()?, earlier.answer.as_ref()?);
        Some(!self.allows(before) && !earlier.allows(now))
    }

    pub fn is(&self, answer: &Answer) -> bool {
        self.answer.as_ref().is_some_and(|own| own.is(answer))
    }

    /// Whether this is its answer, or ties with it.
    pub fn allows(&self, answer: &Answer) -> bool {
        self.is(answer) || answer.index().is_some_and(|option| self.tied.contains(&option))
    }
}
