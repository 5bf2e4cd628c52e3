//! An adapter as the folder that PEFT saves and loads.

use super::{Adapter, Pair};
use crate::{
    config::Config,
    decoder::modules,
    files::{hash, replace},
    weights::in_text_model,
};
use candle_core::{DType, Device, Tensor};
use domain::{
    Error, Result,
    error::Context,
    model::overlay::{Overlay, OverlayKind},
};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
    sync::Arc,
};
use tokenizer::Folder;

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";

/// Ours, beside those two: the hash of the weights that it was trained on, each step's loss, and a checksum.
const RECORD: &str = "training.json";

const PREFIX: &str = "base_model.model.";

/// The model that an adapter is for.
pub struct Base {
    /// On the hub, or its folder.
    pub name: String,
    /// A hash of them.
    pub weights: String,
    pub has_tower: bool,
}

/// All that is read of an adapter's folder. One that was trained here is whole once it has the last.
pub const ADAPTER_FILES: [&str; 3] = [CONFIG, WEIGHTS, RECORD];

pub fn adapter_digest(folder: &Path) -> Result<String> {
    let file = |name: &str| match folder.join(name) {
        path if path.exists() => hash(path),
        _ => Err(Error::Input(format!(
            "{} has no {name}; name a folder that PEFT's `save_pretrained` wrote, in the safetensors format",
            folder.display()
        ))),
    };
    Ok(domain::seed::digest(&[file(CONFIG)?, file(WEIGHTS)?]))
}

/// Refuses an adapter that is not plain LoRA, or is for another model as far as its shapes and its records tell.
pub fn adopt(folder: &Path, base: &Base, config: &Config) -> Result<Overlay> {
    let (digest, files) = (adapter_digest(folder)?, Folder(folder.into()));
    Adapter::read(folder, config)?;
    let (settings, record) = (files.json(CONFIG)?, files.json(RECORD)?);
    let named = settings["base_model_name_or_path"].as_str().unwrap_or_default();
    // A copy under another owner is likely the same model, and a folder's name says nothing.
    let on_hub = |name: &str| match name.split('/').collect::<Vec<_>>()[..] {
        [owner, model] if !["", ".", "..", "~"].contains(&owner) => Some(model.to_lowercase()),
        _ => None,
    };
    let advice = match record["base_weights"].as_str() {
        Some(weights) => {
            (weights != base.weights).then_some("whose weights differ from this model's; remove one of the two")
        }
        None => on_hub(named).zip(on_hub(&base.name)).filter(|(theirs, ours)| theirs != ours).map(
            |_| "not on this model; if the two are the same, correct `base_model_name_or_path` in adapter_config.json",
        ),
    };
    match advice {
        Some(advice) => Err(Error::Input(format!("{} was trained on `{named}`, {advice}", folder.display()))),
        None => Ok(Overlay { digest, change: Arc::new(OverlayKind::Adapter(folder.into())) }),
    }
}

impl Adapter {
    pub fn read(folder: &Path, config: &Config) -> Result<Self> {
        let fault = |problem: String| Error::Input(format!("{}: {problem}", folder.display()));
        let (rank, scale) = rank_and_scale(&Folder(folder.into()).required_json(CONFIG)?).map_err(fault)?;
        let tensors = candle_core::safetensors::load(folder.join(WEIGHTS), &Device::Cpu)
            .map_err(|error| fault(format!("{WEIGHTS} cannot be read ({error}); save the adapter again")))?;
        let in_model =
            |(name, tensor): (String, _)| Some((in_text_model(name.strip_prefix(PREFIX).unwrap_or(&name))?, tensor));
        let mut tensors: BTreeMap<String, Tensor> = tensors.into_iter().filter_map(in_model).collect();
        let mut pairs = Vec::new();
        for (layer, module) in
            (0..config.layers.len()).flat_map(|layer| modules(config).into_iter().map(move |own| (layer, own)))
        {
            let name = format!("model.layers.{layer}.{}", module.name);
            let factors = match ["A", "B"].map(|factor| tensors.remove(&format!("{name}.lora_{factor}.weight"))) {
                [None, None] => continue,
                [Some(a), Some(b)] => [a, b],
                _ => return Err(fault(format!("`{name}` has one of its two factors; save the adapter again"))),
            };
            let (found, needed) =
                (factors.each_ref().map(Tensor::dims), [[rank, module.inputs], [module.outputs, rank]]);
            if found != needed {
                return Err(fault(format!(
                    "the factors of `{name}` have the shapes {found:?}, but at rank {rank} this model needs {needed:?}; \
                     the adapter is for another model"
                )));
            }
            let [a, b] = factors.map(|factor| factor.to_dtype(DType::F32).or_failure("cannot read the adapter"));
            pairs.push(Pair { layer, module, factors: [a?, b?] });
        }
        match tensors.keys().next() {
            Some(name) if name.starts_with("model.layers.") && name.contains(".lora_") => {
                Err(fault(format!("this model has no place for `{name}`; the adapter is for another model")))
            }
            Some(name) => {
                Err(fault(format!("`{name}` is not supported; merge the adapter into its model, and test that")))
            }
            None if pairs.is_empty() => Err(fault(format!("{WEIGHTS} adapts nothing in the decoder; save it again"))),
            None => Ok(Self { pairs, scale }),
        }
    }

