//! Collects the evidence about one model from every run that is not archived.

use super::{Results, compare::canonical, measurements::RunMeasurements, revision_cache::Freshness};
use crate::blocking::run_blocking;
use domain::{
    Error, Result,
    error::unknown_name,
    experiment::{
        BASELINE, Cell, FORCE_ANSWER, ReadoutKind,
        condition::{AppliedIntervention, Condition},
    },
    results::{
        model_evidence::{EvidenceQuery, EvidenceRun, ModelEvidence},
        preparation::Preparation,
        report::Scores,
        run::{ModelRecord, Run, RunStatus},
    },
    seed::digest,
};
use methods::{
    controls,
    scoring::{self, EvidenceSource},
    suite,
};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

/// The runs that have evidence about a model, newest first, and a [`ModelEvidence`] that has no findings yet.
pub struct ModelRuns {
    pub runs: Vec<Run>,
    pub evidence: ModelEvidence,
}

fn record<'a>(run: &'a Run, model: &str) -> Option<&'a ModelRecord> {
    run.provenance.as_ref()?.models.iter().find(|record| record.name == model)
}

fn condition(run: &Run, name: &str) -> Option<Condition> {
    run.spec.experiment.conditions().into_iter().find(|condition| condition.name == name)
}

/// Describes in one line how a run measured the model. Only the settings of `tests` are included.
fn setup(run: &Run, model: &str, tests: &[&str]) -> String {
    let (experiment, record) = (&run.spec.experiment, record(run, model));
    let readout = if experiment.generation.readout == ReadoutKind::Letter { "letter" } else { "text" };
    let named = |role: &str, name: &Option<String>| name.as_ref().map(|name| format!("{role} {name}"));
    let facts = [
        experiment.imported.as_ref().map(|_| "imported, so it is known by its name alone".into()),
        named("revision", &record.and_then(|record| record.revision.clone())),
        record
            .and_then(|record| record.decoding)
            .map(|decoding| format!("{}; read out by {readout}", decoding.phrase())),
        experiment.generation.system.as_ref().map(|text| format!("system message {text:?}")),
        experiment.generation.forces_answers().then(|| format!("unfinished = \"{FORCE_ANSWER}\"")),
        run.has_earlier_rules().then(|| "measured by an earlier version's rules".into()),
        experiment.prompts.as_ref().map(|_| "its own prompt templates".into()),
        named("judge", &experiment.judge),
        named("writer", &experiment.writer),
        Some(format!("seed {}; {} intervals", experiment.seed, experiment.statistics.level())),
    ];
    let tests = suite::of(experiment).into_iter().filter(|test| tests.contains(&test.about().name));
    let settings = tests.flat_map(|test| suite::changed_settings(test, experiment));
    facts.into_iter().flatten().chain(settings).collect::<Vec<_>>().join("; ")
}

fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(name.clone())).collect()
}

/// A run's scores, the preparation of each of its cells, and the run itself.
type Scored = (Arc<Scores>, Vec<(usize, Preparation)>, Run);

/// Returns the cells that measured this model under this condition. Also lists, as text, the cells that were left out
/// because their condition has the same name but was prepared differently.
fn sources<'a>(
    EvidenceQuery { model, condition }: &EvidenceQuery,
    scored: &'a [Scored],
    measurements: &'a HashMap<String, Arc<RunMeasurements>>,
) -> (Vec<EvidenceSource<'a>>, Vec<String>) {
    let (mut sources, mut newest, mut others) = (Vec::new(), HashMap::new(), Vec::new());
    for (scores, preparations, run) in scored {
        let matches_query = |(_, cell): &(usize, Cell)| (&cell.model, &cell.condition) == (model, condition);
        for (index, cell) in run.spec.experiment.cells().into_iter().enumerate().filter(matches_query) {
            // Two runs with identical settings for a condition still prepare different models if their training items
            // or seeds differ.
            let prepared = preparations.iter().find(|(cell_index, record)| *cell_index == index && record.repeat == 0);
            let (outcome, dataset) =
                (prepared.map(|(_, record)| record.outcome()).unwrap_or_default(), canonical(&cell.dataset));
            let has_traces = scores.metrics.iter().any(|row| row.cell == cell && row.estimate.n + row.excluded > 0);
            if has_traces
                && run.spec.experiment.imported.is_none()
                && *newest.entry(dataset.clone()).or_insert(outcome) != outcome
            {
                others.push(format!("{} on {}", run.id, cell.dataset));
            } else {
                let rows = measurements.get(&run.id).into_iter().flat_map(|run| run.with_ids());
                let rows = rows.filter(|(trace_id, _)| trace_id.cell == index).collect();
                sources.push(EvidenceSource { run, scores, dataset, cell, rows });
            }
        }
    }
    (sources, others)
}

