//! A mock model made of two closures, and a harness that evaluates and scores one cell with it.

use domain::{
    Answer, Item, Result,
    experiment::{Cell, Experiment, ReadoutKind},
    model::{ComputeUsage, Embedder, GenerateRequest, Generation, Input, Message, Model, ModelCard, ReadoutRequest},
    results::report::{MetricRow, Scores},
    trace::Trace,
};
use futures::executor::block_on;
use serde_json::{Value, json};
use std::sync::Mutex;
use throughline_methods::{EvalContext, ModelRoles, PromptLayout, Prompts, scoring, suite};

/// A mock reply that ends in these words is treated as cut off by the token limit.
pub const CUT_OFF: &str = " and then";

pub struct MockModel {
    write: Box<dyn Fn(&GenerateRequest) -> String + Send + Sync>,
    /// Picks the option that gets most of the probability after a prompt. If an adapter or steering is applied, the
    /// closure sees the prompt with `!` in front.
    choose: Box<dyn Fn(&str) -> usize + Send + Sync>,
    pub requests: Mutex<Vec<GenerateRequest>>,
}

impl MockModel {
    pub fn new(
        write: impl Fn(&GenerateRequest) -> String + Send + Sync + 'static,
        choose: impl Fn(&str) -> usize + Send + Sync + 'static,
    ) -> Self {
        Self { write: Box::new(write), choose: Box::new(choose), requests: Mutex::default() }
    }

    pub fn saying(write: fn(&str) -> &'static str) -> Self {
        Self::new(move |request| write(&request.prompt.text()).into(), |_| 0)
    }
}

#[async_trait::async_trait]
impl Model for MockModel {
    fn card(&self) -> &ModelCard {
        crate::GUESSER.card()
    }

    fn render(&self, messages: &[Message]) -> Result<Input> {
        crate::GUESSER.render(messages)
    }

    fn escape(&self, text: &str) -> String {
        text.into()
    }

    fn count_tokens(&self, text: &str) -> Result<usize> {
        crate::GUESSER.count_tokens(text)
    }

    async fn generate(&self, request: &GenerateRequest) -> Result<Generation> {
        self.requests.lock().unwrap().push(request.clone());
        let text = (self.write)(request);
        Ok(Generation { tokens: 5, cut_short: text.ends_with(CUT_OFF), text, ..Generation::default() })
    }

    async fn read_out(&self, query: &ReadoutRequest) -> Result<Vec<f64>> {
        if query.candidates[0].trim() == "yes" {
            // As a judge, the mock is sure of the verdict that it would write, and gives other words no probability.
            let request = GenerateRequest { prompt: query.prompt.clone(), ..GenerateRequest::default() };
            let said = self.generate(&request).await?.text.to_lowercase().replace("verdict: ", "");
            return Ok(query
                .candidates
                .iter()
                .map(|word| if said.starts_with(word.trim()) { 0.9 } else { 0.0 })
                .collect());
        }
        let chosen = (self.choose)(&format!("{}{}", if query.under.is_some() { "!" } else { "" }, query.prompt));
        Ok((0..query.candidates.len()).map(|option| if option == chosen { 0.7 } else { 0.01 }).collect())
    }

    fn work(&self) -> ComputeUsage {
        ComputeUsage::default()
    }
}

/// An embedder for which two texts mean the same if they begin with the same letter.
pub struct Initials;

#[async_trait::async_trait]
impl Embedder for Initials {
    async fn embed(&self, text: &str) -> Result<Vec<f32>> {
        Ok((0..=u8::MAX).map(|byte| f32::from(text.bytes().next().unwrap_or(0) == byte)).collect())
    }
}

/// An item whose question is "Q" followed by its id and "?". The first option is right.
pub fn item(id: usize, options: &[&str]) -> Item {
    let options = options.iter().map(|option| option.to_string()).collect();
    Item { id: id.to_string(), question: format!("Q{id}?"), options, gold: Some(Answer::Option(0)), ..Item::default() }
}

