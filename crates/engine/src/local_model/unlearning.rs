//! The async side of an unlearning. It asks the worker thread for each update, and runs the request's checks between
//! updates.

use super::LocalModel;
use crate::{
    errors::request_dropped,
    training::{UnlearnData, UnlearnStatus},
    worker::{Command, Reply, UnlearnCommand, WeightVersion},
};
use domain::{
    Error, Result,
    model::{
        ReadoutRequest,
        unlearning::{UnlearnRequest, UnlearnResult, UnlearnStep},
    },
};
use futures::{channel::oneshot, future::try_join_all};

/// Frees the copy of the weights when it is dropped, which also covers an unlearning that fails or is cancelled.
struct EndOnDrop<'a>(&'a LocalModel);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        // If the send fails, the worker has stopped and has already freed everything.
        let _ = self.0.send(Command::Unlearn(UnlearnCommand::End));
    }
}

impl LocalModel {
    /// Runs a whole unlearning. Returns `None` if it diverges.
    pub(super) async fn run_unlearning(&self, request: &UnlearnRequest) -> Result<Option<UnlearnResult>> {
        let data = Box::new(UnlearnData::new(self.metadata(), request)?);
        let (_one_at_a_time, _until_it_ends) = (self.unlearning_lock.lock().await, EndOnDrop(self));
        let Some(mut before) = self.status(|reply| UnlearnCommand::Begin(data, request.overlay.clone(), reply)).await?
        else {
            return Ok(None);
        };
        let mut result = UnlearnResult { log_prob: before.log_prob, iterations: Vec::new(), written: None };
        for iteration in 1..=request.npo.iterations {
            let Some(after) = self.status(UnlearnCommand::Update).await? else { return Ok(None) };
            let check = async |(from, query): &(usize, ReadoutRequest)| {
                let outcome = if iteration < *from {
                    Ok(Vec::new())
                } else {
                    self.log_probs_with(query, WeightVersion::Unlearned).await
                };
                match outcome {
                    Err(Error::TooLong { .. }) => Ok(Vec::new()),
                    outcome => Ok(outcome?.into_iter().map(f64::exp).collect()),
                }
            };
            let write = async {
                match request.write.as_ref().filter(|_| iteration == request.npo.iterations) {
                    Some(write) => self.generate_with(write, WeightVersion::Unlearned).await.map(Some),
                    None => Ok(None),
                }
            };
            let checks = try_join_all(request.checks.iter().map(check).collect::<Vec<_>>());
            let (checks, written) = match futures::try_join!(checks, write) {
                Err(Error::Diverged(_)) => return Ok(None),
                outcome => outcome?,
            };
            result.iterations.push(UnlearnStep {
                loss: before.loss.unwrap_or_default(),
                log_prob: after.log_prob,
                checks,
            });
            (result.written, before) = (written, after);
        }
        Ok(Some(result))
    }

    /// Sends a command and waits for the status. Returns `None` if the loss or the log-probability is not finite.
    async fn status(
        &self,
        command: impl FnOnce(Reply<UnlearnStatus>) -> UnlearnCommand,
    ) -> Result<Option<UnlearnStatus>> {
        let (reply, status) = oneshot::channel();
        self.send(Command::Unlearn(command(reply)))?;
        let status = status.await.map_err(request_dropped)??;
        Ok((status.log_prob + status.loss.unwrap_or_default()).is_finite().then_some(status))
    }
}
