//! Looking inside a model: its residual stream, and its attention between the steps of a reply.

use super::overlay::OverlayRequest;
use crate::{Result, parse::steps::Span};
use serde::Serialize;
use serde_json::Value;
use std::pin::Pin;

/// A text for the model to read, and the passages of it that are measured.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InspectRequest {
    /// A rendered prompt, followed by a reply.
    pub text: String,
    /// Byte spans of `text`, in order.
    pub spans: Vec<Span>,
    /// The adapter or steering to apply.
    pub under: Option<OverlayRequest>,
}

/// The size of a model's residual stream.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ResidualShape {
    pub layers: usize,
    pub width: usize,
}

/// A computation whose result [`InspectableModel::cached`] can store.
pub type Computation<'a> = Pin<Box<dyn Future<Output = Result<Value>> + Send + 'a>>;

/// The measurements that need a model's activations. They are too large to store, so a test reduces them and passes the
/// result through [`Self::cached`].
#[async_trait::async_trait]
pub trait InspectableModel: Send + Sync {
    fn shape(&self) -> ResidualShape;

    /// For the token at the end of each span: the residual stream after each layer, as `[layer, width]`.
    async fn residuals(&self, request: &InspectRequest) -> Result<Vec<Vec<f32>>>;

    /// Hides each of the spans with the indexes `masked` from all later tokens, in every head and layer. For each,
    /// returns one value for every later span: the mean over its tokens of KL(original prediction ‖ masked prediction),
    /// in nats.
    async fn masking_effects(&self, request: &InspectRequest, masked: &[usize]) -> Result<Vec<Vec<f64>>>;

    /// The attention that each span receives, as `[layer][head][span]`. It is the mean weight from a token of one span
    /// to a token of the other, averaged over the spans that are at least `gap` later. The last `gap` spans have no
    /// value.
    async fn attention_received(&self, request: &InspectRequest, gap: usize) -> Result<Vec<Vec<Vec<f64>>>>;

    /// Returns the result that is stored for this model under `key`, or else runs `compute` and stores its result.
    async fn cached(&self, _key: &str, compute: Computation<'_>) -> Result<Value> {
        compute.await
    }
}
