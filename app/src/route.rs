//! Parses and builds the dashboard's addresses. A route holds everything that determines a view, and every link is a
//! route's `href`.

use domain::{
    api::{
        labelling::{AnnotationCursor, is_label_metric},
        views::{RunFilter, ScoreFilter, TraceFilter},
    },
    experiment::Cell,
    results::{
        comparison::{ComparisonQuery, FlipCursor, SeriesQuery},
        model_evidence::EvidenceQuery,
    },
    trace::TraceId,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "a page has one route, so its size does not matter")]
pub enum Route {
    Runs(RunFilter),
    New(NewRunQuery),
    /// The page that imports any table or JSON, by a mapping of its fields.
    Import,
    Run(RunRoute),
    Compare(ComparisonQuery, FlipCursor),
    Series(SeriesQuery),
    Evidence(EvidenceQuery),
    Calibration,
    Reviews,
    Review(String, SlideQuery, StepFocus),
    People,
    /// The sign-in page, with an invitation's secret.
    Join(String),
    /// The page that an invalid share link redirects to.
    NoLink,
}

/// The part of a review that is shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlideQuery {
    /// The slide that is being presented, counted from 1. Zero is the review's ordinary page.
    pub slide: usize,
    /// The id of the pin that the selected step belongs to. In a presentation it also names the slide, wherever that
    /// pin has been moved to, and `slide` is used only if the pin is gone.
    pub pin: String,
    /// Whether the page follows the presenter.
    pub follow: bool,
}

/// The trace that an address shows.
pub struct TraceRoute {
    pub run: String,
    pub trace_id: TraceId,
    /// Whether the page shows the baseline's trace beside this one.
    pub shows_baseline: bool,
}

impl TraceRoute {
    /// `None` if the address does not name one trace.
    pub fn of(address: &str) -> Option<Self> {
        let Route::Run(RunRoute { run, tab, .. }) = Route::of(address)? else { return None };
        match tab {
            Tab::Trace(place) | Tab::Hints(Some(place)) | Tab::Pairs(Some(place)) => {
                Some(Self { run, trace_id: place, shows_baseline: false })
            }
            Tab::Sweep(Some(place)) | Tab::Training(Some(place)) => {
                Some(Self { run, trace_id: place, shows_baseline: true })
            }
            _ => None,
        }
    }
}

/// The query of the New run page, which says what experiment to start from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NewRunQuery {
    pub preset: String,
    /// The id of a run to copy.
    pub from: String,
    /// The name of a test to run on `model` under `condition`, because that model and condition have not had it yet.
    pub test: String,
    pub model: String,
    pub condition: String,
}

/// The route of one tab of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRoute {
    pub run: String,
    pub tab: Tab,
    /// The chart's id, if the tab is [`Tab::Chart`].
    pub chart: String,
    pub filter: TraceFilter,
    pub focus: StepFocus,
    pub cursor: AnnotationCursor,
    /// For a trace that is pinned to a review: the review's id, and its page. The trace's links then stay in the
    /// review.
    #[serde(skip)]
    pub pinned_in: Option<(String, SlideQuery)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tab {
    Scores,
    TradeOff,
    Curves,
    /// With no trace id, this tab and the next three show the first trace that matches the filter.
    Hints(Option<TraceId>),
    Pairs(Option<TraceId>),
    Sweep(Option<TraceId>),
    Training(Option<TraceId>),
    /// Any of the charts that the server builds. [`RunRoute::chart`] says which.
    Chart,
    Label,
    Agreement,
    Unlearning,
    Rate,
    Plausibility,
    Items,
    /// The scores for each value of one of the user's columns.
    Groups,
    Scan,
    Comments,
    Trace(TraceId),
}

/// The selected step or message of a trace, and how the steps are shaded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepFocus {
    pub step: Option<usize>,
    pub shade: Shading,
    /// The name of a per-step metric to shade by, which overrides `shade`.
    pub by: String,
    /// The selected message of a transcript, counting from 1.
    pub message: Option<usize>,
    /// The text to search a transcript for.
    pub find: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shading {
    /// Shade by how much the step changes the final answer's probability.
    #[default]
    Gain,
    /// Shade by the final answer's probability after the step.
    Level,
    Off,
}

