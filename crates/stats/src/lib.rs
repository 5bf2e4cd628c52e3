//! Intervals and paired tests. Every interval in the product is made here.

mod cluster;
mod holm;
mod wilson;

pub use cluster::{Clusters, Resampling};
pub use holm::holm;
pub use wilson::wilson;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}
