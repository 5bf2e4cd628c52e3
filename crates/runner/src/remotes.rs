//! Connects to models behind servers, and identifies their weights so that cached responses are reused only for the
//! same weights.

use crate::{
    Environment, Workbench,
    plan::{about, with_model},
    tracker::Tracker,
};
use chrono::{DateTime, Utc};
use domain::{
    Error, Result,
    error::Context,
    model::endpoint::{Endpoint, ProbedModel, Usage},
    results::run::{Provenance, Spec},
    seed::digest,
};
use remote::{PromptFormat, RateLimiter, RemoteModel, Signature};
use std::{path::PathBuf, sync::Arc};
use store::LASTING;
use tokenizer::Tokenizer;

/// Builds a remote model's prompt format. This may download a tokenizer, but never calls the server.
pub async fn voice(
    name: &str,
    endpoint: &Endpoint,
    today: DateTime<Utc>,
    environment: &Environment,
    tracker: &Tracker,
) -> Result<PromptFormat> {
    let Some(source) = &endpoint.tokenizer else { return Ok(PromptFormat::of(endpoint, None)) };
    let mut folder = PathBuf::from(source);
    if !folder.is_absolute() {
        tracker.begin(format!("Fetching {source}"));
        folder = environment.hub.describe(source, |_| Ok(()), &|download| tracker.downloading(download)).await?.folder;
    }
    let tokenizer = with_model(name, move || Tokenizer::open(&folder, today)).await?;
    Ok(PromptFormat::of(endpoint, Some(Arc::new(tokenizer))))
}

/// Finds out what each of an experiment's servers can do. Nothing is stored.
pub async fn probe(spec: &Spec, environment: &Environment) -> Result<Vec<ProbedModel>> {
    if spec.endpoints.is_empty() {
        return Err(Error::Input(
            "the experiment names no server; add models = [{ url = \"…\", name = \"…\" }]".into(),
        ));
    }
    let (mut found, tracker) = (Vec::new(), Tracker::default());
    for (name, endpoint) in &spec.endpoints {
        let (voice, pace) = (
            voice(name, endpoint, Utc::now(), environment, &tracker).await?,
            RateLimiter::new(endpoint.connection.clone(), Usage::default()),
        );
        let (remote, _) =
            RemoteModel::connect(endpoint, voice, Arc::new(pace)).await.map_err(|error| about(name, error))?;
        found.extend(remote.card.served.map(|served| ProbedModel { model: name.clone(), served }));
    }
    Ok(found)
}

/// A remote model, with the signature of the weights that its cached responses came from.
pub struct Connected {
    pub remote: RemoteModel,
    pub signature: Signature,
}

impl Workbench {
    /// Connects to a server, and gives the model the fingerprint of the first stored signature that matches its
    /// weights. If none matches, the new signature is stored.
    pub(crate) async fn connect(
        &self,
        run: &str,
        name: &str,
        endpoint: &Endpoint,
        voice: PromptFormat,
        tracker: &Tracker,
    ) -> Result<Connected> {
        tracker.begin(format!("Probing {name}"));
        let used = self.store.usage(run).await?.remove(name).unwrap_or_default();
        let pace = Arc::new(RateLimiter::new(endpoint.connection.clone(), used));
        tracker.follow(name, Arc::clone(&pace));
        let (mut remote, now) =
            RemoteModel::connect(endpoint, voice, pace).await.map_err(|error| about(name, error))?;
        let scope = remote.card.served.as_ref().is_some_and(|served| served.identified_by.is_empty()).then_some(run);
        for slot in 0_usize.. {
            let key = digest(&("signature", &remote.card.fingerprint, scope, slot));
            let signature = self.store.cache_response(&format!("{LASTING}{key}"), now.clone()).await?;
            let fingerprint = digest(&(key, &signature));
            let is_same = signature.matches(&now, endpoint.connection.tolerance);
            // These weights have changed, and their last use ended without a check. The change may have happened during
            // that use.
            if !is_same && self.store.cached_response::<bool>(&unchecked(&fingerprint)).await?.is_some() {
                self.spoil(&fingerprint).await?;
            } else if is_same && self.store.cached_response::<bool>(&spoilt(&fingerprint)).await?.is_none() {
                remote.card.fingerprint = fingerprint;
                return Ok(Connected { remote, signature });
            }
        }
        unreachable!("a new signature matches itself")
    }

    /// Fails if the weights no longer match `signature`, and then invalidates everything that was cached for them. A
    /// mismatch is tried twice. With no signature, this only checks whether a change was detected earlier.
    pub(crate) async fn confirm(
        &self,
        name: &str,
        endpoint: &Endpoint,
        remote: &RemoteModel,
        signature: Option<&Signature>,
    ) -> Result<()> {
        let is_spoilt = self.store.cached_response::<bool>(&spoilt(&remote.card.fingerprint)).await?.is_some();
        for _ in (0..2).filter(|_| !is_spoilt) {
            match signature {
                Some(signature) if !signature.matches(&remote.sign().await?, endpoint.connection.tolerance) => {}
                _ => return Ok(()),
            }
        }
        self.spoil(&remote.card.fingerprint).await?;
        Err(Error::Failure(format!(
            "model `{name}` no longer answers the probes as it did at the start, so its traces may mix two sets of \
             weights, and get no scores; run the experiment again, which starts afresh. If the server is only noisy, raise `tolerance`"
        )))
    }

    /// Invalidates the weights of any server that has been replaced since `recorded` without a final check. The
    /// replacement may have happened before the run stopped.
    pub(crate) async fn spoil_replaced(&self, recorded: Option<&Provenance>, now: &Provenance) -> Result<()> {
        for old in recorded.map_or(&[][..], |recorded| &recorded.models) {
            let fingerprint = &old.card.fingerprint;
            let is_replaced = now.models.iter().any(|new| new.name == old.name && new.card.fingerprint != *fingerprint);
            if is_replaced && self.store.cached_response::<bool>(&unchecked(fingerprint)).await?.is_some() {
                self.spoil(fingerprint).await?;
            }
        }
        Ok(())
    }

    /// Records that nothing cached under this fingerprint may be used again, and voids the traces that used it.
    async fn spoil(&self, fingerprint: &str) -> Result<()> {
        self.store.cache_response(&spoilt(fingerprint), true).await?;
        self.void_mixed_runs().await?;
        self.store.forget_response(&unchecked(fingerprint)).await
    }

    /// Adds this process's server usage to the store, and reads back the total over all workers.
    pub(crate) async fn settle_usage(&self, run: &str, tracker: &Tracker) -> Result<()> {
        let (store, run, paces) = (self.store.clone(), run.to_string(), tracker.paces());
        let settling = Arc::clone(&tracker.settling).lock_owned().await;
        // This runs as a separate task, so usage that has been taken is stored even if the caller is cancelled.
        let settle = async move {
            let _settling = settling;
            for (name, pace) in paces {
                if let Some(more) = pace.take_unsettled() {
                    store.add_usage(&run, &name, more).await?;
                    pace.settled(store.usage(&run).await?.remove(&name).unwrap_or_default());
                }
            }
            Ok(())
        };
        tokio::spawn(settle).await.or_failure("cannot record a server's usage")?
    }
}

/// The cache key of the flag that says that these weights changed while they were in use.
pub fn spoilt(fingerprint: &str) -> String {
    format!("{LASTING}spoilt:{fingerprint}")
}

/// The cache key of the flag that says that these weights are in use, or were used without a final check.
pub fn unchecked(fingerprint: &str) -> String {
    format!("{LASTING}unchecked:{fingerprint}")
}
