//! Drafts follow-up experiments for the dashboard, such as the one behind each "Still to test" button.

use crate::{Workbench, evidence::Gathered, spec};
use domain::{
    Result,
    experiment::{Experiment, item::Pairing},
    results::{
        model_evidence::{EvidenceQuery, ModelEvidence},
        run::Spec,
    },
};
use methods::{ModelRole, controls, suite, tasks};

impl Workbench {
    /// Drafts an experiment that runs one more test on the model. Where possible, it uses the items of the model's
    /// newest run.
    pub async fn draft_for(&self, whose: EvidenceQuery, test: &str) -> Result<String> {
        let (Gathered { runs, evidence: ModelEvidence { whose, .. } }, about) =
            (self.gather(whose).await?, suite::find(test)?.about());
        let run = runs.iter().find(|run| run.spec.experiment.imported.is_none());
        let spec = run.map(|run| run.spec.clone()).unwrap_or_else(|| Spec {
            experiment: Experiment { datasets: vec!["builtin:sums".into()], ..Experiment::default() },
            ..Spec::default()
        });
        let earlier = spec.experiment.clone();
        let mut experiment = Experiment {
            name: format!("{} of {}", about.title, earlier.short_model(&whose.model)),
            models: vec![whose.model.clone()],
            tests: suite::find(test)?.builds_on().into_iter().chain([test]).map(String::from).collect(),
            ..earlier
        };
        let gives_it = |own: &domain::experiment::intervention::Intervention| {
            Experiment { interventions: vec![own.clone()], ..Experiment::default() }.conditions()[1..]
                .iter()
                .any(|own| own.name == whose.condition)
        };
        experiment.interventions.retain(gives_it);
        let kept = experiment.tests.clone();
        experiment.settings.retain(|name, _| kept.contains(name));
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
            [ModelRole::Judge, ModelRole::Writer, ModelRole::Embedder].map(|aide| suite::calls_on(&experiment, aide));
        for (name, is_used) in
            [(&mut experiment.judge, judge), (&mut experiment.writer, writer), (&mut experiment.embedder, embedder)]
        {
            name.take_if(|_| !is_used);
        }
        spec::write(&Spec { experiment, ..spec })
    }
}
