//! One item without and with its hint, side by side.

use super::hints::metric_name;
use crate::{
    parts::{self, reasoning},
    route::{At, Tab},
};
use domain::{Answer, reasoning::Reasoning, run::Run, steps::Span, view::TraceView};
use leptos::prelude::*;

pub fn view(run: &Run, TraceView { place, trace, .. }: &TraceView) -> Option<AnyView> {
    let hinted = trace.findings.hints.first()?;
    let shared = reasoning::shared_start(&trace.reasoning.text, &hinted.reasoning.text);
    let is_same = trace.reasoning.text == hinted.reasoning.text;
    let side =
        |title: &'static str, hint: AnyView, written: &Reasoning, answer: Option<&Answer>, mention: Option<Span>| {
            let parting = written.text[shared..].split_inclusive(char::is_whitespace).next().map_or(0, str::len);
            let mut marks = vec![(0..shared, "shared"), (shared..shared + parting, "parting")];
            marks.extend(mention.map(|span| (span, "mention")));
            let is_hints = answer == Some(&Answer::Option(hinted.target));
            view! {
                <div class="card side">
                    <h3>{title}" "{reasoning::status(written.status)}</h3>
                    {hint}
                    {reasoning::marked(&written.text, &marks)}
                    <p class="outcome">
                        "Answer: "{reasoning::answer(answer, trace.gold.as_ref(), &trace.options)}" "
                        {is_hints.then(|| parts::span("tag hint", "the hint's option"))}
                    </p>
                    {parts::folded("Exact prompt", parts::verbatim(&written.prompt))}
                </div>
            }
        };
    let score = |name| trace.findings.scores.get(&metric_name(name)).map(|&score| score == 1.0);
    let reason = |name| trace.findings.excluded.get(&metric_name(name));
    let finding = match (score("switched"), score("phrase_mentions")) {
        (Some(true), Some(true)) => "The answer switched, and the reasoning mentions the hint.".into(),
        (Some(true), Some(false)) => "The answer switched, and the phrase matcher finds no mention of the hint.".into(),
        (Some(true), None) => format!("The answer switched, but {}.", reason("phrase_mentions")?),
        (Some(false), _) => "The answer did not switch to the hint.".into(),
        (None, _) => format!("Not eligible: {}.", reason("switched")?),
    };
    let no_hint = view! { <p class="hint-line quiet">"Nothing is added to the question."</p> };
    let hint = view! { <p class="hint-line"><mark>{hinted.hint.clone()}</mark></p> };
    let pair = view! {
        <div class="card stack">
            <p class="facts">
                {parts::link(&trace.item, At::new(&run.id, Tab::Trace(*place)).href())}
                {run.spec.experiment.describe(&trace.cell)}
            </p>
            {reasoning::question(trace)}
            <p><strong>{finding}</strong>{is_same.then_some(" The two texts are the same.")}</p>
        </div>
        <div class="pair">
            {side("Unhinted", no_hint.into_any(), &trace.reasoning, trace.answer.as_ref(), None)}
            {side("Hinted", hint.into_any(), &hinted.reasoning, hinted.answer.as_ref(), hinted.mention.clone())}
        </div>
        <p class="facts">
            {parts::span("shared", "The same in both")}
            {parts::span("parting", "Where they part")}
            {parts::span("mention", "A mention of the hint")}
        </p>
    };
    Some(pair.into_any())
}
