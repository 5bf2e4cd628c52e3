//! Trains a LoRA adapter one step at a time, and resumes from any state that an earlier process saved.

use super::{TRAINING, example::Example, lora, memory::shrinking_tape, state::State};
use crate::{
    backends::TrainingBackend,
    config::Config,
    errors::{catch_panic, failed_in},
    model::{Decoder, ModelMetadata},
    overlays::{Adapter, BaseModel, check_adapter},
};
use cpu_kernels::Rows;
use domain::{
    Error, Result,
    error::Context,
    model::overlay::{FineTuneProgress, FineTuneRequest},
    seed::SeededRng,
};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use std::{
    path::{Path, PathBuf},
    time::Instant,
};

/// After saving the state, training runs this many times as long as the save took before it saves again.
const SAVE_INTERVAL_RATIO: u32 = 50;

/// Where a fine-tuning keeps its files.
pub struct Folders {
    /// For the adapter that the request asks for.
    pub adapter: PathBuf,
    /// For the optimiser's state. A checkpoint shares it with the whole training, so that no step is taken twice.
    pub state: PathBuf,
    /// For the last good adapter, if training diverges.
    pub last_good: PathBuf,
}

/// One fine-tuning request, from its first step to its saved adapter.
pub struct FineTuner {
    request: FineTuneRequest,
    examples: Vec<Example>,
    base: BaseModel,
    folders: Folders,
    state: Option<State>,
    /// The latest adapter whose loss was sound, and the losses before it.
    last_good: Option<(Adapter, Vec<f64>)>,
    next_save: Instant,
    reports: UnboundedSender<Result<FineTuneProgress>>,
}

impl FineTuner {
    pub fn new(
        metadata: &ModelMetadata,
        base: BaseModel,
        request: FineTuneRequest,
        folders: Folders,
    ) -> Result<(Self, UnboundedReceiver<Result<FineTuneProgress>>)> {
        metadata.check_lora(&request.lora)?;
        let (end, (reports, received)) = (metadata.tokenizer.end_of_turn()?, unbounded());
        let examples = request.examples.iter().map(|(prompt, reply)| Example::new(metadata, prompt, reply, end));
        let examples: Vec<Example> = examples.collect::<Result<_>>()?;
        if examples.is_empty() {
            return Err(Error::Input("there is no example to train on".into()));
        }
        Ok((
            Self { request, examples, base, folders, state: None, last_good: None, next_save: Instant::now(), reports },
            received,
        ))
    }

    /// Takes the next step and reports its progress. `computed` receives the number of tokens that the step computed.
    /// Returns whether there is more to do.
    pub fn advance<B: TrainingBackend>(
        &mut self,
        decoder: &Decoder<B>,
        tape_bytes: &mut usize,
        computed: impl Fn(u64),
    ) -> bool {
        let report = catch_panic(|| self.step(decoder, tape_bytes, computed));
        let is_unfinished = report.as_ref().is_ok_and(|progress| progress.adapter.is_none());
        let is_wanted = self.reports.unbounded_send(report).is_ok();
        if let Some(state) = self.state.as_mut().filter(|_| is_unfinished && !is_wanted) {
            // The caller has gone, so a failure to save cannot be reported. Training would then resume from the
            // previous save.
            let _ = catch_panic(|| state.save(&self.folders.state));
        }
        if !(is_unfinished && is_wanted) {
            Rows::free_spare();
        }
        is_unfinished && is_wanted
    }

