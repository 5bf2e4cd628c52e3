//! Creates, finds, labels and deletes runs.
//!
//! One spec can have several runs, with ids `ID`, `ID-2` and so on. The `attempt` column holds that run number.

use crate::{
    Store,
    db::sql::{Executor, Statement},
    format_time, from_json, from_name, to_json,
};
use domain::{
    Error, Result,
    api::views::{Paged, RunFilter, RunLabelsPatch},
    results::run::{Labels, Progress, Run, RunStatus, Spec},
};
use serde::Deserialize;
use sqlx::{FromRow, Row as _, any::AnyRow};
use std::collections::BTreeMap;

const SELECT: &str = "SELECT id, spec, created, name, tags, archived, status, message, progress, provenance, revision,
    lease_until, round, is_queued, is_complete, (SELECT string_agg(info, ',') FROM own_metrics WHERE run = id) AS own FROM runs";

struct Row {
    id: String,
    spec: String,
    created: String,
    name: String,
    tags: String,
    archived: i64,
    status: String,
    message: Option<String>,
    progress: String,
    provenance: Option<String>,
    revision: i64,
    lease_until: i64,
    round: i64,
    is_queued: i64,
    is_complete: i64,
    /// The JSON descriptions of the run's custom metrics, separated by commas.
    custom_metrics: Option<String>,
}

impl FromRow<'_, AnyRow> for Row {
    fn from_row(row: &AnyRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            spec: row.try_get("spec")?,
            created: row.try_get("created")?,
            name: row.try_get("name")?,
            tags: row.try_get("tags")?,
            archived: row.try_get("archived")?,
            status: row.try_get("status")?,
            message: row.try_get("message")?,
            progress: row.try_get("progress")?,
            provenance: row.try_get("provenance")?,
            revision: row.try_get("revision")?,
            lease_until: row.try_get("lease_until")?,
            round: row.try_get("round")?,
            is_queued: row.try_get("is_queued")?,
            is_complete: row.try_get("is_complete")?,
            custom_metrics: row.try_get("own")?,
        })
    }
}

impl Row {
    /// A running run whose lease has expired is reported as queued if workers may take it, and otherwise as
    /// interrupted.
    fn into_run(self, now: i64) -> Result<Run> {
        let status = match from_name(self.status)? {
            RunStatus::Running if self.lease_until < now && self.is_queued == 1 => RunStatus::Queued,
            RunStatus::Running if self.lease_until < now => RunStatus::Interrupted,
            status => status,
        };
        let mut progress = Progress { complete: self.is_complete == 1, ..from_json(&self.progress)? };
        if status != RunStatus::Running {
            (progress.activity, progress.download, progress.waiting, progress.seconds_left) = Default::default();
        }
        if status == RunStatus::Done {
            progress.total = progress.done;
        }
        let mut spec: Spec = from_json(&self.spec)?;
        spec.experiment.own = from_json(&format!("[{}]", self.custom_metrics.unwrap_or_default()))?;
        spec.experiment.own.sort_by(|a, b| a.name.cmp(&b.name));
        spec.experiment.set_audit_confidence(progress.complete);
        Ok(Run {
            id: self.id,
            labels: Labels { name: self.name, tags: from_json(&self.tags)?, archived: self.archived != 0 },
            status,
            message: self.message,
            created: self.created,
            spec,
            progress,
            provenance: self.provenance.as_deref().map(from_json).transpose()?,
            revision: self.revision,
            round: self.round,
        })
    }
}

/// Revokes the share links of a deleted run. Restoring a run brings its links back, but importing it or running it
/// again must not.
pub(crate) fn revoke_links_if_deleted(id: &str) -> Statement {
    sql!(
        "DELETE FROM credentials WHERE subject IN (SELECT 'run:' || id FROM runs WHERE id = $1 AND is_deleted = 1)",
        id
    )
}

/// The part of a spec that a search looks at.
#[derive(Default, Deserialize)]
struct SearchedSpec {
    experiment: Names,
}

#[derive(Default, Deserialize)]
struct Names {
    models: Vec<String>,
    datasets: Vec<String>,
}

impl Store {
    /// The id of this spec's latest run, which is restored if it was deleted. If there is none, a run is created with
    /// the status `interrupted`.
    pub async fn run_for(&self, spec: &Spec) -> Result<String> {
        self.create_or_restore(spec, self.latest_run_number(&spec.key()).await?.max(1)).await
    }

