//! Keeps adapters, steering vectors and unlearned matrices on the device. Each gets a tag, a number by which the prefix
//! cache tells apart tokens that were computed under different overlays.

use super::{
    adapter::Adapter,
    pass::{LoadedOverlay, PassOverlays, TrainingOverlays},
    peft::adapter_digest,
};
use crate::{backends::Backend, files, scheduler::Batch};
use candle_core::{Device, Tensor};
use domain::{
    Error, Result,
    error::Context,
    model::overlay::{HeadShift, Overlay, OverlayKind},
};
use std::collections::{BTreeMap, HashMap};

/// This many of the most recently used adapters stay on the device when no sequence uses them.
const MAX_IDLE_ADAPTERS: usize = 3;

/// The overlays that are on the device. Tag 0 stands for the base model.
pub struct Overlays<B: Backend> {
    /// Each overlay's tag, by its digest. A tag is kept after its overlay is unloaded, so the tokens cached under it
    /// stay valid.
    tags: HashMap<String, u32>,
    last_tag: u32,
    /// The loaded overlays with their tags, most recently used last.
    loaded: Vec<(u32, LoadedOverlay<B>)>,
    /// Each layer's changed `down_proj`, during an unlearning.
    downs: Vec<B::Matrix>,
    /// Maps an overlay's tag, or 0, to the tag for that overlay combined with the unlearned matrices. Each update of
    /// the matrices clears this map, so that tokens cached under the old matrices are not reused.
    unlearned: BTreeMap<u32, u32>,
}

impl<B: Backend> Overlays<B> {
    pub fn new() -> Self {
        Self { tags: HashMap::new(), last_tag: 0, loaded: Vec::new(), downs: Vec::new(), unlearned: BTreeMap::new() }
    }

    fn new_tag(&mut self) -> u32 {
        self.last_tag += 1;
        self.last_tag
    }

    /// Returns the overlay's tag, and loads the overlay if it is not on the device.
    pub fn tag(&mut self, backend: &B, overlay: &Overlay) -> Result<u32> {
        let tag = self.tags.get(&overlay.digest).copied().unwrap_or_else(|| self.new_tag());
        self.tags.insert(overlay.digest.clone(), tag);
        let over = match &*overlay.change {
            OverlayKind::ResidualShift { over: Some(over), .. } => Some(self.tag(backend, over)?),
            _ => None,
        };
        let loaded = match (self.loaded.iter().position(|(other, _)| *other == tag), &*overlay.change) {
            (Some(index), _) => self.loaded.remove(index).1,
            (None, OverlayKind::Steering(shifts)) => LoadedOverlay::Steering(steering(backend, shifts)?),
            (None, &OverlayKind::ResidualShift { layer, ref shift, .. }) => {
                if layer >= backend.config().layers.len() || shift.len() != backend.config().hidden {
                    return Err(Error::Input(format!("the model has no layer {layer} of width {}", shift.len())));
                }
                LoadedOverlay::ResidualShift { layer, shift: upload_row(backend, shift)?, over }
            }
            (None, OverlayKind::Adapter(folder)) => {
                let adapter = Adapter::read(folder, backend.config())?;
                if adapter_digest(folder)? != overlay.digest {
                    return Err(files::changed(folder));
                }
                LoadedOverlay::Adapter(adapter.to_backend(backend).or_failure("cannot load the adapter")?)
            }
        };
        self.loaded.push((tag, loaded));
        Ok(tag)
    }

    /// The tag of the tokens before the start of the overlay that has `tag`. An adapter under a residual shift applies
    /// to them, although the shift does not.
    pub fn tag_before(&self, tag: u32) -> Option<u32> {
        self.under(tag).filter(|&over| matches!(self.find(over), Some(LoadedOverlay::Adapter(_))))
    }

    /// If `tag` is a residual shift's, the tag of the overlay that applies with it.
    fn under(&self, tag: u32) -> Option<u32> {
        if let LoadedOverlay::ResidualShift { over, .. } = self.find(tag)? { *over } else { None }
    }

    /// Replaces the unlearned matrices. No sequence may still be using the previous ones.
    pub fn replace_downs(&mut self, downs: Vec<B::Matrix>) {
        (self.downs, self.unlearned) = (downs, BTreeMap::new());
    }

