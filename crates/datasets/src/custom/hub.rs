//! Chooses and downloads the files of a hub dataset that make up one split of one configuration.

use super::{
    file_format::FileFormat,
    limits::{self, MAX_BYTES},
    messages::quoted_list,
};
use domain::{Error, Result, error::unknown_name, experiment::custom_dataset::ColumnMapping};
use fetch::{DatasetContents, Hub, ProgressCallback};
use regex::Regex;
use serde_json::Value;
use std::{collections::BTreeMap, path::PathBuf, sync::LazyLock};

/// The words that identify each split in a file's path. They are the same as in Hugging Face's `datasets` library.
const SPLITS: [(&str, &[&str]); 3] = [
    ("test", &["test", "testing", "eval", "evaluation"]),
    ("validation", &["validation", "valid", "val", "dev"]),
    ("train", &["train", "training"]),
];
const NOT_DATA: [&str; 6] =
    ["dataset_infos.json", "dataset_info.json", "dataset_dict.json", "state.json", "config.json", "requirements.txt"];

static SHARD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(.+?)-\d{5}-of-\d{5}").expect("valid pattern"));

/// The paths of each split's files, by the split's name.
type Splits = BTreeMap<String, Vec<String>>;

/// Downloads the files of `owner/name` that the settings select, and returns their paths in the cache.
pub async fn fetch(
    hub: &Hub,
    name: &str,
    mapping: &ColumnMapping,
    on_progress: ProgressCallback<'_>,
) -> Result<Vec<PathBuf>> {
    let choose = |contents: &DatasetContents| {
        choose(contents, mapping).map_err(|problem| Error::Input(format!("hf:{name}: {problem}")))
    };
    hub.dataset(name, mapping.revision.as_deref().unwrap_or("main"), choose, on_progress).await
}

/// A note for the user that names the files and the commit behind these cache paths.
pub fn source_note(paths: &[PathBuf]) -> Option<String> {
    let paths: Vec<String> = paths.iter().map(|path| path.to_string_lossy().replace('\\', "/")).collect();
    let within = paths.iter().map(|path| path.rsplit_once("/snapshots/")?.1.split_once('/'));
    let (commits, files): (Vec<&str>, Vec<&str>) = within.collect::<Option<Vec<_>>>()?.into_iter().unzip();
    Some(format!("It was read from {}, at commit {}.", quoted_list(files), commits.first()?))
}

fn choose(contents: &DatasetContents, mapping: &ColumnMapping) -> Result<Vec<String>, String> {
    let is_data = |path: &&str| {
        let is_hidden = path.split('/').any(|part| part.starts_with('.'));
        !is_hidden && !path.ends_with(".md") && !NOT_DATA.contains(&path.rsplit('/').next().unwrap_or(path))
    };
    let files: Vec<&str> = contents.files.keys().map(String::as_str).filter(is_data).collect();
    let mut configs = declared_configs(&contents.card, &files);
    // If the card's patterns match no file, infer the configs from the paths. This happens on the hub's branch of
    // converted Parquet files, whose paths differ from those of the main branch.
    if configs.values().flat_map(Splits::values).all(Vec::is_empty) {
        configs = inferred_configs(&files);
    }
    if configs.is_empty() {
        return Err("it has no Parquet, JSON, CSV or xlsx files; try `revision = \"refs/convert/parquet\"`".into());
    }
    let splits = pick("config", configs, &mapping.config, &[])?;
    let files = pick("split", splits, &mapping.split, &[&["test"], SPLITS[1].1].concat())?;
    if files.is_empty() {
        Err("its README names files for this split, but it has none of them; choose another `split`".into())
    } else if let Some(file) = files.iter().find(|file| FileFormat::from_name(file).is_none()) {
        Err(format!("{file} is in a format that cannot be read; try `revision = \"refs/convert/parquet\"`"))
    } else if files.iter().fold(0u64, |total, file| total.saturating_add(contents.files[file])) > MAX_BYTES {
        Err(limits::too_large())
    } else {
        Ok(files)
    }
}

/// Picks a config or a split: the one that the user named, else the first in `preferred`, else the only one.
fn pick<T>(
    setting: &str,
    mut all: BTreeMap<String, T>,
    named: &Option<String>,
    preferred: &[&str],
) -> Result<T, String> {
    let names: Vec<String> = all.keys().cloned().collect();
    if let Some(name) = named {
        return all.remove(name).ok_or_else(|| unknown_name(setting, name, names.iter().map(String::as_str)));
    }
    let only = names.first().filter(|_| names.len() == 1).map(String::as_str);
    preferred.iter().copied().chain(only).find_map(|name| all.remove(name)).ok_or_else(|| match names.first() {
        Some(first) => {
            format!("it has the {setting}s {}; choose one, as in `{setting} = {first:?}`", quoted_list(&names))
        }
        None => "this config has no Parquet, JSON, CSV or xlsx files; choose another".into(),
    })
}

