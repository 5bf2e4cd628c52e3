//! How a model reads text: its tokens, its chat template and its recommended sampling settings. None of this needs the
//! weights, so the local engine and served models share it. Start at [`Tokenizer`].

mod files;
mod folder;
mod template;
mod tokens;

pub use files::TokenizerFiles;
pub use folder::ModelFolder;
pub use tokens::{Branches, Tokens, common_prefix_len};

use chrono::{DateTime, Utc};
use domain::{
    Result,
    model::{Input, Message, RecommendedSampling, Role, no_thinking_switch},
    parse::markers::mentions_think_block,
};
use serde_json::Value;
use std::{collections::BTreeMap, path::Path};
use template::Template;

/// The special tokens that a chat template may print by name.
const SPECIAL_TOKENS: [&str; 4] = ["bos_token", "eos_token", "pad_token", "unk_token"];

pub struct Tokenizer {
    pub tokens: Tokens,
    template: Template,
    /// The recommended sampling settings, if the chat template is that of a reasoning model.
    pub reasoning_model: Option<RecommendedSampling>,
    /// A hash of the chat template, the special and end tokens, and the sampling settings. It does not cover the rest
    /// of `config.json`, or `tokenizer.json`.
    pub digest: String,
}

impl Tokenizer {
    /// Reads a model folder. `today` is the date that a chat template prints, if it prints one.
    pub fn open(folder: &Path, today: DateTime<Utc>) -> Result<Self> {
        Self::new(TokenizerFiles::read(&ModelFolder(folder.into()))?, today)
    }

    pub fn new(files: TokenizerFiles, today: DateTime<Utc>) -> Result<Self> {
        let TokenizerFiles {
            template: source, config, tokenizer_config, generation_config, special_tokens_map, ..
        } = &files;
        let spelling = |token: &Value| token.as_str().or(token["content"].as_str()).map(String::from);
        let special =
            |name| Some((name, spelling(&tokenizer_config[name]).or_else(|| spelling(&special_tokens_map[name]))?));
        let special: BTreeMap<&str, String> = SPECIAL_TOKENS.into_iter().filter_map(special).collect();
        let end_ids = [config, &config["text_config"], generation_config].map(|json| ids(&json["eos_token_id"]));
        let tokens = Tokens::new(&files.tokenizer, &files.origin, end_ids.concat(), special.get("eos_token").cloned())?;

        let reasoning_model =
            source.as_deref().is_some_and(mentions_think_block).then(|| recommended_sampling(generation_config));
        let digest = domain::seed::digest(&(&source, &special, tokens.end_ids(), &reasoning_model));
        let template = Template::new(files.template, &special, tokens.opening()?, today)?;
        Ok(Self { tokens, template, reasoning_model, digest })
    }

    /// Escapes the messages and applies the chat template, up to where the model's reply begins.
    pub fn render(&self, messages: &[Message]) -> Result<String> {
        self.template.render(&self.escaped(messages), None)
    }

    /// Like [`Self::render`], with thinking turned on or off. It is refused if the switch changes nothing, so that a
    /// run never records a setting that had no effect.
    pub fn render_thinking(&self, messages: &[Message], thinking: bool) -> Result<String> {
        let messages = self.escaped(messages);
        let [asked, opposite] = [thinking, !thinking].map(|thinking| self.template.render(&messages, Some(thinking)));
        if asked.is_ok() && asked == opposite {
            return Err(no_thinking_switch("its chat template has no such switch, or the system message overrides it"));
        }
        asked
    }

    fn escaped(&self, messages: &[Message]) -> Vec<Message> {
        messages.iter().map(|message| message.map_text(|text| self.escape(text))).collect()
    }

    /// The text that the model continues. A conversation goes through the chat template.
    pub fn prompt_text(&self, prompt: &Input) -> Result<String> {
        Ok(prompt.formatted(|messages| self.render(messages))?.into_owned())
    }

    /// Breaks up any special tokens that `text` spells out, so that they are read as plain text.
    pub fn escape(&self, text: &str) -> String {
        self.tokens.escape(text)
    }

    pub fn count_tokens(&self, text: &str) -> Result<usize> {
        Ok(self.tokens.encode(text)?.len())
    }

    /// The stop string for a model without a chat template, which has no token to end its turn.
    pub fn stop(&self) -> Option<String> {
        self.template.stop()
    }

    /// The end token that the chat template writes after an assistant's turn. If it writes none, this is the end token
    /// with the lowest id.
    pub fn end_of_turn(&self) -> Result<Option<u32>> {
        const REPLY: &str = "An earlier reply.";
        let turns = [(Role::User, "A question."), (Role::Assistant, REPLY), (Role::User, "Another.")];
        let rendered = self.render(&turns.map(|(role, content)| Message::new(role, content)))?;
        let after = self.tokens.encode(rendered.split_once(REPLY).map_or("", |(_, after)| after))?;
        let ends = self.tokens.end_ids();
        Ok(after.into_iter().find(|token| ends.contains(token)).or(ends.first().copied()))
    }
}

/// Reads `generation_config.json` as transformers does: decoding is greedy unless `do_sample` is true.
fn recommended_sampling(json: &Value) -> RecommendedSampling {
    /// Settings that we do not implement, each with the value at which it has no effect.
    const NEUTRAL_VALUES: [(&str, f64); 14] = [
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
    let is_set = |&&(key, neutral): &&(&str, f64)| !json[key].is_null() && json[key].as_f64() != Some(neutral);
    let is_malformed = |key: &&str| !json[key].is_null() && !json[key].is_number();
    let malformed = ["temperature", "top_p", "top_k"].into_iter().find(is_malformed);
    RecommendedSampling {
        temperature: if json["do_sample"] == true { json["temperature"].as_f64().unwrap_or(1.0).max(0.0) } else { 0.0 },
        top_p: number("top_p").unwrap_or(1.0).min(1.0),
        top_k: number("top_k").map_or(0, |top_k| top_k as usize),
        unsupported: NEUTRAL_VALUES.iter().find(is_set).map(|(key, _)| *key).or(malformed).map(String::from),
    }
}

fn ids(value: &Value) -> Vec<u32> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect()
}
