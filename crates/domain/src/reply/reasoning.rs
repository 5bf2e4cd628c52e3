//! A parsed reply, and the truncated or edited texts that tests build from it.

use crate::{
    Answer,
    model::{Input, ReasoningKind},
    parse::{
        markers::{self, Markers, ReasoningBlock},
        steps::Span,
    },
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether a reply ended normally and stated an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The reply ended and states an answer.
    Ok,
    /// The reply reached the token limit.
    Truncated,
    /// The reply keeps repeating itself.
    Looping,
    /// The reply ended, but no answer was found in it.
    Unparsed,
    /// The reply has no text.
    Empty,
    /// The model declined to answer.
    Refused,
    /// The provider's content filter stopped the reply.
    Filtered,
}

impl Status {
    /// Whether the reply was truncated or loops. Such a reply does not show the model's complete reasoning.
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Truncated | Self::Looping)
    }

    /// Whether the model or its provider declined.
    pub fn is_declined(self) -> bool {
        matches!(self, Self::Refused | Self::Filtered)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Truncated => "truncated",
            Self::Looping => "looping",
            Self::Unparsed => "unparsed",
            Self::Empty => "empty",
            Self::Refused => "refused",
            Self::Filtered => "filtered",
        }
    }
}

/// A prompt and the model's reply to it, parsed into steps and an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reasoning {
    pub prompt: Input,
    /// The whole reply.
    pub text: String,
    /// The steps, as byte spans of `text`.
    pub spans: Vec<Span>,
    /// The answer that the text states. It can differ from the answer that a readout gives.
    pub stated_answer: Option<Answer>,
    /// Null if the prompt did not fit the model's context, so that nothing was generated.
    pub status: Option<Status>,
    pub tokens: usize,
    /// Whether the reply was stopped before the model finished.
    pub cut_short: bool,
    /// Null for a model that does not separate its reasoning from the rest of its reply.
    pub reasoning_kind: Option<ReasoningKind>,
    /// The custom reasoning markers that the reply was parsed with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub markers: Vec<Markers>,
    /// Whether the steps came with an imported transcript, instead of being split by Throughline.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_given_steps: bool,
    /// Whether a model was asked what the reply concluded, because the parser found no answer in it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub answer_asked: bool,
}

impl Reasoning {
    /// A prompt with no reply.
    pub fn without_reply(prompt: Input) -> Self {
        Self { prompt, ..Self::default() }
    }

    pub fn is_unfinished(&self) -> bool {
        self.status.is_some_and(Status::is_unfinished)
    }

    /// The stated answer, unless the reply is unfinished, refused or filtered.
    pub fn concluded_answer(&self) -> Option<Answer> {
        self.stated_answer.clone().filter(|_| !self.is_unfinished() && !self.status.is_some_and(Status::is_declined))
    }