/// The configs that the dataset card declares. Their `data_files` are glob patterns, with or without split names.
fn declared_configs(card: &Value, files: &[&str]) -> BTreeMap<String, Splits> {
    let each = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let name = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let config = |config: &Value| {
        let folder = config["data_dir"].as_str().map_or(String::new(), |folder| format!("{folder}/"));
        let matching = |patterns: &Value| -> Vec<&str> {
            let patterns: Vec<Regex> =
                each(patterns).iter().filter_map(|pattern| glob(&format!("{folder}{}", pattern.as_str()?))).collect();
            files.iter().copied().filter(|file| patterns.iter().any(|pattern| pattern.is_match(file))).collect()
        };
        let split = |name: String, patterns: &Value| (name, matching(patterns).into_iter().map(String::from).collect());
        let splits = match &config["data_files"] {
            Value::Null => by_split(&matching(&"**".into())),
            Value::Object(splits) => splits.iter().map(|(name, patterns)| split(name.clone(), patterns)).collect(),
            Value::Array(splits) if splits.iter().all(Value::is_object) => {
                splits.iter().map(|entry| split(name(&entry["split"]), &entry["path"])).collect()
            }
            patterns => [split("train".into(), patterns)].into(),
        };
        (name(&config["config_name"]), splits)
    };
    each(&card["configs"]).iter().filter(|config| config.is_object()).map(config).collect()
}

/// Compiles one pattern of `data_files`, or returns `None` if it is malformed. `*` and `?` stay within one folder, and
/// `**` crosses folders wherever it stands.
///
/// `globset` is not used because it matches bytes: its `?` would silently skip a file whose name is not ASCII.
fn glob(pattern: &str) -> Option<Regex> {
    let parts: Vec<&str> = pattern.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let mut pattern = regex::escape(&parts.join("/"));
    let wildcards = [(r"\*\*/", "(.{0,}/){0,1}"), (r"\*\*", ".{0,}"), (r"\*", "[^/]*"), (r"\?", "[^/]")];
    // A character class such as `[0-9]` is written the same way in a glob and in a regular expression.
    let classes = [(r"\[!", "[^"), (r"\[", "["), (r"\]", "]"), (r"\-", "-")];
    for (escaped, meaning) in wildcards.into_iter().chain(classes) {
        pattern = pattern.replace(escaped, meaning);
    }
    Regex::new(&format!("^{pattern}$")).ok()
}

/// Infers the configs if the card declares none. Each folder is a config, unless it is `data` or is named for a split.
fn inferred_configs(files: &[&str]) -> BTreeMap<String, Splits> {
    let mut folders = BTreeMap::<String, Vec<&str>>::new();
    for file in files {
        let parts: Vec<&str> = file.split('/').collect();
        let config_parts = parts[..parts.len() - 1].iter().filter(|part| **part != "data" && !is_split(part));
        let folder = config_parts.copied().collect::<Vec<_>>().join("/");
        folders.entry(if folder.is_empty() { "default".into() } else { folder }).or_default().push(file);
    }
    folders.into_iter().map(|(name, files)| (name, by_split(&files))).filter(|(_, splits)| !splits.is_empty()).collect()
}

fn is_split(word: &str) -> bool {
    SPLITS.iter().any(|(_, words)| words.contains(&word))
}

