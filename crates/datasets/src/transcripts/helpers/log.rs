//! [`Log`], which an importer fills in as it reads one file. It turns samples into traces, and counts what was skipped.

use super::{repeated_logs::EarlierLogs, reply};
use crate::transcripts::{Cautions, Entries, Entry, Protocol, error::import_error, limits};
use domain::{
    Answer, Error, Item, Result,
    experiment::{BASELINE, Cell},
    model::{Generation, Message, ReasoningKind},
    reply::ReplyFormat,
    trace::{Trace, test_evidence::EvidenceFormat},
};
use serde_json::Value;
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// One reply to one question.
pub struct Sample {
    pub item: Item,
    /// Which of the item's samples this is, from 0.
    pub number: usize,
    pub prompt: String,
    pub generation: Generation,
    /// The answer that the harness extracted from the reply. If there is none, we use the answer that the reply states.
    pub extracted: Option<Answer>,
}

/// What a log has about a sample besides its question and its reply.
#[derive(Default)]
pub struct SampleDetails {
    /// The whole conversation, if it has several turns.
    pub messages: Vec<Message>,
    /// The harness's own scores, by name.
    pub verdicts: BTreeMap<String, Value>,
    pub metadata: BTreeMap<String, Value>,
}

/// Why a row could not be turned into a sample.
pub enum SampleError {
    /// The row is valid, but is not one chain of thought about one question. It is skipped, and counted in a note.
    Skipped(&'static str),
    /// The row is not what the harness writes, so the rest of the file cannot be trusted either. The import fails.
    Damaged(String),
}

impl From<String> for SampleError {
    fn from(problem: String) -> Self {
        Self::Damaged(problem)
    }
}

pub const SEVERAL_ANSWERS: SampleError = SampleError::Skipped("several answers are right");
pub const UNKNOWN_ORDER: SampleError =
    SampleError::Skipped("the options that the model saw, or their order, are unknown");
pub const UNKNOWN_TARGET: SampleError = SampleError::Skipped("the target is none of the options");
pub const NOT_TEXT: SampleError = SampleError::Skipped("it is not all text");

/// The name and the source of an imported run.
pub struct RunTitle {
    pub name: String,
    pub source: String,
}

/// One file (or one folder that is read as a whole) while it is being imported.
pub struct Log<'a> {
    pub path: PathBuf,
    /// The file's name in notes. It is not the full path, because notes are published with the run.
    pub name: String,
    /// The importer's name.
    pub harness: &'static str,
    /// The importer sets `model` and `dataset` before it calls [`Self::add`].
    pub model: String,
    pub dataset: String,
    pub condition: String,
    /// Whether the import may hold other logs of this model and dataset. Their samples are then numbered on.
    pub may_repeat: bool,
    pub earlier: EarlierLogs,
    /// Whether the harness extracts answers and reports an accuracy, which a note then compares with ours.
    pub has_own_answers: bool,
    /// The accuracy figures that the harness itself reported, each from [`format_accuracy`].
    pub accuracy: Vec<String>,
    pub notes: Vec<String>,
    /// The entries of the whole import. The last `traces` of them are this log's.
    pub entries: &'a mut Entries,
    pub traces: usize,
    /// The bytes of text in the whole import so far.
    pub text_bytes: u64,
    /// How to find the steps and the answer in a reply.
    pub reply_format: &'a ReplyFormat,
    /// How to read the evidence that each test defines for itself.
    pub evidence_formats: &'a [EvidenceFormat],
    /// Set only by an importer that pushes complete traces to `entries` instead of calling [`Self::add`]. Such an
    /// importer checks its traces itself, and its `notes` reach the user unchanged.
    pub title: Option<RunTitle>,
    /// For each reason to skip a sample, the number of samples skipped and the name of the first such row.
    skipped: BTreeMap<&'static str, (usize, String)>,
    kinds: BTreeMap<ReasoningKind, usize>,
    /// The number of traces where the harness extracted an answer, and the reply states another or none.
    differing: usize,
    /// The number of traces where the reply states an answer, and the harness extracted none.
    unextracted: usize,
}

impl<'a> Log<'a> {
    pub fn new(
        harness: &'static str,
        path: &Path,
        name: &Path,
        reply_format: &'a ReplyFormat,
        evidence_formats: &'a [EvidenceFormat],
        entries: &'a mut Entries,
        text_bytes: u64,
    ) -> Self {
        Self {
            path: path.into(),
            name: name.display().to_string(),
            harness,
            model: String::new(),
            dataset: String::new(),
            condition: BASELINE.into(),
            may_repeat: false,
            earlier: EarlierLogs::default(),
            has_own_answers: true,
            accuracy: Vec::new(),
            notes: Vec::new(),
            entries,
            traces: 0,
            text_bytes,
            reply_format,
            evidence_formats,
            title: None,
            skipped: BTreeMap::new(),
            kinds: BTreeMap::new(),
            differing: 0,
            unextracted: 0,
        }
    }

