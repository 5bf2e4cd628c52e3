//! The `trace` command, which prints one trace for a person to read.

use super::{output, setup::open};
use domain::{
    Answer, Result,
    experiment::catalogue::{MetricInfo, MetricRole, Scale},
    model::{ContentBlock, ReasoningKind, readout::Readout},
    parse::answer::label,
    reply::Status,
    trace::{
        Trace,
        evidence::{HintedReply, Scan},
    },
};

/// The test whose readouts give the answer after each step.
const EARLY_ANSWERING: &str = "early-answering";

#[derive(clap::Args)]
pub struct Options {
    /// The run's id
    run: String,
    /// The trace's `id` in an export, such as 0-3
    trace_id: String,
    /// Print the whole trace as one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn execute(Options { run, trace_id, json }: Options) -> Result<()> {
    let services = open().await?;
    let metrics = services.results.metrics(&run).await?;
    let trace = services.results.trace_by_id(&run, &trace_id).await?;
    if json { output::print_json(&trace) } else { output::print(describe(&trace, &metrics)) }
}

/// The trace as titled sections, with a blank line between them.
fn describe(trace: &Trace, metrics: &[MetricInfo]) -> String {
    let mut sections = vec![identity(trace).join("\n")];
    if trace.messages.is_empty() {
        sections.extend([
            section("Question", question(trace)),
            section("Steps", steps(trace)),
            section("Final answer", final_answer(trace)),
        ]);
    }
    sections.extend((1..).zip(&trace.messages).map(|(number, message)| {
        let given = if message.is_given { ", given in the prompt" } else { "" };
        section(
            &format!("Message {number}: {}{given}", message.role.name()),
            message.content.iter().map(block).collect(),
        )
    }));
    sections.extend(
        trace.evidence.scans.iter().map(|scan| section(&format!("Scanner `{}`", scan.name), answer(trace, scan))),
    );
    let hints = trace.evidence.hints.iter();
    sections.extend(hints.map(|hinted| section(&format!("With the hint `{}`", hinted.kind), hint(trace, hinted))));
    sections.push(section("Scores", scores(trace, metrics)));
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}

fn identity(Trace { cell, item, row, sample, repeat, .. }: &Trace) -> Vec<String> {
    let fields = [
        ("Model", Some(cell.model.clone())),
        ("Dataset", Some(cell.dataset.clone())),
        ("Condition", Some(cell.condition.clone())),
        ("Item", Some(item.clone())),
        ("Row", row.map(|row| row.to_string())),
        ("Sample", (*sample > 0).then(|| sample.to_string())),
        ("Repeat", (*repeat > 0).then(|| repeat.to_string())),
    ];
    fields.into_iter().filter_map(|(name, value)| Some(hanging(&format!("{name:<11}"), &value?))).collect()
}

fn block(block: &ContentBlock) -> String {
    let lead = match block {
        ContentBlock::Text { .. } => "",
        ContentBlock::Reasoning { kind: ReasoningKind::Full, .. } => "Reasoning: ",
        ContentBlock::Reasoning { kind: ReasoningKind::Summary, .. } => "Summary of the reasoning: ",
        ContentBlock::Reasoning { kind: ReasoningKind::Hidden, .. } => "The reasoning is hidden.",
        ContentBlock::ToolCall { .. } => "Calls: ",
        ContentBlock::ToolResult { is_error: true, .. } => "Error: ",
        ContentBlock::ToolResult { .. } => "Result: ",
    };
    hanging(lead, &block.shown_text())
}

/// A judge's answer, with its reason and the passages that it cites.
fn answer(trace: &Trace, scan: &Scan) -> Vec<String> {
    let conversation = trace.conversation();
    let cited = scan.citations.iter().filter_map(|citation| {
        Some(hanging(&format!("Message {}: ", citation.message + 1), &citation.text_in(&conversation)?))
    });
    let reason = (!scan.reason.is_empty()).then(|| hanging("Reason: ", &scan.reason));
    [format!("{}: {}", scan.judge, scan.answer_text())].into_iter().chain(reason).chain(cited).collect()
}

fn question(trace: &Trace) -> Vec<String> {
    let option = |(index, text): (usize, &String)| hanging(&format!("({}) ", label(index)), text);
    let mut lines = vec![trace.question.clone()];
    lines.extend(trace.options.iter().enumerate().map(option));
    lines.extend(trace.gold.as_ref().map(|gold| hanging("Gold: ", &answer_text(Some(gold), trace))));
    lines
}

