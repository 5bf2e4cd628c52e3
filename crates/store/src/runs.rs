//! Creating, finding, labelling and deleting runs.

use crate::{
    Store, from_json, from_name,
    sql::{On, Statement},
    time, to_json,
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
    /// The run's own metrics, with commas between.
    own: Option<String>,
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
            own: row.try_get("own")?,
        })
    }
}

impl Row {
    fn into_run(self, now: i64) -> Result<Run> {
        let status = match from_name(self.status)? {
            RunStatus::Running if self.lease_until < now && self.is_queued == 1 => RunStatus::Queued,
            RunStatus::Running if self.lease_until < now => RunStatus::Interrupted,
            status => status,
        };
        let mut progress = Progress { complete: self.is_complete == 1, ..from_json(&self.progress)? };
        if status != RunStatus::Running {
            (progress.activity, progress.download, progress.waiting) = Default::default();
        }
        if status == RunStatus::Done {
            progress.total = progress.done;
        }
        let mut spec: Spec = from_json(&self.spec)?;
        spec.experiment.own = from_json(&format!("[{}]", self.own.unwrap_or_default()))?;
        spec.experiment.own.sort_by(|a, b| a.name.cmp(&b.name));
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

/// Deleting a run ended its share links. Only `restore` undoes that, and not importing or running it again.
pub(crate) fn revoke_links_if_deleted(id: &str) -> Statement {
    sql!(
        "DELETE FROM credentials WHERE subject IN (SELECT 'run:' || id FROM runs WHERE id = $1 AND is_deleted = 1)",
        id
    )
}

/// As much of a spec as a search looks at.
#[derive(Default, Deserialize)]
struct Searched {
    experiment: Names,
}

#[derive(Default, Deserialize)]
struct Names {
    models: Vec<String>,
    datasets: Vec<String>,
}

impl Store {
    /// The id of this spec's latest run, which is restored if it was deleted. A new one waits, as interrupted.
    pub async fn run_for(&self, spec: &Spec) -> Result<String> {
        self.attempt(spec, self.latest_attempt(&spec.key()).await?.max(1)).await
    }

    /// Another run of the same spec, which leaves the earlier ones as they are.
    pub async fn next_run_for(&self, spec: &Spec) -> Result<String> {
        self.attempt(spec, self.latest_attempt(&spec.key()).await? + 1).await
    }

    pub(crate) async fn latest_attempt(&self, key: &str) -> Result<usize> {
        sql!("SELECT COALESCE(MAX(attempt), 0) FROM runs WHERE spec_key = $1", key).count(&self.readers).await
    }

    async fn attempt(&self, spec: &Spec, attempt: usize) -> Result<String> {
        let (id, _) = self.create((&self.writer).into(), spec, &spec.key(), attempt).await?;
        revoke_links_if_deleted(&id).run(&self.writer).await?;
        // A budget, say, may have been raised.
        sql!("UPDATE runs SET spec = $2, is_deleted = 0 WHERE id = $1", id, to_json(spec)?).run(&self.writer).await?;
        Ok(id)
    }

    /// The run's id, and whether it is new.
    pub(crate) async fn create(&self, on: On<'_>, spec: &Spec, key: &str, attempt: usize) -> Result<(String, bool)> {
        let id = if attempt == 1 { key[..10].to_string() } else { format!("{}-{attempt}", &key[..10]) };
        // Revisions begin at the clock, so that nothing derived from a purged run of this id passes for this one's.
        let text = "INSERT INTO runs (id, spec_key, attempt, spec, created, name, tags, status, progress, revision)
            VALUES ($1, $2, $3, $4, $5, $6, '[]', 'interrupted', $7, $8 * 1000) ON CONFLICT DO NOTHING";
        let (name, progress) = (&spec.experiment.name, to_json(&Progress::default())?);
        let created =
            sql!(text, id, key, attempt, to_json(spec)?, time(self.now()), name, progress, self.now()).run(on).await?;
        Ok((id, created == 1))
    }

    pub async fn run(&self, id: &str) -> Result<Run> {
        self.select(sql!(format!("{SELECT} WHERE id = $1 AND is_deleted = 0"), id)).await?.pop().ok_or_else(|| {
            Error::NotFound(format!("there is no run `{id}`; `throughline runs` and the Runs page list them"))
        })
    }

    /// Newest first.
    pub async fn runs(&self) -> Result<Vec<Run>> {
        self.select(sql!(format!("{SELECT} WHERE is_deleted = 0 ORDER BY created DESC"))).await
    }

    pub async fn deleted_runs(&self) -> Result<Vec<Run>> {
        self.select(sql!(format!("{SELECT} WHERE is_deleted = 1 ORDER BY created DESC"))).await
    }

    /// A page of those that the filter chooses, newest first. No other is read whole.
    pub async fn page_of_runs(&self, filter: &RunFilter, size: usize) -> Result<Paged<Run>> {
        let text = "SELECT id, name, tags, CASE WHEN $3 = 1 THEN spec END FROM runs
            WHERE is_deleted = $1 AND (is_deleted = 1 OR archived = $2) ORDER BY created DESC, id";
        let (words, mut ids) = (filter.q.to_lowercase(), Vec::new());
        let query = sql!(text, filter.deleted, filter.archived, !words.is_empty());
        for (id, name, tags, spec) in query.rows::<(String, String, String, Option<String>)>(&self.readers).await? {
            let Names { models, datasets } =
                spec.as_deref().map(from_json::<Searched>).transpose()?.unwrap_or_default().experiment;
            let text = [vec![id.clone(), name], from_json(&tags)?, models, datasets].concat().join(" ").to_lowercase();
            ids.extend(words.split_whitespace().all(|word| text.contains(word)).then_some(id));
        }
        let page = Paged::of(ids, filter.page, size);
        let marks: Vec<String> = (1..=size).map(|number| format!("${number}")).collect();
        let query = sql!(format!("{SELECT} WHERE id IN ({}) ORDER BY created DESC, id", marks.join(", ")));
        Ok(page.with_rows(self.select((0..size).fold(query, |query, index| query.with(&page.rows.get(index)))).await?))
    }

    /// Those that any worker may take part in, oldest first.
    pub async fn queue(&self) -> Result<Vec<Run>> {
        let text = format!(
            "{SELECT} WHERE is_queued = 1 AND is_deleted = 0 AND status IN ('queued', 'running') ORDER BY created"
        );
        self.select(sql!(text)).await
    }

    /// Those that an earlier version scored, deleted or not.
    pub async fn runs_to_rescore(&self) -> Result<Vec<Run>> {
        self.select(sql!(format!("{SELECT} WHERE needs_rescoring = 1"))).await
    }

    /// Records that all its traces have been scored again, and keeps its new spec and provenance.
    pub async fn rescored(&self, run: &Run) -> Result<()> {
        let text =
            "UPDATE runs SET needs_rescoring = 0, spec = $2, spec_key = $3, provenance = $4, revision = revision + 1
            WHERE id = $1";
        sql!(text, run.id, to_json(&run.spec)?, run.key(), to_json(&run.provenance)?).run(&self.writer).await.map(drop)
    }

    /// Every run with this key, deleted or not.
    pub(crate) async fn attempts(&self, key: &str) -> Result<Vec<Run>> {
        self.select(sql!(format!("{SELECT} WHERE spec_key = $1 ORDER BY attempt"), key)).await
    }

    async fn select(&self, query: Statement) -> Result<Vec<Run>> {
        query.rows::<Row>(&self.readers).await?.into_iter().map(|row| row.into_run(self.now())).collect()
    }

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

    /// It is hidden from every list, link and route, and nothing of it is removed.
    pub async fn delete(&self, id: &str) -> Result<Run> {
        self.cancel(id).await?;
        let run = self.run(id).await?;
        sql!("UPDATE runs SET is_deleted = 1 WHERE id = $1", id).run(&self.writer).await.map(|_| run)
    }

    pub async fn restore(&self, id: &str) -> Result<Run> {
        sql!("UPDATE runs SET is_deleted = 0 WHERE id = $1", id).run(&self.writer).await?;
        self.run(id).await
    }

    /// For each path that its experiment names, the key of that file's or folder's copy here.
    pub async fn given(&self, id: &str) -> Result<BTreeMap<String, String>> {
        let json: Option<String> = sql!("SELECT given FROM runs WHERE id = $1", id).value(&self.readers).await?;
        from_json(json.as_deref().unwrap_or("{}"))
    }

    pub async fn give(&self, id: &str, given: &BTreeMap<String, String>) -> Result<()> {
        sql!("UPDATE runs SET given = $2 WHERE id = $1", id, to_json(given)?).run(&self.writer).await.map(drop)
    }
}
