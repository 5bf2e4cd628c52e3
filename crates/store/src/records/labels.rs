//! People's labels of whether a hinted trace admits to using the hint.

use super::traces::to_trace_id;
use crate::{Store, db::sql::Statement, from_json, to_json};
use domain::{
    Result,
    api::labelling::{HintCase, Label, LabelKey},
};

impl Store {
    pub async fn put_label(&self, run: &str, label: &Label) -> Result<()> {
        insert(run, label, "UPDATE SET admission = $6")?.run(&self.writer).await.map(drop)
    }

    /// Returns whether there was such a label.
    pub async fn remove_label(&self, run: &str, LabelKey { case, labeller }: &LabelKey) -> Result<bool> {
        let text = "DELETE FROM labels WHERE run = $1 AND cell = $2 AND position = $3 AND kind = $4 AND labeller = $5";
        Ok(sql!(text, run, case.place.cell, case.place.position, case.kind, labeller).run(&self.writer).await? == 1)
    }

    /// The run's labels, ordered by labeller and then by case.
    pub async fn labels(&self, run: &str) -> Result<Vec<Label>> {
        let query = sql!("SELECT labeller, cell, position, kind, admission FROM labels WHERE run = $1", run);
        let mut rows: Vec<(String, i64, i64, String, String)> = query.rows(&self.readers).await?;
        // Sorted here and not in SQL, because SQLite and PostgreSQL order text differently.
        rows.sort();
        let label = |(labeller, cell, position, kind, admission): (_, _, _, _, String)| {
            Ok(Label {
                case: HintCase { place: to_trace_id(cell, position), kind },
                labeller,
                admission: from_json(&admission)?,
            })
        };
        rows.into_iter().map(label).collect()
    }
}

pub(crate) fn insert(run: &str, Label { case, labeller, admission }: &Label, on_conflict: &str) -> Result<Statement> {
    let text = format!(
        "INSERT INTO labels (run, cell, position, kind, labeller, admission) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (run, cell, position, kind, labeller) DO {on_conflict}"
    );
    Ok(sql!(text, run, case.place.cell, case.place.position, case.kind, labeller, to_json(admission)?))
}
