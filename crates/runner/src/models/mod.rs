//! Turns a run's plan into models that tests can call. Start at `pool`, which holds a run's models.
//!
//! `inputs` fetches and checks them first. Every call then goes through `response_cache`. `remotes` and `mixed_weights`
//! make sure that a server's cached responses come from its current weights.

mod batch_ledger;
pub mod inputs;
pub mod mixed_weights;
mod policy;
pub mod pool;
pub mod remotes;
mod response_cache;
mod runtime;
pub mod tested;
