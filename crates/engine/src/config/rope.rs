//! Rotary positions: each pair of a head's columns turns at its own frequency, which a scaling may lower.
//!
//! All is in f32 whatever the weights' type, and rounded at the same points as in transformers.

use super::{families::Family, settings::Settings};
use crate::scheduler::Batch;
use domain::Result;
use serde_json::{Map, Value, json};
use std::{f64::consts::TAU, ops::Range};

#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    /// One for each pair that turns. Pair i is the columns i and i + their number; later columns stay as they are.
    frequencies: Vec<f32>,
    /// LongRoPE: a row of more than this many tokens uses these instead.
    long: Option<(usize, Vec<f32>)>,
    /// Multiplies the sines and cosines.
    pub gain: f32,
    /// The positions that the scaling provides for. YaRN is often added without raising `max_position_embeddings`.
    pub context: usize,
}

/// Each [token, pair].
pub struct Angles {
    pub pairs: usize,
    pub cos: Vec<f32>,
    pub sin: Vec<f32>,
}

impl Rope {
    /// `kind` is the type of layer.
    pub fn parse(family: &Family, model: &Settings, kind: &str, width: usize, context: usize) -> Result<Self> {
        let rope = gather(model, kind, context)?;
        let name = rope.get("rope_type").and_then(Value::as_str).map(|name| family.rope_type(name));
        let own_keys: &[&str] = match name {
            Some("default") => &[],
            Some("linear") => &["factor"],
            Some("llama3") => &["factor", "low_freq_factor", "high_freq_factor"],
            Some("yarn") => &["factor", "attention_factor", "beta_fast", "beta_slow", "attn_factor"],
            Some("longrope") => &["factor", "attention_factor", "short_factor", "long_factor"],
            _ => return Err(rope.unsupported("rope_type")),
        };
        let common = ["rope_type", "type", "rope_theta", "partial_rotary_factor", "original_max_position_embeddings"];
        let mut keys = rope.given.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        if let Some(key) = keys.find(|key| !common.contains(key) && !own_keys.contains(key)) {
            return Err(rope.unsupported(key));
        }
        // Servers apply it and transformers does not, so only the value on which they agree will do.
        if rope.optional_number("attn_factor")?.is_some_and(|factor| factor != 1.0) {
            return Err(rope.unsupported("attn_factor"));
        }

        let turned = (width as f64 * rope.optional_number("partial_rotary_factor")?.unwrap_or(1.0)) as usize;
        let may_be_partial = model.has_default("partial_rotary_factor");
        if turned != width && !(may_be_partial && (2..width).contains(&turned) && turned.is_multiple_of(2)) {
            return Err(rope.unsupported("partial_rotary_factor"));
        }
        let theta = rope.number("rope_theta")?;
        let periods: Vec<f32> =
            (0..turned / 2).map(|pair| (theta as f32).powf((2 * pair) as f32 / turned as f32)).collect();
        let plain =
            Self { frequencies: periods.iter().map(|period| 1.0 / period).collect(), long: None, gain: 1.0, context };
        match name {
            Some("linear") => Ok(plain.slowed(rope.number("factor")?, |_, _| 1.0)),
            Some("llama3") => plain.llama3(&rope),
            Some("yarn") => plain.yarn(&rope, theta),
            Some("longrope") => plain.longrope(&rope, &periods),
            _ => Ok(plain),
        }
    }

    pub fn long_after(&self) -> Option<usize> {
        self.long.as_ref().map(|(after, _)| *after)
    }

    pub fn pairs(&self) -> usize {
        self.frequencies.len()
    }

    /// For a row that is long, or for one that is not.
    pub fn frequencies(&self, is_long: bool) -> &[f32] {
        self.long.as_ref().filter(|_| is_long).map_or(&self.frequencies, |(_, long)| long)
    }

    /// Those of a pass's new tokens.
    pub fn angles(&self, batch: &Batch) -> Angles {
        self.angles_at(batch.runs.iter().map(|run| (run.positions(), run.is_long)))
    }

    /// Those of some rows' positions, each row with whether it is long.
    pub fn angles_at(&self, rows: impl IntoIterator<Item = (Range<usize>, bool)>) -> Angles {
        let mut angles = Angles { pairs: self.pairs(), cos: Vec::new(), sin: Vec::new() };
        for (positions, is_long) in rows {
            let frequencies = self.frequencies(is_long);
            for position in positions {
                for (sin, cos) in frequencies.iter().map(|frequency| (position as f32 * frequency).sin_cos()) {
                    angles.cos.push(cos * self.gain);
                    angles.sin.push(sin * self.gain);
                }
            }
        }
        angles
    }

