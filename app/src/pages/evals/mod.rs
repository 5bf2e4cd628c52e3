//! A run's tabs for particular tests: early answering ([`curves`]), [`hints`], [`question_pairs`] and [`unlearning`].

pub mod curves;
mod hint_funnel;
pub mod hint_pair;
mod hint_scores;
pub mod hints;
pub mod question_pairs;
pub mod unlearning;
