//! Connects to models behind servers, and identifies their weights so that cached responses are reused only for the
//! same weights.

use super::{
    batch_ledger::StoredLedger,
    mixed_weights::{changed_key, invalidate, unchecked_key},
};
use crate::{
    environment::Environment,
    plan::planner::{about_model, load_prompt_format},
    progress::ProgressTracker,
};
use chrono::Utc;
use domain::{
    Error, Result,
    model::endpoint::{Endpoint, ProbedModel, Usage},
    results::run::{Run, Spec},
    seed::digest,
};
use remote::{PromptFormat, RateLimiter, RemoteModel, Signature};
use std::sync::Arc;
use store::{PERMANENT_PREFIX, Store};

/// Finds out what each of an experiment's servers can do. Nothing is stored.
pub async fn probe(spec: &Spec, environment: &Environment) -> Result<Vec<ProbedModel>> {
    if spec.endpoints.is_empty() {
        return Err(Error::Input(
            "the experiment names no server; add models = [{ url = \"…\", name = \"…\" }]".into(),
        ));
    }
    let (mut probed, tracker) = (Vec::new(), ProgressTracker::default());
    for (name, endpoint) in &spec.endpoints {
        let (prompt_format, limiter) = (
            load_prompt_format(name, endpoint, Utc::now(), environment, &tracker).await?,
            RateLimiter::new(endpoint.connection.clone(), Usage::default()),
        );
        let (remote, _) = RemoteModel::connect(endpoint, prompt_format, Arc::new(limiter))
            .await
            .map_err(|error| about_model(name, error))?;
        probed.extend(remote.card.served.map(|served| ProbedModel { model: name.clone(), served }));
    }
    Ok(probed)
}

/// A remote model, with the signature of the weights that its cached responses came from.
pub struct ConnectedRemote {
    pub remote: RemoteModel,
    pub signature: Signature,
}

/// Connects to a server, and gives the model the fingerprint of the first stored signature that matches its
/// weights. If none matches, the new signature is stored.
pub async fn connect(
    store: &Store,
    run: &Run,
    name: &str,
    endpoint: &Endpoint,
    prompt_format: PromptFormat,
    tracker: &ProgressTracker,
) -> Result<ConnectedRemote> {
    tracker.begin(format!("Probing {name}"));
    let used = store.usage(&run.id).await?.remove(name).unwrap_or_default();
    let limiter = Arc::new(RateLimiter::new(endpoint.connection.clone(), used));
    tracker.follow(name, Arc::clone(&limiter));
    let (mut remote, now) =
        RemoteModel::connect(endpoint, prompt_format, limiter).await.map_err(|error| about_model(name, error))?;

    // If nothing identifies the weights, responses are reused only within the run. All scans of one run count as one, so
    // that a trial on a few transcripts is not paid for again.
    let scope = run.spec.experiment.scan_of().map_or(run.id.clone(), |scanned| format!("scans of {}", scanned.run));
    let scope = remote.card.served.as_ref().is_some_and(|served| served.identified_by.is_empty()).then_some(&scope);
    for slot in 0_usize.. {
        let key = digest(&("signature", &remote.card.fingerprint, scope, slot));
        let signature = store.cache_response(&format!("{PERMANENT_PREFIX}{key}"), now.clone()).await?;
        let fingerprint = digest(&(key, &signature));
        let is_same = signature.matches(&now, endpoint.connection.tolerance);
        // The server no longer has the weights of this stored signature, and their last use ended without a check. They
        // may have changed during that use, so the responses cached for them cannot be trusted.
        if !is_same && store.cached_response::<bool>(&unchecked_key(&fingerprint)).await?.is_some() {
            invalidate(store, &fingerprint).await?;
        } else if is_same && store.cached_response::<bool>(&changed_key(&fingerprint)).await?.is_none() {
            remote.card.fingerprint = fingerprint;
            if endpoint.connection.batch {
                remote.use_batches(endpoint, Arc::new(StoredLedger(store.clone())))?;
            }
            return Ok(ConnectedRemote { remote, signature });
        }
    }
    unreachable!("a new signature matches itself")
}
