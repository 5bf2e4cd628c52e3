//! What the environment variables say about this machine. None of it changes a result.

use datasets::Sources;
use domain::{Error, Result};
use fetch::Hub;
use std::path::PathBuf;

#[derive(Clone)]
pub struct Environment {
    pub home: PathBuf,
    pub datasets: Sources,
    pub hub: Hub,
    pub engine: engine::Options,
}

impl Environment {
    pub fn from_variables() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        if variable("THROUGHLINE_DATABASE_URL").is_some() {
            return Err(Error::Input(
                "THROUGHLINE_DATABASE_URL is set, but this version stores runs in SQLite only; unset it".into(),
            ));
        }
        let home =
            variable("THROUGHLINE_HOME").map(PathBuf::from).or_else(|| Some(dirs::data_dir()?.join("throughline")));
        let home =
            home.ok_or_else(|| Error::Input("there is no data folder to keep runs in; set THROUGHLINE_HOME".into()))?;
        let datasets = variable("THROUGHLINE_DATASETS")
            .map_or_else(|| Sources::pinned(home.join("datasets")), |folder| Sources::Folder(folder.into()));
        let mut engine = engine::Options::default();
        if let Some(text) = variable("THROUGHLINE_CACHE_MB") {
            let megabytes =
                text.to_str().and_then(|text| text.trim().parse::<u32>().ok()).filter(|&megabytes| megabytes > 0);
            let refusal = || {
                Error::Input(format!("THROUGHLINE_CACHE_MB is {text:?}; set it to a number of megabytes, such as 1024"))
            };
            engine.cache_bytes = (megabytes.ok_or_else(refusal)? as usize) << 20;
        }
        Ok(Self { home, datasets, hub: Hub::from_env()?, engine })
    }
}
