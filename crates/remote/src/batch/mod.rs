//! Sends requests through a provider's batch API. Start at [`Batcher::answer`].
//!
//! To its caller, a batched request is only a slow one. Requests that arrive together are gathered into one batch. The
//! [`Ledger`] records which batch each went into, so that a resumed run collects its results and does not pay again.

mod client;

pub use client::BatchClient;

use crate::http::{Attempt, HttpClient, RequestError, TransientFailure};
use domain::{Error, Result, model::endpoint::Endpoint, seed::digest};
use reqwest::header::HeaderMap;
use serde_json::Value;
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::{
    sync::{Mutex, OnceCell},
    time::sleep,
};

/// The limits of one batch, which are well within both providers'.
pub const MAX_REQUESTS: usize = 1000;
const MAX_BYTES: usize = 100 << 20;
/// A batch is sent once no request has joined it for this long.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_POLL: Duration = Duration::from_secs(60);

/// One provider's routes for batches.
#[async_trait::async_trait]
pub trait BatchApi: Send + Sync {
    /// Takes each request's id and body. Returns the new batch, which has an `id`.
    async fn create(&self, client: &BatchClient, requests: &[(String, Value)]) -> Result<Value, RequestError>;

    /// The responses to the requests that were run, in any order. `None` until the batch has ended. An
    /// [`Error::Input`] means that the batch as a whole was refused.
    async fn outcomes(&self, client: &BatchClient, batch: &str) -> Result<Option<Vec<Outcome>>, RequestError>;
}

/// The response to one request of a batch.
pub struct Outcome {
    pub id: String,
    pub status: u16,
    pub body: Value,
}

/// A lasting record of the batch that each request is in.
#[async_trait::async_trait]
pub trait Ledger: Send + Sync {
    async fn batch_of(&self, request: &str) -> Result<Option<String>>;
    async fn record(&self, request: &str, batch: &str) -> Result<()>;
    async fn forget(&self, request: &str) -> Result<()>;
}

/// A batch's outcomes by request. The first request that needs them fetches them for all.
type SharedOutcomes = OnceCell<Result<HashMap<String, Outcome>>>;

pub struct Batcher {
    api: &'static dyn BatchApi,
    client: BatchClient,
    ledger: Arc<dyn Ledger>,
    /// The batch that new requests join.
    open: Mutex<Arc<Gathering>>,
    awaited: Mutex<HashMap<String, Weak<SharedOutcomes>>>,
    /// Identifies the model's weights, so that a request is never answered from other weights' batch.
    fingerprint: String,
    /// The requests that this process has had a reply to.
    answered: Mutex<HashSet<String>>,
}

/// The requests for one batch.
#[derive(Default)]
struct Gathering {
    /// Their bodies by id, and their size in bytes.
    requests: Mutex<(BTreeMap<String, Value>, usize)>,
    /// The batch's id. The first request that needs it sends the batch.
    batch: OnceCell<Result<String>>,
}

impl Batcher {
    pub fn new(
        api: &'static dyn BatchApi,
        (endpoint, fingerprint): (&Endpoint, &str),
        headers: HeaderMap,
        ledger: Arc<dyn Ledger>,
    ) -> Result<Self> {
        let client = BatchClient::new(endpoint, headers)?;
        let (open, awaited, answered) = Default::default();
        Ok(Self { api, client, ledger, open, awaited, fingerprint: fingerprint.into(), answered })
    }

