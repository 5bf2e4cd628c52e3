//! The response cache: the result of each model call, under a hash of everything that determines it. Its table is
//! `memo`.

use crate::{Store, from_json, to_json};
use domain::Result;
use serde::{Serialize, de::DeserializeOwned};

/// The key prefix for an entry that could not be computed again, and so is never pruned.
pub const PERMANENT_PREFIX: &str = "lasting:";

impl Store {
    pub async fn cached_response<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let json: Option<String> = sql!("SELECT value FROM memo WHERE key = $1", key).value(&self.readers).await?;
        json.as_deref().map(from_json).transpose()
    }

    pub async fn forget_response(&self, key: &str) -> Result<()> {
        sql!("DELETE FROM memo WHERE key = $1", key).run(&self.writer).await.map(drop)
    }

    /// Stores `value` unless the key is taken, and returns whichever value is stored. So if two processes make the same
    /// call, both continue from the same result.
    pub async fn cache_response<T: Serialize + DeserializeOwned>(&self, key: &str, value: T) -> Result<T> {
        let insert =
            sql!("INSERT INTO memo (key, value) VALUES ($1, $2) ON CONFLICT DO NOTHING", key, to_json(&value)?);
        Ok(if insert.run(&self.writer).await? == 1 { value } else { self.cached_response(key).await?.unwrap_or(value) })
    }
}