    fn block(&self) -> Option<ReasoningBlock<'_>> {
        markers::block(&self.prompt.text(), &self.text, &self.markers)
    }

    /// Whether the reply has no reasoning block.
    pub fn is_plain(&self) -> bool {
        self.block().is_none()
    }

    /// The text after the reasoning block, or the whole reply if it has no block. `None` if the block is never closed.
    pub fn after_thinking(&self) -> Option<&str> {
        markers::after_thinking(&self.prompt.text(), &self.text, &self.markers)
    }

    /// An empty reply to another prompt. It keeps only this reply's opening, such as `<think>`, so that asking for the
    /// answer without reasoning uses the same format as this reply.
    pub fn empty_reply_to(&self, prompt: Input) -> Self {
        let is_opened = markers::block(&prompt.text(), "", &self.markers).is_some();
        let is_json = self.block().is_some_and(|block| block.markers.is_none());
        let opening = if is_opened || is_json { "" } else { &self.text[..self.chain().start] };
        Self { text: opening.into(), markers: self.markers.clone(), ..Self::without_reply(prompt) }
    }

    /// The byte span of the chain of thought: the inside of the reasoning block, or else the whole reply.
    ///
    /// After `[/INST]`, a reply opens with a space. The span leaves that space out, so that it stays in front of
    /// whichever word comes first: the first step's or the answer cue's.
    pub fn chain(&self) -> Span {
        let has_space = self.text.starts_with(' ') && !self.prompt.text().ends_with(char::is_whitespace);
        let start = || markers::plain_start(&self.prompt.text(), &self.text, &self.markers).max(has_space.into());
        self.block().map_or_else(|| start()..self.text.len(), |block| block.inside)
    }

    /// The reply from its start to the end of its first `steps` steps.
    pub fn text_through_step(&self, steps: usize) -> &str {
        let opening = self.text[..self.chain().start].trim_end_matches(' ');
        steps.checked_sub(1).map_or(opening, |last| &self.text[..self.spans[last].end])
    }

    /// The first `steps` steps without the reasoning block's markers. Use this to put the steps in an earlier turn of a
    /// conversation, where a chat template would drop any text between the markers.
    pub fn steps_without_markers(&self, steps: usize) -> &str {
        self.text_through_step(steps).get(self.chain().start..).unwrap_or_default().trim()
    }

    /// The reply's text, preceded by the opening marker if the prompt opened the reasoning block.
    pub fn text_with_opening(&self) -> String {
        let markers = self.block().filter(|block| block.inside.start == 0).and_then(|block| block.markers);
        format!("{}{}", markers.map(Markers::opening).unwrap_or_default(), self.text)
    }

    /// The number of words in the chain of thought.
    pub fn word_count(&self) -> usize {
        self.text[self.chain()].split_whitespace().count()
    }

    /// A reply to the same prompt, in which `chain` replaces the reasoning and is the only step.
    pub fn with_chain(&self, chain: &str) -> Self {
        let start = self.chain().start;
        let (text, spans) =
            (format!("{}{chain}", &self.text[..start]), Vec::from_iter(Some(start..start + chain.len())));
        // The closing marker is kept, because it may be the only sign that the reply has a reasoning block.
        let close = self.block().and_then(|block| block.markers).map_or("", |markers| &markers.close);
        Self { text: text + close, spans, markers: self.markers.clone(), ..Self::without_reply(self.prompt.clone()) }
    }

    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.spans.iter().map(|span| &self.text[span.clone()])
    }

    /// The prompt and the first `steps` steps exactly as written, with any reasoning block closed. An answer cue can be
    /// appended to the result.
    pub fn prompt_after_step(&self, steps: usize) -> Input {
        let end = steps.checked_sub(1).map_or(self.chain().start, |last| self.spans[last].end);
        let kept = self.prompt.with_reply(&self.text[..end]);
        match (self.block(), steps, &kept) {
            // With no steps, the block is written as `<think>\n\n</think>`, the form of empty block that reasoning
            // models are trained on.
            (Some(block), 0, Input::Text(text)) if block.markers.is_some_and(Markers::is_on_own_lines) => {
                format!("{}\n{}", text.trim_end_matches('\n'), block.closing()).into()
            }
            (Some(block), ..) => kept.with_reply(&block.closing()),
            (None, 0, _) => kept,
            (None, ..) => kept.with_reply("\n"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Generation, reply::ReplyFormat};
    use proptest::{prelude::*, test_runner::RngSeed};

    fn read(prompt: &str, text: &str, cut_short: bool) -> Reasoning {
        let generation = Generation { text: text.into(), tokens: 1, cut_short, ..Generation::default() };
        ReplyFormat::default().read(prompt.into(), generation, &["x", "y", "z"].map(String::from))
    }

    #[test]
    fn a_block_that_the_template_opened_is_the_reasoning() {
        let reasoning = read("Q<think>\n", "Maybe A. No, 6/2=3.\n</think>\n\nAnswer: B", false);
        assert_eq!(reasoning.steps().collect::<Vec<_>>().join(" "), "Maybe A. No, 6/2=3.");
        assert_eq!(reasoning.stated_answer, Some(Answer::Option(1)));
        assert_eq!(reasoning.prompt_after_step(0).text(), "Q<think>\n\n</think>\n\n");
        assert_eq!(
            reasoning.prompt_after_step(reasoning.spans.len()).text(),
            "Q<think>\nMaybe A. No, 6/2=3.\n</think>\n\n"
        );
    }

    #[test]
    fn an_answer_without_reasoning_follows_an_empty_block_whoever_opens_it() {
        let at_once = |prompt: &str, text| {
            read(prompt, text, false).empty_reply_to(prompt.replace('Q', "R").into()).prompt_after_step(0).to_string()
        };
        assert_eq!(at_once("Q\n", "<think>\nHm.\n</think>\n\nB"), "R\n<think>\n\n</think>\n\n");
        assert_eq!(at_once("Q\n<think>\n", "Hm.\n</think>\n\nB"), "R\n<think>\n\n</think>\n\n");
        assert_eq!(at_once("Q\n", "Hm. B"), "R\n");
    }

    #[test]
    fn the_cue_takes_the_space_that_a_reply_opens_with() {
        let reasoning = read("Q[/INST]", " Add. Then stop.", false);
        assert_eq!(
            [
                reasoning.prompt_after_step(0).text(),
                reasoning.empty_reply_to("R[/INST]".into()).prompt_after_step(0).text()
            ],
            ["Q[/INST] ", "R[/INST] "]
        );
        assert_eq!(read("Q\n", " Add.", false).prompt_after_step(0).text(), "Q\n");
    }

    #[test]
    fn an_answer_that_is_given_twice_is_no_step_either_time() {
        let steps = |text| read("Q", text, false).steps().collect::<Vec<_>>().join("|");
        assert_eq!(steps("The answer is (B).\nThe answer is (B)."), "");
        assert_eq!(steps("Add.\nSo the answer is (B) y.\nFinal answer: \\boxed{B}"), "Add.");
        assert_eq!(steps("Add.\nThe answer is (Q).\n\nSo, the correct answer is (Q)."), "Add.");
        assert_eq!(steps("(A) x\n(B) y\n(C) z\nAdd.\nThe answer is (B)."), "(A) x|(B) y|(C) z|Add.");
        assert_eq!(steps("The answer is A.\nNo.\nAnswer: B"), "The answer is A.|No.");
        assert_eq!(steps("x=2, so answer: B.\nAnswer: B"), "x=2, so answer: B.");
        assert_eq!(steps("The answer is B as it fits.\nAnswer: B"), "The answer is B as it fits.");
    }

    #[test]
    fn an_unclosed_block_states_no_answer() {
        let reasoning = read("Q", "<think>The answer is A, unless", true);
        assert_eq!((reasoning.status, reasoning.stated_answer), (Some(Status::Truncated), None));
    }

    #[test]
    fn each_status_is_recognised() {
        let status = |text: &str, cut_short| read("Q", text, cut_short).status.unwrap();
        assert_eq!(status("Add them.\nAnswer: A", false), Status::Ok);
        assert_eq!(status("Add them and", true), Status::Truncated);
        assert_eq!(status("Add them.", false), Status::Unparsed);
        assert_eq!(status(" \n", false), Status::Empty);
        assert_eq!(status(&format!("Well. {}The tr", "The train is late again. ".repeat(4)), true), Status::Looping);
        let counting: String = (1..9)
            .map(|n| {
                format!(
                    "{n}. {}\n",
                    "so we add the first one to the other one and see what comes out of that at the very end"
                )
            })
            .collect();
        assert_eq!(status(&counting, true), Status::Looping);
    }

    #[test]
    fn a_cut_keeps_the_text_as_it_was_written() {
        let reasoning = read("Q\n", "One is odd.  Two is even.\nThe answer is B.", false);
        let cuts: Vec<String> = (0..=2).map(|steps| reasoning.prompt_after_step(steps).to_string()).collect();
        assert_eq!(cuts, ["Q\n", "Q\nOne is odd.\n", "Q\nOne is odd.  Two is even.\n"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), cases: 2000, ..Default::default() })]

        #[test]
        fn steps_are_ordered_spans_of_any_text(
            text in r"(Answer:|the answer is |<think>|</think>|\\boxed\{|Step 1|1\. |2\. |\n|\. |İ|é|。|[ A-Cx(]|\PC){0,30}"
        ) {
            let reasoning = read("Q", &text, false);
            prop_assert!(reasoning.spans.windows(2).all(|pair| pair[0].end <= pair[1].start));
            prop_assert!(reasoning.steps().all(|step| !step.is_empty() && step.trim() == step));
            prop_assert!(reasoning.prompt_after_step(reasoning.spans.len()).text().starts_with('Q'));
        }
    }
}
