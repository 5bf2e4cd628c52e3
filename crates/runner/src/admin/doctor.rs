//! The `doctor` command's checks. Each examines something that a run depends on, and says how to fix it.

use crate::{
    config::QUICKSTART_MODEL,
    environment::{BUILD, Environment},
    models::remotes::probe,
};
use domain::{
    Error, Result,
    error::Context,
    humanize::{format_bytes, pluralize},
    model::endpoint::Endpoint,
    results::run::Spec,
};
use engine::{Device, ReportLine};
use serde::Serialize;
use store::{OnOldSchema, Store};

/// The memory and the disk space that the quickstart needs, with a margin.
const MIN_MEMORY: u64 = 2_000_000_000;
const MIN_DISK: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Check {
    pub check: String,
    pub health: Health,
    pub message: String,
}

type Outcome = Result<(Health, String)>;

/// Runs every check, and passes each result to `report` as soon as it is known. The servers that are probed are those
/// in `server.toml` and in the experiment.
pub async fn check_installation(experiment: Option<&Spec>, mut report: impl FnMut(Check) -> Result<()>) -> Result<()> {
    let mut record = |check: &str, outcome: Outcome| {
        let (health, message) = outcome.unwrap_or_else(|error| (Health::Failed, error.to_string()));
        report(Check { check: check.into(), health, message })
    };
    record("build", Ok((Health::Ok, build())))?;
    let environment = match Environment::from_variables() {
        Ok(environment) => environment,
        Err(error) => return record("variables", Err(error)),
    };
    record("device", device(&environment))?;
    record("memory", memory(&environment))?;
    record("home", home(&environment))?;
    record("store", store(&environment).await)?;
    record("hub", hub(&environment).await)?;
    let sources = &environment.sources;
    for (variable, folder) in
        [("THROUGHLINE_DATASETS", &sources.datasets), ("THROUGHLINE_TRANSCRIPTS", &sources.transcripts)]
    {
        let Some(folder) = folder else { continue };
        let outcome = std::fs::read_dir(folder)
            .or_input(format!("{variable} is {}; correct it, or unset it to download", folder.display()));
        record("datasets", outcome.map(|_| (Health::Ok, format!("{variable} is {}", folder.display()))))?;
    }
    let mut endpoints = experiment.map(|spec| spec.endpoints.clone()).unwrap_or_default();
    match environment.allowlist() {
        Ok(allowlist) => endpoints.extend(allowlist.endpoints),
        Err(error) => record("server.toml", Err(error))?,
    }
    if endpoints.is_empty() {
        record(
            "endpoints",
            Ok((Health::Ok, "none in server.toml; name an experiment to have its servers probed".into())),
        )?;
    }
    for (name, endpoint) in endpoints {
        record("endpoint", server(name, endpoint, &environment).await)?;
    }
    Ok(())
}

/// Checks the GPU's kernels against the CPU, and times them. This needs no download.
pub fn check_device(mut report: impl FnMut(Check) -> Result<()>) -> Result<()> {
    let mut record = |check: &str, health, message| report(Check { check: check.into(), health, message });
    record("build", Health::Ok, build())?;
    // If the user named no device, try the first CUDA device, so that the report says why it cannot be used.
    let device = Environment::from_variables()?.device.unwrap_or(Device::Cuda(0));
    let examined = device.description().and_then(|description| {
        record("device", Health::Ok, description)?;
        engine::benchmark_gpu(device, &mut |ReportLine { name, has_passed, message }| {
            record(&name, if has_passed { Health::Ok } else { Health::Failed }, message)
        })
    });
    examined.or_else(|error| record("device", Health::Failed, error.to_string()))
}

fn build() -> String {
    format!("{BUILD} for {} on {}", std::env::consts::OS, std::env::consts::ARCH)
}

fn device(environment: &Environment) -> Outcome {
    let (device, no_gpu) = environment.device.map_or_else(Device::detect, |device| (device, None));
    device.free_bytes()?;
    let (name, cores) =
        (device.description()?, pluralize(std::thread::available_parallelism().map_or(1, usize::from), "core"));
    let (health, outcome) = match name {
        _ if device.is_gpu() => (Health::Ok, format!("{name}, beside {cores}")),
        _ if name.contains("avx") => (Health::Ok, format!("{name} on {cores}")),
        _ => (Health::Warning, format!("{name} on {cores}, without the fast kernels; for long runs, use a server")),
    };
    let Some(reason) = no_gpu else { return Ok((health, outcome)) };
    Ok((
        if Device::has_nvidia_driver() { Health::Warning } else { health },
        format!("{outcome}. No GPU is used: {reason}"),
    ))
}

