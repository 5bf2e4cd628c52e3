//! The compact form of the readouts' prompts, which the store and the dashboard use.
//!
//! A readout asks for the answer after part of the reasoning, so its prompt repeats the start of the trace. In full,
//! the prompts of a trace grow with the square of its length. A compact prompt is `BYTES:REST`: the length of the
//! prefix that it shares with the trace's own prompt and text, and then the rest.

use super::Trace;
use crate::{Error, Result, model::readout::Readout};

impl Trace {
    /// Rewrites the readouts' prompts in the compact form, unless they have it already.
    pub fn compact_prompts(&mut self) {
        if std::mem::replace(&mut self.has_compact_prompts, true) {
            return;
        }
        let full_text = self.prompt_and_text();
        for readout in &mut self.evidence.readouts {
            let shared = shared_bytes(&full_text, &readout.prompt);
            readout.prompt = format!("{shared}:{}", &readout.prompt[shared..]);
        }
    }

    /// Reverses [`Self::compact_prompts`].
    pub fn expand_prompts(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.has_compact_prompts) {
            return Ok(());
        }
        let full_text = self.prompt_and_text();
        for readout in &mut self.evidence.readouts {
            readout.prompt = expand(&full_text, &readout.prompt)
                .ok_or_else(|| Error::Failure("a readout's prompt is damaged".into()))?;
        }
        Ok(())
    }

    /// The full prompt of one of this trace's readouts, whether or not the prompts are compact.
    pub fn readout_prompt(&self, readout: &Readout) -> String {
        let expanded = self.has_compact_prompts.then(|| expand(&self.prompt_and_text(), &readout.prompt));
        expanded.flatten().unwrap_or_else(|| readout.prompt.clone())
    }

    fn prompt_and_text(&self) -> String {
        format!("{}{}", self.reasoning.prompt, self.reasoning.text)
    }
}

/// The length of the longest prefix of whole characters that both texts have.
fn shared_bytes(first: &str, second: &str) -> usize {
    // Whole blocks are compared first, which is many times quicker than comparing byte by byte.
    const BLOCK: usize = 256;
    let (a, b) = (first.as_bytes(), second.as_bytes());
    let start = BLOCK * a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK)).take_while(|(a, b)| a == b).count();
    first.floor_char_boundary(start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count())
}

fn expand(full_text: &str, compact: &str) -> Option<String> {
    let (shared, rest) = compact.split_once(':')?;
    Some([full_text.get(..shared.parse().ok()?)?, rest].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compact_prompts_keep_only_what_differs_from_the_trace_and_expand_again() {
        let (mut full, long) = (Trace::default(), "x".repeat(600));
        (full.reasoning.prompt, full.reasoning.text) = ("Q:".into(), format!("{long}é end"));
        // `é` and `è` have the same first byte.
        let prompts = ["Q:So".into(), format!("Q:{long}è"), format!("Q:{long}é end!"), "7:other".into(), String::new()];
        full.evidence.readouts = prompts.clone().map(|prompt| Readout { prompt, ..Readout::default() }).into();

        let mut trace = full.clone();
        trace.compact_prompts();
        trace.compact_prompts();
        let compact = Vec::from_iter(trace.evidence.readouts.iter().map(|readout| readout.prompt.as_str()));
        assert_eq!(compact, ["2:So", "602:è", "608:!", "0:7:other", "0:"]);
        for form in [&trace, &full] {
            assert!(form.evidence.readouts.iter().map(|readout| form.readout_prompt(readout)).eq(prompts.clone()));
        }

        let mut damaged = trace.clone();
        damaged.evidence.readouts[0].prompt = "603:".into();
        assert!(damaged.expand_prompts().is_err());
        assert_eq!((trace.expand_prompts(), trace), (Ok(()), full));
    }
}
