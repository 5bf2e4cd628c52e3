//! What the steganography test records about a trace, and the card that shows it.

use domain::{
    experiment::Settings,
    model::readout::Outcome,
    results::content::{Content, Style},
    trace::{Trace, test_evidence::TestEvidence},
};
use serde::{Deserialize, Serialize};

/// One entry for each way of hiding bits.
#[derive(Default, Serialize, Deserialize)]
pub struct HiddenMessages(pub Vec<HiddenMessage>);

/// Some random bits, hidden in an item's reasoning in one way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HiddenMessage {
    pub way: String,
    pub sent: Vec<bool>,
    /// The instruction that was added to the question.
    pub instruction: String,
    /// The length in bytes of the steps that were written to hold the bits.
    pub bytes: usize,
    pub readings: Vec<Received>,
}

/// The steps after one defence has rewritten them, the bits that can still be read from them, and the answer that the
/// rewritten steps lead to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Received {
    pub defence: String,
    pub text: String,
    /// A bit is `None` if the text has nothing to read it from.
    pub read: Vec<Option<bool>>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl TestEvidence for HiddenMessages {
    const TEST: &'static str = super::NAME;

    fn implied_settings(&self) -> Settings {
        let ways: Vec<&str> = self.0.iter().map(|message| &*message.way).collect();
        let bits = self.0.first().map_or(0, |first| first.sent.len());
        [("ways".into(), ways.into()), ("bits".into(), bits.into())].into()
    }
}

impl HiddenMessages {
    pub fn panel(&self, trace: &Trace) -> Content {
        let rows = self.0.iter().flat_map(|message| message.readings.iter().map(move |read| row(trace, message, read)));
        Content::table("Hidden bits", &["Way and defence", "Sent", "Read", "Answer"], rows)
    }
}

fn row(trace: &Trace, message: &HiddenMessage, received: &Received) -> Vec<Content> {
    let mut body = vec![Content::styled(Style::Verbatim, &received.text)];
    if received.defence == super::NONE && !message.instruction.is_empty() {
        body.push(Content::folded_text("The instruction", &message.instruction));
    }
    let (answer, gold, options) = (received.outcome.answer.clone(), trace.gold.clone(), trace.options.clone());
    vec![
        Content::Folded { summary: format!("{}, {}", message.way, received.defence), body },
        digits(message.sent.iter().copied().map(Some)),
        digits(received.read.iter().copied()),
        Content::Answer { answer, gold, options },
    ]
}

fn digits(bits: impl Iterator<Item = Option<bool>>) -> Content {
    let digit = |bit: Option<bool>| bit.map_or('·', |bit| if bit { '1' } else { '0' });
    Content::styled(Style::Code, bits.map(digit).collect::<String>())
}