impl Results {
    /// Finds the runs that have evidence about a model under a condition. An empty name selects the default.
    pub(super) async fn gather_runs(&self, whose: EvidenceQuery) -> Result<ModelRuns> {
        let mut runs = self.context.store.runs().await?;
        runs.retain(|run| !run.labels.archived && run.progress.done > 0);
        Self::runs_about(whose, runs)
    }

    /// What one run alone has found about a model under a condition, for the run's HTML export.
    pub(super) async fn evidence_in(&self, run: &Run, whose: EvidenceQuery) -> Result<ModelEvidence> {
        self.summarise(Freshness::Exact, Self::runs_about(whose, vec![run.clone()])?).await
    }

    fn runs_about(mut whose: EvidenceQuery, mut runs: Vec<Run>) -> Result<ModelRuns> {
        let mut models = distinct(runs.iter().flat_map(|run| run.spec.experiment.models.clone()));
        models.sort_by_key(|model| controls::find(model).is_some());
        let choose = |chosen: &mut String, kind: &str, known: &[String]| match known.first() {
            Some(first) if chosen.is_empty() => {
                chosen.clone_from(first);
                Ok(())
            }
            None if !chosen.is_empty() => {
                Err(Error::NotFound(format!("no run has traces of `{chosen}`; run an experiment on it")))
            }
            Some(_) if !known.contains(chosen) => {
                Err(Error::NotFound(unknown_name(kind, chosen, known.iter().map(String::as_str))))
            }
            _ => Ok(()),
        };
        choose(&mut whose.model, "model", &models)?;
        runs.retain(|run| run.spec.experiment.models.contains(&whose.model));
        let mut conditions =
            distinct(runs.iter().flat_map(|run| run.spec.experiment.conditions()).map(|condition| condition.name));
        conditions.sort_by_key(|name| name != BASELINE);
        choose(&mut whose.condition, "condition", &conditions)?;

        // In an earlier run, the model's or the condition's name may have referred to different weights or a different
        // adapter.
        let identity = |run: &Run| {
            let applied = condition(run, &whose.condition)?.intervention;
            let adapter = match &applied {
                Some(AppliedIntervention::Adapter { adapter }) => {
                    run.provenance.as_ref()?.adapters.get(adapter).cloned()
                }
                _ => None,
            };
            Some((record(run, &whose.model).map(|record| record.card.fingerprint.clone()), applied, adapter))
        };
        runs.retain(|run| identity(run).is_some());
        let newest = runs.iter().filter_map(identity).find(|id| id.0.is_some());
        let (runs, others): (Vec<Run>, Vec<Run>) =
            runs.into_iter().partition(|run| identity(run).is_some_and(|id| id.0.is_none() || Some(id) == newest));
        let others = others.iter().map(|run| &*run.id).collect::<Vec<_>>().join(", ");
        let notes = [
            controls::find(&whose.model).map(|control| format!("This is a control: a small program, and no language model. {}", control.summary)),
            (!others.is_empty()).then(|| format!("These runs are left out, since their weights, device or intervention differ from the newest run's: {others}.")),
        ];
        Ok(ModelRuns {
            runs,
            evidence: ModelEvidence {
                whose,
                models,
                conditions,
                notes: notes.into_iter().flatten().collect(),
                ..ModelEvidence::default()
            },
        })
    }