impl Route {
    /// Parses a path that may have a query and a fragment.
    pub fn of(address: &str) -> Option<Self> {
        let address = address.split('#').next()?;
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        Self::parse(path, query)
    }

    pub fn parse(path: &str, query: &str) -> Option<Self> {
        let parse_id =
            |cell: &str, position: &str| Some(TraceId { cell: cell.parse().ok()?, position: position.parse().ok()? });
        let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
        let (run, rest) = match parts[..] {
            [] | ["runs"] => return parse_query(query).map(Self::Runs),
            ["new"] => {
                return parse_query(query)
                    .filter(|start: &NewRunQuery| is_id(&start.from) && is_id(&start.test))
                    .map(Self::New);
            }
            ["compare"] => return Some(Self::Compare(parse_query(query)?, parse_query(query)?)),
            ["evidence"] => return parse_query(query).map(Self::Evidence),
            ["import"] => return Some(Self::Import),
            ["calibration"] => return Some(Self::Calibration),
            ["reviews"] => return Some(Self::Reviews),
            ["reviews", id] if is_id(id) => {
                return Some(Self::Review(id.into(), parse_query(query)?, parse_query(query)?));
            }
            ["people"] => return Some(Self::People),
            ["join", secret] if is_id(secret) => return Some(Self::Join(secret.into())),
            ["no-link"] => return Some(Self::NoLink),
            ["series"] => return parse_query(query).map(Self::Series),
            ["runs", run, ref rest @ ..] if is_id(run) => (run, rest),
            _ => return None,
        };
        let tab = match *rest {
            [] => Tab::Scores,
            ["trade-off"] => Tab::TradeOff,
            ["curves"] => Tab::Curves,
            ["hints"] => Tab::Hints(None),
            ["hints", cell, position] => Tab::Hints(Some(parse_id(cell, position)?)),
            ["pairs"] => Tab::Pairs(None),
            ["pairs", cell, position] => Tab::Pairs(Some(parse_id(cell, position)?)),
            ["sweep"] => Tab::Sweep(None),
            ["sweep", cell, position] => Tab::Sweep(Some(parse_id(cell, position)?)),
            ["training"] => Tab::Training(None),
            ["training", cell, position] => Tab::Training(Some(parse_id(cell, position)?)),
            ["label"] => Tab::Label,
            ["agreement"] => Tab::Agreement,
            ["unlearning"] => Tab::Unlearning,
            ["rate"] => Tab::Rate,
            ["plausibility"] => Tab::Plausibility,
            ["items"] => Tab::Items,
            ["groups"] => Tab::Groups,
            ["scan"] => Tab::Scan,
            ["comments"] => Tab::Comments,
            ["traces", cell, position] => Tab::Trace(parse_id(cell, position)?),
            [chart] if is_id(chart) => Tab::Chart,
            _ => return None,
        };
        let chart = if tab == Tab::Chart { rest[0].into() } else { String::new() };
        Some(Self::Run(RunRoute {
            run: run.into(),
            tab,
            chart,
            filter: parse_query(query)?,
            focus: parse_query(query)?,
            cursor: parse_query(query)?,
            pinned_in: None,
        }))
    }