    /// Creates another run of the same spec, and leaves the earlier runs as they are.
    pub async fn next_run_for(&self, spec: &Spec) -> Result<String> {
        self.create_or_restore(spec, self.latest_run_number(&spec.key()).await? + 1).await
    }

    pub(crate) async fn latest_run_number(&self, key: &str) -> Result<usize> {
        sql!("SELECT COALESCE(MAX(attempt), 0) FROM runs WHERE spec_key = $1", key).count(&self.readers).await
    }

    async fn create_or_restore(&self, spec: &Spec, run_number: usize) -> Result<String> {
        let (id, _) = self.create((&self.writer).into(), spec, &spec.key(), run_number).await?;
        revoke_links_if_deleted(&id).run(&self.writer).await?;
        // Store the spec again, because settings that `Spec::key` does not hash, such as a budget, may have changed.
        sql!("UPDATE runs SET spec = $2, is_deleted = 0 WHERE id = $1", id, to_json(spec)?).run(&self.writer).await?;
        Ok(id)
    }

    /// Inserts the run unless it exists. Returns its id, and whether it is new.
    pub(crate) async fn create(
        &self,
        executor: Executor<'_>,
        spec: &Spec,
        key: &str,
        run_number: usize,
    ) -> Result<(String, bool)> {
        let id = if run_number == 1 { key[..10].to_string() } else { format!("{}-{run_number}", &key[..10]) };
        // The revision, a counter that cached results are checked against, starts from the current time. So nothing
        // cached for a purged run with this id is mistaken for this run's.
        let text = "INSERT INTO runs (id, spec_key, attempt, spec, created, name, tags, status, progress, revision)
            VALUES ($1, $2, $3, $4, $5, $6, '[]', 'interrupted', $7, $8 * 1000) ON CONFLICT DO NOTHING";
        let (name, progress) = (&spec.experiment.name, to_json(&Progress::default())?);
        let created =
            sql!(text, id, key, run_number, to_json(spec)?, format_time(self.now()), name, progress, self.now())
                .run(executor)
                .await?;
        Ok((id, created == 1))
    }

    pub async fn run(&self, id: &str) -> Result<Run> {
        self.select(sql!(format!("{SELECT} WHERE id = $1 AND is_deleted = 0"), id)).await?.pop().ok_or_else(|| {
            Error::NotFound(format!("there is no run `{id}`; `throughline runs` and the Runs page list them"))
        })
    }

    /// Every run that is not deleted, newest first.
    pub async fn runs(&self) -> Result<Vec<Run>> {
        self.select(sql!(format!("{SELECT} WHERE is_deleted = 0 ORDER BY created DESC"))).await
    }

    pub async fn deleted_runs(&self) -> Result<Vec<Run>> {
        self.select(sql!(format!("{SELECT} WHERE is_deleted = 1 ORDER BY created DESC"))).await
    }

    /// One page of the runs that match the filter, newest first. Only the runs on that page are read in full.
    pub async fn page_of_runs(&self, filter: &RunFilter, size: usize) -> Result<Paged<Run>> {
        let text = "SELECT id, name, tags, CASE WHEN $3 = 1 THEN spec END FROM runs
            WHERE is_deleted = $1 AND (is_deleted = 1 OR archived = $2) ORDER BY created DESC, id";
        let (words, mut ids) = (filter.q.to_lowercase(), Vec::new());
        let query = sql!(text, filter.deleted, filter.archived, !words.is_empty());
        for (id, name, tags, spec) in query.rows::<(String, String, String, Option<String>)>(&self.readers).await? {
            let Names { models, datasets } =
                spec.as_deref().map(from_json::<SearchedSpec>).transpose()?.unwrap_or_default().experiment;
            let tags: Vec<String> = from_json(&tags)?;
            let has_tag = filter.tag.is_empty() || tags.contains(&filter.tag);
            let text = [vec![id.clone(), name], tags, models, datasets].concat().join(" ").to_lowercase();
            ids.extend((has_tag && words.split_whitespace().all(|word| text.contains(word))).then_some(id));
        }
        let page = Paged::of(ids, filter.page, size);
        let marks: Vec<String> = (1..=size).map(|number| format!("${number}")).collect();
        let query = sql!(format!("{SELECT} WHERE id IN ({}) ORDER BY created DESC, id", marks.join(", ")));
        Ok(page.with_rows(self.select((0..size).fold(query, |query, index| query.with(&page.rows.get(index)))).await?))
    }