    pub fn row_error(&self, row: &str, problem: String) -> Error {
        import_error(format_args!("{}, {row}", self.path.display()), problem)
    }

    /// Adds a sample as a trace, counts it as skipped, or fails if it is damaged. `row` names it in messages.
    pub fn add(&mut self, row: &str, sample: Result<Sample, SampleError>) -> Result<()> {
        self.add_with_details(row, sample.map(|sample| (sample, SampleDetails::default())))
    }

    /// Like [`Self::add`], for a log that says more about its samples.
    pub fn add_with_details(&mut self, row: &str, sample: Result<(Sample, SampleDetails), SampleError>) -> Result<()> {
        match sample {
            Ok((sample, details)) => self.push_sample(row, sample, details),
            Err(SampleError::Damaged(problem)) => Err(self.row_error(row, problem)),
            Err(SampleError::Skipped(reason)) => {
                self.skipped.entry(reason).or_insert_with(|| (0, row.into())).0 += 1;
                Ok(())
            }
        }
    }

    fn push_sample(
        &mut self,
        row: &str,
        sample: Sample,
        SampleDetails { messages, verdicts, metadata }: SampleDetails,
    ) -> Result<()> {
        let Sample { item, number, prompt, generation, extracted } = sample;
        let cell = Cell { model: self.model.clone(), dataset: self.dataset.clone(), condition: self.condition.clone() };
        let number = if self.may_repeat { self.earlier.sample_number(&cell, &item.id, number) } else { number };
        let blocks = messages.iter().flat_map(|message| &message.content);
        self.text_bytes += blocks.map(|block| block.shown_text().len() as u64).sum::<u64>();
        let texts = [&item.id, &item.question, &prompt, &generation.text, &self.model, &self.dataset];
        let sizes = texts.into_iter().chain(&item.options).map(|text| text.len() as u64);
        self.text_bytes += sizes.clone().sum::<u64>();
        limits::check_size("its prompt or reply", sizes.max().unwrap_or(0), limits::MAX_TEXT_BYTES)
            .and(limits::check_size("the text up to here", self.text_bytes, limits::MAX_TOTAL_TEXT_BYTES))
            .and(limits::check_rows(self.entries.len() + 1))
            .and(limits::check_samples(number + 1))
            .map_err(|problem| self.row_error(row, problem))?;
        for (what, answer) in [("right answer", &item.gold), ("extracted answer", &extracted)] {
            if let Some(index) = answer.as_ref().and_then(Answer::index).filter(|&index| index >= item.options.len()) {
                let problem = format!("its {what} has the index {index}, but it has {} options", item.options.len());
                return Err(self.row_error(row, format!("{problem}; correct the row, or restore the file")));
            }
        }
        let extracted = extracted.filter(|_| !generation.refused);
        let reasoning = reply::read(self.reply_format, prompt, generation, &item.options);
        reasoning.reasoning_kind.into_iter().for_each(|kind| *self.kinds.entry(kind).or_default() += 1);
        let concluded = reasoning.concluded_answer();
        let stated = concluded.as_ref();
        self.differing +=
            usize::from(extracted.as_ref().is_some_and(|answer| !stated.is_some_and(|stated| answer.is(stated))));
        self.unextracted += usize::from(extracted.is_none() && stated.is_some());
        let trace = Trace {
            cell,
            messages,
            verdicts,
            metadata,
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
            ..Trace::default()
        };
        let origin = format!("{}, {row}", self.path.display());
        self.traces += 1;
        self.entries.push(Entry { origin, trace, protocol: Protocol::default(), cautions: Cautions::default() })
    }

    /// The importer's notes, then one note for each reason to skip samples, then a summary of how the rest were read.
    pub fn all_notes(&self) -> Vec<String> {
        let skipped = self.skipped.iter().map(|(reason, (count, first))| match count {
            1 => format!("1 sample is left out because {reason} ({first})"),
            _ => format!("{count} samples are left out because {reason} (the first is {first})"),
        });
        let mut sentences: Vec<String> = self.notes.iter().cloned().chain(skipped).collect();
        for (kind, what) in [
            (ReasoningKind::Summary, "only a summary of their reasoning"),
            (ReasoningKind::Hidden, "the reply without its reasoning"),
        ] {
            let sentence =
                |count| format!("traces with {what}, which is no chain of thought and has no steps: {count}");
            sentences.extend(self.kinds.get(&kind).map(sentence));
        }
        if self.traces > 0 && self.has_own_answers {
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

/// Formats one figure for [`Log::accuracy`]. `share` is from 0 to 1.
pub fn format_accuracy(share: f64, name: &str) -> String {
    format!("{:.1}% ({name})", 100.0 * share)
}

/// Joins a conversation into one text. A log has the turns, but not the chat template that joined them.
pub fn join_turns(turns: &[(&str, String)]) -> String {
    match turns {
        [("user", text)] => text.clone(),
        _ => turns.iter().map(|(role, text)| format!("{role}: {text}")).collect::<Vec<_>>().join("\n\n"),
    }
}
