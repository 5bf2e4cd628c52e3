//! Intervals and paired tests. Every interval in the product is made here.

mod cluster;
mod holm;
mod paired;
mod resampling;
mod wilson;

pub use cluster::Clusters;
pub use holm::holm;
pub use paired::Pairs;
pub use resampling::Resampling;
pub use wilson::wilson;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}
