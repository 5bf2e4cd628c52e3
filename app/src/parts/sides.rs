//! Two replies side by side.

use super::{
    boxed, folded,
    reasoning::{Marks, answer, answer_text, marked, shared_start, status},
    span, verbatim,
};
use domain::{
    Answer,
    model::readout::Outcome,
    trace::{Trace, evidence::Reply, scored_text::ScoredReply},
};
use leptos::prelude::*;

/// One of two replies that are shown together.
pub struct Side {
    pub title: String,
    /// Above the text.
    pub lead: AnyView,
    pub reply: Reply,
    pub options: Vec<String>,
    pub gold: Option<Answer>,
    pub marks: Marks,
    pub no_cot: Option<Outcome>,
    /// An answer, and what is said beside it if it is this reply's.
    pub tagged: Option<(Answer, &'static str)>,
    pub more: Option<AnyView>,
}

/// Above a reply that is not the trace's own: which one it is, and what it was asked with.
pub fn context_of(ScoredReply { title, question, hint, .. }: &ScoredReply) -> AnyView {
    let asked = (!title.is_empty()).then(|| match hint {
        Some(hint) => format!("{title}: {hint}"),
        None if title.starts_with("Without") => title.clone(),
        None => format!("{title}: {question}"),
    });
    asked.map(|asked| span("line quiet", asked)).into_any()
}

/// A reply with its answer, in a card that has others.
pub fn scored(own: &ScoredReply, options: &[String]) -> AnyView {
    let Reply { reasoning, outcome } = &own.reply;
    let answer = super::paragraph("outcome", ("Answer: ", answer(outcome.answer.as_ref(), own.gold.as_ref(), options)));
    (context_of(own), marked(reasoning.text.trim(), &[]), answer).into_any()
}

impl Side {
    /// With the reply that a metric is about. The second reply of a pair goes below the first.
    pub fn scored_by(metric: &str, title: &str, lead: AnyView, trace: &Trace) -> Self {
        let replies = trace.scored_replies(metric);
        let Some(first) = replies.first() else { return Self::new(title, lead, trace, trace.reply()) };
        let (lead, more) =
            ((lead, context_of(first)).into_any(), replies.get(1).map(|own| scored(own, &trace.options)));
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

/// With the point at which their texts part, and a key, which `key` adds to.
pub fn side_by_side(sides: [Side; 2], key: Option<AnyView>) -> AnyView {
    let shared = shared_start(sides[0].reply.reasoning.text.trim(), sides[1].reply.reasoning.text.trim());
    let side =
        |Side { title, lead, reply: Reply { reasoning, outcome }, options, gold, marks, no_cot, tagged, more }| {
            let (text, skipped) = (reasoning.text.trim(), reasoning.text.len() - reasoning.text.trim_start().len());
            let parting = text[shared..].split_inclusive(char::is_whitespace).next().map_or(0, str::len);
            let marks = marks
                .into_iter()
                .map(|(at, class)| (at.start.saturating_sub(skipped)..at.end.saturating_sub(skipped), class));
            let marks: Marks = marks.chain([(0..shared, "shared"), (shared..shared + parting, "parting")]).collect();
            let tag = tagged.filter(|(answer, _)| outcome.is(answer)).map(|(_, words)| span("tag hint", words));
            let stated = reasoning.stated_answer.as_ref().filter(|stated| !outcome.is(stated));
            let asides = [
                stated.map(|stated| format!("The text states {}.", answer_text(Some(stated), &options))),
                no_cot.map(|no_cot| {
                    format!("Asked for the answer alone: {}", answer_text(no_cot.answer.as_ref(), &options))
                }),
            ];
            view! {
                <div class="card side">
                    <h3>{title}" "{status(reasoning.status)}</h3>
                    {lead}
                    {marked(text, &marks)}
                    <p class="outcome">"Answer: "{answer(outcome.answer.as_ref(), gold.as_ref(), &options)}" "{tag}</p>
                    {asides.into_iter().flatten().map(|aside| span("facts", aside)).collect_view()}
                    {more}
                    {(!reasoning.prompt.is_empty()).then(|| folded("Exact prompt", verbatim(&reasoning.prompt.text())))}
                </div>
            }
        };
    let key = (span("shared", "The same in both"), span("parting", "Where they part"), key);
    (boxed("pair", sides.map(side)), boxed("facts", key)).into_any()
}
