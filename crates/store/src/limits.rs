//! Limits on comments and on queued runs. They only refuse additions: whatever is stored already stays readable.

use crate::{Store, db::sql::Transaction, to_json};
use domain::{Error, Result, humanize::format_count, results::run::Spec};

/// The limits on (comments, characters), for one run or review and for the whole store.
const MAX_COMMENTS_PER_TARGET: (i64, i64) = (2_000, 2_000_000);
const MAX_COMMENTS_IN_STORE: (i64, i64) = (100_000, 50_000_000);

/// The limits on (runs, characters) in the queue. Runs count while they wait and while workers compute them, and the
/// characters are those of their experiments and templates.
const MAX_QUEUED: (i64, i64) = (500, 50_000_000);

/// Fails if the comments exceed a limit. Call it after writing a comment, in the same transaction, so that the comment
/// is rolled back if it was one too many.
pub(crate) async fn check_comments(transaction: &mut Transaction, target_key: &str) -> Result<()> {
    const TOTALS: &str = "SELECT COUNT(*), COALESCE(SUM(LENGTH(text)), 0) FROM comments";
    let (on_one, in_all) = (sql!(format!("{TOTALS} WHERE subject = $1"), target_key), sql!(TOTALS));
    for (totals, limits, holder, advice) in [
        (on_one, MAX_COMMENTS_PER_TARGET, "a run or a review", "remove some, or go on in a new review"),
        (
            in_all,
            MAX_COMMENTS_IN_STORE,
            "a store",
            "delete old runs or reviews, and run `throughline disk --prune deleted`",
        ),
    ] {
        if let Some(limit) =
            exceeded_limit(totals.row(&mut *transaction).await?.unwrap_or_default(), limits, "comments")
        {
            return Err(Error::Input(format!("{holder} holds at most {limit}, so this was not saved; {advice}")));
        }
    }
    Ok(())
}

impl Store {
    /// Fails if the queue has no room for the experiment. An experiment that is already queued needs no more room.
    pub async fn check_queue(&self, spec: &Spec) -> Result<()> {
        let text =
            "SELECT COUNT(*), COALESCE(SUM(LENGTH(spec)), 0), COUNT(CASE WHEN spec_key = $1 THEN 1 END) FROM runs
            WHERE is_queued = 1 AND is_deleted = 0 AND status IN ('queued', 'running')";
        let (count, characters, same): (i64, i64, i64) =
            sql!(text, spec.key()).row(&self.readers).await?.unwrap_or_default();
        match exceeded_limit((count + 1, characters + to_json(spec)?.chars().count() as i64), MAX_QUEUED, "experiments")
        {
            Some(limit) if same == 0 => Err(Error::Input(format!(
                "the queue holds at most {limit}, so this one was not queued; wait for a run to end, or cancel one"
            ))),
            _ => Ok(()),
        }
    }
}

/// Describes the limit that these totals exceed, if they exceed one.
fn exceeded_limit(
    (count, characters): (i64, i64),
    (max_count, max_characters): (i64, i64),
    things: &str,
) -> Option<String> {
    if count > max_count {
        Some(format!("{} {things}", format_count(max_count as u64)))
    } else {
        (characters > max_characters).then(|| format!("{} characters of {things}", format_count(max_characters as u64)))
    }
}