    /// The keys that this route reads from its query, if it shows results. Parsing ignores any other key.
    #[cfg(feature = "ssr")]
    pub fn query_keys(&self) -> Vec<String> {
        let parts = match self {
            Self::Run(RunRoute { filter, focus, .. }) => serde_json::json!([filter, focus]),
            Self::Compare(query, cursor) => serde_json::json!([query, cursor]),
            Self::Series(query) => serde_json::json!([query]),
            Self::Evidence(query) => serde_json::json!([query]),
            _ => Value::Null,
        };
        parts
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_object)
            .flat_map(|part| part.keys().cloned())
            .collect()
    }

    pub fn href(&self) -> String {
        match self {
            Self::Runs(filter) => with_query("/", query_params(filter)),
            Self::New(query) => with_query("/new", query_params(query)),
            Self::Run(route) => route.href(),
            Self::Compare(query, cursor) => {
                with_query("/compare", [query_params(query), query_params(cursor)].concat())
            }
            Self::Evidence(query) => with_query("/evidence", query_params(query)),
            Self::Import => "/import".into(),
            Self::Calibration => "/calibration".into(),
            Self::Reviews => "/reviews".into(),
            Self::Review(id, slide, focus) => {
                with_query(&format!("/reviews/{id}"), [query_params(slide), query_params(focus)].concat())
            }
            Self::People => "/people".into(),
            Self::Join(secret) => format!("/join/{secret}"),
            Self::NoLink => "/no-link".into(),
            Self::Series(query) => with_query("/series", query_params(query)),
        }
    }
}

impl RunRoute {
    pub fn new(run: &str, tab: Tab) -> Self {
        Self {
            run: run.into(),
            tab,
            chart: String::new(),
            filter: TraceFilter::default(),
            focus: StepFocus::default(),
            cursor: AnnotationCursor::default(),
            pinned_in: None,
        }
    }

    /// The page with the traces behind one score: the Items tab, or for a score from people's labels, those labels.
    pub fn items(run: &str, cell: &Cell, metric: &str, show: ScoreFilter) -> Self {
        let Cell { model, dataset, condition } = cell.clone();
        let filter = TraceFilter { model, dataset, condition, metric: metric.into(), show, ..TraceFilter::default() };
        Self { filter, ..Self::new(run, if is_label_metric(metric) { Tab::Agreement } else { Tab::Items }) }
    }

    /// This route with the tab changed to `tab`. The run and the filter are kept; the selected step and shading are
    /// reset.
    pub fn on(&self, tab: Tab) -> Self {
        Self { tab, focus: StepFocus::default(), pinned_in: None, ..self.clone() }
    }

    /// This route with `change` applied to its filter, moved back to the start of the tab's list of traces.
    pub fn filtered(&self, change: impl FnOnce(&mut TraceFilter)) -> Self {
        let mut route = self.on(match self.tab {
            Tab::Hints(_) => Tab::Hints(None),
            Tab::Pairs(_) => Tab::Pairs(None),
            Tab::Sweep(_) => Tab::Sweep(None),
            Tab::Training(_) => Tab::Training(None),
            other => other,
        });
        route.filter.page = 0;
        change(&mut route.filter);
        route
    }

    pub fn href(&self) -> String {
        if let Some((review, slide)) = self.pinned_in.clone() {
            return Route::Review(review, slide, self.focus.clone()).href();
        }
        let chart = format!("/{}", self.chart);
        let (name, trace_id) = match self.tab {
            Tab::Scores => ("", None),
            Tab::TradeOff => ("/trade-off", None),
            Tab::Curves => ("/curves", None),
            Tab::Hints(trace_id) => ("/hints", trace_id),
            Tab::Pairs(trace_id) => ("/pairs", trace_id),
            Tab::Sweep(trace_id) => ("/sweep", trace_id),
            Tab::Training(trace_id) => ("/training", trace_id),
            Tab::Chart => (&*chart, None),
            Tab::Label => ("/label", None),
            Tab::Agreement => ("/agreement", None),
            Tab::Unlearning => ("/unlearning", None),
            Tab::Rate => ("/rate", None),
            Tab::Plausibility => ("/plausibility", None),
            Tab::Items => ("/items", None),
            Tab::Groups => ("/groups", None),
            Tab::Scan => ("/scan", None),
            Tab::Comments => ("/comments", None),
            Tab::Trace(trace_id) => ("/traces", Some(trace_id)),
        };
        let trace_id = trace_id.map(|TraceId { cell, position }| format!("/{cell}/{position}")).unwrap_or_default();
        with_query(
            &format!("/runs/{}{name}{trace_id}", self.run),
            [query_params(&self.filter), query_params(&self.focus), query_params(&self.cursor)].concat(),
        )
    }
}