/// Groups files into splits by their paths. A file whose path names no split becomes a split of its own, under the
/// file's name, so that unrelated files are never joined.
fn by_split(files: &[&str]) -> Splits {
    let mut splits = Splits::new();
    for &file in files {
        let mut parts = file.rsplit('/');
        let name = parts.next().unwrap_or(file);
        let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
        let shard = SHARD.captures(name).map(|captures| captures[1].to_string());
        let word = || {
            let lower = stem.to_lowercase();
            let words: Vec<&str> =
                lower.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| is_split(word)).collect();
            words.last().map(|word| word.to_string())
        };
        let split = parts.find(|part| is_split(part)).map(String::from).or(shard).or_else(word);
        // A text file that names no split is more likely a licence than a table.
        if FileFormat::from_name(name).is_some() && (split.is_some() || !name.to_lowercase().ends_with(".txt")) {
            splits.entry(split.unwrap_or(stem.into())).or_default().push(file.into());
        }
    }
    // Rename a split to its standard name, such as `val` to `validation`. If two splits are synonyms, such as `val` and
    // `dev`, both keep their names.
    for (name, words) in SPLITS {
        if let [only] = words.iter().filter(|word| splits.contains_key(**word)).collect::<Vec<_>>()[..] {
            let files = splits.remove(*only).unwrap_or_default();
            splits.insert(name.into(), files);
        }
    }
    // Datasets often have the same rows in two formats, so keep only the preferred format.
    for files in splits.values_mut() {
        let best = files.iter().map(|file| FileFormat::from_name(file)).min().flatten();
        files.retain(|file| FileFormat::from_name(file) == best);
    }
    splits
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn chosen(files: &str, card: &Value, settings: Value) -> String {
        let contents =
            DatasetContents { files: files.split(' ').map(|file| (file.into(), 1)).collect(), card: card.clone() };
        choose(&contents, &serde_json::from_value(settings).unwrap())
            .map_or_else(|problem| problem, |files| files.join(" "))
    }

    #[test]
    fn without_a_card_the_paths_give_the_configs_and_splits() {
        let shards = "data/test-00000-of-00002.parquet data/test-00001-of-00002.parquet";
        for (files, settings, expected) in [
            (&*format!("README.md data/train-00000-of-00001.parquet {shards}"), json!({}), shards),
            ("train.csv dev.csv LICENSE.txt", json!({}), "dev.csv"),
            ("train.csv dev.csv", json!({"split": "train"}), "train.csv"),
            ("dev/a_dev.csv val/a_val.csv", json!({}), "val/a_val.csv"),
            ("quiz.jsonl dataset_infos.json .gitattributes", json!({}), "quiz.jsonl"),
            ("test.csv test.parquet latest.csv", json!({}), "test.parquet"),
            ("easy/test/0000.parquet hard/test/0000.parquet", json!({"config": "hard"}), "hard/test/0000.parquet"),
            ("easy/test-0.parquet hard/test-0.parquet", json!({}), "it has the configs `easy`, `hard`; choose one"),
            ("easy.csv hard.csv", json!({}), "it has the splits `easy`, `hard`; choose one"),
            ("test.csv", json!({"split": "tset"}), "unknown split `tset`; the nearest is `test`"),
            ("test.csv", json!({"config": "main"}), "unknown config `main`"),
            ("quiz.py data.zip", json!({}), "it has no Parquet"),
        ] {
            let chosen = chosen(files, &Value::Null, settings);
            assert!(chosen == expected || expected.contains(' ') && chosen.starts_with(expected), "{files}: {chosen}");
        }
    }

    #[test]
    fn only_a_double_star_crosses_folders() {
        let files = ["a.csv", "d/a.csv", "d/e/a.csv", "d/e/f/b.csv", "{a,b}.csv"];
        for (pattern, expected) in [
            ("**", "a.csv d/a.csv d/e/a.csv d/e/f/b.csv {a,b}.csv"),
            ("**/a.csv", "a.csv d/a.csv d/e/a.csv"),
            ("d/**/?.csv", "d/a.csv d/e/a.csv d/e/f/b.csv"),
            ("d/**.csv", "d/a.csv d/e/a.csv d/e/f/b.csv"),
            ("./d//*", "d/a.csv"),
            ("d/**/[!a].csv", "d/e/f/b.csv"),
            ("{a,b}.csv", "{a,b}.csv"),
        ] {
            let matcher = glob(pattern).unwrap();
            let matched: Vec<&str> = files.into_iter().filter(|file| matcher.is_match(file)).collect();
            assert_eq!(matched.join(" "), expected, "{pattern}");
        }
        assert!(glob("caf?.csv").unwrap().is_match("café.csv"));
    }

    #[test]
    fn a_card_overrules_the_paths() {
        let files = "a/test-0.parquet a/test-1.parquet a/x/test-2.parquet b.csv c/dev.json c/train.json d.jsonl.gz";
        let card = json!({"configs": [
            {"config_name": "a", "data_files": [{"split": "test", "path": "a/test-*"}, {"split": "x", "path": ["b.*"]}]},
            {"config_name": "b", "data_files": "./b.csv"},
            {"config_name": "c", "data_dir": "c"},
            {"config_name": "d", "data_files": ["d.*"]},
            {"config_name": 2024, "data_files": {"test": "**/test-[1-2].parquet"}},
        ]});
        for (settings, expected) in [
            (json!({"config": "a"}), "a/test-0.parquet a/test-1.parquet"),
            (json!({"config": "a", "split": "x"}), "b.csv"),
            (json!({"config": "b"}), "b.csv"),
            (json!({"config": "c"}), "c/dev.json"),
            (json!({"config": "2024"}), "a/test-1.parquet a/x/test-2.parquet"),
            (
                json!({"config": "d"}),
                "d.jsonl.gz is in a format that cannot be read; try `revision = \"refs/convert/parquet\"`",
            ),
            (json!({}), "it has the configs `2024`, `a`, `b`, `c`, `d`; choose one, as in `config = \"2024\"`"),
        ] {
            assert_eq!(chosen(files, &card, settings), expected);
        }
    }
}
