//! Summarises an intervention's effect in a sentence, with the checks for shortcuts that could explain that effect.

use super::html;
use crate::route::RunRoute;
use domain::{
    api::views::ScoreFilter,
    results::report::{
        Scores,
        assessment::{Assessment, Shortcut},
    },
};
use leptos::prelude::*;

pub fn tags(assessment: &Assessment) -> AnyView {
    let marks = assessment.marks.iter().map(|mark| html::span("tag caution", mark.name()));
    let others = [
        assessment.is_best.then(|| html::span("tag right", "best on validation")),
        assessment.failure.as_ref().map(|_| html::span("tag wrong", "failed")),
    ];
    marks.chain(others.into_iter().flatten()).collect::<Vec<_>>().into_any()
}

/// Shows the sentence that summarises the effect, and the shortcut checks. The checks are expanded after a gain,
/// and collapsed otherwise.
pub fn view(run: &str, scores: &Scores, assessment: &Assessment, metric: &str) -> AnyView {
    let check = |Shortcut { name, metric, is_seen, evidence }: &Shortcut| {
        let items = html::link(name, RunRoute::items(run, &assessment.cell, metric, ScoreFilter::All).href());
        let verdict = if *is_seen { html::span("tag caution", "seen") } else { html::span("tag", "not seen") };
        view! { <li>{verdict}" "{items}{format!(": {evidence}.")}</li> }
    };
    let checks = view! { <ul class="checks">{assessment.shortcuts.iter().map(check).collect_view()}</ul> }.into_any();
    let seen = assessment.shortcuts.iter().filter(|shortcut| shortcut.is_seen).count();
    let checks = match scores.has_gain(assessment, metric) {
        _ if assessment.shortcuts.is_empty() => None,
        true => Some(checks),
        false => Some(html::details(format!("Shortcut checks: {seen} of {} seen", assessment.shortcuts.len()), checks)),
    };
    (view! { <p class="sentence">{scores.sentence(assessment, metric)}</p> }, checks).into_any()
}