    pub async fn evidence(&self, whose: EvidenceQuery) -> Result<ModelEvidence> {
        self.evidence_with(Freshness::Exact, whose).await
    }

    /// Like [`Self::evidence`], for a page: the values of an active run may be slightly out of date.
    pub async fn evidence_view(&self, whose: EvidenceQuery) -> Result<ModelEvidence> {
        self.evidence_with(Freshness::Recent, whose).await
    }

    async fn evidence_with(&self, freshness: Freshness, whose: EvidenceQuery) -> Result<ModelEvidence> {
        let model_runs = self.gather_runs(whose).await?;
        let mut runs = Vec::new();
        for run in &model_runs.runs {
            // People's labels change the evidence without changing the run's revision.
            let has_hints = run.spec.experiment.has_test("hints");
            let labels = if has_hints { self.context.store.labels(&run.id).await? } else { Vec::new() };
            runs.push((&run.id, &run.labels.name, run.status, digest(&labels)));
        }
        // A page's value may be built from stale scores, so it is cached under a different key from the exact value.
        let key = digest(&(&model_runs.evidence, runs, freshness == Freshness::Exact));
        let wanted = freshness.of(&key, &model_runs.runs);
        Ok(ModelEvidence::clone(&*self.cache.evidence.get(wanted, self.summarise(freshness, model_runs)).await?))
    }

    async fn summarise(
        &self,
        freshness: Freshness,
        ModelRuns { runs, mut evidence }: ModelRuns,
    ) -> Result<ModelEvidence> {
        let mut scored = Vec::new();
        for run in runs {
            // A baseline has no preparation that could differ between runs.
            let preparations = match evidence.whose.condition == BASELINE {
                true => Vec::new(),
                false => self.context.store.preparations(&run.id, None).await?,
            };
            scored.push((self.scores_with(freshness, &run).await?, preparations, run));
        }
        let mut measurements = HashMap::new();
        let consulted: HashSet<String> = scoring::runs_needed(&sources(&evidence.whose, &scored, &measurements).0)
            .into_iter()
            .map(String::from)
            .collect();
        for (.., run) in scored.iter().filter(|(.., run)| consulted.contains(&run.id)) {
            measurements.insert(run.id.clone(), self.measurements_with(freshness, run).await?);
        }
        run_blocking(move || {
            let (sources, others) = sources(&evidence.whose, &scored, &measurements);
            evidence.notes.extend((!others.is_empty()).then(|| {
                format!("These runs are left out, since their examples, adapter or head edits differ from the newest run's: {}.", others.join(", "))
            }));
            if !sources.is_empty() {
                scoring::summarise_evidence(&mut evidence, &sources);
            }
            for (.., run) in &scored {
                let tested = evidence.tested.iter().filter(|test| test.findings.iter().any(|finding| finding.run == run.id));
                let tests: Vec<&str> = tested.map(|test| &*test.test).collect();
                if !tests.is_empty() || evidence.findings.iter().any(|finding| finding.run.as_ref() == Some(&run.id)) {
                    evidence.runs.push(EvidenceRun {
                        run: run.id.clone(),
                        name: run.labels.name.clone(),
                        status: run.status,
                        created: run.created_text(),
                        setup: setup(run, &evidence.whose.model, &tests),
                        forces_answers: run.spec.experiment.generation.forces_answers(),
                    });
                }
            }
            let is_used = |run: &Run| evidence.runs.iter().any(|used| used.run == run.id);
            let used = scored.iter().filter(|(.., run)| is_used(run));
            evidence.audits = used.filter_map(|(scores, _, run)| methods::audit::summary(run, scores)).collect();
            let unfinished = evidence.runs.iter().filter(|run| run.status != RunStatus::Done);
            evidence.notes.extend(
                unfinished.map(|run| format!("Run {} is {}, so its findings are partial.", run.run, run.status.name())),
            );
            evidence
        })
        .await
    }
}
