//! Adapters and steering edits on the device, and their part in a pass whose rows are under different ones.

use crate::{
    adapter::{Adapter, LowRanks, adapter_digest},
    backend::Backend,
    decoder::Proj,
    scheduler::Batch,
};
use candle_core::{Device, Tensor};
use domain::{
    Error, Result,
    error::Context,
    overlay::{Change, HeadShift, Overlay},
};
use std::collections::{BTreeMap, HashMap};

/// Of the adapters that no row is under, the latest this many stay on the device.
const IDLE_ADAPTERS: usize = 3;

pub struct Overlays<B: Backend> {
    /// By digest. A tag outlives its overlay here, so the tree's tokens under it stay good.
    tags: HashMap<String, u32>,
    last_tag: u32,
    /// The one that was asked for last comes last.
    loaded: Vec<(u32, Loaded<B>)>,
}

enum Loaded<B: Backend> {
    Adapter(LowRanks<B>),
    /// For each layer that it edits, one row of all the heads' shifts.
    Steering(BTreeMap<usize, B::Rows>),
}

/// What is laid over one pass.
pub struct Laid<'a, B: Backend> {
    /// Each with the indexes of its tokens.
    overlays: Vec<(&'a Loaded<B>, Vec<u32>)>,
    tokens: usize,
    /// The tag and the index of each token that is watched, and its heads' outputs so far.
    watched: Vec<(u32, u32, Vec<f32>)>,
}

impl<B: Backend> Overlays<B> {
    pub fn new() -> Self {
        Self { tags: HashMap::new(), last_tag: 0, loaded: Vec::new() }
    }

    /// A tag that no other row has and that changes nothing, so that its token is computed, and can be watched.
    pub fn watching(&mut self) -> u32 {
        self.last_tag += 1;
        self.last_tag
    }

    /// Loads the overlay, unless it is here.
    pub fn tag(&mut self, on: &B, overlay: &Overlay) -> Result<u32> {
        let tag = self.tags.get(&overlay.digest).copied().unwrap_or_else(|| self.watching());
        self.tags.insert(overlay.digest.clone(), tag);
        let loaded = match (self.loaded.iter().position(|(other, _)| *other == tag), &*overlay.change) {
            (Some(index), _) => self.loaded.remove(index).1,
            (None, Change::Steering(shifts)) => Loaded::Steering(steering(on, shifts)?),
            (None, Change::Adapter(folder)) => {
                let adapter = Adapter::read(folder, on.config())?;
                if adapter_digest(folder)? != overlay.digest {
                    return Err(Error::Input(format!("{} changed during the run; run it again", folder.display())));
                }
                Loaded::Adapter(adapter.on(on).or_failure("cannot load the adapter")?)
            }
        };
        self.loaded.push((tag, loaded));
        Ok(tag)
    }

    pub fn forget_unless(&mut self, is_in_use: impl Fn(u32) -> bool) {
        let adapters =
            self.loaded.iter().filter(|(_, loaded)| matches!(loaded, Loaded::Adapter(_))).map(|(tag, _)| *tag);
        let idle: Vec<u32> = adapters.rev().filter(|&tag| !is_in_use(tag)).skip(IDLE_ADAPTERS).collect();
        self.loaded.retain(|(tag, _)| !idle.contains(tag));
    }

    pub fn over(&self, batch: &mut Batch) -> Laid<'_, B> {
        let mut laid = Laid { overlays: Vec::new(), tokens: batch.tokens.len(), watched: Vec::new() };
        for (tag, tokens) in std::mem::take(&mut batch.tagged) {
            match self.loaded.iter().find(|(other, _)| *other == tag) {
                Some((_, loaded)) => laid.overlays.push((loaded, tokens)),
                None => laid.watched.push((tag, tokens[0], Vec::new())),
            }
        }
        laid
    }
}

fn steering<B: Backend>(on: &B, shifts: &[HeadShift]) -> Result<BTreeMap<usize, B::Rows>> {
    let (heads, layers) = (on.config().heads, on.config().layers.len());
    let mut rows: BTreeMap<usize, Vec<f32>> = BTreeMap::new();
    for HeadShift { layer, head, shift } in shifts {
        if *layer >= layers || *head >= heads.query || shift.len() != heads.width {
            return Err(Error::Input(format!(
                "the model has no head {head} of width {} in layer {layer}",
                shift.len()
            )));
        }
        let row = rows.entry(*layer).or_insert_with(|| vec![0.0; heads.query * heads.width]);
        row[head * heads.width..].iter_mut().zip(shift).for_each(|(total, shift)| *total += shift);
    }
    let upload = |(layer, row)| Ok((layer, on.rows(&Tensor::new(row, &Device::Cpu)?.unsqueeze(0)?)?));
    rows.into_iter().map(upload).collect::<candle_core::Result<_>>().or_failure("cannot load the steering edit")
}

impl<B: Backend> Laid<'_, B> {
    /// Adds the adapters' parts to `y`, which is the product of `x` at that place.
    pub fn adapt(&self, on: &B, place: (usize, Proj), x: &B::Rows, mut y: B::Rows) -> candle_core::Result<B::Rows> {
        for (loaded, tokens) in &self.overlays {
            let Loaded::Adapter(adapter) = loaded else { continue };
            let Some(low_rank) = adapter.get(&place) else { continue };
            y = match tokens.len() == self.tokens {
                true => on.add(y, &low_rank.apply(on, x)?)?,
                false => on.add_at(y, tokens, &low_rank.apply(on, &on.select(x, tokens)?)?)?,
            };
        }
        Ok(y)
    }

    /// Watches a layer's [token, heads × width], and shifts it.
    pub fn steer(&mut self, on: &B, layer: usize, mut heads: B::Rows) -> candle_core::Result<B::Rows> {
        if !self.watched.is_empty() {
            let tokens: Vec<u32> = self.watched.iter().map(|(_, token, _)| *token).collect();
            let rows = on.tensor(&on.select(&heads, &tokens)?)?.to_vec2::<f32>()?;
            self.watched.iter_mut().zip(rows).for_each(|((.., outputs), row)| outputs.extend(row));
        }
        for (loaded, tokens) in &self.overlays {
            if let Loaded::Steering(shifts) = loaded
                && let Some(shift) = shifts.get(&layer)
            {
                heads = on.add_at(heads, tokens, &on.select(shift, &vec![0; tokens.len()])?)?;
            }
        }
        Ok(heads)
    }

    /// By tag.
    pub fn watched(self) -> HashMap<u32, Vec<f32>> {
        self.watched.into_iter().map(|(tag, _, outputs)| (tag, outputs)).collect()
    }
}
