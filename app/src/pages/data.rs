//! The data that each page shows.

use super::{interventions::baseline_diff::ConditionData, team::review::ReviewData};
use crate::route::{NewRunQuery, RunRoute};
use domain::{
    api::{
        labelling::{AnnotationQueue, LabelSummary},
        people::{Credential, Person},
        rating::{BlindStep, RatingSummary},
        review::{Comment, ReviewSummary},
        views::{
            ChartView, ColumnValues, Curves, Overview, Paged, RunFilter, RunRow, RunView, TraceRow, TraceView,
            UnlearningPoint,
        },
    },
    experiment::catalogue::Catalogue,
    results::{
        calibration::Calibration,
        comparison::{ComparisonQuery, ComparisonView, SeriesView},
        model_evidence::ModelEvidence,
        preparation::Preparation,
        report::GroupedScores,
    },
};
use serde::{Deserialize, Serialize};

/// Everything that one page shows. The server serialises it into the HTML for hydration.
#[derive(Clone, Serialize, Deserialize)]
pub enum PageData {
    Runs { filter: RunFilter, rows: Paged<RunRow>, featured: Option<Box<Overview>>, archived: usize },
    New { query: NewRunQuery, catalogue: Catalogue, toml: String },
    Import,
    Run { route: RunRoute, overview: Box<Overview>, tab_data: TabData },
    Trace { route: RunRoute, run: Box<RunView>, trace_view: Box<TraceView>, comments: Vec<Comment> },
    Comments { route: RunRoute, run: Box<RunView>, comments: Vec<Comment> },
    Label { route: RunRoute, run: Box<RunView>, queue: AnnotationQueue },
    Agreement { route: RunRoute, run: Box<RunView>, summary: LabelSummary },
    Rate { route: RunRoute, run: Box<RunView>, queue: AnnotationQueue<BlindStep> },
    Plausibility { route: RunRoute, run: Box<RunView>, summary: RatingSummary },
    Compare { query: ComparisonQuery, comparison: Box<ComparisonView> },
    Series(SeriesView),
    Evidence(Box<ModelEvidence>),
    Calibration(Calibration),
    Reviews(Vec<ReviewSummary>),
    Review(Box<ReviewData>),
    People { people: Vec<Person>, credentials: Vec<Credential> },
    Join(Person, String),
}

/// The data that a run's tab needs in addition to the run's [`Overview`].
#[derive(Clone, Serialize, Deserialize)]
pub enum TabData {
    Scores,
    TradeOff,
    Curves(Vec<Curves>),
    Hints(Option<Box<TraceView>>),
    Pairs(Option<Box<TraceView>>),
    Sweep(ConditionData),
    Training(ConditionData),
    Unlearning(Vec<Preparation>, Vec<UnlearningPoint>),
    Chart(ChartView),
    Groups(Vec<ColumnValues>, Option<GroupedScores>),
    Scan,
    Items(Paged<TraceRow>, Vec<ColumnValues>),
}

impl PageData {
    /// Whether the page shows a run that is still changing, and so should be reloaded.
    pub fn is_live(&self) -> bool {
        match self {
            Self::Runs { rows, .. } => rows.rows.iter().any(|row| row.run.status.is_active()),
            // A trace must not change while somebody is labelling it.
            Self::New { .. } | Self::Import | Self::Label { .. } | Self::Agreement { .. } | Self::Series(_) => false,
            Self::Rate { .. } | Self::Plausibility { .. } | Self::Evidence(_) => false,
            // An open review is kept up to date by `Meeting`, which reloads it only when it has changed.
            Self::Comments { .. } | Self::Reviews(_) | Self::Review(..) | Self::People { .. } | Self::Join(..) => false,
            Self::Calibration(calibration) => calibration.tables.iter().any(|table| table.status.is_active()),
            Self::Compare { comparison, .. } => comparison.runs.iter().any(|run| run.status.is_active()),
            Self::Run { overview, .. } => overview.run.status.is_active(),
            Self::Trace { run, .. } => run.run.status.is_active(),
        }
    }

    pub fn title(&self) -> String {
        match self {
            Self::Runs { .. } => "Runs".into(),
            Self::New { .. } => "New run".into(),
            Self::Import => "Import".into(),
            Self::Run { overview, .. } => overview.run.labels.name.clone(),
            Self::Agreement { run, .. } | Self::Comments { run, .. } | Self::Plausibility { run, .. } => {
                run.run.labels.name.clone()
            }
            // A run's name often names its model, which a labeller must not know.
            Self::Label { .. } | Self::Rate { .. } => "Blind annotation".into(),
            Self::Compare { .. } => "Compare".into(),
            Self::Series(_) => "Series".into(),
            Self::Reviews(_) => "Reviews".into(),
            Self::Review(data) => data.review.heading.title.clone(),
            Self::People { .. } => "People".into(),
            Self::Join(..) => "Sign in".into(),
            Self::Evidence(_) => "Evidence".into(),
            Self::Calibration(_) => "Calibration".into(),
            Self::Trace { trace_view, .. } => trace_view.trace.item.clone(),
        }
    }
}
