//! The exports that need the dashboard's code or its charts: a run as one HTML page, a page for a notebook, figures
//! as PNG or PDF, and a review's minutes.

pub mod excerpts;
pub mod exports;
pub mod figures;
pub mod minutes;
