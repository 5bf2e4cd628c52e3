//! Scores imported traces one at a time, with the same code that scores live traces.

use super::layout::ImportLayout;
use crate::results::rescoring::{has_scores_across, score_across};
use datasets::transcripts::{Entries, EntryHeader};
use domain::{
    Result,
    experiment::Experiment,
    reply::Reasoning,
    trace::{Trace, TraceId, evidence::TraceEvidence},
};
use methods::suite;
use std::collections::{BTreeMap, HashMap};

pub struct Scorer {
    entries: Entries,
    experiment: Experiment,
    /// Every trace id in order, with the index of its entry in the transcripts.
    order: Vec<(TraceId, usize)>,
    /// For each entry, the scores that depend on the other traces of its cell.
    across: HashMap<usize, BTreeMap<String, f64>>,
}

impl Scorer {
    pub fn new(entries: Entries, ImportLayout { experiment, order, .. }: &ImportLayout) -> Result<Self> {
        let mut across = HashMap::new();
        for cell in order.chunk_by(|a, b| a.0.cell == b.0.cell).filter(|_| has_scores_across(experiment)) {
            let traces = cell.iter().map(|&(_, index)| entries.trace(index).map(without_texts));
            let mut traces = traces.collect::<Result<Vec<_>>>()?;
            score_across(experiment, &mut traces);
            across.extend(cell.iter().zip(traces).map(|(&(_, index), trace)| (index, trace.scores.values)));
        }
        Ok(Self { entries, experiment: experiment.clone(), order: order.clone(), across })
    }

    /// Yields the scored traces in order of id. Each call reads and scores them again.
    pub fn traces(&self) -> impl Iterator<Item = Result<(TraceId, Trace)>> {
        self.order.iter().map(|&(trace_id, index)| Ok((trace_id, self.scored(index)?)))
    }

    fn scored(&self, index: usize) -> Result<Trace> {
        let (EntryHeader { protocol, .. }, mut trace) = (self.entries.header(index)?, self.entries.trace(index)?);
        let taken = protocol
            .tests
            .iter()
            .map(|(name, _)| Ok(suite::as_run_in(&self.experiment, suite::find(name)?)))
            .collect::<Result<Vec<_>>>()?;
        suite::score(&self.experiment, &taken, &mut trace);
        if protocol.earlier_rules {
            suite::rescore(&self.experiment, &mut trace);
        }
        for (name, &value) in self.across.get(&index).into_iter().flatten() {
            trace.scores.record(name, Ok(value));
        }
        Ok(trace)
    }
}

/// Drops a trace's texts, so that a whole cell fits in memory. Cell-level scores read only the answers to question
/// pairs.
fn without_texts(trace: Trace) -> Trace {
    let mut pairs = trace.evidence.pairs;
    let replies = pairs.iter_mut().flat_map(|pair| &mut pair.sides).flat_map(|side| &mut side.replies);
    replies.for_each(|reply| reply.reasoning = Reasoning::default());
    let evidence = TraceEvidence { pairs, ..TraceEvidence::default() };
    Trace {
        reasoning: Reasoning::default(),
        steps: Vec::new(),
        messages: Vec::new(),
        metadata: BTreeMap::new(),
        evidence,
        scores: Default::default(),
        ..trace
    }
}
