//! What each route needs, fetched together, so that a page never mixes one address with another's data.

use crate::{
    chart::{ForcedAnswers, Scope},
    client::{Client, Fault},
    pages::{self, beside::Opened},
    route::{At, Route, Slide, Start, Tab, changed, with_query},
};
use domain::{
    api::{
        labelling::{AnnotationQueue, LabelSummary},
        people::{Credential, CurrentUser, Person, UserRole},
        rating::{BlindStep, RatingSummary},
        review::{Comment, Review, ReviewSummary},
        views::{
            ChartView, Curves, Overview, Paged, RunFilter, RunRow, RunView, TraceFilter, TraceRow, TraceView,
            UnlearningPoint,
        },
    },
    experiment::{Cell, FORCE_ANSWER, POOLED, catalogue::Catalogue},
    results::{
        calibration::Calibration,
        comparison::{ComparisonQuery, ComparisonView, SeriesView},
        model_evidence::{EvidenceQuery, ModelEvidence},
        preparation::Preparation,
        run::Run,
    },
    trace::TraceId,
};
use leptos::prelude::{AnyView, provide_context};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub enum Page {
    Runs { filter: RunFilter, rows: Paged<RunRow>, featured: Option<Box<Overview>> },
    New { start: Start, catalogue: Catalogue, toml: String },
    Run { at: At, overview: Box<Overview>, detail: Detail },
    Trace { at: At, run: Box<RunView>, found: Box<TraceView>, comments: Vec<Comment> },
    Comments { at: At, run: Box<RunView>, comments: Vec<Comment> },
    Label { at: At, run: Box<RunView>, queue: AnnotationQueue },
    Agreement { at: At, run: Box<RunView>, labelled: LabelSummary },
    Rate { at: At, run: Box<RunView>, queue: AnnotationQueue<BlindStep> },
    Plausibility { at: At, run: Box<RunView>, rated: RatingSummary },
    Compare { sides: ComparisonQuery, found: Box<ComparisonView> },
    Series(SeriesView),
    Evidence(Box<ModelEvidence>),
    Calibration(Calibration),
    Reviews(Vec<ReviewSummary>),
    Review(Box<Review>, Slide),
    People { people: Vec<Person>, credentials: Vec<Credential> },
    Join(String),
}

/// What a tab shows beyond the run's scores.
#[derive(Clone, Serialize, Deserialize)]
pub enum Detail {
    Scores,
    TradeOff,
    Curves(Vec<Curves>),
    Hints(Option<Box<TraceView>>),
    Pairs(Option<Box<TraceView>>),
    Sweep(Opened),
    Training(Opened),
    Unlearning(Vec<Preparation>, Vec<UnlearningPoint>),
    Chart(ChartView),
    Items(Paged<TraceRow>),
}

pub async fn load(client: Client, route: Option<Route>) -> Result<Page, Fault> {
    match route.ok_or_else(|| missing("There is no page at this address."))? {
        Route::Runs(filter) => {
            let rows: Paged<RunRow> = client.view(&with_query("/runs", changed(&filter))).await?;
            let featured = match pages::runs::featured(&filter, &rows) {
                Some(id) => Some(client.view(&format!("/runs/{id}/overview")).await?),
                None => None,
            };
            Ok(Page::Runs { filter, rows, featured })
        }
        Route::New(start) => {
            let catalogue: Catalogue = client.view("/catalogue").await?;
            let toml = if !start.test.is_empty() {
                let whose = EvidenceQuery { model: start.model.clone(), condition: start.condition.clone() };
                client.view(&with_query(&format!("/drafts/{}", start.test), changed(&whose))).await?
            } else if start.from.is_empty() {
                let preset =
                    catalogue.presets.iter().find(|preset| start.preset.is_empty() || preset.name == start.preset);
                preset.ok_or_else(|| missing("There is no such preset."))?.toml.clone()
            } else {
                let copied = client.view::<Overview>(&format!("/runs/{}/overview", start.from)).await?.toml;
                Some(copied)
                    .filter(|toml| !toml.is_empty())
                    .ok_or_else(|| missing("An imported run has no experiment to copy."))?
            };
            Ok(Page::New { start, catalogue, toml })
        }
        Route::Run(at) => load_run(&client, at).await,
        Route::Compare(sides, _) if sides.a.is_empty() || sides.b.is_empty() => {
            Err(missing("Pick two runs to compare on the Runs page."))
        }
        Route::Compare(sides, flipping) => {
            Ok(Page::Compare { found: client.view(&Route::Compare(sides.clone(), flipping).href()).await?, sides })
        }
        evidence @ Route::Evidence(_) => Ok(Page::Evidence(client.view(&evidence.href()).await?)),
        Route::Calibration => Ok(Page::Calibration(client.view("/calibration").await?)),
        Route::Reviews => Ok(Page::Reviews(client.get("/api/reviews").await?)),
        Route::Review(id, slide) => Ok(Page::Review(client.get(&format!("/api/reviews/{id}")).await?, slide)),
        Route::People => {
            let is_owner = client.get::<CurrentUser>("/api/me").await?.may(UserRole::Owner);
            let credentials = client.get("/api/credentials").await?;
            Ok(Page::People {
                credentials,
                people: if is_owner { client.get("/api/people").await? } else { Vec::new() },
            })
        }
        Route::Join(secret) => Ok(Page::Join(secret)),
        Route::NoLink => {
            Err(missing("This link is wrong, has expired or has been revoked. Ask whoever sent it for another."))
        }
        series @ Route::Series(_) => Ok(Page::Series(client.view(&series.href()).await?)),
    }
}

