//! Any model, with each call's result kept under a hash of all that decides it. Resuming is running again.

use domain::{
    Result,
    model::{Card, Generate, Generation, Message, Model, Query, Work},
    seed::digest,
};
use serde::{Serialize, de::DeserializeOwned};
use store::Store;

pub struct Memoised<M> {
    pub model: M,
    pub store: Store,
}

impl<M: Model> Memoised<M> {
    async fn call<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        request: &impl Serialize,
        compute: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let key = digest(&(kind, &self.model.card().fingerprint, request));
        if let Some(result) = self.store.recall(&key).await? {
            return Ok(result);
        }
        let result = compute.await?;
        self.store.remember(&key, &result).await?;
        Ok(result)
    }
}

#[async_trait::async_trait]
impl<M: Model> Model for Memoised<M> {
    fn card(&self) -> &Card {
        self.model.card()
    }

    fn render(&self, messages: &[Message]) -> Result<String> {
        self.model.render(messages)
    }

    fn escape(&self, text: &str) -> String {
        self.model.escape(text)
    }

    async fn generate(&self, request: &Generate) -> Result<Generation> {
        self.call("generate", request, self.model.generate(request)).await
    }

    async fn read_out(&self, query: &Query) -> Result<Vec<f64>> {
        self.call("read out", query, self.model.read_out(query)).await
    }

    fn work(&self) -> Work {
        self.model.work()
    }
}
