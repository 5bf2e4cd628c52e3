//! Intervals and paired tests. Every interval in the product is made here.

mod association;
mod cluster;
mod holm;
mod means;
mod resampling;
mod wilson;

pub use association::{correlation, fisher, kappa, moments};
pub use cluster::Clusters;
pub use holm::holm;
pub use means::Means;
pub use resampling::Resampling;
pub use wilson::wilson;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}
