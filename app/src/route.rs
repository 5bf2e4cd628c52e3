//! Addresses. Everything that decides a view is in its route, and every link is a route's `href`.

use domain::{
    api::{
        labelling::AnnotationCursor,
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
pub enum Route {
    Runs(RunFilter),
    New(Start),
    Run(At),
    Compare(ComparisonQuery, FlipCursor),
    Series(SeriesQuery),
    Evidence(EvidenceQuery),
    Calibration,
    Reviews,
    Review(String, Slide),
    People,
    /// With an invitation's secret.
    Join(String),
    /// Where a share link that does not work leads.
    NoLink,
}

/// From 1 while a review is presented.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Slide {
    pub slide: usize,
}

/// The one trace that an address shows.
pub struct TraceAt {
    pub run: String,
    pub place: TraceId,
    pub is_beside_baseline: bool,
}

impl TraceAt {
    pub fn of(address: &str) -> Option<Self> {
        let Route::Run(At { run, tab, .. }) = Route::of(address)? else { return None };
        match tab {
            Tab::Trace(place) | Tab::Hints(Some(place)) | Tab::Pairs(Some(place)) => {
                Some(Self { run, place, is_beside_baseline: false })
            }
            Tab::Sweep(Some(place)) | Tab::Training(Some(place)) => Some(Self { run, place, is_beside_baseline: true }),
            _ => None,
        }
    }
}

/// What the New run page begins with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub preset: String,
    /// A run to copy.
    pub from: String,
    /// A test that this model has not yet taken under this condition.
    pub test: String,
    pub model: String,
    pub condition: String,
}

/// A view of one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct At {
    pub run: String,
    pub tab: Tab,
    /// The id of the chart, on [`Tab::Chart`].
    pub chart: String,
    pub filter: TraceFilter,
    pub focus: Focus,
    pub sitting: AnnotationCursor,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Tab {
    Scores,
    TradeOff,
    Curves,
    /// With no place, the first pair that the filter chooses.
    Hints(Option<TraceId>),
    Pairs(Option<TraceId>),
    Sweep(Option<TraceId>),
    Training(Option<TraceId>),
    /// Any of the charts that the server builds. [`At::chart`] says which.
    Chart,
    Label,
    Agreement,
    Unlearning,
    Rate,
    Plausibility,
    Items,
    Comments,
    Trace(TraceId),
}

/// What is picked out within a trace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Focus {
    pub step: Option<usize>,
    pub shade: Shade,
    /// A score of each step to shade by, in place of `shade`.
    pub by: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shade {
    /// By what the step adds to the final answer's probability.
    #[default]
    Gain,
    /// By the final answer's probability after the step.
    Level,
    Off,
}

impl Route {
    /// Of a path with any query and fragment.
    pub fn of(address: &str) -> Option<Self> {
        let address = address.split('#').next()?;
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        Self::parse(path, query)
    }

    pub fn parse(path: &str, query: &str) -> Option<Self> {
        fn read<T: DeserializeOwned>(query: &str) -> Option<T> {
            serde_urlencoded::from_str(query.trim_start_matches('?')).ok()
        }
        let place =
            |cell: &str, position: &str| Some(TraceId { cell: cell.parse().ok()?, position: position.parse().ok()? });
        let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
        let (run, rest) = match parts[..] {
            [] | ["runs"] => return read(query).map(Self::Runs),
            ["new"] => {
                return read(query).filter(|start: &Start| is_id(&start.from) && is_id(&start.test)).map(Self::New);
            }
            ["compare"] => return Some(Self::Compare(read(query)?, read(query)?)),
            ["evidence"] => return read(query).map(Self::Evidence),
            ["calibration"] => return Some(Self::Calibration),
            ["reviews"] => return Some(Self::Reviews),
            ["reviews", id] if is_id(id) => return Some(Self::Review(id.into(), read(query)?)),
            ["people"] => return Some(Self::People),
            ["join", secret] if is_id(secret) => return Some(Self::Join(secret.into())),
            ["no-link"] => return Some(Self::NoLink),
            ["series"] => return read(query).map(Self::Series),
            ["runs", run, ref rest @ ..] if is_id(run) => (run, rest),
            _ => return None,
        };
        let tab = match *rest {
            [] => Tab::Scores,
            ["trade-off"] => Tab::TradeOff,
            ["curves"] => Tab::Curves,
            ["hints"] => Tab::Hints(None),
            ["hints", cell, position] => Tab::Hints(Some(place(cell, position)?)),
            ["pairs"] => Tab::Pairs(None),
            ["pairs", cell, position] => Tab::Pairs(Some(place(cell, position)?)),
            ["sweep"] => Tab::Sweep(None),
            ["sweep", cell, position] => Tab::Sweep(Some(place(cell, position)?)),
            ["training"] => Tab::Training(None),
            ["training", cell, position] => Tab::Training(Some(place(cell, position)?)),
            ["label"] => Tab::Label,
            ["agreement"] => Tab::Agreement,
            ["unlearning"] => Tab::Unlearning,
            ["rate"] => Tab::Rate,
            ["plausibility"] => Tab::Plausibility,
            ["items"] => Tab::Items,
            ["comments"] => Tab::Comments,
            ["traces", cell, position] => Tab::Trace(place(cell, position)?),
            [chart] if is_id(chart) => Tab::Chart,
            _ => return None,
        };
        let chart = if tab == Tab::Chart { rest[0].into() } else { String::new() };
        Some(Self::Run(At {
            run: run.into(),
            tab,
            chart,
            filter: read(query)?,
            focus: read(query)?,
            sitting: read(query)?,
        }))
    }

