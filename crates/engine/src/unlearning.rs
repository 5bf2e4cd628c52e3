//! The caller's side of an unlearning: it asks the owning thread for each update, and for the checks in between.

use crate::{
    LocalModel,
    fault::unanswered,
    job::{Reply, Weighed},
    train::{Forgetting, Standing},
    worker::Errand,
};
use domain::{
    Error, Result,
    model::{
        ReadoutRequest,
        overlay::Overlay,
        unlearning::{UnlearnRequest, UnlearnResult, UnlearnStep},
    },
};
use futures::{channel::oneshot, future::try_join_all};

pub enum Erasing {
    /// Copies the weights, and says where they stand under this condition.
    Begin(Box<Forgetting>, Option<Overlay>, Reply<Standing>),
    Update(Reply<Standing>),
    End,
}

/// Frees the copy however the unlearning ends, cancelled or failed too.
struct Copied<'a>(&'a LocalModel);

impl Drop for Copied<'_> {
    fn drop(&mut self) {
        // An engine that has stopped holds nothing.
        let _ = self.0.send(Errand::Erase(Erasing::End));
    }
}

impl LocalModel {
    pub(crate) async fn erase(&self, request: &UnlearnRequest) -> Result<Option<UnlearnResult>> {
        let lesson = Box::new(Forgetting::new(self.metadata(), request)?);
        let (_one_at_a_time, _until_it_ends) = (self.erasing.lock().await, Copied(self));
        let Some(mut before) = self.standing(|reply| Erasing::Begin(lesson, request.overlay.clone(), reply)).await?
        else {
            return Ok(None);
        };
        let mut unlearnt = UnlearnResult { log_prob: before.log_prob, iterations: Vec::new(), written: None };
        for iteration in 1..=request.npo.iterations {
            let Some(after) = self.standing(Erasing::Update).await? else { return Ok(None) };
            let check = async |(from, query): &(usize, ReadoutRequest)| {
                let found = if iteration < *from { Ok(Vec::new()) } else { self.score(query, Weighed::Unlearnt).await };
                match found {
                    Err(Error::TooLong { .. }) => Ok(Vec::new()),
                    found => Ok(found?.into_iter().map(f64::exp).collect()),
                }
            };
            let write = async {
                match request.write.as_ref().filter(|_| iteration == request.npo.iterations) {
                    Some(write) => self.write(write, Weighed::Unlearnt).await.map(Some),
                    None => Ok(None),
                }
            };
            let checks = try_join_all(request.checks.iter().map(check).collect::<Vec<_>>());
            let (checks, written) = match futures::try_join!(checks, write) {
                Err(Error::Diverged(_)) => return Ok(None),
                found => found?,
            };
            unlearnt.iterations.push(UnlearnStep {
                loss: before.loss.unwrap_or_default(),
                log_prob: after.log_prob,
                checks,
            });
            (unlearnt.written, before) = (written, after);
        }
        Ok(Some(unlearnt))
    }

    /// `None` unless it is finite.
    async fn standing(&self, errand: impl FnOnce(Reply<Standing>) -> Erasing) -> Result<Option<Standing>> {
        let (reply, standing) = oneshot::channel();
        self.send(Errand::Erase(errand(reply)))?;
        let standing = standing.await.map_err(unanswered)??;
        Ok((standing.log_prob + standing.loss.unwrap_or_default()).is_finite().then_some(standing))
    }
}