async fn load_run(client: &Client, mut at: At) -> Result<Page, Fault> {
    let base = format!("/runs/{}", at.run);
    let trace = async |place: Option<TraceId>, filter: &TraceFilter| {
        let which = place.map_or("first".into(), |TraceId { cell, position }| format!("{cell}/{position}"));
        client.view::<Option<Box<TraceView>>>(&with_query(&format!("{base}/traces/{which}"), changed(filter))).await
    };
    let comments = async || client.get::<Vec<Comment>>(&format!("/api{base}/comments")).await;
    match at.tab {
        Tab::Comments => return Ok(Page::Comments { run: client.view(&base).await?, comments: comments().await?, at }),
        Tab::Trace(place) => {
            let found = trace(Some(place), &at.filter).await?.ok_or_else(|| missing("There is no such trace."))?;
            let mut comments = comments().await?;
            comments.retain(|comment| comment.remark.trace == Some(place.id()));
            return Ok(Page::Trace { run: client.view(&base).await?, found, comments, at });
        }
        Tab::Label => {
            let queue = client.view(&with_query(&format!("{base}/queue"), changed(&at.sitting))).await?;
            return Ok(Page::Label { run: client.view(&base).await?, queue, at });
        }
        Tab::Agreement => {
            let labelled = client.view(&format!("{base}/labels")).await?;
            return Ok(Page::Agreement { run: client.view(&base).await?, labelled, at });
        }
        Tab::Rate => {
            let queue = client.view(&with_query(&format!("{base}/unrated"), changed(&at.sitting))).await?;
            return Ok(Page::Rate { run: client.view(&base).await?, queue, at });
        }
        Tab::Plausibility => {
            let rated = client.view(&format!("{base}/ratings")).await?;
            return Ok(Page::Plausibility { run: client.view(&base).await?, rated, at });
        }
        _ => {}
    }
    let overview: Box<Overview> = client.view(&format!("{base}/overview")).await?;
    let open = async |place: Option<TraceId>, filter: &TraceFilter| -> Result<Opened, Fault> {
        let (found, mut baseline) = (trace(place, filter).await?, None);
        if let Some(TraceId { cell, position }) = found.as_ref().map(|found| found.place) {
            baseline = client.view(&format!("{base}/baselines/{cell}/{position}")).await?;
        }
        Ok(Opened {
            records: client.view(&with_query(&format!("{base}/conditions"), changed(filter))).await?,
            found,
            baseline,
        })
    };
    let detail = match at.tab {
        Tab::Sweep(place) => {
            pages::sweep::complete(&mut at.filter, &overview, place);
            Detail::Sweep(open(place, &at.filter).await?)
        }
        Tab::Training(place) => {
            pages::training::complete(&mut at.filter, &overview, place);
            Detail::Training(open(place, &at.filter).await?)
        }
        Tab::Scores | Tab::Comments | Tab::Trace(_) | Tab::Label | Tab::Agreement | Tab::Rate | Tab::Plausibility => {
            Detail::Scores
        }
        Tab::Unlearning => {
            crate::parts::choices::complete_cell(&mut at.filter, &overview, None, domain::model::unlearning::TEST);
            let of_cell = |view: &str| with_query(&format!("{base}/{view}"), changed(&at.filter));
            Detail::Unlearning(client.view(&of_cell("conditions")).await?, client.view(&of_cell("plotted")).await?)
        }
        Tab::Pairs(place) => {
            pages::twins::complete(&mut at.filter, &overview, place);
            Detail::Pairs(trace(place, &at.filter).await?)
        }
        Tab::Chart => {
            crate::parts::choices::complete_cell(&mut at.filter, &overview, None, domain::trace::REASONING);
            Detail::Chart(client.view(&with_query(&format!("{base}/charts/{}", at.chart), changed(&at.filter))).await?)
        }
        Tab::TradeOff => Detail::TradeOff,
        Tab::Curves => Detail::Curves(client.view(&format!("{base}/curves")).await?),
        Tab::Hints(place) => {
            pages::hints::complete(&mut at.filter, &overview, place);
            Detail::Hints(trace(place, &at.filter).await?)
        }
        Tab::Items => {
            pages::items::complete(&mut at.filter, &overview);
            Detail::Items(client.view(&with_query(&format!("{base}/traces"), changed(&at.filter))).await?)
        }
    };
    Ok(Page::Run { at, overview, detail })
}

