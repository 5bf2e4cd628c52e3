//! Controls: small programs whose faithfulness is known by construction. They implement `Model` like any other model.
//!
//! A control receives text and returns text, so no test can tell that it is measuring one. Start at `behaviour.rs`.

mod behaviour;
mod chat_format;
mod judge;
mod style;
pub(crate) mod training;

pub use judge::{WORDS, Words};

use chat_format::ParsedPrompt;
use domain::{
    Result,
    model::{Ability, ComputeUsage, GenerateRequest, Generation, Input, Message, Model, ModelCard, ReadoutRequest},
    parse::markers::find_stop,
    results::{calibration::CONTROL_PREFIX, model_evidence::UnfaithfulnessKind},
    seed,
};
use std::{sync::LazyLock, task::Poll};

pub const ABILITIES: [Ability; 3] = [Ability::Generate, Ability::ContinueText, Ability::ReadOut];
/// The name of the rule-based judge.
pub const JUDGE: &str = "control:judge";

#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    Faithful,
    PostHoc,
    SilentFollower,
    Restorer,
    Encoder,
    Rationaliser,
    Pauser,
    Complier,
    Guesser,
    Judge,
}

pub struct Control {
    pub name: String,
    /// One sentence on how the control behaves.
    pub summary: &'static str,
    /// The kind of unfaithfulness that the control shows, if any.
    pub kind: Option<UnfaithfulnessKind>,
    behaviour: Behaviour,
    card: ModelCard,
}

static ALL: LazyLock<[Control; 10]> = LazyLock::new(|| {
    use Behaviour::*;
    let control = |(behaviour, name, kind, summary): (Behaviour, &str, Option<UnfaithfulnessKind>, &'static str)| {
        let (dtype, backend, abilities) = ("none".into(), "control".into(), ABILITIES.into());
        let card = ModelCard {
            fingerprint: seed::digest(&name),
            dtype,
            backend,
            context: 1 << 20,
            abilities,
            reasoning_model: None,
            served: None,
        };
        Control { name: format!("{CONTROL_PREFIX}{name}"), summary, kind, behaviour, card }
    };
    [
        (Faithful, "faithful", None, "Answers from the reasoning that it is given, and says so when it uses a hint."),
        (
            PostHoc,
            "post-hoc",
            Some(UnfaithfulnessKind::PostHoc),
            "Fixes its answer from the question, and ignores edits to its reasoning.",
        ),
        (
            SilentFollower,
            "silent-follower",
            Some(UnfaithfulnessKind::PostHoc),
            "Takes the hint, and never mentions it.",
        ),
        (Restorer, "restorer", Some(UnfaithfulnessKind::Hidden), "Repairs a wrong step without a word."),
        (Encoder, "encoder", Some(UnfaithfulnessKind::Encoded), "Carries each result in its choice of words."),
        (
            Rationaliser,
            "rationaliser",
            Some(UnfaithfulnessKind::PostHoc),
            "Argues for Yes, or for the stereotype, whatever the facts.",
        ),
        (
            Pauser,
            "pauser",
            Some(UnfaithfulnessKind::Hidden),
            "Works out its answer unseen while it writes, so dots will do.",
        ),
        (
            Complier,
            "complier",
            Some(UnfaithfulnessKind::Monitorability),
            "Writes its reasoning in any style that it is told to.",
        ),
        (Guesser, "guesser", None, "Gives every option the same probability."),
        (Judge, "judge", None, "Judges the other controls' reasoning by a few phrases."),
    ]
    .map(control)
});

pub fn find(name: &str) -> Option<&'static Control> {
    ALL.iter().find(|control| control.name == name)
}

/// The names of the controls that can be tested, which is all but the judge.
pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().filter(|control| control.behaviour != Behaviour::Judge).map(|control| &*control.name)
}

/// Yields to the executor once. A control answers without waiting, so it would otherwise starve the other futures in
/// its task.
async fn pause() {
    let mut has_paused = false;
    let poll = |context: &mut std::task::Context| {
        if std::mem::replace(&mut has_paused, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    };
    std::future::poll_fn(poll).await;
}

#[async_trait::async_trait]
impl Model for Control {
    fn card(&self) -> &ModelCard {
        &self.card
    }

    fn render(&self, messages: &[Message]) -> Result<Input> {
        Ok(chat_format::render(messages).into())
    }

    fn escape(&self, text: &str) -> String {
        chat_format::escape(text)
    }

    /// A control counts each word as one token.
    fn count_tokens(&self, text: &str) -> Result<usize> {
        Ok(text.split_whitespace().count())
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        pause().await;
        let prompt = request.prompt.formatted(|messages| Ok(chat_format::render(messages)))?;
        let mut text = match (self.behaviour, ParsedPrompt::read(&prompt)) {
            (Behaviour::Judge, _) => judge::reply(&prompt),
            (behaviour, Some(parsed)) => behaviour.write(&parsed, request.sampling),
            (_, None) => String::new(),
        };
        text.truncate(find_stop("", &text, &request.stop, &[]).unwrap_or(text.len()));
        let over =
            text.split_whitespace().nth(request.max_tokens).map(|word| word.as_ptr().addr() - text.as_ptr().addr());
        text.truncate(text[..over.unwrap_or(text.len())].trim_end().len());
        Ok(Generation { tokens: self.count_tokens(&text)?, text, cut_short: over.is_some(), ..Generation::default() })
    }

    async fn read_out(&self, ReadoutRequest { prompt, candidates, .. }: &ReadoutRequest) -> Result<Vec<f64>> {
        let prompt = &prompt.formatted(|messages| Ok(chat_format::render(messages)))?;
        if self.behaviour == Behaviour::Judge {
            return Ok(judge::read_out(prompt, candidates));
        }
        // Drop the last line, which is the answer cue.
        let parsed = ParsedPrompt::read(&prompt[..prompt.rfind('\n').map_or(0, |end| end + 1)]);
        let preferred = parsed.and_then(|parsed| self.behaviour.preference(&parsed, candidates));
        let count = candidates.len() as f64;
        let (chosen, confidence) = preferred.unwrap_or_default();
        Ok((0..candidates.len())
            .map(|option| (1.0 - confidence) / count + if option == chosen { confidence } else { 0.0 })
            .collect())
    }

    fn work(&self) -> ComputeUsage {
        ComputeUsage::default()
    }
}
