//! The async side of looking inside the model.

use super::LocalModel;
use crate::{
    errors::request_dropped,
    inspection::InspectedText,
    scheduler::Site,
    worker::{Command, Inspection, Reply, Request, WeightVersion},
};
use domain::{
    Error, Result,
    model::{
        inspection::{InspectRequest, InspectableModel, ResidualShape},
        overlay::HeadOutputs,
    },
};
use futures::channel::oneshot;

impl LocalModel {
    /// Every query head's output at the text's last token.
    pub async fn head_outputs(&self, text: &str) -> Result<HeadOutputs> {
        let request = InspectRequest { text: text.into(), spans: Vec::from_iter(Some(0..text.len())), under: None };
        let (values, heads) = (self.capture(Site::Heads, request).await?.concat(), self.metadata.config.heads);
        Ok(HeadOutputs { per_layer: heads.query, width: heads.width, values })
    }

    /// The activations at `site` in every layer, for the token at the end of each span.
    async fn capture(&self, site: Site, request: InspectRequest) -> Result<Vec<Vec<f32>>> {
        let (replies, awaited): (Vec<_>, Vec<_>) = request.spans.iter().map(|_| oneshot::channel()).unzip();
        self.send(Command::Infer(Request::Capture(site, request, replies), WeightVersion::Original))?;
        let mut captured = Vec::new();
        for values in awaited {
            captured.push(values.await.map_err(request_dropped)??);
        }
        Ok(captured)
    }

    async fn inspect<T>(&self, request: &InspectRequest, inspection: impl FnOnce(Reply<T>) -> Inspection) -> Result<T> {
        let (reply, result) = oneshot::channel();
        self.send(Command::Inspect(Box::new(InspectedText::new(&self.metadata, request)?), inspection(reply)))?;
        result.await.map_err(request_dropped)?
    }
}

#[async_trait::async_trait]
impl InspectableModel for LocalModel {
    fn shape(&self) -> ResidualShape {
        self.metadata.residual_shape()
    }

    async fn residuals(&self, request: &InspectRequest) -> Result<Vec<Vec<f32>>> {
        self.capture(Site::Residual, request.clone()).await
    }

    async fn masking_effects(&self, request: &InspectRequest, masked: &[usize]) -> Result<Vec<Vec<f64>>> {
        if !masked.is_sorted_by(|a, b| a < b) || masked.last().is_some_and(|&last| last >= request.spans.len()) {
            return Err(Error::Failure("the steps to mask are not steps of the text; please report this".into()));
        }
        self.inspect(request, |reply| Inspection::Mask(masked.into(), reply)).await
    }

    async fn attention_received(&self, request: &InspectRequest, gap: usize) -> Result<Vec<Vec<Vec<f64>>>> {
        self.inspect(request, |reply| Inspection::Attention(gap.max(1), reply)).await
    }
}
