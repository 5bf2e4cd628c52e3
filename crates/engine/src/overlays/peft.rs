//! Reads and writes adapters in the folder format of Hugging Face's PEFT library.

use super::adapter::{Adapter, Pair};
use crate::{
    config::Config,
    files::{hash, replace},
    layers::modules,
    weights::in_text_model,
};
use candle_core::{DType, Device, Tensor};
use domain::{
    Error, Result,
    error::Context,
    model::{
        overlay::{Overlay, OverlayKind},
        policy::PolicyStep,
    },
};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
    sync::Arc,
};
use tokenizer::ModelFolder;

const CONFIG: &str = "adapter_config.json";
const WEIGHTS: &str = "adapter_model.safetensors";

/// A file that this project adds beside PEFT's `CONFIG` and `WEIGHTS`. It holds the hash of the base weights, each
/// training step's loss and any rewards, and a checksum.
const RECORD: &str = "training.json";

const PREFIX: &str = "base_model.model.";

/// The model that an adapter is for.
pub struct BaseModel {
    /// The model's name on the hub, or its folder.
    pub name: String,
    /// A hash of the model's weights.
    pub weights: String,
    /// Whether the checkpoint has a vision tower, which changes the names of the text model's tensors.
    pub has_vision_tower: bool,
}

/// Every file that is read from an adapter's folder. Training writes `RECORD` last, so its presence shows that the
/// adapter is complete.
pub const ADAPTER_FILES: [&str; 3] = [CONFIG, WEIGHTS, RECORD];

/// A hash of the adapter's configuration and weights, by which requests and caches identify it.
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

/// Checks the adapter in `folder` and returns it as an overlay. Refuses an adapter that is not plain LoRA, or whose
/// shapes or recorded base model show that it is for another model.
pub fn check_adapter(folder: &Path, base: &BaseModel, config: &Config) -> Result<Overlay> {
    let digest = adapter_digest(folder)?;
    check_base(folder, &base.name, Some(&base.weights), config)?;
    Ok(Overlay { digest, change: Arc::new(OverlayKind::Adapter(folder.into())) })
}

/// The part of [`check_adapter`] that needs none of the model's weights. `name` is the model's name on the hub, or its
/// folder.
pub fn check_adapter_fits(folder: &Path, name: &str, config: &Config) -> Result<()> {
    adapter_digest(folder)?;
    check_base(folder, name, None, config)
}

/// Compares the adapter with a model's configuration and name, and with the hash of its `weights` if that is known.
fn check_base(folder: &Path, name: &str, weights: Option<&str>, config: &Config) -> Result<()> {
    let files = ModelFolder(folder.into());
    Adapter::read(folder, config)?;
    let (settings, record) = (files.json(CONFIG)?, files.json(RECORD)?);
    let named = settings["base_model_name_or_path"].as_str().unwrap_or_default();
    // Only the repository's name is compared, because a copy under another owner is probably the same model. The name
    // of a local folder proves nothing, so it is not compared.
    let on_hub = |name: &str| match name.split('/').collect::<Vec<_>>()[..] {
        [owner, model] if !["", ".", "..", "~"].contains(&owner) => Some(model.to_lowercase()),
        _ => None,
    };
    let advice = match record["base_weights"].as_str() {
        Some(theirs) => (weights.filter(|&ours| ours != theirs))
            .map(|_| "whose weights differ from this model's; remove one of the two"),
        None => on_hub(named).zip(on_hub(name)).filter(|(theirs, ours)| theirs != ours).map(
            |_| "not on this model; if the two are the same, correct `base_model_name_or_path` in adapter_config.json",
        ),
    };
    match advice {
        Some(advice) => Err(Error::Input(format!("{} was trained on `{named}`, {advice}", folder.display()))),
        None => Ok(()),
    }
}

