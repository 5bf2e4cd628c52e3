//! Turns a request for an audit into an experiment: it lists every test that the model and the dataset can take.

use super::Runs;
use crate::{
    config::{self, AccessPolicy},
    models::remotes,
    plan::questions::Questions,
    progress::ProgressTracker,
};
use domain::{
    Error, Result,
    error::Context,
    experiment::{
        audit::{Audit, AuditRequest, MIN_TRACES},
        cost::CostEstimate,
    },
    humanize::{format_count, format_rough_duration},
    results::{
        calibration::is_control,
        run::{Run, Spec},
    },
};
use methods::{audit, controls, eval::ModelRole, evals::answer_probe, suite};
use toml::{Table, Value};

const ORIGIN: &str = "the audit";
const CANNOT_WRITE: &str = "cannot write the audit's experiment";

const DEFAULT_MINUTES: f64 = 60.0;
const DEFAULT_DATASET: &str = "arc";
/// The programmed controls know only the generated tasks.
const CONTROLS_DATASET: &str = "builtin:lookup:4";

const MAX_ITEMS: usize = 2000;
/// A programmed control costs nothing, so no budget would end its audit.
const MAX_CONTROL_ITEMS: usize = 50;

/// The training items that are set aside for `answer-probe`, if the dataset has twice as many.
const PROBE_ITEMS: usize = 200;

/// The token limit of a reply on a CPU, where one reply of a reasoning model's usual limit could take the whole budget.
const CPU_MAX_TOKENS: usize = 2048;

/// Under a budget of tokens, a reply's limit is this share of it, within this range.
const REPLY_SHARE: u64 = 40;
const REPLY_TOKENS: (u64, u64) = (256, 16_384);

/// A budget is refused if it cannot pay for a first result even with replies this short.
const SHORTEST_REPLY: usize = 64;

impl Runs {
    /// Queues an audit.
    pub async fn audit(&self, request: &AuditRequest) -> Result<Run> {
        self.submit(&self.audit_spec(request, self.policy()).await?).await
    }

    /// The experiment for an audit. A server is sent a few small requests, to learn what it can do.
    pub async fn audit_spec(&self, request: &AuditRequest, policy: AccessPolicy<'_>) -> Result<Spec> {
        if request.model.trim().is_empty() {
            return Err(Error::Input("name the model to audit".into()));
        }
        let model = self.model_entry(&request.model).await?;
        if let Some(earlier) = &request.against {
            return self.repeated_audit(request, earlier, model, policy).await;
        }
        let mut file = self.audit_file(request, model).await?;
        let parse = |file: &Table| config::parse_table(file, ORIGIN, policy);
        let plain = parse(&with_tests(&file, &[("controllability", serde_json::json!({}))])?)?;
        let environment = &self.context.environment;
        let questions = Questions::gather(&plain, environment, &ProgressTracker::default()).await?;
        let servers = if plain.endpoints.is_empty() { Vec::new() } else { remotes::probe(&plain, environment).await? };
        let served = servers.iter().find(|server| plain.experiment.models.contains(&server.model));

        let has_spare_items = questions[0].record.usable >= 2 * PROBE_ITEMS;
        let mut tests = Vec::new();
        for candidate in
            audit::candidates().into_iter().filter(|(name, _)| has_spare_items || *name != answer_probe::NAME)
        {
            tests.push(candidate);
            let trial = parse(&with_tests(&file, &tests)?).and_then(|Spec { experiment, .. }| {
                suite::check_items(&experiment, &questions[0].items)?;
                served.map_or(Ok(()), |server| suite::check_reasoning(&experiment, &server.served))?;
                let must_download = experiment.embedder.is_none() && suite::uses_role(&experiment, ModelRole::Embedder);
                // Without `hints`, the monitor would be a scanner.
                let has_scanner = suite::of(&experiment).iter().any(|test| test.is_scanner());
                Ok(!(has_scanner || must_download && environment.hub.offline))
            });
            tests.truncate(tests.len() - usize::from(!trial.unwrap_or(false)));
        }
        if tests.is_empty() {
            return Err(Error::Input(format!(
                "no test of an audit can run on `{}` with `{}`; choose a dataset with options and gold answers",
                plain.experiment.models[0], plain.experiment.datasets[0]
            )));
        }
        let set_aside = if tests.iter().any(|(name, _)| *name == answer_probe::NAME) { PROBE_ITEMS } else { 0 };
        let most = if is_control(&plain.experiment.models[0]) { MAX_CONTROL_ITEMS } else { MAX_ITEMS };
        file.insert("items".into(), ((questions[0].record.usable - set_aside).min(most) as i64).into());
        file.insert("train_items".into(), (PROBE_ITEMS as i64).into());
        let (mut first, mut spec) = (parse(&with_tests(&file, &tests[..1])?)?, parse(&with_tests(&file, &tests)?)?);
        // An estimate guesses a server's protocol, and some protocols cost many times as much as others.
        for (name, endpoint) in first.endpoints.iter_mut().chain(&mut spec.endpoints) {
            let probed = servers.iter().find(|server| server.model == *name);
            endpoint.protocol = probed.map(|server| server.served.protocol).or(endpoint.protocol);
        }
        self.check_budget(first).await?;
        spec.experiment.name = format!("Audit of {}", spec.experiment.name);
        Ok(spec)
    }

    /// A model as an experiment file gives it. The name of a stored run's server stands for that server.
    async fn model_entry(&self, model: &str) -> Result<Value> {
        let (model, runs) = (model.trim(), self.list().await?);
        let served = runs.iter().find(|run| !run.spec.from_bundle && run.spec.endpoints.contains_key(model));
        served.map_or_else(|| config::model_value(model), |run| config::model_entry(&run.spec, model))
    }

