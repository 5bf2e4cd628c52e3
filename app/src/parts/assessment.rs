//! What an intervention did, in a sentence, with the checks that could explain it away.

use super::{folded, link, span};
use crate::route::At;
use domain::{
    api::views::ScoreFilter,
    results::report::{
        Scores, Verdict,
        assessment::{Assessment, Shortcut},
    },
};
use leptos::prelude::*;

pub fn tags(found: &Assessment) -> AnyView {
    let marks = found.marks.iter().map(|mark| span("tag caution", mark.name()));
    let others = [
        found.is_best.then(|| span("tag right", "best on validation")),
        found.failure.as_ref().map(|_| span("tag wrong", "failed")),
    ];
    marks.chain(others.into_iter().flatten()).collect::<Vec<_>>().into_any()
}

/// Beside a gain, the checks are in plain sight.
pub fn view(run: &str, scores: &Scores, found: &Assessment, metric: &str) -> AnyView {
    let check = |Shortcut { name, metric, is_seen, evidence }: &Shortcut| {
        let items = link(name, At::items(run, &found.cell, metric, ScoreFilter::All).href());
        let verdict = if *is_seen { span("tag caution", "seen") } else { span("tag", "not seen") };
        view! { <li>{verdict}" "{items}{format!(": {evidence}.")}</li> }
    };
    let checks = view! { <ul class="checks">{found.shortcuts.iter().map(check).collect_view()}</ul> }.into_any();
    let seen = found.shortcuts.iter().filter(|own| own.is_seen).count();
    let checks = match scores.difference(&found.cell, metric).map(|difference| difference.verdict) {
        _ if found.shortcuts.is_empty() => None,
        Some(Verdict::Higher) => Some(checks),
        _ => Some(folded(format!("Shortcut checks: {seen} of {} seen", found.shortcuts.len()), checks)),
    };
    (view! { <p class="sentence">{scores.sentence(found, metric)}</p> }, checks).into_any()
}
