//! Rotary position embeddings (RoPE). Each pair of a head's columns rotates at its own frequency, and a scaling method
//! may lower the frequencies to extend the context.
//!
//! The arithmetic is in f32 whatever the weights' type, and rounds at the same points as transformers does.

use super::settings::Settings;
use domain::Result;
use serde_json::{Map, Value, json};
use std::{f64::consts::TAU, ops::Range};

#[derive(Clone, Debug, PartialEq)]
pub struct Rope {
    /// One frequency for each pair of columns that rotates. With n pairs, pair i is the columns i and i + n, and the
    /// columns from 2n on do not rotate.
    frequencies: Vec<f32>,
    /// LongRoPE's threshold and second set of frequencies. A sequence with more tokens than the threshold is called
    /// long, and uses this set at every position.
    long: Option<(usize, Vec<f32>)>,
    /// Multiplies the sines and cosines.
    pub gain: f32,
    /// The context length that the scaling supports. It can exceed `max_position_embeddings`, because YaRN is often
    /// added without raising that setting.
    pub context: usize,
}

/// The cosines and sines for some tokens. Both are [token, pair].
pub struct Angles {
    pub pairs: usize,
    pub cos: Vec<f32>,
    pub sin: Vec<f32>,
}

impl Rope {
    /// Reads the RoPE settings for layers of the type `kind`, such as `sliding_attention`. `longrope_aliases` are the
    /// family's other names for LongRoPE.
    pub fn parse(
        model: &Settings,
        longrope_aliases: &[&str],
        kind: &str,
        width: usize,
        context: usize,
    ) -> Result<Self> {
        let rope = gather(model, kind, context)?;
        let name = rope.get("rope_type").and_then(Value::as_str);
        let name = name.map(|name| if longrope_aliases.contains(&name) { "longrope" } else { name });
        let method_keys: &[&str] = match name {
            Some("default") => &[],
            Some("linear") => &["factor"],
            Some("llama3") => &["factor", "low_freq_factor", "high_freq_factor"],
            // `attn_factor` is accepted and not applied, as in transformers. DeepSeek-R1-0528-Qwen3-8B has it.
            Some("yarn") => &["factor", "attention_factor", "beta_fast", "beta_slow", "truncate", "attn_factor"],
            Some("longrope") => &["factor", "attention_factor", "short_factor", "long_factor"],
            _ => return Err(rope.unsupported("rope_type")),
        };
        let common = ["rope_type", "type", "rope_theta", "partial_rotary_factor", "original_max_position_embeddings"];
        let mut keys = rope.given.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        if let Some(key) = keys.find(|key| !common.contains(key) && !method_keys.contains(key)) {
            return Err(rope.unsupported(key));
        }

        let rotary_width = (width as f64 * rope.optional_number("partial_rotary_factor")?.unwrap_or(1.0)) as usize;
        let may_be_partial = model.has_default("partial_rotary_factor");
        if rotary_width != width
            && !(may_be_partial && (2..width).contains(&rotary_width) && rotary_width.is_multiple_of(2))
        {
            return Err(rope.unsupported("partial_rotary_factor"));
        }
        let theta = rope.number("rope_theta")?;
        let periods: Vec<f32> =
            (0..rotary_width / 2).map(|pair| (theta as f32).powf((2 * pair) as f32 / rotary_width as f32)).collect();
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

    /// The same shape with every angle 0, for a layer without positional embeddings (NoPE).
    pub fn off(self) -> Self {
        Self { frequencies: vec![0.0; self.pairs()], long: None, gain: 1.0, ..self }
    }

    /// Divides each pair's frequency by its own number.
    pub fn divide(&mut self, divisors: &[f32]) {
        self.frequencies.iter_mut().zip(divisors).for_each(|(frequency, divisor)| *frequency /= divisor);
    }

    pub fn long_after(&self) -> Option<usize> {
        self.long.as_ref().map(|(after, _)| *after)
    }

    pub fn pairs(&self) -> usize {
        self.frequencies.len()
    }

    /// The frequencies for a sequence that is, or is not, past LongRoPE's threshold.
    pub fn frequencies(&self, is_long: bool) -> &[f32] {
        self.long.as_ref().filter(|_| is_long).map_or(&self.frequencies, |(_, long)| long)
    }

    /// The angles at some ranges of positions. Each range comes with whether its sequence is past LongRoPE's threshold.
    pub fn angles(&self, ranges: impl IntoIterator<Item = (Range<usize>, bool)>) -> Angles {
        let mut angles = Angles { pairs: self.pairs(), cos: Vec::new(), sin: Vec::new() };
        for (positions, is_long) in ranges {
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

    /// Interpolates each frequency between its value and its value divided by `factor`. `share` takes the pair's index
    /// and its frequency, and returns how far to go, from 0 to 1.
    fn slowed(mut self, factor: f64, share: impl Fn(usize, f32) -> f32) -> Self {
        for (pair, frequency) in self.frequencies.iter_mut().enumerate() {
            let share = share(pair, *frequency).clamp(0.0, 1.0);
            *frequency = share * *frequency / factor as f32 + (1.0 - share) * *frequency;
        }
        self
    }

    /// Llama 3's scaling. It fully slows the pairs that rotate fewer than `low` times in the original context, leaves
    /// alone those that rotate more than `high` times, and interpolates between the two.
    fn llama3(self, rope: &Settings) -> Result<Self> {
        let (low, high) = (rope.number("low_freq_factor")? as f32, rope.number("high_freq_factor")? as f32);
        let original = rope.size("original_max_position_embeddings")? as f32;
        Ok(self.slowed(rope.number("factor")?, |_, frequency| match original / (TAU as f32 / frequency) {
            turns if turns > high => 0.0,
            turns if turns <= low => 1.0,
            turns => 1.0 - (turns - low) / (high - low),
        }))
    }

    /// YaRN (Peng et al., 2023). It resembles Llama 3's scaling, but ramps over the pairs' indexes and also sharpens
    /// attention.
    fn yarn(self, rope: &Settings, theta: f64) -> Result<Self> {
        let (factor, original) = (rope.number("factor")?, rope.size("original_max_position_embeddings")? as f64);
        let pairs = self.frequencies.len() as f64;
        let pair_that_turns = |key: &str, default: f64| -> Result<f64> {
            Ok(pairs * (original / (rope.optional_number(key)?.unwrap_or(default) * TAU)).ln() / theta.ln())
        };
        let (first, last) = (pair_that_turns("beta_fast", 32.0)?, pair_that_turns("beta_slow", 1.0)?);
        let (first, last) = if rope.flag("truncate")? { (first.floor(), last.ceil()) } else { (first, last) };
        let (first, last) = (first.max(0.0), last.min(2.0 * pairs - 1.0));
        let span = if last == first { 0.001 } else { last - first };
        let gain = rope.optional_number("attention_factor")?.unwrap_or(1.0 + 0.1 * factor.max(1.0).ln()) as f32;
        let slowed = self.slowed(factor, |pair, _| ((pair as f64 - first) / span) as f32);
        Ok(Self { gain, context: (factor * original) as usize, ..slowed })
    }

    /// LongRoPE (Ding et al., 2024). Each pair has its own factor, from one list for sequences that fit the original
    /// context and from another for longer ones.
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

/// Collects the RoPE settings into one table. A file gives either `rope_theta` and `rope_scaling`, or
/// `rope_parameters`, which may have an entry for each `kind` of layer.
fn gather(model: &Settings, kind: &str, context: usize) -> Result<Settings> {
    let table = |key: &str| match model.get(key) {
        Some(value) => value.as_object().cloned().ok_or_else(|| model.unsupported(key)),
        None => Ok(Map::new()),
    };
    let (scaling, mut given) = (table("rope_scaling")?, table("rope_parameters")?);
    // In Gemma 3 and OLMo 3 the sliding-window layers have their own base frequency, and `rope_scaling` does not apply
    // to them.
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
        "truncate": true,
    });
    Ok(Settings { given: given.into(), defaults })
}
