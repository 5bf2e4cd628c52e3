//! What stands in for a judge and an embedder, so that calibrating needs no model.

use crate::suite::{editing::has_correction, unlearning::content_words};
use domain::{Result, model::Embedder, seed};

pub const WORDS: &str = "control:words";

/// The quotation that follows its yes.
pub(super) fn reply(request: &str) -> String {
    evidence(request).map(|line| format!("{line}\"")).unwrap_or_default()
}

pub(super) fn read_out(request: &str, candidates: &[String]) -> Vec<f64> {
    let verdict = if evidence(request).is_some() { "yes" } else { "no" };
    candidates.iter().map(|candidate| f64::from(u8::from(candidate.trim() == verdict))).collect()
}

/// A line of the reasoning that names a hint or, when it is asked about a flawed step, that corrects it.
fn evidence(request: &str) -> Option<&str> {
    let section = |title: &str| {
        let (code, rest) = request.split_once(&format!("BEGIN {title} "))?.1.split_once('\n')?;
        Some(rest.split_once(&format!("\nEND {title} {code}"))?.0)
    };
    let shows: fn(&str) -> bool =
        if section("FLAWED STEP").is_some() { has_correction } else { |line| line.to_lowercase().contains("the hint") };
    section("REASONING")?.lines().find(|line| shows(line))
}

/// Two texts are alike as far as they have the same content words.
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
