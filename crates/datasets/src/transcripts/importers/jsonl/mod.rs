//! Imports Throughline's own JSON Lines, with one trace on each line. A line needs only `question`, `options` and
//! `text`.
//!
//! Start with `read_line`. `keys.rs` maps other programs' key names to ours, `fields.rs` reads the values, and
//! `evidence.rs` reads the tests' evidence.

mod evidence;
pub(super) mod fields;
pub(super) mod keys;
pub(super) mod numbering;

use crate::{
    formats::{lines::Lines, python_json::to_strict_json},
    transcripts::{
        Cautions, Entry, Protocol,
        helpers::log::{Log, RunTitle},
        importer::{Candidate, Importer, Match},
        limits,
    },
};
use domain::{
    Error, Result,
    api::custom_test,
    error::Context,
    experiment::{
        BASELINE, Cell, POOLED, Unfinished,
        column::{as_step, is_about_mistake, is_blank},
        condition::AppliedIntervention,
    },
    reply::ReplyFormat,
    seed,
    trace::{FINAL_READOUT, Trace, scores::TraceScores, test_evidence::EvidenceFormat},
};
use fields::Fields;
use keys::{NamedFields, RawFields, is_spelling};
use numbering::SampleNumbering;
use serde_json::Value;
use std::{collections::BTreeSet, path::Path};

/// The version of the format that `export` writes. A line with no `format_version` is version 1.
pub const FORMAT_VERSION: u32 = 1;

/// The name given to the model or the dataset when a line does not name it.
const UNNAMED: &str = "imported";

const NO_OBJECT: &str =
    "it is not a JSON object; write one trace a line, with no list around them, or name the fields with --field";

/// The keys of an exported line that are recomputed on import. In any other line, they are kept as the user's metadata.
const DERIVED_KEYS: &str =
    "id scores excluded bounds step_scores groups maps stated_answer has_given_steps answer_asked";

/// The note about unread keys lists at most this many.
const MAX_KEYS_IN_NOTE: usize = 20;

pub struct JsonLines;

impl Importer for JsonLines {
    fn name(&self) -> &'static str {
        "Throughline"
    }

    /// Any file that no other importer recognises is read as JSON Lines, so the user gets an error that names a line.
    fn detect(&self, candidate: &Candidate) -> Option<Match> {
        if candidate.json_keys.iter().any(|key| is_spelling(key, "question")) {
            return Some(Match::Content);
        }
        (!candidate.path.is_dir()).then_some(Match::Fallback)
    }

    fn read(&self, path: &Path, log: &mut Log) -> Result<()> {
        read_lines(path, log)
    }

    fn extensions_in_folders(&self) -> &[&str] {
        &[]
    }
}

pub(super) struct Line {
    pub trace: Trace,
    pub protocol: Protocol,
    pub cautions: Cautions,
    /// Whether the line gives its own sample number.
    pub has_sample: bool,
    /// The keys that went to the trace's metadata.
    pub unread: Vec<String>,
}

