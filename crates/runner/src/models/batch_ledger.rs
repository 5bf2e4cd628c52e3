//! Keeps, in the store, which of a provider's batches each unanswered request is in.

use domain::Result;
use remote::Ledger;
use store::{PERMANENT_PREFIX, Store};

pub struct StoredLedger(pub Store);

#[async_trait::async_trait]
impl Ledger for StoredLedger {
    async fn batch_of(&self, request: &str) -> Result<Option<String>> {
        self.0.cached_response(&key(request)).await
    }

    async fn record(&self, request: &str, batch: &str) -> Result<()> {
        self.0.cache_response(&key(request), batch.to_string()).await.map(drop)
    }

    async fn forget(&self, request: &str) -> Result<()> {
        self.0.forget_response(&key(request)).await
    }
}

fn key(request: &str) -> String {
    format!("{PERMANENT_PREFIX}batch:{request}")
}
