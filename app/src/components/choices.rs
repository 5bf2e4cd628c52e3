//! Groups of choices, shown as pills. Each choice is a link, so that the selection is part of the address.

use super::html;
use crate::route::RunRoute;
use domain::api::views::TraceFilter;
use leptos::prelude::*;

pub struct Choice {
    pub label: String,
    pub href: String,
    pub is_current: bool,
}

impl Choice {
    pub fn new(label: impl Into<String>, href: String, is_current: bool) -> Self {
        Self { label: label.into(), href, is_current }
    }

    /// A choice that changes the trace filter. It is the current choice if the change would make no difference.
    pub fn filtering(label: impl Into<String>, route: &RunRoute, change: impl FnOnce(&mut TraceFilter)) -> Self {
        let changed = route.filtered(change);
        Self::new(label, changed.href(), changed.filter == route.filtered(|_| ()).filter)
    }

    pub fn view(self) -> AnyView {
        let link = view! { <a href=self.href aria-current=self.is_current.then_some("true")>{self.label}</a> };
        link.attr("noscroll", "").into_any()
    }
}

/// A labelled row of choices. Shows nothing if there are fewer than two.
pub fn pills(label: &'static str, choices: Vec<Choice>) -> AnyView {
    (choices.len() > 1)
        .then(|| {
            view! {
                <div class="pills" role="group" aria-label=label>
                    <span aria-hidden="true">{label}</span>
                    {choices.into_iter().map(Choice::view).collect_view()}
                </div>
            }
        })
        .into_any()
}

/// Like [`pills`], but collapsed behind the current choice if the row would not fit on one line.
pub fn collapsible_pills(label: &'static str, choices: Vec<Choice>) -> AnyView {
    /// Roughly how many characters fit on one line.
    const LINE_LENGTH: usize = 110;
    let is_long = choices.iter().map(|choice| choice.label.len() + 4).sum::<usize>() > LINE_LENGTH;
    match choices.iter().find(|choice| choice.is_current).filter(|_| is_long) {
        Some(current) => {
            html::div("folding", html::details(format!("{label}: {}", current.label), pills(label, choices)))
        }
        None => pills(label, choices),
    }
}
