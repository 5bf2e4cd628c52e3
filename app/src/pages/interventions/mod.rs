//! A run's tabs that compare conditions with the baseline. Start at [`trade_off`]; [`sweep`] is for steering, and
//! [`training`] is for in-context examples and adapters.

pub mod baseline_diff;
mod probes;
mod rewards;
pub mod sweep;
pub mod trade_off;
mod trade_off_plot;
pub mod training;
