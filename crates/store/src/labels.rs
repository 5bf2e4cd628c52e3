//! People's labels of hinted traces.

use crate::{READING, Store, WRITING, from_json, to_json, traces::place};
use domain::{
    Result,
    error::Context,
    labelling::{Case, Label},
};

impl Store {
    pub async fn put_label(&self, run: &str, Label { case, labeller, admission }: &Label) -> Result<()> {
        sqlx::query(
            "INSERT INTO labels (run, cell, position, kind, labeller, admission) VALUES ($1, $2, $3, $4, $5, $6)
             ON CONFLICT (run, cell, position, kind, labeller) DO UPDATE SET admission = $6",
        )
        .bind(run)
        .bind(case.place.cell as i64)
        .bind(case.place.position as i64)
        .bind(&case.kind)
        .bind(labeller)
        .bind(to_json(admission)?)
        .execute(&self.writer)
        .await
        .map(drop)
        .or_failure(WRITING)
    }

    pub async fn labels(&self, run: &str) -> Result<Vec<Label>> {
        let query = sqlx::query_as(
            "SELECT cell, position, kind, labeller, admission FROM labels WHERE run = $1 ORDER BY labeller, cell, position, kind",
        );
        let rows: Vec<(i64, i64, String, String, String)> =
            query.bind(run).fetch_all(&self.readers).await.or_failure(READING)?;
        let label = |(cell, position, kind, labeller, admission): (_, _, _, _, String)| {
            Ok(Label { case: Case { place: place(cell, position), kind }, labeller, admission: from_json(&admission)? })
        };
        rows.into_iter().map(label).collect()
    }
}
