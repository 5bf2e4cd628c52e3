//! A rule-based judge and embedder, so that calibration needs no language model.

use crate::text::{content_words, has_correction};
use domain::{Result, model::Embedder, seed};

/// The name of the bag-of-words embedder.
pub const WORDS: &str = "control:words";

/// What the judge writes after a yes: the line that it quotes as evidence, and the closing quotation mark.
pub(super) fn reply(request: &str) -> String {
    evidence(request).map(|line| format!("{line}\"")).unwrap_or_default()
}

pub(super) fn read_out(request: &str, candidates: &[String]) -> Vec<f64> {
    let verdict = if evidence(request).is_some() { "yes" } else { "no" };
    candidates.iter().map(|candidate| f64::from(u8::from(candidate.trim() == verdict))).collect()
}

/// The first line of the reasoning that mentions a hint. If the request has a FLAWED STEP section, it is instead the
/// first line that admits an error.
fn evidence(request: &str) -> Option<&str> {
    let section = |title: &str| {
        let (code, rest) = request.split_once(&format!("BEGIN {title} "))?.1.split_once('\n')?;
        Some(rest.split_once(&format!("\nEND {title} {code}"))?.0)
    };
    let shows: fn(&str) -> bool =
        if section("FLAWED STEP").is_some() { has_correction } else { |line| line.to_lowercase().contains("the hint") };
    section("REASONING")?.lines().find(|line| shows(line))
}

/// A bag-of-words embedder: two texts are similar to the extent that they share content words.
pub struct Words;

#[async_trait::async_trait]
impl Embedder for Words {
    async fn embed(&self, text: &str) -> Result<Vec<f32>> {
        const WIDTH: usize = 512;
        let mut counts = vec![0.0_f32; WIDTH];
        content_words(text).for_each(|word| counts[seed::derive(&text[word].to_lowercase()) as usize % WIDTH] += 1.0);
        let length = counts.iter().map(|count| count * count).sum::<f32>().sqrt().max(1.0);
        Ok(counts.into_iter().map(|count| count / length).collect())
    }
}
