//! How a model reads text: its tokens, its chat template and its makers' sampling settings. It needs no weights.

mod folder;
mod template;
mod tokens;

pub use folder::Folder;
pub use tokens::{Branches, Tokens, shared_start};

use chrono::{DateTime, Utc};
use domain::{
    Error, Result,
    model::{Input, Message, RecommendedSampling, Role},
    parse::markers::mentions_think_block,
};
use serde_json::Value;
use std::{collections::BTreeMap, path::Path};
use template::Template;

/// The special tokens that a chat template may print by name.
const SPECIAL: [&str; 4] = ["bos_token", "eos_token", "pad_token", "unk_token"];

pub struct Tokenizer {
    pub tokens: Tokens,
    template: Template,
    pub reasoning_model: Option<RecommendedSampling>,
    /// A hash of what these files decide, beyond `config.json` and `tokenizer.json`.
    pub digest: String,
}

impl Tokenizer {
    /// `today` is the date that a chat template prints.
    pub fn open(folder: &Path, today: DateTime<Utc>) -> Result<Self> {
        let folder = Folder(folder.into());
        let config_json = folder.json("config.json")?;
        let (tokenizer_json, generation_json) =
            (folder.json("tokenizer_config.json")?, folder.json("generation_config.json")?);

        let special_map = folder.json("special_tokens_map.json")?;
        let spelt = |token: &Value| token.as_str().or(token["content"].as_str()).map(String::from);
        let special = |name| Some((name, spelt(&tokenizer_json[name]).or_else(|| spelt(&special_map[name]))?));
        let special: BTreeMap<&str, String> = SPECIAL.into_iter().filter_map(special).collect();
        let end_ids =
            [&config_json, &config_json["text_config"], &generation_json].map(|json| ids(&json["eos_token_id"]));
        let tokens =
            Tokens::open(&folder.required("tokenizer.json")?, end_ids.concat(), special.get("eos_token").cloned())?;

        let source = chat_template(&folder, &tokenizer_json)?;
        let reasoning_model = source.as_deref().is_some_and(mentions_think_block).then(|| published(&generation_json));
        let digest = domain::seed::digest(&(&source, &special, tokens.end_ids(), &reasoning_model));
        let template = Template::new(source, &special, tokens.opening()?, today)?;
        Ok(Self { tokens, template, reasoning_model, digest })
    }

    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let escaped = |message: &Message| message.map_text(|text| self.escape(text));
        self.template.render(&messages.iter().map(escaped).collect::<Vec<_>>())
    }

    /// The text that the model continues. A conversation goes through the chat template.
    pub fn prompt_text(&self, prompt: &Input) -> Result<String> {
        Ok(prompt.formatted(|messages| self.render(messages))?.into_owned())
    }

    pub fn escape(&self, text: &str) -> String {
        self.tokens.escape(text)
    }

    pub fn count_tokens(&self, text: &str) -> Result<usize> {
        Ok(self.tokens.encode(text)?.len())
    }

    /// What ends a reply, where there is no chat template to do so.
    pub fn stop(&self) -> Option<String> {
        self.template.stop()
    }

    /// Of the tokens that end a reply, the one that the chat template writes after one.
    pub fn end_of_turn(&self) -> Result<Option<u32>> {
        const REPLY: &str = "An earlier reply.";
        let turns = [(Role::User, "A question."), (Role::Assistant, REPLY), (Role::User, "Another.")];
        let rendered = self.render(&turns.map(|(role, content)| Message::new(role, content)))?;
        let after = self.tokens.encode(rendered.split_once(REPLY).map_or("", |(_, after)| after))?;
        let ends = self.tokens.end_ids();
        Ok(after.into_iter().find(|token| ends.contains(token)).or(ends.first().copied()))
    }
}

fn chat_template(folder: &Folder, tokenizer_json: &Value) -> Result<Option<String>> {
    if let Some(source) = folder.text("chat_template.jinja")? {
        return Ok(Some(source));
    }
    let template = match &tokenizer_json["chat_template"] {
        Value::Array(named) => match named.iter().find(|entry| entry["name"] == "default") {
            Some(entry) => entry["template"].clone(),
            None => return Err(Error::Input("no chat template is named `default`; add chat_template.jinja".into())),
        },
        // Where a model with a vision tower keeps it.
        Value::Null => folder.json("chat_template.json")?["chat_template"].clone(),
        single => single.clone(),
    };
    Ok(template.as_str().map(String::from))
}

/// As transformers reads the file: nothing is sampled without `do_sample`.
fn published(json: &Value) -> RecommendedSampling {
    const IDLE: [(&str, f64); 14] = [
        ("repetition_penalty", 1.0),
        ("presence_penalty", 0.0),
        ("frequency_penalty", 0.0),
        ("min_p", 0.0),
        ("num_beams", 1.0),
        ("min_length", 0.0),
        ("min_new_tokens", 0.0),
        ("suppress_tokens", 0.0),
        ("begin_suppress_tokens", 0.0),
        ("bad_words_ids", 0.0),
        ("typical_p", 1.0),
        ("epsilon_cutoff", 0.0),
        ("eta_cutoff", 0.0),
        ("no_repeat_ngram_size", 0.0),
    ];
    let number = |key: &str| json[key].as_f64().filter(|&number| number > 0.0);
    let is_set = |&&(key, idle): &&(&str, f64)| !json[key].is_null() && json[key].as_f64() != Some(idle);
    let is_garbled = |key: &&str| !json[key].is_null() && !json[key].is_number();
    let garbled = ["temperature", "top_p", "top_k"].into_iter().find(is_garbled);
    RecommendedSampling {
        temperature: if json["do_sample"] == true { json["temperature"].as_f64().unwrap_or(1.0).max(0.0) } else { 0.0 },
        top_p: number("top_p").unwrap_or(1.0).min(1.0),
        top_k: number("top_k").map_or(0, |top_k| top_k as usize),
        unsupported: IDLE.iter().find(is_set).map(|(key, _)| *key).or(garbled).map(String::from),
    }
}

fn ids(value: &Value) -> Vec<u32> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect()
}
