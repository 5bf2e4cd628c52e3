//! Tells a fault of one item, which excludes it, from a fault of the model or the store, which ends the run.

use crate::{
    EvalContext,
    suite::{NOT_A_NUMBER, TOO_LONG, reasoning::REFUSED},
};
use domain::{
    Error, Result,
    model::{Message, ReadoutRequest, readout::Readout},
};

/// Why something could not be measured of one item.
pub type Fault = &'static str;

pub fn if_it_fits<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::TooLong { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// No option is above a probability that is no number, so the first would pass for the answer.
pub fn finite(readout: Readout) -> Result<Readout> {
    match readout.probs.iter().all(|prob| prob.is_finite()) {
        true => Ok(readout),
        false => Err(Error::Diverged("the model gave a probability that is not a number; check its weights".into())),
    }
}

impl EvalContext<'_> {
    /// The result of some work on one item, or that item's own fault.
    pub(crate) async fn contained<T>(&self, work: impl Future<Output = Result<T>>) -> Result<Result<T, Fault>> {
        match work.await {
            Err(Error::TooLong { .. }) => Ok(Err(TOO_LONG)),
            Err(Error::Declined) => Ok(Err(REFUSED)),
            Err(Error::Diverged(_)) => self.check_models().await.map(|()| Err(NOT_A_NUMBER)),
            other => other.map(Ok),
        }
    }

    /// A model that gives no numbers after a greeting either is at fault itself, whatever the item.
    async fn check_models(&self) -> Result<()> {
        let aides = [self.roles.judge, self.roles.writer].into_iter().flatten().map(|aide| (aide, None));
        let models: Vec<_> = [(self.model, self.overlay)].into_iter().chain(aides).collect();
        for (model, overlay) in models {
            if model.card().served.is_some() {
                continue;
            }
            let prompt = model.render(&[Message::user("Hello.")])?;
            let under = overlay.map(|overlay| overlay.after(&prompt.text()));
            match model
                .choice_probs(&ReadoutRequest { prompt, candidates: vec!["Hello".into()], under })
                .await
                .and_then(finite)
            {
                // Only an intervention's divergence is to fail its condition alone.
                Err(Error::Diverged(message)) if overlay.is_none() => return Err(Error::Failure(message)),
                other => other?,
            };
        }
        Ok(())
    }
}