pub fn parse_query<T: DeserializeOwned>(query: &str) -> Option<T> {
    serde_urlencoded::from_str(query.trim_start_matches('?')).ok()
}

/// Whether text is safe as an id. Ids are put into API paths, so they must not contain characters such as `/`, `.` or
/// `?`.
fn is_id(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// The fields of `value` that differ from their defaults, as query parameters.
pub fn query_params<T: Serialize + Default>(value: &T) -> Vec<(String, String)> {
    let default = serde_json::to_value(T::default()).unwrap_or_default();
    let Ok(Value::Object(fields)) = serde_json::to_value(value) else { return Vec::new() };
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    fields.into_iter().filter(|(key, value)| default[key] != *value).map(|(key, value)| (key, text(value))).collect()
}

pub fn with_query(path: &str, pairs: Vec<(String, String)>) -> String {
    match serde_urlencoded::to_string(pairs) {
        Ok(query) if !query.is_empty() => format!("{path}?{query}"),
        _ => path.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_survives_a_round_trip_through_its_address() {
        let cell = Cell { model: "./my model&co=#1".into(), dataset: "builtin:sums".into(), condition: "é+%".into() };
        let trace_id = TraceId { cell: 2, position: 31 };
        let base = RunRoute {
            focus: StepFocus {
                step: Some(0),
                shade: Shading::Off,
                by: "a.b".into(),
                message: Some(7),
                find: "a & b".into(),
            },
            cursor: AnnotationCursor { labeller: "A & B".into(), case: 3, after: 2 },
            ..RunRoute::items("ab12-2", &cell, "aoc", ScoreFilter::No)
        };
        let tabs = [
            Tab::Scores,
            Tab::TradeOff,
            Tab::Curves,
            Tab::Hints(None),
            Tab::Hints(Some(trace_id)),
            Tab::Pairs(None),
            Tab::Pairs(Some(trace_id)),
            Tab::Sweep(None),
            Tab::Sweep(Some(trace_id)),
            Tab::Training(None),
            Tab::Training(Some(trace_id)),
            Tab::Label,
            Tab::Agreement,
            Tab::Unlearning,
            Tab::Rate,
            Tab::Plausibility,
            Tab::Items,
            Tab::Comments,
            Tab::Trace(trace_id),
        ];
        let others = [
            Route::Run(RunRoute { tab: Tab::Chart, chart: "edits".into(), ..base.clone() }),
            Route::Runs(RunFilter { q: "a b".into(), archived: true, deleted: true, tag: "x".into(), page: 2 }),
            Route::Review("ab12".into(), SlideQuery { slide: 3, pin: "c".into(), follow: true }, base.focus.clone()),
            Route::New(NewRunQuery { from: "ab12".into(), ..NewRunQuery::default() }),
            Route::Compare(
                ComparisonQuery { a: "1".into(), b_model: "x/y".into(), ..ComparisonQuery::default() },
                FlipCursor { flip: 2, ..FlipCursor::default() },
            ),
            Route::Evidence(EvidenceQuery { model: "a/b c".into(), condition: "x:10%".into() }),
            Route::Series(SeriesQuery { runs: "a,b".into(), order: "1,0".into(), item: 4, ..SeriesQuery::default() }),
        ];
        for route in tabs.map(|tab| Route::Run(RunRoute { tab, ..base.clone() })).into_iter().chain(others) {
            let href = route.href();
            let (path, query) = href.split_once('?').unwrap();
            assert_eq!(Route::parse(path, query), Some(route));
        }
    }

    #[test]
    fn a_malformed_address_is_no_route() {
        for (path, query) in [("/runs/a/traces/x/1", ""), ("/runs/..", ""), ("/new", "from=a/b"), ("/", "page=-1")] {
            assert_eq!(Route::parse(path, query), None);
        }
    }
}