impl Adapter {
    pub fn read(folder: &Path, config: &Config) -> Result<Self> {
        let invalid = |problem: String| Error::Input(format!("{}: {problem}", folder.display()));
        let (rank, scale) = rank_and_scale(&ModelFolder(folder.into()).required_json(CONFIG)?).map_err(invalid)?;
        let tensors = candle_core::safetensors::load(folder.join(WEIGHTS), &Device::Cpu)
            .map_err(|error| invalid(format!("{WEIGHTS} cannot be read ({error}); save the adapter again")))?;
        let in_model =
            |(name, tensor): (String, _)| Some((in_text_model(name.strip_prefix(PREFIX).unwrap_or(&name))?, tensor));
        let mut tensors: BTreeMap<String, Tensor> = tensors.into_iter().filter_map(in_model).collect();
        let mut pairs = Vec::new();
        for (layer, module) in (0..config.layers.len())
            .flat_map(|layer| modules(config, layer).into_iter().map(move |module| (layer, module)))
        {
            let name = format!("model.layers.{layer}.{}", module.name);
            let factors = match ["A", "B"].map(|factor| tensors.remove(&format!("{name}.lora_{factor}.weight"))) {
                [None, None] => continue,
                [Some(a), Some(b)] => [a, b],
                _ => return Err(invalid(format!("`{name}` has one of its two factors; save the adapter again"))),
            };
            let (actual, needed) =
                (factors.each_ref().map(Tensor::dims), [[rank, module.inputs], [module.outputs, rank]]);
            if actual != needed {
                return Err(invalid(format!(
                    "the factors of `{name}` have the shapes {actual:?}, but at rank {rank} this model needs \
                     {needed:?}; the adapter is for another model"
                )));
            }
            let [a, b] = factors.map(|factor| factor.to_dtype(DType::F32).or_failure("cannot read the adapter"));
            pairs.push(Pair { layer, module, factors: [a?, b?] });
        }
        match tensors.keys().next() {
            Some(name) if config.has_experts() && !name.contains(".self_attn.") => Err(invalid(format!(
                "in a mixture of experts, adapters can change only attention, and this one has `{name}`; merge the \
                 adapter into its model, and test that"
            ))),
            Some(name) if name.starts_with("model.layers.") && name.contains(".lora_") => {
                Err(invalid(format!("this model has no place for `{name}`; the adapter is for another model")))
            }
            Some(name) => {
                Err(invalid(format!("`{name}` is not supported; merge the adapter into its model, and test that")))
            }
            None if pairs.is_empty() => Err(invalid(format!("{WEIGHTS} adapts nothing in the decoder; save it again"))),
            None => Ok(Self { pairs, scale }),
        }
    }

    /// Writes the adapter. The training record is written last, so a folder that has one is complete.
    pub fn save(&self, folder: &Path, base: &BaseModel, losses: &[f64], history: &[PolicyStep]) -> Result<()> {
        let layers = if base.has_vision_tower { "model.language_model.layers" } else { "model.layers" };
        let mut tensors = HashMap::new();
        for Pair { layer, module, factors } in &self.pairs {
            let name = |factor| format!("{PREFIX}{layers}.{layer}.{}.lora_{factor}.weight", module.name);
            tensors.extend(["A", "B"].map(name).into_iter().zip(factors.clone()));
        }
        let names: BTreeSet<&str> = self.pairs.iter().filter_map(|pair| pair.module.name.rsplit('.').next()).collect();
        let targets = match base.has_vision_tower {
            // A vision tower has projections with the same names, so the pattern selects the text model.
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
        if !history.is_empty() {
            record["history"] = json!(history);
        }
        record["checksum"] = checksum(folder, &record)?.into();
        replace(folder, RECORD, format!("{record:#}\n").as_bytes())
    }

    /// The training losses of the adapter that `save` wrote in `folder`. `None` if the adapter is missing, incomplete
    /// or damaged. A record without a checksum is accepted.
    pub fn saved_losses(folder: &Path, config: &Config) -> Option<Vec<f64>> {
        let record = ModelFolder(folder.into()).json(RECORD).ok()?;
        let losses = serde_json::from_value(record["losses"].clone()).ok()?;
        let is_intact = record["checksum"].is_null() || record["checksum"] == checksum(folder, &record).ok()?;
        (is_intact && Self::read(folder, config).is_ok()).then_some(losses)
    }

    /// The steps of reinforcement learning that `save` recorded in `folder`.
    pub fn saved_history(folder: &Path) -> Option<Vec<PolicyStep>> {
        serde_json::from_value(ModelFolder(folder.into()).json(RECORD).ok()?.get("history")?.clone()).ok()
    }
}

fn checksum(folder: &Path, record: &Value) -> Result<String> {
    Ok(domain::seed::digest(&(adapter_digest(folder)?, &record["base_weights"], &record["losses"])))
}

/// Reads the rank and the scale from PEFT's settings. Refuses every variant of LoRA that is not implemented, because
/// ignoring its settings would silently give wrong numbers.
fn rank_and_scale(settings: &Value) -> Result<(usize, f64), String> {
    const ADVICE: &str = "merge the adapter into its model, and test that";
    if settings["peft_type"] != "LORA" {
        return Err(format!("its `peft_type` is {}, and only LORA is supported; {ADVICE}", settings["peft_type"]));
    }
    // Keys that are safe to ignore here: they only select the modules, matter only in training, or are read below.
    const IGNORED: &str = "peft_type peft_version task_type auto_mapping base_model_name_or_path revision \
        inference_mode r lora_alpha use_rslora lora_dropout target_modules exclude_modules layers_to_transform \
        layers_pattern megatron_core qalora_group_size runtime_config eva_config ensure_weight_tying";
    let is_off = |key: &str, value: &Value| match value {
        // Other initialisations, such as PiSSA, also change the base weights.
        _ if key == "init_lora_weights" => {
            value.is_boolean() || ["gaussian", "eva", "orthogonal"].iter().any(|way| value == way)
        }
        Value::Array(values) => values.is_empty(),
        Value::Object(values) => values.is_empty(),
        _ => value.is_null() || *value == false || value == "none",
    };
    let mut keys = settings.as_object().into_iter().flatten();
    if let Some((key, value)) =
        keys.find(|(key, value)| !IGNORED.split(' ').any(|ignored| ignored == *key) && !is_off(key, value))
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
