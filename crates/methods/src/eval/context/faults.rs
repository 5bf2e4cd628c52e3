//! Separates a fault of one item, which only excludes that item, from a fault of the model or the store, which ends the
//! run.

use super::EvalContext;
use crate::eval::{NOT_A_NUMBER, REFUSED, TOO_LONG};
use domain::{
    Error, Result,
    model::{Message, ReadoutRequest, readout::Readout},
};

/// The reason why something could not be measured for one item.
pub type ItemFault = &'static str;

/// Turns the error for a prompt that does not fit the context into `None`.
pub fn none_if_too_long<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::TooLong { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// Rejects a readout with a NaN or infinite probability. No option compares as greater than NaN, so the first option
/// would otherwise be taken as the answer.
pub fn require_finite(readout: Readout) -> Result<Readout> {
    match readout.probs.iter().all(|prob| prob.is_finite()) {
        true => Ok(readout),
        false => Err(Error::Diverged("the model gave a probability that is not a number; check its weights".into())),
    }
}

impl EvalContext<'_> {
    /// Runs `work` on one item. A fault of that item alone becomes the inner error. Any other error is passed up.
    pub(crate) async fn catch_item_fault<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Result<T, ItemFault>> {
        match work.await {
            Err(Error::TooLong { .. }) => Ok(Err(TOO_LONG)),
            Err(Error::Declined) => Ok(Err(REFUSED)),
            Err(Error::Diverged(_)) => self.check_models().await.map(|()| Err(NOT_A_NUMBER)),
            other => other.map(Ok),
        }
    }

    /// Sends each local model a greeting. If a model gives NaN or infinite probabilities even for that, the model is
    /// broken and the item is not to blame.
    async fn check_models(&self) -> Result<()> {
        let roles = [self.roles.judge, self.roles.second_judge, self.roles.writer]
            .into_iter()
            .flatten()
            .map(|role| (role, None));
        let models: Vec<_> = [(self.model, self.overlay)].into_iter().chain(roles).collect();
        for (model, overlay) in models {
            if model.card().served.is_some() {
                continue;
            }
            let prompt = model.render(&[Message::user("Hello.")])?;
            let under = overlay.map(|overlay| overlay.request_for(&prompt.text()));
            match model
                .choice_probs(&ReadoutRequest { prompt, candidates: vec!["Hello".into()], under })
                .await
                .and_then(require_finite)
            {
                // `Diverged` fails only the current condition. If no overlay (adapter or steering) was applied, the
                // model itself is broken, so the error becomes a `Failure`, which ends the run.
                Err(Error::Diverged(message)) if overlay.is_none() => return Err(Error::Failure(message)),
                other => other?,
            };
        }
        Ok(())
    }
}
