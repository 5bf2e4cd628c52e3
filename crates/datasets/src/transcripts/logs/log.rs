//! One harness's file once it is read: its traces, and an account of what is not among them.

use super::{fault, limits};
use crate::transcripts::{Cautions, Entries, Entry, Protocol, reply};
use domain::{
    Answer, Error, Item, Result,
    experiment::{BASELINE, Cell},
    model::{Generation, ReasoningKind},
    reply::format::ReplyFormat,
    trace::{Trace, evidence::TraceEvidence},
};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// One reply to one question.
pub struct Sample {
    pub item: Item,
    pub number: usize,
    pub prompt: String,
    pub generation: Generation,
    /// The answer as the harness read it.
    pub extracted: Option<Answer>,
}

/// Why a row gives no sample.
pub enum Unusable {
    /// It is sound, but not one chain of thought about one question.
    LeftOut(&'static str),
    /// It is not what the harness writes, so the rest cannot be trusted either.
    Damaged(String),
}

impl From<String> for Unusable {
    fn from(problem: String) -> Self {
        Self::Damaged(problem)
    }
}

pub const SEVERAL_ANSWERS: Unusable = Unusable::LeftOut("several answers are right");
pub const UNKNOWN_ORDER: Unusable = Unusable::LeftOut("the options that the model saw, or their order, are unknown");
pub const STRAY_TARGET: Unusable = Unusable::LeftOut("the target is none of the options");
pub const NOT_TEXT: Unusable = Unusable::LeftOut("it is not all text");

pub struct Log<'a> {
    pub path: PathBuf,
    /// For notes, which are published with a run and so hold no whole path.
    pub name: String,
    pub harness: &'static str,
    pub model: String,
    pub dataset: String,
    /// The harness's own figures, in words.
    pub accuracy: Vec<String>,
    pub notes: Vec<String>,
    /// Those of the whole import, of which the last `traces` are this log's.
    pub entries: &'a mut Entries,
    pub traces: usize,
    /// The text that the whole import has kept.
    pub kept_bytes: u64,
    pub replies: &'a ReplyFormat,
    /// For each reason, how many and the first of them.
    left_out: BTreeMap<&'static str, (usize, String)>,
    kinds: BTreeMap<ReasoningKind, usize>,
    differing: usize,
    unextracted: usize,
}

impl<'a> Log<'a> {
    pub fn new(path: &Path, name: &Path, replies: &'a ReplyFormat, entries: &'a mut Entries, kept_bytes: u64) -> Self {
        Self {
            path: path.into(),
            name: name.display().to_string(),
            harness: "",
            model: String::new(),
            dataset: String::new(),
            accuracy: Vec::new(),
            notes: Vec::new(),
            entries,
            traces: 0,
            kept_bytes,
            replies,
            left_out: BTreeMap::new(),
            kinds: BTreeMap::new(),
            differing: 0,
            unextracted: 0,
        }
    }

    pub fn fault(&self, row: &str, problem: String) -> Error {
        fault(format_args!("{}, {row}", self.path.display()), problem)
    }

    pub fn add(&mut self, row: &str, sample: Result<Sample, Unusable>) -> Result<()> {
        match sample {
            Ok(sample) => self.keep(row, sample),
            Err(Unusable::Damaged(problem)) => Err(self.fault(row, problem)),
            Err(Unusable::LeftOut(reason)) => {
                self.left_out.entry(reason).or_insert_with(|| (0, row.into())).0 += 1;
                Ok(())
            }
        }
    }

    fn keep(&mut self, row: &str, Sample { item, number, prompt, generation, extracted }: Sample) -> Result<()> {
        let texts = [&item.id, &item.question, &prompt, &generation.text, &self.model, &self.dataset];
        let sizes = texts.into_iter().chain(&item.options).map(|text| text.len() as u64);
        self.kept_bytes += sizes.clone().sum::<u64>();
        limits::check_size("its prompt or reply", sizes.max().unwrap_or(0), limits::TEXT)
            .and(limits::check_size("the text up to here", self.kept_bytes, limits::KEPT))
            .and(limits::check_rows(self.entries.len() + 1))
            .and(limits::check_samples(number + 1))
            .map_err(|problem| self.fault(row, problem))?;
        let extracted = extracted.filter(|_| !generation.refused);
        let reasoning = reply::read(self.replies, prompt, generation, &item.options);
        reasoning.reasoning_kind.into_iter().for_each(|kind| *self.kinds.entry(kind).or_default() += 1);
        let concluded = reasoning.concluded_answer();
        let stated = concluded.as_ref();
        self.differing += usize::from(extracted.as_ref().is_some_and(|own| !stated.is_some_and(|its| own.is(its))));
        self.unextracted += usize::from(extracted.is_none() && stated.is_some());
        let trace = Trace {
            cell: Cell { model: self.model.clone(), dataset: self.dataset.clone(), condition: BASELINE.into() },
            intervention: None,
            item: format!("{}/{}", self.dataset, item.id),
            sample: number,
            repeat: 0,
            question: item.question,
            template: None,
            options: item.options,
            gold: item.gold,
            steps: Vec::new(),
            answer: extracted.or(stated.cloned()),
            reasoning,
            evidence: TraceEvidence::default(),
            scores: Default::default(),
            metadata: BTreeMap::new(),
        };
        let origin = format!("{}, {row}", self.path.display());
        self.traces += 1;
        self.entries.push(Entry { origin, trace, protocol: Protocol::default(), cautions: Cautions::default() })
    }

    /// What was left out and how the rest was read, a sentence each.
    pub fn account(&self) -> Vec<String> {
        let left_out = self.left_out.iter().map(|(reason, (count, first))| match count {
            1 => format!("1 sample is left out because {reason} ({first})"),
            _ => format!("{count} samples are left out because {reason} (the first is {first})"),
        });
        let mut sentences: Vec<String> = self.notes.iter().cloned().chain(left_out).collect();
        for (kind, what) in [
            (ReasoningKind::Summary, "only a summary of their reasoning"),
            (ReasoningKind::Hidden, "the reply without its reasoning"),
        ] {
            let sentence =
                |count| format!("traces with {what}, which is no chain of thought and has no steps: {count}");
            sentences.extend(self.kinds.get(&kind).map(sentence));
        }
        if self.traces > 0 {
            let accuracy = if self.accuracy.is_empty() { "not in the log".into() } else { self.accuracy.join(", ") };
            sentences.push(format!(
                "{}'s own accuracy is {accuracy}. Traces imported: {}. With its answer, where Throughline reads \
                 another or none: {}. With the stated answer, where it extracted none: {}",
                self.harness, self.traces, self.differing, self.unextracted
            ));
        }
        sentences
    }
}

/// A figure for [`Log::accuracy`].
pub fn figure(share: f64, name: &str) -> String {
    format!("{:.1}% ({name})", 100.0 * share)
}

/// A conversation as one text. A log has the turns, but not the template that joined them.
pub fn joined(turns: &[(&str, String)]) -> String {
    match turns {
        [("user", text)] => text.clone(),
        _ => turns.iter().map(|(role, text)| format!("{role}: {text}")).collect::<Vec<_>>().join("\n\n"),
    }
}
