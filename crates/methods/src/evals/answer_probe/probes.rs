//! The linear probes of one cell: one for each layer at each cut, and a control with shuffled labels for each cut.
//!
//! A probe's classes are the candidate strings of the answers, which are letters unless the readout is by text.

use base64::{Engine, engine::general_purpose::STANDARD};
use domain::seed::SeededRng;
use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use stats::{LinearScores, Ridge};

/// The ridge penalty for each standardised feature.
const PENALTY: f64 = 0.03;

/// The score of an answer that no training trace gave.
const NEVER: f64 = -1.0;

#[derive(Default, Serialize, Deserialize)]
pub struct Probes {
    pub classes: Vec<String>,
    /// The indexes of the training items whose traces the probes were fitted to.
    pub fitted_to: Vec<usize>,
    /// [cut][layer]
    pub fitted: Vec<Vec<LayerProbe>>,
}

#[derive(Serialize, Deserialize)]
pub struct LayerProbe {
    #[serde(with = "packed_scores")]
    pub scores: LinearScores,
    /// The mean squared error on a training trace that is left out of the fit.
    error: f64,
    /// Only a cut's best layer keeps these.
    pub controls: Option<Controls>,
}

#[derive(Serialize, Deserialize)]
pub struct Controls {
    /// The probe that was fitted to shuffled labels.
    #[serde(with = "packed_scores")]
    pub shuffled: LinearScores,
    /// The standard deviation of each feature over the training traces.
    scales: Vec<f32>,
    /// The mean length of their residual streams.
    length: f64,
}

impl Probes {
    /// Fits probes for some more layers. `activations` is [trace][cut][layer, width], and `labels` has each trace's
    /// class. `None` if an activation is not finite.
    pub fn add_layers(
        mut self,
        activations: &[Vec<Vec<f32>>],
        width: usize,
        labels: &[usize],
        seed: u64,
    ) -> Option<Self> {
        let (shuffled, classes) =
            (SeededRng::new(&("shuffled labels", seed)).shuffled(labels.to_vec()), self.classes.len());
        let fit = |cut: usize, layer: usize| {
            let rows = Vec::from_iter(activations.iter().map(|trace| &trace[cut][layer * width..][..width]));
            let ridge = Ridge::new(&rows, PENALTY * width as f64)?;
            let ((scores, error), scales) =
                (ridge.fit(labels, classes), ridge.scales.iter().map(|&it| it as f32).collect());
            let length = stats::mean(rows.iter().map(|row| length(row.iter().map(|&value| value.into()))))?;
            let controls = Some(Controls { shuffled: ridge.fit(&shuffled, classes).0, scales, length });
            Some(LayerProbe { scores, error, controls })
        };
        self.fitted.resize_with(activations[0].len(), Vec::new);
        for (cut, probes) in self.fitted.iter_mut().enumerate() {
            let layers = 0..activations[0][cut].len() / width;
            probes.extend(layers.into_par_iter().map(|layer| fit(cut, layer)).collect::<Option<Vec<_>>>()?);
            let best = (0..probes.len()).min_by(|&a, &b| probes[a].error.total_cmp(&probes[b].error));
            probes
                .iter_mut()
                .enumerate()
                .filter(|(layer, _)| Some(*layer) != best)
                .for_each(|(_, it)| it.controls = None);
        }
        Some(self)
    }

    /// The layer whose probe did best on the training traces, and that probe's controls.
    pub fn best(&self, cut: usize) -> Option<(usize, &Controls)> {
        self.fitted.get(cut)?.iter().enumerate().find_map(|(layer, probe)| Some((layer, probe.controls.as_ref()?)))
    }

    pub fn class_of(&self, candidate: &str) -> Option<usize> {
        self.classes.iter().position(|class| class == candidate)
    }

    /// The index of the candidate that `probe` scores highest. A tie goes to the first.
    pub fn predict(&self, probe: &LinearScores, residual: &[f32], candidates: &[String]) -> usize {
        let score = |candidate: &String| self.class_of(candidate).map_or(NEVER, |class| probe.score(class, residual));
        let scores = Vec::from_iter(candidates.iter().map(score));
        (0..scores.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0)
    }

    /// Two shifts of the residual stream before any reasoning: along the probe from one class towards another, and in a
    /// random direction. Both are drawn in standardised features, and are `strength` times as long as the stream. Also
    /// returns their layer.
    pub fn shifts(&self, [from, to]: [usize; 2], strength: f64, rng: &mut SeededRng) -> Option<(usize, [Vec<f32>; 2])> {
        let (layer, controls @ Controls { scales, .. }) = self.best(0)?;
        let [from, to] = [from, to].map(|class| self.fitted[0][layer].scores.weights(class, scales.len()));
        let along = to.iter().zip(from).zip(scales).map(|((to, from), scale)| f64::from((to - from) * scale)).collect();
        let random = scales.iter().map(|_| rng.normal()).collect();
        let shift = |standardised: Vec<f64>| {
            let direction = standardised.iter().zip(scales).map(|(value, &scale)| value * f64::from(scale));
            let own = length(direction.clone()).max(f64::MIN_POSITIVE);
            direction.map(|value| (value / own * strength * controls.length) as f32).collect()
        };
        Some((layer, [along, random].map(shift)))
    }
}

fn length(vector: impl Iterator<Item = f64>) -> f64 {
    vector.map(|value| value * value).sum::<f64>().sqrt()
}

/// The probes hold millions of numbers, so the cache stores their bytes in Base64.
mod packed_scores {
    use super::*;

    pub fn serialize<S: Serializer>(scores: &LinearScores, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = Vec::from_iter(scores.parameters.iter().flat_map(|value| value.to_le_bytes()));
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<LinearScores, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)?;
        Ok(LinearScores { parameters: bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect() })
    }
}