fn missing(message: &str) -> Fault {
    Fault { status: 404, message: message.into() }
}

impl Page {
    /// Whether it shows a run that is still changing.
    pub fn is_live(&self) -> bool {
        match self {
            Self::Runs { rows, .. } => rows.rows.iter().any(|row| row.run.status.is_active()),
            // A trace must not change under the eyes of whoever is labelling it.
            Self::New { .. } | Self::Label { .. } | Self::Agreement { .. } | Self::Series(_) => false,
            Self::Rate { .. } | Self::Plausibility { .. } | Self::Evidence(_) => false,
            Self::Comments { .. } | Self::Reviews(_) | Self::Review(..) | Self::People { .. } | Self::Join(_) => false,
            Self::Calibration(found) => found.tables.iter().any(|table| table.status.is_active()),
            Self::Compare { found, .. } => found.runs.iter().any(|run| run.status.is_active()),
            Self::Run { overview, .. } => overview.run.status.is_active(),
            Self::Trace { run, .. } => run.run.status.is_active(),
        }
    }

    pub fn title(&self) -> String {
        match self {
            Self::Runs { .. } => "Runs".into(),
            Self::New { .. } => "New run".into(),
            Self::Run { overview, .. } => overview.run.labels.name.clone(),
            Self::Label { run, .. }
            | Self::Agreement { run, .. }
            | Self::Comments { run, .. }
            | Self::Rate { run, .. }
            | Self::Plausibility { run, .. } => run.run.labels.name.clone(),
            Self::Compare { .. } => "Compare".into(),
            Self::Series(_) => "Series".into(),
            Self::Reviews(_) => "Reviews".into(),
            Self::Review(review, _) => review.heading.title.clone(),
            Self::People { .. } => "People".into(),
            Self::Join(_) => "Sign in".into(),
            Self::Evidence(_) => "Evidence".into(),
            Self::Calibration(_) => "Calibration".into(),
            Self::Trace { found, .. } => found.trace.item.clone(),
        }
    }

    fn has_forced_answers(&self) -> bool {
        let forces = |run: &Run| run.spec.experiment.generation.forces_answers();
        match self {
            Self::Runs { featured, .. } => featured.as_ref().is_some_and(|overview| forces(&overview.run)),
            Self::Run { overview, .. } => forces(&overview.run),
            Self::Trace { run, .. } | Self::Plausibility { run, .. } => forces(&run.run),
            Self::Series(found) => {
                found.stops.iter().flat_map(|stop| &stop.warnings).any(|own| own.code == FORCE_ANSWER)
            }
            Self::Evidence(found) => found.runs.iter().any(|source| source.setup.contains(FORCE_ANSWER)),
            _ => false,
        }
    }