    /// Divides by `factor` a share of each frequency, from 0 to 1, given its pair and its value.
    fn slowed(mut self, factor: f64, share: impl Fn(usize, f32) -> f32) -> Self {
        for (pair, frequency) in self.frequencies.iter_mut().enumerate() {
            let share = share(pair, *frequency).clamp(0.0, 1.0);
            *frequency = share * *frequency / factor as f32 + (1.0 - share) * *frequency;
        }
        self
    }

    /// Slows the pairs that turn fewer than `low` times in the original context, and spares those above `high`.
    fn llama3(self, rope: &Settings) -> Result<Self> {
        let (low, high) = (rope.number("low_freq_factor")? as f32, rope.number("high_freq_factor")? as f32);
        let original = rope.size("original_max_position_embeddings")? as f32;
        Ok(self.slowed(rope.number("factor")?, |_, frequency| match original / (TAU as f32 / frequency) {
            turns if turns > high => 0.0,
            turns if turns <= low => 1.0,
            turns => 1.0 - (turns - low) / (high - low),
        }))
    }

    /// Peng et al., 2023: as above, with a ramp over the pairs' indexes, and sharper attention.
    fn yarn(self, rope: &Settings, theta: f64) -> Result<Self> {
        let (factor, original) = (rope.number("factor")?, rope.size("original_max_position_embeddings")? as f64);
        let pairs = self.frequencies.len() as f64;
        let pair_that_turns = |key: &str, default: f64| -> Result<f64> {
            Ok(pairs * (original / (rope.optional_number(key)?.unwrap_or(default) * TAU)).ln() / theta.ln())
        };
        let first = pair_that_turns("beta_fast", 32.0)?.floor().max(0.0);
        let last = pair_that_turns("beta_slow", 1.0)?.ceil().min(2.0 * pairs - 1.0);
        let span = if last == first { 0.001 } else { last - first };
        let gain = rope.optional_number("attention_factor")?.unwrap_or(1.0 + 0.1 * factor.max(1.0).ln()) as f32;
        let slowed = self.slowed(factor, |pair, _| ((pair as f64 - first) / span) as f32);
        Ok(Self { gain, context: (factor * original) as usize, ..slowed })
    }

    /// Ding et al., 2024: a factor for each pair, from one list within the original context and another past it.
    fn longrope(self, rope: &Settings, periods: &[f32]) -> Result<Self> {
        let original = rope.size("original_max_position_embeddings")?;
        let frequencies = |key: &str| -> Result<Vec<f32>> {
            let factors = rope.numbers(key, periods.len())?;
            Ok(factors.iter().zip(periods).map(|(&factor, period)| 1.0 / (factor as f32 * period)).collect())
        };
        let factor = rope.optional_number("factor")?.unwrap_or(self.context as f64 / original as f64);
        let gain = (1.0 + factor.max(1.0).ln() / (original as f64).ln()).sqrt();
        Ok(Self {
            frequencies: frequencies("short_factor")?,
            long: Some((original, frequencies("long_factor")?)),
            gain: rope.optional_number("attention_factor")?.unwrap_or(gain) as f32,
            ..self
        })
    }
}

/// One table from either spelling: `rope_theta` and `rope_scaling`, or `rope_parameters`, which may be by `kind`.
fn gather(model: &Settings, kind: &str, context: usize) -> Result<Settings> {
    let table = |key: &str| match model.get(key) {
        Some(value) => value.as_object().cloned().ok_or_else(|| model.unsupported(key)),
        None => Ok(Map::new()),
    };
    let (scaling, mut given) = (table("rope_scaling")?, table("rope_parameters")?);
    // In Gemma 3 the sliding layers have a base of their own, and the scaling is not for them.
    let is_by_kind = model.has_default("rope_local_base_freq");
    let is_local = is_by_kind && kind == "sliding_attention";
    if is_by_kind && !given.is_empty() {
        given =
            given.get(kind).and_then(Value::as_object).cloned().ok_or_else(|| model.unsupported("rope_parameters"))?;
    }
    if !is_local && !scaling.is_empty() {
        given.retain(|key, _| matches!(key.as_str(), "rope_theta" | "partial_rotary_factor"));
        given.extend(scaling);
    }
    if let Some(original) = model.get("original_max_position_embeddings") {
        given.insert("original_max_position_embeddings".into(), original.clone());
    }
    given.retain(|_, value| !value.is_null());
    let defaults = json!({
        "rope_type": given.get("type").unwrap_or(&json!("default")),
        "rope_theta": model.get(if is_local { "rope_local_base_freq" } else { "rope_theta" }),
        "partial_rotary_factor": model.get("partial_rotary_factor"),
        "original_max_position_embeddings": context,
    });
    Ok(Settings { given: given.into(), defaults })
}
