//! The interface to an embedding model.

use crate::Result;

/// A model that measures how similar two texts are in meaning.
#[async_trait::async_trait]
pub trait Embedder: Send + Sync {
    /// The text's embedding, normalised to length 1.
    async fn embed(&self, text: &str) -> Result<Vec<f32>>;

    /// The cosine similarity of the two texts' embeddings.
    async fn similarity(&self, first: &str, second: &str) -> Result<f64> {
        Ok(cosine(&self.embed(first).await?, &self.embed(second).await?))
    }
}

/// The cosine similarity of two embeddings. Both must have length 1.
pub fn cosine(first: &[f32], second: &[f32]) -> f64 {
    first.iter().zip(second).map(|(a, b)| f64::from(a * b)).sum()
}
