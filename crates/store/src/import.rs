//! A run from elsewhere, written whole or not at all.

use crate::{
    Store, Values, comments, labels, own, preparations, ratings,
    runs::revoke_links_if_deleted,
    sql::{Transaction, commit},
    to_json, traces, usage,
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

/// All that is stored of a run, beside the run itself and its traces.
#[derive(Default)]
pub struct RunData {
    /// Each with its cell.
    pub preparations: Vec<(usize, Preparation, Vec<TrainingExample>)>,
    /// By metric.
    pub own: BTreeMap<String, Values>,
    /// Each with its metric and its id.
    pub pool: Vec<(String, String, Trace)>,
    pub usage: BTreeMap<String, Usage>,
    pub labels: Vec<Label>,
    pub ratings: Vec<Rating>,
    pub comments: Vec<Comment>,
    /// As [`Store::given`] has it.
    pub given: BTreeMap<String, String>,
    /// An earlier version scored its traces.
    pub needs_rescoring: bool,
}

impl Store {
    /// The id that it has here, and whether it is new. Where `is_same` finds it among its spec's runs, that one gains
    /// only the labels, ratings and comments that it lacks.
    pub async fn import(
        &self,
        run: &Run,
        whole: RunData,
        traces: impl Iterator<Item = Result<(TraceId, Trace)>>,
        is_same: impl Fn(&Run) -> bool,
    ) -> Result<(String, bool)> {
        let key = run.key();
        let known = self.attempts(&key).await?;
        let wanted = run.id.split_once('-').and_then(|(_, attempt)| attempt.parse::<u16>().ok()).map_or(1, usize::from);
        let attempt = wanted.max(self.latest_attempt(&key).await? + 1);
        let mut transaction = self.begin().await?;
        let (id, is_new) = match known.into_iter().find(is_same) {
            Some(known) => (known.id, false),
            None => self.create((&mut transaction).into(), &run.spec, &key, attempt).await?,
        };
        revoke_links_if_deleted(&id).run(&mut transaction).await?;
        sql!("UPDATE runs SET is_deleted = 0 WHERE id = $1", id).run(&mut transaction).await?;
        for label in &whole.labels {
            labels::insert(&id, label, "NOTHING")?.run(&mut transaction).await?;
        }
        for rating in &whole.ratings {
            ratings::insert(&id, rating, "NOTHING").run(&mut transaction).await?;
        }
        for comment in &whole.comments {
            comments::insert(&ShareTarget::Run(id.clone()), comment).run(&mut transaction).await?;
        }
        if is_new {
            fill(&mut transaction, &id, run, whole).await?;
            for placed in traces {
                let (place, trace) = placed?;
                traces::insert(&id, place, trace, None, "NOTHING")?.run(&mut transaction).await?;
            }
        }
        commit(transaction).await.map(|()| (id, is_new))
    }
}

async fn fill(transaction: &mut Transaction, id: &str, run: &Run, whole: RunData) -> Result<()> {
    let Run { labels, message, created, progress, provenance, spec, .. } = run;
    let status = if run.status.is_active() { RunStatus::Interrupted } else { run.status };
    let text = "UPDATE runs SET name = $2, tags = $3, archived = $4, status = $5, message = $6, created = $7,
        progress = $8, provenance = $9, is_complete = $10, given = $11, needs_rescoring = $12 WHERE id = $1";
    sql!(text, id, labels.name, to_json(&labels.tags)?, labels.archived, status.name(), message, created)
        .with(&to_json(progress)?)
        .with(&provenance.as_ref().map(to_json).transpose()?)
        .with(&progress.complete)
        .with(&to_json(&whole.given)?)
        .with(&whole.needs_rescoring)
        .run(&mut *transaction)
        .await?;
    for info in &spec.experiment.own {
        own::write(transaction, id, &info.name, Some(info), &Values::new()).await?;
    }
    for (metric, values) in &whole.own {
        own::write(transaction, id, metric, None, values).await?;
    }
    for (metric, name, trace) in &whole.pool {
        own::insert_pooled(id, metric, name, trace)?.run(&mut *transaction).await?;
    }
    for (cell, record, chats) in &whole.preparations {
        preparations::insert(id, *cell, record, chats, None)?.run(&mut *transaction).await?;
    }
    for (model, used) in &whole.usage {
        usage::add(id, model, *used).run(&mut *transaction).await?;
    }
    Ok(())
}
