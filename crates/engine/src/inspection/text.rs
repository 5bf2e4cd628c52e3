//! A text to inspect, as tokens.

use crate::model::ModelMetadata;
use domain::{
    Error, Result,
    model::{inspection::InspectRequest, overlay::Overlay},
};
use std::ops::Range;

pub struct InspectedText {
    /// The tokens, up to the end of the last span.
    pub tokens: Vec<u32>,
    /// The tokens of each span. A token that overlaps two spans belongs to the first, so a span can be empty.
    pub spans: Vec<Range<usize>>,
    /// The adapter or steering, and the first token under it.
    pub overlay: Option<(Overlay, usize)>,
}

impl InspectedText {
    pub fn new(metadata: &ModelMetadata, InspectRequest { text, spans, under }: &InspectRequest) -> Result<Self> {
        let (mut tokens, bytes) = metadata.tokenizer.tokens.encode_with_spans(text)?;
        let starting_before = |offset: usize| bytes.partition_point(|token| token.start < offset);
        // Nothing predicts the first token, so it is in no span.
        let mut end = 1;
        let spans = Vec::from_iter(spans.iter().map(|span| {
            let start = bytes.partition_point(|token| token.end <= span.start).max(end);
            end = starting_before(span.end).max(start);
            start..end
        }));
        if end > tokens.len() {
            return Err(Error::Input("a text to inspect needs a prompt, and must hold its passages".into()));
        } else if end > metadata.config.context {
            return Err(Error::TooLong { tokens: end, limit: metadata.config.context });
        }
        tokens.truncate(end);
        metadata.check_tokens(tokens.iter())?;
        let overlay =
            under.as_ref().map(|under| (under.overlay.clone(), starting_before(under.from).saturating_sub(1)));
        Ok(Self { tokens, spans, overlay })
    }
}