    /// The runs that any worker may join, oldest first.
    pub async fn queued_runs(&self) -> Result<Vec<Run>> {
        let text = format!(
            "{SELECT} WHERE is_queued = 1 AND is_deleted = 0 AND status IN ('queued', 'running') ORDER BY created"
        );
        self.select(sql!(text)).await
    }

    /// The runs that an earlier version of Throughline scored, including deleted ones.
    pub async fn runs_to_rescore(&self) -> Result<Vec<Run>> {
        self.select(sql!(format!("{SELECT} WHERE needs_rescoring = 1"))).await
    }

    /// Records that all of the run's traces have been scored again, and stores its updated spec and provenance.
    pub async fn mark_rescored(&self, run: &Run) -> Result<()> {
        let text =
            "UPDATE runs SET needs_rescoring = 0, spec = $2, spec_key = $3, provenance = $4, revision = revision + 1
            WHERE id = $1";
        sql!(text, run.id, to_json(&run.spec)?, run.key(), to_json(&run.provenance)?).run(&self.writer).await.map(drop)
    }

    /// Every run whose spec has this key, including deleted ones.
    pub(crate) async fn runs_with_key(&self, key: &str) -> Result<Vec<Run>> {
        self.select(sql!(format!("{SELECT} WHERE spec_key = $1 ORDER BY attempt"), key)).await
    }

    async fn select(&self, query: Statement) -> Result<Vec<Run>> {
        query.rows::<Row>(&self.readers).await?.into_iter().map(|row| row.into_run(self.now())).collect()
    }

    /// Changes a run's name, tags or archived flag. If the patch has `was`, the name and tags that the caller last saw,
    /// this fails when somebody else has changed them since.
    pub async fn relabel(
        &self,
        id: &str,
        RunLabelsPatch { name, tags, archived, was }: &RunLabelsPatch,
    ) -> Result<Run> {
        let text =
            "UPDATE runs SET name = COALESCE($2, name), tags = COALESCE($3, tags), archived = COALESCE($4, archived)
            WHERE id = $1 AND is_deleted = 0 AND ($5 IS NULL OR name = $5 AND tags = $6)";
        let (old_name, old_tags) = was.as_ref().map(|was| (&was.name, to_json(&was.tags))).unzip();
        let update =
            sql!(text, id, name, tags.as_ref().map(to_json).transpose()?, archived, old_name, old_tags.transpose()?);
        let (changed, run) = (update.run(&self.writer).await?, self.run(id).await?);
        if changed == 0 {
            let [theirs, yours] =
                [&run.labels.tags[..], tags.as_deref().unwrap_or_default()].map(|tags| tags.join(", "));
            return Err(Error::Conflict(format!(
                "somebody has just named this run \"{}\" with the tags [{theirs}], so your \"{}\" with [{yours}] was not saved; save it again to replace theirs",
                run.labels.name,
                name.as_deref().unwrap_or_default()
            )));
        }
        Ok(run)
    }

    /// Cancels the run and hides it from every list, link and route. Its data stays until the store is purged.
    pub async fn delete(&self, id: &str) -> Result<Run> {
        self.cancel(id).await?;
        let run = self.run(id).await?;
        sql!("UPDATE runs SET is_deleted = 1 WHERE id = $1", id).run(&self.writer).await.map(|_| run)
    }

    pub async fn restore(&self, id: &str) -> Result<Run> {
        sql!("UPDATE runs SET is_deleted = 0 WHERE id = $1", id).run(&self.writer).await?;
        self.run(id).await
    }

    /// For each path that the run's experiment names, the key of the store's copy of that file or folder.
    pub async fn artifact_keys(&self, id: &str) -> Result<BTreeMap<String, String>> {
        let json: Option<String> = sql!("SELECT given FROM runs WHERE id = $1", id).value(&self.readers).await?;
        from_json(json.as_deref().unwrap_or("{}"))
    }

    /// Records the key of the stored copy for each path that the run's experiment names.
    pub async fn set_artifact_keys(&self, id: &str, given: &BTreeMap<String, String>) -> Result<()> {
        sql!("UPDATE runs SET given = $2 WHERE id = $1", id, to_json(given)?).run(&self.writer).await.map(drop)
    }
}