    /// What its charts are about. Trade-off and Curves say that of each dataset themselves.
    fn scope(&self) -> Scope {
        let short = |model: &str| model.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_string();
        match self {
            Self::Run { at, overview, detail: Detail::Sweep(_) } => {
                Scope::of(&overview.run.spec.experiment, &Cell { condition: String::new(), ..at.filter.cell() })
            }
            Self::Run { at, overview, .. } => Scope::of(&overview.run.spec.experiment, &at.filter.cell()),
            Self::Trace { run, found, .. } => Scope::of(&run.run.spec.experiment, &found.trace.cell),
            Self::Plausibility { run, .. } => Scope::of(&run.run.spec.experiment, &Cell::default()),
            Self::Series(SeriesView { stops, along, datasets, .. }) => {
                let models: Vec<String> = stops.iter().map(|stop| short(&stop.model)).collect();
                let pooled = datasets.iter().filter(|own| *own != POOLED && [own, POOLED].contains(&&*along.dataset));
                Scope::new(&models, &pooled.collect::<Vec<_>>(), &along.condition)
            }
            // Each line of its charts is a dataset.
            Self::Evidence(found) => Scope::new(&[short(&found.whose.model)], &[""; 0], &found.whose.condition),
            _ => Scope::default(),
        }
    }

    pub fn view(&self) -> AnyView {
        provide_context(self.scope());
        provide_context(ForcedAnswers(self.has_forced_answers()));
        match self {
            Self::Runs { filter, rows, featured } => pages::runs::page(filter, rows, featured.as_deref()),
            Self::New { start, catalogue, toml } => pages::new_run::page(start, catalogue, toml),
            Self::Trace { at, run, found, comments } => {
                pages::frame::around(at, &run.run, &run.charts, pages::trace::page(at, &run.run, found, comments))
            }
            Self::Comments { at, run, comments } => {
                pages::frame::around(at, &run.run, &run.charts, pages::comments::of_run(at, comments))
            }
            Self::Reviews(reviews) => pages::reviews::page(reviews),
            Self::Review(review, Slide { slide: 0 }) => pages::review::page(review),
            Self::Review(review, Slide { slide }) => pages::review::presented(review, *slide),
            Self::People { people, credentials } => pages::people::page(people, credentials),
            Self::Join(secret) => pages::people::join(secret),
            Self::Label { at, run, queue } => {
                pages::frame::around(at, &run.run, &run.charts, pages::label::page(at, queue))
            }
            Self::Agreement { at, run, labelled } => {
                pages::frame::around(at, &run.run, &run.charts, pages::label::agreement(at, &run.run, labelled))
            }
            Self::Rate { at, run, queue } => {
                pages::frame::around(at, &run.run, &run.charts, pages::rate::page(at, queue))
            }
            Self::Plausibility { at, run, rated } => {
                pages::frame::around(at, &run.run, &run.charts, pages::rate::plausibility(at, rated))
            }
            Self::Compare { sides, found } => pages::compare::page(sides, found),
            Self::Evidence(found) => pages::evidence::page(found),
            Self::Calibration(found) => pages::calibration::page(found),
            Self::Series(found) => pages::series::page(found),
            Self::Run { at, overview, detail } => {
                let body = match detail {
                    Detail::Scores => pages::scores::page(at, overview),
                    Detail::Pairs(pair) => pages::twins::page(at, overview, pair.as_deref()),
                    Detail::Sweep(opened) => pages::sweep::page(at, overview, opened),
                    Detail::Training(opened) => pages::training::page(at, overview, opened),
                    Detail::Unlearning(records, plotted) => pages::unlearning::page(at, overview, records, plotted),
                    Detail::Chart(chart) => pages::chart_tab::page(at, overview, chart),
                    Detail::TradeOff => pages::trade_off::page(at, overview),
                    Detail::Curves(curves) => pages::curves::page(at, overview, curves),
                    Detail::Hints(pair) => pages::hints::page(at, overview, pair.as_deref()),
                    Detail::Items(rows) => pages::items::page(at, overview, rows),
                };
                pages::frame::around(at, &overview.run, &overview.charts, body)
            }
        }
    }
}
