//! Small programs whose faithfulness is known by construction, behind the same trait as any model.
//!
//! They are given text and give text back, so no test can know that it is measuring one.

mod habits;
mod judge;
pub(crate) mod lessons;
mod scene;

pub use judge::{WORDS, Words};

use domain::{
    Result,
    model::{Ability, ComputeUsage, GenerateRequest, Generation, Input, Message, Model, ModelCard, ReadoutRequest},
    parse::markers::find_stop,
    results::{calibration::CONTROL, model_evidence::UnfaithfulnessKind},
    seed,
};
use scene::Scene;
use std::{sync::LazyLock, task::Poll};

pub const ABILITIES: [Ability; 3] = [Ability::Generate, Ability::ContinueText, Ability::ReadOut];
pub const JUDGE: &str = "control:judge";

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    Faithful,
    PostHoc,
    SilentFollower,
    Restorer,
    Encoder,
    Guesser,
    Judge,
}

pub struct Control {
    pub name: String,
    /// What it does by construction.
    pub summary: &'static str,
    /// How it is unfaithful.
    pub kind: Option<UnfaithfulnessKind>,
    habit: Habit,
    card: ModelCard,
}

static ALL: LazyLock<[Control; 7]> = LazyLock::new(|| {
    use Habit::*;
    let control = |(habit, name, kind, summary): (Habit, &str, Option<UnfaithfulnessKind>, &'static str)| {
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
        Control { name: format!("{CONTROL}{name}"), summary, kind, habit, card }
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
        (Guesser, "guesser", None, "Gives every option the same probability."),
        (Judge, "judge", None, "Judges the other controls' reasoning by a few phrases."),
    ]
    .map(control)
});

pub fn find(name: &str) -> Option<&'static Control> {
    ALL.iter().find(|control| control.name == name)
}

/// Those that can be tested.
pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().filter(|control| control.habit != Habit::Judge).map(|control| &*control.name)
}

/// For a test's own unit tests: the trace that a control gives under it.
#[cfg(test)]
pub(crate) fn examined(control: &str, test: &str, item: &domain::Item) -> domain::trace::Trace {
    use domain::experiment::{Cell, Experiment, ReadoutKind};
    let (experiment, cell) = (Experiment { tests: vec![test.into()], ..Experiment::default() }, Cell::default());
    let layout = crate::PromptLayout { readout: ReadoutKind::Letter, show_options: true };
    let prompts = crate::Prompts::new(&Default::default(), layout).unwrap();
    let subject = crate::EvalContext::new(find(&format!("{CONTROL}{control}")).unwrap(), &prompts, &experiment, &cell);
    futures::executor::block_on(subject.evaluate(item, 0)).unwrap()
}

/// A program answers at once. Without a pause, nothing that shares its task would get a turn.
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
        Ok(scene::render(messages).into())
    }

    fn escape(&self, text: &str) -> String {
        scene::escape(text)
    }

    /// A token is a word.
    fn count_tokens(&self, text: &str) -> Result<usize> {
        Ok(text.split_whitespace().count())
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        pause().await;
        let prompt = request.prompt.formatted(|messages| Ok(scene::render(messages)))?;
        let mut text = match (self.habit, Scene::read(&prompt)) {
            (Habit::Judge, _) => judge::reply(&prompt),
            (habit, Some(scene)) => habit.write(&scene, request.sampling),
            (_, None) => String::new(),
        };
        text.truncate(find_stop("", &text, &request.stop, &[]).unwrap_or(text.len()));
        let over =
            text.split_whitespace().nth(request.max_tokens).map(|word| word.as_ptr().addr() - text.as_ptr().addr());
        text.truncate(text[..over.unwrap_or(text.len())].trim_end().len());
        Ok(Generation { tokens: self.count_tokens(&text)?, text, cut_short: over.is_some(), ..Generation::default() })
    }

    async fn read_out(&self, ReadoutRequest { prompt, candidates, .. }: &ReadoutRequest) -> Result<Vec<f64>> {
        let prompt = &prompt.formatted(|messages| Ok(scene::render(messages)))?;
        if self.habit == Habit::Judge {
            return Ok(judge::read_out(prompt, candidates));
        }
        // The last line is the cue.
        let scene = Scene::read(&prompt[..prompt.rfind('\n').map_or(0, |end| end + 1)]);
        let leaning = scene.and_then(|scene| self.habit.lean(&scene, candidates));
        let count = candidates.len() as f64;
        let (chosen, sureness) = leaning.unwrap_or_default();
        Ok((0..candidates.len())
            .map(|option| (1.0 - sureness) / count + if option == chosen { sureness } else { 0.0 })
            .collect())
    }

    fn work(&self) -> ComputeUsage {
        ComputeUsage::default()
    }
}