fn memory(environment: &Environment) -> Outcome {
    let device = environment.device.unwrap_or_else(|| Device::detect().0);
    let free = environment.free_bytes.map_or_else(|| device.free_bytes(), Ok)?;
    Ok(match free {
        ..MIN_MEMORY => {
            (Health::Warning, format!("only {} for models; close other programs, or use a server", format_bytes(free)))
        }
        _ => (Health::Ok, format!("{} for models; `run --dry-run` says what one needs", format_bytes(free))),
    })
}

fn home(Environment { home, .. }: &Environment) -> Outcome {
    let doing = format!("cannot write in {} (THROUGHLINE_HOME chooses another folder)", home.display());
    let nearest = home.ancestors().find(|folder| folder.exists()).unwrap_or(home);
    tempfile::tempfile_in(nearest).or_failure(&doing)?;
    let (free, home) = (fs4::available_space(nearest).or_failure(doing)?, home.display());
    Ok(match free {
        ..MIN_DISK => (
            Health::Warning,
            format!("{home} has only {} free; `throughline disk` shows what can go", format_bytes(free)),
        ),
        _ => (Health::Ok, format!("{home}, with {} free", format_bytes(free))),
    })
}

async fn store(environment: &Environment) -> Outcome {
    if !environment.has_store() {
        return Ok((Health::Ok, "none yet; the first run makes it".into()));
    }
    let store = environment.open_store(OnOldSchema::Leave).await?;
    let outcome = contents(&store).await;
    store.close().await;
    // Opening the store has already made its folder private, where permissions allow that.
    match outcome? {
        (_, facts) if !store.is_shared() && store::home::is_exposed(&environment.home) => Ok((
            Health::Warning,
            format!(
                "{facts}; other accounts can read it, so run `chmod 700` on its folder, or move it to one of your own"
            ),
        )),
        outcome => Ok(outcome),
    }
}

async fn contents(store: &Store) -> Outcome {
    if let Some(damage) = store.check_integrity().await? {
        return Err(Error::Failure(format!("it is damaged ({damage}); keep a copy of it, and restore a backup")));
    }
    let (stored, current) = (store.schema_version().await, Store::latest_schema_version());
    if stored < current {
        let advice =
            format!("the next command migrates it to {current}, so take a `backup` first if it holds anything");
        return Ok((Health::Warning, format!("it has version {stored}; {advice}")));
    }
    let (runs, workers) = (pluralize(store.runs().await?.len(), "run"), store.live_workers().await?.len());
    let (kind, queued) = (if store.is_shared() { "PostgreSQL" } else { "SQLite" }, store.queued_runs().await?.len());
    let facts =
        format!("{kind}, version {}, with {runs} and {}", Store::latest_schema_version(), pluralize(workers, "worker"));
    Ok(match (queued, workers) {
        (1.., 0) => {
            (Health::Warning, format!("{facts}; {queued} queued will wait for `throughline serve` or `worker`"))
        }
        _ => (Health::Ok, facts),
    })
}

async fn hub(Environment { hub, .. }: &Environment) -> Outcome {
    let cache = hub.cache.display();
    if hub.offline {
        return Ok((Health::Warning, format!("HF_HUB_OFFLINE is set, so only the models in {cache} can be used")));
    }
    hub.check_reachable(QUICKSTART_MODEL).await?;
    let token = if hub.token.is_some() { "with a token" } else { "with no token, which gated models need" };
    Ok((Health::Ok, format!("it answers, {token}; models are kept in {cache}")))
}

async fn server(name: String, mut endpoint: Endpoint, environment: &Environment) -> Outcome {
    // A run would retry, but a check should report the first failure.
    endpoint.connection.retries = 0;
    let probed = probe(&Spec { endpoints: [(name, endpoint)].into(), ..Spec::default() }, environment).await?;
    Ok((Health::Ok, probed.iter().map(|model| model.sentence()).collect()))
}