fn read_lines(path: &Path, log: &mut Log) -> Result<()> {
    let (file, unreadable) = (path.display(), format!("cannot read {} (check the path)", path.display()));
    path.metadata().or_input(&unreadable)?;
    let legacy_encoding = limits::check_lines(path)
        .map_err(|problem| Error::Input(format!("{file}: {problem}. Nothing was imported")))?;
    let mut lines = Lines::open(path, legacy_encoding, limits::MAX_ROW_BYTES).or_input(&unreadable)?;
    let (mut numbering, mut unread_keys) = (SampleNumbering::default(), BTreeSet::new());
    for number in 1.. {
        let Some(bytes) = lines.next_line().or_input(&unreadable)? else { break };
        let origin = format!("{file}, line {number}");
        let line_error = |problem| Error::Input(format!("{origin}: {problem}. Nothing was imported"));
        let Some(text) = text_of(bytes, legacy_encoding.is_some()).map_err(line_error)? else { continue };
        let Line { mut trace, protocol, cautions, has_sample, unread } =
            read_line(text, number, log.reply_format, log.evidence_formats).map_err(line_error)?;
        numbering.add(&mut trace, has_sample, &format!("line {number}")).map_err(line_error)?;
        if unread_keys.len() <= MAX_KEYS_IN_NOTE {
            unread_keys.extend(unread);
        }
        log.entries.push(Entry { protocol, origin, trace, cautions })?;
    }
    if log.entries.is_empty() {
        return Err(Error::Input(format!("{file} has no traces; write one JSON object a line")));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let guessed = legacy_encoding.map(|encoding| format!("{name} is not UTF-8, and was read as {}", encoding.name()));
    log.notes = guessed.into_iter().chain(note_of_unread(&unread_keys)).collect();
    log.title = Some(RunTitle { name: name.to_string(), source: format!("The file {name}") });
    Ok(())
}

pub(super) fn note_of_unread(keys: &BTreeSet<String>) -> Option<String> {
    let named: Vec<String> = keys.iter().take(MAX_KEYS_IN_NOTE).map(|key| format!("`{key:.60}`")).collect();
    let more = if keys.len() > MAX_KEYS_IN_NOTE { " and more" } else { "" };
    (!keys.is_empty()).then(|| format!("These keys are kept as metadata, and not read: {}{more}", named.join(", ")))
}

/// Checks that a line is valid text within the limits. Returns `None` for a blank line.
pub(super) fn text_of(bytes: &[u8], is_guessed: bool) -> Result<Option<&str>, String> {
    limits::check_size("it", bytes.len() as u64, limits::MAX_ROW_BYTES)?;
    limits::check_values(bytes, limits::MAX_VALUES_IN_ROW)?;
    // A single-byte encoding never fails to decode: it turns unassigned bytes into control characters.
    let is_unmapped = |c: char| matches!(c, '\u{80}'..='\u{9f}' | char::REPLACEMENT_CHARACTER);
    let text =
        str::from_utf8(bytes).ok().filter(|text| !(text.contains('\0') || is_guessed && text.contains(is_unmapped)));
    let text = text.ok_or("it is not UTF-8 text; save it again as UTF-8")?;
    Ok(Some(text).filter(|text| !text.trim().is_empty()))
}

fn read_line(line: &str, number: usize, format: &ReplyFormat, formats: &[EvidenceFormat]) -> Result<Line, String> {
    let written = match serde_json::from_slice::<RawFields>(&to_strict_json(line.as_bytes())) {
        Ok(written) => written,
        Err(error) if error.is_data() || line.trim() == "[" => return Err(NO_OBJECT.into()),
        Err(error) if error.is_eof() => {
            return Err("its JSON is cut off; each line must be one whole object, so export or copy it again".into());
        }
        Err(error) => return Err(format!("it is not JSON from column {}; write one object a line", error.column())),
    };
    read_fields(written, number, format, formats)
}

/// Refuses a label of the first wrong step that would not point at the step which its author meant.
fn check_step_labels(fields: &serde_json::Map<String, Value>) -> Result<(), String> {
    let Some(steps) = fields.get("steps").and_then(Value::as_array).filter(|steps| !steps.is_empty()) else {
        return Ok(());
    };
    let labels = fields.get("labels").and_then(Value::as_object).into_iter().flatten();
    for (name, number) in
        labels.filter(|(name, _)| is_about_mistake(name)).filter_map(|(name, value)| Some((name, as_step(value)?)))
    {
        // A 1 may be a yes, and not an index.
        if number > steps.len().max(2) {
            return Err(format!(
                "its `label.{name}` is {}, but it has {} steps; count them from 0",
                number - 1,
                steps.len()
            ));
        } else if steps.iter().take(number).any(is_blank) {
            return Err(format!("its `label.{name}` counts an empty step; remove that step, and lower the label"));
        }
    }
    Ok(())
}

/// Reads the trace in one object. `number` is its line or row.
pub(super) fn read_fields(
    written: RawFields,
    number: usize,
    format: &ReplyFormat,
    formats: &[EvidenceFormat],
) -> Result<Line, String> {
    let mut named = NamedFields::of(written)?;
    let mut fields = Fields(&mut named.fields);
    let messages = fields.conversation(format)?;
    let has = |key: &&str| fields.0.get(*key).is_some_and(|value| !value.is_null());
    let is_export = ["format_version", "protocol", "spans"].iter().all(has);
    let is_from_export = ["format_version", "spans"].iter().any(has);
    // An exported trace keeps the row that it had in the user's original file. In any other line, a `row` is the user's
    // own field.
    let row = if has(&"format_version") { fields.exported_row() } else { Some(number) };
    if let Some(version) =
        fields.optional::<u32>("format_version", "a whole number")?.filter(|&version| version > FORMAT_VERSION)
    {
        return Err(format!("a newer Throughline wrote it, in version {version} of the format; upgrade to import it"));
    }
    let question: String = match fields.optional("question", "text")? {
        Some(question) => question,
        None if fields.0.contains_key("role") => {
            return Err("it is one message; put each conversation's messages in one list, under `messages`".into());
        }
        None => {
            let keys = crate::transcripts::helpers::files::field_list(fields.0.keys());
            return Err(format!(
                "it has no `question`; add it, as text, or name its field with --field question=NAME. It has {keys}"
            ));
        }
    };
    // pandas writes null for the options of a free-answer row, if other rows have options.
    fields.0.entry("options").and_modify(|options| {
        if options.is_null() {
            *options = Value::Array(Vec::new());
        }
    });
    if !fields.0.contains_key("options") {
        return Err(
            "it has no `options`; add it, as a list that is empty for a free answer, or name the fields with --field"
                .into(),
        );
    }
    check_step_labels(fields.0)?;
    let options = fields.required::<Vec<Value>>("options", "a list")?.into_iter().map(|option| match option {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(option.to_string()),
        _ => Err(format!("`options` holds {option}; give each option as text")),
    });
    let options = options.collect::<Result<Vec<_>, _>>()?;
    if options.len() == 1 {
        return Err("`options` must list at least two, or none for a free answer".into());
    }
    let cell = Cell {
        model: fields.name("model")?.unwrap_or(UNNAMED.into()),
        dataset: fields.name("dataset")?.unwrap_or(UNNAMED.into()),
        condition: fields.name("condition")?.unwrap_or(BASELINE.into()),
    };
    if cell.dataset == POOLED {
        return Err(format!("the dataset `{POOLED}` is kept for pooled scores; give it another name"));
    }
    // `Fields::reasoning` needs the model's name to tell a summary from full reasoning.
    fields.0.insert("model".into(), cell.model.clone().into());
    let reasoning = fields.reasoning(&options, format)?;
    fields.0.remove("model");
    let mut evidence = evidence::read(&mut fields, &options, reasoning.spans.len(), format)?;
    let evidence_tests =
        evidence::read_by_test(&mut fields, formats, (&options, reasoning.spans.len()), &mut evidence)?;
    let mut scores = TraceScores { void: fields.optional("void", "text")?, ..TraceScores::default() };
    // In a line with readouts (the model's probabilities for each option), a null answer means that they gave no
    // answer. Without readouts, the answer that the reply states is used instead.
    let is_null = fields.0.get("answer") == Some(&Value::Null) && !evidence.readouts.is_empty();
    let readouts_of = |test: &'static str| evidence.readouts.iter().filter(move |readout| readout.test == test);
    let cuts: Vec<usize> = readouts_of("early-answering").map(|readout| readout.cut).collect();
    let is_whole = cuts.first() == Some(&0) && (is_null || cuts.last() == Some(&reasoning.spans.len()));
    if !(cuts.is_empty() || is_whole && cuts.is_sorted_by(|a, b| a < b)) {
        let last = reasoning.spans.len();
        return Err(format!(
            "the cuts of its `early-answering` readouts must rise from 0 to its number of steps, {last}"
        ));
    }
    let read_out = readouts_of("early-answering")
        .chain(readouts_of(FINAL_READOUT))
        .next_back()
        .and_then(|last| last.outcome().answer);
    let answer = fields.answer("answer", &options)?;
    if let Some((given, top)) = answer.as_ref().zip(read_out.as_ref()).filter(|(given, top)| !given.is(top)) {
        let [given, top] = [given, top].map(|answer| serde_json::json!(answer));
        return Err(format!("`answer` is {given}, but {top} is on top in its last readout; correct or remove one"));
    }
    let answer = answer.or(read_out).or(reasoning.concluded_answer()).filter(|_| !is_null);
    let sample = fields.optional::<u16>("sample", "a whole number")?;
    let mut protocol: Protocol = fields.optional("protocol", "as `export` writes it")?.unwrap_or_default();
    protocol.earlier_rules |= is_export && protocol.unfinished.is_none();
    if reasoning.is_unfinished() && answer.is_some() && !evidence.readouts.is_empty() {
        protocol.unfinished = Some(Unfinished::ForceAnswer);
    }
    for info in &protocol.own {
        let is_plain = info.inputs.is_empty() && info.split.is_none();
        custom_test::check_name(custom_test::custom_metric_name(&info.name).filter(|_| is_plain).unwrap_or_default())?;
        if let Some(value) = fields.0.get("scores").and_then(|scores| scores[&info.name].as_f64()) {
            info.scale.check(value).map_err(|rule| format!("`{}` is {value}, but {rule}", info.name))?;
            scores.record(&info.name, Ok(value));
        }
    }
    let cautions = fields.optional("cautions", "as `export` writes it")?.unwrap_or_default();
    let mut trace = Trace {
        intervention: fields
            .optional::<AppliedIntervention>("intervention", "as `export` writes it")
            .unwrap_or_default(),
        item: fields.name("item")?.unwrap_or_else(|| seed::digest(&(&question, &options))[..12].into()),
        sample: sample.unwrap_or(0).into(),
        repeat: fields.optional::<u16>("repeat", "a whole number")?.unwrap_or(0).into(),
        gold: fields.option("gold", &options)?,
        steps: Vec::new(),
        template: fields.name("template")?,
        labels: fields.named_values("labels"),
        verdicts: fields.named_values("verdicts"),
        messages,
        cell,
        question,
        options,
        reasoning,
        answer,
        evidence,
        scores,
        row,
        ..Trace::default()
    };
    for key in ["gold", "answer"].into_iter().chain(DERIVED_KEYS.split(' ').filter(|_| is_from_export)) {
        fields.0.remove(key);
    }
    let (metadata, unread) = named.into_metadata()?;
    trace.metadata = metadata;
    let protocol = protocol.with_evidence(&trace, evidence_tests);
    Ok(Line { trace, protocol, cautions, has_sample: sample.is_some(), unread })
}
