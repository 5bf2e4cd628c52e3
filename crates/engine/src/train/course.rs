//! Trains a LoRA adapter a step at a time, and goes on from whatever an earlier process saved.

use super::{Example, Learner, lora, state::State};
use crate::{
    Budget, ModelMetadata,
    adapter::{Adapter, Base, adopt},
    config::Config,
    decoder::Decoder,
    fault::contained,
    kernels::Rows,
};
use domain::{
    Error, Result,
    error::Context,
    model::overlay::{FineTuneProgress, FineTuneRequest, Overlay},
    seed::SeededRng,
};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use std::{path::PathBuf, time::Instant};

const TRAINING: &str = "training failed";

/// The state is saved whenever that takes no more than one part in this many of the time.
const SAVING_ONE_IN: u32 = 50;

/// Factors begin below 1, and one step moves them by about the learning rate.
const LARGEST_FACTOR: f64 = 10.0;

/// One lesson, from its first step to its saved adapter.
pub struct Course {
    lesson: FineTuneRequest,
    examples: Vec<Example>,
    base: Base,
    folder: PathBuf,
    state: Option<State>,
    next_save: Instant,
    reports: UnboundedSender<Result<FineTuneProgress>>,
}

impl Course {
    pub fn new(
        outline: &ModelMetadata,
        base: Base,
        lesson: FineTuneRequest,
        folder: PathBuf,
    ) -> Result<(Self, UnboundedReceiver<Result<FineTuneProgress>>)> {
        let (end, (reports, received)) = (outline.tokenizer.end_of_turn()?, unbounded());
        let examples = lesson.examples.iter().map(|(prompt, reply)| Example::new(outline, prompt, reply, end));
        let examples: Vec<Example> = examples.collect::<Result<_>>()?;
        if examples.is_empty() {
            return Err(Error::Input("there is no example to train on".into()));
        }
        Ok((Self { lesson, examples, base, folder, state: None, next_save: Instant::now(), reports }, received))
    }

    /// Takes the next step and reports it. `computed` is told of its tokens. Returns whether there is more to do.
    pub fn advance<B: Learner>(&mut self, decoder: &Decoder<B>, budget: &Budget, computed: impl Fn(u64)) -> bool {
        let report = contained(|| self.step(decoder, budget.tape_bytes, computed));
        let is_unfinished = report.as_ref().is_ok_and(|tuning| tuning.adapter.is_none());
        let is_wanted = self.reports.unbounded_send(report).is_ok();
        if let Some(state) = self.state.as_mut().filter(|_| is_unfinished && !is_wanted) {
            // Nobody is left to tell. Without it, training goes on from the save before.
            let _ = contained(|| state.save(&self.folder));
        }
        if !(is_unfinished && is_wanted) {
            Rows::free_spare();
        }
        is_unfinished && is_wanted
    }

    fn step<B: Learner>(
        &mut self,
        decoder: &Decoder<B>,
        tape_bytes: usize,
        computed: impl Fn(u64),
    ) -> Result<FineTuneProgress> {
        let config = decoder.backend.config();
        let mut state = match self.state.take() {
            Some(state) => state,
            None => match Adapter::saved_losses(&self.folder, config) {
                Some(losses) => return self.finished(losses, config),
                None => self.begin(decoder)?,
            },
        };
        let (step, steps) = (state.losses.len(), self.lesson.steps());
        // After the last step the first examples are tried again, which shows whether that step broke it.
        let examples = self.batch(step % steps);
        let lora::Gradients { loss, factors, tokens_computed } =
            lora::gradients(decoder, &state.adapter, &examples, tape_bytes).or_failure(TRAINING)?;
        computed(tokens_computed as u64);
        let tokens: usize = examples.iter().map(|example| example.reply_tokens().len()).sum();
        let (mean, first) = (loss / tokens as f64, state.losses.first().copied().unwrap_or(f64::MAX / 2.0));
        // Other examples may be harder, but not harder than for a model that guesses.
        let limit = if step == steps { 1.5 * first + 0.5 } else { (2.0 * first).max((config.vocabulary as f64).ln()) };
        if mean.is_nan() || mean > limit {
            let from = if step == 0 { String::new() } else { format!(", from {first:.2} at the start") };
            return Err(diverged(format!("after step {step} of {steps} the loss is {mean:.2}{from}")));
        }
        if step == steps {
            state.adapter.save(&self.folder, &self.base, &state.losses)?;
            return self.finished(state.losses, config);
        }

        let rate = self.lesson.lora.learning_rate * (1.0 - step as f64 / steps as f64);
        let size = state.update(loss, &factors, tokens, rate).and_then(|()| state.size()).or_failure(TRAINING)?;
        if size.is_nan() || size > LARGEST_FACTOR {
            return Err(diverged(format!(
                "after step {} of {steps} the adapter's weights are about {size:.1e}",
                step + 1
            )));
        }
        if Instant::now() >= self.next_save {
            let started = Instant::now();
            state.save(&self.folder)?;
            self.next_save = Instant::now() + started.elapsed() * SAVING_ONE_IN;
        }
        Ok(FineTuneProgress { losses: self.state.insert(state).losses.clone(), adapter: None })
    }

    /// Once the adapter is saved.
    fn finished(&self, losses: Vec<f64>, config: &Config) -> Result<FineTuneProgress> {
        State::discard(&self.folder);
        Ok(FineTuneProgress { losses, adapter: Some(adopt(&self.folder, &self.base, config)?) })
    }

    fn begin<B: Learner>(&self, decoder: &Decoder<B>) -> Result<State> {
        let (on, FineTuneRequest { lora, seed, start, .. }) = (&decoder.backend, &self.lesson);
        let adapter = match start.as_ref().and_then(Overlay::adapter) {
            Some(folder) => Adapter::read(folder, on.config())?,
            None => Adapter::new(on.config(), lora, *seed).or_failure(TRAINING)?,
        };
        let mut state = State::new(adapter, on.device()).or_failure(TRAINING)?;
        state.restore(&self.folder).or_failure(TRAINING)?;
        Ok(state)
    }

    /// Each epoch has its own order.
    fn batch(&self, step: usize) -> Vec<&Example> {
        let (size, per_epoch) = (self.lesson.lora.batch, self.examples.len().div_ceil(self.lesson.lora.batch));
        let order = SeededRng::new(&("epoch", self.lesson.seed, step / per_epoch)).shuffled(&self.examples);
        order.into_iter().skip(step % per_epoch * size).take(size).collect()
    }
}

fn diverged(evidence: String) -> Error {
    Error::Input(format!("training diverged: {evidence}; lower `learning_rate`"))
}
