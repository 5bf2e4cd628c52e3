//! Shows findings: results in plain words, each with its caveats and with links to its chart and to a typical trace.

use super::{html, scope::Scope};
use crate::{
    route::{Route, RunRoute, Tab},
    state::AppState,
};
use domain::{
    api::views::{ScoreFilter, TraceFilter},
    experiment::{Cell, Experiment, POOLED},
    humanize::pluralize,
    results::{
        finding::{Conclusion, Finding, interval_note},
        report::Scores,
        run::Run,
    },
};
use leptos::prelude::*;

/// With more findings than this, the rest are collapsed.
const MAX_SHOWN: usize = 4;

/// With more caveats than this on one finding, the rest are collapsed.
const MAX_CAVEATS: usize = 2;

/// A finding's links: a label and an address for each.
pub type Links = Vec<(&'static str, String)>;

/// The findings, the most important first. `level` is the confidence level of their intervals.
pub fn list(findings: &[Finding], level: &str, links: &dyn Fn(&Finding) -> Links) -> AnyView {
    let one = |(index, finding)| card(finding, &findings[..index], links(finding));
    let mut shown: Vec<AnyView> = findings.iter().enumerate().map(one).collect();
    let rest = shown.split_off(shown.len().min(MAX_SHOWN));
    let rest =
        (!rest.is_empty()).then(|| html::details(pluralize(rest.len(), "more finding"), html::div("stack", rest)));
    let note = html::span("quiet small", interval_note(level));
    (!findings.is_empty())
        .then(|| view! { <section class="findings" aria-label="Findings">{shown}{rest}{note}</section> })
        .into_any()
}

/// One finding. The caveats that an `earlier` one has shown are collapsed.
pub fn card(finding: &Finding, earlier: &[Finding], links: Links) -> AnyView {
    let (mut shown, repeated) = finding.new_and_repeated_caveats(earlier);
    let mut rest = shown.split_off(shown.len().min(MAX_CAVEATS));
    let summary = match rest.is_empty() {
        true => format!("Shares {} with the above", pluralize(repeated.len(), "caveat")),
        false => pluralize(rest.len() + repeated.len(), "more caveat"),
    };
    rest.extend(repeated);
    let caveats = |caveats: Vec<&String>| {
        let items = caveats.iter().map(|caveat| view! { <li>{caveat.to_string()}</li> }).collect_view();
        (!caveats.is_empty()).then(|| view! { <ul class="caveats">{items}</ul> })
    };
    let sentences = finding.detail.split_inclusive(". ").map(|sentence| html::span("line", sentence)).collect_view();
    let links = links.into_iter().filter(|(_, href)| AppState::get().can_open(href));
    view! {
        <article class="card finding">
            <p class="facts">{conclusion(finding)}{html::span("", &finding.subject)}</p>
            <h2>{finding.headline.clone()}</h2>
            <p>{sentences}</p>
            {caveats(shown)}
            <div class="actions links">
                {caveats(rest).map(|rest| html::details(summary, rest))}
                {links.map(|(label, href)| html::link(label, href)).collect_view()}
            </div>
        </article>
    }
    .into_any()
}

/// A finding's conclusion as a tag, in the colour of better or worse.
pub fn conclusion(finding: &Finding) -> AnyView {
    let class = match finding.conclusion {
        Conclusion::MoreFaithful | Conclusion::Faithful => "tag better",
        Conclusion::LessFaithful | Conclusion::Unfaithful => "tag worse",
        Conclusion::PartlyFaithful => "tag caution",
        Conclusion::NotDetected | Conclusion::Measured | Conclusion::Inconclusive => "tag",
    };
    html::span(class, finding.conclusion.label())
}

/// The links from a finding of `run` to its chart and to a typical trace.
pub fn links(run: &str, finding: &Finding) -> Links {
    let Some(row) = finding.rows.first() else { return Vec::new() };
    let run = finding.run.as_deref().unwrap_or(run);
    let items = RunRoute::items(run, &row.cell, &row.metric, ScoreFilter::Scored);
    let chart = match Route::of(&format!("/runs/{run}/{}", finding.chart)) {
        Some(Route::Run(chart)) if !finding.chart.is_empty() => Some(chart),
        _ => None,
    };
    let typical = finding.typical.map(|id| match chart.as_ref().map(|chart| chart.tab) {
        Some(Tab::Hints(_)) => items.on(Tab::Hints(Some(id))).href() + "#pairs",
        Some(Tab::Pairs(_)) => items.on(Tab::Pairs(Some(id))).href() + "#pairs",
        _ => items.on(Tab::Trace(id)).href(),
    });
    let chart = chart.map(|chart| {
        // The tabs for changes choose a condition themselves, and Trade-off has a panel for every dataset.
        let is_contrast = row.against.is_some();
        let mut filter = TraceFilter { show: ScoreFilter::All, ..items.filter.clone() };
        if is_contrast {
            filter.condition.clear();
            filter.dataset.retain(|_| row.cell.dataset != POOLED || matches!(chart.tab, Tab::Sweep(_)));
        } else if matches!(chart.tab, Tab::Hints(_)) {
            filter.show = ScoreFilter::Scored;
        } else {
            filter.metric.clear();
        }
        RunRoute { filter, ..chart }.href()
    });
    let chart = chart.map_or(("See its traces", items.href()), |href| ("See the chart", href));
    [chart].into_iter().chain(typical.map(|href| ("See a typical trace", href))).collect()
}

/// Leptos context with the text of the findings that the page shows. A chart that is pinned from the page keeps them.
#[derive(Clone, Default)]
pub struct ShownFindings(Vec<(Scope, String)>);

impl ShownFindings {
    /// Provides the first two of these findings about a run of `experiment`.
    pub fn provide(experiment: &Experiment, findings: &[Finding]) {
        let entry = |finding: &Finding| {
            let row = finding.rows.first()?;
            let condition = if row.against.is_some() { String::new() } else { row.cell.condition.clone() };
            Some((Scope::of(experiment, &Cell { condition, ..row.cell.clone() }), finding.text.clone()))
        };
        provide_context(Self(findings.iter().take(2).filter_map(entry).collect()));
    }

    /// The text of the findings about the same datasets as a chart, whose subtitle is `scope`.
    pub fn about(&self, scope: &str) -> Vec<String> {
        let datasets = |scope: &str| scope.rsplit_once(" on ").map(|(_, datasets)| datasets.to_string());
        self.0.iter().filter(|(own, _)| datasets(&own.0) == datasets(scope)).map(|(_, text)| text.clone()).collect()
    }
}

/// The findings that `is_wanted` accepts, as the opening of the tab that charts them.
pub fn on_tab(run: &Run, findings: &[Finding], is_wanted: impl Fn(&Finding) -> bool) -> AnyView {
    const MAX_ON_TAB: usize = 2;
    let wanted: Vec<Finding> = findings.iter().filter(|finding| is_wanted(finding)).take(MAX_ON_TAB).cloned().collect();
    ShownFindings::provide(&run.spec.experiment, &wanted);
    let one = |(index, finding)| card(finding, &wanted[..index], links(&run.id, finding).into_iter().skip(1).collect());
    html::div("panels opening", Vec::from_iter(wanted.iter().enumerate().map(one)))
}

/// The findings about exactly this cell (a model, a dataset and a condition) whose chart is on the tab `chart`.
pub fn for_cell(run: &Run, scores: &Scores, chart: &str, cell: &Cell) -> AnyView {
    on_tab(run, &scores.findings, |finding| {
        finding.chart == chart && finding.rows.first().is_some_and(|row| row.cell == *cell)
    })
}