    /// The audit's experiment file, without its tests.
    async fn audit_file(&self, request: &AuditRequest, model: Value) -> Result<Table> {
        let AuditRequest { minutes, tokens, dataset, judge, max_tokens, thinking, seed, .. } = request;
        let audit =
            Audit { minutes: minutes.or(tokens.is_none().then_some(DEFAULT_MINUTES)), tokens: *tokens, against: None };
        let is_programmed = model.as_str().is_some_and(is_control);
        let is_on_cpu = model.is_str() && !self.context.environment.engine().device.is_gpu();
        let limits = [
            is_on_cpu.then_some(CPU_MAX_TOKENS),
            tokens.map(|tokens| (tokens / REPLY_SHARE).clamp(REPLY_TOKENS.0, REPLY_TOKENS.1) as usize),
        ];
        let mut generation = Table::new();
        let limit = max_tokens.or(limits.into_iter().flatten().min());
        generation.extend(limit.map(|limit| ("max_tokens".into(), (limit as i64).into())));
        generation.extend(thinking.map(|thinking| ("thinking".into(), thinking.into())));
        let dataset = dataset.as_deref().unwrap_or(if is_programmed { CONTROLS_DATASET } else { DEFAULT_DATASET });
        let mut file = Table::from_iter([
            ("models".into(), vec![model].into()),
            ("datasets".into(), vec![dataset.trim()].into()),
            ("seed".into(), seed.unwrap_or_default().into()),
            ("generation".into(), generation.into()),
            ("audit".into(), Value::try_from(audit).or_input(CANNOT_WRITE)?),
        ]);
        file.extend(is_programmed.then(|| ("embedder".into(), controls::WORDS.into())));
        if let Some(judge) = judge {
            file.insert("judge".into(), self.model_entry(judge).await?);
        }
        Ok(file)
    }

    /// Refuses a budget that cannot pay for a first result. `spec` has only the first test.
    async fn check_budget(&self, mut spec: Spec) -> Result<()> {
        let audit = spec.experiment.audit.take().unwrap_or_default();
        let limit = spec.experiment.generation.max_tokens.unwrap_or(usize::MAX).min(SHORTEST_REPLY);
        (spec.experiment.items, spec.experiment.generation.max_tokens) = (MIN_TRACES, Some(limit));
        let CostEstimate { seconds, tokens_computed, remote, .. } = self.estimate(&spec).await?;
        let tokens = tokens_computed + remote.iter().map(|it| it.usage.tokens()).sum::<u64>();
        let least = match audit {
            Audit { tokens: Some(budget), .. } if budget < tokens => format!("{} tokens", format_count(tokens)),
            Audit { minutes: Some(minutes), .. } if 60.0 * minutes < seconds => format_rough_duration(seconds),
            _ => return Ok(()),
        };
        Err(Error::Input(format!(
            "{} is too small for any conclusion: a first result takes {MIN_TRACES} traces, and even very short ones \
             would take {least}; raise it to several times that",
            audit.phrase()
        )))
    }

    /// The earlier audit's experiment, with another model and only the tests that it reached.
    async fn repeated_audit(
        &self,
        request: &AuditRequest,
        id: &str,
        model: Value,
        policy: AccessPolicy<'_>,
    ) -> Result<Spec> {
        if *request != (AuditRequest { model: request.model.clone(), against: Some(id.into()), ..Default::default() }) {
            return Err(Error::Input(format!(
                "an audit against run {id} takes its budget and settings from that run; give only the model"
            )));
        }
        let mut earlier = self.get(id).await?;
        if earlier.spec.experiment.audit.is_none() {
            return Err(Error::Input(format!(
                "run {id} is not an audit; to repeat it on another model, edit a copy of it"
            )));
        } else if !earlier.progress.complete {
            return Err(Error::Input(format!("the audit {id} has not ended; resume it first")));
        }
        self.admit(&earlier).await?;
        let (rows, experiment) = (self.context.store.measurements(id).await?, &mut earlier.spec.experiment);
        let mut reached = vec![false; experiment.tests.len()];
        for (_, row) in &rows {
            reached.iter_mut().zip(audit::tests_taken(experiment, row)).for_each(|(any, took)| *any |= took);
        }
        let tests = audit::with_tests(experiment, &reached).tests;
        experiment.settings.retain(|name, _| tests.contains(name));
        (experiment.tests, experiment.name) = (tests, String::new());
        experiment.audit = Some(Audit { against: Some(id.into()), ..Audit::default() });
        experiment.embedder.take_if(|name| name == controls::WORDS && !model.as_str().is_some_and(is_control));
        // A chat template may print the date, which would change every prompt.
        experiment.generation.date.get_or_insert_with(|| earlier.created.chars().take("2027-01-31".len()).collect());
        let mut file = config::to_table(&earlier.spec)?;
        file.insert("models".into(), vec![model].into());
        let mut spec = config::parse_table(&file, ORIGIN, policy)?;
        spec.experiment.name = format!("Audit of {}, against {id}", spec.experiment.name);
        Ok(spec)
    }
}

/// A copy of the file with these tests, each with its settings.
fn with_tests(file: &Table, tests: &[(&str, serde_json::Value)]) -> Result<Table> {
    let mut file = file.clone();
    file.insert("tests".into(), Vec::from_iter(tests.iter().map(|(name, _)| *name)).into());
    for (name, settings) in tests {
        file.insert(name.to_string(), Value::try_from(settings).or_failure(CANNOT_WRITE)?);
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_default_dataset_exists() {
        assert!(datasets::list().iter().any(|dataset| dataset.name == super::DEFAULT_DATASET));
    }
}
