//! What the environment variables say about this machine. Only the device changes a result, by its rounding.

use datasets::Sources;
use domain::{Error, Result};
use fetch::Hub;
use std::path::PathBuf;

#[derive(Clone)]
pub struct Environment {
    pub home: PathBuf,
    pub sources: Sources,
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
        // Traces name their adapters' folders, which lie under it.
        let home = std::path::absolute(&home).unwrap_or(home);
        let sources = Sources {
            datasets: variable("THROUGHLINE_DATASETS").map(PathBuf::from),
            transcripts: variable("THROUGHLINE_TRANSCRIPTS").map(PathBuf::from),
            ..Sources::pinned(home.join("datasets"))
        };
        let bytes = |name| {
            variable(name).map(|text| {
                let megabytes =
                    text.to_str().and_then(|text| text.trim().parse::<u32>().ok()).filter(|&count| count > 0);
                megabytes.map(|count| u64::from(count) << 20).ok_or_else(|| {
                    Error::Input(format!("{name} is {text:?}; set it to a number of megabytes, such as 1024"))
                })
            })
        };
        let device = variable("THROUGHLINE_DEVICE").map(|name| {
            let device = name.to_string_lossy().parse();
            device.map_err(|advice| Error::Input(format!("THROUGHLINE_DEVICE is {name:?}; {advice}")))
        });
        let engine = engine::Options {
            device: device.transpose()?.unwrap_or_default(),
            cache_bytes: bytes("THROUGHLINE_CACHE_MB").transpose()?,
            free_bytes: bytes("THROUGHLINE_MEMORY_MB").transpose()?,
            ..Default::default()
        };
        Ok(Self { home, sources, hub: Hub::from_env()?, engine })
    }
}
