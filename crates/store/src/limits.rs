//! How many comments and queued runs a store takes. What it holds already is always kept, and can be read.

use crate::{Store, sql::Transaction, to_json};
use domain::{Error, Result, results::run::Spec, words::grouped};

/// Comments and their characters, on one run or review and in the whole store.
const COMMENTS_ON_ONE: (i64, i64) = (2_000, 2_000_000);
const COMMENTS_IN_ALL: (i64, i64) = (100_000, 50_000_000);

/// Runs that wait or are being computed by workers, and the characters of their experiments with their templates.
const QUEUED: (i64, i64) = (500, 50_000_000);

/// Is called after a comment on `subject` is written, so that the transaction can be dropped if it was one too many.
pub(crate) async fn check_comments(transaction: &mut Transaction, subject: &str) -> Result<()> {
    const TOTALS: &str = "SELECT COUNT(*), COALESCE(SUM(LENGTH(text)), 0) FROM comments";
    let (on_one, in_all) = (sql!(format!("{TOTALS} WHERE subject = $1"), subject), sql!(TOTALS));
    for (totals, most, holder, advice) in [
        (on_one, COMMENTS_ON_ONE, "a run or a review", "remove some, or go on in a new review"),
        (in_all, COMMENTS_IN_ALL, "a store", "delete old runs or reviews, and run `throughline disk --prune deleted`"),
    ] {
        if let Some(limit) = passed(totals.row(&mut *transaction).await?.unwrap_or_default(), most, "comments") {
            return Err(Error::Input(format!("{holder} holds at most {limit}, so this was not saved; {advice}")));
        }
    }
    Ok(())
}

impl Store {
    /// Refuses an experiment for which the queue has no room. One that is in the queue needs none.
    pub async fn check_queue(&self, spec: &Spec) -> Result<()> {
        let text =
            "SELECT COUNT(*), COALESCE(SUM(LENGTH(spec)), 0), COUNT(CASE WHEN spec_key = $1 THEN 1 END) FROM runs
            WHERE is_queued = 1 AND is_deleted = 0 AND status IN ('queued', 'running')";
        let (count, characters, same): (i64, i64, i64) =
            sql!(text, spec.key()).row(&self.readers).await?.unwrap_or_default();
        match passed((count + 1, characters + to_json(spec)?.chars().count() as i64), QUEUED, "experiments") {
            Some(limit) if same == 0 => Err(Error::Input(format!(
                "the queue holds at most {limit}, so this one was not queued; wait for a run to end, or cancel one"
            ))),
            _ => Ok(()),
        }
    }
}

/// The limit that these totals pass, in words.
fn passed((count, characters): (i64, i64), (most, longest): (i64, i64), things: &str) -> Option<String> {
    if count > most {
        Some(format!("{} {things}", grouped(most as u64)))
    } else {
        (characters > longest).then(|| format!("{} characters of {things}", grouped(longest as u64)))
    }
}
