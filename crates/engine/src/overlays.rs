//! Adapters, steering edits and unlearned matrices on the device, and their part in a pass whose rows are under
//! different ones.

use crate::{
    adapter::{Adapter, LowRanks, adapter_digest},
    backend::Backend,
    decoder::{Linear, Proj},
    files,
    scheduler::Batch,
    train::{Learner, Worn},
};
use candle_core::{Device, Tensor};
use domain::{
    Error, Result,
    error::Context,
    model::overlay::{HeadShift, Overlay, OverlayKind},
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
    /// Each layer's `down_proj`, while something is being unlearned.
    downs: Vec<B::Matrix>,
    /// The tag of those matrices under each other tag, or under 0. Every update has new ones.
    unlearnt: BTreeMap<u32, u32>,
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
    downs: &'a [B::Matrix],
    /// The tokens that are under those.
    unlearnt: Vec<u32>,
    /// The tag and the index of each token that is watched, and its heads' outputs so far.
    watched: Vec<(u32, u32, Vec<f32>)>,
}

impl<B: Backend> Overlays<B> {
    pub fn new() -> Self {
        Self { tags: HashMap::new(), last_tag: 0, loaded: Vec::new(), downs: Vec::new(), unlearnt: BTreeMap::new() }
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
            (None, OverlayKind::Steering(shifts)) => Loaded::Steering(steering(on, shifts)?),
            (None, OverlayKind::Adapter(folder)) => {
                let adapter = Adapter::read(folder, on.config())?;
                if adapter_digest(folder)? != overlay.digest {
                    return Err(files::changed(folder));
                }
                Loaded::Adapter(adapter.on(on).or_failure("cannot load the adapter")?)
            }
        };
        self.loaded.push((tag, loaded));
        Ok(tag)
    }

    /// No row may be under the matrices before these.
    pub fn replace_downs(&mut self, downs: Vec<B::Matrix>) {
        (self.downs, self.unlearnt) = (downs, BTreeMap::new());
    }

    /// The tag of the unlearned matrices together with whatever has this one.
    pub fn unlearnt(&mut self, tag: u32) -> u32 {
        let both = self.unlearnt.get(&tag).copied().unwrap_or_else(|| self.watching());
        self.unlearnt.insert(tag, both);
        both
    }

    pub fn forget_unless(&mut self, is_in_use: impl Fn(u32) -> bool) {
        let is_in_use = |tag| is_in_use(tag) || self.unlearnt.contains_key(&tag);
        let adapters =
            self.loaded.iter().filter(|(_, loaded)| matches!(loaded, Loaded::Adapter(_))).map(|(tag, _)| *tag);
        let idle: Vec<u32> = adapters.rev().filter(|&tag| !is_in_use(tag)).skip(IDLE_ADAPTERS).collect();
        self.loaded.retain(|(tag, _)| !idle.contains(tag));
    }

    pub fn over(&self, batch: &mut Batch) -> Laid<'_, B> {
        let (tokens, downs) = (batch.tokens.len(), &self.downs);
        let mut laid = Laid { overlays: Vec::new(), tokens, downs, unlearnt: Vec::new(), watched: Vec::new() };
        for (mut tag, tokens) in std::mem::take(&mut batch.tagged) {
            if let Some((&other, _)) = self.unlearnt.iter().find(|(_, both)| **both == tag) {
                laid.unlearnt.extend(&tokens);
                tag = other;
            }
            match self.find(tag) {
                Some(loaded) => laid.overlays.push((loaded, tokens)),
                None if tag == 0 => {}
                None => laid.watched.push((tag, tokens[0], Vec::new())),
            }
        }
        laid.unlearnt.sort_unstable();
        laid
    }

    fn find(&self, tag: u32) -> Option<&Loaded<B>> {
        self.loaded.iter().find(|(other, _)| *other == tag).map(|(_, loaded)| loaded)
    }
}

impl<B: Learner> Overlays<B> {
    /// The unlearned matrices, and whatever has this tag.
    pub fn worn(&self, tag: Option<u32>) -> Worn<'_, B> {
        let worn = Worn { low_ranks: None, shifts: None, downs: Some(&self.downs) };
        match tag.and_then(|tag| self.find(tag)) {
            Some(Loaded::Adapter(low_ranks)) => Worn { low_ranks: Some(low_ranks), ..worn },
            Some(Loaded::Steering(shifts)) => Worn { shifts: Some(shifts), ..worn },
            None => worn,
        }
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
    /// The product of `x` at that place, with the adapters' parts.
    pub fn project(
        &self,
        on: &B,
        place: (usize, Proj),
        linear: &Linear<B>,
        x: &B::Rows,
    ) -> candle_core::Result<B::Rows> {
        let mut y = match place {
            (layer, Proj::Down) if !self.unlearnt.is_empty() => self.down(on, linear, &self.downs[layer], x)?,
            _ => linear.apply(on, x)?,
        };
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

    /// Each token goes through the matrix that it is under.
    fn down(&self, on: &B, linear: &Linear<B>, replaced: &B::Matrix, x: &B::Rows) -> candle_core::Result<B::Rows> {
        let others = (0..self.tokens as u32).filter(|token| self.unlearnt.binary_search(token).is_err());
        let others: Vec<u32> = others.collect();
        if others.is_empty() {
            return linear.apply_with(on, x, replaced);
        }
        let zeros = on.zeros(self.tokens, on.config().hidden)?;
        [(&others, &linear.weight), (&self.unlearnt, replaced)].into_iter().try_fold(zeros, |y, (tokens, weight)| {
            on.add_at(y, tokens, &linear.apply_with(on, &on.select(x, tokens)?, weight)?)
        })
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
