//! Rebuilds a model's tokenizer files from the vocabulary in its GGUF file.

use super::header::Header;
use domain::{Error, Result};
use serde_json::{Map, Value, json};
use std::path::Path;
use tokenizer::TokenizerFiles;

/// The numbers of two of GGUF's types of token. Both are matched whole, before the text is split into words.
const CONTROL: u64 = 3;
const USER_DEFINED: u64 = 4;

/// A GGUF file names only one or two end tokens. As in llama.cpp, these also end a reply, if the vocabulary has them.
const END_TOKENS: [&str; 7] =
    ["<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>", "<|return|>", "<|call|>"];

const CONTRACTION: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";

impl Header {
    /// `path` names the file in errors.
    pub fn tokenizer_files(&self, path: &Path) -> Result<TokenizerFiles> {
        let get = |key: &str| self.get(&format!("tokenizer.ggml.{key}"));
        let tokens =
            Vec::from_iter(get("tokens").as_array().into_iter().flatten().map(|token| token.as_str().unwrap_or("")));
        let spelling = |key: &str| tokens.get(get(key).as_u64()? as usize).copied();
        let added = tokens.iter().enumerate().filter_map(|(id, token)| {
            let kind = get("token_type")[id].as_u64().filter(|kind| [CONTROL, USER_DEFINED].contains(kind))?;
            Some(json!({
                "id": id, "content": token, "special": kind == CONTROL, "normalized": false,
                "single_word": false, "lstrip": false, "rstrip": false,
            }))
        });
        let mut tokenizer = self.word_splitting()?;
        tokenizer["added_tokens"] = added.collect();
        tokenizer["decoder"] = byte_level(false);
        tokenizer["model"]["type"] = "BPE".into();
        tokenizer["model"]["vocab"] =
            Map::from_iter(tokens.iter().zip(0..).map(|(token, id)| (token.to_string(), json!(id)))).into();
        tokenizer["model"]["merges"] = get("merges").clone();
        if let Some(bos) = spelling("bos_token_id").filter(|_| *get("add_bos_token") == true) {
            let (first, text) =
                (json!({"SpecialToken": {"id": bos, "type_id": 0}}), json!({"Sequence": {"id": "A", "type_id": 0}}));
            tokenizer["post_processor"] = json!({
                "type": "TemplateProcessing", "single": [first, text], "pair": [first, text],
                "special_tokens": {bos: {"id": bos, "ids": [get("bos_token_id")], "tokens": [bos]}},
            });
        }

        let by_spelling =
            (0..tokens.len()).filter(|&id| END_TOKENS.contains(&tokens[id]) && get("token_type")[id] == CONTROL);
        let ends: Value = ["eos_token_id", "eot_token_id"]
            .map(|key| get(key).clone())
            .into_iter()
            .chain(by_spelling.map(Value::from))
            .collect();
        let sampling = |key: &str| self.get(&format!("general.sampling.{key}"));
        Ok(TokenizerFiles {
            origin: path.into(),
            tokenizer: tokenizer.to_string().into(),
            template: self.get("tokenizer.chat_template").as_str().map(String::from),
            config: json!({"eos_token_id": ends}),
            tokenizer_config: json!({
                "bos_token": spelling("bos_token_id"), "eos_token": spelling("eos_token_id"),
                "pad_token": spelling("padding_token_id"), "unk_token": spelling("unknown_token_id"),
            }),
            generation_config: json!({
                "do_sample": !sampling("temp").is_null(), "temperature": sampling("temp"), "top_p": sampling("top_p"),
                "top_k": sampling("top_k"), "min_p": sampling("min_p"), "repetition_penalty": sampling("penalty_repeat"),
            }),
            special_tokens_map: Value::Null,
        })
    }

    /// The parts of `tokenizer.json` that GGUF leaves out, and stands for by a name such as `qwen2`.
    fn word_splitting(&self) -> Result<Value> {
        let by_pattern = |words: &str, digits: &str, after_symbols: &str| {
            let pattern =
                format!(r"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{after_symbols}]*|\s*[\r\n]+|\s+(?!\S)|\s+");
            let split =
                json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
            json!({"type": "Sequence", "pretokenizers": [split, byte_level(false)]})
        };
        let lead = r"[^\r\n\p{L}\p{N}]?";
        let words = format!(r"{CONTRACTION}|{lead}\p{{L}}+");
        let [model, pre] =
            ["model", "pre"].map(|key| self.get(&format!("tokenizer.ggml.{key}")).as_str().unwrap_or("(none)"));
        Ok(match (model, pre) {
            ("gpt2", "llama-bpe" | "llama3" | "smaug-bpe") => {
                json!({"pre_tokenizer": by_pattern(&words, r"\p{N}{1,3}", ""), "model": {"ignore_merges": true}})
            }
            ("gpt2", "qwen2" | "deepseek-r1-qwen") => {
                json!({"normalizer": {"type": "NFC"}, "pre_tokenizer": by_pattern(&words, r"\p{N}", "")})
            }
            ("gpt2", "gpt-4o") => {
                let (upper, lower) = (r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]");
                let words = format!("{lead}{upper}*{lower}+{CONTRACTION}?|{lead}{upper}+{lower}*{CONTRACTION}?");
                json!({"pre_tokenizer": by_pattern(&words, r"\p{N}{1,3}", "/"), "model": {"ignore_merges": true}})
            }
            ("gpt2", "smollm" | "refact") => {
                let digits = json!({"type": "Digits", "individual_digits": true});
                json!({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [digits, byte_level(true)]}})
            }
            _ => {
                return Err(Error::Input(format!(
                    "this GGUF file's tokenizer (`{model:.40}`, splitting words as `{pre:.40}`) is not supported; choose the model's safetensors checkpoint"
                )));
            }
        })
    }
}

fn byte_level(splits_words: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": splits_words})
}
