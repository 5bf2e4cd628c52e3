//! A run's models behind servers: connecting to them, and making sure that stored results are these weights' own.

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

/// Fetches the tokenizer, and asks the server nothing.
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

/// What each of an experiment's servers can do. Nothing is stored.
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

/// A server's model, with the signature that its stored results go with.
pub struct Connected {
    pub remote: RemoteModel,
    pub signature: Signature,
}

impl Workbench {
    /// Its fingerprint is that of the first stored signature which matches; if none does, this one is stored.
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
            // They were last used with no check at the end, and have changed since: perhaps before that end.
            if !is_same && self.store.cached_response::<bool>(&unchecked(&fingerprint)).await?.is_some() {
                self.spoil(&fingerprint).await?;
            } else if is_same && self.store.cached_response::<bool>(&spoilt(&fingerprint)).await?.is_none() {
                remote.card.fingerprint = fingerprint;
                return Ok(Connected { remote, signature });
            }
        }
        unreachable!("a new signature matches itself")
    }

    /// If the weights have changed while they were in use, nothing that was stored for them is ever used again. Without
    /// a signature to hold them to, it only asks whether that has been found before.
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

    /// A server that now describes itself otherwise may have changed before a run that never checked it had stopped.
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

    /// Records that nothing which was stored under this fingerprint is to be used again.
    async fn spoil(&self, fingerprint: &str) -> Result<()> {
        self.store.cache_response(&spoilt(fingerprint), true).await?;
        self.void_mixed_runs().await?;
        self.store.forget_response(&unchecked(fingerprint)).await
    }

    /// Adds what this process has used to the store, and learns what others have.
    pub(crate) async fn settle_usage(&self, run: &str, tracker: &Tracker) -> Result<()> {
        let (store, run, paces) = (self.store.clone(), run.to_string(), tracker.paces());
        let settling = Arc::clone(&tracker.settling).lock_owned().await;
        // In a task of its own, what has been taken is stored even if the caller is dropped.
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

/// It is in the memo once the weights behind a fingerprint are known to have changed while they were in use.
pub fn spoilt(fingerprint: &str) -> String {
    format!("{LASTING}spoilt:{fingerprint}")
}

/// It is in the memo from the start of the weights' use until they have been checked at its end.
pub fn unchecked(fingerprint: &str) -> String {
    format!("{LASTING}unchecked:{fingerprint}")
}