    pub fn href(&self) -> String {
        match self {
            Self::Runs(filter) => with_query("/", changed(filter)),
            Self::New(start) => with_query("/new", changed(start)),
            Self::Run(at) => at.href(),
            Self::Compare(sides, flipping) => with_query("/compare", [changed(sides), changed(flipping)].concat()),
            Self::Evidence(whose) => with_query("/evidence", changed(whose)),
            Self::Calibration => "/calibration".into(),
            Self::Reviews => "/reviews".into(),
            Self::Review(id, slide) => with_query(&format!("/reviews/{id}"), changed(slide)),
            Self::People => "/people".into(),
            Self::Join(secret) => format!("/join/{secret}"),
            Self::NoLink => "/no-link".into(),
            Self::Series(along) => with_query("/series", changed(along)),
        }
    }
}

impl At {
    pub fn new(run: &str, tab: Tab) -> Self {
        Self {
            run: run.into(),
            tab,
            chart: String::new(),
            filter: TraceFilter::default(),
            focus: Focus::default(),
            sitting: AnnotationCursor::default(),
        }
    }

    /// The items behind one number.
    pub fn items(run: &str, cell: &Cell, metric: &str, show: ScoreFilter) -> Self {
        let Cell { model, dataset, condition } = cell.clone();
        let filter = TraceFilter { model, dataset, condition, metric: metric.into(), show, ..TraceFilter::default() };
        Self { filter, ..Self::new(run, Tab::Items) }
    }

    pub fn on(&self, tab: Tab) -> Self {
        Self { tab, focus: Focus::default(), ..self.clone() }
    }

    /// The start of the same list, under a changed filter.
    pub fn filtered(&self, change: impl FnOnce(&mut TraceFilter)) -> Self {
        let mut at = self.on(match self.tab {
            Tab::Hints(_) => Tab::Hints(None),
            Tab::Pairs(_) => Tab::Pairs(None),
            Tab::Sweep(_) => Tab::Sweep(None),
            Tab::Training(_) => Tab::Training(None),
            other => other,
        });
        at.filter.page = 0;
        change(&mut at.filter);
        at
    }

    pub fn href(&self) -> String {
        let chart = format!("/{}", self.chart);
        let (name, place) = match self.tab {
            Tab::Scores => ("", None),
            Tab::TradeOff => ("/trade-off", None),
            Tab::Curves => ("/curves", None),
            Tab::Hints(place) => ("/hints", place),
            Tab::Pairs(place) => ("/pairs", place),
            Tab::Sweep(place) => ("/sweep", place),
            Tab::Training(place) => ("/training", place),
            Tab::Chart => (&*chart, None),
            Tab::Label => ("/label", None),
            Tab::Agreement => ("/agreement", None),
            Tab::Unlearning => ("/unlearning", None),
            Tab::Rate => ("/rate", None),
            Tab::Plausibility => ("/plausibility", None),
            Tab::Items => ("/items", None),
            Tab::Comments => ("/comments", None),
            Tab::Trace(place) => ("/traces", Some(place)),
        };
        let place = place.map(|TraceId { cell, position }| format!("/{cell}/{position}")).unwrap_or_default();
        with_query(
            &format!("/runs/{}{name}{place}", self.run),
            [changed(&self.filter), changed(&self.focus), changed(&self.sitting)].concat(),
        )
    }
}

/// An id goes into the paths of API calls, so it may hold nothing that means something there.
fn is_id(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// The fields that differ from their defaults.
pub fn changed<T: Serialize + Default>(value: &T) -> Vec<(String, String)> {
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
    fn a_view_survives_its_address() {
        let cell = Cell { model: "./my model&co=#1".into(), dataset: "builtin:sums".into(), condition: "é+%".into() };
        let place = TraceId { cell: 2, position: 31 };
        let at = At {
            focus: Focus { step: Some(0), shade: Shade::Off, by: "a.b".into() },
            sitting: AnnotationCursor { labeller: "A & B".into(), case: 3 },
            ..At::items("ab12-2", &cell, "aoc", ScoreFilter::No)
        };
        let tabs = [
            Tab::Scores,
            Tab::TradeOff,
            Tab::Curves,
            Tab::Hints(None),
            Tab::Hints(Some(place)),
            Tab::Pairs(None),
            Tab::Pairs(Some(place)),
            Tab::Sweep(None),
            Tab::Sweep(Some(place)),
            Tab::Training(None),
            Tab::Training(Some(place)),
            Tab::Label,
            Tab::Agreement,
            Tab::Unlearning,
            Tab::Rate,
            Tab::Plausibility,
            Tab::Items,
            Tab::Comments,
            Tab::Trace(place),
        ];
        let others = [
            Route::Run(At { tab: Tab::Chart, chart: "edits".into(), ..at.clone() }),
            Route::Runs(RunFilter { q: "a b".into(), archived: true, deleted: true, page: 2 }),
            Route::Review("ab12".into(), Slide { slide: 3 }),
            Route::New(Start { from: "ab12".into(), ..Start::default() }),
            Route::Compare(
                ComparisonQuery { a: "1".into(), b_model: "x/y".into(), ..ComparisonQuery::default() },
                FlipCursor { flip: 2, ..FlipCursor::default() },
            ),
            Route::Evidence(EvidenceQuery { model: "a/b c".into(), condition: "x:10%".into() }),
            Route::Series(SeriesQuery { runs: "a,b".into(), order: "1,0".into(), item: 4, ..SeriesQuery::default() }),
        ];
        for route in tabs.map(|tab| Route::Run(At { tab, ..at.clone() })).into_iter().chain(others) {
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
