//! The results of model calls, under a hash of all that decides them.

use crate::{READING, Store, WRITING, from_json, to_json};
use domain::{Result, error::Context};
use serde::{Serialize, de::DeserializeOwned};

impl Store {
    pub async fn recall<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let query = sqlx::query_scalar::<_, String>("SELECT value FROM memo WHERE key = $1").bind(key);
        query.fetch_optional(&self.readers).await.or_failure(READING)?.as_deref().map(from_json).transpose()
    }

    pub async fn remember(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let query = sqlx::query("INSERT INTO memo (key, value) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        query.bind(key).bind(to_json(value)?).execute(&self.writer).await.map(drop).or_failure(WRITING)
    }
}
