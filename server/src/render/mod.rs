//! The exports that need the dashboard's code or its charts: a run as one HTML page, figures as PNG or PDF, and a
//! review's minutes.

pub mod exports;
pub mod figures;
pub mod minutes;
