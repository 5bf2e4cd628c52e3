//! Works out each layer's description from a family and the settings in `config.json`.

use super::{
    families::{Biases, Family, Windows},
    layer::{AttentionConfig, AttentionKind, LayerConfig},
    rope::Rope,
    settings::Settings,
};
use domain::Result;
use serde_json::Value;

/// The values in `layer_types`.
const LAYER_TYPES: [&str; 2] = ["full_attention", "sliding_attention"];

/// The layer count is limited because memory is allocated for each layer before the count is checked against the
/// weights, so an absurd count could exhaust memory.
const MAX_LAYERS: usize = 1024;

/// Describes each layer, and lists the kinds of attention that the layers refer to. The first kind is always full
/// attention with the model's own rotation.
pub fn describe(
    family: &Family,
    settings: &Settings,
    head_width: usize,
    context: usize,
) -> Result<(Vec<LayerConfig>, Vec<AttentionKind>)> {
    let count = settings.size("num_hidden_layers")?;
    if count > MAX_LAYERS {
        return Err(settings.unsupported("num_hidden_layers"));
    }
    let rope = |layer_type| Rope::parse(settings, family.longrope_aliases, layer_type, head_width, context);
    let (mut layers, mut kinds) = (Vec::new(), vec![AttentionKind { window: usize::MAX, rope: rope(LAYER_TYPES[0])? }]);
    let (attention_bias, rotations) = (settings.flag("attention_bias")?, rotations(settings, count)?);
    for (layer, (window, rotates)) in windows(family, settings, &rotations)?.into_iter().zip(rotations).enumerate() {
        let rope = rope(LAYER_TYPES[usize::from(window.is_some())])?;
        let kind =
            AttentionKind { window: window.unwrap_or(usize::MAX), rope: if rotates { rope } else { rope.off() } };
        let index = kinds.iter().position(|known| *known == kind).unwrap_or(kinds.len());
        kinds.extend((index == kinds.len()).then_some(kind));
        let attention = AttentionConfig {
            kind: index,
            is_fused: family.fused_qkv,
            qk_norm: family.qk_norm,
            has_sinks: family.sinks,
            has_qkv_bias: attention_bias || family.biases == Biases::QueryKeyValue,
            has_output_bias: attention_bias && family.biases == Biases::AsConfigured,
        };
        layers.push(LayerConfig { attention, mlp: (family.mlp)(settings, layer)?, norms: family.norms });
    }
    Ok((layers, kinds))
}

/// Whether each layer rotates its queries and keys. Only SmolLM3 has layers that do not.
fn rotations(settings: &Settings, count: usize) -> Result<Vec<bool>> {
    // Despite its name, `no_rope_layers` has a 1 for each layer that does rotate.
    if let Some(flags) = settings.get("no_rope_layers") {
        let flag = |value: &Value| value.as_bool().or(value.as_u64().map(|number| number != 0));
        return for_each_layer(flags, count, flag).ok_or_else(|| settings.unsupported("no_rope_layers"));
    }
    let period = settings.optional_size("no_rope_layer_interval")?;
    Ok((1..=count).map(|layer| period.is_none_or(|period| !layer.is_multiple_of(period))).collect())
}

/// Each layer's sliding window, if it has one. `rotations` says which layers rotate.
fn windows(family: &Family, settings: &Settings, rotations: &[bool]) -> Result<Vec<Option<usize>>> {
    let is_off = settings.has_default("use_sliding_window") && !settings.flag("use_sliding_window")?;
    let (window, count) = (if is_off { None } else { settings.optional_size("sliding_window")? }, rotations.len());
    let slides: Vec<bool> = match (settings.get("layer_types"), family.windows) {
        (Some(types), _) => {
            let slides = |name: &Value| LAYER_TYPES.iter().position(|known| name == known).map(|index| index == 1);
            for_each_layer(types, count, slides).ok_or_else(|| settings.unsupported("layer_types"))?
        }
        (None, Windows::All) => vec![window.is_some(); count],
        (None, Windows::Upper) => {
            let first = settings.count("max_window_layers")?;
            (0..count).map(|layer| window.is_some() && layer >= first).collect()
        }
        (None, Windows::Alternating) => {
            let period = settings.size("sliding_window_pattern")?;
            (1..=count).map(|layer| !layer.is_multiple_of(period)).collect()
        }
        (None, Windows::Unrotated) => rotations.iter().map(|rotates| window.is_some() && !rotates).collect(),
    };
    let required = || window.ok_or_else(|| settings.missing("sliding_window"));
    slides.into_iter().map(|slides| slides.then(required).transpose()).collect()
}

/// Reads a list with one entry for each layer. `None` if it is anything else.
fn for_each_layer<T>(list: &Value, count: usize, read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    list.as_array().filter(|list| list.len() == count)?.iter().map(read).collect()
}