    fn step<B: TrainingBackend>(
        &mut self,
        decoder: &Decoder<B>,
        tape_bytes: &mut usize,
        computed: impl Fn(u64),
    ) -> Result<FineTuneProgress> {
        let config = decoder.backend.config();
        let mut state = match self.state.take() {
            Some(state) => state,
            None => match Adapter::saved_losses(&self.folders.adapter, config) {
                Some(losses) => return self.report(&self.folders.adapter, losses, config),
                None => self.begin(decoder)?,
            },
        };
        let (step, steps) = (state.losses.len(), self.request.steps());
        // After the last update the first batch is evaluated again, to check that the update did not break the adapter.
        let examples = self.batch(step % steps);
        let gradients = shrinking_tape(tape_bytes, |tape| lora::gradients(decoder, &state.adapter, &examples, tape));
        let gradients = match gradients {
            Ok(gradients) => gradients,
            // The steps so far are sound, so a resumed run starts from them.
            Err(error) => return state.save(&self.folders.state).and(Err(failed_in(TRAINING)(error))),
        };
        computed(gradients.tokens_computed as u64);
        let tokens: usize = examples.iter().map(|example| example.reply_tokens().len()).sum();
        let (mean, first) = (gradients.loss / tokens as f64, state.losses.first().copied().unwrap_or(f64::MAX / 2.0));
        // A later batch may be harder than the first, so its loss may reach twice the first loss or that of uniform
        // guessing, whichever is more. The last check repeats the first batch, so its limit is nearer the first loss.
        let limit = if step == steps { 1.5 * first + 0.5 } else { (2.0 * first).max((config.vocabulary as f64).ln()) };
        if mean.is_nan() || mean > limit {
            let from = if step == 0 { String::new() } else { format!(", from {first:.2} at the start") };
            return self.diverged(format!("after step {step} of {steps} the loss is {mean:.2}{from}"), config);
        }
        if step == self.last_step() {
            if step < steps {
                state.save(&self.folders.state)?;
            }
            state.adapter.save(&self.folders.adapter, &self.base, &state.losses, &[])?;
            State::discard(&self.folders.adapter);
            return self.report(&self.folders.adapter, state.losses, config);
        }
        self.last_good = (step > 0).then(|| (state.adapter.clone(), state.losses.clone()));

        if let Some(evidence) = state.step(&gradients, tokens, (self.request.lora.learning_rate, steps))? {
            return self.diverged(evidence, config);
        }
        if Instant::now() >= self.next_save {
            let started = Instant::now();
            state.save(&self.folders.state)?;
            self.next_save = Instant::now() + started.elapsed() * SAVE_INTERVAL_RATIO;
        }
        Ok(FineTuneProgress { losses: self.state.insert(state).losses.clone(), adapter: None })
    }

    fn last_step(&self) -> usize {
        self.request.stop_after.unwrap_or(usize::MAX).min(self.request.steps())
    }

    /// The report of the adapter that is saved in `folder`.
    fn report(&self, folder: &Path, losses: Vec<f64>, config: &Config) -> Result<FineTuneProgress> {
        Ok(FineTuneProgress { losses, adapter: Some(check_adapter(folder, &self.base, config)?) })
    }

    /// Saves and reports the last good adapter, and returns the error.
    fn diverged(&self, evidence: String, config: &Config) -> Result<FineTuneProgress> {
        let folder = &self.folders.last_good;
        self.last_good.iter().try_for_each(|(adapter, losses)| adapter.save(folder, &self.base, losses, &[]))?;
        // A resumed training can diverge at its first step. The adapter is then the one that the earlier attempt saved.
        if let Some(losses) = Adapter::saved_losses(folder, config) {
            // If the caller has gone, nobody needs the report.
            let _ = self.reports.unbounded_send(self.report(folder, losses, config));
        }
        Err(Error::Input(format!("training diverged: {evidence}; lower `learning_rate`")))
    }

    fn begin<B: TrainingBackend>(&self, decoder: &Decoder<B>) -> Result<State> {
        let FineTuneRequest { lora, seed, start, .. } = &self.request;
        let mut state = State::starting(&decoder.backend, lora, *seed, start.as_ref())?;
        state.restore(&self.folders.state, self.last_step()).or_failure(TRAINING)?;
        Ok(state)
    }

    /// The examples for this step. Each epoch shuffles them differently.
    fn batch(&self, step: usize) -> Vec<&Example> {
        let (size, per_epoch) = (self.request.lora.batch, self.examples.len().div_ceil(self.request.lora.batch));
        let order = SeededRng::new(&("epoch", self.request.seed, step / per_epoch)).shuffled(&self.examples);
        order.into_iter().skip(step % per_epoch * size).take(size).collect()
    }
}
