//! What a provider charges for tokens, and the cost in money that follows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The price of a million tokens. Throughline knows no provider's prices, so the user gives them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// For the tokens that the model reads.
    pub input: f64,
    /// For the tokens that it writes, which include its reasoning.
    pub output: f64,
    #[serde(default = "us_dollars")]
    pub currency: String,
}

fn us_dollars() -> String {
    "USD".into()
}

impl Prices {
    pub fn cost(&self, read: u64, written: u64) -> Money {
        let amount = (self.input * read as f64 + self.output * written as f64) / 1e6;
        Money { amount, currency: self.currency.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Money {
    pub amount: f64,
    pub currency: String,
}

impl fmt::Display for Money {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.amount {
            amount if amount > 0.0 && amount < 0.01 => write!(formatter, "under 0.01 {}", self.currency),
            amount => write!(formatter, "{amount:.2} {}", self.currency),
        }
    }
}
