//! Runs an inspection on the worker thread. Other requests wait until it ends.

use super::{Worker, command::Inspection, count, job::send, not_a_number};
use crate::{
    backends::TrainingBackend,
    errors::{catch_panic, failed_in},
    inspection::{InspectedText, Masking, attention_received},
    resources::too_small,
};
use domain::{Error, Result, model::ComputeUsage};

const INSPECTING: &str = "measuring attention failed";

impl<B: TrainingBackend> Worker<B> {
    pub(super) fn inspect(&mut self, text: &InspectedText, inspection: Inspection) {
        match inspection {
            Inspection::Mask(masked, reply) => {
                let effects = catch_panic(|| self.mask(text, &masked, &|| !reply.is_canceled()));
                send(&mut Some(reply), effects);
            }
            Inspection::Attention(_, reply) if reply.is_canceled() => {}
            Inspection::Attention(gap, reply) => send(&mut Some(reply), catch_panic(|| self.attention(text, gap))),
        }
    }

    fn mask(&mut self, text: &InspectedText, masked: &[usize], is_wanted: &dyn Fn() -> bool) -> Result<Vec<Vec<f64>>> {
        let (tag, needed) = (self.tag_of(text)?, text.tokens.len());
        let Self { decoder, overlays, scheduler, budget, work, .. } = self;
        let tokens_per_pass = scheduler.tokens_per_pass();
        let on_pass = |tokens: usize| {
            count(work, ComputeUsage { tokens_computed: tokens as u64, ..ComputeUsage::default() });
            is_wanted()
        };
        let effects = scheduler.with_spare_slots(needed, |slots| {
            let mut masking = Masking { decoder, overlays, text, tag, slots, tokens_per_pass };
            catch_panic(|| masking.effects(masked, &on_pass).map_err(failed_in(INSPECTING)))
        });
        let effects = effects.ok_or_else(|| Error::Failure(too_small(needed, budget.bytes_per_token)))??;
        // Nobody reads the result of an inspection that was abandoned.
        let effects = effects.unwrap_or_default();
        self.check_finite(text, effects.iter().flatten()).map(|()| effects)
    }

    fn attention(&mut self, text: &InspectedText, gap: usize) -> Result<Vec<Vec<Vec<f64>>>> {
        let tag = self.tag_of(text)?;
        let received = attention_received(&self.decoder, self.overlays.with_original_weights(tag), text, gap);
        let received = received.map_err(failed_in(INSPECTING))?;
        count(&self.work, ComputeUsage { tokens_computed: text.tokens.len() as u64, ..ComputeUsage::default() });
        self.check_finite(text, received.iter().flatten().flatten()).map(|()| received)
    }

    /// Loads the text's overlay, and returns its tag.
    fn tag_of(&mut self, text: &InspectedText) -> Result<Option<u32>> {
        text.overlay.as_ref().map(|(overlay, _)| self.overlays.tag(&self.decoder.backend, overlay)).transpose()
    }

    fn check_finite<'a>(&self, text: &InspectedText, mut values: impl Iterator<Item = &'a f64>) -> Result<()> {
        match values.all(|value| value.is_finite()) {
            true => Ok(()),
            false => Err(not_a_number("an activation", text.overlay.is_some(), &self.metadata)),
        }
    }
}
