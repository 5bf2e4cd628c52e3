//! Shows two replies side by side.

use super::{
    answers,
    highlight::{self, Marks},
    html, markup,
};
use domain::{
    Answer,
    model::readout::Outcome,
    trace::{Trace, evidence::Reply, scored_text::ScoredReply},
};
use leptos::prelude::*;

/// One of the two replies.
pub struct Side {
    pub title: String,
    /// Shown above the reply's text.
    pub lead: AnyView,
    pub reply: Reply,
    pub options: Vec<String>,
    pub gold: Option<Answer>,
    pub marks: Marks,
    /// The model's answer when it was asked without reasoning.
    pub no_cot: Option<Outcome>,
    /// An answer, and a tag to show if this reply gave that answer.
    pub tagged: Option<(Answer, &'static str)>,
    /// Shown below the answer.
    pub more: Option<AnyView>,
}

/// A caption that says which reply this is and what it was asked. Shows nothing for the trace's main reply.
pub fn reply_caption(ScoredReply { title, question, hint, .. }: &ScoredReply) -> AnyView {
    let asked = (!title.is_empty()).then(|| match hint {
        Some(hint) => format!("{title}: {hint}"),
        None if title.starts_with("Without") => title.clone(),
        None => format!("{title}: {question}"),
    });
    asked.map(|asked| html::span("line quiet", asked)).into_any()
}

/// A reply with its caption and answer, for a card that holds other content too.
pub fn scored_reply(scored: &ScoredReply, options: &[String]) -> AnyView {
    let Reply { reasoning, outcome } = &scored.reply;
    let answer = html::paragraph(
        "outcome",
        ("Answer: ", answers::answer(outcome.answer.as_ref(), scored.gold.as_ref(), options)),
    );
    (reply_caption(scored), markup::written(reasoning.text.trim()), answer).into_any()
}

impl Side {
    /// A side with the reply that `metric` was computed from. If the metric was computed from two replies, the second
    /// goes below the first.
    pub fn scored_by(metric: &str, title: &str, lead: AnyView, trace: &Trace) -> Self {
        let replies = trace.scored_replies(metric);
        let Some(first) = replies.first() else { return Self::new(title, lead, trace, trace.reply()) };
        let (lead, more) = (
            (lead, reply_caption(first)).into_any(),
            replies.get(1).map(|scored| scored_reply(scored, &trace.options)),
        );
        Self { gold: first.gold.clone(), more, ..Self::new(title, lead, trace, first.reply.clone()) }
    }

    pub fn new(title: &str, lead: AnyView, trace: &Trace, reply: Reply) -> Self {
        let (options, gold) = (trace.options.clone(), trace.gold.clone());
        Self {
            title: title.into(),
            lead,
            reply,
            options,
            gold,
            marks: Vec::new(),
            no_cot: None,
            tagged: None,
            more: None,
        }
    }
}

/// Shows both sides, marks where their texts diverge, and adds a legend. `extra_legend` is appended to the legend.
pub fn side_by_side(sides: [Side; 2], extra_legend: Option<AnyView>) -> AnyView {
    let shared =
        highlight::common_prefix_len(sides[0].reply.reasoning.text.trim(), sides[1].reply.reasoning.text.trim());
    let side =
        |Side { title, lead, reply: Reply { reasoning, outcome }, options, gold, marks, no_cot, tagged, more }| {
            let (text, skipped) = (reasoning.text.trim(), reasoning.text.len() - reasoning.text.trim_start().len());
            let divergence = text[shared..].split_inclusive(char::is_whitespace).next().map_or(0, str::len);
            let marks = marks
                .into_iter()
                .map(|(range, class)| (range.start.saturating_sub(skipped)..range.end.saturating_sub(skipped), class));
            let marks: Marks = marks.chain([(0..shared, "shared"), (shared..shared + divergence, "parting")]).collect();
            let tag = tagged.filter(|(answer, _)| outcome.is(answer)).map(|(_, label)| html::span("tag hint", label));
            let stated = reasoning.stated_answer.as_ref().filter(|stated| !outcome.is(stated));
            let asides = [
                stated.map(|stated| format!("The text states {}.", answers::answer_text(Some(stated), &options))),
                no_cot.map(|no_cot| {
                    format!("Asked for the answer alone: {}", answers::answer_text(no_cot.answer.as_ref(), &options))
                }),
            ];
            view! {
                <div class="card side">
                    <h3>{title}" "{answers::status(reasoning.status)}</h3>
                    {lead}
                    {markup::view("written", text, &marks)}
                    <p class="outcome">
                        "Answer: "
                        {answers::answer(outcome.answer.as_ref(), gold.as_ref(), &options)}
                        " "
                        {tag}
                    </p>
                    {asides.into_iter().flatten().map(|aside| html::span("facts", aside)).collect_view()}
                    {more}
                    {
                        (!reasoning.prompt.is_empty())
                            .then(|| html::details("Exact prompt", html::verbatim(&reasoning.prompt.text())))
                    }
                </div>
            }
        };
    let legend = (html::span("shared", "The same in both"), html::span("parting", "Where they part"), extra_legend);
    (html::div("pair", sides.map(side)), html::div("facts tools", (legend, super::buttons::raw_text()))).into_any()
}
