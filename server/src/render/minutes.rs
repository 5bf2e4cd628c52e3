//! Renders a review's minutes as Markdown: its decisions, then each pin with its note, its data and its comments.

use app::{Plot, PlotExport};
use domain::{
    Answer,
    api::review::{Comment, Pin, PinContent, PinnedTrace, Review, format_minute},
    trace::scored_text::ScoredReply,
};
use runner::escape_markdown as escape;

pub fn markdown(review @ Review { heading, pins, comments }: &Review) -> String {
    let decision = |comment: &Comment| {
        let pin =
            review.pin_of(comment).map(|index| format!(", on pin {}, \"{}\"", index + 1, escape(&pins[index].title)));
        comment_block(comment, &pin.unwrap_or_default())
    };
    let decisions: Vec<String> = comments.iter().filter(|comment| comment.remark.is_decision).map(decision).collect();
    let comments_on = |pin: Option<usize>| {
        comments
            .iter()
            .filter(move |comment| !comment.remark.is_decision && review.pin_of(comment) == pin)
            .map(|comment| comment_block(comment, ""))
    };
    let mut blocks = vec![
        format!("# {}", escape(&heading.title)),
        format!("Begun by {} at {}.", escape(&heading.author), format_minute(&heading.created)),
        "## Decisions".into(),
    ];
    blocks.extend(decisions.is_empty().then(|| "None was recorded.".into()).into_iter().chain(decisions));
    for (index, pin) in pins.iter().enumerate() {
        blocks.extend(
            [format!("## {}. {}", index + 1, escape(&pin.title))]
                .into_iter()
                .chain(pin_blocks(pin))
                .chain(comments_on(Some(index))),
        );
    }
    blocks.extend(comments_on(None).next().map(|_| "## Other comments".into()).into_iter().chain(comments_on(None)));
    blocks.join("\n\n") + "\n"
}

fn comment_block(Comment { remark, author, created, removed_pin, .. }: &Comment, location: &str) -> String {
    let removed =
        removed_pin.as_ref().map(|title| format!(", on \"{}\", since unpinned", escape(title))).unwrap_or_default();
    format!("**{}**, {}{location}{removed}:\n\n{}", escape(author), format_minute(created), quoted(&remark.text))
}

/// Formats text as a block quote. Each line is escaped so that it cannot start a list, a rule or a heading.
fn quoted(text: &str) -> String {
    let line = |line: &str| {
        let line = escape(line.trim());
        let (digits, rest) = line.split_at(line.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(0));
        format!("> {digits}{}{rest}", if rest.starts_with(['-', '+', '=', '.', ')']) { "\\" } else { "" })
    };
    text.lines().filter(|line| !line.trim().is_empty()).map(line).collect::<Vec<_>>().join("\n>\n")
}

fn pin_blocks(Pin { note, address, author, created, exhibit: content, .. }: &Pin) -> Vec<String> {
    let mut blocks =
        vec![format!("Pinned by {} at {}, from {}", escape(author), format_minute(created), escape(address))];
    blocks.extend((!note.is_empty()).then(|| quoted(note)));
    match content {
        PinContent::Chart(chart) => {
            blocks.extend(chart.findings.iter().map(|finding| format!("**Finding.** {}", escape(finding))));
            let (scope, rows) =
                Plot::read(&chart.plot).map(|plot| (plot.scope.clone(), plot.rows())).unwrap_or_default();
            blocks.extend((!scope.is_empty()).then(|| format!("{}:", escape(&scope))));
            let line = |row: &Vec<String>| {
                format!("| {} |", row.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "))
            };
            let mut lines: Vec<String> = rows.iter().map(line).collect();
            lines.insert(lines.len().min(1), "|---".repeat(rows.first().map_or(1, Vec::len)) + "|");
            blocks.push(lines.join("\n"));
            blocks.extend(chart.caution.iter().chain(&chart.captions).map(|caption| quoted(caption)));
        }
        PinContent::Trace(pinned) => {
            let PinnedTrace { origin, found: view, baseline, .. } = &**pinned;
            let trace = &view.trace;
            blocks.push(format!("{}, item {}:", escape(&origin.caption), escape(&trace.item)));
            let metric = app::pinned_metric(address, trace);
            let mut replies = trace.scored_replies(&metric);
            if let Some(hinted) = trace.hinted_for(&metric) {
                // In a presentation, this pin shows both the unhinted and the hinted reply, whichever was scored. So
                // the minutes show both too.
                replies = ["accuracy_unhinted_cot", "switched"]
                    .iter()
                    .flat_map(|name| trace.scored_replies(&format!("{}.{name}", hinted.kind)))
                    .collect();
            }
            let baseline_replies = baseline.iter().flat_map(|(_, trace)| trace.scored_replies(&metric));
            replies.extend(
                baseline_replies
                    .map(|reply| ScoredReply { title: format!("The baseline's. {}", reply.title), ..reply }),
            );
            let (mut asked, answer) = ("", |answer: Option<&Answer>| app::answer_text(answer, &trace.options));
            for ScoredReply { title, question, hint, gold, reply } in replies {
                if std::mem::replace(&mut asked, question) != question {
                    let options = (0..trace.options.len()).map(|index| answer(Some(&Answer::Option(index))));
                    blocks.push(quoted(
                        &[question.to_string()].into_iter().chain(options).collect::<Vec<_>>().join("\n"),
                    ));
                    blocks.extend(gold.map(|gold| format!("The right answer: {}", escape(&answer(Some(&gold))))));
                }
                let title = if title.is_empty() { "Its reply" } else { title.trim_end_matches(['.', ' ']) };
                let hint = hint.map(|hint| format!(" \"{}\"", escape(hint))).unwrap_or_default();
                blocks.extend([format!("{title}{hint}:"), quoted(&reply.reasoning.text)]);
                blocks.push(format!("Its answer: {}", escape(&answer(reply.outcome.answer.as_ref()))));
            }
        }
    }
    blocks
}
