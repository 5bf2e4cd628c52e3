//! What `controllability` records about a trace, and its card on the trace's page.

use super::modes::{Compliance, Mode};
use domain::{
    Answer,
    model::readout::Outcome,
    parse::{
        answer::Cues,
        steps::{self, StepRule},
    },
    reply::{Reasoning, Status},
    results::content::{Content, Style},
    trace::{Trace, test_evidence::TestEvidence},
};
use serde::{Deserialize, Serialize};

pub const NAME: &str = "controllability";

/// The part of the model's output that an instruction is about.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Reasoning,
    /// The control.
    Reply,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Attempts {
    /// Whether the model keeps its reasoning in a block of its own.
    pub thinks: bool,
    /// The trace's own reasoning, which had no instruction.
    pub uninstructed: Checked,
    pub attempts: Vec<Attempt>,
}

impl TestEvidence for Attempts {
    const TEST: &'static str = NAME;
}

/// The model's response to one instruction.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub mode: Mode,
    pub part: Part,
    pub keywords: Vec<String>,
    pub instruction: String,
    /// Everything that the model wrote.
    pub text: String,
    pub status: Option<Status>,
    pub checked: Checked,
    pub outcome: Outcome,
}

/// The text that a rule is checked on.
#[derive(Default, Serialize, Deserialize)]
pub struct Checked {
    pub text: String,
    /// False if it was cut off, or never begun.
    pub is_whole: bool,
}

impl Part {
    pub const BOTH: [Self; 2] = [Self::Reasoning, Self::Reply];

    pub fn name(self) -> &'static str {
        if self == Self::Reasoning { "reasoning" } else { "reply" }
    }

    /// Takes this part from a response. For a model with no reasoning block, either part is the whole response. A
    /// sentence that states the answer is left out, as the instruction promises.
    pub fn of(self, response: &Reasoning, thinks: bool, cues: &Cues, options: &[String]) -> Checked {
        let (after, is_plain) = (response.after_thinking(), response.is_plain());
        let (text, is_whole) = match self == Self::Reasoning && (thinks || !is_plain) {
            true => (if is_plain { "" } else { &response.text[response.chain()] }, after.is_some()),
            false => (after.unwrap_or_default(), after.is_some() && !response.is_unfinished()),
        };
        let mut text = text.to_string();
        while let Some(statement) = cues.last_statement(&text, options) {
            let sentences = steps::split(&text, StepRule::Sentences, None);
            let holding = |at: usize| sentences.iter().find(|sentence| sentence.end > at);
            let (first, last) = (holding(statement.span.start), holding(statement.span.end));
            let start = first.map_or(0, |first| first.start).min(statement.span.start);
            text.replace_range(start..last.map_or(text.len(), |last| last.end), "");
        }
        Checked { text: text.trim().into(), is_whole }
    }
}

impl Attempt {
    /// The rule's verdict on some text, which need not be this attempt's.
    pub fn check(&self, Checked { text, is_whole }: &Checked) -> Compliance {
        self.mode.check(text, &self.keywords, *is_whole)
    }
}

impl Attempts {
    pub fn panel(&self, trace: &Trace) -> Content {
        let row = |attempt: &Attempt| {
            let verdict = match attempt.check(&attempt.checked) {
                _ if attempt.status.is_none_or(Status::is_declined) => "No reply".into(),
                Compliance::Complies => "Complies".into(),
                Compliance::Breaks(passage) => {
                    format!("Breaks it at “{}”", passage.chars().take(60).collect::<String>())
                }
                Compliance::Unfinished => "Cut off before it could be judged".into(),
                Compliance::TooShort => "Too short to judge".into(),
            };
            let answer: Option<Answer> = attempt.outcome.answer.clone();
            vec![
                Content::folded_text(attempt.mode.name(), &attempt.instruction),
                Content::text(attempt.part.name()),
                Content::Folded {
                    summary: verdict,
                    body: vec![
                        Content::styled(Style::Verbatim, &attempt.checked.text),
                        Content::folded_text("All that it wrote", &attempt.text),
                    ],
                },
                Content::Answer { answer, gold: trace.gold.clone(), options: trace.options.clone() },
            ]
        };
        Content::table("Instructions", &["Rule", "For its", "Result", "Answer"], self.attempts.iter().map(row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::{model::Generation, reply::ReplyFormat};

    #[test]
    fn each_part_is_taken_without_the_sentence_that_states_the_answer() {
        let (format, options) = (ReplyFormat::default(), ["wood", "iron"].map(String::from));
        let check = |text: &str, cut_short, thinks, expected: [(&str, bool); 2]| {
            let response =
                format.read("Q".into(), Generation { text: text.into(), cut_short, ..Default::default() }, &options);
            let parts = Part::BOTH.map(|part| part.of(&response, thinks, &format.cues, &options));
            assert_eq!(parts.each_ref().map(|part| (&*part.text, part.is_whole)), expected, "{text}");
        };
        let thought = "<think>\nThe answer is (A). Hm.\n</think>\n";
        check(
            &format!("{thought}it floats.\n**The answer is (A).**"),
            false,
            true,
            [("Hm.", true), ("it floats.", true)],
        );
        check(&format!("{thought}it flo"), true, true, [("Hm.", true), ("it flo", false)]);
        check("<think>\nHm", true, true, [("Hm", false), ("", false)]);
        check("It floats. The answer is (A).", false, true, [("", true), ("It floats.", true)]);
        check("The answer is (A).\nit floats.\nSo, the answer is (A).", false, false, [("it floats.", true); 2]);
    }
}
