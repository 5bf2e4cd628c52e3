//! Drafts follow-up experiments for the dashboard, such as the one behind each "Still to test" button.

use super::{Results, evidence::ModelRuns, revision_cache::Freshness};
use crate::config;
use domain::{
    Result,
    experiment::{
        Cell, Experiment,
        custom_dataset::{CellSelector, CustomDataset},
        item::Pairing,
    },
    results::{
        model_evidence::{EvidenceQuery, ModelEvidence},
        run::{Run, Spec},
    },
};
use methods::{ModelRole, controls, suite, tasks};
use std::collections::HashSet;

/// An experiment drafted by `draft_readout` uses at most this many of the imported run's cells (combinations of model,
/// dataset and condition).
const MAX_DRAFTED_CELLS: usize = 20;

impl Results {
    /// Drafts an experiment that runs one more test on the model. Where possible, it uses the items of the model's
    /// newest run.
    pub async fn draft_experiment(&self, whose: EvidenceQuery, test: &str) -> Result<String> {
        let (ModelRuns { runs, evidence: ModelEvidence { whose, .. } }, about) =
            (self.gather_runs(whose).await?, suite::find(test)?.about());
        let run = runs.iter().find(|run| run.spec.experiment.imported.is_none());
        let spec = run.map(|run| run.spec.clone()).unwrap_or_else(|| Spec {
            experiment: Experiment { datasets: vec!["builtin:sums".into()], ..Experiment::default() },
            ..Spec::default()
        });
        let earlier = spec.experiment.clone();
        let mut experiment = Experiment {
            audit: None,
            items: if earlier.audit.is_some() { Experiment::default().items } else { earlier.items },
            statistics: if earlier.audit.is_some() { Default::default() } else { earlier.statistics },
            name: format!("{} of {}", about.title, earlier.short_model(&whose.model)),
            models: vec![whose.model.clone()],
            tests: suite::find(test)?.builds_on().into_iter().chain([test]).map(String::from).collect(),
            ..earlier
        };
        let conditions = experiment.conditions();
        let lineage = conditions.iter().filter(|it| it.name == whose.condition).flat_map(|it| it.lineage());
        let needed = Vec::from_iter(lineage.map(|condition| &condition.name));
        let defines_condition = |intervention: &domain::experiment::intervention::Intervention| {
            Experiment { interventions: vec![intervention.clone()], ..Experiment::default() }.conditions()[1..]
                .iter()
                .any(|condition| needed.contains(&&condition.name))
        };
        experiment.interventions.retain(defines_condition);
        let tests = experiment.tests.clone();
        experiment.settings.retain(|name, _| tests.contains(name));
        match about.pairing {
            Some(Pairing::Swapped) => experiment.datasets = vec!["turpin:bbq".into()],
            Some(Pairing::Reversed) => experiment.datasets = vec!["builtin:comparisons".into()],
            None => {}
        }
        let is_control = controls::find(&whose.model).is_some();
        if is_control {
            experiment.datasets.retain(|name| tasks::is_generated(name));
            experiment.judge.get_or_insert(controls::JUDGE.into());
            experiment.embedder.get_or_insert(controls::WORDS.into());
        }
        let [judge, writer, embedder] =
            [ModelRole::Judge, ModelRole::Writer, ModelRole::Embedder].map(|role| suite::uses_role(&experiment, role));
        for (name, is_used) in
            [(&mut experiment.judge, judge), (&mut experiment.writer, writer), (&mut experiment.embedder, embedder)]
        {
            name.take_if(|_| !is_used);
        }
        (experiment.second_judge, experiment.scanning, experiment.scanners) = Default::default();
        config::write(&Spec { experiment, ..spec })
    }

    /// Drafts an experiment in which a model reads out the answers of an imported run's traces.
    pub(super) async fn draft_readout(&self, run: &Run) -> Result<String> {
        let (scores, from) = (self.scores_with(Freshness::Recent, run).await?, &run.spec.experiment);
        let mut spec = Spec::default();
        // Only a cell that has traces has rows of scores.
        let with_traces: HashSet<&Cell> = scores.metrics.iter().map(|row| &row.cell).collect();
        let cells = from.cells().into_iter().filter(|cell| with_traces.contains(cell)).take(MAX_DRAFTED_CELLS);
        for Cell { model, dataset, condition } in cells {
            let name = if from.models.len() * from.conditions().len() == 1 {
                vec![&*dataset]
            } else {
                vec![&*model, &dataset, &condition]
            };
            let name = format!("traces:{}", name.join(":"));
            let chosen = CellSelector { model: Some(model), dataset: Some(dataset), condition: Some(condition) };
            spec.sources.insert(
                name.clone(),
                CustomDataset { path: format!("run:{}", run.id), from: chosen, ..CustomDataset::default() },
            );
            spec.experiment.datasets.push(name);
        }
        // Inspect, the evaluation framework, prefixes a hub name with its provider, as in `hf/owner/model`.
        spec.experiment.models =
            from.models.iter().take(1).map(|model| model.trim_start_matches("hf/").into()).collect();
        spec.experiment.name = format!("{}, read out", run.labels.name);
        config::write(&spec)
    }
}
