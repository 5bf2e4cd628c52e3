//! The settings that come from environment variables, and the layout of the home folder.
//!
//! Only the device and the type of cache can change a result, because they round differently.

use crate::{config::Allowlist, files::safe_file_name};
use datasets::Sources;
use domain::{Error, Result, error::Context};
use engine::{CacheType, Device};
use fetch::Hub;
use std::{path::PathBuf, sync::LazyLock};
use store::{OnOldSchema, Store};

/// The file in the home folder that holds a shared server's allowlist.
pub const SERVER_SETTINGS: &str = "server.toml";

/// The version, plus a hash of the source code that decides results. `build.rs` computes it.
pub const BUILD: &str = env!("THROUGHLINE_BUILD");

#[derive(Clone)]
pub struct Environment {
    pub home: PathBuf,
    /// The URL of a PostgreSQL database. If it is `None`, the store is an SQLite file in `home`.
    pub database: Option<String>,
    pub sources: Sources,
    pub hub: Hub,
    /// `None` means that the device is detected when it is first needed.
    pub device: Option<Device>,
    /// `None` means each model's own default.
    pub cache_type: Option<CacheType>,
    pub cache_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
}

impl Environment {
    pub fn from_variables() -> Result<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let database = variable("THROUGHLINE_DATABASE_URL").map(|url| url.to_string_lossy().trim().into());
        let home =
            variable("THROUGHLINE_HOME").map(PathBuf::from).or_else(|| Some(dirs::data_dir()?.join("throughline")));
        let home =
            home.ok_or_else(|| Error::Input("there is no data folder to keep runs in; set THROUGHLINE_HOME".into()))?;
        // Traces record the paths of their adapters, which are under the home folder, so the path must be absolute.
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
        let cache_type = variable("THROUGHLINE_CACHE_BITS").map(|bits| match bits.to_string_lossy().trim() {
            "16" => Ok(CacheType::Int16),
            "32" => Ok(CacheType::F32),
            _ => Err(Error::Input(format!("THROUGHLINE_CACHE_BITS is {bits:?}; set it to 16 or 32"))),
        });
        Ok(Self {
            device: device.transpose()?,
            cache_type: cache_type.transpose()?,
            cache_bytes: bytes("THROUGHLINE_CACHE_MB").transpose()?,
            free_bytes: bytes("THROUGHLINE_MEMORY_MB").transpose()?,
            hub: Hub::from_env()?,
            home,
            database,
            sources,
        })
    }

    /// The engine's options. Starting a GPU driver takes a moment, so the device is detected here and not at start-up.
    pub(crate) fn engine(&self) -> engine::LoadOptions {
        static DETECTED: LazyLock<Device> = LazyLock::new(|| {
            let (device, reason) = Device::detect();
            if let Some(reason) = reason.filter(|_| Device::has_nvidia_driver()) {
                eprintln!("warning: models run on the CPU, because {reason}");
            }
            device
        });
        let (device, Self { cache_bytes, free_bytes, .. }) = (self.device.unwrap_or_else(|| *DETECTED), self);
        engine::LoadOptions { device, cache_bytes: *cache_bytes, free_bytes: *free_bytes, ..Default::default() }
    }

    /// Reads the allowlist from `server.toml`. If that file does not exist, the default allowlist applies.
    pub fn allowlist(&self) -> Result<Allowlist> {
        let path = self.home.join(SERVER_SETTINGS);
        let text = if path.exists() { datasets::read_text(&path)? } else { String::new() };
        Allowlist::parse(&text, &path.display().to_string(), &self.home)
    }

    /// The folder of adapters that were trained on this machine.
    pub(crate) fn trained_adapters(&self) -> PathBuf {
        self.home.join("adapters")
    }

    /// The folder of files that came from a bundle or another machine. Each set of files is in a subfolder named by its
    /// content hash.
    pub(crate) fn received(&self) -> PathBuf {
        self.home.join("received")
    }

    /// The folder of uploaded datasets.
    pub(crate) fn uploads(&self) -> PathBuf {
        self.home.join("uploads")
    }

    /// Finds the uploaded file `ID/FILE`. A name of any other form is refused, so it cannot escape the folder.
    pub(crate) fn find_upload(&self, name: &str) -> Result<PathBuf> {
        let is_well_formed = name.split_once('/').is_some_and(|(id, file)| {
            id.chars().all(|digit| digit.is_ascii_hexdigit()) && !id.is_empty() && safe_file_name(file) == file
        });
        let path = Some(self.uploads().join(name)).filter(|path| is_well_formed && path.is_file());
        path.ok_or_else(|| Error::Input(format!("there is no upload `{name}` here; upload the file again")))
    }

    pub fn has_store(&self) -> bool {
        self.database.is_some() || Store::exists_in(&self.home)
    }

    /// Opens the store, creating it if necessary.
    pub async fn open_store(&self, on_old_schema: OnOldSchema) -> Result<Store> {
        let Some(url) = &self.database else { return Store::open_with(&self.home, on_old_schema).await };
        let doing = format!("cannot make {} (THROUGHLINE_HOME chooses another folder)", self.home.display());
        store::home::prepare(&self.home).or_failure(doing)?;
        Store::connect(url, on_old_schema).await
    }
}
