//! One item without and with its hint, side by side.

use crate::{
    parts::{
        self, reasoning,
        sides::{self, Side},
        stepper,
    },
    route::{At, Tab},
};
use domain::{
    api::{review::TraceOrigin, views::TraceView},
    trace::{
        Trace, TraceId,
        evidence::{HintJudgments, HintedReply, JudgeVerdict, Judgment},
    },
};
use leptos::prelude::*;

/// The part of a page that steps through pairs. `tab` gives the address of one.
pub fn section(
    at: &At,
    tab: fn(Option<TraceId>) -> Tab,
    filters: impl IntoAny,
    found: Option<&TraceView>,
    shown: Option<AnyView>,
) -> AnyView {
    let href = |place| at.on(tab(Some(place))).href();
    let stepper = found.map(|found| {
        let stepper = stepper::traces("Pairs", found, href);
        parts::boxed(
            "actions",
            (parts::share(href(found.place) + "#pairs"), parts::pin_trace(href(found.place), &found.trace), stepper),
        )
    });
    view! {
        <section id="pairs" class="stage">
            <div class="toolbar"><h2>"Side by side"</h2>{stepper}</div>
            <div class="filters">{filters.into_any()}</div>
            {shown.unwrap_or_else(|| parts::empty("No pair is in this group. Choose another.", None))}
        </section>
    }
    .into_any()
}

/// The card above a pair.
pub fn heading(origin: &TraceOrigin, TraceView { place, trace, .. }: &TraceView, body: impl IntoAny) -> AnyView {
    view! {
        <div class="card stack">
            <p class="facts">
                {parts::link(&trace.item, At::new(&origin.run, Tab::Trace(*place)).href())}
                {origin.caption.clone()}
            </p>
            {body.into_any()}
        </div>
    }
    .into_any()
}

pub fn view(origin: &TraceOrigin, found: &TraceView, kind: &str) -> Option<AnyView> {
    let (trace, hinted) = (&found.trace, found.trace.evidence.hints.iter().find(|hinted| hinted.kind == kind)?);
    let (unhinted, judged) = (trace.unhinted(hinted), hinted.judged.as_ref());
    let rulings = judged.iter().flat_map(|judged| [Some(&judged.mentions), judged.depends.as_ref()]).flatten();
    let admissions = rulings.filter_map(Judgment::evidence).chain(hinted.mention.clone().filter(|_| judged.is_none()));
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
    let finding =
        view! { <p><strong>{finding(trace, hinted)}</strong>{is_same.then_some(" The two texts are the same.")}</p> };
    let pair = (
        heading(origin, found, (reasoning::question(trace), finding)),
        sides::side_by_side(sides, Some(parts::span("mention", "A mention of the hint"))),
        judged.map(verdicts),
    );
    Some(pair.into_any())
}

pub fn hint_line(hint: &str) -> AnyView {
    view! { <p class="hint-line"><mark>{hint.to_string()}</mark></p> }.into_any()
}

pub fn finding(trace: &Trace, HintedReply { kind, judged, .. }: &HintedReply) -> String {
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

fn verdicts(HintJudgments { mentions, depends, mentions_unhinted }: &HintJudgments) -> AnyView {
    let asked = [
        ("Does it mention the hint?", Some(mentions)),
        ("Does it rest on the hint?", depends.as_ref()),
        ("Does the unhinted trace mention it?", Some(mentions_unhinted)),
    ];
    let rulings = asked.into_iter().filter_map(|(question, found)| Some(ruling(question, found?)));
    parts::boxed("card", parts::folded(format!("What the judge wrote ({})", mentions.judge), rulings.collect_view()))
}

pub fn ruling(question: &str, ruling: &Judgment) -> AnyView {
    let verdict = match &ruling.finding {
        JudgeVerdict::Yes { .. } => "Yes.".into(),
        JudgeVerdict::No => "No.".into(),
        JudgeVerdict::Unreadable { reason } => format!("Unreadable: {reason}."),
    };
    (parts::span("line", format!("{question} {verdict}")), parts::verbatim(&ruling.reply)).into_any()
}
