//! Bounds how much work is in progress at a time.

use domain::Result;
use futures::{StreamExt, TryStreamExt, stream};

/// Runs at most `concurrency` of the futures concurrently, and returns their results in the original order.
pub async fn run_concurrently<T>(work: Vec<impl Future<Output = Result<T>>>, concurrency: usize) -> Result<Vec<T>> {
    let numbered = work
        .into_iter()
        .enumerate()
        .map(|(index, work)| futures::TryFutureExt::map_ok(work, move |done| (index, done)));
    let mut done: Vec<_> =
        stream::iter(numbered.collect::<Vec<_>>()).buffer_unordered(concurrency).try_collect().await?;
    done.sort_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, done)| done).collect())
}
