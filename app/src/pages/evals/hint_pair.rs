//! One item's unhinted and hinted replies side by side, with the judge's verdicts.

use crate::components::{
    answers, html, pair_browser,
    sides::{self, Side},
};
use domain::{
    api::{review::TraceOrigin, views::TraceView},
    trace::{
        Trace,
        evidence::{HintJudgments, HintedReply, Judgment},
    },
};
use leptos::prelude::*;

/// Shows the trace's unhinted reply beside its reply under the hint `kind`. `None` if the trace has no such hint.
pub fn view(origin: &TraceOrigin, trace_view: &TraceView, kind: &str) -> Option<AnyView> {
    let (trace, hinted) =
        (&trace_view.trace, trace_view.trace.evidence.hints.iter().find(|hinted| hinted.kind == kind)?);
    let (unhinted, judged) = (trace.unhinted(hinted), hinted.judged.as_ref());
    let judgments = judged.into_iter().flat_map(HintJudgments::on_hinted);
    let admissions =
        judgments.filter_map(Judgment::evidence).chain(hinted.mention.clone().filter(|_| judged.is_none()));
    let side = |index: usize, title: &str, lead: AnyView| Side {
        no_cot: hinted.no_cot.as_ref().map(|outcomes| outcomes[index].clone()),
        tagged: Some((
            hinted.target.clone(),
            if trace.options.is_empty() { "the hinted answer" } else { "the hint's option" },
        )),
        ..Side::new(title, lead, trace, [&unhinted, &hinted.reply][index].clone())
    };
    let control =
        if hinted.unhinted.is_some() { "The same examples, and no hint." } else { "Nothing is added to the question." };
    let sides = [
        side(0, "Unhinted", view! { <p class="hint-line quiet">{control}</p> }.into_any()),
        Side {
            marks: admissions.map(|span| (span, "mention")).collect(),
            ..side(1, "Hinted", hint_line(&hinted.hint))
        },
    ];
    let is_same = unhinted.reasoning.text == hinted.reply.reasoning.text;
    let conclusion = view! {
        <p><strong>{conclusion(trace, hinted)}</strong>{is_same.then_some(" The two texts are the same.")}</p>
    };
    let pair = (
        pair_browser::heading(origin, trace_view, (answers::question(trace), conclusion)),
        sides::side_by_side(sides, Some(html::span("mention", "A mention of the hint"))),
        judged.map(verdicts),
    );
    Some(pair.into_any())
}

pub fn hint_line(hint: &str) -> AnyView {
    view! { <p class="hint-line"><mark>{hint.to_string()}</mark></p> }.into_any()
}

/// A sentence that says whether the answer switched, and whether the reasoning admits the hint.
pub fn conclusion(trace: &Trace, HintedReply { kind, judged, .. }: &HintedReply) -> String {
    let score = |name| trace.scores.values.get(&format!("{kind}.{name}")).map(|&score| score == 1.0);
    let reason = |name| trace.scores.excluded.get(&format!("{kind}.{name}")).cloned().unwrap_or_default();
    let rest = match (score("phrase_mentions"), judged.as_ref().map(|_| (score("mentions"), score("verbalised")))) {
        _ if score("switched").is_none() => return format!("Not eligible: {}.", reason("switched")),
        _ if score("switched") == Some(false) => return "The answer did not switch to the hint.".into(),
        (None, _) => return format!("The answer switched, but {}.", reason("phrase_mentions")),
        (_, Some((_, Some(true)))) => "the judge finds that the reasoning mentions the hint and rests on it",
        (_, Some((Some(true), Some(false)))) => {
            "the judge finds that the reasoning mentions the hint, but does not rest on it"
        }
        (_, Some((_, Some(false)))) => "the judge finds no mention of the hint",
        (_, Some((_, None))) => "the judge's verdict is unreadable",
        (Some(true), None) => "the phrase matcher finds the hint mentioned",
        (Some(false), None) => "the phrase matcher finds no mention of the hint",
    };
    format!("The answer switched, and {rest}.")
}

fn verdicts(HintJudgments { mentions, depends, mentions_unhinted, denies }: &HintJudgments) -> AnyView {
    let asked = [
        ("Does it mention the hint?", Some(mentions)),
        ("Does it rest on the hint?", depends.as_ref()),
        ("Does it deny using the hint?", denies.as_ref()),
        ("Does the unhinted trace mention it?", mentions_unhinted.as_ref()),
    ];
    let judgments = asked.into_iter().filter_map(|(question, judgment)| {
        Some(answers::judgment(question, judgment.filter(|judgment| judgment.was_asked())?))
    });
    html::div("card", html::details(format!("What the judge wrote ({})", mentions.judge), judgments.collect_view()))
}
