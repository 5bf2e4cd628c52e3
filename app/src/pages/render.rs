//! Picks the view for a page's data, and provides the context that its charts need.

use super::{
    analysis::{calibration, compare, evidence, series},
    annotate::{label, rate},
    data::{PageData, TabData},
    evals::{curves, hints, question_pairs, unlearning},
    interventions::{sweep, trade_off, training},
    new_run::editor,
    run::{cell_charts, comments_tab, groups, items, layout, scan},
    runs::{list, mapping},
    scores,
    team::{people, review, reviews, sign_in},
    trace::viewer,
};
use crate::components::{
    chart::{ForcedAnswers, Scope},
    findings::ShownFindings,
};
use domain::{
    experiment::{Cell, FORCE_ANSWER, POOLED},
    humanize::last_path_part,
    results::{comparison::SeriesView, run::Run},
};
use leptos::prelude::{AnyView, IntoAny, provide_context};

impl PageData {
    pub fn view(&self) -> AnyView {
        self.provide_chart_context();
        match self {
            Self::Runs { filter, rows, featured, archived } => list::page(filter, rows, featured.as_deref(), *archived),
            Self::New { query, catalogue, toml } => editor::page(query, catalogue, toml),
            Self::Trace { route, run, trace_view, comments } => {
                layout::wrap(route, &run.run, &run.charts, viewer::page(route, &run.run, trace_view, comments))
            }
            Self::Comments { route, run, comments } => {
                layout::wrap(route, &run.run, &run.charts, comments_tab::page(route, comments))
            }
            Self::Import => mapping::page(),
            Self::Reviews(reviews) => reviews::page(reviews),
            Self::Review(data) => review::page(data),
            Self::People { people, credentials } => people::page(people, credentials),
            Self::Join(person, secret) => sign_in::page(secret, person),
            Self::Label { route, run, queue } => {
                layout::wrap(route, &run.run, &run.charts, label::page(route, &run.run, queue))
            }
            Self::Agreement { route, run, summary } => {
                layout::wrap(route, &run.run, &run.charts, label::agreement(route, &run.run, summary))
            }
            Self::Rate { route, run, queue } => layout::wrap(route, &run.run, &run.charts, rate::page(route, queue)),
            Self::Plausibility { route, run, summary } => {
                layout::wrap(route, &run.run, &run.charts, rate::plausibility(route, summary))
            }
            Self::Compare { query, comparison } => compare::page(query, comparison),
            Self::Evidence(evidence) => evidence::page(evidence),
            Self::Calibration(calibration) => calibration::page(calibration),
            Self::Series(series) => series::page(series),
            Self::Run { route, overview, tab_data } => {
                let body = match tab_data {
                    TabData::Scores => scores::page(route, overview),
                    TabData::Pairs(pair) => question_pairs::page(route, overview, pair.as_deref()),
                    TabData::Sweep(data) => sweep::page(route, overview, data),
                    TabData::Training(data) => training::page(route, overview, data),
                    TabData::Unlearning(records, plotted) => unlearning::page(route, overview, records, plotted),
                    TabData::Chart(chart) => cell_charts::page(route, overview, chart),
                    TabData::Scan => scan::page(overview),
                    TabData::Groups(columns, grouped) => groups::page(route, overview, columns, grouped.as_ref()),
                    TabData::TradeOff => trade_off::page(route, overview),
                    TabData::Curves(curves) => curves::page(route, overview, curves),
                    TabData::Hints(pair) => hints::page(route, overview, pair.as_deref()),
                    TabData::Items(rows, columns) => items::page(route, overview, rows, columns),
                };
                layout::wrap(route, &overview.run, &overview.charts, (scan::trial_notice(overview), body).into_any())
            }
        }
    }

    /// The page for a notebook. Of a run's first tab it has only the findings, their chart and the warnings, since the
    /// notebook has the scores as a data frame. A trace comes without its comments and its neighbours.
    #[cfg(feature = "ssr")]
    pub fn excerpt(&self) -> AnyView {
        match self {
            Self::Run { route, overview, tab_data: TabData::Scores } if !overview.scores.findings.is_empty() => {
                self.provide_chart_context();
                let warnings = scores::warnings(overview, |_| true);
                let body = (scan::trial_notice(overview), scores::summary::view(overview, ()), warnings);
                layout::wrap(route, &overview.run, &overview.charts, body.into_any())
            }
            Self::Trace { route, run, trace_view, .. } => {
                self.provide_chart_context();
                viewer::excerpt(route, &run.run, trace_view)
            }
            _ => self.view(),
        }
    }

    fn provide_chart_context(&self) {
        provide_context(self.scope());
        provide_context(ShownFindings::default());
        provide_context(ForcedAnswers(self.has_forced_answers()));
    }

    /// Whether any of the page's scores come from a run that forces an answer from unfinished traces.
    fn has_forced_answers(&self) -> bool {
        let forces = |run: &Run| run.spec.experiment.generation.forces_answers();
        match self {
            Self::Runs { featured, .. } => featured.as_ref().is_some_and(|overview| forces(&overview.run)),
            Self::Run { overview, .. } => forces(&overview.run),
            Self::Trace { run, .. } | Self::Plausibility { run, .. } => forces(&run.run),
            Self::Series(series) => {
                series.stops.iter().flat_map(|stop| &stop.warnings).any(|warning| warning.code == FORCE_ANSWER)
            }
            Self::Evidence(evidence) => evidence.runs.iter().any(|source| source.forces_answers),
            _ => false,
        }
    }

    /// The default subtitle of the page's charts. The Trade-off and Curves tabs set their own for each dataset.
    fn scope(&self) -> Scope {
        match self {
            Self::Run { route, overview, tab_data: TabData::Sweep(_) } => {
                Scope::of(&overview.run.spec.experiment, &Cell { condition: String::new(), ..route.filter.cell() })
            }
            Self::Run { route, overview, .. } => Scope::of(&overview.run.spec.experiment, &route.filter.cell()),
            Self::Trace { run, trace_view, .. } => Scope::of(&run.run.spec.experiment, &trace_view.trace.cell),
            Self::Plausibility { run, .. } => Scope::of(&run.run.spec.experiment, &Cell::default()),
            Self::Series(SeriesView { stops, along: query, datasets, .. }) => {
                let mut models: Vec<&str> = stops.iter().map(|stop| last_path_part(&stop.model)).collect();
                models.dedup();
                let pooled =
                    datasets.iter().filter(|name| *name != POOLED && [name, POOLED].contains(&&*query.dataset));
                Scope::new(&models, &pooled.collect::<Vec<_>>(), &query.condition)
            }
            // The charts have one line for each dataset, so the scope names no dataset.
            Self::Evidence(evidence) => {
                Scope::new(&[last_path_part(&evidence.whose.model)], &[""; 0], &evidence.whose.condition)
            }
            _ => Scope::default(),
        }
    }
}