    /// The tag for the unlearned matrices combined with the overlay that has `tag`.
    pub fn unlearned(&mut self, tag: u32) -> u32 {
        let both = self.unlearned.get(&tag).copied().unwrap_or_else(|| self.new_tag());
        self.unlearned.insert(tag, both);
        both
    }

    /// Unloads the residual shifts and adapters that are not in use, except for the `MAX_IDLE_ADAPTERS` most recently
    /// used adapters.
    pub fn unload_idle(&mut self, is_in_use: impl Fn(u32) -> bool) {
        let is_in_use = |tag| is_in_use(tag) || self.unlearned.contains_key(&tag);
        let adapters =
            self.loaded.iter().filter(|(_, loaded)| matches!(loaded, LoadedOverlay::Adapter(_))).map(|(tag, _)| *tag);
        let idle: Vec<u32> = adapters.rev().filter(|&tag| !is_in_use(tag)).skip(MAX_IDLE_ADAPTERS).collect();
        self.loaded.retain(|(tag, loaded)| match loaded {
            LoadedOverlay::ResidualShift { .. } => is_in_use(*tag),
            _ => !idle.contains(tag),
        });
    }

    /// Takes the tags out of `batch`, and resolves them to the overlays for its pass.
    pub fn for_pass(&self, batch: &mut Batch) -> PassOverlays<'_, B> {
        let (tokens, downs) = (batch.tokens.len(), &self.downs);
        let captured = std::mem::take(&mut batch.captured).into_iter().map(|capture| (capture, Vec::new())).collect();
        let mut pass = PassOverlays { overlays: Vec::new(), tokens, downs, unlearned: Vec::new(), captured };
        for (mut tag, tokens) in std::mem::take(&mut batch.tagged) {
            if let Some((&other, _)) = self.unlearned.iter().find(|(_, both)| **both == tag) {
                pass.unlearned.extend(&tokens);
                tag = other;
            }
            let applied = [Some(tag), self.under(tag)].into_iter().filter_map(|tag| self.find(tag?));
            pass.overlays.extend(applied.map(|loaded| (loaded, tokens.clone())));
        }
        pass.unlearned.sort_unstable();
        pass
    }

    fn find(&self, tag: u32) -> Option<&LoadedOverlay<B>> {
        self.loaded.iter().find(|(other, _)| *other == tag).map(|(_, loaded)| loaded)
    }

    /// The unlearned matrices and the overlay that has `tag`, for a training pass.
    pub fn for_training(&self, tag: Option<u32>) -> TrainingOverlays<'_, B> {
        TrainingOverlays { downs: Some(&self.downs), ..self.with_original_weights(tag) }
    }

    /// The adapter or the steering of heads that has `tag`, for a training pass with no unlearned matrices.
    pub fn with_original_weights(&self, tag: Option<u32>) -> TrainingOverlays<'_, B> {
        let overlays = TrainingOverlays { low_ranks: None, shifts: None, downs: None };
        match tag.and_then(|tag| self.find(tag)) {
            Some(LoadedOverlay::Adapter(low_ranks)) => TrainingOverlays { low_ranks: Some(low_ranks), ..overlays },
            Some(LoadedOverlay::Steering(shifts)) => TrainingOverlays { shifts: Some(shifts), ..overlays },
            Some(LoadedOverlay::ResidualShift { .. }) => unreachable!("only replies and readouts are made under one"),
            None => overlays,
        }
    }
}

/// Adds up the shifts into one row for each layer, and copies the rows to the device.
fn steering<B: Backend>(backend: &B, shifts: &[HeadShift]) -> Result<BTreeMap<usize, B::Rows>> {
    let (heads, layers) = (backend.config().heads, backend.config().layers.len());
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
    rows.into_iter().map(|(layer, row)| Ok((layer, upload_row(backend, &row)?))).collect()
}

fn upload_row<B: Backend>(backend: &B, row: &[f32]) -> Result<B::Rows> {
    let tensor = Tensor::from_slice(row, (1, row.len()), &Device::Cpu);
    tensor.and_then(|tensor| backend.rows(&tensor)).or_failure("cannot load the steering edit")
}
