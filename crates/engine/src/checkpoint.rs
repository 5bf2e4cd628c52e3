//! A model's folder, checked and fingerprinted before any weight is loaded.

use crate::{
    config::Config,
    kernels,
    template::Template,
    tokens::Tokens,
    weights::{EMBEDDING, Weights},
};
use chrono::{DateTime, Utc};
use domain::{
    Error, Result,
    error::Context,
    model::{Ability, Card},
};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
};

/// What a model that this engine runs can do.
pub const ABILITIES: [Ability; 3] = [Ability::Generate, Ability::ContinueText, Ability::ReadOut];

/// Part of every fingerprint. Raise it when a change to the engine changes any result, so that no memo is replayed.
const NUMERICS: u32 = 1;

const INDEX: &str = "model.safetensors.index.json";

pub struct Checkpoint {
    pub(crate) config: Config,
    pub(crate) weights: Weights,
    pub(crate) tokens: Tokens,
    pub(crate) template: Template,
    card: Card,
}

/// Refuses an unsupported model from its `config.json` alone, before its weights are downloaded.
pub fn check_config(folder: &Path) -> Result<()> {
    Config::parse(&required_json(folder, "config.json")?).map(drop)
}

impl Checkpoint {
    /// `today` is the date that a chat template prints.
    pub fn open(folder: &Path, today: DateTime<Utc>) -> Result<Self> {
        let config_json = required_json(folder, "config.json")?;
        let config = Config::parse(&config_json)?;
        let tokenizer_json = json(folder, "tokenizer_config.json")?;
        let shards = shards(folder)?;
        let weights = Weights::index(&shards)?;

        let special_map = json(folder, "special_tokens_map.json")?;
        let special = |name: &str| {
            let spelt = |token: &Value| token.as_str().or(token["content"].as_str()).map(String::from);
            spelt(&tokenizer_json[name]).or_else(|| spelt(&special_map[name]))
        };
        let end_ids = [&config_json, &json(folder, "generation_config.json")?].map(|json| ids(&json["eos_token_id"]));
        let tokens = Tokens::open(&required(folder, "tokenizer.json")?, end_ids.concat(), special("eos_token"))?;
        let source = chat_template(folder, &tokenizer_json)?;
        let (bos, eos) = (special("bos_token"), special("eos_token"));
        let template = Template::new(source.clone(), bos.clone(), eos.clone(), tokens.opening()?, today)?;

        let files = [folder.join("config.json"), folder.join("tokenizer.json")].into_iter().chain(shards);
        let hashes = files.map(|file| hash(&file)).collect::<Result<Vec<_>>>()?;
        let backend = kernels::backend();
        let card = Card {
            fingerprint: domain::seed::digest(&(NUMERICS, backend, hashes, source, bos, eos, tokens.end_ids())),
            dtype: weights.dtype(EMBEDDING)?.as_str().into(),
            backend: backend.into(),
            context: config.context,
            abilities: ABILITIES.into(),
        };
        Ok(Self { config, weights, tokens, template, card })
    }

    pub fn card(&self) -> &Card {
        &self.card
    }
}

fn shards(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join("model.safetensors").exists() {
        return Ok(vec![folder.join("model.safetensors")]);
    }
    let index = json(folder, INDEX)?;
    let names: BTreeSet<&str> =
        index["weight_map"].as_object().into_iter().flatten().filter_map(|(_, file)| file.as_str()).collect();
    if names.is_empty() {
        return Err(Error::Input(format!(
            "{} has no model.safetensors; save the model with `save_pretrained`, in the safetensors format",
            folder.display()
        )));
    }
    names.into_iter().map(|name| required(folder, name)).collect()
}

fn chat_template(folder: &Path, tokenizer_json: &Value) -> Result<Option<String>> {
    let file = folder.join("chat_template.jinja");
    if file.exists() {
        return fs::read_to_string(&file).map(Some).or_input(format_args!("cannot read {}", file.display()));
    }
    let template = match &tokenizer_json["chat_template"] {
        Value::Array(named) => match named.iter().find(|entry| entry["name"] == "default") {
            Some(entry) => &entry["template"],
            None => return Err(Error::Input("no chat template is named `default`; add chat_template.jinja".into())),
        },
        single => single,
    };
    Ok(template.as_str().map(String::from))
}

fn ids(value: &Value) -> Vec<u32> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect()
}

fn required(folder: &Path, name: &str) -> Result<PathBuf> {
    Some(folder.join(name)).filter(|path| path.exists()).ok_or_else(|| {
        Error::Input(format!(
            "{} has no {name}; name a folder that `save_pretrained` wrote, tokenizer included",
            folder.display()
        ))
    })
}

fn required_json(folder: &Path, name: &str) -> Result<Value> {
    required(folder, name).and_then(|_| json(folder, name))
}

/// `Null` if the file is absent.
fn json(folder: &Path, name: &str) -> Result<Value> {
    let path = folder.join(name);
    if !path.exists() {
        return Ok(Value::Null);
    }
    let text = fs::read_to_string(&path).or_input(format_args!("cannot read {}", path.display()))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        Error::Input(format!("{} is not valid JSON ({error}); restore it from the model's source", path.display()))
    })
}

fn hash(path: &Path) -> Result<String> {
    let mut hasher = Sha256::new();
    let copied = File::open(path).and_then(|mut file| std::io::copy(&mut file, &mut hasher));
    copied.or_failure(format_args!("cannot read {}", path.display()))?;
    Ok(hex::encode(hasher.finalize()))
}
