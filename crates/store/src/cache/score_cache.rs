//! Caches a run's derived scores, so that a later process need not read and resample the run again.

use crate::{Store, from_json, to_json};
use domain::{Result, results::run::Run};
use serde::{Serialize, de::DeserializeOwned};

impl Store {
    /// Returns the cached scores only if this build derived them from this revision of the run.
    pub async fn cached_scores<T: DeserializeOwned>(&self, run: &Run, build: &str) -> Result<Option<T>> {
        let text = "SELECT scores FROM kept_scores WHERE run = $1 AND revision = $2 AND build = $3";
        let json: Option<String> = sql!(text, run.id, run.revision, build).value(&self.readers).await?;
        Ok(json.and_then(|json| from_json(&json).ok()))
    }

    pub async fn cache_scores(&self, run: &Run, build: &str, scores: &impl Serialize) -> Result<()> {
        let text = "INSERT INTO kept_scores (run, revision, build, scores) VALUES ($1, $2, $3, $4)
            ON CONFLICT (run) DO UPDATE SET revision = $2, build = $3, scores = $4";
        sql!(text, run.id, run.revision, build, to_json(scores)?).run(&self.writer).await.map(drop)
    }
}