    /// Makes one attempt at a request. These APIs take no seed, so `seed` tells two samples of one prompt apart.
    pub async fn answer(&self, model: &HttpClient, body: &Value, seed: Option<u64>) -> Attempt {
        let id = digest(&(&self.fingerprint, body, seed));
        let answer = async {
            // A request is made again only if its reply was invalid or empty, so it needs a new batch.
            if self.answered.lock().await.remove(&id) {
                self.ledger.forget(&id).await?;
            }
            let batch = match self.ledger.batch_of(&id).await? {
                Some(batch) => batch,
                None => self.join(&id, body).await?,
            };
            let shared = self.shared_outcomes(&batch).await;
            let outcome = match shared.get_or_init(|| self.wait_for(model, &batch)).await {
                Ok(outcomes) => outcomes.get(&id).map(|outcome| (outcome.status, outcome.body.clone())),
                Err(refusal @ Error::Input(_)) => {
                    return self.ledger.forget(&id).await.and(Err(Error::Failure(refusal.to_string())));
                }
                Err(error) => return Err(error.clone()),
            };
            // A reply stays in the ledger, because the run may stop before it is cached.
            match outcome {
                Some((200, _)) => drop(self.answered.lock().await.insert(id.clone())),
                _ => self.ledger.forget(&id).await?,
            }
            Ok(outcome)
        };
        match answer.await.map_err(RequestError::Other)? {
            Some((status, body)) => model.interpret(status, None, Ok(body)),
            None => Ok(Err(TransientFailure::new("a batch ended without running a request".into()))),
        }
    }

    /// Adds a request to the open batch, and returns that batch's id once it has been sent.
    async fn join(&self, id: &str, body: &Value) -> Result<String> {
        let gathering = {
            let mut open = self.open.lock().await;
            let gathering = Arc::clone(&open);
            let is_full = {
                let (requests, bytes) = &mut *gathering.requests.lock().await;
                requests.insert(id.into(), body.clone());
                *bytes += body.to_string().len();
                requests.len() >= MAX_REQUESTS || *bytes >= MAX_BYTES
            };
            if is_full {
                *open = Arc::default();
            }
            gathering
        };
        gathering.batch.get_or_init(|| self.send(&gathering)).await.clone()
    }

    async fn send(&self, gathering: &Arc<Gathering>) -> Result<String> {
        let mut seen = 0;
        let requests = loop {
            sleep(QUIET).await;
            let (mut open, mut held) = (self.open.lock().await, gathering.requests.lock().await);
            if std::mem::replace(&mut seen, held.0.len()) == seen {
                if Arc::ptr_eq(&open, gathering) {
                    *open = Arc::default();
                }
                break Vec::from_iter(std::mem::take(&mut held.0));
            }
        };
        let created = self.api.create(&self.client, &requests).await;
        let created = created.map_err(|error| Error::from(error).prefixed("cannot create a batch"));
        let batch = created.map_err(|error| if let Error::Input(why) = error { Error::Failure(why) } else { error })?;
        let batch = batch["id"].as_str().ok_or_else(|| Error::Failure("the server gave a batch no `id`".into()))?;
        for (id, _) in &requests {
            self.ledger.record(id, batch).await?;
        }
        Ok(batch.into())
    }

    async fn shared_outcomes(&self, batch: &str) -> Arc<SharedOutcomes> {
        let mut awaited = self.awaited.lock().await;
        let shared = awaited.get(batch).and_then(Weak::upgrade).unwrap_or_default();
        awaited.retain(|_, other| other.strong_count() > 0);
        awaited.insert(batch.into(), Arc::downgrade(&shared));
        shared
    }

    async fn wait_for(&self, model: &HttpClient, batch: &str) -> Result<HashMap<String, Outcome>> {
        let mut wait = Duration::from_secs(1);
        loop {
            match self.api.outcomes(&self.client, batch).await {
                Ok(Some(outcomes)) => return Ok(outcomes.into_iter().map(|one| (one.id.clone(), one)).collect()),
                Ok(None) => model.limiter.announce_wait(wait, format!("the batch {batch} has not ended")),
                // Providers delete a batch's results after about a month. Its requests are then sent again.
                Err(RequestError::Rejected(rejection)) if rejection.status == 404 => return Ok(HashMap::new()),
                Err(error @ RequestError::Rejected(_)) => return Err(Error::Failure(Error::from(error).to_string())),
                Err(RequestError::Other(error)) => return Err(error),
            }
            sleep(wait).await;
            wait = LONGEST_POLL.min(2 * wait);
        }
    }
}
