//! The results of model calls, under a hash of all that decides them.

use crate::{Store, from_json, to_json};
use domain::Result;
use serde::{Serialize, de::DeserializeOwned};

/// Begins the key of an entry that could not be computed again, and so is never pruned.
pub const LASTING: &str = "lasting:";

impl Store {
    pub async fn cached_response<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let json: Option<String> = sql!("SELECT value FROM memo WHERE key = $1", key).value(&self.readers).await?;
        json.as_deref().map(from_json).transpose()
    }

    pub async fn forget_response(&self, key: &str) -> Result<()> {
        sql!("DELETE FROM memo WHERE key = $1", key).run(&self.writer).await.map(drop)
    }

    /// Gives what is kept: another process's result if that came first, so that all go on from the same one.
    pub async fn cache_response<T: Serialize + DeserializeOwned>(&self, key: &str, value: T) -> Result<T> {
        let insert =
            sql!("INSERT INTO memo (key, value) VALUES ($1, $2) ON CONFLICT DO NOTHING", key, to_json(&value)?);
        Ok(if insert.run(&self.writer).await? == 1 { value } else { self.cached_response(key).await?.unwrap_or(value) })
    }
}
