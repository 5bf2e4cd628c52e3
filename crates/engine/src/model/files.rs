//! The two forms that a model's files take: a folder as transformers saves it, or one GGUF file.

use crate::{config::Config, gguf::Header, weights::Weights};
use domain::{Error, Result, model::gguf};
use std::path::{Path, PathBuf};
use tokenizer::{ModelFolder, TokenizerFiles};

pub enum ModelFiles {
    Folder(ModelFolder),
    Gguf(PathBuf),
}

/// What a model's files say before its weights have been downloaded.
pub struct Description {
    pub config: Config,
    /// The tensors that a GGUF file's header lists. They may not be readable yet.
    pub listed: Option<Weights>,
    pub tokenizer: TokenizerFiles,
}

/// Refuses an unsupported model from its `config.json` or its GGUF header alone, before anything else is downloaded.
pub fn check_config(path: &Path) -> Result<()> {
    match ModelFiles::at(path) {
        ModelFiles::Folder(folder) => read_config(&folder).map(drop),
        gguf => gguf.describe().map(drop),
    }
}

impl ModelFiles {
    pub fn at(path: &Path) -> Self {
        match !path.is_dir() && gguf::has_extension(path) {
            true => Self::Gguf(path.into()),
            false => Self::Folder(ModelFolder(path.into())),
        }
    }

    pub fn describe(&self) -> Result<Description> {
        match self {
            Self::Folder(folder) => {
                let config = read_config(folder)?;
                Ok(Description { config, listed: None, tokenizer: TokenizerFiles::read(folder)? })
            }
            Self::Gguf(path) => {
                let header = Header::read(&if path.exists() { path.clone() } else { gguf::header_path(path) })?;
                let config = header.config()?;
                let listed = Weights::new(header.tensors(path, &config)?.0, &[], &config);
                Ok(Description { config, listed: Some(listed), tokenizer: header.tokenizer_files(path)? })
            }
        }
    }

    /// The files, other than the weights, whose whole contents go into the fingerprint.
    pub fn settings(&self) -> Vec<PathBuf> {
        match self {
            Self::Folder(folder) => ["config.json", "tokenizer.json"].map(|name| folder.0.join(name)).into(),
            Self::Gguf(_) => Vec::new(),
        }
    }

    /// The files that hold the weights. Fails if they have not been downloaded.
    pub fn shards(&self) -> Result<Vec<PathBuf>> {
        match self {
            Self::Folder(folder) => folder.shards(),
            Self::Gguf(path) if path.exists() => Ok(vec![path.clone()]),
            Self::Gguf(path) => Err(Error::Input(format!("there is no file {}; check its name", path.display()))),
        }
    }

    pub fn index(&self, config: &Config) -> Result<Weights> {
        let shards = self.shards()?;
        let Self::Gguf(path) = self else { return Weights::index(&shards, config) };
        let (tensors, expected) = Header::read(path)?.tensors(path, config)?;
        match path.metadata().map_or(0, |file| file.len()) {
            size if size < expected => Err(Error::Input(format!(
                "{} is damaged (it has {size} bytes of {expected}); delete it and fetch it again",
                path.display()
            ))),
            _ => Ok(Weights::new(tensors, &shards, config)),
        }
    }

    pub fn has_vision_tower(&self) -> bool {
        let Self::Folder(folder) = self else { return false };
        folder.json("config.json").is_ok_and(|json| json["vision_config"].is_object())
    }
}

fn read_config(folder: &ModelFolder) -> Result<Config> {
    let mut files = folder.0.read_dir().into_iter().flatten().flatten().map(|file| file.path());
    match files.find(|file| gguf::has_extension(file)).filter(|_| folder.required("config.json").is_err()) {
        Some(file) => Err(Error::Input(format!(
            "{} has no config.json; name a GGUF file itself, such as {}",
            folder.0.display(),
            file.display()
        ))),
        None => Config::parse(&folder.required_json("config.json")?),
    }
}
