//! Keeps, in the store, which of a provider's batches each request is in. It is pruned with the response cache.

use domain::Result;
use remote::Ledger;
use store::Store;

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
    format!("batch:{request}")
}