    /// The record is written last, so a folder that has one is whole.
    pub fn save(&self, folder: &Path, base: &Base, losses: &[f64]) -> Result<()> {
        let layers = if base.has_tower { "model.language_model.layers" } else { "model.layers" };
        let mut tensors = HashMap::new();
        for Pair { layer, module, factors } in &self.pairs {
            let name = |factor| format!("{PREFIX}{layers}.{layer}.{}.lora_{factor}.weight", module.name);
            tensors.extend(["A", "B"].map(name).into_iter().zip(factors.clone()));
        }
        let names: BTreeSet<&str> = self.pairs.iter().filter_map(|pair| pair.module.name.rsplit('.').next()).collect();
        let targets = match base.has_tower {
            // A vision tower has projections of the same names.
            true => json!(format!(r".*language_model.*\.({})", Vec::from_iter(names).join("|"))),
            false => json!(names),
        };
        let rank = self.pairs[0].factors[0].dims()[0];
        let settings = json!({
            "peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": base.name, "inference_mode": true,
            "r": rank, "lora_alpha": self.scale * rank as f64, "lora_dropout": 0.0, "bias": "none", "target_modules": targets,
        });
        replace(folder, WEIGHTS, &safetensors::serialize(tensors, None).or_failure("cannot save the adapter")?)?;
        replace(folder, CONFIG, format!("{settings:#}\n").as_bytes())?;
        let mut record = json!({ "base_weights": base.weights, "losses": losses });
        record["checksum"] = checksum(folder, &record)?.into();
        replace(folder, RECORD, format!("{record:#}\n").as_bytes())
    }

    /// Those of the adapter that `save` left in the folder, if it is whole and as it was. Early records have no checksum.
    pub fn saved_losses(folder: &Path, config: &Config) -> Option<Vec<f64>> {
        let record = Folder(folder.into()).json(RECORD).ok()?;
        let losses = serde_json::from_value(record["losses"].clone()).ok()?;
        let is_sound = record["checksum"].is_null() || record["checksum"] == checksum(folder, &record).ok()?;
        (is_sound && Self::read(folder, config).is_ok()).then_some(losses)
    }
}

fn checksum(folder: &Path, record: &Value) -> Result<String> {
    Ok(domain::seed::digest(&(adapter_digest(folder)?, &record["base_weights"], &record["losses"])))
}

/// Ignoring any other form of LoRA would give wrong numbers without a sign.
fn rank_and_scale(settings: &Value) -> Result<(usize, f64), String> {
    const ADVICE: &str = "merge the adapter into its model, and test that";
    if settings["peft_type"] != "LORA" {
        return Err(format!("its `peft_type` is {}, and only LORA is supported; {ADVICE}", settings["peft_type"]));
    }
    // What only chooses the modules, or matters only while training.
    const IDLE: &str = "peft_type peft_version task_type auto_mapping base_model_name_or_path revision inference_mode r \
        lora_alpha use_rslora lora_dropout target_modules exclude_modules layers_to_transform layers_pattern \
        megatron_core qalora_group_size runtime_config eva_config ensure_weight_tying";
    let is_off = |key: &str, value: &Value| match value {
        // Other ways to begin, such as PiSSA, change the base weights too.
        _ if key == "init_lora_weights" => {
            value.is_boolean() || ["gaussian", "eva", "orthogonal"].iter().any(|way| value == way)
        }
        Value::Array(values) => values.is_empty(),
        Value::Object(values) => values.is_empty(),
        _ => value.is_null() || *value == false || value == "none",
    };
    let mut keys = settings.as_object().into_iter().flatten();
    if let Some((key, value)) =
        keys.find(|(key, value)| !IDLE.split(' ').any(|idle| idle == *key) && !is_off(key, value))
    {
        return Err(format!("{CONFIG} sets `{key}` to {value}, which is not supported; {ADVICE}"));
    }
    let (rank, alpha) = (settings["r"].as_u64().filter(|&rank| rank > 0), settings["lora_alpha"].as_f64());
    let (rank, alpha) =
        rank.zip(alpha).ok_or(format!("{CONFIG} needs numbers for `r` and `lora_alpha`; save it again"))?;
    match settings["use_rslora"] {
        Value::Bool(true) => Ok((rank as usize, alpha / (rank as f64).sqrt())),
        Value::Bool(false) | Value::Null => Ok((rank as usize, alpha / rank as f64)),
        _ => Err(format!("`use_rslora` in {CONFIG} must be true or false")),
    }
}
