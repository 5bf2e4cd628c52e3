//! Imports a run from another store, in one transaction.

use crate::{
    CustomScoreValues, Store,
    db::sql::{Transaction, commit},
    records::{custom_scores, labels, preparations, ratings, runs::revoke_links_if_deleted, traces, usage},
    team::comments,
    to_json,
};
use domain::{
    Result,
    api::{labelling::Label, people::ShareTarget, rating::Rating, review::Comment},
    model::endpoint::Usage,
    results::{
        preparation::{Preparation, TrainingExample},
        run::{Run, RunStatus},
    },
    trace::{Trace, TraceId},
};
use std::collections::BTreeMap;

/// Everything that is stored about a run, apart from its own row and its traces.
#[derive(Default)]
pub struct RunData {
    /// Each preparation, with its cell's index and its training examples.
    pub preparations: Vec<(usize, Preparation, Vec<TrainingExample>)>,
    /// Custom scores, by metric name.
    pub custom_scores: BTreeMap<String, CustomScoreValues>,
    /// The pool of candidate examples that custom metrics score, as (metric, trace id, trace).
    pub pool: Vec<(String, String, Trace)>,
    pub usage: BTreeMap<String, Usage>,
    pub labels: Vec<Label>,
    pub ratings: Vec<Rating>,
    pub comments: Vec<Comment>,
    /// For each path that the experiment names, the key of its copy in the store.
    pub artifact_keys: BTreeMap<String, String>,
    /// An earlier version of Throughline scored the traces, so they must be scored again.
    pub needs_rescoring: bool,
}

impl Store {
    /// Returns the run's id in this store, and whether the run is new here.
    ///
    /// If `is_same` matches a stored run with the same spec, that run gains only the labels, ratings and comments that
    /// it lacks.
    pub async fn import(
        &self,
        run: &Run,
        data: RunData,
        traces: impl Iterator<Item = Result<(TraceId, Trace)>>,
        is_same: impl Fn(&Run) -> bool,
    ) -> Result<(String, bool)> {
        let key = run.key();
        let known = self.runs_with_key(&key).await?;
        let wanted_number =
            run.id.split_once('-').and_then(|(_, run_number)| run_number.parse::<u16>().ok()).map_or(1, usize::from);
        let run_number = wanted_number.max(self.latest_run_number(&key).await? + 1);
        let mut transaction = self.begin().await?;
        let (id, is_new) = match known.into_iter().find(is_same) {
            Some(known) => (known.id, false),
            None => self.create((&mut transaction).into(), &run.spec, &key, run_number).await?,
        };
        revoke_links_if_deleted(&id).run(&mut transaction).await?;
        sql!("UPDATE runs SET is_deleted = 0 WHERE id = $1", id).run(&mut transaction).await?;
        for label in &data.labels {
            labels::insert(&id, label, "NOTHING")?.run(&mut transaction).await?;
        }
        for rating in &data.ratings {
            ratings::insert(&id, rating, "NOTHING").run(&mut transaction).await?;
        }
        for comment in &data.comments {
            comments::insert(&ShareTarget::Run(id.clone()), comment).run(&mut transaction).await?;
        }
        if is_new {
            insert_run_data(&mut transaction, &id, run, data).await?;
            for entry in traces {
                let (trace_id, trace) = entry?;
                traces::insert(&id, trace_id, trace, None, "NOTHING")?.run(&mut transaction).await?;
            }
        }
        commit(transaction).await.map(|()| (id, is_new))
    }
}

async fn insert_run_data(transaction: &mut Transaction, id: &str, run: &Run, data: RunData) -> Result<()> {
    let Run { labels, message, created, progress, provenance, spec, .. } = run;
    let status = if run.status.is_active() { RunStatus::Interrupted } else { run.status };
    let text = "UPDATE runs SET name = $2, tags = $3, archived = $4, status = $5, message = $6, created = $7,
        progress = $8, provenance = $9, is_complete = $10, given = $11, needs_rescoring = $12 WHERE id = $1";
    sql!(text, id, labels.name, to_json(&labels.tags)?, labels.archived, status.name(), message, created)
        .with(&to_json(progress)?)
        .with(&provenance.as_ref().map(to_json).transpose()?)
        .with(&progress.complete)
        .with(&to_json(&data.artifact_keys)?)
        .with(&data.needs_rescoring)
        .run(&mut *transaction)
        .await?;
    for info in &spec.experiment.own {
        custom_scores::write(transaction, id, &info.name, Some(info), &CustomScoreValues::new()).await?;
    }
    for (metric, values) in &data.custom_scores {
        custom_scores::write(transaction, id, metric, None, values).await?;
    }
    for (metric, name, trace) in &data.pool {
        custom_scores::insert_pool_trace(id, metric, name, trace)?.run(&mut *transaction).await?;
    }
    for (cell, record, examples) in &data.preparations {
        preparations::insert(id, *cell, record, examples, None)?.run(&mut *transaction).await?;
    }
    for (model, used) in &data.usage {
        usage::add(id, model, *used).run(&mut *transaction).await?;
    }
    Ok(())
}