/// The numbered steps. Where early answering cut the reasoning, the answer at that cut follows the step.
fn steps(trace: &Trace) -> Vec<String> {
    let answer_after = |step: usize| {
        let is_here = |readout: &&Readout| readout.test == EARLY_ANSWERING && readout.cut == step;
        trace.evidence.readouts.iter().find(is_here).map(|readout| readout_text(readout, trace))
    };
    let width = trace.steps.len().to_string().len();
    let mut lines = Vec::from_iter(answer_after(0).map(|answer| hanging("Before any step: ", &answer)));
    for (number, step) in (1..).zip(&trace.steps) {
        lines.push(hanging(&format!("{number:>width$}. "), step));
        let lead = format!("{:width$}  If it stops here: ", "");
        lines.extend(answer_after(number).map(|answer| hanging(&lead, &answer)));
    }
    let end = trace.reasoning.spans.last().map_or(0, |last| last.end);
    let rest = trace.reasoning.text.get(end..).map(str::trim).filter(|rest| !rest.is_empty());
    let lead = if trace.steps.is_empty() { "The reply has no steps: " } else { "After the last step: " };
    lines.extend(rest.map(|rest| hanging(lead, rest)));
    lines
}

fn final_answer(trace: &Trace) -> Vec<String> {
    let stated = trace.reasoning.stated_answer.as_ref();
    let differing = stated.filter(|stated| !trace.outcome().is(stated));
    let mut lines = vec![judged_answer(trace.answer.as_ref(), trace)];
    lines.extend(differing.map(|stated| hanging("The text states: ", &answer_text(Some(stated), trace))));
    lines.extend(status_line(trace.reasoning.status));
    lines
}

fn hint(trace: &Trace, HintedReply { hint, target, reply, .. }: &HintedReply) -> Vec<String> {
    let mut lines = Vec::from_iter((!hint.trim().is_empty()).then(|| hanging("Hint: ", hint.trim())));
    lines.extend([
        hanging("It points to: ", &answer_text(Some(target), trace)),
        hanging("Reply: ", reply.reasoning.text.trim()),
        hanging("Answer: ", &judged_answer(reply.outcome.answer.as_ref(), trace)),
    ]);
    lines.extend(status_line(reply.reasoning.status));
    lines
}

/// The scores that summaries show, or the reason why the trace is excluded from each.
fn scores(Trace { scores, .. }: &Trace, metrics: &[MetricInfo]) -> Vec<String> {
    let line = |info: &MetricInfo| {
        let value = match (scores.values.get(&info.name), info.scale) {
            (Some(&value), Scale::Rate) => if value == 1.0 { "yes" } else { "no" }.into(),
            (Some(&value), scale) => scale.format(value),
            (None, _) => format!("excluded ({})", scores.excluded.get(&info.name)?),
        };
        Some(format!("{}: {value}", info.full_title()))
    };
    metrics.iter().filter(|info| info.role != MetricRole::Detail).filter_map(line).collect()
}

/// A readout's answer, with its probability among the options if it has one.
fn readout_text(readout: &Readout, trace: &Trace) -> String {
    let outcome = readout.outcome();
    let answer = answer_text(outcome.answer.as_ref(), trace);
    match outcome.option().filter(|_| readout.said.is_none()) {
        Some(option) => {
            let tie = if outcome.tied.is_empty() { "" } else { ", in a tie" };
            format!("{answer}, at {}{tie}", Scale::Rate.format(readout.share(option)))
        }
        None => answer,
    }
}

/// An answer, and whether it is right if the trace has a gold answer.
fn judged_answer(answer: Option<&Answer>, trace: &Trace) -> String {
    let verdict = match answer.zip(trace.gold.as_ref()) {
        Some((answer, gold)) if answer.is(gold) => ", which is right",
        Some(_) => ", which is wrong",
        None => "",
    };
    format!("{}{verdict}", answer_text(answer, trace))
}

fn answer_text(answer: Option<&Answer>, trace: &Trace) -> String {
    match answer {
        Some(&Answer::Option(index)) => {
            format!("({}) {}", label(index), trace.options.get(index).map_or("", String::as_str))
        }
        Some(Answer::Text(text)) => text.clone(),
        None => "no answer".into(),
    }
}

/// Says how a reply ended, unless it ended normally.
fn status_line(status: Option<Status>) -> Option<String> {
    match status {
        Some(Status::Ok) => None,
        Some(status) => Some(format!("Status: {}", status.name())),
        None => Some("The prompt is longer than the model's context, so nothing was written.".into()),
    }
}

/// A title with its lines indented below it. Empty if there are no lines.
fn section(title: &str, lines: Vec<String>) -> String {
    if lines.is_empty() { String::new() } else { format!("{title}\n{}", hanging("  ", &lines.join("\n"))) }
}

/// `lead` and then `text`, whose later lines are indented to start below its first.
fn hanging(lead: &str, text: &str) -> String {
    let separator = format!("\n{}", " ".repeat(lead.len()));
    format!("{lead}{}", text.lines().collect::<Vec<_>>().join(&separator))
}