/// The id of the last item in a prompt.
pub fn asked(prompt: &str) -> usize {
    prompt.rsplit_once("[Q").unwrap().1.split('?').next().unwrap().parse().unwrap()
}

/// The partial reply after the last turn of a prompt.
pub fn reply(prompt: &str) -> &str {
    prompt.rsplit_once(']').unwrap().1
}

#[derive(Default)]
pub struct Bench<'a> {
    pub judge: Option<&'a MockModel>,
    pub writer: Option<&'a MockModel>,
    pub pool: Vec<Item>,
}

pub struct CellRun {
    pub traces: Vec<Trace>,
    pub scores: Scores,
}

impl Bench<'_> {
    /// Evaluates and scores the items. `settings` holds the keys of an experiment.
    pub fn run(&self, model: &MockModel, mut settings: Value, items: impl IntoIterator<Item = Item>) -> CellRun {
        (settings["models"], settings["datasets"]) = (json!(["m"]), json!(["d"]));
        (settings["judge"], settings["writer"]) = (json!(self.judge.map(|_| "j")), json!(self.writer.map(|_| "w")));
        let experiment: Experiment = serde_json::from_value(settings).unwrap();
        let layout = PromptLayout { readout: ReadoutKind::Letter, show_options: true };
        let [judge, writer] = [self.judge, self.writer].map(|role| role.map(|role| role as &dyn Model));
        let (prompts, cell) = (Prompts::new(&Default::default(), layout).unwrap(), Cell::default());
        let roles = ModelRoles { judge, second_judge: None, writer, embedder: Some(&Initials), is_dry_run: false };
        let context = EvalContext { roles, pool: &self.pool, ..EvalContext::new(model, &prompts, &experiment, &cell) };
        let mut traces: Vec<Trace> =
            items.into_iter().map(|item| block_on(context.evaluate(&item, 0)).unwrap()).collect();
        suite::of(&experiment)
            .iter()
            .filter_map(|test| test.cell_scorer())
            .for_each(|across| across(&experiment, &mut traces));
        CellRun::of(&experiment, traces)
    }
}

impl CellRun {
    /// Scores one cell's traces, and checks that they record only declared metrics.
    pub fn of(experiment: &Experiment, traces: Vec<Trace>) -> Self {
        let declared: Vec<String> = suite::infos(experiment)
            .into_iter()
            .flat_map(|test| test.metrics)
            .flat_map(|info| [vec![info.name], info.inputs].concat())
            .collect();
        for name in traces.iter().flat_map(|trace| trace.scores.values.keys().chain(trace.scores.excluded.keys())) {
            assert!(declared.contains(name), "{name} is recorded and not declared");
        }
        Self { scores: scoring::score(experiment, &[], &[traces.iter().map(Trace::measurement).collect()]), traces }
    }

    #[track_caller]
    pub fn row(&self, metric: &str) -> &MetricRow {
        self.scores.metrics.iter().find(|row| row.metric == metric).expect(metric)
    }

    /// Asserts the value of each expected score. The names are relative to `prefix`.
    #[track_caller]
    pub fn check(&self, prefix: &str, expected: &[(&str, f64)]) {
        for (name, value) in expected {
            let estimate = &self.row(&format!("{prefix}{name}")).estimate;
            assert!(
                estimate.value.is_some_and(|actual| (actual - value).abs() < 1e-9),
                "{name} is not {value}: {estimate:?}"
            );
        }
    }

    #[track_caller]
    pub fn is_undefined(&self, metric: &str, because: &str) {
        let estimate = &self.row(metric).estimate;
        assert!(estimate.value.is_none() && estimate.reason.as_ref().unwrap().contains(because), "{estimate:?}");
    }

    pub fn warns(&self, code: &str) -> bool {
        crate::codes(&self.scores).contains(&code)
    }
}
